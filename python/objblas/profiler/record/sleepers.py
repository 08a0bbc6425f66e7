"""Where a program slept. csrc/sampler/sleepers.c looks, and here its time is shared out."""

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...base.arrays import Array
from ...launch.libraries import library_path
from ..recording.contents import Samples, Wait
from ..recording.timeline import Timeline
from .sampled_stacks import Stack

PROGRAMS_CLAIM = 4


@contextmanager
def watching_sleepers(sample_file: Path) -> Iterator[None]:
    library = ctypes.CDLL(str(library_path("sleepers")))
    library.objblas_open_samples.restype = ctypes.c_void_p
    path = ctypes.create_string_buffer(os.fsencode(sample_file))
    header = ctypes.c_void_p(library.objblas_open_samples(path))
    ending, ender = os.pipe()
    watcher = threading.Thread(target=library.objblas_watch_sleepers, args=(path, header, ending))
    watcher.start()
    try:
        yield
    finally:
        os.write(ender, b".")
        watcher.join()
        os.close(ending)
        os.close(ender)


class Looks(NamedTuple):
    """Columns, with an entry for each time that a thread was seen asleep."""

    site: Array
    thread: Array
    end: Array
    microseconds: Array
    claim: Array


def claim_of(stack: Stack) -> int:
    """Of several threads that sleep at once, the one with the highest claim gets the time. The best
    is one on a line of the user's; then one in a program, and not a library's own; then one that
    does not just wait for another. A main thread adds 1."""
    is_users = stack.has_users_line
    is_programs = is_users or stack.is_in_a_program
    return 8 * is_users + PROGRAMS_CLAIM * is_programs + 2 * (not stack.awaits_another)


def waits_of(looks: Looks, running: Samples, spins: Array, seconds: float) -> list[Wait]:
    """Sleep counts only while no other thread works. `spins` is by a site's number."""
    if not len(looks.site):
        return []
    best_last = np.lexsort((looks.claim, looks.end))
    is_last_of_its_look = np.append(np.diff(looks.end[best_last]) > 0, True)
    chosen = best_last[is_last_of_its_look]
    chosen = chosen[_others_working(looks.end[chosen], looks.thread[chosen], running, spins) == 0]
    sites, which = np.unique(looks.site[chosen], return_inverse=True)
    totals = np.bincount(which, np.minimum(looks.microseconds[chosen], looks.end[chosen]))
    # While a thread waits for a CPU, another's sleep is not what holds the program up.
    busy_seconds = Timeline(running, spins, seconds).working_seconds + running.preempted_seconds
    idle_seconds = max(0, seconds - busy_seconds)
    scale = min(1, 1e6 * idle_seconds / (totals.sum() or 1))  # chance may make the sum too large
    waits = zip(sites.tolist(), (scale * totals).tolist(), np.bincount(which).tolist())
    return [Wait(site, round(total), count) for site, total, count in waits if total >= 1]


def _others_working(moments: Array, sleepers: Array, samples: Samples, spins: Array) -> Array:
    """A thread's own sample may span its sleep, and so is left out."""
    working = ~spins[np.array(samples.site, int)]
    ends = np.array(samples.end_microseconds, int)[working]
    starts = ends - np.array(samples.cpu_microseconds, int)[working]
    threads = np.array(samples.thread, int)[working]
    others = _covering(moments, starts, ends)
    for thread in np.intersect1d(sleepers, threads):
        own = sleepers == thread
        others[own] -= _covering(moments[own], starts[threads == thread], ends[threads == thread])
    return others


def _covering(moments: Array, starts: Array, ends: Array) -> Array:
    """How many of the intervals each moment is in."""
    begun: Array = np.searchsorted(np.sort(starts), moments)
    return begun - np.searchsorted(np.sort(ends), moments)
