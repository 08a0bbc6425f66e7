"""Loads the compiled kernels on first use, and picks the code path for this CPU."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from ..base.forks import no_fork
from ..base.names import choose
from ..host.topology import usable_cpus

_BUNDLED = Path(__file__).parents[2] / "objblas.libs"  # a wheel's own libgomp
_first_place: set[int] = set()  # where that runtime would have pinned this thread


class Isa(NamedTuple):
    """A row of the table in fsrc/meson.build."""

    number: int
    name: str
    vector_bytes: int
    tile_vectors: int
    tile_columns: int
    runs_here: bool

    def register_tile(self, element_bytes: int) -> tuple[int, int]:
        return self.tile_vectors * self.vector_bytes // element_bytes, self.tile_columns


class Build(NamedTuple):
    """What the build says of itself, so that Python repeats none of it."""

    compiler: str
    isas: list[Isa]
    routines: list[str]  # in the order that dispatch.fypp numbers them
    constants: dict[str, int]
    types: dict[str, dict[str, int]]  # each component's length in words


@cache
def library() -> Any:
    """Not at import: libgomp fixes its places as it loads, and MPI ranks divide the CPUs first."""
    with no_fork, unpinned(unless_pinned_anew=True):  # another runtime may have pinned this thread
        loaded = import_module("._extension", __package__)
        # A runtime that the user loads later takes this thread's CPUs for all that there are.
        if _BUNDLED.is_dir() and (place := os.sched_getaffinity(0)) != usable_cpus():
            _first_place.update(place)
            os.sched_setaffinity(0, usable_cpus())
    # A child forked after a parallel region would wait for threads that it does not have.
    os.register_at_fork(before=loaded.release_threads)
    return loaded


@cache
def build() -> Build:
    compiler, routines, layout, table, runs = library().build_facts()
    rows = (row.split(":") for row in table.split())
    isas = [
        Isa(number, name, int(size), int(vectors), int(columns), bool(runs[number]))
        for number, (name, size, vectors, columns) in enumerate(rows)
    ]
    names = [entry.split(":")[1] for entry in routines.split()]
    return Build(compiler, isas, names, **json.loads(layout))


@cache
def active_isa() -> Isa:
    """The best path this CPU runs, unless OBJBLAS_ISA names another."""
    table = {isa.name: isa for isa in build().isas}
    runnable = [name for name, isa in table.items() if isa.runs_here]
    name = choose("OBJBLAS_ISA", os.environ.get("OBJBLAS_ISA") or runnable[0], table)
    if name not in runnable:
        raise ValueError(f"OBJBLAS_ISA is {name}, but this CPU runs only {', '.join(runnable)}")
    return table[name]


def team_size(threads: int) -> int:
    """The team that OpenMP gives when asked for `threads`."""
    return 1 if threads == 1 else int(library().team_size(threads))


@contextmanager
def unpinned(unless_pinned_anew: bool = False) -> Iterator[None]:
    """Undo OMP_PROC_BIND for a moment: a BLAS or a child started while this thread is pinned
    would be confined to its one CPU."""
    if not hasattr(os, "sched_getaffinity"):
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, usable_cpus())
    try:
        yield
    finally:
        if not unless_pinned_anew or os.sched_getaffinity(0) == usable_cpus():
            os.sched_setaffinity(0, before)


@contextmanager
def pinned() -> Iterator[None]:
    """Under OMP_PROC_BIND, a wheel pins the calling thread only while it measures."""
    library()
    if not _first_place:
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, _first_place)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
