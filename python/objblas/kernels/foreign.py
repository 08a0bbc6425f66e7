"""Other libraries' arrays, which are used where they lie through DLPack."""

import sys
from typing import Any

import numpy as np

from ..base.arrays import Array

_CPU, _PINNED = 1, 3  # DLPack's device types for the host's memory


def as_numpy(name: str, array: Any) -> Any:
    """A view of it. What has no DLPack is left for the checks to refuse."""
    if array is None or isinstance(array, np.ndarray):
        return array
    if torch := _torch_of(array):
        try:
            return array.numpy()  # ten times as quick as DLPack, and it knows about no_grad
        except (RuntimeError, TypeError):
            pass  # the checks below say why
    if not _is_foreign(array):
        return array
    if getattr(array, "requires_grad", False):
        if not torch or torch.is_grad_enabled():
            remedy = f"pass {name}.detach(){', or call it under torch.no_grad()' * bool(torch)}"
            raise ValueError(f"{name} needs gradients, and objblas gives none; {remedy}")
        array = array.detach()
    if getattr(array, "is_neg", bool)():  # DLPack would drop the sign
        raise ValueError(f"{name} is a negated view; pass {name}.resolve_neg()")
    try:
        if array.__dlpack_device__()[0] in (_CPU, _PINNED):
            return np.from_dlpack(array)
    except (BufferError, RuntimeError, ValueError) as error:
        dtype = str(getattr(array, "dtype", "float64"))
        if not dtype.endswith(("float64", "float32")):
            raise TypeError(f"{name} must be float64 or float32, not {dtype}") from None
        raise TypeError(f"{name} must be a dense array of float64 or float32: {error}") from None
    raise TypeError(f"{name} must be on the CPU")


def _torch_of(array: Any) -> Any:
    torch = sys.modules.get("torch")
    return torch if torch and isinstance(array, torch.Tensor) else None


def of_same_kind(result: Array, *inputs: Any) -> Any:
    """As the first of the inputs that is another library's."""
    for example in inputs:
        if (torch := _torch_of(example)) and isinstance(result, np.ndarray):
            return torch.from_numpy(result)
        if not _is_foreign(example):
            continue
        packages = (kind.__module__.partition(".")[0] for kind in type(example).__mro__)
        stated = [example.__array_namespace__()] if hasattr(example, "__array_namespace__") else []
        for library in (*stated, *map(sys.modules.get, packages)):
            if library and hasattr(library, "from_dlpack"):
                return library.from_dlpack(result)
    return result if result.ndim else result[()]


def _is_foreign(array: Any) -> bool:
    return not isinstance(array, np.ndarray) and hasattr(array, "__dlpack__")
