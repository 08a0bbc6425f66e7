"""The `schedules` experiment: one workload under several OpenMP schedules."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..kernels.extension import library
from ..kernels.request import Array, Loop, Operands, make_request
from ..kernels.schedule import Schedule
from ..results.row import Row
from .host import describe_host
from .problems import ALPHA, AxpyProblem, GemmProblem
from .ranking import clearly_slower, median_interval, places
from .runner import Case, run_cases
from .timer import Task, Timer

WORKLOADS = ("uniform", "triangular", "random", "gemm")
BATCH = 1024  # AXPYs in a batch
GEMM_TILES = (32, 64, 64)  # small, so that there are tiles enough to schedule
_TRACES = 5


@dataclass(frozen=True)
class Trial:
    workload: str
    shape: tuple[int, ...]
    dtype: str
    threads: int
    schedules: Sequence[Schedule]
    reps: int


@dataclass(frozen=True)
class Outcome:
    row: Row
    events: Array  # thread, start and finish of each iteration, in one run


def batch_bounds(workload: str, total: int) -> Array:
    """Where each AXPY of a batch starts; their lengths add up to `total`."""
    count = min(BATCH, total)
    weights = {
        "uniform": np.ones(count),
        "triangular": np.arange(1.0, count + 1),
        # Pareto's law, from the legacy generator, whose stream NumPy never changes.
        "random": 1 + np.random.RandomState(3).pareto(1.1, count),
    }[workload]
    ends = np.cumsum(weights)
    return np.concatenate([[0], np.rint(total * (ends / ends[-1]))]).astype(np.int64)


def run_trial(trial: Trial, timer: Timer | None = None) -> list[Outcome]:
    # One short sample a turn, so that they pair up closely.
    timer = replace(timer or Timer(), rounds=trial.reps, batch_seconds=0.002)
    cases, loops, iterations = _prepare(trial)
    measured = run_cases(cases, timer, trial.reps, describe_host())
    team = measured[0][0].threads or 1
    costs = _chunk_costs(trial, iterations, team, timer)
    ranks = places([timing.samples for _, timing in measured])
    outcomes = []
    # In turns, like the samples, so that one busy moment cannot spoil all of a schedule's traces.
    turns = [[_warm_trace(loop, iterations) for loop in loops] for _ in range(_TRACES)]
    for (row, timing), traces, cost, place in zip(measured, zip(*turns), costs, ranks):
        events = sorted(traces, key=lambda events: imbalance(events, team))[_TRACES // 2]
        low, high = (x if math.isfinite(x) else None for x in median_interval(timing.samples))
        row = replace(row, imbalance=imbalance(events, team), chunk_seconds=cost, place=place)
        outcomes.append(Outcome(replace(row, seconds_low=low, seconds_high=high), events))
    return outcomes


def imbalance(events: Array, threads: int) -> float:
    """The busiest thread's work time over the mean."""
    work = np.bincount(events[:, 0].astype(int), events[:, 2] - events[:, 1], threads)
    return float(work.max() / work.mean()) if work.any() else 1.0


def _warm_trace(loop: Loop, iterations: int) -> Array:
    loop(1)
    return loop.trace(iterations)


def _prepare(trial: Trial) -> tuple[list[Case], list[Loop], int]:
    problem: AxpyProblem | GemmProblem
    if trial.workload == "gemm":
        m, n, k = trial.shape
        problem = GemmProblem((m, n, k), trial.dtype, trial.threads)
        loops = [problem.loop("tiled", GEMM_TILES, schedule=each) for each in trial.schedules]
        iterations = -(-m // GEMM_TILES[0]) * -(-n // GEMM_TILES[1])
        names = {"variant": "tiled", "tiles": "x".join(map(str, GEMM_TILES))}
    else:
        problem = AxpyProblem(trial.shape[0], trial.dtype, trial.threads)
        bounds = batch_bounds(trial.workload, trial.shape[0])
        loops = [_batch(problem.operands, bounds, trial.threads, each) for each in trial.schedules]
        iterations, names = len(bounds) - 1, {"variant": "schedule"}
    cases = [
        problem.case_for(loop, None, kernel=trial.workload, schedule=str(schedule), **names)
        for loop, schedule in zip(loops, trial.schedules)
    ]
    return cases, loops, iterations


def _batch(operands: Operands, bounds: Array, threads: int, schedule: Schedule) -> Loop:
    return Loop(library.axpy_batch, make_request(0, threads, schedule), operands, ALPHA, bounds)


def _chunk_costs(trial: Trial, iterations: int, team: int, timer: Timer) -> list[float | None]:
    """What a thread pays for one chunk: the same loop with no work in it, less plain static's.
    None where the difference is lost in the noise."""
    nothing, bounds = (
        Operands(np.zeros((1, 1)), np.zeros((1, 1))),
        np.zeros(iterations + 1, np.int64),
    )
    loops = [
        _batch(nothing, bounds, trial.threads, each) for each in (Schedule(), *trial.schedules)
    ]
    timer = replace(timer, batch_seconds=timer.batch_seconds / 4, progress=lambda fraction: None)
    base, *timings = timer.measure([Task(loop) for loop in loops], trial.reps)
    costs: list[float | None] = []
    for schedule, timing in zip(trial.schedules, timings):
        extra = statistics.median(a - b for a, b in zip(timing.samples, base.samples))
        chunks = schedule.chunks(iterations, team)
        resolved = chunks > team and clearly_slower(timing.samples, base.samples)
        costs.append(extra * team / chunks if resolved else None)
    return costs
