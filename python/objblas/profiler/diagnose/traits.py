"""What a loop's code is like: its trips, its chain of dependencies, and how it uses memory."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from ...model.levels import Level
from .. import thresholds
from ..analyse.nests.nest import own_instructions_run
from ..analyse.regions import Piece, Region
from ..analyse.trips import factor_of, trips_of
from ..binary.counter_layout import LINE_BYTES
from ..binary.dataflow import Chain, Dataflow, follow
from ..binary.operation import Operation
from ..recording.contents import Snapshot
from .speeds import Speeds


class Waste(NamedTuple):
    """Accesses that fetch whole lines for a small part of each."""

    used: int  # bytes of each line, by the worst of them
    is_steady: bool
    step: int | None  # in bytes, if it is known
    is_indirect: bool
    traffic: dict[Level, float]  # that would not move if the lines were used whole


@dataclass
class LoopTraits:
    trips: float | None = None  # of the source loop, each time that it starts
    iterations: int = 0  # of its main version's machine code
    unrolled: int = 1  # source iterations in one of those
    chain: Chain | None = None
    waste: Waste | None = None
    is_innermost: bool = False
    has_calls: bool = False
    is_indirect: bool = False
    is_strided: bool = False
    has_branches: bool = False
    starts_overlap: bool = False  # it is so short that the CPU runs several starts of it at once
    subnormal_share: float = 0  # of its snapshots
    shared_line: int = 0  # the distance in bytes between two threads' stores to one line

    @property
    def has_recurrence(self) -> bool:
        return bool(self.chain and not self.chain.is_reduction)

    @property
    def can_be_vectorised(self) -> bool:
        is_irregular = self.is_indirect or self.is_strided or self.has_calls
        return self.is_innermost and not (is_irregular or self.has_recurrence)


def traits_of(region: Region, speeds: Speeds) -> LoopTraits:
    # By each machine loop, the number of its recorded function.
    versions = {loop: number for number, piece in region.pieces.items() for loop in piece.versions}
    if not versions or not region.part.work:
        return LoopTraits()
    main = max(versions, key=own_instructions_run)
    piece = region.pieces[versions[main]]
    path = [] if main.children else main.usual_path()
    traits = LoopTraits(
        trips=trips_of(region),
        iterations=main.header.times,
        unrolled=factor_of(main, piece.loops) or 1,
        is_innermost=not main.children,
        has_calls=any(x.flow == "call" for block in main.own_blocks() for x in block.operations),
        has_branches=len(main.blocks) > 1 and sum(x.flow == "branch" for x in path) > 1,
        starts_overlap=len(path) * main.header.times / main.entries < thresholds.INSTRUCTION_WINDOW,
    )
    can_follow = 0 < len(path) <= thresholds.LONGEST_PATH and not traits.has_calls
    if can_follow and speeds.latency("integer"):
        order = {each.address: index for index, each in enumerate(path)}
        snapshots = [
            (order[site.address], snapshot)
            for site, snapshot in region.snapshots
            if site.function == versions[main] and site.address in order
        ]
        _add_dataflow(traits, piece, path, snapshots, speeds)
    return traits


def _add_dataflow(
    traits: LoopTraits,
    piece: Piece,
    path: Sequence[Operation],
    snapshots: Sequence[tuple[int, Snapshot]],
    speeds: Speeds,
) -> None:
    """Each snapshot comes with the index in the path at which it was taken."""
    latency = cache(speeds.latency)
    flows = [
        (snapshot.process, follow([*path[index:], *path[:index]], latency, (), snapshot.accesses))
        for index, snapshot in snapshots
        if snapshot.accesses is not None
    ]
    flow = flows[0][1] if flows else follow(path, latency)
    patterns = flow.patterns
    traits.chain = flow.chain
    traits.waste = _waste(piece, path, flow, knows_steps=bool(flows))
    traits.is_indirect = any(pattern.is_indirect for pattern in patterns.values())
    dense_step = max(LINE_BYTES, thresholds.LARGEST_ELEMENT_BYTES * traits.unrolled)
    traits.is_strided = any(abs(pattern.step or 0) > dense_step for pattern in patterns.values())
    traits.subnormal_share = _subnormal_share(path, [snapshot for _, snapshot in snapshots])
    traits.shared_line = _shared_line(path, flows)


def _waste(
    piece: Piece, path: Sequence[Operation], flow: Dataflow, knows_steps: bool
) -> Waste | None:
    """That of the stream which fetches most, with the wasted traffic of all."""
    counts = {operation.address: executed for operation, executed in piece.executed}
    streams = defaultdict(list)
    for each in path:
        if each.memory and each.address in counts:
            streams[each.memory.base, each.memory.scaled].append(each)
    worst = None
    most_fetched = 0
    traffic = defaultdict[Level, float](float)
    for members in streams.values():
        pattern = flow.patterns[members[0].address]
        ran = [counts[each.address] for each in members]
        step = abs(pattern.step or 0)
        sizes = _sizes_by_offset(members, flow, step)
        directions = 2 if any(x.memory and x.memory.writes for x in members) else 1
        needed = directions * ran[0].times * sum(sizes.values())
        fetched = sum(each.bytes_l2 for each in ran)
        is_steady = pattern.step is not None
        is_dense = is_steady and step <= sum(sizes.values())
        if is_dense or fetched < thresholds.WASTEFUL_FETCHING * needed:
            continue
        wasted_share = 1 - needed / fetched
        traffic[Level.L2] += wasted_share * fetched
        traffic[Level.LLC] += wasted_share * sum(x.bytes_llc for x in ran)
        traffic[Level.DRAM] += wasted_share * sum(x.dram_read + x.dram_written for x in ran)
        if fetched > most_fetched:
            most_fetched = fetched
            stride = _source_stride(sorted(sizes), step)
            is_known = knows_steps and stride < thresholds.LARGEST_STEP
            used = max(1, round(LINE_BYTES * needed / fetched))
            worst = Waste(
                used, is_steady, stride if is_known else None, pattern.is_indirect, traffic
            )
    return worst


def _sizes_by_offset(accesses: Sequence[Operation], flow: Dataflow, step: int) -> dict[int, int]:
    """By the offset within a step, since a load and a store may be of the same bytes."""
    sizes = {}
    for each in accesses:
        assert each.memory
        offset = flow.patterns[each.address].first % step if step else each.memory.displacement
        sizes[offset] = each.work.bytes if each.kind == "gather" else each.memory.size
    return sizes


def _source_stride(offsets: Sequence[int], step: int) -> int:
    """An unrolled loop touches several lines in one step, one for each iteration of the source."""
    lines = sum(b - a >= LINE_BYTES for a, b in pairwise([*offsets, offsets[0] + step]))
    return step // max(1, lines)


def _subnormal_share(path: Sequence[Operation], snapshots: Sequence[Snapshot]) -> float:
    masks = Counter[int]()
    for each in (each for each in path if each.work.flops):
        masks[each.work.bits] |= sum(1 << number for number in each.vectors)
    met = [
        bool(x.subnormal_doubles & masks[64] or x.subnormal_floats & masks[32]) for x in snapshots
    ]
    return sum(met) / len(met) if met else 0


def _shared_line(path: Sequence[Operation], flows: Sequence[tuple[int, Dataflow]]) -> int:
    for store in (each for each in path if each.memory and each.memory.writes):
        patterns = [(process, flow.patterns[store.address]) for process, flow in flows]
        fixed = sorted({(process, x.first) for process, x in patterns if x.step == 0})
        for (process, first), (other, second) in pairwise(fixed):
            if process == other and first // LINE_BYTES == second // LINE_BYTES:
                return second - first
    return 0
