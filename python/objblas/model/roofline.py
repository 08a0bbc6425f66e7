"""The roofline itself: each level's ceiling, and the lowest of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from .levels import Level

_TIE = 1e-12  # a tie goes to compute, and rounding must not break one


class Limit(NamedTuple):
    """What the lowest roof allows. Where the flops are unknown, so are its name and its rate."""

    bound: Level | Literal["compute"] | None
    gflops: float | None
    seconds: float

    def percent(self, seconds: float | None) -> float | None:
        """How near a measured time comes to it. It is never clamped."""
        return 100 * self.seconds / seconds if seconds else None


def lowest_roof(
    flops: float | None,
    peak_gflops: float | None,
    traffic: Mapping[Level, float | None],
    bandwidth_gbs: Mapping[Level, float | None],
) -> Limit | None:
    """The roof that takes longest over its part of the work; None if no level can be judged."""
    slowest, longest = None, -1.0
    for level, moved in traffic.items():
        bandwidth = bandwidth_gbs.get(level)
        if moved is not None and bandwidth and moved / bandwidth > longest:
            slowest, longest = (level, moved, bandwidth), moved / bandwidth
    if slowest is None or not (flops or longest):
        return None
    if flops is None or (flops and not peak_gflops):
        return Limit(None, None, longest / 1e9)
    if peak_gflops and flops / peak_gflops >= longest * (1 - _TIE):
        return Limit("compute", peak_gflops, flops / peak_gflops / 1e9)
    level, moved, bandwidth = slowest
    return Limit(level, flops / moved * bandwidth, longest / 1e9)


def crosses(intensity: float, balance: float) -> bool:
    return intensity >= balance * (1 - _TIE)


def least_that(holds: Callable[[int], bool], most: int) -> int | None:
    """By bisection, the least count up to `most` that passes a test. Larger ones must pass too."""
    low, high = 0, most + 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high if high <= most else None
