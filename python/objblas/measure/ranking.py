"""Confidence intervals for medians, and ranking with ties. No distribution is assumed."""

import math
import statistics
from collections.abc import Sequence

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


def clearly_slower(samples: Sequence[float], than: Sequence[float]) -> bool:
    """Samples are paired by turn, which cancels a drift in the machine's speed."""
    ratios = [mine / theirs for mine, theirs in zip(samples, than)]
    return median_interval(ratios, _TO_SEPARATE)[0] > 1 and statistics.median(ratios) > _NEGLIGIBLE


def places(contestants: Sequence[Sequence[float]]) -> list[int]:
    """1 for the fastest. In order of median, each shares the place of the leader before it, until
    one is clearly slower and leads the next place."""
    order = sorted(range(len(contestants)), key=lambda i: statistics.median(contestants[i]))
    found, leader = [0] * len(contestants), 0
    for position, index in enumerate(order):
        if clearly_slower(contestants[index], contestants[order[leader]]):
            leader = position
        found[index] = leader + 1
    return found
