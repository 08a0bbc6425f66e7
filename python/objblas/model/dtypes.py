"""The number types, their sizes, and the names that they go by."""

from __future__ import annotations

from collections.abc import Iterable

from ..base.names import choose

ELEMENT_BYTES = {"fp64": 8, "fp32": 4, "tf32": 4, "fp16": 2, "bf16": 2, "fp8": 1, "int8": 1}
# Also the types that take less than a byte, which a language model or an imported kernel may have.
STORED_BYTES: dict[str, float] = {**ELEMENT_BYTES, "fp6": 0.75, "int4": 0.5, "fp4": 0.5}
_DTYPE_ALIASES = {
    "float64": "fp64",
    "double": "fp64",
    "float32": "fp32",
    "single": "fp32",
    "float16": "fp16",
    "half": "fp16",
    "bfloat16": "bf16",
    "float8": "fp8",
}


def dtype_name(dtype: object, known: Iterable[str] = ELEMENT_BYTES) -> str:
    """Our name for a dtype given by that name, by NumPy's name, or as NumPy's or PyTorch's type."""
    typed = str(getattr(dtype, "__name__", dtype)).strip().replace("torch.", "")
    return choose("dtype", _DTYPE_ALIASES.get(typed.lower(), typed), known)
