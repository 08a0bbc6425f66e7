"""The one runner: check each case's answer, time the cases in turns, and score their rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ..results.roof import Roof
from ..results.row import Row, with_rates, with_roofs
from .host import Host
from .machine import Machine, bandwidth_roofs
from .timer import Task, Timer, Timing

_SECOND_LOOKS = 2


class WrongAnswerError(ArithmeticError):
    """A kernel's result was outside its error bound, so its rate means nothing."""


@dataclass(frozen=True)
class Case:
    row: Row  # the configuration and the counts
    task: Task
    # Runs the kernel once; returns the threads it got, and the residual.
    check: Callable[[], tuple[int | None, float | None]]
    tolerance: float = 0.0


def run_cases(
    cases: Sequence[Case], timer: Timer, samples: int, host: Host
) -> list[tuple[Row, Timing]]:
    checked = []
    for case in cases:
        threads, error = case.check()
        if error is not None and not error <= case.tolerance:
            raise WrongAnswerError(
                f"{case.row.kernel} ({case.row.variant}) gave a wrong answer: its residual is"
                f" {error:.3g}, and {case.tolerance:.3g} is allowed"
            )
        checked.append(replace(case.row, threads=threads, error=error))
    timings = timer.measure([case.task for case in cases], samples)
    stamp = {"reps": samples, **host.stamp()}
    return [
        (with_rates(replace(row, seconds=timing.median, spread=timing.spread, **stamp)), timing)
        for row, timing in zip(checked, timings)
    ]


@dataclass
class Scorer:
    """Scores rows against the roofs given, and against this machine's for the rest."""

    machine: Machine
    peak: float | None = None
    bandwidth: float | None = None
    stale: bool = field(default=False, init=False)  # a row went through a cached roof

    def score_all(self, rows: Sequence[Row], working_set: float, pattern: str | None) -> list[Row]:
        """`pattern` is the kernel's way of touching memory, if it is one of the probes'."""
        for _ in range(_SECOND_LOOKS):
            passed = {
                roof
                for row in rows
                if (self._share(row, roofs := self._roofs(row, working_set, pattern)) or 0) > 100
                for roof in roofs
            }
            self.stale |= not self.machine.fresh.issuperset(passed)
            # A probe may have met a busy moment. A roof is the best that it ever reached.
            self.machine.rates(passed & self.machine.fresh, again=True)
        return [self._score(row, working_set, pattern) for row in rows]

    def _level(self, row: Row, working_set: float) -> str:
        return "DRAM" if row.cold else self.machine.levels.holding(working_set, row.threads or 1)

    def _roofs(self, row: Row, working_set: float, pattern: str | None) -> dict[Roof, float]:
        threads = row.threads or 1
        own = bandwidth_roofs(self._level(row, working_set), threads, pattern)
        return self.machine.rates([*own, Roof(threads, row.dtype or "fp64")])

    def _score(self, row: Row, working_set: float, pattern: str | None) -> Row:
        threads, level = row.threads or 1, self._level(row, working_set)
        share = self._share(row, self._roofs(row, working_set, pattern))
        bandwidth = self.bandwidth or self.machine.bandwidth("DRAM", threads, pattern)
        if bandwidth is None:
            raise ValueError("there is too little memory to measure DRAM; give --bandwidth")
        peak = self.peak or self.machine.peak(row.dtype or "fp64", threads)
        given = ["given" if roof else "measured" for roof in (self.peak, self.bandwidth)]
        source = given[0] if given[0] == given[1] else f"{given[0]} peak, {given[1]} bandwidth"
        return replace(
            with_roofs(row, source, peak, bandwidth), level=level, percent_of_level=share
        )

    @staticmethod
    def _share(row: Row, roofs: dict[Roof, float]) -> float | None:
        bandwidth = max((rate for roof, rate in roofs.items() if roof.level), default=None)
        if bandwidth is None:
            return None
        peaks = [(row.gflops or 0) / rate for roof, rate in roofs.items() if roof.dtype]
        return 100 * max([(row.gbs or 0) / bandwidth, *peaks])
