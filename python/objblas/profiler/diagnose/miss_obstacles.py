"""The rule for a loop that waits for misses which no prefetcher can foresee."""

from collections.abc import Sequence

from ...model.levels import Level
from ...results.evidence import Misses
from ...results.findings import Finding, Obstacle, RemedyName, Target
from .. import thresholds
from ..analyse.nests.accesses import Access, names_by_weight
from ..binary.counter_layout import LINE_BYTES
from .diagnosis import Diagnosis
from .reordering import can_be_sorted

_PROBES = {Level.L2: "l2", Level.LLC: "llc", Level.DRAM: "dram"}
_PREFETCH_DISTANCE = 16  # iterations


def miss_latency(diagnosis: Diagnosis) -> Finding | None:
    scattered = [each for each in diagnosis.accesses if each.is_irregular or each.changes_pages]
    misses = _misses_by_level(scattered)
    latencies = {level: diagnosis.speeds.latency(name) for level, name in _PROBES.items()}
    waits = {level: count * latencies[level] for level, count in misses.items()}
    if not any(waits.values()):
        return None
    level = max(waits, key=waits.__getitem__)
    tlb_misses = sum(_tlb_misses(each) for each in scattered)
    waiting = (
        sum(waits.values()) + tlb_misses * _walk_seconds(diagnosis, level)
    ) / diagnosis.threads
    chain = diagnosis.traits.chain
    is_chase = bool(chain and chain.chases_pointers)
    overlap = 1 if is_chase else _overlap(diagnosis, misses[level])
    share = waiting / overlap / diagnosis.own_seconds
    # Other work may share the last cache, and a branch may stop the overlap. Neither is modelled.
    could_be_all = level is not Level.L2 and waiting >= diagnosis.own_seconds / 2
    if not diagnosis.is_explained and could_be_all:
        share = max(share, 1 - diagnosis.explained_share)
    is_beaten = diagnosis.is_conclusive and share < diagnosis.explained_share
    if share < thresholds.WAITING_SHARE or is_beaten:
        return None
    worst = max(scattered, key=lambda each: each.executed.bytes_l2)
    arrays = names_by_weight((each, each.executed.bytes_l2) for each in scattered)
    missing = [each for each in scattered if each.executed.bytes_l2]
    tlb_share = min(1, tlb_misses / sum(each.executed.times for each in missing))
    evidence = Misses(arrays, worst.line, level, latencies[level], is_chase, tlb_share)
    name, target = _remedy(diagnosis, evidence, overlap)
    return diagnosis.finding(Obstacle.MISS_LATENCY, evidence, name, target=target, share=share)


def _misses_by_level(accesses: Sequence[Access]) -> dict[Level, float]:
    """By the level that serves them. The traffic of a stored line is in both directions."""
    unforeseen = [each.executed.scaled(_unforeseen_share(each)) for each in accesses]
    from_memory = sum(each.dram_read for each in unforeseen) / LINE_BYTES
    directions = 2 if any(each.writes for each in accesses) else 1
    beyond_l2 = sum(each.bytes_llc for each in unforeseen) / LINE_BYTES / directions
    beyond_l1 = sum(each.bytes_l2 for each in unforeseen) / LINE_BYTES / directions
    return {
        Level.L2: max(0, beyond_l1 - beyond_l2),
        Level.LLC: max(0, beyond_l2 - from_memory),
        Level.DRAM: from_memory,
    }


def _unforeseen_share(access: Access) -> float:
    """Indices may jump among a few streams, as a stencil's do, and a prefetcher follows each."""
    return access.observed.lone_share if access.observed and not access.changes_pages else 1


def _tlb_misses(access: Access) -> float:
    seen = access.observed
    return access.executed.times * seen.tlb_misses / seen.times if seen else 0


def _walk_seconds(diagnosis: Diagnosis, level: Level) -> float:
    """What a miss of the TLB adds. The page tables of data that fit in a cache are near too."""
    speeds = diagnosis.speeds
    if level is not Level.DRAM:
        return 2 * speeds.latency("l2")
    return max(0, speeds.latency("dram_and_tlb") - speeds.latency("dram"))


def _overlap(diagnosis: Diagnosis, misses: float) -> float:
    """The misses that are under way at once."""
    in_the_window = thresholds.INSTRUCTION_WINDOW * misses / diagnosis.demands.instructions
    return min(thresholds.MISSES_IN_FLIGHT, max(1, in_the_window))


def _remedy(
    diagnosis: Diagnosis, misses: Misses, overlap: float
) -> tuple[RemedyName | None, Target]:
    loop = diagnosis.levels[0] if diagnosis.levels else None
    if not loop or misses.level is Level.L2:
        return None, Target()
    target = Target(loop.name, names=misses.arrays, lines=(misses.line,))
    if misses.is_chase:
        return RemedyName.STORE_IN_ORDER, target
    is_long = loop.trips >= thresholds.TRIPS_FOR_PREFETCHING
    has_indices = _has_indices(diagnosis)
    keeps_its_indices = all(x.step(1) == 0 for x in diagnosis.accesses if x.step(0))
    if is_long and has_indices and keeps_its_indices and can_be_sorted(loop):
        return RemedyName.SORT_INDICES, target._replace(independence=loop.independence)
    if is_long and has_indices and overlap < thresholds.MISSES_IN_FLIGHT / 3:
        return RemedyName.PREFETCH, target._replace(size=_PREFETCH_DISTANCE)
    if misses.tlb_share >= thresholds.TLB_MISS_SHARE and _could_have_huge_pages(diagnosis):
        return RemedyName.HUGE_PAGES, target
    return None, target


def _has_indices(diagnosis: Diagnosis) -> bool:
    """Its scattered addresses come from an array that it reads in order, and so can read ahead."""
    if not diagnosis.loop:
        return False
    values = diagnosis.loop.main.values
    scattered = [each for each in diagnosis.accesses if each.is_irregular]
    lines = {each.line for each in scattered}
    obstacles = diagnosis.loop.independence.obstacles
    if diagnosis.traits.has_calls or any(each.later_line not in lines for each in obstacles):
        return False
    reads_in_order = any(
        x.observed and x.observed.rises and not (x.is_irregular or x.writes)
        for x in diagnosis.accesses
    )
    return reads_in_order and any(values.has_address_from_data(x.operation) for x in scattered)


def _could_have_huge_pages(diagnosis: Diagnosis) -> bool:
    """They were seen to help on this machine, and the program faulted its pages one by one."""
    speeds = diagnosis.speeds
    samples = diagnosis.recording.samples
    do_help = speeds.latency("dram_and_tlb") >= thresholds.SLOW_SMALL_PAGES * speeds.latency("dram")
    return do_help and samples.page_faults >= samples.resident_pages / 2
