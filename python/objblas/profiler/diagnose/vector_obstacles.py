"""Rules for a loop that the core holds, and that leaves lanes or fused multiply-adds unused."""

from ...results.dependences import Dependence, Link
from ...results.evidence import CoreBusy, NarrowVectors, ScalarLoop, WhyScalar
from ...results.findings import Finding, Obstacle, RemedyName, Target
from .. import thresholds
from ..analyse.nests.nest import NestLevel
from ..analyse.nests.source_text import ArrayUse, array_uses
from ..binary.loops import Block
from .diagnosis import Diagnosis
from .remedies import Option
from .reordering import can_run_in_any_order

_AVX512_BYTES = 64
_NARROWEST_LANE_BYTES = 4
_USUALLY = 0.99  # of the iterations


def core_busy(diagnosis: Diagnosis) -> CoreBusy:
    return CoreBusy(diagnosis.binding, diagnosis.share(diagnosis.binding))


def is_vectorised(diagnosis: Diagnosis) -> bool:
    if _has_flops(diagnosis):
        return (diagnosis.measurement.counts.vector_share or 0) >= thresholds.VECTORISED_SHARE
    executed = (pair for piece in diagnosis.region.pieces.values() for pair in piece.executed)
    on_vectors = sum(each.times for operation, each in executed if operation.packed_bytes)
    return on_vectors >= thresholds.VECTOR_INSTRUCTIONS_SHARE * diagnosis.demands.instructions


def vector_target(diagnosis: Diagnosis) -> Target | None:
    """If the loop was seen to be fit for omp simd."""
    loop = diagnosis.loop
    fit = (WhyScalar.FLAGS, WhyScalar.OVERLAP, WhyScalar.REDUCTION)
    if not loop or _why_scalar(diagnosis, loop)[0] not in fit:
        return None
    if loop.independence.scratch_arrays:  # its lanes would share them
        return None
    return Target(loop.name, independence=loop.independence)


def scalar(diagnosis: Diagnosis) -> Finding | None:
    loop = diagnosis.loop
    if not (loop and diagnosis.is_explained) or is_vectorised(diagnosis):
        return None
    reason, line = _why_scalar(diagnosis, loop)
    if reason is WhyScalar.SCATTERED and diagnosis.traits.is_indirect:
        return None
    obstacles = loop.independence.obstacles
    evidence = ScalarLoop(core_busy(diagnosis), reason, line, obstacles[0] if obstacles else None)
    target = Target(loop.name, independence=loop.independence)
    name = None
    gain = None
    if vector_target(diagnosis):
        name = RemedyName.SIMD
        width = max(diagnosis.build.vector_bytes, diagnosis.speeds.native_bytes)
        gain = _gain_at_width(diagnosis, width) if _has_flops(diagnosis) else None
    elif reason in (WhyScalar.BRANCH, WhyScalar.GUARDED_LOAD) and _runs_most_of_its_code(loop):
        name = RemedyName.SELECT
        target = target._replace(lines=(line,))
    elif reason is WhyScalar.UNKNOWN_LENGTH and _is_only_the_length_unknown(loop):
        name = RemedyName.COUNT_FIRST
    elif reason is WhyScalar.DEPENDENCE and _can_be_split(diagnosis, loop, obstacles):
        name = RemedyName.SPLIT_LOOP
        target = Target(loop.name, lines=(obstacles[0].earlier_line, obstacles[0].later_line))
    return diagnosis.finding(Obstacle.SCALAR, evidence, name, gain, target)


def _why_scalar(diagnosis: Diagnosis, level: NestLevel) -> tuple[WhyScalar, int]:
    """With the line that has the cause, or 0."""
    loop = level.main
    if not diagnosis.traits.is_innermost:
        return WhyScalar.NOT_INNERMOST, 0
    if level.independence.obstacles:
        return WhyScalar.DEPENDENCE, 0
    calls = (each for each in loop.operations if each.flow == "call")
    if call := next(calls, None):
        return WhyScalar.CALL, loop.line_of(call)
    if not level.is_counted:
        return WhyScalar.UNKNOWN_LENGTH, level.data_exit_line or 0
    if scattered := next((x for x in diagnosis.accesses if not x.is_dense), None):
        return WhyScalar.SCATTERED, scattered.line
    if loop.text and not loop.text.counts_by_one:
        return WhyScalar.SCATTERED, 0
    if choice := _first_choice(level):
        seldom = (x for x in loop.loop.blocks if x.times < _USUALLY * loop.loop.header.times)
        loads = any(
            x.memory and x.memory.reads and not loop.is_fixed(x)
            for y in seldom
            for x in y.operations
        )
        return WhyScalar.GUARDED_LOAD if loads else WhyScalar.BRANCH, loop.line_of(
            choice.operations[-1]
        )
    if level.trips < thresholds.TRIPS_FOR_VECTORS:
        return WhyScalar.FEW_TRIPS, 0
    if not can_run_in_any_order(level):
        return WhyScalar.NOT_SEEN, 0
    if any(each.is_floating for each in level.independence.reductions):
        return WhyScalar.REDUCTION, level.independence.reductions[0].earlier_line
    is_optimised = diagnosis.build.has(Option.OPTIMISE) or not diagnosis.build.flags
    return WhyScalar.OVERLAP if is_optimised else WhyScalar.FLAGS, 0


def _first_choice(level: NestLevel) -> Block | None:
    """A block that branches on the data, and not to end the loop."""
    loop = level.main
    for block in loop.loop.own_blocks():
        last = block.operations[-1]
        stays = loop.loop.blocks.issuperset(block.successors)
        if last.flow in ("branch", "switch") and stays and loop.values.depends_on_data(last):
            return block
    return None


