"""Chooses the loops to watch in the counted run, and the functions that must be traced for them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from ... import thresholds
from ...binary.elf import Binary
from ...binary.functions import WAITING, is_interpreter
from ...binary.instruction_sets import instruction_set
from ...binary.loops import Block, MachineLoop, blocks_and_loops
from ...recording.contents import Site
from ...recording.index import RecordingIndex
from ...recording.library_calls import is_known_library
from ..catalog import Catalog
from .planning import FilePlan

_MOST_TARGETS = 40
_MOST_BYTES = 100_000  # of traced functions, which bounds the time to plan
_MOST_CALLERS = 2
_DEEPEST_CALLS = 3
_LEVELS_WORTH_SEEING = 3  # of loops around a hot instruction

FunctionKey = tuple[Binary, int]  # with its start


class DecodedFunction:
    def __init__(self, binary: Binary, start: int, code: bytes) -> None:
        self.key = binary, start
        self.size = len(code)
        self.operations = instruction_set(binary.machine).decode_operations(code, start)
        self.blocks, self.loops = blocks_and_loops(self.operations, {})
        self.loop_of: dict[Block, MachineLoop] = {}  # the innermost
        for loop in self.loops:
            self.loop_of |= dict.fromkeys(loop.blocks, loop)
        self._block_at = {x.address: block for block in self.blocks for x in block.operations}
        self._block_before = {x.end: block for block in self.blocks for x in block.operations}

    def loop_at(self, address: int, is_return: bool = False) -> MachineLoop | None:
        block = (self._block_before if is_return else self._block_at).get(address)
        return self.loop_of.get(block) if block else None


_Place = tuple[DecodedFunction, MachineLoop | None]


class Target(NamedTuple):
    function: DecodedFunction
    loop: MachineLoop | None  # none for what a function does outside its loops
    share: float  # of the CPU time
    callers: int  # whose loops are watched too


class TraceChoice:
    def __init__(self, catalog: Catalog, plans: Sequence[FilePlan]) -> None:
        self._catalog = catalog
        self._index = RecordingIndex(catalog.recording)
        self._bodies = {(plan.binary, x): plan.bodies[x] for plan in plans for x in plan.bodies}
        self._decoded = cache(self._decode)
        self._seen_callees = self._find_seen_callees()
        self.functions: dict[FunctionKey, DecodedFunction] = {}
        self.targets: list[Target] = []
        for (function, loop), sites in self._hot_places():
            if self._add(function):
                self._add_callees(function, _outermost(loop), _DEEPEST_CALLS)
                callers = self._add_callers(max(sites, key=sites.__getitem__), function, loop)
                share = sum(sites.values()) / self._index.total_seconds
                self.targets.append(Target(function, loop, share, callers))

    def _key_of(self, number: int | None) -> FunctionKey | None:
        """If that function may be traced."""
        if number is None:
            return None
        recording = self._catalog.recording
        function = recording.functions[number]
        file = self._index.file_of(function)
        binary = self._catalog.binary_of(function)
        is_pythons = recording.python_lines and (file.is_installed or is_interpreter(file.name))
        if is_known_library(file) or is_pythons or self._index.owners[number] == WAITING:
            return None
        return (
            (binary, function.start)
            if binary and (binary, function.start) in self._bodies
            else None
        )

    def _decode(self, key: FunctionKey) -> DecodedFunction:
        return DecodedFunction(*key, self._bodies[key].code)

    def _hot_places(self) -> list[tuple[_Place, dict[Site, float]]]:
        """The hottest first, each with the seconds of its sites."""
        index = self._index
        least = thresholds.SHARE_FOR_TRACING * index.total_seconds
        places = defaultdict[_Place, dict[Site, float]](dict)
        for site, seconds in index.site_seconds:
            call = index.call_of(site)
            number = call.function if call else site.function
            key = self._key_of(number) if index.seconds_with_libraries[number] >= least else None
            if key and seconds and len(self._bodies[key].code) <= _MOST_BYTES:
                function = self._decoded(key)
                loop = function.loop_at(call.return_address if call else site.address, bool(call))
                places[function, loop][site] = seconds
        hot = [place for place in places.items() if sum(place[1].values()) >= least]
        return sorted(hot, key=lambda place: -sum(place[1].values()))[:_MOST_TARGETS]

    def _add(self, function: DecodedFunction) -> bool:
        used = sum(each.size for each in self.functions.values())
        if used + function.size <= _MOST_BYTES:
            self.functions[function.key] = function
        return function.key in self.functions

    def _find_seen_callees(self) -> dict[FunctionKey | None, Counter[FunctionKey]]:
        """The stacks also show where calls through pointers lead."""
        samples = self._catalog.recording.samples
        key_of = cache(self._key_of)
        found = defaultdict[FunctionKey | None, Counter[FunctionKey]](Counter)
        for caller, function in {(x.caller, x.function) for x in samples.sites} | {
            (x.caller, x.function) for x in samples.frames
        }:
            if caller >= 0 and (key := key_of(function)):
                found[key_of(samples.frames[caller].function)][key] += 1
        return found

    def _callees(
        self, function: DecodedFunction, loop: MachineLoop | None
    ) -> Iterator[FunctionKey]:
        binary, _ = function.key
        for block in loop.blocks if loop else function.blocks:
            for each in block.operations:
                if each.flow != "next" and (binary, each.target) in self._bodies:
                    yield binary, each.target or 0
                elif each.flow == "call" and not each.target:
                    yield from self._seen_callees[function.key]

    def _add_callees(self, function: DecodedFunction, loop: MachineLoop | None, depth: int) -> None:
        for key in sorted(set(self._callees(function, loop)), key=lambda key: key[1]):
            is_small = len(self._bodies[key].code) <= _MOST_BYTES // 10
            if depth and key not in self.functions and is_small and self._add(self._decoded(key)):
                self._add_callees(self._decoded(key), None, depth - 1)

    def _add_callers(self, site: Site, function: DecodedFunction, loop: MachineLoop | None) -> int:
        """Returns how many were added, for the loops in which they call it."""
        frames = list(self._catalog.recording.samples.callers_of(site))
        keys = [self._key_of(frame.function) for frame in frames]
        is_leaf = self._key_of(site.function) == function.key
        first = 0 if is_leaf or function.key not in keys else keys.index(function.key) + 1
        levels = _depth(loop)
        added = 0
        for frame, key in list(zip(frames, keys))[first : first + _MOST_CALLERS]:
            if (
                not key
                or levels >= _LEVELS_WORTH_SEEING
                or len(self._bodies[key].code) > _MOST_BYTES // 5
            ):
                break
            caller = self._decoded(key)
            around = caller.loop_at(frame.return_address, is_return=True)
            if not self._add(caller):
                break
            if around:
                self._add_callees(caller, around, _DEEPEST_CALLS)
            levels += _depth(around)
            added += 1
        return added


def _outermost(loop: MachineLoop | None) -> MachineLoop | None:
    while loop and loop.parent:
        loop = loop.parent
    return loop


def _depth(loop: MachineLoop | None) -> int:
    return 1 + _depth(loop.parent) if loop else 0
