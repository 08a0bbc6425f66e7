"""The `schedules` experiment: workloads under several OpenMP schedules, ranked."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from ...base.lists import several
from ...base.names import choose
from ...base.notices import warn
from ...base.quantities import whole
from ...kernels.catalog import FIRST, KERNELS
from ...kernels.description import KernelInput
from ...kernels.probes import empty_loop
from ...kernels.request import Array, Loop, Operands, make_request
from ...kernels.schedule import Schedule, parse_schedule
from ...measure.fresh_process import call_fresh
from ...measure.inputs import inputs_of
from ...measure.problems import Problem, require_room
from ...measure.ranking import clearly_slower, places, range_columns
from ...measure.roofs.measured import Machine
from ...measure.runner import Case, run_cases, warn_of_noise
from ...measure.scorer import Scorer
from ...measure.session import MOST_REPS, Each, Progress, Session, dtypes
from ...measure.timer import Task, Timer
from ...results.row import Row, changed

# The simplest first: of schedules that tie, the earliest is recommended.
SCHEDULES = (
    *("static", "static,1", "static,16", "static,128", "guided", "guided,16"),
    *("dynamic,128", "dynamic,16", "dynamic,1", "auto"),
)
BINDINGS = ("false", "true", "close", "spread", "primary", "master")
WAIT_POLICIES = ("active", "passive")
WORKLOADS = {name: kernel for kernel in KERNELS.values() for name in kernel.workloads}
REPS = 21
LEAST_REPS = 8  # fewer can never separate two schedules with 99% confidence
_TRACES = 5


@dataclass(frozen=True)
class Trial:
    workload: str
    given: KernelInput
    dtype: str
    threads: int
    schedules: Sequence[Schedule]
    reps: int


def rank_schedules(
    workload: Any = None,
    *,
    schedule: Any = SCHEDULES,
    size: Any = None,
    matrix: Any = None,
    dtype: Any = "fp64",
    threads: Any = None,
    bind: Any = None,
    wait: Any = None,
    reps: int | None = None,
    refresh: bool = False,
    each: Each | None = None,
    timeline: Callable[[Row, Array], object] | None = None,
    progress: Progress | None = None,
) -> list[Row]:
    """Rank OpenMP schedules, as `objblas schedules` does. A row's `place` is 1 for the fastest.

    `workload` to `wait` take one value or a list. `each` is called with the rows of one ranking as
    they finish, and `timeline` with a row and the thread, start and finish of its iterations.
    """
    session = Session(refresh, progress=progress)
    schedules = several(schedule, parse_schedule) or several(SCHEDULES, parse_schedule)
    teams = sorted(session.teams(threads, {1, max(1, session.threads // 2), session.threads}))
    binds = several(bind, lambda name: choose("binding", name, BINDINGS)) or [None]
    waits = several(wait, lambda name: choose("wait policy", name, WAIT_POLICIES)) or [None]
    reps, trials = whole("`reps`", REPS if reps is None else reps, MOST_REPS), []
    # One kernel's size would be absurd for another, so a size alone means the first kernel's.
    usual = list(FIRST.workloads if size else WORKLOADS)
    if matrix is not None:
        usual = [name for name, kernel in WORKLOADS.items() if kernel.read]
    for name in several(workload, lambda name: choose("workload", name, WORKLOADS)) or usual:
        inputs = inputs_of(WORKLOADS[name], size, matrix, WORKLOADS[name].workloads[name])
        for given, precision, team in product(inputs, dtypes(dtype), teams):
            require_room(WORKLOADS[name], given, precision)
            trials.append(Trial(name, given, precision, team, schedules, reps))
    session.warn_of_surroundings(teams)
    if reps < LEAST_REPS:
        warn(f"with fewer than {LEAST_REPS} samples, every comparison is a tie")

    everything: list[Row] = []
    for trial, binding, waiting in product(trials, binds, waits):
        outcomes = _run_under(trial, binding, waiting, session)
        for row, events in outcomes if timeline else ():
            timeline(row, events)  # type: ignore[misc]
        everything += (rows := [row for row, _ in outcomes])
        if each:
            each(rows)
    warn_of_noise(everything, ("kernel", "threads"))
    session.machine.tell_of_roofs()
    return everything


def _run_under(
    trial: Trial, bind: str | None, wait: str | None, session: Session
) -> list[tuple[Row, Array]]:
    settings = {"OMP_PROC_BIND": bind, "OMP_WAIT_POLICY": wait}
    environment = {name: value for name, value in settings.items() if value}
    with session.step(f"Timing {trial.workload} on {trial.threads}"):
        if environment:
            session.machine.timer.settle()
            outcomes = call_fresh(environment, _run_here, trial, session.machine.since)
        else:
            outcomes = run_trial(trial, session.machine)
    run_id = session.machine.host.stamp()["run_id"]
    return [(changed(row, bind=bind, wait=wait, run_id=run_id), trace) for row, trace in outcomes]


def _run_here(trial: Trial, since: float) -> list[tuple[Row, Array]]:
    """In a fresh process, whose roofs are those of its own binding."""
    machine = Machine(since=since)
    outcomes = run_trial(trial, machine)
    machine.tell_of_roofs(age=not since)
    return outcomes


def run_trial(trial: Trial, machine: Machine) -> list[tuple[Row, Array]]:
    """Each schedule's scored row, and the events of one traced run."""
    # One short sample a turn, so that they pair up closely.
    timer = replace(machine.timer, rounds=trial.reps, batch_seconds=0.002, shuffled=True)
    # The first schedule also races itself, which shows how far apart equals land in this trial.
    twice = replace(trial, schedules=[*trial.schedules, trial.schedules[0]])
    cases, loops, iterations = _prepare(twice)
    *measured, (_, twin) = run_cases(cases, timer, trial.reps, machine.host)
    team = measured[0][0].threads or 1
    costs = _chunk_costs(trial, iterations, team, timer)
    ranks = places([timing.samples for _, timing in measured], twin.samples)
    # In turns, like the samples, so that one busy moment cannot spoil all of a schedule's traces.
    turns = [[_warm_trace(loop, iterations) for loop in loops[:-1]] for _ in range(_TRACES)]
    del cases, loops  # the probes need the memory
    rows, timelines = [], []
    for (row, timing), traces, cost, place in zip(measured, zip(*turns), costs, ranks):
        events = sorted(traces, key=lambda events: imbalance(events, team))[_TRACES // 2]
        row = changed(row, imbalance=imbalance(events, team), chunk_seconds=cost, place=place)
        rows.append(changed(row, **range_columns(timing.samples)))
        timelines.append(events)
    return list(zip(Scorer(machine).score_all(rows, WORKLOADS[trial.workload].pattern), timelines))


def imbalance(events: Array, threads: int) -> float:
    """The busiest thread's work time over the mean."""
    work = np.bincount(events[:, 0].astype(int), events[:, 2] - events[:, 1], threads)
    return float(work.max() / work.mean()) if work.any() else 1.0


def _warm_trace(loop: Loop, iterations: int) -> Array:
    loop(1)
    events = loop.trace(iterations)
    return events[events[:, 0] >= 0]  # a long loop records stretches of iterations


def _prepare(trial: Trial) -> tuple[list[Case], list[Loop], int]:
    kernel = WORKLOADS[trial.workload]
    workload = kernel.workloads[trial.workload]
    problem = Problem(kernel, trial.given, trial.dtype, trial.threads)
    problem.row, operands = changed(problem.row, kernel=trial.workload), problem.operands
    if workload.bounds:
        operands = Operands(workload.bounds(problem.shape)[np.newaxis], *operands.arrays)
    call = (workload.routine or kernel.name, workload.variant, trial.threads)
    loops = [
        Loop(make_request(*call, schedule, workload.tiles), operands, kernel.scalars(problem.shape))
        for schedule in trial.schedules
    ]
    cases = [
        problem.case(workload.variant, schedule, workload.tiles, loop=loop)
        for loop, schedule in zip(loops, trial.schedules)
    ]
    return cases, loops, workload.iterations(problem.shape)


def _chunk_costs(trial: Trial, iterations: int, team: int, timer: Timer) -> list[float | None]:
    """What a thread pays for one chunk: the same loop with no work in it, less plain static's.
    None where the difference is lost in the noise."""
    loops = [empty_loop(iterations, trial.threads, each) for each in (Schedule(), *trial.schedules)]
    timer = replace(timer, batch_seconds=timer.batch_seconds / 4, progress=lambda fraction: None)
    base, *timings = timer.measure([Task(loop) for loop in loops], trial.reps)
    costs: list[float | None] = []
    for schedule, timing in zip(trial.schedules, timings):
        extra = statistics.median(a - b for a, b in zip(timing.samples, base.samples))
        chunks = schedule.chunks(iterations, team)
        resolved = chunks > team and clearly_slower(timing.samples, base.samples)
        costs.append(extra * team / chunks if resolved else None)
    return costs
