"""The native run: where each thread was, tick by tick."""

import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...base.notices import warn
from ...kernels.request import Array
from ..binary.elf import Binary, binary_at
from ..binary.functions import MADE_AT_RUN_TIME, Function, function_of
from ..launch.program import ExitStatus, Runner

ObjectNamer = Callable[[Binary], str]  # the name under which a file's functions are matched

# As in sampler.c.
_SAMPLE = np.dtype([("address", "<i8"), ("time", "<i8"), ("cpu", "<u4"), ("thread", "<u4")])
_HEAD_BYTES = 2**18
_MAPPING = re.compile(r"^(\w+)-(\w+) \S+ (\w+) \S+ \S+ *(.*)$", re.MULTILINE)


@dataclass
class Samples:
    ending: ExitStatus
    functions: list[Function] = field(default_factory=list)
    places: dict[Function, tuple[Binary, int]] = field(default_factory=dict)  # its hottest address
    # One entry a sample: it stands for the `cpu` seconds before its `time`.
    function: Array = field(default_factory=lambda: np.zeros(0, int))
    table: Array = field(default_factory=lambda: np.zeros(0, _SAMPLE))


def sample(
    runner: Runner,
    command: Sequence[str],
    environment: Mapping[str, str],
    home: ObjectNamer,
    **streams: Any,
) -> Samples:
    folder, sampler = runner.folder / "samples", Path(__file__).with_name("sampler.so")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    if re.search("[ :]", str(sampler)):  # LD_PRELOAD has no quoting
        (folder / sampler.name).symlink_to(sampler)
        sampler = folder / sampler.name
    preloaded = f"{os.environ.get('LD_PRELOAD', '')} {sampler}".strip()
    settings = {**environment, "LD_PRELOAD": preloaded, "OBJBLAS_SAMPLES": str(folder)}
    return read_samples(folder, runner.run(command, settings, **streams), home)


def copy_samples(runner: Runner, folder: Path) -> None:
    """Without the unused room in the files."""
    for path in runner.folder.glob("samples/samples-*"):
        with path.open("rb") as file:
            used = (
                _HEAD_BYTES
                + int.from_bytes(os.pread(file.fileno(), 8, 0), "little") * _SAMPLE.itemsize
            )
            (folder / path.name).write_bytes(file.read(used))


def read_samples(folder: Path, ending: ExitStatus, home: ObjectNamer) -> Samples:
    found = Samples(ending)
    tables, owners, numbers = [found.table], [found.function], dict[Function, int]()
    heat: dict[Function, int] = {}
    for path in folder.glob("samples-*"):
        table, maps = _read(path)
        addresses, where, counts = np.unique(
            table["address"], return_inverse=True, return_counts=True
        )
        functions = [MADE_AT_RUN_TIME] * len(addresses)
        for low, high, offset, name in _MAPPING.findall(maps):
            inside = np.flatnonzero((addresses >= int(low, 16)) & (addresses < int(high, 16)))
            if binary := binary_at(name):
                linked = binary.address_of(addresses[inside] - int(low, 16) + int(offset, 16))
                for index, at, symbol in zip(inside, linked, binary.symbols_at(linked)):
                    functions[index] = function = function_of(binary, symbol, home(binary))
                    if counts[index] > heat.get(function, 0):
                        heat[function], found.places[function] = counts[index], (binary, int(at))
            elif (
                name.startswith(("[vdso", "/")) and "memfd:" not in name and "/dev/zero" not in name
            ):
                for index in inside:  # the kernel's own library, or a file that is gone
                    functions[index] = Function(Path(name).name)
        numbered = [numbers.setdefault(function, len(numbers)) for function in functions]
        tables.append(table)
        owners.append(np.array(numbered, int)[where])
    found.functions, found.function = list(numbers), np.concatenate(owners)
    found.table = np.concatenate(tables)
    return found


def _read(path: Path) -> tuple[Array, str]:
    with path.open("rb") as file:
        count, room = np.frombuffer(file.read(16).ljust(16, b"\0"), "<u8").tolist()
        if not count:
            return np.zeros(0, _SAMPLE), ""
        if count > room:
            warn(f"only the first {room:,} of a process's {count:,} samples were kept")
        maps = os.fsdecode(file.read(_HEAD_BYTES - 16).rstrip(b"\0"))
        table = np.frombuffer(file.read(min(count, room) * _SAMPLE.itemsize), _SAMPLE)
    return table[table["cpu"] > 0], maps
