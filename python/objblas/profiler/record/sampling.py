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

from ..binary.elf import binary_at
from ..binary.imports import import_called_before
from ..launch.program import ExitStatus, Runner
from .catalog import Catalog
from .preloading import run_preloaded
from .recording import Place, Snapshot
from .sample_files import SampleFile, read_sample_file

_PERF_EVENT_OPEN, _CLOSE_ON_EXEC = {"x86_64": 298, "aarch64": 241}, 8


def sample(
    runner: Runner, command: Sequence[str], environment: Mapping[str, str], **options: Any
) -> tuple[ExitStatus, Path]:
    """Returns the folder of the sampler's files too."""
    folder = runner.folder / "samples"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    settings = {**environment, "OBJBLAS_SAMPLES": str(folder)}
    with _perf_events_awake():
        return run_preloaded(runner, "sampler.so", command, settings, **options), folder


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
    numbers: dict[Place, int] = {}
    for process, path in enumerate(sorted(folder.glob("samples-*"))):
        file = read_sample_file(path)
        end = file.table["nanoseconds"] // 1000 - round(1e6 * ending.started)
        # A process that was left running may have gone on since.
        kept = np.flatnonzero((file.table["cpu"] > 0) & (end <= 1e6 * ending.seconds))
        table, first = file.table[kept], len(samples.place)
        places, which = np.unique(table["place"], return_inverse=True)
        numbered = [
            numbers.setdefault(_place(raw, file, catalog), len(numbers)) for raw in places.tolist()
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


def _place(raw: tuple[int, ...], file: SampleFile, catalog: Catalog) -> Place:
    address, *callers, epoch, in_kernel = raw
    path, linked = file.locate(address, epoch)
    place = Place(catalog.function_number(path, linked), linked, bool(in_kernel))
    for caller in filter(None, callers):
        path, linked = file.locate(caller, epoch)
        if (binary := binary_at(path)) and (name := import_called_before(binary, linked)):
            number = catalog.function_number(path, linked - 1)
            catalog.recording.functions[number].imports[linked] = name
            return place._replace(calling_function=number, return_address=linked)
    return place
