"""The columns that come once for each level, and the score that follows from them."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from ..model.levels import Level
from ..model.roofline import lowest_roof
from .parts import Scores, WorkCounts


def by_level(part: object, pattern: str) -> dict[Level, float]:
    """A part's known figures under a pattern of columns, such as "bytes{}" or "oi{}"."""
    found = ((level, getattr(part, column)) for level, column in _columns(pattern).items())
    return {level: value for level, value in found if value is not None}


def level_columns(pattern: str, values: Mapping[Level, float | None]) -> dict[str, Any]:
    return {_columns(pattern)[level]: value for level, value in values.items()}


@cache
def _columns(pattern: str) -> dict[Level, str]:
    return {level: level.column(pattern) for level in Level}


def roofline_scores(
    counts: WorkCounts,
    seconds: float | None,
    peak: float | None,
    bandwidths: Mapping[Level, float | None],
    source: str,
) -> Scores:
    """Against a peak in GFLOPS, and each level's bandwidth in GB/s."""
    # The bound is the lowest of all the roofs, but the classic roofline has DRAM's alone.
    lowest = lowest_roof(counts.flops, peak, by_level(counts, "bytes{}"), bandwidths)
    classic = lowest_roof(counts.flops, peak, {Level.DRAM: counts.bytes}, bandwidths)
    return Scores(
        peak_gflops=peak,
        **level_columns("bandwidth{}_gbs", bandwidths),
        roof_source=source,
        peak_source=source,
        bandwidth_source=source,
        bound=str(lowest.bound) if lowest and lowest.bound else None,
        roofline_gflops=classic.gflops if classic else None,
        percent_of_roofline=classic.percent(seconds) if classic else None,
    )
