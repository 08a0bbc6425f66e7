"""The row of integers that tells a kernel how to run: `request` in fsrc/requests.f90."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..model.quantities import whole
from .blas import Blas
from .extension import active_isa, library
from .limits import MOST_THREADS, default_threads
from .schedule import Schedule
from .topology import read_topology

Array = NDArray[Any]
Request = NDArray[np.int64]
Tiles = tuple[int, int, int]

_TRACE, _CALLS, _FIRST_COPY, _COPIES = 17, 18, 19, 20
_COPY_BYTES = 6  # in a view
# Per CPU, where the system hides them: small enough to be true of any recent core.
_USUAL_CACHES = {1: 32 * 2**10, 2: 512 * 2**10, 3: 2 * 2**20}


@cache
def cache_shares() -> tuple[int, ...]:
    topology = read_topology()
    return tuple(topology.share(level) or size for level, size in _USUAL_CACHES.items())


@cache
def _usual_threads() -> int:
    return default_threads()


def thread_count(threads: int | None) -> int:
    return _usual_threads() if threads is None else whole("threads", threads, MOST_THREADS)


def make_request(
    variant: int = 0,
    threads: int | None = None,
    schedule: Schedule | None = None,
    tiles: Tiles | None = None,
    blas: Blas | None = None,
) -> Request:
    schedule, tiles = schedule or Schedule(), tiles or (0, 0, 0)
    routines = blas.routines if blas else (0,) * 6
    head = (active_isa().number, variant, thread_count(threads), schedule.code, schedule.chunk)
    return np.array([*head, *tiles, *cache_shares(), *routines, 0, 1, 0, 1], dtype=np.int64)


class Loop:
    """A kernel bound to its operands, to be repeated inside Fortran.

    Each operand's first axis holds its copies. Successive calls take successive copies, which is
    how a kernel is timed from cold memory.
    """

    def __init__(
        self, routine: Callable[..., Any], request: Request, operands: list[Array], *rest: object
    ) -> None:
        self._routine, self._request, self._rest = routine, request.copy(), rest
        self._operands = operands  # the views hold addresses only
        self._views = library.describe(0, *(operand[0] for operand in operands))
        self._views[:, _COPY_BYTES] = [operand.strides[0] for operand in operands]
        self._request[_COPIES] = len(operands[0])

    def __call__(self, calls: int) -> Any:
        self._request[_CALLS] = calls
        result = self._routine(self._request, self._views, *self._rest)
        self._request[_FIRST_COPY] += calls
        return result

    def rewind(self) -> None:
        self._request[_FIRST_COPY] = 0

    def trace(self, iterations: int) -> Array:
        """Run once, and return the thread, start and finish of each scheduled iteration."""
        events = np.full((iterations, 3), -1.0)
        self._request[_TRACE] = events.ctypes.data
        try:
            self(1)
        finally:
            self._request[_TRACE] = 0
        return events
