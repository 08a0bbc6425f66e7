"""Confidence intervals for medians, and ranking with ties. No distribution is assumed."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from ..results.parts import Timing
from .timer import TimedSamples

# Ranking makes many comparisons against a winner picked from the same samples, so it asks more.
_TO_SEPARATE = 0.99
_NEGLIGIBLE = 1.01


def median_interval(values: Sequence[float], confidence: float = 0.95) -> tuple[float, float]:
    """From order statistics. With too few values for that confidence, it is unbounded."""
    ordered, n = sorted(values), len(values)
    dropped, tail = -1, 0
    while 2 * (tail := tail + math.comb(n, dropped + 1)) / 2**n <= 1 - confidence:
        dropped += 1
    return (ordered[dropped], ordered[-1 - dropped]) if dropped >= 0 else (-math.inf, math.inf)


def timing_with_range(timed: TimedSamples) -> Timing:
    """With the 95% range of the median, unless the samples are too few for one."""
    low, high = (x if math.isfinite(x) else None for x in median_interval(timed.samples))
    return replace(timed.timing(), seconds_low=low, seconds_high=high)


def clearly_slower(
    samples: Sequence[float], than: Sequence[float], by: float = _NEGLIGIBLE
) -> bool:
    """Samples are paired by turn, which cancels a drift in the machine's speed."""
    ratios = _ratios(samples, than)
    return median_interval(ratios, _TO_SEPARATE)[0] > 1 and statistics.median(ratios) > by


def places(contestants: Sequence[Sequence[float]], twin: Sequence[float] = ()) -> list[int]:
    """Each contestant's rank, from 1 for the fastest. Those that cannot be told apart share one.

    The list is split, again and again, at the widest gap that most pairs across it confirm. A fixed
    distance from the leader would instead separate two equals that lie on either side of it.
    `twin` is the first contestant timed a second time: a gap no wider than theirs is noise."""
    noise = statistics.median(_ratios(twin, contestants[0])) if twin else 1
    least = max(_NEGLIGIBLE, noise, 1 / noise)
    # Turn by turn, relative to all the others, or a slow moment would decide the order.
    field = list(map(statistics.median, zip(*contestants)))
    paces = [statistics.median(_ratios(samples, field)) for samples in contestants]

    def parted(group: list[int]) -> list[list[int]]:
        gaps = {cut: paces[group[cut]] / paces[group[cut - 1]] for cut in range(1, len(group))}
        for cut in sorted(gaps, key=gaps.__getitem__, reverse=True):
            pairs = list(product(group[cut:], group[:cut]))
            clear = [clearly_slower(contestants[a], contestants[b], least) for a, b in pairs]
            neighbours = _ratios(contestants[group[cut]], contestants[group[cut - 1]])
            real = gaps[cut] > least and median_interval(neighbours)[0] > 1
            if real and 2 * sum(clear) >= len(clear):
                return parted(group[:cut]) + parted(group[cut:])
        return [group]

    found, first = [0] * len(contestants), 1
    for group in parted(sorted(range(len(paces)), key=paces.__getitem__)):
        for index in group:
            found[index] = first
        first += len(group)
    return found


def _ratios(samples: Sequence[float], than: Sequence[float]) -> list[float]:
    return [mine / theirs for mine, theirs in zip(samples, than)]
