"""Rules for obstacles in how a loop uses memory."""

from collections.abc import Sequence
from dataclasses import replace

from ...model.levels import Level
from ...results.evidence import (
    AccessKind,
    AtRoof,
    GathersBusy,
    Resource,
    SharedLine,
    Straddles,
    UsesGathers,
    WastedLines,
)
from ...results.findings import Finding, Obstacle, RemedyName, Target
from .. import thresholds
from ..analyse.nests.accesses import Access, names_by_weight
from ..binary.counter_layout import LINE_BYTES
from .diagnosis import BEYOND_L1, Diagnosis
from .reordering import after_moving_inward, can_move_inward
from .traits import Waste


def false_sharing(diagnosis: Diagnosis) -> Finding | None:
    distance = diagnosis.traits.shared_line
    if not distance or diagnosis.is_conclusive:
        return None
    evidence = SharedLine(distance)
    share = 1 - diagnosis.explained_share
    return diagnosis.finding(
        Obstacle.FALSE_SHARING, evidence, RemedyName.SEPARATE_LINES, share=share
    )


def wasted_lines(diagnosis: Diagnosis) -> Finding | None:
    """From the traffic alone, which does not show that any remedy would be safe."""
    waste = diagnosis.traits.waste
    if not waste or (diagnosis.is_conclusive and diagnosis.binding not in BEYOND_L1):
        return None
    if (
        waste.traffic[Level.L2]
        < thresholds.WASTED_TRAFFIC_SHARE * diagnosis.demands.traffic[Level.L2]
    ):
        return None
    kind = _access_kind(waste, diagnosis)
    is_noticeable = diagnosis.traffic_share >= thresholds.WASTE_NEEDS_SHARE
    if not is_noticeable and kind is not AccessKind.POINTER_CHASE:
        return None
    is_strided = kind is AccessKind.STRIDED
    evidence = WastedLines(kind, waste.used, waste.step if is_strided else None)
    return diagnosis.finding(Obstacle.STRIDE if is_strided else Obstacle.INDIRECT, evidence)


def _access_kind(waste: Waste, diagnosis: Diagnosis) -> AccessKind:
    chain = diagnosis.traits.chain
    if chain and chain.chases_pointers:
        return AccessKind.POINTER_CHASE
    if waste.is_indirect:
        return AccessKind.INDEXED
    return AccessKind.STRIDED if waste.is_steady else AccessKind.IRREGULAR


def at_a_memory_roof(diagnosis: Diagnosis) -> Finding | None:
    if not diagnosis.is_held_by(*BEYOND_L1):
        return None
    level = Level(diagnosis.binding)
    demands = diagnosis.demands
    levels = list(demands.traffic)
    nearer_level = levels[levels.index(level) - 1]
    traffic = [(each, each.bytes_at(level)) for each in diagnosis.accesses]
    depth, reused_share = _first_reuse(traffic, len(diagnosis.levels))
    evidence = AtRoof(
        level,
        demands.traffic[level],
        diagnosis.share(diagnosis.binding),
        nearer_level,
        names_by_weight(traffic),
        diagnosis.levels[depth].name if depth else None,
        not depth and _is_one_pass(diagnosis),
    )
    obstacle = Obstacle.MEMORY if level is Level.DRAM else Obstacle.CACHE
    target = _blocks(diagnosis, depth, nearer_level) if depth else None
    if not target:
        return diagnosis.finding(obstacle, evidence)
    left = {x: (1 - reused_share) * demands.traffic[x] for x in levels[levels.index(level) :]}
    gain = diagnosis.gain_with(replace(demands, traffic=demands.traffic | left))
    return diagnosis.finding(obstacle, evidence, RemedyName.BLOCKING, gain, target)


def _first_reuse(traffic: Sequence[tuple[Access, int]], depths: int) -> tuple[int, float]:
    """The nearest loop whose iterations fetch the same data, and that data's share; or zeros."""
    total = sum(moved for _, moved in traffic) or 1
    for depth in range(1, depths):
        reused = sum(moved for access, moved in traffic if access.step(depth) == 0)
        if reused >= thresholds.REUSED_TRAFFIC_SHARE * total:
            return depth, reused / total
    return 0, 0


def _is_one_pass(diagnosis: Diagnosis) -> bool:
    own = [each for each in diagnosis.levels if each.main.function in diagnosis.region.pieces]
    steps = [each.step(depth) for each in diagnosis.accesses for depth in range(len(own))]
    return bool(steps) and None not in steps


