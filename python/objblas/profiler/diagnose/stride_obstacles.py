"""The rule for a loop that takes long steps through memory, and the order that would not."""

from collections.abc import Sequence
from dataclasses import replace

from ...model.levels import Level
from ...results.evidence import Strides
from ...results.findings import Finding, Obstacle, RemedyName, Target
from .. import thresholds
from ..analyse.nests.accesses import Access, names_by_weight
from ..binary.counter_layout import LINE_BYTES
from .diagnosis import BEYOND_L1, Diagnosis
from .reordering import after_moving_inward, can_move_inward, waits_for_itself

_TILE_TRIPS = 32


def strides(diagnosis: Diagnosis) -> Finding | None:
    loop = diagnosis.loop
    strided = [each for each in diagnosis.accesses if each.is_strided(0)]
    if not (loop and strided and diagnosis.traits.is_innermost):
        return None
    is_swap_better = _is_swap_better(diagnosis)
    if not (_is_wasteful(diagnosis, strided) or (is_swap_better and _would_run_freely(diagnosis))):
        return None
    worst = max(strided, key=lambda each: (each.executed.bytes_l2, each.executed.times))
    if not _walks_down_columns(strided):
        # These are look-ups, whose indices only happen to be evenly spaced.
        is_brief = worst.changes_pages and loop.trips < thresholds.TRIPS_FOR_PREFETCHING
        if is_brief or loop.main.values.has_address_from_data(worst.operation):
            return None
    arrays = names_by_weight((each, each.executed.times) for each in strided)
    is_swap_worse = (
        bool(diagnosis.outer_loop) and _walks_down_columns(strided) and not is_swap_better
    )
    evidence = Strides(arrays, worst.line, abs(worst.step(0) or 0), is_swap_worse)
    name, target = _remedy(diagnosis, strided, evidence)
    share = max(diagnosis.share(diagnosis.binding), 1 - diagnosis.explained_share)
    if name in (RemedyName.INTERCHANGE, RemedyName.TRANSPOSE):
        share = max(share, _share_lost_with_the_vectors(diagnosis))
    return diagnosis.finding(Obstacle.STRIDE, evidence, name, target=target, share=share)


def _remedy(
    diagnosis: Diagnosis, strided: Sequence[Access], evidence: Strides
) -> tuple[RemedyName | None, Target]:
    loop, outer = diagnosis.loop, diagnosis.outer_loop
    assert loop
    target = Target(loop.name, names=evidence.arrays)
    if not _walks_down_columns(strided):
        is_record = evidence.stride_bytes <= thresholds.LARGEST_RECORD_BYTES
        return RemedyName.SPLIT_FIELDS if is_record else None, target
    reordered = None
    if outer and can_move_inward(outer, loop):
        reordered = target._replace(outer_loop=outer.name, independence=after_moving_inward(outer))
    if reordered and _is_swap_better(diagnosis) and not _would_wait_longer(diagnosis):
        return RemedyName.INTERCHANGE, reordered
    if _is_wasteful(diagnosis, strided) and _can_read_a_copy(diagnosis, strided):
        return RemedyName.TRANSPOSE, target._replace(outer_loop=diagnosis.levels[2].name)
    if reordered and evidence.is_swap_worse and _is_worth_tiling(diagnosis):
        return RemedyName.TILING, reordered._replace(size=_TILE_TRIPS)
    return None, target


def _share_lost_with_the_vectors(diagnosis: Diagnosis) -> float:
    """The stride also keeps it scalar, and may make it a chain."""
    size = diagnosis.build.vector_bytes
    factor = 8 * size / (diagnosis.measurement.counts.vector_bits or 8 * size)
    traffic = {Level.L1: diagnosis.demands.traffic[Level.L1]}
    freed = replace(diagnosis.demands.widened(size, factor), traffic=traffic, chain_seconds=0)
    return 1 - max(diagnosis.limits_of(freed).values()) / diagnosis.own_seconds


def _walks_down_columns(strided: Sequence[Access]) -> bool:
    """The next loop out runs along memory."""
    return any(each.step(1) and not each.is_strided(1) for each in strided)


