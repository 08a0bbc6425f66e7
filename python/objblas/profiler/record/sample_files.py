"""The file of one run's samples. csrc/sampler/layout.h describes it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...base.arrays import Array
from ...launch.layouts import constant, packed, structure
from .python.notes import Mapping
from .thinning import Thinning

MOST_SAMPLES = 2**21  # that are read. A longer run is thinned, to between half of that and all
_CHUNK_BYTES = constant("CHUNK_BYTES")
_MAPPING = re.compile(r"(\w+)-(\w+) ..x. (\w+) \S+ \S+ *(.*)")
_MAPPING_ENTRY = re.compile(rf"^(\w+) {_MAPPING.pattern}", re.MULTILINE)  # after its epoch
_PAGE_BYTES = 4096
_NO_MAPPING = 0, 0, 0, ""
_NO_FILE = re.compile("memfd:|/dev/zero")


@dataclass
class AddressSpace:
    """The code that one process had mapped."""

    mappings: dict[int, list[Mapping]] = field(default_factory=dict)  # by epoch

    _by_page: dict[tuple[int, int], Mapping] = field(default_factory=dict)  # with the epoch

    def locate(self, address: int, epoch: int) -> tuple[str, int]:
        """The file, and the offset in it. Code that was made at run time has neither."""
        page = address // _PAGE_BYTES, epoch
        low, high, offset, path = self._by_page.get(page, _NO_MAPPING)
        if not low <= address < high:
            around = (x for x in self.mappings.get(epoch, ()) if x[0] <= address < x[1])
            low, high, offset, path = next(around, _NO_MAPPING)
            if not path.startswith(("[vdso", "/")) or _NO_FILE.search(path):
                return "", 0
            self._by_page[page] = low, high, offset, path
        return path, address - low + offset


@dataclass
class SampledProcess:
    process: int = 0
    parent: int = 0
    sample_bytes: bytearray = field(default_factory=bytearray)
    snapshot_bytes: bytearray = field(default_factory=bytearray)
    frames: dict[int, tuple[int, int]] = field(default_factory=dict)  # caller and value, by key
    code: AddressSpace = field(default_factory=AddressSpace)
    preempted_seconds: float = 0
    resident_pages: int = 0
    page_faults: int = 0

    @property
    def samples(self) -> Array:
        return np.frombuffer(self.sample_bytes, structure("sample"))

    @property
    def snapshots(self) -> Array:
        return np.frombuffer(self.snapshot_bytes, structure("snapshot"))


class CountedCalls(NamedTuple):
    """As the file's header has them."""

    calls: int = 0
    stopped_processes: int = 0
    stop_nanoseconds: int = 0
    has_several_callers: int = 0


class SampledRun(NamedTuple):
    processes: list[SampledProcess]  # with only the samples that thinning keeps
    thinning: Thinning
    is_whole: bool  # there was room for every sample
    calls: CountedCalls = CountedCalls()


def create_sample_file(path: Path, most_samples: int | None = None) -> None:
    """If there is no room even for its header, there is no file."""
    path.unlink(missing_ok=True)
    try:
        path.write_bytes(
            packed("samples_header", most_samples=most_samples or MOST_SAMPLES).ljust(
                _CHUNK_BYTES, b"\0"
            )
        )
    except OSError:
        path.unlink(missing_ok=True)


def read_sample_file(path: Path, with_snapshots: bool = True) -> SampledRun:
    if not path.exists():
        return SampledRun([], Thinning(0), is_whole=False)
    [header] = np.fromfile(path, structure("samples_header"), 1)
    thinning = Thinning.after(int(header["samples"]), int(header["most_samples"]))
    processes = defaultdict[int, SampledProcess](SampledProcess)
    for head, body in _chunks(path):
        if with_snapshots or head["kind"] != constant("SNAPSHOT_CHUNK"):
            _add_chunk(processes[int(head["image"])], head, body, thinning)
    sampled = [process for process in processes.values() if process.sample_bytes]
    calls = CountedCalls(*(int(header[name]) for name in CountedCalls._fields))
    return SampledRun(sampled, thinning, not header["lost"], calls)


def _chunks(path: Path) -> Iterator[tuple[np.void, bytes]]:
    layout = structure("chunk_header")
    with path.open("rb") as file:
        file.seek(_CHUNK_BYTES)
        while len(chunk := file.read(_CHUNK_BYTES)) == _CHUNK_BYTES:
            [head] = np.frombuffer(chunk, layout, 1)
            if head["used"]:
                yield head, chunk[layout.itemsize :][: head["used"]]


def _add_chunk(process: SampledProcess, head: np.void, body: bytes, thinning: Thinning) -> None:
    process.process = int(head["process"])
    process.parent = int(head["parent"]) or process.parent
    process.preempted_seconds += int(head["preempted_nanoseconds"]) / 1e9
    process.resident_pages = max(process.resident_pages, int(head["resident_pages"]))
    process.page_faults = max(process.page_faults, int(head["page_faults"]))
    if head["kind"] == constant("MAPS_CHUNK"):
        for epoch, low, high, offset, path in _MAPPING_ENTRY.findall(os.fsdecode(body)):
            mapping = int(low, 16), int(high, 16), int(offset, 16), path
            process.code.mappings.setdefault(int(epoch, 16), []).append(mapping)
        return
    if head["kind"] == constant("FRAME_CHUNK"):
        frames = np.frombuffer(body, structure("frame")).tolist()
        process.frames |= {key: (caller, value) for key, caller, value in frames}
        return
    is_samples = head["kind"] == constant("SAMPLE_CHUNK")
    if thinning.levels:
        entries = np.frombuffer(body, structure("sample" if is_samples else "snapshot"))
        body = entries[thinning.keeps(entries["nanoseconds"])].tobytes()
    (process.sample_bytes if is_samples else process.snapshot_bytes).extend(body)


def mappings_in(maps: str) -> list[Mapping]:
    """The executable ones, from the text of /proc/self/maps."""
    found = _MAPPING.findall(maps)
    return [(int(low, 16), int(high, 16), int(at, 16), path) for low, high, at, path in found]
