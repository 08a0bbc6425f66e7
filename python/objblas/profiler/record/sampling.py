"""The timed run: where each thread was, moment by moment."""

import ctypes
import os
import platform
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...base.arrays import Array
from ...base.notices import warn
from ...launch.exit_status import ExitStatus
from ...launch.layouts import constant
from ...launch.runner import Run, Runner
from ..binary.functions import WAITING
from ..recording.contents import RegisterSnapshot, SampledCalls, Samples, Site
from ..recording.index import RecordingIndex
from .catalog import Catalog
from .joining import join_children, join_workers
from .preloading import run_preloaded
from .python.notes import PythonNotes
from .sample_files import (
    CountedCalls,
    SampledProcess,
    SampledRun,
    create_sample_file,
    read_sample_file,
)
from .sampled_stacks import SampleTable, StackTable
from .sites import SiteMaker
from .sleepers import Looks, claim_of, waits_of, watching_sleepers
from .thinning import Thinning

_MOST_SNAPSHOTS = 4096  # of one process
_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
_CLOSE_ON_EXEC = 8


class Sampled(NamedTuple):
    """What is known of a run's samples, beside those that went into its recording."""

    registers: list[RegisterSnapshot]  # which may hold secrets, and must never be saved
    is_whole: bool  # there was room for every sample
    # These are of a run with a limit on calls.
    stopped_processes: int = 0
    has_several_callers: bool = False


def sample(runner: Runner, run: Run) -> ExitStatus:
    with _perf_events_awake(), sampling(runner.folder) as settings:
        return run_preloaded(runner, "sampler", run.plus(settings))


def sample_job(runner: Runner, run: Run, most_samples: int) -> ExitStatus:
    """Each rank gets a file like this one, and has its own sleeping threads watched."""
    create_sample_file(runner.folder / "samples", most_samples)
    settings = {"OBJBLAS_SAMPLES": str(runner.folder / "samples")}
    with _perf_events_awake():
        return run_preloaded(runner, "sampler", run.plus(settings))


@contextmanager
def sampling(folder: Path) -> Iterator[dict[str, str]]:
    """Gives the settings for the sampler, which has an empty file for its samples."""
    create_sample_file(folder / "samples")
    with watching_sleepers(folder / "samples"):
        yield {"OBJBLAS_SAMPLES": str(folder / "samples")}


@contextmanager
def _perf_events_awake() -> Iterator[None]:
    """The first perf event on a machine takes some 10 ms to open. This spares the program."""
    # A software event that counts nothing: disabled, and without the kernel.
    event = struct.pack("<IIQ24xQ16x", 1, 64, 9, 0b1100001)
    number = _PERF_EVENT_OPEN.get(platform.machine(), -1)
    opened = ctypes.CDLL(None).syscall(number, event, 0, -1, -1, _CLOSE_ON_EXEC)
    try:
        yield
    finally:
        if opened >= 0:
            os.close(opened)


class SitedSamples(NamedTuple):
    """Columns, with an entry for each sample."""

    site: Array
    thread: Array
    end: Array  # microseconds into the run
    microseconds: Array
    is_asleep: Array  # 0 or 1
    claim: Array  # of a sleeping thread, to be the one that gets the time

    def where(self, chosen: Array) -> "SitedSamples":
        return SitedSamples(*(column[chosen] for column in self))

    def running(self) -> "SitedSamples":
        return self.where(self.is_asleep == 0)

    def enter(self, samples: Samples, spins: Array, seconds: float) -> None:
        """`spins` says of each site whether a thread only waits there. `seconds` is the run's."""
        running = self.running()
        samples.site = running.site.tolist()
        samples.thread = running.thread.tolist()
        samples.end_microseconds = running.end.tolist()
        samples.cpu_microseconds = running.microseconds.tolist()
        asleep = self.where(self.is_asleep == 1)
        looks = Looks(asleep.site, asleep.thread, asleep.end, asleep.microseconds, asleep.claim)
        samples.waits = waits_of(looks, samples, spins, seconds)


class ReadSamples(NamedTuple):
    samples: SitedSamples
    registers: list[RegisterSnapshot]
    preempted_seconds: float


