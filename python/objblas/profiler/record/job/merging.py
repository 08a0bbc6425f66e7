"""Merges the ranks' samples. It holds one rank's at a time, and keeps only their sums by site."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ....base.arrays import Array
from ....base.formatting import counted
from ....base.notices import warn
from ....launch.exit_status import ExitStatus
from ....launch.job_runner import RankRun
from ...binary.functions import WAITING
from ...recording.contents import Rank, RegisterSnapshot, Samples
from ...recording.index import RecordingIndex
from ...recording.timeline import Timeline
from ..catalog import Catalog
from ..sampling import Sampled, SampleReader, SitedSamples
from ..sleepers import PROGRAMS_CLAIM
from .lateness import Lateness
from .resampling import Sums, resampled

MOST_SAMPLES_OF_A_RANK = 2**17
_MOST_SUMS = 2**20  # of all ranks together
_RANKS_WITH_SNAPSHOTS = 4
_MOST_PROCESSES = 2**16  # of one rank


class _Spilled(NamedTuple):
    """A rank whose samples wait in a file until all the job's sites are known."""

    run: RankRun
    path: Path
    registers: list[RegisterSnapshot]
    preempted_seconds: float

    def load(self) -> SitedSamples:
        return SitedSamples(*np.load(self.path))


def merge_ranks(ranks: Sequence[RankRun], folder: Path, catalog: Catalog) -> Sampled:
    recording = catalog.recording
    samples = recording.samples
    reader = SampleReader(folder, catalog)
    every = max(1, len(ranks) // _RANKS_WITH_SNAPSHOTS)
    spilled = [_spill(x, reader, recording.timed, n % every == 0) for n, x in enumerate(ranks)]
    reader.finish()
    _warn_of_missing_ranks(ranks)
    index = RecordingIndex(recording)
    spins = np.array([owner == WAITING for owner in index.site_owners], bool)
    lateness = Lateness(index, ranks)
    for each in spilled:
        lateness.add_rank(each.load(), each.run)
    merger = _Merger(samples, spins, lateness, max(1, _MOST_SUMS // max(1, len(ranks))))
    registers = [x for each in spilled for x in merger.add_rank(each, recording.seconds)]
    merger.finish()
    samples.drop_unused_sites()
    return reader.sampled(registers)


def _spill(run: RankRun, reader: SampleReader, job: ExitStatus, with_registers: bool) -> _Spilled:
    ending = job._replace(started=run.started, seconds=run.seconds or job.seconds)
    read = reader.read(run.folder / "samples", ending, with_registers)
    (run.folder / "samples").unlink(missing_ok=True)
    # MPI's own threads sleep all along, and that never holds a rank up.
    kept = read.samples.where(
        (read.samples.is_asleep == 0) | (read.samples.claim >= PROGRAMS_CLAIM)
    )
    np.save(run.folder / "sited.npy", np.array(kept))
    return _Spilled(run, run.folder / "sited.npy", read.registers, read.preempted_seconds)


def _warn_of_missing_ranks(ranks: Sequence[RankRun]) -> None:
    missing = max((each.job_size for each in ranks), default=0) - len(ranks)
    if missing > 0:
        warn(
            f"the report lacks {counted(missing, 'rank')}. Those on other hosts need to reach this"
            " folder and objblas's installation by the same paths, and to end by themselves"
        )


class _Merger:
    def __init__(self, job: Samples, spins: Array, lateness: Lateness, most_sums: int) -> None:
        self._job = job
        self._spins = spins
        self._lateness = lateness
        self._most_sums = most_sums
        self._random = np.random.default_rng(0)
        # Neighbours in this order belong to the same loop or call, as far as that can be told yet.
        keys = [(not lateness.is_mpi[n], x.function, x.address) for n, x in enumerate(job.sites)]
        self._places = np.argsort(sorted(range(len(keys)), key=keys.__getitem__))
        self._sums: list[Sums] = []
        self._sum_count = 0

    def add_rank(self, spilled: _Spilled, job_seconds: float) -> list[RegisterSnapshot]:
        """Returns its snapshots, each with the number of its sum."""
        job = self._job
        sited = spilled.load()
        seconds = min(spilled.run.seconds or job_seconds, job_seconds)
        own = replace(Samples(), sites=job.sites, preempted_seconds=spilled.preempted_seconds)
        sited.enter(own, self._spins, seconds)
        running = sited.running()
        late_shares = self._lateness.late_shares(sited, spilled.run)
        threads = np.unique(running.thread, return_inverse=True)[1]
        keys = self._places[running.site] * (threads.max(initial=0) + 1) + threads
        _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
        elapsed = 1e6 * np.bincount(which, Timeline(own, self._spins, seconds).elapsed)
        sites = running.site[firsts]
        late = elapsed * [late_shares.get(site, 0) for site in sites.tolist()]
        cpu = np.bincount(which, running.microseconds)
        sums = Sums(sites, threads[firsts], cpu, elapsed, late, np.bincount(which))
        sums, kept = resampled(sums, self._most_sums, self._random)
        numbers = dict(zip(kept.tolist(), range(self._sum_count, self._sum_count + len(kept))))
        rank = len(job.ranks)
        job.ranks.append(Rank(spilled.run.number, spilled.run.host, seconds))
        for wait in own.waits:
            late_microseconds = round(wait.microseconds * late_shares.get(wait.site, 0))
            job.waits.append(wait._replace(rank=rank, late_microseconds=late_microseconds))
        self._sums.append(sums)
        self._sum_count += len(kept)
        first_process = rank * _MOST_PROCESSES
        return [
            x._replace(sample=numbers[which[x.sample]], process=first_process + x.process)
            for x in spilled.registers
            if which[x.sample] in numbers
        ]

    def finish(self) -> None:
        job = self._job
        if not self._sums:
            return
        sums = Sums(*map(np.concatenate, zip(*self._sums)))
        job.rank = np.repeat(range(len(self._sums)), [len(x.site) for x in self._sums]).tolist()
        job.site = sums.site.tolist()
        job.thread = sums.thread.tolist()
        job.cpu_microseconds = _whole(sums.cpu, least=1)
        job.elapsed_microseconds = _whole(sums.elapsed, least=0)
        job.late_microseconds = _whole(sums.late, least=0)
        job.count = _whole(sums.samples, least=1)


def _whole(values: Array, least: int) -> list[int]:
    return list(np.maximum(least, np.round(values)).astype(int).tolist())
