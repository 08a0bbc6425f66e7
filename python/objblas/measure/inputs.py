"""What a kernel is timed on: the sizes asked for, generated matrices, or the user's own."""

import os
from pathlib import Path
from typing import Any

from ..base.lists import joined_lists
from ..kernels.description import Kernel, KernelInput, Shape, Workload
from .matrix_files import read_matrices


def inputs_of(
    kernel: Kernel, size: Any, matrix: Any = None, workload: Workload | None = None
) -> list[KernelInput]:
    """`matrix` is a generator's name, a path or a sparse matrix, or a list of them."""
    shapes = shapes_of(kernel, size, workload)
    if not kernel.read:
        if matrix is not None:
            raise ValueError(f"{kernel.name} takes no `matrix`")
        return [KernelInput(shape) for shape in shapes]
    if matrix is None:
        matrix = workload.source if workload else list(kernel.generators)
    found: list[KernelInput] = []
    for source in matrix if isinstance(matrix, (list, tuple)) else [matrix]:
        if isinstance(source, str) and source in kernel.generators:
            found += map(kernel.generators[source], shapes)
        elif size is not None:
            raise ValueError("`size` is for generated matrices; your own has its size")
        elif isinstance(source, (str, os.PathLike)):
            found.append(kernel.read(_only_matrix(source), Path(source).name))
        else:
            found.append(kernel.read(source, "matrix"))
    return found


def shapes_of(kernel: Kernel, size: Any, workload: Workload | None = None) -> list[Shape]:
    """A tuple is one shape, where it can be."""
    lone = isinstance(size, tuple) and len(size) == len(kernel.dimensions)
    try:
        given = joined_lists([size] if lone else size, kernel.shapes_from)
    except ValueError as error:
        raise ValueError(f"`size`: {error}") from None
    return given or joined_lists([workload.size] if workload else kernel.sizes, kernel.shapes_from)


def _only_matrix(path: str | os.PathLike[str]) -> Any:
    matrices = read_matrices(path)
    if len(matrices) != 1:
        raise ValueError(f"{path} holds {len(matrices)} arrays, not one sparse matrix")
    return next(iter(matrices.values()))
