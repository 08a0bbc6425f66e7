"""objblas schedules"""

import argparse
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

from ..model.names import choose
from ..model.quantities import parse_count, parse_shape
from ..report.schedules_text import recommendations, recommendations_text, trial_text
from ..results.saving import rows_document
from .console import add_json, add_plot, count, option, print_json, warn
from .measuring import Session, add_dtype, add_team_options, session, warn_of_noise
from .outputs import RowWriter, add_output, check_outputs

if TYPE_CHECKING:
    from ..measure.schedules import Outcome, Trial

# The simplest first: of schedules that tie, the earliest is recommended.
_SCHEDULES = (
    *("static", "static,1", "static,16", "static,128", "guided", "guided,16"),
    *("dynamic,128", "dynamic,16", "dynamic,1", "auto"),
)
_BATCH_SIZE, _GEMM_SIZE, _REPS = "1000000", "256", 21
_LEAST_REPS = 8  # fewer can never separate two schedules with 99% confidence


def configure(parser: argparse.ArgumentParser) -> None:
    def among(kind: str, *names: str) -> dict[str, object]:
        return {"nargs": "+", "type": option(lambda text: choose(kind, text, names))}

    add = parser.add_argument
    add("--workload", nargs="+", help="uniform triangular random gemm (default: all)")
    add("--schedule", nargs="+", help="spelled as in OMP_SCHEDULE (default: ten common ones)")
    add("--size", nargs="+", help="elements in a batch (default 1M); gemm: MxNxK (default 256)")
    add("--reps", type=count, default=_REPS, metavar="N", help=f"timed samples (default {_REPS})")
    add_team_options(parser, "1, half and all", mpi=False)
    add_dtype(parser)
    binds = among("binding", "false", "true", "close", "spread", "primary", "master")
    add("--bind", help="values of OMP_PROC_BIND: false true close spread primary", **binds)  # type: ignore[arg-type]
    waits = among("wait policy", "active", "passive")
    add("--wait", help="values of OMP_WAIT_POLICY: active passive", **waits)  # type: ignore[arg-type]
    add_output(parser, "append rows to this CSV or JSON file", "results.csv")
    add_plot(parser, "speed-up, time against chunk size, and timelines")
    add_json(parser)


def run(options: argparse.Namespace) -> None:
    with session(options) as current:
        check_outputs(options)
        trials = _trials(options, current.threads)
        for caution in current.machine.cautions([trial.threads for trial in trials]):
            warn(caution)
        if options.reps < _LEAST_REPS:
            warn(f"with fewer than {_LEAST_REPS} samples, every comparison is a tie")
        writer, outcomes = RowWriter(options), []
        for trial, bind, wait in product(trials, options.bind or [None], options.wait or [None]):
            found = _run_trial(trial, bind, wait, current)
            outcomes += found
            writer.add([outcome.row for outcome in found])
            if not options.json:
                print(trial_text([outcome.row for outcome in found]), end="\n\n", flush=True)
        warn_of_noise(writer.rows, ("kernel", "threads"))
        writer.close()
        if options.plot:
            from ..report.schedules_chart import plot_schedules

            plot_schedules([(outcome.row, outcome.events) for outcome in outcomes], options.plot)
        if options.json:
            best = [row.as_dict() for row, _ in recommendations(writer.rows)]
            print_json({**rows_document(writer.rows), "recommended": best})
        else:
            print(recommendations_text(writer.rows))


def _trials(options: argparse.Namespace, usual_threads: int) -> list["Trial"]:
    from ..kernels.request import thread_count
    from ..kernels.schedule import parse_schedule
    from ..measure.perf import require_room
    from ..measure.schedules import WORKLOADS, Trial

    # A batch's size would be absurd for gemm, so --size alone means the batches.
    names = options.workload or (WORKLOADS[:-1] if options.size else WORKLOADS)
    schedules = list(dict.fromkeys(map(parse_schedule, options.schedule or _SCHEDULES)))
    usual = {1, max(1, usual_threads // 2), usual_threads}
    teams = sorted(set(map(thread_count, options.threads or usual)))
    trials = []
    for workload in dict.fromkeys(choose("workload", name, WORKLOADS) for name in names):
        for size in options.size or [_GEMM_SIZE if workload == "gemm" else _BATCH_SIZE]:
            shape = parse_shape(size) if workload == "gemm" else (parse_count(size),)
            for dtype, threads in product(options.dtype, teams):
                require_room(shape, dtype)
                trials.append(Trial(workload, shape, dtype, threads, schedules, options.reps))
    return trials


def _run_trial(
    trial: "Trial", bind: str | None, wait: str | None, current: Session
) -> list["Outcome"]:
    from ..measure.fresh_process import call_fresh
    from ..measure.problems import working_set
    from ..measure.runner import Scorer
    from ..measure.schedules import Outcome, run_trial

    machine = current.machine
    settings = {"OMP_PROC_BIND": bind, "OMP_WAIT_POLICY": wait}
    environment = {name: value for name, value in settings.items() if value}
    with current.step(f"Timing {trial.workload} on {trial.threads}"):
        if environment:
            machine.timer.settle()
            outcomes = call_fresh(environment, run_trial, trial)
        else:
            outcomes = run_trial(trial, machine.timer)
    scorer, run_id = Scorer(machine), machine.host.stamp()["run_id"]
    size, pattern = (
        working_set(trial.shape, trial.dtype),
        None if trial.workload == "gemm" else "update",
    )
    rows = [replace(outcome.row, bind=bind, wait=wait, run_id=run_id) for outcome in outcomes]
    with current.step("Measuring roofs"):
        rows = scorer.score_all(rows, size, pattern)
    if scorer.stale:
        warn("a schedule passed the cached roof of its level; measure anew with --refresh")
    return [Outcome(row, outcome.events) for row, outcome in zip(rows, outcomes)]
