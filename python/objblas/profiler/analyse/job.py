"""Where an MPI job's time goes, and POP's two efficiencies."""

import re
from collections import defaultdict

import numpy as np

from ...base.arrays import Array
from ...results.job import JobSummary, MpiCall, TimeUse
from .. import thresholds
from ..binary.functions import WAITING
from ..binary.mpi_names import starts_or_ends_mpi
from ..recording.contents import Site
from ..recording.index import RecordingIndex
from ..recording.job_timeline import JobTimeline, RankSeconds
from .frame_names import FrameNames

_INPUT_OR_OUTPUT = re.compile(
    r"_*(libc_)?(p?(read|write)v?|f(read|write|open|close|flush|sync|datasync|gets|puts|seek)"
    r"|(isoc\d+_)?v?f?(printf|scanf)|puts|getline|open(at)?|close|rename|unlink|f?truncate)"
    r"(64)?(_chk|_unlocked)?|_gfortran_(st|transfer)_\w+|H5[A-Z]\w+|nc_\w+|nf(90)?_\w+|MPI_File_\w+"
    r"|_ZNS[io]\w+|_ZNSt13basic_filebuf\w+|_ZSt16__ostream_insert\w+"
)
_USES = list(TimeUse)


def summarise_job(index: RecordingIndex, names: FrameNames) -> JobSummary | None:
    timeline = index.timeline
    if not isinstance(timeline, JobTimeline) or not len(timeline.entries.site):
        return None
    return _JobTimes(index, timeline.entries).summary(names)


class _JobTimes:
    """Its arrays have an element for each entry."""

    def __init__(self, index: RecordingIndex, entries: RankSeconds) -> None:
        self._index = index
        self._samples = index.recording.samples
        self._entries = entries
        sites = self._samples.sites
        uses = [
            _use_of(site, owner == WAITING, index) for site, owner in zip(sites, index.site_owners)
        ]
        self._uses = np.array([_USES.index(use) for use in uses])[entries.site]
        self._is_mpi = np.array([index.is_in_mpi(site) for site in sites])[entries.site]
        self._is_copying = np.array([site.is_copying for site in sites])[entries.site]
        self._outside = self._by_rank(entries.seconds * ~self._is_mpi)

    def summary(self, names: FrameNames) -> JobSummary:
        ranks = self._samples.ranks
        waiting = self._waiting()
        communicating = self._is_mpi & ~self._is(TimeUse.MPI_SET_UP)
        longest = (self._outside + self._by_rank(self._entries.seconds * communicating)).max()
        most_outside = self._outside.max()
        threads = self._threads()
        return JobSummary(
            ranks=len(ranks),
            hosts=self._samples.hosts,
            threads=threads,
            shares=self._shares(waiting, threads),
            load_balance=float(self._outside.mean() / most_outside) if most_outside else 1,
            communication_efficiency=float(most_outside / longest) if longest else 1,
            slowest_rank=ranks[int(self._outside.argmax())].number,
            calls=self._calls(waiting, names),
            waiting_seconds={x.number: s for x, s in zip(ranks, self._by_rank(waiting).tolist())},
        )

    def _is(self, use: TimeUse) -> Array:
        found: Array = self._uses == _USES.index(use)
        return found

    def _by_rank(self, seconds: Array) -> Array:
        return np.bincount(self._entries.rank, seconds, len(self._samples.ranks))

    def _waiting(self) -> Array:
        """Long waits were seen one by one. Short ones show only in the totals: a rank must wait for
        as long as the slowest one works longer than it does."""
        entries = self._entries
        functions = self._index.recording.functions
        starts_mpi = [
            (functions[site.function].symbol or "").startswith("MPI_Init")
            for site in self._samples.sites
        ]
        late = entries.late_seconds * ~np.array(starts_mpi)[entries.site]
        unexplained = (entries.seconds - late) * (self._is(TimeUse.MPI_MOVING) & ~self._is_copying)
        owed = np.maximum(0, self._outside.max() - self._outside - self._by_rank(late))
        shares = np.minimum(1, owed / np.maximum(self._by_rank(unexplained), 1e-9))
        waiting: Array = late + unexplained * shares[entries.rank]
        return waiting

    def _cpu_seconds(self) -> Array:
        """Of computing, in each sum of samples."""
        cpu: Array = np.array(self._samples.cpu_microseconds) / 1e6
        return cpu * self._is(TimeUse.COMPUTING)[: len(cpu)]

    def _threads(self) -> int:
        by_thread = np.bincount(np.array(self._samples.thread, int), self._cpu_seconds(), 1)
        return max(1, int((by_thread > thresholds.TEAM_MEMBER_SHARE * by_thread.max()).sum()))

    def _shares(self, waiting: Array, threads: int) -> dict[TimeUse, float]:
        """While some of a rank's threads compute, the others wait in OpenMP."""
        rest = self._entries.seconds - waiting
        seconds = {use: float(rest[self._is(use)].sum()) for use in TimeUse}
        seconds[TimeUse.MPI_WAITING] = float(waiting.sum())
        idle = max(0, seconds[TimeUse.COMPUTING] - float(self._cpu_seconds().sum()) / threads)
        seconds[TimeUse.COMPUTING] -= idle
        seconds[TimeUse.OPENMP_WAITING] += idle
        whole = len(self._samples.ranks) * self._index.recording.seconds
        return {use: each / whole for use, each in seconds.items()}

    def _calls(self, waiting: Array, names: FrameNames) -> list[MpiCall]:
        sites = self._samples.sites
        by_site = zip(
            sites,
            np.bincount(self._entries.site, self._entries.seconds, len(sites)).tolist(),
            np.bincount(self._entries.site, waiting, len(sites)).tolist(),
        )
        totals = defaultdict[tuple[str, str | None], Array](lambda: np.zeros(2))
        for site, *seconds in by_site:
            if self._index.is_in_mpi(site):
                name = self._index.owners[site.function].name
                totals[name, names.calling_line(site)] += seconds
        calls = (
            MpiCall(name, location, float(whole), float(waited), not starts_or_ends_mpi(name))
            for (name, location), (whole, waited) in totals.items()
        )
        return sorted(calls, key=lambda call: -call.seconds)


def _use_of(site: Site, only_waits: bool, index: RecordingIndex) -> TimeUse:
    """All of MPI's calls count as moving data here, until their waiting is known."""
    name = index.called_name(site) or index.recording.functions[site.function].symbol or ""
    if _INPUT_OR_OUTPUT.fullmatch(name):
        return TimeUse.INPUT_AND_OUTPUT
    if index.is_in_mpi(site):
        return TimeUse.MPI_SET_UP if starts_or_ends_mpi(name) else TimeUse.MPI_MOVING
    if only_waits:
        return TimeUse.OPENMP_WAITING
    return TimeUse.ASLEEP if site.is_asleep else TimeUse.COMPUTING
