"""Sparse matrices of any size, for timing a product when the user gives none."""

import math
from typing import Any

import numpy as np

from ..host.limits import require_memory

_BYTES_AN_ENTRY = 40  # while a matrix is being built
_MEAN_ROW = 16


def stencil(rows: int) -> Any:
    """The seven-point Laplacian on a cube, cut off after `rows` points. All rows cost alike."""
    from scipy.sparse import csr_array

    require_memory(7 * rows * _BYTES_AN_ENTRY, f"a stencil of {rows:,} rows")
    side = max(2, math.ceil(rows ** (1 / 3) - 1e-9))
    points = np.arange(rows, dtype=_index_type(7 * rows + side**2))
    steps = np.array([-side * side, -side, -1, 0, 1, side, side * side], points.dtype)
    columns = points[:, np.newaxis] + steps
    inside = (columns >= 0) & (columns < rows)
    for axis, step in enumerate((1, side)):  # no neighbour lies across a face of the cube
        inside[:, 2 - axis] &= points // step % side > 0
        inside[:, 4 + axis] &= points // step % side < side - 1
    values = np.broadcast_to(np.where(steps, -1.0, 6.0), columns.shape)[inside]
    starts = np.concatenate([[0], np.cumsum(inside.sum(axis=1))]).astype(points.dtype)
    return csr_array((values, columns[inside], starts), shape=(rows, rows))


def power_law(rows: int) -> Any:
    """Row i has a length in proportion to i**-0.7, as in a graph whose hubs are numbered first.
    Its columns are spread at random, so x is read all over."""
    from scipy.sparse import csr_array

    require_memory(_MEAN_ROW * rows * _BYTES_AN_ENTRY, f"a power law of {rows:,} rows")
    weights = np.arange(1.0, rows + 1) ** -0.7
    lengths = np.clip(np.rint(_MEAN_ROW * weights / weights.mean()), 1, rows).astype(np.int64)
    starts = np.concatenate([[0], np.cumsum(lengths)])
    # The legacy generator, whose stream NumPy never changes.
    chance, kind = np.random.RandomState(5), _index_type(starts[-1])
    # Each entry has a stretch of its row to itself, so the columns are sorted and none repeats.
    widths = np.repeat(rows // lengths, lengths)
    places = np.arange(starts[-1]) - np.repeat(starts[:-1], lengths)
    columns = (places * widths + chance.randint(widths)).astype(kind)
    values = chance.uniform(-1, 1, len(columns))
    return csr_array((values, columns, starts.astype(kind)), shape=(rows, rows))


def _index_type(largest: int) -> Any:
    return np.int32 if largest < 2**31 else np.int64
