"""Scores timed rows against this machine's roofs, or against those given."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..base.notices import warn
from ..model.roofline import Limit, lowest_roof
from ..results.roof import Roof
from ..results.row import Row, changed
from ..results.scores import with_roofs
from .roofs.measured import Machine, bandwidth_roofs

_SECOND_LOOKS = 2


@dataclass
class Scorer:
    machine: Machine
    peak: float | None = None
    bandwidth: float | None = None

    def score_all(self, rows: Sequence[Row], pattern: str | None) -> list[Row]:
        """`pattern` is the kernel's way of touching memory, if it is one of the probes'."""
        for _ in range(_SECOND_LOOKS):
            passed = {
                roof
                for row in rows
                if (limit := self._own_limit(row, pattern)) and limit.seconds > (row.seconds or 0)
                for roof in self.machine.rates(self._roofs(row, pattern))
            }
            self.machine.look_again(passed)
        if not self.machine.fresh.issuperset(passed):
            warn("a kernel passed the cached roof of its own level; measure anew with `refresh`")
        for row in rows:  # all first, since measuring one roof may cast doubt on another
            self.machine.rates(self._memory_roofs(row, pattern))
        scored = [self._score(row, pattern) for row in rows]
        self.machine.settle()
        return scored

    def _memory_roofs(self, row: Row, pattern: str | None) -> list[Roof]:
        return [] if self.bandwidth else bandwidth_roofs("DRAM", row.threads or 1, pattern)

    def _level(self, row: Row) -> str:
        # Without a working set, the bytes moved are the most that it can be.
        size = row.working_set or row.bytes or 0
        return "DRAM" if row.cold else self.machine.levels.holding(size, row.threads or 1)

    def _roofs(self, row: Row, pattern: str | None) -> list[Roof]:
        threads = row.threads or 1
        own = bandwidth_roofs(self._level(row), threads, pattern)
        return [*own, Roof(threads, row.dtype or "fp64")]

    def _own_limit(self, row: Row, pattern: str | None) -> Limit | None:
        """Under the measured roofs of the level that holds the row's data."""
        rates, level = self.machine.rates(self._roofs(row, pattern)), self._level(row)
        bandwidth = max((rate for roof, rate in rates.items() if roof.level), default=None)
        peak = next(rate for roof, rate in rates.items() if roof.dtype)
        return lowest_roof(row.flops, peak, {level: row.bytes}, {level: bandwidth})

    def _score(self, row: Row, pattern: str | None) -> Row:
        threads, level, limit = row.threads or 1, self._level(row), self._own_limit(row, pattern)
        memory = self.bandwidth or self.machine.bandwidth("DRAM", threads, pattern)
        peak = self.peak or self.machine.peak(row.dtype or "fp64", threads)
        first, second = ("given" if roof else "measured" for roof in (self.peak, self.bandwidth))
        source = first if first == second else f"{first} peak, {second} bandwidth"
        used = [*self._roofs(row, pattern), *self._memory_roofs(row, pattern)]
        levels = self.machine.levels
        return changed(
            with_roofs(row, source, peak, {"memory": memory}),
            peak_source=first,
            bandwidth_source=second,
            level=level,
            doubt=row.doubt or self.machine.doubt_of(used),
            bandwidth_level_gbs=self.machine.bandwidth(level, threads, pattern),
            level_bound=limit and limit.bound,
            percent_of_level=limit and limit.percent(row.seconds),
            **{f"capacity_l{cache}": levels.most(cache, threads) for cache in levels.caches},
        )
