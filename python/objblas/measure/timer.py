"""The one timer. It calibrates batches, alternates the cases and summarises their samples."""

import math
import random
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from ..kernels.extension import library
from ..results.parts import Timing


@dataclass(frozen=True)
class Task:
    """Something to time. `run(calls)` makes that many calls, inside `setting()`."""

    run: Callable[[int], object]
    pool: str = "openmp"  # tasks of different thread pools are kept apart
    setting: Callable[[], AbstractContextManager[object]] = nullcontext


@dataclass(frozen=True)
class TimedSamples:
    """Seconds for one call, sample by sample."""

    samples: tuple[float, ...]
    busy_cpus: float = 1.0  # the process's CPU time over the wall time, in all samples together

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def best(self) -> float:
        return min(self.samples)

    @property
    def spread(self) -> float | None:
        """The interquartile range over the median."""
        if len(self.samples) < 2:
            return None
        low, middle, high = statistics.quantiles(self.samples, n=4, method="inclusive")
        return (high - low) / middle

    def timing(self) -> Timing:
        return Timing(reps=len(self.samples), seconds=self.median, spread=self.spread)


def wait_until_idle() -> None:
    """Return once no thread of this process is running: a pool spins after its last call."""
    for _ in range(30):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return
    library().release_threads()  # OMP_WAIT_POLICY=active would spin for minutes


def _nothing() -> None:
    pass


@dataclass(frozen=True)
class Timer:
    batch_seconds: float = 0.004  # long for the clock, short for Ctrl-C; 0 is a call a sample
    rounds: int = 5  # how often each task gets its turn, if there are samples enough
    shuffled: bool = False  # turns in random order, so that no task suffers from its place
    before_sample: Callable[[], object] = _nothing  # MPI ranks meet here
    progress: Callable[[float], object] = lambda fraction: None
    clock: Callable[[], float] = time.perf_counter
    cpu_clock: Callable[[], float] = time.process_time
    settle: Callable[[], object] = wait_until_idle

    def measure(self, tasks: Sequence[Task], samples: int) -> list[TimedSamples]:
        """Time the tasks in turns, so that a drift in the machine's speed falls on all alike."""
        rounds = min(self.rounds, samples)
        taken: list[list[float]] = [[] for _ in tasks]
        batches, spent = [int(not self.batch_seconds)] * len(tasks), [0.0] * len(tasks)
        pool = None
        for round_ in range(rounds):
            count = (samples + round_) // rounds
            # Back and forth, so that no task always follows the same neighbour.
            order = list(range(len(tasks)))[:: -1 if round_ % 2 else 1]
            if self.shuffled:
                random.Random(round_).shuffle(order)
            for index in order:
                task = tasks[index]
                if task.pool != pool:
                    self.settle()
                    pool = task.pool
                with task.setting():
                    if not batches[index]:
                        batches[index] = self._calibrate(task)
                    elif min(taken[index], default=0) < 50 * self.batch_seconds:
                        # Refills the caches and wakes the pool; a long call needs neither.
                        task.run(batches[index])
                    for _ in range(count):
                        self.before_sample()
                        before = self.cpu_clock()
                        taken[index].append(self._time(task, batches[index]) / batches[index])
                        spent[index] += (self.cpu_clock() - before) / batches[index]
                self.progress(sum(map(len, taken)) / (samples * len(tasks)))
        return [
            TimedSamples(tuple(wall), cpu / (sum(wall) or 1)) for wall, cpu in zip(taken, spent)
        ]

    def _calibrate(self, task: Task) -> int:
        """The calls that fill a batch. The first call is never trusted: it may compile or fault."""
        self._time(task, 1)
        calls = 1
        while True:
            elapsed = self._time(task, calls)
            if self.batch_seconds <= elapsed < 50 * self.batch_seconds:
                elapsed = min(elapsed, self._time(task, calls))  # it may have been a stall
            if elapsed >= self.batch_seconds or calls >= 2**40:
                return calls
            wanted = 1.2 * self.batch_seconds / max(elapsed, 1e-9)
            calls = math.ceil(calls * min(wanted, 100))

    def _time(self, task: Task, calls: int) -> float:
        start = self.clock()
        task.run(calls)
        return self.clock() - start
