"""Rows of many MPI ranks, summed by node and overall."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from .row import Row

SLOW = 0.85  # of the median node's rate per thread


@dataclass(frozen=True)
class Total:
    name: str
    ranks: int
    threads: int
    gflops: float
    gbs: float
    oi: float | None


def total(name: str, rows: Sequence[Row]) -> Total:
    """The ranks ran together, so their rates add. Intensities never do."""
    moved = sum(row.bytes or 0 for row in rows)
    return Total(
        name,
        ranks=len(rows),
        threads=sum(row.threads or 1 for row in rows),
        gflops=sum(row.gflops or 0 for row in rows),
        gbs=sum(row.gbs or 0 for row in rows),
        oi=sum(row.flops or 0 for row in rows) / moved if moved else None,
    )


def by_node(rows: Sequence[Row]) -> list[tuple[Total, float]]:
    """Each node's total and its pace beside the median node's, the slowest first."""
    nodes = defaultdict(list)
    for row in rows:
        nodes[row.host or "?"].append(row)
    totals = [total(name, found) for name, found in nodes.items()]
    paces = [(node.gflops or node.gbs) / node.threads for node in totals]
    usual = statistics.median_high(paces) or 1
    return sorted(((n, pace / usual) for n, pace in zip(totals, paces)), key=lambda pair: pair[1])