class SampleReader:
    """Reads files of samples, and enters their sites into one recording."""

    def __init__(self, folder: Path, catalog: Catalog) -> None:
        self._folder = folder
        self._recording = catalog.recording
        self._samples = catalog.recording.samples
        self._notes = PythonNotes(folder)
        self._stacks = StackTable()
        self._maker = SiteMaker(catalog, self._stacks, self._notes)
        self._sites: dict[Site, int] = {}
        self._facts_of = cache(self._find_facts)
        self._is_whole = True
        self._calls: list[CountedCalls] = []
        self._longest_seconds = 0.0

    def read(self, path: Path, ending: ExitStatus, with_registers: bool = True) -> ReadSamples:
        run = read_sample_file(path, with_registers)
        self._is_whole &= run.is_whole
        if run.calls.stopped_processes:
            ending = ending._replace(seconds=run.calls.stop_nanoseconds / 1e9 - ending.started)
        self._calls.append(run.calls)
        self._longest_seconds = max(self._longest_seconds, ending.seconds)
        for process in run.processes:
            for mappings in process.code.mappings.values():
                mappings[:0] = self._notes.made_objects(process.process)
            self._samples.resident_pages += process.resident_pages
            self._samples.page_faults += process.page_faults
        preempted_seconds = sum(process.preempted_seconds for process in run.processes)
        self._samples.preempted_seconds += preempted_seconds
        table, registers = _read_samples(run, self._stacks, ending)
        join_workers(table, self._stacks)
        join_children(table, self._stacks, {each.process: each.parent for each in run.processes})
        distinct, which = np.unique(table.stack, return_inverse=True)
        facts = np.array(list(map(self._facts_of, distinct.tolist())), int).reshape(-1, 3)
        site, is_asleep, claim = facts[which].T
        claim = claim + (table.thread == table.process)
        sited = SitedSamples(site, table.thread, table.end, table.microseconds, is_asleep, claim)
        return ReadSamples(sited, registers, preempted_seconds)

    def finish(self) -> None:
        """After the last file."""
        self._samples.sites = list(self._sites)
        if self._recording.python_lines:
            self._notes.add_owners(self._recording)
            self._notes.add_module_classes(self._recording)
        if calls := max((each.calls for each in self._calls), default=0):
            self._samples.limit = SampledCalls(calls, self._longest_seconds)
        for version in self._notes.unreadable_versions():
            warn(
                f"the frames of Python {version} cannot be read here, so its functions have no rows"
            )
        if not self._is_whole:
            folder = self._folder.parent
            warn(f"there was no room in {folder} for all the samples, so times are missing")

    def sampled(self, registers: list[RegisterSnapshot]) -> Sampled:
        stopped = sum(each.stopped_processes for each in self._calls)
        has_several_callers = any(each.has_several_callers for each in self._calls)
        return Sampled(registers, self._is_whole, stopped, has_several_callers)

    def _find_facts(self, number: int) -> tuple[int, bool, int]:
        """A stack's site, whether it is asleep, and its claim."""
        stack = self._stacks.stacks[number]
        site = self._sites.setdefault(self._maker.site_of(stack), len(self._sites))
        return site, stack.is_asleep, claim_of(stack) if stack.is_asleep else 0


def add_samples(folder: Path, catalog: Catalog) -> Sampled:
    recording = catalog.recording
    reader = SampleReader(folder, catalog)
    read = reader.read(folder / "samples", recording.timed)
    reader.finish()
    spins = np.array([owner == WAITING for owner in RecordingIndex(recording).site_owners], bool)
    read.samples.enter(recording.samples, spins, recording.seconds)
    recording.samples.drop_unused_sites()
    return reader.sampled(read.registers)


def _read_samples(
    run: SampledRun, stacks: StackTable, ending: ExitStatus
) -> tuple[SampleTable, list[RegisterSnapshot]]:
    """A snapshot has the number of its sample among those of running threads."""
    parts = [np.zeros((len(SampleTable._fields), 0), int)]
    registers: list[RegisterSnapshot] = []
    running = 0
    for index, process in enumerate(run.processes):
        own, ends = _within_the_run(process, run.thinning, ending)
        registers += _snapshots_of(process, index, own, running)
        running += int((own["position"]["state"] <= constant("IN_KERNEL")).sum())
        columns = SampleTable(
            stacks.add_positions(own["position"], process),
            np.full(len(own), process.process),
            own["thread"],
            ends,
            run.thinning.stretched(own["microseconds"]),
        )
        parts.append(np.array(columns, int))
    return SampleTable(*np.concatenate(parts, axis=1)), registers


def _within_the_run(
    process: SampledProcess, thinning: Thinning, ending: ExitStatus
) -> tuple[Array, Array]:
    """Its samples in order, and the microseconds into the run at which each ended."""
    table = process.samples
    table = table.take(np.argsort(table["nanoseconds"], kind="stable"))
    ends = thinning.stretched_moments(table["nanoseconds"]) // 1000 - round(1e6 * ending.started)
    # A process that was left running may have gone on since.
    is_within = (table["microseconds"] > 0) & (ends > 0) & (ends <= 1e6 * ending.seconds)
    return table.compress(is_within), ends[is_within]


def _snapshots_of(
    process: SampledProcess, number: int, table: Array, first_sample: int
) -> Iterator[RegisterSnapshot]:
    snapshots = process.snapshots
    if not len(snapshots):
        return
    snapshots = snapshots[np.argsort(snapshots["nanoseconds"], kind="stable")]
    chosen = np.random.default_rng(0).permutation(len(snapshots))[:_MOST_SNAPSHOTS]
    snapshots = snapshots[np.sort(chosen)]
    indices = np.searchsorted(np.ascontiguousarray(table["nanoseconds"]), snapshots["nanoseconds"])
    for index, each in zip(indices.tolist(), snapshots):
        moment = (each["nanoseconds"], each["thread"])
        if index < len(table) and (table[index]["nanoseconds"], table[index]["thread"]) == moment:
            masks = int(each["subnormal_doubles"]), int(each["subnormal_floats"])
            yield RegisterSnapshot(first_sample + index, number, each["registers"].tolist(), *masks)
