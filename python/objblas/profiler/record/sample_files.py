"""The file that sampler.c leaves for each process."""

import os
import re
import struct
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...base.notices import warn
from ...kernels.request import Array
from ..binary.elf import binary_at
from ..binary.functions import is_system_library
from .python.notes import Mapping

_PLACE = np.dtype(
    [
        *((name, "<u8") for name in ("address", "caller", "second_caller", "third_caller")),
        ("python_line", "<u8"),
        *((name, "<u4") for name in ("epoch", "in_kernel")),
    ]
)
_SAMPLE = np.dtype([("place", _PLACE), ("nanoseconds", "<i8"), ("cpu", "<u4"), ("thread", "<u4")])
_SNAPSHOT = np.dtype(
    [("sample", "<u8"), ("registers", "<u8", 16), ("doubles", "<u4"), ("floats", "<u4")]
)
_HEAD = struct.Struct("<7Q")
_SNAPSHOTS = 4096
_MAPS_OFFSET = _HEAD.size + _SNAPSHOTS * _SNAPSHOT.itemsize
_SAMPLES_OFFSET = _MAPS_OFFSET + 2**23
_MAPPING = re.compile(r"(\w+)-(\w+) ..x. (\w+) \S+ \S+ *(.*)")


@dataclass
class SampleFile:
    table: Array = field(default_factory=lambda: np.zeros(0, _SAMPLE))
    snapshots: Array = field(default_factory=lambda: np.zeros(0, _SNAPSHOT))
    preempted_seconds: float = 0
    resident_pages: int = 0
    page_faults: int = 0
    process: int = 0
    mappings: dict[int, list[Mapping]] = field(default_factory=dict)  # by epoch

    def locate(self, address: int, epoch: int) -> tuple[str, int]:
        """The file, and the linker's address. Code that was made at run time has neither."""
        for low, high, offset, path in self.mappings.get(epoch, ()):
            if low <= address < high:
                if binary := binary_at(path):
                    return path, binary.address_of(address - low + offset)
                is_file = path.startswith(("[vdso", "/")) and not re.search(
                    "memfd:|/dev/zero", path
                )
                return (path if is_file else ""), 0
        return "", 0

    def is_in_a_system_library(self, symbol: str, epoch: int) -> bool:
        paths = (path for *_, path in self.mappings.get(epoch, ()))
        libraries = (binary_at(x) for x in paths if is_system_library(x.rpartition("/")[2]))
        return any(x and x.names(f"{symbol}{end}".encode()) for x in libraries for end in "\0@")


def read_sample_file(path: Path) -> SampleFile:
    with path.open("rb") as file:
        head = file.read(_HEAD.size).ljust(_HEAD.size, b"\0")
        count, room, preempted, pages, faults, maps_length, process = _HEAD.unpack(head)
        if not count:
            return SampleFile()
        if count > room:
            warn(f"only the first {room:,} of a process's {count:,} samples were kept")
        snapshots = np.frombuffer(file.read(_MAPS_OFFSET - _HEAD.size), _SNAPSHOT)
        maps = os.fsdecode(file.read(maps_length))
        file.seek(_SAMPLES_OFFSET)
        table = np.frombuffer(file.read(min(count, room) * _SAMPLE.itemsize), _SAMPLE)
    taken = snapshots[snapshots["sample"] > 0]
    found = SampleFile(table, taken, preempted / 1e9, pages, faults, process)
    for epoch, _, line in (each.partition(" ") for each in maps.split("\n")[:-1]):
        found.mappings.setdefault(int(epoch, 16), []).extend(mappings_in(line))
    return found


def mappings_in(maps: str) -> list[Mapping]:
    """The executable ones, from the text of /proc/self/maps."""
    found = _MAPPING.findall(maps)
    return [(int(low, 16), int(high, 16), int(at, 16), path) for low, high, at, path in found]
