"""From samples to the elapsed time of each part of a program, and the threads that it used."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from ...base.arrays import Array
from ...results.job import RankSpread
from .. import thresholds
from .contents import Samples, Wait

Part = TypeVar("Part", bound=Hashable)


class Times(NamedTuple):
    seconds: float
    share: float  # of the run
    threads: int
    imbalance: float  # the team's whole time over the time that it worked
    samples: int
    ticks: float  # threads are sampled together, so these are what `seconds` rests on
    asleep_seconds: float = 0  # which `seconds` includes
    looks: int = 0  # at which it was asleep
    spread: RankSpread | None = None


class Timeline:
    """Each moment is shared among the threads that were working in it, so shares add up to the run.

    A moment in which none worked goes to a thread that slept, or else to those that spun."""

    def __init__(self, samples: Samples, spins: Sequence[bool] | Array, seconds: float) -> None:
        """`spins` says of each site whether a thread only waits there. `seconds` is the run's."""
        self._samples = samples
        self._seconds = seconds
        self._site = np.array(samples.site, int)
        self._cpu = np.array(samples.cpu_microseconds) / 1e6
        self._threads = np.array(samples.thread, int)
        self._is_spinning = np.asarray(spins, bool)[self._site]
        self.asleep_seconds = sum(wait.microseconds for wait in samples.waits) / 1e6
        self._share_out_moments()

    def _share_out_moments(self) -> None:
        end = np.array(self._samples.end_microseconds) / 1e6
        self._counts = np.ones(len(end), int)
        start = end - self._cpu
        working = ~self._is_spinning
        self.elapsed = np.zeros(len(end))
        self.elapsed[working] = _shared_lengths(start[working], end[working])
        self.working_seconds = float(self.elapsed.sum())
        self.running_seconds = float(_shared_lengths(start, end).sum())
        awake_seconds = min(self.running_seconds, self._seconds - self.asleep_seconds)
        spinning_seconds = max(0, awake_seconds - self.working_seconds)
        spinning_cpu = self._cpu[self._is_spinning]
        self.elapsed[self._is_spinning] = spinning_seconds * spinning_cpu / spinning_cpu.sum()

    def seconds_by_site(self) -> list[float]:
        samples = self._samples
        seconds = np.bincount(self._site, self.elapsed, len(samples.sites)).astype(float)
        for wait in samples.waits:
            seconds[wait.site] += wait.microseconds / 1e6
        return list((seconds / samples.calls).tolist())

    def times_by(self, parts: Sequence[Part]) -> dict[Part, Times]:
        """`parts` says which part each site belongs to."""
        found = self._running_times(parts) if len(self._site) else {}
        waits = defaultdict[Part, list[Wait]](list)
        for wait in self._samples.waits:
            waits[parts[wait.site]].append(wait)
        for part, own in waits.items():
            seconds = sum(wait.microseconds for wait in own) / 1e6
            looks = sum(wait.samples for wait in own)
            running = found.get(part, Times(0, 0, 1, 1, 0, 0))
            found[part] = running._replace(
                seconds=running.seconds + seconds / self._samples.calls,
                share=running.share + seconds / self._seconds,
                looks=looks,
                ticks=running.ticks + looks,
                asleep_seconds=seconds / self._samples.calls,
            )
        return found

    def _running_times(self, parts: Sequence[Part]) -> dict[Part, Times]:
        distinct = list(dict.fromkeys(parts))
        numbers = {part: number for number, part in enumerate(distinct)}
        owner = np.array([numbers[part] for part in parts])[self._site]
        preempted_share = self._samples.preempted_seconds / float(self._cpu.sum())
        tick = float(np.median(self._cpu / self._counts))
        order = np.argsort(owner, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(owner[order])) + 1)
        return {distinct[owner[x[0]]]: self._times_of(x, preempted_share, tick) for x in groups}

    def _times_of(self, own: Array, preempted_share: float, tick: float) -> Times:
        cpu = self._cpu[own]
        threads = self._threads[own]
        elapsed = float(self.elapsed[own].sum())
        team = 1
        took = elapsed
        if not self._is_spinning[own].any():
            team = _team(threads, cpu, self.elapsed[own])
            # Beside other work on other threads, its share is less than the time that it took.
            took = max(elapsed, float(cpu.sum()) / team)
        imbalance = _imbalance(threads, cpu, team, took, preempted_share * float(cpu.sum()))
        seconds = took / self._samples.calls
        samples = int(self._counts[own].sum())
        return Times(seconds, elapsed / self._seconds, team, imbalance, samples, took / tick)


def _shared_lengths(start: Array, end: Array) -> Array:
    """Each interval's length, where a stretch that n of them cover counts 1/n for each."""
    edges = np.concatenate([start, end])
    order = np.argsort(edges, kind="stable")
    covering = np.cumsum(np.repeat([1, -1], len(start))[order])[:-1]
    passed = np.zeros(len(edges))
    passed[order[1:]] = np.cumsum(np.diff(edges[order]) / np.maximum(covering, 1))
    lengths: Array = passed[len(start) :] - passed[: len(start)]
    return lengths


def _imbalance(threads: Array, cpu: Array, team: int, took: float, preempted: float) -> float:
    """A thread that loses its CPU holds up its whole team, and that is no imbalance of the work.

    The threads' own CPU times are free of that noise, but miss a load that moves among them."""
    even_seconds = float(cpu.sum()) / team
    busiest_seconds = float(_by_thread(threads, cpu).max())
    undisturbed_seconds = min(took, max(busiest_seconds, took - preempted))
    return max(1.0, undisturbed_seconds / even_seconds)


def _by_thread(threads: Array, cpu: Array) -> Array:
    return np.bincount(np.unique(threads, return_inverse=True)[1], cpu)


def _team(threads: Array, cpu: Array, elapsed: Array) -> int:
    """How many threads ran these samples together."""
    by_thread = _by_thread(threads, cpu)
    members = int((by_thread >= thresholds.TEAM_MEMBER_SHARE * by_thread.max()).sum())
    # Threads that come and go, or that outnumber the CPUs, never all run at once.
    together = np.quantile(
        cpu / np.maximum(elapsed, 1e-6), thresholds.TEAM_QUANTILE, method="higher"
    )
    return max(1, min(members, round(together)))
