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


def with_calls(request: Request, calls: int) -> Request:
    request[_CALLS] = calls
    return request


class Operands:
    """Arrays whose first axis holds copies. Successive calls, of whichever kernel, take successive
    copies, which is how a kernel is timed from cold memory."""

    def __init__(self, *arrays: Array) -> None:
        self.arrays = arrays  # the views hold addresses only
        self.views = library.describe(*(array[0] for array in arrays))
        self.views[:, _COPY_BYTES] = [array.strides[0] for array in arrays]
        self.next_copy = 0


class Loop:
    """A kernel bound to its operands, to be repeated inside Fortran."""

    def __init__(
        self, routine: Callable[..., Any], request: Request, operands: Operands, *rest: object
    ) -> None:
        self._routine, self._request, self._rest = routine, request.copy(), rest
        self._operands = operands
        self._request[_COPIES] = len(operands.arrays[0])

    def __call__(self, calls: int) -> Any:
        self._request[_FIRST_COPY] = self._operands.next_copy
        self._operands.next_copy += calls
        return self._routine(with_calls(self._request, calls), self._operands.views, *self._rest)

    def trace(self, iterations: int) -> Array:
        """Run once, and return the thread, start and finish of each scheduled iteration."""
        events = np.full((iterations, 3), -1.0)
        self._request[_TRACE] = events.ctypes.data
        try:
            self(1)
        finally:
            self._request[_TRACE] = 0
        return events
