"""The timed run: where each thread was, moment by moment."""

import ctypes
import os
import platform
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...base.arrays import Array
from ...base.notices import warn
from ...launch.exit_status import ExitStatus
from ...launch.layouts import constant
from ...launch.runner import Run, Runner
from ..recording.contents import RegisterSnapshot, Site
from ..recording.index import RecordingIndex
from .catalog import Catalog
from .joining import join_children, join_workers
from .preloading import run_preloaded
from .python.notes import PythonNotes
from .sample_files import SampledProcess, SampledRun, create_sample_file, read_sample_file
from .sampled_stacks import SampleTable, StackTable
from .sites import SiteMaker
from .sleepers import waits_of, watching_sleepers
from .thinning import Thinning

_MOST_SNAPSHOTS = 4096  # of one process
_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
_CLOSE_ON_EXEC = 8


class Sampled(NamedTuple):
    """What is known of a run's samples, beside those that went into its recording."""

    registers: list[RegisterSnapshot]  # which may hold secrets, and must never be saved
    is_whole: bool  # there was room for every sample


def sample(runner: Runner, run: Run) -> ExitStatus:
    with _perf_events_awake(), sampling(runner.folder) as settings:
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


def add_samples(folder: Path, catalog: Catalog) -> Sampled:
    samples = catalog.recording.samples
    notes = PythonNotes(folder)
    for version in notes.unreadable_versions():
        warn(f"the frames of Python {version} cannot be read here, so its functions have no rows")
    run = read_sample_file(folder / "samples")
    for process in run.processes:
        for mappings in process.code.mappings.values():
            mappings[:0] = notes.made_objects(process.process)
        samples.preempted_seconds += process.preempted_seconds
        samples.resident_pages += process.resident_pages
        samples.page_faults += process.page_faults
    stacks = StackTable()
    table, registers = _read_samples(run, stacks, catalog.recording.timed)
    join_workers(table, stacks)
    join_children(table, stacks, {each.process: each.parent for each in run.processes})
    _enter_samples(table, stacks, SiteMaker(catalog, stacks, notes), catalog)
    if not run.is_whole:
        warn(f"there was no room in {folder.parent} for all the samples, so times are missing")
    return Sampled(registers, run.is_whole)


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


def _enter_samples(
    table: SampleTable, stacks: StackTable, maker: SiteMaker, catalog: Catalog
) -> None:
    samples = catalog.recording.samples
    numbers: dict[Site, int] = {}
    distinct, which = np.unique(table.stack, return_inverse=True)
    made = (maker.site_of(stacks.stacks[number]) for number in distinct.tolist())
    sites = np.array([numbers.setdefault(site, len(numbers)) for site in made], int)[which]
    samples.sites = list(numbers)
    is_asleep = np.array([site.is_asleep for site in samples.sites], bool)[sites]
    running = table.where(~is_asleep)
    samples.site = sites[~is_asleep].tolist()
    samples.thread = running.thread.tolist()
    samples.end_microseconds = running.end.tolist()
    samples.cpu_microseconds = running.microseconds.tolist()
    index = RecordingIndex(catalog.recording)
    samples.waits = waits_of(table.where(is_asleep), sites[is_asleep], stacks.stacks, index)
    samples.drop_unused_sites()


def _within_the_run(
    process: SampledProcess, thinning: Thinning, ending: ExitStatus
) -> tuple[Array, Array]:
    """Its samples in order, and the microseconds into the run at which each ended."""
    table = np.concatenate(process.samples)
    table = table[np.argsort(table["nanoseconds"], kind="stable")]
    ends = thinning.stretched_moments(table["nanoseconds"]) // 1000 - round(1e6 * ending.started)
    # A process that was left running may have gone on since.
    is_within = (table["microseconds"] > 0) & (ends > 0) & (ends <= 1e6 * ending.seconds)
    return table[is_within], ends[is_within]


def _snapshots_of(
    process: SampledProcess, number: int, table: Array, first_sample: int
) -> Iterator[RegisterSnapshot]:
    if not process.snapshots:
        return
    snapshots = np.concatenate(process.snapshots)
    snapshots = snapshots[np.argsort(snapshots["nanoseconds"], kind="stable")]
    chosen = np.random.default_rng(0).permutation(len(snapshots))[:_MOST_SNAPSHOTS]
    snapshots = snapshots[np.sort(chosen)]
    indices = np.searchsorted(np.ascontiguousarray(table["nanoseconds"]), snapshots["nanoseconds"])
    for index, each in zip(indices.tolist(), snapshots):
        moment = (each["nanoseconds"], each["thread"])
        if index < len(table) and (table[index]["nanoseconds"], table[index]["thread"]) == moment:
            masks = int(each["subnormal_doubles"]), int(each["subnormal_floats"])
            yield RegisterSnapshot(first_sample + index, number, each["registers"].tolist(), *masks)