def _blocks(diagnosis: Diagnosis, depth: int, level: Level) -> Target | None:
    """The loop inside the one at `depth` is cut up, and the loop over its blocks goes outermost."""
    inner, outer = diagnosis.levels[depth - 1 : depth + 1]
    is_free = depth == 1 or not outer.independence.obstacles
    if not (is_free and can_move_inward(outer, inner)) or inner.independence.reductions:
        return None
    has_other_work = diagnosis.seconds < thresholds.OWN_WORK_SHARE * outer.seconds
    if has_other_work or outer.trips < thresholds.SHORT_LOOP_TRIPS:
        return None
    steps = {each.stream: abs(each.step(depth - 1) or 0) for each in diagnosis.accesses}
    capacity = diagnosis.speeds.capacity(Level.L2 if level is Level.LLC else level)
    trips = int(capacity / 2 / (sum(steps.values()) or 1))
    if not 2 <= trips <= inner.trips / 2:
        return None
    size = 1 << trips.bit_length() - 1
    return Target(inner.name, outer.name, size=size, independence=after_moving_inward(outer))


def straddles(diagnosis: Diagnosis) -> Finding | None:
    """A vector that straddles two lines takes two accesses to L1."""
    if not diagnosis.is_held_by(Resource.L1, Resource.LOADS_AND_STORES):
        return None
    crossings = [(x, x.executed.times * x.straddling_share) for x in _alignable(diagnosis.accesses)]
    accesses = diagnosis.demands.loads + diagnosis.demands.stores
    straddling_share = sum(count for _, count in crossings) / accesses
    if straddling_share < thresholds.STRADDLING_SHARE:
        return None
    if _fetching_seconds(diagnosis) * thresholds.WORTHWHILE_GAIN > diagnosis.own_seconds:
        return None
    evidence = Straddles(names_by_weight(crossings), straddling_share)
    target = Target(names=evidence.arrays, size=64)
    share = straddling_share / (1 + straddling_share)
    return diagnosis.finding(
        Obstacle.ALIGNMENT, evidence, RemedyName.ALIGN, target=target, share=share
    )


def _fetching_seconds(diagnosis: Diagnosis) -> float:
    """A core takes a cycle for each cache line that an iteration's code lies in. A loop of a few
    instructions may be held by that, with or without straddles."""
    if not (diagnosis.loop and diagnosis.traits.is_innermost):
        return 0
    path = diagnosis.loop.main.loop.usual_path()
    lines = {byte // LINE_BYTES for each in path for byte in (each.address, each.end - 1)}
    cycles = len(lines) * diagnosis.traits.iterations / diagnosis.threads
    return cycles * diagnosis.speeds.latency("integer")


def _alignable(accesses: Sequence[Access]) -> list[Access]:
    """A stencil reads one array at several offsets, and no alignment suits them all."""
    firsts = {
        x: x.observed.first_address for x in accesses if x.observed and x.operation.packed_bytes
    }
    stencil = [
        access
        for access, first in firsts.items()
        if not first
        or any(
            x and abs(x - first) < LINE_BYTES and (x - first) % access.size for x in firsts.values()
        )
    ]
    names = {name for each in stencil for name in each.names}
    return [each for each in firsts if each not in stencil and names.isdisjoint(each.names)]


def gathers(diagnosis: Diagnosis) -> Finding | None:
    if not diagnosis.is_held_by(Resource.GATHERS):
        return None
    speeds = diagnosis.speeds
    gather_cycles = speeds.cycles(speeds.rate("gather_32"))
    load_cycles = speeds.cycles(speeds.rate("indexed_load"))
    evidence = GathersBusy(diagnosis.share(Resource.GATHERS), gather_cycles, load_cycles)
    if gather_cycles < thresholds.SLOW_GATHERS * load_cycles:
        return diagnosis.finding(Obstacle.INDIRECT, evidence)
    gain = diagnosis.gain_with(diagnosis.demands.without_gathers())
    return diagnosis.finding(Obstacle.INDIRECT, evidence, RemedyName.NO_GATHERS, gain)


def suspected_gathers(diagnosis: Diagnosis) -> Finding | None:
    """A gather that misses the cache is far slower than the one that was timed."""
    if not diagnosis.demands.gathered:
        return None
    evidence = UsesGathers(diagnosis.share(Resource.GATHERS))
    return diagnosis.finding(Obstacle.INDIRECT, evidence)
