"""AXPY and GEMM on placed, random operands, with an independent answer to check each variant by."""

import math
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from ..kernels.axpy import axpy_request
from ..kernels.blas import Blas
from ..kernels.extension import library, team_size
from ..kernels.gemm import gemm_request
from ..kernels.probes import placed
from ..kernels.request import Array, Loop, Operands, Tiles
from ..kernels.schedule import Schedule
from ..model.counts import axpy_counts, gemm_counts
from ..model.names import ELEMENT_BYTES
from ..results.row import Row
from .runner import Case
from .timer import Task

NUMPY_TYPES: dict[str, Any] = {"fp64": np.float64, "fp32": np.float32}
ALPHA = 0.75
_PERIOD = 65521  # prime, so that no slip by a chunk or a vector lands on the same values


def _values(seed: int, dtype: Any) -> Array:
    return np.random.default_rng(seed).uniform(-1, 1, _PERIOD).astype(dtype)


def _periods(vector: Array) -> Iterator[Array]:
    return (vector[..., first : first + _PERIOD] for first in range(0, vector.shape[-1], _PERIOD))


def _fill(copies: Array, values: Array) -> None:
    """Repeat `values` through each copy: as good as random, with no second array in memory."""
    for piece in _periods(copies.reshape(len(copies), -1)):
        piece[...] = values[: piece.shape[-1]]


class _Problem:
    operands: Operands
    row: Row
    threads: int
    tolerance: float

    def _reset(self) -> None:
        raise NotImplementedError

    def _residual(self) -> float:
        raise NotImplementedError

    def case_for(self, loop: Loop, blas: Blas | None = None, **configuration: Any) -> Case:
        def setting() -> Any:
            return blas.limited(self.threads) if blas else nullcontext()

        def check() -> tuple[int, float]:
            self._reset()
            self.operands.next_copy = 0
            with setting() as taken:
                asked = loop(1) or self.threads
            if asked < 0:
                raise MemoryError("no memory for GEMM's packed panels; use smaller tiles")
            return (taken or asked) if blas else team_size(asked), self._residual()

        row = replace(self.row, blas=blas.name if blas else None, **configuration)
        return Case(row, Task(loop, "blas" if blas else "openmp", setting), check, self.tolerance)


class AxpyProblem(_Problem):
    def __init__(
        self, n: int, dtype: str, threads: int, copies: int = 1, cold: bool = False
    ) -> None:
        kind = NUMPY_TYPES[dtype]
        self.threads, self.tolerance = threads, 2 * float(np.finfo(kind).eps)
        self.operands = Operands(*(placed(copies, (n,), kind, threads) for _ in "xy"))
        self._x, self._y = _values(1, kind), _values(2, kind)
        _fill(self.operands.arrays[0], self._x)
        _fill(self.operands.arrays[1], self._y)
        flops, moved = axpy_counts(n, dtype)
        self.row = Row(kernel="axpy", dtype=dtype, n=n, cold=cold, flops=flops, bytes=moved)

    def case(
        self, variant: str, schedule: Schedule | None = None, blas: Blas | None = None
    ) -> Case:
        request = axpy_request(variant, self.threads, schedule, blas)
        loop = Loop(library.axpy, request, self.operands, ALPHA)
        return self.case_for(loop, blas, variant=variant, schedule=schedule and str(schedule))

    def _reset(self) -> None:
        _fill(self.operands.arrays[1][:1], self._y)

    def _residual(self) -> float:
        """The largest error, over the largest that a result could be."""
        expected = (ALPHA * self._x.astype(np.longdouble) + self._y).astype(np.float64)
        pieces = _periods(self.operands.arrays[1][0])
        errors = [np.abs(piece - expected[: len(piece)]).max() for piece in pieces]
        return float(np.max(errors)) / (1 + ALPHA)


class GemmProblem(_Problem):
    def __init__(
        self, shape: Tiles, dtype: str, threads: int, copies: int = 1, cold: bool = False
    ) -> None:
        (m, n, k), kind = shape, NUMPY_TYPES[dtype]
        self.threads, self.tolerance = threads, 4 * (1 + math.sqrt(k)) * float(np.finfo(kind).eps)
        shapes = ((m, k), (k, n), (m, n))
        self.operands = Operands(*(placed(copies, size, kind, threads) for size in shapes))
        for seed, operand in enumerate(self.operands.arrays[:2]):
            _fill(operand, _values(seed, kind))
        a, b = (operand[0].astype(np.float64, copy=False) for operand in self.operands.arrays[:2])
        self._expected = a @ b
        squares = np.einsum("ij,ij->i", a, a).max() * np.einsum("ij,ij->j", b, b).max()
        self._scale = math.sqrt(squares)
        flops, moved = gemm_counts(m, n, k, dtype)
        self.row = Row(
            kernel="gemm", dtype=dtype, m=m, n=n, k=k, cold=cold, flops=flops, bytes=moved
        )

    def loop(
        self,
        variant: str,
        tiles: Tiles | None = None,
        blas: Blas | None = None,
        schedule: Schedule | None = None,
    ) -> Loop:
        request = gemm_request(variant, self.threads, tiles, blas, schedule)
        return Loop(library.gemm, request, self.operands, 1.0, 0.0)

    def case(self, variant: str, tiles: Tiles | None = None, blas: Blas | None = None) -> Case:
        text = tiles and "x".join(map(str, tiles))
        return self.case_for(self.loop(variant, tiles, blas), blas, variant=variant, tiles=text)

    def estimate_seconds(self, variant: str) -> float:
        """The time of one call, from a corner of the product that keeps B's strides."""
        a, b, c = self.operands.arrays
        rows, columns = (8 if variant == "naive" else 64) * self.threads, 256
        corner = Operands(a[:1, :rows], b[:1, :, :columns], c[:1, :rows, :columns])
        loop = Loop(library.gemm, gemm_request(variant, self.threads), corner, 1.0, 0.0)
        loop(1)
        start = time.perf_counter()
        loop(1)
        return float((time.perf_counter() - start) * c[0].size / corner.arrays[2].size)

    def _reset(self) -> None:
        self.operands.arrays[2][0] = np.nan

    def _residual(self) -> float:
        """The largest error, over the longest row of A times the longest column of B."""
        c, step = self.operands.arrays[2][0], max(1, 2**20 // self._expected.shape[1])
        bands = (slice(first, first + step) for first in range(0, len(c), step))
        errors = [np.abs(c[band] - self._expected[band]).max() for band in bands]
        return float(np.max(errors)) / self._scale


def working_set(shape: tuple[int, ...], dtype: str) -> int:
    """Bytes of AXPY's operands for (n,), and of GEMM's for (m, n, k)."""
    if len(shape) == 1:
        return 2 * shape[0] * ELEMENT_BYTES[dtype]
    return gemm_counts(shape[0], shape[1], shape[2], dtype).bytes


def copy_bytes(shape: tuple[int, ...], dtype: str) -> int:
    """One copy of the operands, each padded to whole cache lines."""
    counts = shape * 2 if len(shape) == 1 else [a * b for a, b in combinations(shape, 2)]
    return sum(-(-count * ELEMENT_BYTES[dtype] // 64) * 64 for count in counts)


def footprint(shape: tuple[int, ...], dtype: str, copies: int = 1) -> int:
    """The memory that a problem takes: padded operands and, for GEMM, the reference in binary64."""
    operands = copies * copy_bytes(shape, dtype)
    if len(shape) == 1:
        return operands
    return operands + (8 * shape[0] * shape[1] if dtype == "fp64" else working_set(shape, "fp64"))
