"""The loops around a region, from its own outward, across the calls that lead to it."""

from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import NamedTuple

from ....results.dependences import Independence
from ... import thresholds
from ...binary.loops import MachineLoop
from ...binary.operation import Operation
from ...recording.contents import Frame, Site
from ...recording.index import RecordingIndex
from ..parts import line_at
from ..regions import Region
from ..source_loops import FunctionLoops
from .independence import independence_of
from .watched_loops import ObservationIndex, WatchedLoop

_DEEPEST_CALLERS = 3
_MINOR_VERSION = 0.1  # of the main one's instructions


class Call(NamedTuple):
    function: int  # that makes it
    operation: Operation | None  # none in a function whose code was not looked into
    location: str


class NestLevel:
    """A loop of the source. `main` is its version that the region is in."""

    def __init__(self, main: WatchedLoop, nests: "Nests") -> None:
        self.main = main
        self.name = main.name
        self._nests = nests

    @property
    def factor(self) -> int:
        """The source's iterations in one of the machine's."""
        return self.main.factor or 1

    @cached_property
    def outermost_version(self) -> MachineLoop:
        """Around it, there may be a loop that hands out its chunks."""
        loop = self.main.loop
        while loop.parent and self.main.loops.origins[loop.parent] == self.main.origin:
            loop = loop.parent
        return loop

    @property
    def trips(self) -> float:
        return self.factor * self.main.loop.header.times / self.outermost_version.entries

    @cached_property
    def independence(self) -> Independence:
        """A compiler may have split the loop's statements among several machine loops."""
        main = self.main
        own = independence_of(main)
        if len(main.operations) > thresholds.LONGEST_PATH:
            return own
        lines = set(map(main.line_of, main.operations))
        for other in self._other_versions():
            if not lines.issuperset(
                other.line_of(x) for x in other.operations if x.memory and x.memory.writes
            ):
                more = independence_of(other).dependences
                own = own._replace(dependences=(*own.dependences, *more), is_complete=False)
        return own._replace(dependences=tuple(dict.fromkeys(own.dependences)))

    def _other_versions(self) -> Iterator[WatchedLoop]:
        main = self.main
        for loop, origin in main.loops.origins.items():
            if origin != main.origin or not loop.blocks.isdisjoint(main.loop.blocks):
                continue
            if instructions_run(loop) >= _MINOR_VERSION * instructions_run(main.loop):
                yield self._nests.watched(loop, main.function)

    @cached_property
    def is_counted(self) -> bool:
        """Whether its trips are known when it starts, and it always makes them all."""
        text = self.main.text
        if text and (not text.counter or text.may_leave_early):
            return False
        return self.data_exit_line is None

    @cached_property
    def data_exit_line(self) -> int | None:
        """Where it ends on something that it has loaded."""
        main = self.main
        for block in sorted(main.loop.blocks, key=lambda each: each.start):
            last = block.operations[-1]
            if not self.outermost_version.blocks.issuperset(
                block.successors
            ) and main.values.depends_on_data(last):
                return main.line_of(last)
        return None

    @property
    def is_even(self) -> bool:
        """Whether it made the same trips each time that it was seen whole."""
        seen = self.main.observed
        return bool(seen and seen.whole_runs > 1 and seen.fewest_trips == seen.most_trips)

    @property
    def is_uneven(self) -> bool:
        """A window sees only neighbouring starts, so a few trips of difference show a triangle."""
        seen = self.main.observed
        return bool(seen and seen.whole_runs > 1 and seen.most_trips > seen.fewest_trips + 1)

    @cached_property
    def seconds(self) -> float:
        """Elapsed, with all that is under it."""
        return self._nests.seconds_under(self.main)


class Nests:
    def __init__(self, index: RecordingIndex, loops: Mapping[int, FunctionLoops]) -> None:
        """`loops` is by a recorded function's number."""
        self.index = index
        self.seen = ObservationIndex(index.recording)
        self._loops = loops
        self._site_seconds = index.timeline.seconds_by_site()
        self.watched = cache(self._watch)
        self.level = cache(self._make_level)
        self.levels_of = cache(self._find_levels)

    def _find_levels(self, region: Region) -> list[NestLevel]:
        """The first is the region's own, if it is a loop."""
        found: list[NestLevel] = []
        versions = {x: number for number, piece in region.pieces.items() for x in piece.versions}
        if versions:
            main = max(versions, key=own_instructions_run)
            found += self._outward(main, versions[main])
        for frame in self._callers(region):
            loops = self._loops.get(frame.function) if frame.function is not None else None
            loop = loops.loop_at(frame.return_address - 1) if loops else None
            if loop and frame.function is not None:
                found += self._outward(loop, frame.function)
        return found

    def call_of(self, region: Region) -> Call | None:
        """The one that leads to most of its time."""
        frames = self._callers(region)
        if not frames or frames[0].function is None:
            return None
        function = frames[0].function
        loops = self._loops.get(function)
        operations = loops.operations if loops else ()
        operation = next((x for x in operations if x.end == frames[0].return_address), None)
        line = line_at(self.index.recording.functions[function], frames[0].return_address - 1)
        return Call(function, operation, f"{line.file}:{line.line}" if line else "")

    def heaviest_site(self, region: Region) -> Site | None:
        """Of the stack that has most of its time."""
        sites = self.index.recording.samples.sites
        by_caller: dict[int, float] = {}
        own = [n for n in region.sites if not self.index.call_of(sites[n])] or region.sites
        for number in own:
            by_caller[sites[number].caller] = (
                by_caller.get(sites[number].caller, 0) + self._site_seconds[number]
            )
        return max((sites[n] for n in own), key=lambda site: by_caller[site.caller], default=None)

    def seconds_under(self, loop: WatchedLoop) -> float:
        samples = self.index.recording.samples
        starts = {each.address for each in loop.operations}
        ends = {each.end for each in loop.operations}
        own = zip(samples.sites, self._site_seconds)
        called = zip(samples.frames, self.index.frame_seconds)
        return sum(
            x for site, x in own if site.function == loop.function and site.address in starts
        ) + sum(
            x
            for frame, x in called
            if frame.function == loop.function and frame.return_address in ends
        )

    def _callers(self, region: Region) -> list[Frame]:
        site = self.heaviest_site(region)
        if not site:
            return []
        frames = list(self.index.recording.samples.callers_of(site))
        if site.function not in region.pieces and region.pieces:  # it is in a library that it calls
            inside = [n for n, frame in enumerate(frames) if frame.function in region.pieces]
            frames = frames[inside[0] + 1 :] if inside else []
        return frames[:_DEEPEST_CALLERS]

    def _outward(self, loop: MachineLoop, function: int) -> Iterator[NestLevel]:
        level = self.level(loop, function)
        yield level
        if parent := level.outermost_version.parent:
            yield from self._outward(parent, function)

    def _watch(self, loop: MachineLoop, function: int) -> WatchedLoop:
        return WatchedLoop(loop, function, self._loops[function], self.seen)

    def _make_level(self, loop: MachineLoop, function: int) -> NestLevel:
        return NestLevel(self.watched(loop, function), self)


def own_instructions_run(loop: MachineLoop) -> int:
    return sum(block.times * len(block.operations) for block in loop.own_blocks())


def instructions_run(loop: MachineLoop) -> int:
    return sum(block.times * len(block.operations) for block in loop.blocks)
