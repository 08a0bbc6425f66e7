"""The flops and the least memory traffic of each operation."""

from __future__ import annotations

from typing import NamedTuple

from ..base.quantities import whole
from .dtypes import ELEMENT_BYTES, dtype_name


class Counts(NamedTuple):
    flops: int
    bytes: int

    @property
    def intensity(self) -> float:
        return self.flops / self.bytes


def element_bytes(dtype: object) -> int:
    return ELEMENT_BYTES[dtype_name(dtype)]


def axpy_counts(n: int, dtype: str = "fp64") -> Counts:
    """x and y are read, and y is written."""
    n = whole("n", n)
    return Counts(2 * n, 3 * n * element_bytes(dtype))


def gemm_counts(
    m: int,
    n: int,
    k: int,
    dtype: str = "fp64",
    *,
    batch: int = 1,
    accumulate: bool = False,
    out_dtype: str | None = None,
    reuse: tuple[int, int] | None = None,
) -> Counts:
    """Each operand moves once; or, with `reuse`, once for every block of C of that size."""
    m, n, k, batch = whole("m", m), whole("n", n), whole("k", k), whole("batch", batch)
    rows, columns = (whole("reuse", size) for size in reuse or (m, n))
    inputs = m * k * -(-n // columns) + k * n * -(-m // rows)
    output = m * n * (2 if accumulate else 1)
    moved = inputs * element_bytes(dtype) + output * element_bytes(out_dtype or dtype)
    return Counts(2 * m * n * k * batch, moved * batch)


def attention_counts(
    b: int,
    h: int,
    s: int,
    d: int,
    dtype: str = "bf16",
    *,
    s_kv: int | None = None,
    h_kv: int | None = None,
    causal: bool = False,
    unfused: bool = False,
    out_dtype: str | None = None,
    reuse: int | None = None,
) -> Counts:
    """Softmax is left out. With `reuse`, K and V move once per query head and that many rows."""
    b, h, s, d = whole("b", b), whole("h", h), whole("s", s), whole("d", d)
    s_kv = s if s_kv is None else whole("s_kv", s_kv)
    h_kv = h if h_kv is None else whole("h_kv", h_kv)
    if h % h_kv:
        raise ValueError(f"`h_kv` must divide the {h} query heads, and {h_kv} does not")
    if causal and s > s_kv:
        raise ValueError(f"causal attention needs s <= s_kv, but s is {s} and s_kv is {s_kv}")
    pairs = s * s_kv - (s * (s - 1) // 2 if causal else 0)
    passes = h_kv if reuse is None else h * -(-s // whole("reuse", reuse))
    inputs = d * (h * s + 2 * passes * s_kv) + (4 * h * s * s_kv if unfused else 0)
    moved = inputs * element_bytes(dtype) + d * h * s * element_bytes(out_dtype or dtype)
    return Counts(4 * b * h * d * pairs, b * moved)


def spmv_counts(
    m: int, n: int, nnz: int, dtype: str = "fp64", *, index_bytes: int = 4, reuse: bool = True
) -> Counts:
    """The CSR matrix is read and y is written. x moves once; or, without `reuse`, once an entry."""
    numbers = nnz + (min(n, nnz) if reuse else nnz) + m
    return Counts(2 * nnz, numbers * element_bytes(dtype) + (nnz + m + 1) * index_bytes)
