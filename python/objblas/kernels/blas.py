"""A BLAS to compare with: SciPy's, or a shared library of the site's."""

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

from .extension import unpinned

LARGEST_INDEX = 2**31 - 1
_ROUTINES = ("daxpy", "saxpy", "dgemm", "sgemm", "dgemv", "sgemv")
_SPELLINGS = ("{}_", "{}_64_", "scipy_{}_", "scipy_{}_64_", "{}")

# A BLAS has one thread count for the whole process, so callers take turns.
_turn = threading.RLock()


def _reset_turn() -> None:
    global _turn
    _turn = threading.RLock()


os.register_at_fork(after_in_child=_reset_turn)


@dataclass(frozen=True)
class Blas:
    name: str
    routines: tuple[tuple[str, int], ...]  # each one's address, by its field of a request
    pool: Any  # a threadpoolctl controller; None if it does not know this library

    @contextmanager
    def limited(self, threads: int) -> Iterator[int | None]:
        """Run on `threads` threads. Yields the count the library took, if it can be known."""
        if self.pool is None:
            yield None
            return
        with _turn:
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
    with unpinned():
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
    for pool in ThreadpoolController().select(user_api="blas").lib_controllers:
        for spelling in _SPELLINGS:
            address = _address(library, spelling.format("dgemm"))
            if address and address == _address(pool.dynlib, spelling.format("dgemm")):
                return Blas(f"{pool.internal_api} {pool.version or ''}".strip(), routines, pool)
    return Blas(name, routines, None)


def _address(library: ctypes.CDLL, symbol: str) -> int:
    return ctypes.cast(getattr(library, symbol, None), ctypes.c_void_p).value or 0  # type: ignore[arg-type]
