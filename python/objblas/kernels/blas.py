"""A BLAS to compare with: SciPy's, or a shared library of the site's."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

from ..base.forks import no_fork
from .extension import Isa, unpinned

LARGEST_INDEX = 2**31 - 1
_ROUTINES = ("daxpy", "saxpy", "dgemm", "sgemm", "dgemv", "sgemv")
_SPELLINGS = ("{}_", "{}_64_", "scipy_{}_", "scipy_{}_64_", "{}")
# The vector bytes of each x86 kernel set that is not the widest. AVX without FMA counts half.
_NARROW_KERNELS = {
    16: "generic katmai prescott core2 penryn dunnington nehalem atom opteron barcelona sandybridge"
    " bulldozer piledriver steamroller sse4_2 avx",
    32: "haswell zen zen2 zen3 excavator avx2",
}


@dataclass(frozen=True)
class Blas:
    name: str
    routines: tuple[tuple[str, int], ...]  # each one's address, by its field of a request
    pool: Any  # a threadpoolctl controller; None if it does not know this library

    @property
    def kernels(self) -> str | None:
        """The set of kernels that the library chose, or was held to, if it says."""
        held = (
            self.pool and self.pool.internal_api == "mkl" and os.getenv("MKL_ENABLE_INSTRUCTIONS")
        )
        return held or getattr(self.pool, "architecture", None)

    def handicap(self, ours: Isa) -> str | None:
        """Why a race against this library would flatter us."""
        name = (self.kernels or "").lower()
        width = next((size for size, names in _NARROW_KERNELS.items() if name in names.split()), 64)
        generic = name == "generic" and ours.name != "baseline"
        if width >= ours.vector_bytes and not generic:
            return None
        return (
            f"{self.name} runs its {self.kernels} kernels, which are narrower than our {ours.name}"
        )

    @contextmanager
    def limited(self, threads: int) -> Iterator[int | None]:
        """Run on `threads` threads. Yields the count the library took, if it can be known."""
        if self.pool is None:
            yield None
            return
        with no_fork:  # which also makes callers take turns: a BLAS has one thread count for all
            before = self.pool.get_num_threads()
            if before != threads:
                with unpinned():
                    self.pool.set_num_threads(threads)
            try:
                yield max(1, self.pool.get_num_threads())
            finally:
                if before != threads:
                    self.pool.set_num_threads(before)


@cache
def load_blas(path: str | None = None) -> Blas:
    with no_fork, unpinned():
        return _scipy_blas() if path is None else _site_blas(path)


def _scipy_blas() -> Blas:
    from scipy.linalg import cython_blas

    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
        ("PyCapsule_GetName", ctypes.pythonapi)
    )
    pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    capsules = (cython_blas.__pyx_capi__[routine] for routine in _ROUTINES)
    routines = tuple(pointer_in(capsule, name_of(capsule)) for capsule in capsules)
    return _described(ctypes.CDLL(cython_blas.__file__), routines, "SciPy's BLAS")


def _site_blas(path: str) -> Blas:
    try:
        library = ctypes.CDLL(str(Path(path).resolve()) if Path(path).is_file() else path)
    except OSError as error:
        raise ValueError(f"cannot load the BLAS: {error}") from None
    for spelling in _SPELLINGS:
        found = [_address(library, spelling.format(routine)) for routine in _ROUTINES]
        if all(found):
            return _described(library, tuple(found), Path(path).name)
    raise ValueError(f"{path} is not a BLAS: it lacks one of {', '.join(_ROUTINES)}")


def _described(library: ctypes.CDLL, addresses: tuple[int, ...], name: str) -> Blas:
    """Find the pool behind `library`, which may be a wrapper, among all that are loaded."""
    routines = tuple(zip(_ROUTINES, addresses))
    if _address(library, "bli_init"):
        library.bli_init()  # or, with BLIS_ARCH_TYPE set, it aborts when asked for its kernels
    for pool in ThreadpoolController().select(user_api="blas").lib_controllers:
        for spelling in _SPELLINGS:
            address = _address(library, spelling.format("dgemm"))
            if address and address == _address(pool.dynlib, spelling.format("dgemm")):
                return Blas(f"{pool.internal_api} {pool.version or ''}".strip(), routines, pool)
    return Blas(name, routines, None)


def _address(library: ctypes.CDLL, symbol: str) -> int:
    return ctypes.cast(getattr(library, symbol, None), ctypes.c_void_p).value or 0  # type: ignore[arg-type]
