"""The timed run: where each thread was, moment by moment."""

import ctypes
import os
import platform
import shutil
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ...base.notices import warn
from ..binary.elf import binary_at
from ..binary.functions import only_waits
from ..binary.imports import import_called_before
from ..launch.program import ExitStatus, Runner
from .catalog import Catalog
from .preloading import run_preloaded
from .python.notes import PythonNotes
from .python.watcher import COMPILING, IMPORTS
from .recording import Place, Snapshot
from .sample_files import SampleFile, read_sample_file

_PERF_EVENT_OPEN, _CLOSE_ON_EXEC = {"x86_64": 298, "aarch64": 241}, 8


def sample(
    runner: Runner, command: Sequence[str], environment: Mapping[str, str], **options: Any
) -> tuple[ExitStatus, Path]:
    """Returns the folder of the sampler's files too."""
    settings = {**environment, **sampler_settings(runner.folder)}
    with _perf_events_awake():
        ending = run_preloaded(runner, "sampler.so", command, settings, **options)
    return ending, runner.folder / "samples"


def sampler_settings(runs_folder: Path) -> dict[str, str]:
    """With an empty folder for its files."""
    folder = runs_folder / "samples"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return {"OBJBLAS_SAMPLES": str(folder)}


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


def add_samples(folder: Path, catalog: Catalog) -> None:
    ending, samples = catalog.recording.timed, catalog.recording.samples
    numbers, notes = dict[Place, int](), PythonNotes(folder.parent)
    for version in notes.unreadable_versions():
        warn(f"the frames of Python {version} cannot be read here, so its functions have no rows")
    for process, path in enumerate(sorted(folder.glob("samples-*"))):
        file = read_sample_file(path)
        for mappings in file.mappings.values():
            mappings[:0] = notes.made_objects(file.process)
        end = file.table["nanoseconds"] // 1000 - round(1e6 * ending.started)
        # A process that was left running may have gone on since.
        kept = np.flatnonzero((file.table["cpu"] > 0) & (end > 0) & (end <= 1e6 * ending.seconds))
        table, first = file.table[kept], len(samples.place)
        places, which = np.unique(table["place"], return_inverse=True)
        numbered = [
            numbers.setdefault(_place(raw, file, notes, catalog), len(numbers))
            for raw in places.tolist()
        ]
        samples.place += np.array(numbered, int)[which].tolist()
        samples.thread += table["thread"].tolist()
        samples.end_microseconds += end[kept].tolist()
        samples.cpu_microseconds += table["cpu"].tolist()
        samples.preempted_seconds += file.preempted_seconds
        samples.resident_pages += file.resident_pages
        samples.page_faults += file.page_faults
        for number, registers, *subnormal in file.snapshots.tolist():
            index = int(np.searchsorted(kept, number - 1))
            if index < len(kept) and kept[index] == number - 1:
                samples.snapshots.append(
                    Snapshot(first + index, process, registers.tolist(), *subnormal)
                )
    samples.places = list(numbers)


def _place(raw: tuple[int, ...], file: SampleFile, notes: PythonNotes, catalog: Catalog) -> Place:
    address, *callers, python_line, epoch, in_kernel = raw
    path, linked = file.locate(address, epoch)
    line, binary = notes.line_of(python_line), binary_at(path)
    if line and line[0] in (IMPORTS, COMPILING):
        # Their hundreds of functions are of no use to know, and would be slow to count.
        if not (binary and only_waits(binary.name, binary.symbol_at(linked))):
            return Place(catalog.function_number(line[0].name, 0), 0, bool(in_kernel))
        line = None
    place = Place(catalog.function_number(path, linked), linked, bool(in_kernel))
    place = place._replace(python_line=catalog.line_number(*line) if line else None)
    for path, linked in (file.locate(each, epoch) for each in filter(None, callers)):
        name = (home := binary_at(path)) and import_called_before(home, linked)
        # The stack may still hold the return address of an earlier call, to some other library.
        if name and file.is_in_a_system_library(name, epoch):
            number = catalog.function_number(path, linked - 1)
            catalog.recording.functions[number].imports[linked] = name
            return place._replace(calling_function=number, return_address=linked)
    return place
