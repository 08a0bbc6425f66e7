"""The Fortran model of a tensor core, and the float32 product of a GPU's ordinary cores."""

from typing import NamedTuple

import numpy as np

from .extension import library
from .request import Array, Request, make_request

_LEAST_PRODUCTS_FOR_THREADS = 2**16


class TensorUnit(NamedTuple):
    """`tensor_unit` in fsrc/requests.f90."""

    block_length: int
    fraction_bits: int
    lowest_exponent: int
    input_exponent: int
    step: int
    round_nearest: bool = False
    corrected: bool = False


def tensor_product(
    unit: TensorUnit, a: tuple[Array, Array], b: tuple[Array, Array], x: Array, dx: Array
) -> None:
    """Add A B to the C-ordered float32 arrays x and dx. A and B are (high, low) pairs, already
    rounded to the input type."""
    (m, k), n = a[0].shape, x.shape[1]
    short = -k % unit.step
    if m and n and k:
        parts = [np.pad(part, ((0, 0), (0, short))) if short else part for part in a]
        parts += [np.pad(part, ((0, short), (0, 0))) if short else part for part in b]
        library.tensor_product(_request(m * n * k), unit, m, n, k + short, *parts, x, dx)


def fused_product(a: Array, b: Array, x: Array) -> None:
    (m, k), n = a.shape, x.shape[1]
    if m and n and k:
        library.fused_product(_request(m * n * k), m, n, k, a, b, x)


def _request(products: int) -> Request:
    return make_request(threads=1 if products < _LEAST_PRODUCTS_FOR_THREADS else None)
