"""The one scorer: it holds timed measurements to this machine's roofs, or to those given."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..base.notices import warn
from ..kernels.probes import PATTERNS
from ..model.levels import Level
from ..model.roofline import Limit, lowest_roof
from ..results.measurement import Measurement
from ..results.parts import Scores
from ..results.scores import by_level, roofline_scores
from .roofs.known import KnownRoofs
from .roofs.roof import Roof, bandwidth_roofs

ABOVE_ITS_ROOF = "it is above its roof"
_REMEASUREMENTS = 2
_MOST_WITHOUT_A_PEAK = 0.1  # of its operations, for it to get a score
# Counted traffic includes the read before a store. These probes count their own bytes that way.
_TRUE_TRAFFIC_PATTERNS = {
    Level.L1: ("read", "update", "triad"),
    Level.L2: ("read", "update"),
    Level.LLC: ("read", "update"),
    Level.DRAM: ("read", "update"),
}


class GivenRoofs(NamedTuple):
    """Those that stand in for the measured peak and DRAM bandwidth."""

    peak: float | None = None
    bandwidth: float | None = None
    peak_source: str = "given"
    bandwidth_source: str = "given"
    doubt: str | None = None


@dataclass
class Scorer:
    """Where bytes were counted at every level, each is held to its own roof. Otherwise they are
    all held to the level that holds the data, under `pattern` if the kernel is like one probe."""

    roofs: KnownRoofs
    pattern: str | None = None

    def score(self, measurements: Sequence[Measurement], given: GivenRoofs = GivenRoofs()) -> None:
        # A program's times are sampled, and too rough to cast doubt on a roof.
        timed = [each for each in measurements if not _is_counted(each)]
        for _ in range(_REMEASUREMENTS):
            passed = {
                roof for each in timed if self._passes(each) for roof in self._own_roofs(each)
            }
            self.roofs.remeasure(passed)
        if not self.roofs.fresh.issuperset(self.roofs.rates(passed)):
            warn("a kernel ran faster than a cached roof allows; measure them again with `refresh`")
        for each in measurements:  # all first, since measuring one roof may cast doubt on another
            self.roofs.rates(self._needed_roofs(each, given))
        for each in measurements:
            each.scores = self._scores(each, given)
            doubt = given.doubt or self.roofs.doubt_of(self._needed_roofs(each, given))
            if _is_counted(each) and round(each.scores.percent_of_level or 0) > 100:
                doubt = doubt or ABOVE_ITS_ROOF
            each.doubt = each.doubt or doubt
        self.roofs.fix_used()

    def limit(self, measurement: Measurement) -> Limit | None:
        """Under the measured roofs."""
        self.roofs.rates(self._own_roofs(measurement))  # in one go, which is quicker
        traffic = self._traffic(measurement)
        bandwidths = {level: self.bandwidth(measurement, level) for level in traffic}
        peak = self._peak(measurement)
        return lowest_roof(measurement.counts.flops, peak, traffic, bandwidths) if peak else None

    def _scores(self, measurement: Measurement, given: GivenRoofs) -> Scores:
        counts, seconds = measurement.counts, measurement.timing.seconds
        caches = by_level(counts, "bytes{}").keys() - {Level.DRAM}
        bandwidths = {level: self.bandwidth(measurement, level) for level in caches}
        bandwidths[Level.DRAM] = given.bandwidth or self.bandwidth(measurement, Level.DRAM)
        first = given.peak_source if given.peak else "measured"
        second = given.bandwidth_source if given.bandwidth else "measured"
        source = first if first == second else f"{first} peak, {second} bandwidth"
        limit, capacities = self.limit(measurement), self.roofs.capacities
        bound = limit.bound if limit else None
        level = bound if isinstance(bound, Level) else None
        if not _is_counted(measurement):
            [level] = self._traffic(measurement)
        sizes: dict[str, Any] = {
            f"capacity_l{n}": capacities.reachable(n, measurement.threads)
            for n in capacities.caches
        }
        peak = given.peak or self._peak(measurement)
        return replace(
            roofline_scores(counts, seconds if peak else None, peak, bandwidths, source),
            peak_source=first,
            bandwidth_source=second,
            level=level.cpu_name if level else None,
            bandwidth_level_gbs=self.bandwidth(measurement, level) if level else None,
            level_bound=bound.cpu_name if isinstance(bound, Level) else bound,
            percent_of_level=limit.percent(seconds) if limit else None,
            **sizes,
        )

    def _passes(self, measurement: Measurement) -> bool:
        limit = self.limit(measurement)
        return bool(limit and limit.seconds > (measurement.timing.seconds or 0))

    def _traffic(self, measurement: Measurement) -> dict[Level, float]:
        counts = measurement.counts
        if _is_counted(measurement):
            return by_level(counts, "bytes{}")
        # Without a working set, the bytes moved are the most that it can be.
        size = math.inf if measurement.configuration.cold else counts.working_set or counts.bytes
        return {self.roofs.capacities.holding(size or 0, measurement.threads): counts.bytes or 0}

    def _peak(self, measurement: Measurement) -> float | None:
        """For a mix of types, the rate at which all parts could be done."""
        shares, threads = _precision_shares(measurement), self._threads(measurement)
        peaks = self.roofs.rates(Roof(threads, dtype) for dtype in shares)
        if sum(shares[roof.dtype] for roof in peaks) < 1 - _MOST_WITHOUT_A_PEAK:
            return None
        if len(shares) == 1:
            return next(iter(peaks.values()))
        return 1 / sum(shares[roof.dtype] / peak for roof, peak in peaks.items())

    def bandwidth(self, measurement: Measurement, level: Level) -> float | None:
        rates = list(self.roofs.rates(self._level_roofs(measurement, level)).values())
        if level is Level.DRAM and _is_counted(measurement) and len(rates) == 2:
            return _mixed_bandwidth(rates[0], rates[1], measurement.counts.write_share or 0)
        return max(rates, default=None)

    def _level_roofs(self, measurement: Measurement, level: Level) -> list[Roof]:
        patterns = [self.pattern] if self.pattern else PATTERNS
        own = _TRUE_TRAFFIC_PATTERNS[level] if _is_counted(measurement) else patterns
        return bandwidth_roofs(level, self._threads(measurement), own)

    def _own_roofs(self, measurement: Measurement) -> list[Roof]:
        roofs = [Roof(self._threads(measurement), x) for x in _precision_shares(measurement)]
        for level in self._traffic(measurement):
            roofs += self._level_roofs(measurement, level)
        return roofs

    def _needed_roofs(self, measurement: Measurement, given: GivenRoofs) -> list[Roof]:
        memory = [] if given.bandwidth else self._level_roofs(measurement, Level.DRAM)
        return [*self._own_roofs(measurement), *memory]

    def _threads(self, measurement: Measurement) -> int:
        """A program may start more threads than can run at once."""
        most = self.roofs.allowed_threads if _is_counted(measurement) else measurement.threads
        return min(measurement.threads, most)


def _mixed_bandwidth(read: float, update: float, write_share: float) -> float:
    """The time for a byte is linear in the share that is written, which is a third for `update`.
    At best, writing is free."""
    written = min(write_share, 0.5)
    return 1 / max(1 / read + 3 * written * (1 / update - 1 / read), min(0.5 / read, 1 / update))


def _is_counted(measurement: Measurement) -> bool:
    return measurement.counts.bytes_l1 is not None


def _precision_shares(measurement: Measurement) -> dict[str, float]:
    if measurement.type_shares:
        return measurement.type_shares
    flops, doubles = measurement.counts.flops, measurement.counts.flops_fp64
    if not flops or doubles is None:
        return {measurement.configuration.dtype or "fp64": 1}
    shares = {"fp64": doubles / flops, "fp32": 1 - doubles / flops}
    return {dtype: share for dtype, share in shares.items() if share}
