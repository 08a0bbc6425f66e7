"""objblas schedules"""

import argparse
from typing import Any

from ..report.schedules_text import recommendations, recommendations_text, trial_text
from ..results.row import Row
from .console import add_json, add_plot, count, show
from .measuring import ProgressBar, add_dtype, add_team_options, arguments, measuring
from .outputs import RowWriter, add_output, check_outputs

_PASSED_ON = "workload schedule size dtype threads bind wait reps refresh"


def configure(parser: argparse.ArgumentParser) -> None:
    from ..measure.schedules import BINDINGS, REPS, WAIT_POLICIES, WORKLOADS

    sizes = (f"{name} {kernel.workloads[name].size}" for name, kernel in WORKLOADS.items())
    add = parser.add_argument
    add("--workload", nargs="+", help=f"{' '.join(WORKLOADS)} (default: all)")
    add("--schedule", nargs="+", help="spelled as in OMP_SCHEDULE (default: ten common ones)")
    add("--size", nargs="+", help=f"as for perf (default: {', '.join(sizes)})")
    add("--reps", type=count, default=REPS, metavar="N", help=f"timed samples (default {REPS})")
    add_team_options(parser, "1, half and all", mpi=False)
    add_dtype(parser)
    add("--bind", nargs="+", help=f"values of OMP_PROC_BIND: {' '.join(BINDINGS)}")
    add("--wait", nargs="+", help=f"values of OMP_WAIT_POLICY: {' '.join(WAIT_POLICIES)}")
    add_output(parser, "append rows to this CSV or JSON file", "results.csv")
    add_plot(parser, "speed-up, time against chunk size, and timelines")
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    from ..measure.schedules import rank_schedules

    writer, timelines = RowWriter(options), list[tuple[Row, Any]]()

    def finished(rows: list[Row]) -> None:
        writer.add(rows)
        if not options.json:
            show(trial_text(rows), end="\n\n")

    with measuring():
        check_outputs(options)
        rows = rank_schedules(
            **arguments(options, *_PASSED_ON.split()),
            each=finished,
            timeline=lambda row, events: timelines.append((row, events)),
            progress=ProgressBar(),
        )
        status = writer.close(recommended=[row.as_dict() for row, _ in recommendations(rows)])
        if options.plot:
            from ..report.schedules_chart import plot_schedules

            plot_schedules(timelines, options.plot)
        if not options.json:
            show(recommendations_text(rows))
        return status
