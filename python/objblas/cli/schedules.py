"""objblas schedules"""

import argparse
from typing import Any

from ..report.charts.program_schedules import plot_ranking, ranking_text
from ..report.text.schedules import (
    earliest_winner,
    recommendations,
    recommendations_text,
    trial_text,
)
from ..results.row import Row
from .console import add_json, add_plot, count, show
from .measuring import (
    ProgressBar,
    add_dtype,
    add_matrix,
    add_program,
    add_team_options,
    arguments,
    measuring,
    program_of,
)
from .outputs import RowWriter, add_output, check_outputs

_PASSED_ON = "workload schedule size matrix dtype threads bind wait reps refresh"


def configure(parser: argparse.ArgumentParser) -> None:
    from ..experiments.schedules.program import RUNS
    from ..experiments.schedules.workloads import BINDINGS, REPS, WAIT_POLICIES, WORKLOADS

    sizes = (f"{name} {kernel.workloads[name].size}" for name, kernel in WORKLOADS.items())
    parser.epilog = "After --, give a program whose loops have schedule(runtime), to rank on those."
    add_program(parser)
    add = parser.add_argument
    add("--function", metavar="NAME", help="of the program: rank by its time, not the whole run's")
    add("--workload", nargs="+", help=f"{' '.join(WORKLOADS)} (default: all)")
    add("--schedule", nargs="+", help="spelled as in OMP_SCHEDULE (default: ten common ones)")
    add("--size", nargs="+", help=f"as for perf (default: {', '.join(sizes)})")
    add_matrix(parser)
    add(
        "--reps",
        type=count,
        metavar="N",
        help=f"timed samples (default {REPS}; {RUNS} of a program)",
    )
    add_team_options(parser, "1, half and all; for a program, all", mpi=False)
    add_dtype(parser)
    add("--bind", nargs="+", help=f"values of OMP_PROC_BIND: {' '.join(BINDINGS)}")
    add("--wait", nargs="+", help=f"values of OMP_WAIT_POLICY: {' '.join(WAIT_POLICIES)}")
    add_output(parser, "append rows to this CSV or JSON file", "results.csv")
    add_plot(parser, "speed-up, time against chunk size, and timelines")
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    from ..experiments.schedules.workloads import rank_schedules

    if program_of(options):
        return _run_on_program(options)
    if options.function:
        raise ValueError("--function is one of a program's; give the program after --")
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
            from ..report.charts.schedules import plot_schedules

            plot_schedules(timelines, options.plot)
        if not options.json:
            show(recommendations_text(rows))
        return status


def _run_on_program(options: argparse.Namespace) -> int:
    from ..experiments.schedules.program import rank_program

    if options.workload or options.size or options.matrix or options.dtype != ["fp64"]:
        raise ValueError(
            "--workload, --size, --matrix and --dtype are for our own loops, not a program's"
        )
    check_outputs(options, program_of(options)[:1])
    chosen = arguments(options, "function", "schedule", "threads", "bind", "wait", "reps")
    rows, writer = (
        rank_program(program_of(options), **chosen, progress=ProgressBar()),
        RowWriter(options),
    )
    writer.add(rows)
    status = writer.close(recommended=[earliest_winner(rows).as_dict()])
    if not options.json:
        show(ranking_text(rows))
    if options.plot:
        plot_ranking(rows, options.plot)
    return status