def _runs_most_of_its_code(level: NestLevel) -> bool:
    """Vectors run both arms of each branch, which pays only if both are often needed."""
    loop = level.main.loop
    run = sum(block.times * len(block.operations) for block in loop.blocks)
    whole = loop.header.times * len(level.main.operations)
    has_both_arms = any(
        len(x.successors) > 1 and loop.blocks.issuperset(x.successors) for x in loop.blocks
    )
    return (
        has_both_arms and can_run_in_any_order(level) and run >= thresholds.BOTH_ARMS_SHARE * whole
    )


def _is_only_the_length_unknown(level: NestLevel) -> bool:
    """It ends on its data, and does more than search for that end."""
    loop = level.main
    exits = [x for x in loop.loop.blocks if not loop.loop.blocks.issuperset(x.successors)]
    stores = any(each.memory and each.memory.writes for each in loop.operations)
    does_work = stores or bool(level.independence.reductions)
    ends_at_its_top = bool(loop.text and not loop.text.may_leave_early)
    independence = level.independence
    is_free = not independence.obstacles and (independence.is_complete or not stores)
    is_long = level.trips >= thresholds.TRIPS_FOR_VECTORS
    return bool(exits) and ends_at_its_top and does_work and is_long and is_free


def _can_be_split(diagnosis: Diagnosis, level: NestLevel, obstacles: list[Dependence]) -> bool:
    """Two statements, with one dependence from one to the other, and nothing else in common."""
    loop = level.main
    lines = obstacles[0].earlier_line, obstacles[0].later_line
    is_plain = level.is_counted and level.independence.is_complete and len(loop.loop.blocks) == 1
    storing = {loop.line_of(x) for x in loop.operations if x.memory and x.memory.writes}
    if not is_plain or level.independence.scratch or storing != set(lines) or len(storing) < 2:
        return False
    for each in obstacles:
        is_between_them = (each.earlier_line, each.later_line) == lines
        # Vectors load before they store, so a statement may overwrite what it has read itself.
        is_harmless = each.link is Link.OVERWRITES_READ and each.earlier_line == each.later_line
        if not (is_between_them or is_harmless):
            return False
    text = diagnosis.recording.sources.get(loop.origin.file, {})
    first, second = (array_uses(text.get(line, ""), loop.origin.file) for line in lines)
    return len([*_uses_of_results(first, second), *_uses_of_results(second, first)]) == 1


def _uses_of_results(writer: list[ArrayUse], user: list[ArrayUse]) -> list[ArrayUse]:
    written = {use.name for use in writer if use.is_written}
    return [use for use in user if use.name in written]


def narrow_vectors(diagnosis: Diagnosis) -> Finding | None:
    build = diagnosis.build
    widest = diagnosis.speeds.vector_bytes
    if not (_could_use_vectors(diagnosis) and is_vectorised(diagnosis)):
        return None
    if not build.has(Option.THIS_CPU):
        # It comes with -O3, since at -O2 GCC's code can gain far less than the width promises.
        name = RemedyName.WIDER_VECTORS
        target = diagnosis.speeds.native_bytes
    elif widest == _AVX512_BYTES:
        name = RemedyName.WIDEST_VECTORS
        target = widest
    else:
        return None
    size = _vector_bytes(diagnosis)
    if size >= target or build.has(Option.WIDEST_VECTORS):
        return None
    gain = _gain_at_width(diagnosis, target)
    if gain < thresholds.WORTHWHILE_GAIN:
        return None
    evidence = NarrowVectors(core_busy(diagnosis), 8 * size, 8 * widest)
    return diagnosis.finding(Obstacle.NARROW_VECTORS, evidence, name, gain)


def unfused(diagnosis: Diagnosis) -> Finding | None:
    work = diagnosis.region.part.work
    if not (_could_use_vectors(diagnosis) and is_vectorised(diagnosis)) or (work and work.fused):
        return None
    gain = diagnosis.gain_with(diagnosis.demands.fused())
    if gain < thresholds.WORTHWHILE_GAIN:
        return None
    has_fma = diagnosis.build.has(Option.THIS_CPU)
    name = RemedyName.CONTRACTION if has_fma else RemedyName.TARGET_WITH_FMA
    return diagnosis.finding(Obstacle.UNFUSED, core_busy(diagnosis), name, gain)


def _has_flops(diagnosis: Diagnosis) -> bool:
    work = diagnosis.region.part.work
    return bool(
        work and work.fused + work.unfused >= thresholds.ARITHMETIC_SHARE * work.instructions
    )


def _could_use_vectors(diagnosis: Diagnosis) -> bool:
    return diagnosis.is_explained and _has_flops(diagnosis) and diagnosis.traits.can_be_vectorised


def _vector_bytes(diagnosis: Diagnosis) -> int:
    """The width at which most of its flops are done."""
    return (diagnosis.measurement.counts.vector_bits or 0) // 8


def _gain_at_width(diagnosis: Diagnosis, target_bytes: int) -> float:
    if (diagnosis.traits.trips or 0) < target_bytes // _NARROWEST_LANE_BYTES:
        return 1
    demands = diagnosis.demands.widened(target_bytes, target_bytes / _vector_bytes(diagnosis))
    if not diagnosis.build.has(Option.THIS_CPU):  # building for it brings fused multiply-adds too
        demands = demands.fused()
    return diagnosis.gain_with(demands)
