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
    """1 for the fastest. A contestant not clearly slower than a leader shares that one's place."""
    waiting = sorted(range(len(contestants)), key=lambda i: statistics.median(contestants[i]))
    found, place = [0] * len(contestants), 1
    while waiting:
        leader = contestants[waiting[0]]
        tied = [index for index in waiting if not clearly_slower(contestants[index], leader)]
        for index in tied:
            found[index] = place
        waiting, place = [index for index in waiting if index not in tied], place + len(tied)
    return found
