"""The user's matrices: NumPy's .npy and .npz, SciPy's sparse .npz, and Matrix Market."""

import math
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from ..host.limits import require_memory


def read_matrices(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The arrays in a file, dense or sparse, by name. Nothing is unpickled."""
    try:
        with Path(path).open("rb") as file:
            start = file.read(14)
        if start.startswith(b"PK"):
            return _archive(path)
        if start.lower() == b"%%matrixmarket" or start.startswith((b"\x1f\x8b", b"BZh")):
            return {"": _matrix_market(path)}
        # Mapped, so that it takes no memory until its shape has been checked.
        return {"": np.lib.format.open_memmap(path, mode="r")}
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror or error}") from None
    except Exception as error:  # each of these parsers raises several kinds
        raise ValueError(f"{path} is not a .npy, .npz or .mtx file of numbers: {error}") from None


def _archive(path: str | os.PathLike[str]) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        require_memory(sum(member.file_size for member in archive.infolist()), "unpacking it")
    with np.load(path, allow_pickle=False) as arrays:
        if not {"format", "shape", "data"} <= set(arrays):
            return dict(arrays)
    from scipy.sparse import load_npz

    matrix = load_npz(path)
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)  # SciPy trusts the indices otherwise
    return {"": matrix}


def _matrix_market(path: str | os.PathLike[str]) -> Any:
    from scipy.io import mminfo, mmread

    *shape, entries, layout, _, _ = mminfo(path)
    require_memory(32 * (entries if layout == "coordinate" else math.prod(shape)), "reading it")
    return mmread(path)
