"""Rules for obstacles within the core: the divider, subnormals, short loops and busy units."""

from collections import Counter
from dataclasses import replace

from ...model.levels import Level
from ...results.evidence import (
    CoreBusy,
    DividerBusy,
    FewTrips,
    Resource,
    SubnormalOperands,
    Unoptimised,
)
from ...results.findings import Finding, Obstacle, RemedyName, Target
from .. import thresholds
from ..analyse.nests.watched_loops import WatchedLoop
from ..binary.operation import LOADED, Operation
from .diagnosis import Diagnosis
from .reordering import after_moving_inward, can_move_inward
from .vector_obstacles import core_busy, is_vectorised, vector_target

_SCALAR_BYTES = 8
_JAMMED = 4  # iterations, as the remedy says


def unoptimised(diagnosis: Diagnosis) -> Finding | None:
    if not diagnosis.build.is_unoptimised:
        return None
    return diagnosis.finding(Obstacle.SCALAR, Unoptimised(), RemedyName.OPTIMISE, share=1)


def subnormals(diagnosis: Diagnosis) -> Finding | None:
    share = diagnosis.traits.subnormal_share
    usual = diagnosis.speeds.rate("multiply")
    if diagnosis.is_conclusive or share < thresholds.SUBNORMAL_SHARE or not usual:
        return None
    slowdown = diagnosis.speeds.rate("subnormal_multiply") / usual
    if slowdown < thresholds.SLOW_SUBNORMALS:
        return None
    gain = diagnosis.gain_with(diagnosis.demands, explains_all=True)
    evidence = SubnormalOperands(share, slowdown)
    return diagnosis.finding(Obstacle.SUBNORMALS, evidence, RemedyName.FLUSH_SUBNORMALS, gain)


def division(diagnosis: Diagnosis) -> Finding | None:
    if not diagnosis.is_held_by(Resource.DIVIDER):
        return None
    demands = diagnosis.demands
    has_roots = any(kind == "root" for kind, _, _ in demands.divisions)
    evidence = DividerBusy(diagnosis.share(Resource.DIVIDER), has_roots)
    loop = diagnosis.loop
    if loop and (lines := _lines_with_a_reused_divisor(loop.main)):
        target = Target(loop.name, lines=tuple(lines))
        saved_share = sum(lines.values()) / sum(x.work.divides > 0 for x in loop.main.operations)
        gain = diagnosis.gain_with(demands.with_reciprocals(saved_share))
        if gain >= thresholds.WORTHWHILE_GAIN:
            return diagnosis.finding(
                Obstacle.DIVISION, evidence, RemedyName.RECIPROCAL, gain, target
            )
    size = max(size for _, _, size in demands.divisions)
    vectors = vector_target(diagnosis)
    if size > _SCALAR_BYTES or not vectors:
        return diagnosis.finding(Obstacle.DIVISION, evidence)
    native = diagnosis.speeds.native_bytes
    gain = diagnosis.gain_with(demands.widened(native, native / size))
    name = RemedyName.VECTOR_ROOTS if has_roots else RemedyName.SIMD
    return diagnosis.finding(Obstacle.DIVISION, evidence, name, gain, vectors)


def _lines_with_a_reused_divisor(loop: WatchedLoop) -> Counter[int]:
    """Each with the divisions that a reciprocal would save there, in one iteration."""
    saved = Counter[int]()
    divisors = set()
    for each in (x for x in loop.operations if x.divisor):
        divisor = _divisor_of(each, loop)
        if not divisor or divisor in divisors:
            saved[loop.line_of(each)] += 1
        divisors.add(divisor)
    return saved


def _divisor_of(division: Operation, loop: WatchedLoop) -> frozenset[int]:
    """The addresses of the instructions that make it. None do, if it stays the same."""
    if division.divisor == LOADED:
        return frozenset() if loop.is_fixed(division) else frozenset([division.address])
    makers = loop.values.makers_of(division, division.divisor)
    return frozenset(x.address for x in makers if not (x.kind == "move" and loop.is_fixed(x)))


def short_loop(diagnosis: Diagnosis) -> Finding | None:
    traits = diagnosis.traits
    demands = diagnosis.demands
    if not traits.trips or traits.trips >= thresholds.SHORT_LOOP_TRIPS:
        return None
    if traits.has_calls or not traits.is_innermost or not demands.arithmetic:
        return None
    # A load can be part of an arithmetic instruction, so the two are not added.
    computing = sum(demands.arithmetic.values()) + sum(demands.divisions.values())
    useful = max(computing + demands.stores, demands.loads)
    if useful > thresholds.USEFUL_INSTRUCTIONS_SHARE * demands.instructions:
        return None
    evidence = FewTrips(traits.trips, 1 - useful / demands.instructions)
    gain = diagnosis.gain_with(replace(demands, instructions=useful, chain_seconds=0))
    loop = diagnosis.loop
    if not (loop and loop.is_even and loop.is_counted):
        return diagnosis.finding(Obstacle.SHORT_LOOP, evidence, share=evidence.overhead_share)
    target = Target(loop.name, size=round(traits.trips))
    name = RemedyName.CONSTANT_LENGTH
    return diagnosis.finding(
        Obstacle.SHORT_LOOP, evidence, name, gain, target, evidence.overhead_share
    )


def busy_core(diagnosis: Diagnosis) -> Finding | None:
    """For a loop that the core holds, and that better vectors would not help."""
    if not diagnosis.is_explained:
        return None
    busy = core_busy(diagnosis)
    if diagnosis.traits.is_indirect:
        return diagnosis.finding(Obstacle.INDIRECT, busy)
    if diagnosis.binding in (Resource.LOADS_AND_STORES, Resource.L1):
        return _loads_and_stores(diagnosis, busy)
    return diagnosis.finding(
        Obstacle.COMPUTE if is_vectorised(diagnosis) else Obstacle.SCALAR, busy
    )


def _loads_and_stores(diagnosis: Diagnosis, busy: CoreBusy) -> Finding:
    loop, outer = diagnosis.loop, diagnosis.outer_loop
    if not (loop and outer and can_move_inward(outer, loop) and outer.trips >= _JAMMED):
        return diagnosis.finding(Obstacle.CACHE, busy)
    demands = diagnosis.demands
    shared = [each for each in diagnosis.accesses if each.step(1) == 0]
    saved = (1 - 1 / _JAMMED) * sum(each.executed.times for each in shared)
    left = max(1 / _JAMMED, 1 - saved / (demands.loads + demands.stores))
    traffic = demands.traffic | {Level.L1: left * demands.traffic[Level.L1]}
    fewer = replace(
        demands, loads=left * demands.loads, stores=left * demands.stores, traffic=traffic
    )
    independence = after_moving_inward(outer)
    target = Target(loop.name, outer.name, size=_JAMMED, independence=independence)
    gain = diagnosis.gain_with(fewer)
    return diagnosis.finding(Obstacle.CACHE, busy, RemedyName.UNROLL_AND_JAM, gain, target)
