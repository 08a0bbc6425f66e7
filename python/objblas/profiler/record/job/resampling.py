"""Bounds the size of a large job's recording."""

from typing import NamedTuple

import numpy as np

from ....base.arrays import Array


class Sums(NamedTuple):
    """Columns, with an entry for each site and thread of a rank. Times are in microseconds."""

    site: Array
    thread: Array
    cpu: Array
    elapsed: Array
    late: Array
    samples: Array


def resampled(sums: Sums, most: int, random: np.random.Generator) -> tuple[Sums, Array]:
    """At most so many entries, and their old numbers.

    The CPU time is cut into equal steps from a random start, and an entry is kept if a step ends in
    it. So any run of neighbouring entries keeps its time to within one step, and has no bias."""
    if len(sums.site) <= most:
        return sums, np.arange(len(sums.site))
    step = sums.cpu.sum() / most
    steps = np.diff(np.floor(np.cumsum(sums.cpu) / step + random.random()), prepend=0)
    kept = np.flatnonzero(steps)
    weights = steps[kept] * step / sums.cpu[kept]
    amounts = (
        weights * column[kept] for column in (sums.cpu, sums.elapsed, sums.late, sums.samples)
    )
    return Sums(sums.site[kept], sums.thread[kept], *amounts), kept
