"""Finds the time that a rank spent in MPI while another rank was still at work.

Ranks are not sampled at the same moments. So one sample in MPI beside another rank's outside it
shows nothing, and only a long stay beside a long stretch of work counts.
"""

from collections.abc import Sequence

import numpy as np

from ....base.arrays import Array
from ....launch.job_runner import RankRun
from ... import thresholds
from ...recording.index import RecordingIndex
from ..sampling import SitedSamples

_MOST_MOMENTS = 10**6
_SHORTEST_MOMENT = 500  # microseconds


class Lateness:
    """All ranks are added first."""

    def __init__(self, index: RecordingIndex, ranks: Sequence[RankRun]) -> None:
        sites = index.recording.samples.sites
        self.is_mpi = np.array([index.is_in_mpi(site) for site in sites], bool)
        self._is_copying = np.array([site.is_copying for site in sites], bool)
        calls = [(x.function, x.caller) if index.is_in_mpi(x) else (-1, -1) for x in sites]
        numbers = {call: number for number, call in enumerate(dict.fromkeys(calls))}
        self._calls = np.array([numbers[call] for call in calls], int)
        self._start = min((each.started + each.clock_offset for each in ranks), default=0)
        self._moment = max(_SHORTEST_MOMENT, 1e6 * index.recording.seconds / _MOST_MOMENTS)
        # How the number of ranks at work changes at each moment. Hosts' clocks may differ a little.
        self._changes = np.zeros(int(2e6 * index.recording.seconds / self._moment) + 2, int)
        self._at_work: Array | None = None

    def add_rank(self, samples: SitedSamples, run: RankRun) -> None:
        own = self._of_the_calling_thread(samples)
        starts, lengths = self._stays(own)
        is_work = ~self.is_mpi[own.site[starts]] & (lengths >= thresholds.SAMPLES_OF_A_LONG_STAY)
        moments = self._moments(own, run)
        np.add.at(self._changes, moments[starts[is_work]], 1)
        np.add.at(self._changes, moments[(starts + lengths - 1)[is_work]], -1)
        self._at_work = None

    def late_shares(self, samples: SitedSamples, run: RankRun) -> dict[int, float]:
        """By a site in MPI, the share of this rank's time there in which another was at work."""
        if self._at_work is None:
            self._at_work = np.cumsum(self._changes) > 0
        own = self._of_the_calling_thread(samples)
        _, lengths = self._stays(own)
        is_long = np.repeat(lengths >= thresholds.SAMPLES_OF_A_LONG_STAY, lengths)
        is_polling = self.is_mpi[own.site] & ~self._is_copying[own.site]
        is_late = is_polling & is_long & self._at_work[self._moments(own, run)]
        sites, which = np.unique(own.site[is_polling], return_inverse=True)
        microseconds = own.microseconds[is_polling]
        late = np.bincount(which, microseconds * is_late[is_polling])
        return dict(zip(sites.tolist(), (late / np.bincount(which, microseconds)).tolist()))

    def _of_the_calling_thread(self, samples: SitedSamples) -> SitedSamples:
        """In order. That is the thread with the most samples in MPI, or else with the most."""
        threads, which = np.unique(samples.thread, return_inverse=True)
        if not len(threads):
            return samples
        weights = np.where(self.is_mpi[samples.site], len(which), ~samples.is_asleep.astype(bool))
        own = np.flatnonzero(which == np.bincount(which, weights).argmax())
        return samples.where(own[np.argsort(samples.end[own], kind="stable")])

    def _stays(self, own: SitedSamples) -> tuple[Array, Array]:
        """The first sample and the length of each run of samples in one call, or outside MPI."""
        starts = np.flatnonzero(np.diff(self._calls[own.site], prepend=-1))
        return starts, np.diff(starts, append=len(own.site))

    def _moments(self, own: SitedSamples, run: RankRun) -> Array:
        delay = 1e6 * (run.started + run.clock_offset - self._start)
        return np.minimum((own.end + delay) // self._moment, len(self._changes) - 1).astype(int)
