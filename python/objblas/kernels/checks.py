"""Argument checks. Each names the argument at fault, and all run before anything is written."""

import numbers
from typing import Any

import numpy as np
from numpy.ma import MaskedArray  # now, since a fork during a later import would hang the child

from ..base.arrays import Array

_OVERLAP_EFFORT = 100_000  # the exact test is NP-hard; real views need a handful of steps


def real_scalar(name: str, value: Any) -> float:
    if type(value) is float:  # the test for any real number takes as long as a small product
        return value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a real number, not {type(value).__name__}")
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{name} is too large for a float") from None


def one_output(name: str, output: Any, out: Any) -> Any:
    if output is not None and out is not None:
        raise TypeError(f"out is another name for {name}; give only one of them")
    return out if output is None else output


def check_operands(dimensions: int | None, **arrays: Any) -> None:
    first = next(iter(arrays))
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray) or isinstance(array, MaskedArray):
            kind = type(array).__name__
            raise TypeError(f"{name} must be a plain NumPy array or have DLPack, not {kind}")
        if array.dtype not in (np.float64, np.float32):
            raise TypeError(f"{name} must be native float64 or float32, not {array.dtype}")
        if array.dtype != arrays[first].dtype:
            raise TypeError(f"{name} is {array.dtype}, but {first} is {arrays[first].dtype}")
        if dimensions is not None and array.ndim != dimensions:
            raise ValueError(f"{name} must be {dimensions}-D, but its shape is {array.shape}")
        if not array.flags.aligned:
            raise ValueError(f"{name} is not aligned to its element size; pass a copy")


def check_shapes(a: Array, b: Array, c: Array | None) -> None:
    (m, k), (rows, n) = a.shape, b.shape
    if k != rows:
        raise ValueError(f"a has {k} columns, but b has {rows} rows")
    if c is not None and c.shape != (m, n):
        raise ValueError(f"c must have shape {(m, n)}, not {c.shape}")


def check_output(name: str, output: Array, **inputs: Array) -> None:
    if not output.flags.writeable:
        raise ValueError(f"{name} is read-only")
    if _overlaps_itself(output):
        raise ValueError(f"{name} overlaps itself: two of its elements share memory")
    for other, array in inputs.items():
        try:
            shared = np.shares_memory(output, array, max_work=_OVERLAP_EFFORT)  # type: ignore[arg-type,unused-ignore]
        except np.exceptions.TooHardError:
            shared = True
        if shared:
            raise ValueError(f"{name} overlaps {other}; pass a copy of {other}")


def _overlaps_itself(array: Array) -> bool:
    axes = sorted((abs(step), size) for step, size in zip(array.strides, array.shape) if size > 1)
    if array.size == 0 or not axes:
        return False
    if axes[0][0] == 0 or len(axes) == 1:
        return int(axes[0][0]) == 0
    if len(axes) > 2:  # the exact test is hard; every view that slicing makes has nested axes
        spans = np.cumsum([step * (size - 1) for step, size in axes])
        return any(step <= span for (step, _), span in zip(axes[1:], spans))
    (near, near_size), (far, far_size) = axes
    common = int(np.gcd(near, far))
    return bool(far // common < near_size and near // common < far_size)
