"""Rounding float32 to a tensor core's input types. All of it works on CuPy arrays too."""

import numpy as np

from ..kernels.request import Array

_TF32_BITS = np.uint32(0xFFFFE000)


def to_hardware(values: Array, dtype: str) -> Array:
    """What the unit sees: fp16 and bf16 to nearest even, and tf32 with its low bits dropped."""
    if dtype == "fp16":
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            return values.astype(np.float16).astype(np.float32)
    bits = values.view(np.uint32)
    if dtype == "tf32":
        return _keeping_nan(values, bits & _TF32_BITS)
    return _keeping_nan(values, (bits + (0x7FFF + ((bits >> 16) & 1))) & np.uint32(0xFFFF0000))


def convert(values: Array, dtype: str) -> Array:
    """CUDA's conversion: as above, but tf32 goes to nearest, with ties away from zero."""
    if dtype == "tf32":
        return _keeping_nan(values, (values.view(np.uint32) + np.uint32(0x1000)) & _TF32_BITS)
    return values.copy() if dtype == "fp32" else to_hardware(values, dtype)


def residual_scale(dtype: str) -> float:
    """Lifts fp16's low part clear of underflow. tf32 has float32's range, and needs no lift."""
    return 2048.0 if dtype == "fp16" else 1.0


def split(values: Array, dtype: str, correction: bool) -> tuple[Array, Array]:
    high = convert(values, dtype)
    if not correction:
        return high, np.zeros_like(high)
    with np.errstate(all="ignore"):
        return high, convert((values - high) * residual_scale(dtype), dtype)


def join(x: Array, dx: Array, dtype: str) -> Array:
    """x + dx / s, with one rounding."""
    with np.errstate(all="ignore"):
        joined: Array = x + dx.astype(np.float64) / residual_scale(dtype)
        return joined.astype(np.float32)


def _keeping_nan(values: Array, bits: Array) -> Array:
    """Rounding the bits of a NaN can make an infinity or a zero."""
    return np.where(np.isnan(values), values, bits.view(np.float32))
