"""The user's matrices: NumPy's .npy and .npz, SciPy's sparse .npz, and Matrix Market."""

import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ..host.limits import require_memory
from .matrix_market import read_matrix_market


def read_matrices(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The arrays in a file, dense or sparse, by name. Nothing is unpickled."""
    try:
        with Path(path).open("rb") as file:
            start = file.read(6)
        if not start.startswith((b"PK", b"\x93NUMPY")):
            return {"": read_matrix_market(path)}
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                require_memory(sum(x.file_size for x in archive.infolist()), f"unpacking {path}")
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise ValueError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from None
    try:
        # A .npy file is mapped, so that it takes no memory until its shape has been checked.
        is_archive = start.startswith(b"PK")
        return _archive(path) if is_archive else {"": np.lib.format.open_memmap(path, mode="r")}
    except Exception as error:  # each of these parsers raises several kinds
        raise ValueError(f"{path} is not a .npy, .npz or .mtx file of numbers: {error}") from None


def _archive(path: str | os.PathLike[str]) -> dict[str, Any]:
    with np.load(path, allow_pickle=False) as arrays:
        if not {"format", "shape", "data"} <= set(arrays):
            return dict(arrays)
    from scipy.sparse import load_npz

    matrix = load_npz(path)
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)  # SciPy trusts the indices otherwise
    return {"": matrix}