def _is_swap_better(diagnosis: Diagnosis) -> bool:
    now, swapped = (_lines_touched(diagnosis.accesses, level) for level in (0, 1))
    return bool(diagnosis.outer_loop) and swapped <= thresholds.BETTER_ORDER * now


def _can_read_a_copy(diagnosis: Diagnosis, strided: Sequence[Access]) -> bool:
    """A third loop reads the same arrays again and again, and nothing in it writes to them."""
    if len(diagnosis.levels) < 3 or diagnosis.levels[2].trips < thresholds.STARTS_FOR_SORTING:
        return False
    around = diagnosis.levels[2].main
    names = {name for each in strided for name in each.names}
    is_reused = all(
        each.names and each.step(2) is not None and not each.is_strided(2) for each in strided
    )
    has_calls = any(each.flow == "call" for each in around.operations)
    return bool(
        is_reused and not has_calls and around.text and names.isdisjoint(around.text.written_arrays)
    )


def _lines_touched(accesses: Sequence[Access], level: int) -> float:
    """If that level were the innermost. An unsteady access touches a fresh line each time."""
    total = 0.0
    for each in accesses:
        step = each.step(level)
        elements = each.size / (each.operation.element_bytes or each.size)
        lines = 1 if step is None else min(1, abs(step) / LINE_BYTES)
        total += each.executed.times * elements * lines
    return total


def _is_wasteful(diagnosis: Diagnosis, strided: Sequence[Access]) -> bool:
    if diagnosis.is_conclusive and diagnosis.binding not in BEYOND_L1:
        return False
    fetched = sum(each.executed.bytes_l2 for each in strided)
    used = sum(x.executed.times * x.size for x in strided)
    everything = sum(each.executed.bytes_l2 for each in diagnosis.accesses)
    is_most = fetched >= thresholds.WASTED_TRAFFIC_SHARE * everything
    is_noticeable = diagnosis.traffic_share >= thresholds.WASTE_NEEDS_SHARE
    return is_most and is_noticeable and fetched >= thresholds.WASTEFUL_FETCHING * used


def _would_run_freely(diagnosis: Diagnosis) -> bool:
    """Even within the caches, a swap pays if it gives a long loop that can use vectors."""
    outer = diagnosis.outer_loop
    is_long = bool(outer and outer.trips >= thresholds.TRIPS_FOR_VECTORS)
    is_plain = not diagnosis.traits.has_calls and not diagnosis.math_calls
    return bool(outer and is_long and is_plain and not waits_for_itself(outer))


def _would_wait_longer(diagnosis: Diagnosis) -> bool:
    """A swap may make a chain that takes as long as the nest does now."""
    outer = diagnosis.outer_loop
    assert outer and diagnosis.loop
    if outer.trips < thresholds.SHORT_LOOP_TRIPS:
        return True
    if not waits_for_itself(outer):
        return False
    speeds = diagnosis.speeds
    path = diagnosis.loop.main.loop.usual_path()
    longest_chain = sum(
        speeds.latency(each.kind) * each.work.lanes for each in path if each.work.flops
    )
    if all(each.link.is_sum for each in outer.independence.dependences):
        longest_chain = speeds.latency("add") * diagnosis.loop.factor
    seconds = longest_chain * diagnosis.traits.iterations / diagnosis.threads
    return thresholds.WORTHWHILE_GAIN * seconds > diagnosis.own_seconds


def _is_worth_tiling(diagnosis: Diagnosis) -> bool:
    """Tiles cost some overhead. They pay where the strided lines are fetched again and again."""
    assert diagnosis.loop and diagnosis.outer_loop
    trips = min(diagnosis.loop.trips, diagnosis.outer_loop.trips)
    core = max(x for resource, x in diagnosis.limits.items() if resource not in BEYOND_L1)
    return (
        trips >= 4 * _TILE_TRIPS and core <= thresholds.CORE_SHARE_FOR_TILES * diagnosis.own_seconds
    )
