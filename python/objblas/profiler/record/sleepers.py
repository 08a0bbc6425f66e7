"""Where a program slept. csrc/sampler/sleepers.c looks, and here its time is shared out."""

import ctypes
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ...base.arrays import Array
from ...launch.libraries import library_path
from ..binary.functions import WAITING
from ..recording.contents import Wait
from ..recording.index import RecordingIndex
from .sampled_stacks import SampleTable, Stack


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


def waits_of(
    asleep: SampleTable, sites: Array, stacks: Sequence[Stack], index: RecordingIndex
) -> list[Wait]:
    """`sites` has the site of each of those samples. They count only while no other thread works.

    Of several threads that sleep at once, one gets the time. The best is one on a line of the
    user's; then one in a program, and not a library's own; then one that does not just wait for
    another; then a main thread."""
    if not len(sites):
        return []
    is_users = np.array([stack.has_users_line for stack in stacks])[asleep.stack]
    is_programs = np.array([stack.is_in_a_program for stack in stacks])[asleep.stack]
    awaits_another = np.array([stack.awaits_another for stack in stacks])[asleep.stack]
    is_main = asleep.thread == asleep.process
    best_last = np.lexsort((is_main, ~awaits_another, is_programs | is_users, is_users, asleep.end))
    is_last_of_its_look = np.append(np.diff(asleep.end[best_last]) > 0, True)
    chosen = best_last[is_last_of_its_look]
    chosen = chosen[_others_working(asleep.end[chosen], asleep.thread[chosen], index) == 0]
    microseconds = np.minimum(asleep.microseconds[chosen], asleep.end[chosen])
    totals = np.bincount(sites[chosen], microseconds)
    looks = np.bincount(sites[chosen])
    # While a thread waits for a CPU, another's sleep is not what holds the program up.
    busy_seconds = index.timeline.working_seconds + index.recording.samples.preempted_seconds
    idle_seconds = max(0, index.recording.timed.seconds - busy_seconds)
    scale = min(1, 1e6 * idle_seconds / (totals.sum() or 1))  # chance may make the sum too large
    return [
        Wait(site, round(scale * totals[site]), int(looks[site]))
        for site in np.flatnonzero(scale * totals >= 1).tolist()
    ]


def _others_working(moments: Array, sleepers: Array, index: RecordingIndex) -> Array:
    """A thread's own sample may span its sleep, and so is left out."""
    samples = index.recording.samples
    is_working = np.array([owner != WAITING for owner in index.site_owners])
    working = is_working[np.array(samples.site, int)]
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
