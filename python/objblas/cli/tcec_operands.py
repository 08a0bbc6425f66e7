"""The matrices that `objblas tcec` works on: random ones, or the user's .npy files."""

import argparse

import numpy as np

from ..kernels.checks import check_shapes
from ..kernels.limits import require_memory
from ..kernels.request import Array

_BYTES_AN_ELEMENT = 48  # the operand, its two parts, its float64 copy and the range checks


def operands(options: argparse.Namespace, usual: dict[str, int]) -> tuple[Array, Array]:
    given = {size: getattr(options, size) for size in usual if getattr(options, size)}
    if not options.files:
        m, n, k = {**usual, **given}.values()
        require_memory(_BYTES_AN_ELEMENT * (m * k + k * n + m * n), f"size {m}x{n}x{k}")
        chance = np.random.default_rng(options.seed)
        a, b = (chance.uniform(-1, 1, size).astype(np.float32) for size in ((m, k), (k, n)))
        return a, b
    if len(options.files) != 2 or given:
        raise ValueError("give two files, A.npy and B.npy, or sizes for random matrices; not both")
    a, b = map(_mapped, options.files)
    check_shapes(a, b, None)
    kind = np.dtype(np.complex64 if "c" in a.dtype.kind + b.dtype.kind else np.float32)
    elements = (a.size + b.size + len(a) * b.shape[1]) * (4 if kind.kind == "c" else 1)
    require_memory(_BYTES_AN_ELEMENT * elements, "this product")
    for path, matrix in zip(options.files, (a, b)):
        if not np.isfinite(matrix).all():
            raise ValueError(f"{path} holds NaN or infinity, so no error can be measured")
    return np.array(a, kind), np.array(b, kind)


def _mapped(path: str) -> Array:
    """This reader cannot unpickle, and takes no memory until the shape has been checked."""
    try:
        matrix: Array = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:  # NumPy's header parser raises several kinds
        raise ValueError(f"{path} is not a .npy file of numbers: {error}") from None
    if matrix.dtype.newbyteorder("=") not in (np.float32, np.complex64):
        raise ValueError(
            f"{path} holds {matrix.dtype}, but the methods start from float32 or complex64;"
            " save it as one of those"
        )
    if matrix.ndim != 2 or matrix.size == 0:
        raise ValueError(f"{path} must hold a matrix, but its shape is {matrix.shape}")
    return matrix
