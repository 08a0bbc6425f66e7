"""Divides a program into regions: its source loops, its calls of libraries, and the rest of each
function."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..binary.functions import WAITING, Function
from ..binary.libraries import is_system_library
from ..binary.loops import MachineLoop
from ..binary.operation import Operation
from ..recording.contents import Executed, RecordedFunction, Site, Snapshot
from ..recording.index import RecordingIndex
from .frame_names import FrameNames
from .looped_functions import LoopedFunctions
from .parts import ProgramPart
from .source_loops import FunctionLoops, SourceLoop
from .work import CountedWork


@dataclass
class Piece:
    """A region's share of one recorded function, with its cold part."""

    function: RecordedFunction
    loops: FunctionLoops
    versions: list[MachineLoop] = field(default_factory=list)
    executed: list[tuple[Operation, Executed]] = field(default_factory=list)


@dataclass(eq=False)
class Region:
    part: ProgramPart
    owner: Function  # that it was compiled into
    loop: SourceLoop | None = None
    is_call: bool = False  # of a library, from one line; or a line's sleep
    pieces: dict[int, Piece] = field(default_factory=dict)  # by the recorded function's number
    sites: list[int] = field(default_factory=list)
    snapshots: list[tuple[Site, Snapshot]] = field(default_factory=list)
    call_locations: dict[str, str] = field(default_factory=dict)  # of `calls`, where known
    # The rest are CPU seconds, summed over the threads.
    cpu: float = 0
    faulting: float = 0  # in the kernel, for fresh pages
    in_system_calls: float = 0
    calls: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # in libc and libm
    by_address: dict[tuple[int, int], float] = field(default_factory=lambda: defaultdict(float))


class _Call(NamedTuple):
    called: Function
    location: str | None
    is_asleep: bool


def find_regions(
    index: RecordingIndex, functions: Sequence[ProgramPart], names: FrameNames
) -> tuple[list[Region], dict[int, FunctionLoops]]:
    """The hottest first; and the loops of each recorded function that has rows for them."""
    division = _Division(index, functions, names)
    division.share_out_time()
    division.share_out_work()
    return sorted(division.regions.values(), key=_weight, reverse=True), division.loops


def _weight(region: Region) -> tuple[float, int]:
    work = region.part.work
    return region.part.share, work.instructions if work else 0


