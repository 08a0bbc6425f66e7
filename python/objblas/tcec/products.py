"""Whole products: the bare hardware's, and float32 by way of split operands."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..base.names import choose
from ..kernels.checks import check_shapes
from ..kernels.request import Array
from ..kernels.tensor import tensor_product
from ..model.dtypes import dtype_name
from .architectures import ARCHITECTURES, tensor_unit
from .cuda import current_device
from .formats import to_hardware
from .policy import Policy, modelled_product, rounds_to_nearest
from .ranges import check_overflow, check_underflow, scale_exponents

# Takes the policy, whether to round to nearest, and real A, B and C.
Backend = Callable[[Policy, bool, Array, Array, Array], Array]


def mma(
    a: Array, b: Array, c: Array, *, dtype: str = "fp16", arch: str = "a100", op: str = "wmma"
) -> Array:
    """a @ b + c as the tensor core computes it, for float32 arrays. Nothing is corrected or
    guarded: a and b are rounded to `dtype` (fp16, bf16 or tf32), and may overflow it."""
    _check_operands(a, b, c, (np.float32,), (np.ndarray,))
    dtype = dtype_name(dtype, ("fp16", "bf16", "tf32"))
    unit = tensor_unit(
        choose("arch", arch, ARCHITECTURES), dtype, choose("op", op, ("wmma", "mma"))
    )
    x = np.zeros((len(a), b.shape[1]), np.float32) if c is None else np.array(c, order="C")
    a, b = to_hardware(np.asarray(a), dtype), to_hardware(np.asarray(b), dtype)
    tensor_product(unit, (a, a), (b, b), x, x)  # uncorrected, it touches no low part
    return x


def matmul(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    dtype: str = "fp16",
    correction: bool = True,
    rounding: str | None = None,
    arch: str = "a100",
    op: str = "wmma",
    scale: bool = False,
    backend: str = "model",
) -> Array:
    """a @ b + c for float32 or complex64 arrays, on tensor cores, as a new array.

    `dtype` is the type of the split, fp16 or tf32. `rounding` is "rn" (sum outside the tensor
    core; the default with correction) or "rz" (inside it). `scale` brings each row of a and column
    of b into range by a power of two. `backend` is "model", or the experimental "cuda".
    """
    policy = Policy(dtype, arch, op=op, correction=correction)
    nearest = rounds_to_nearest(policy, rounding)
    multiply: Backend = modelled_product
    kinds: tuple[type, ...] = (np.ndarray,)
    if choose("backend", backend, ("model", "cuda")) == "cuda":
        device = current_device(policy)
        multiply, kinds = device.product, (np.ndarray, device.cupy.ndarray)
    _check_operands(a, b, c, (np.float32, np.complex64), kinds)
    a, b = (np.asarray(x) if isinstance(x, np.ndarray) else x for x in (a, b))  # no np.matrix
    if c is None:
        c = np.zeros_like(a, np.float32, shape=(len(a), b.shape[1]))

    def real(a: Array, b: Array, c: Array, warn: bool = True) -> Array:
        if 0 in (*a.shape, *b.shape):
            return c.copy()
        if scale:
            up, across = scale_exponents(a, 1), scale_exponents(b, 0)
            a, b = np.ldexp(a, up), np.ldexp(b, across)
        for name, rows, partner in (("a", a, b), ("b", b.T, a.T)):
            check_overflow(name, rows, policy)
            if warn:
                check_underflow(
                    name, rows, partner, policy, scale, multiply is not modelled_product
                )
        if not scale:
            return multiply(policy, nearest, a, b, c)
        # c is added last, since scaled it might not fit float32.
        product = multiply(policy, nearest, a, b, np.zeros_like(c))
        result: Array = np.ldexp(product, -(up + across)) + c
        return result

    with np.errstate(under="ignore"):
        if not any(x.dtype.kind == "c" for x in (a, b, c)):
            return real(a, b, c)
        # Four real products, taking turns at each k-step: one real product over a k twice as long.
        step, result = policy.shape[2], c.astype(np.complex64)
        result.real = real(
            _woven(a.real, a.imag, step), _woven(b.real.T, -b.imag.T, step).T, c.real
        )
        result.imag = real(
            _woven(a.imag, a.real, step), _woven(b.real.T, b.imag.T, step).T, c.imag, False
        )
        return result


def _woven(first: Array, second: Array, step: int) -> Array:
    """`step` columns of one matrix, then of the other, and so on."""
    rows, steps = len(first), -(-first.shape[1] // step)
    padding = ((0, 0), (0, steps * step - first.shape[1]))
    pieces = [np.pad(part, padding).reshape(rows, steps, step) for part in (first, second)]
    return np.concatenate(pieces, axis=2).reshape(rows, 2 * steps * step)


def _check_operands(a: Any, b: Any, c: Any, dtypes: tuple[type, ...], kinds: Any) -> None:
    allowed = " or ".join(dtype.__name__ for dtype in dtypes)
    for name, array in {"a": a, "b": b, **({} if c is None else {"c": c})}.items():
        if not isinstance(array, kinds) or isinstance(array, np.ma.MaskedArray):
            raise TypeError(f"{name} must be a plain NumPy array, not {type(array).__name__}")
        if isinstance(array, np.ndarray) != isinstance(a, np.ndarray):
            raise TypeError(f"a and {name} must both be NumPy arrays, or both CuPy arrays")
        if array.dtype not in dtypes:
            raise TypeError(
                f"{name} is {array.dtype}, but this arithmetic starts from {allowed}; convert it"
                " yourself, so that the rounding is not mistaken for the method's"
            )
        if array.ndim != 2:
            raise ValueError(f"{name} must be 2-D, but its shape is {array.shape}")
    check_shapes(a, b, c)