class _Division:
    def __init__(
        self, index: RecordingIndex, functions: Sequence[ProgramPart], names: FrameNames
    ) -> None:
        self._index = index
        self._names = names
        self._functions = index.recording.functions
        self._parts = {number: part for part in functions for number in part.functions}
        self._site_parts = {site: part for part in functions for site in part.sites}
        self._looped = LoopedFunctions(index, self._parts)
        self.loops = self._looped.loops
        # By a function's number, the regions that got its time, and how much each got.
        self._users = defaultdict[int, dict[tuple[Region, ProgramPart], float]](
            lambda: defaultdict(float)
        )
        self.regions: dict[SourceLoop | Function | _Call, Region] = {}

    def share_out_time(self) -> None:
        by_site = []
        for number, (site, seconds) in enumerate(self._index.site_seconds):
            part = self._site_parts[number]
            region = self._place(site, part, seconds)
            region.sites.append(number)
            by_site.append(region)
            self._add_time(region, site, part, seconds)
            if seconds and not site.in_kernel:
                self._users[site.function][region, part] += seconds
        samples = self._index.recording.samples
        for snapshot in samples.snapshots:
            site_index = samples.site[snapshot.sample]
            by_site[site_index].snapshots.append((samples.sites[site_index], snapshot))
        times = self._index.times_by([WAITING if x.part.is_waiting else x for x in by_site])
        for region in self.regions.values():
            region.part.times = times.get(WAITING if region.part.is_waiting else region)

    def share_out_work(self) -> None:
        for number in self._parts:
            function = self._functions[number]
            has_loops = number in self._looped.loops
            shares = self._work_by_loop(number) if has_loops else self._work_by_caller(number)
            for (region, part), executed in shares.items():
                if part.work:
                    region.part.work = region.part.work or CountedWork(as_timed=part.work.as_timed)
                    machine = self._index.file_of(function).machine
                    narrow_type = self._index.narrow_type(number)
                    region.part.work.add(machine, function, executed, narrow_type)

    def _work_by_loop(self, number: int) -> dict[tuple[Region, ProgramPart], list[Executed]]:
        part = self._parts[number]
        operations = {each.address: each for each in self._looped.loops[number].operations}
        shares = defaultdict(list)
        for each in self._functions[number].executed if part.work else ():
            region = self._region_at(number, each.address)
            shares[region, part].append(each)
            if each.address in operations:
                piece = region.pieces[self._looped.main_part(number)]
                piece.executed.append((operations[each.address], each))
        return shares

    def _work_by_caller(self, number: int) -> dict[tuple[Region, ProgramPart], list[Executed]]:
        """A library's counts go to the code that called it, as its time does."""
        executed = self._functions[number].executed
        if not executed:
            return {}
        users = self._users[number] or {(self._region_at(number, 0), self._parts[number]): 1}
        total = sum(users.values())
        return {
            user: [each.scaled(seconds / total) for each in executed]
            for user, seconds in users.items()
        }

    def _place(self, site: Site, part: ProgramPart, seconds: float) -> Region:
        """A loop's calls of a system library are part of the loop, unless they sleep."""
        call = self._index.call_of(site)
        if part.is_waiting:
            return self.regions.setdefault(WAITING, _new_region(part, None))
        if part.is_in_mpi:
            return self._call_region(part, self._names.calling_line(site), is_asleep=False)
        if not (call or site.is_asleep):
            region = self._region_at(site.function, site.address, part)
            region.by_address[self._looped.main_part(site.function), site.address] += seconds
            return region
        number, after = (call.function, call.return_address) if call else site[:2]
        address = self._call_in_loop(number, after)
        if address and is_system_library(part.function.file_name) and not site.is_asleep:
            region = self._region_at(number, address)
            region.by_address[self._looped.main_part(number), address] += seconds
            if line := self._looped.loops[number].line_within(address, region.part.name):
                region.call_locations.setdefault(part.function.name, "{}:{}".format(*line))
            return region
        return self._call_region(part, self._names.call_location(number, after), site.is_asleep)

    def _call_region(self, part: ProgramPart, location: str | None, is_asleep: bool) -> Region:
        key = _Call(part.function, location, is_asleep)
        if key not in self.regions:
            own = replace(part, location=location, times=None, work=None)
            self.regions[key] = Region(own, part.function, is_call=True)
        return self.regions[key]

    def _region_at(self, number: int, address: int, part: ProgramPart | None = None) -> Region:
        loops = self._looped.loops.get(number)
        number = self._looped.main_part(number)
        part = self._parts[number] if loops or not part else part
        loop = loops.owners.get(address) if loops else None
        key = loop or part.function
        if key not in self.regions:
            self.regions[key] = _new_region(part, loop)
        region = self.regions[key]
        if loops and number not in region.pieces:
            versions = [version for version, origin in loops.origins.items() if origin == loop]
            region.pieces[number] = Piece(self._functions[number], loops, versions)
        return region

    def _call_in_loop(self, number: int, return_address: int) -> int | None:
        """The address of that call, if it is in a loop."""
        loops = self._looped.loops.get(number)
        if not loops:
            return None
        following = bisect_left(loops.operations, return_address, key=lambda x: x.address)
        call = loops.operations[following - 1].address
        return call if call in loops.owners else None

    def _add_time(self, region: Region, site: Site, part: ProgramPart, seconds: float) -> None:
        region.cpu += seconds
        if self._index.is_for_fresh_pages(site):
            region.faulting += seconds
        elif site.in_kernel:
            region.in_system_calls += seconds
        elif self._index.call_of(site) and is_system_library(part.function.file_name):
            region.calls[part.function.name or part.name] += seconds


def _new_region(function: ProgramPart, loop: SourceLoop | None) -> Region:
    part = replace(function, times=None, work=None)
    if loop:
        part.name = loop.function
        part.location = f"{loop.file}:{loop.line}" if loop.file else f"+{loop.offset:#x}"
    return Region(part, function.function, loop)
