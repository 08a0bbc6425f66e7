"""Obstacles in how a loop uses the CPUs."""

from ...results.dependences import Link
from ...results.evidence import FewThreads, Resource, ThreadsWaiting
from ...results.findings import Finding, Obstacle, RemedyName, Target, VectorLoop
from .. import thresholds
from ..analyse.gaps import preempted_share
from ..analyse.nests.nest import NestLevel
from .diagnosis import Diagnosis
from .reordering import can_run_in_any_order
from .vector_obstacles import is_vectorised


def thread_findings(diagnosis: Diagnosis, cpus: int) -> list[Finding]:
    # Where other work takes the CPUs, more threads would not get them either.
    if preempted_share(diagnosis.recording) >= thresholds.PREEMPTED_SHARE:
        return []
    found = (_imbalance(diagnosis), _too_few_threads(diagnosis, cpus))
    return [x for x in found if x and (x.gain or 0) >= thresholds.WORTHWHILE_GAIN]


def _imbalance(diagnosis: Diagnosis) -> Finding:
    imbalance = diagnosis.measurement.timing.imbalance or 1
    gain = min(imbalance, _gain_up_to_a_limit(diagnosis, diagnosis.threads))
    evidence = ThreadsWaiting(1 - 1 / imbalance)
    return diagnosis.finding(Obstacle.IMBALANCE, evidence, RemedyName.SCHEDULE, gain)


def _too_few_threads(diagnosis: Diagnosis, cpus: int) -> Finding | None:
    outside_kernel = diagnosis.own_seconds + sum(diagnosis.math_calls.values())
    if cpus <= diagnosis.threads or outside_kernel <= thresholds.OWN_WORK_SHARE * diagnosis.seconds:
        return None
    levels = [each for each in diagnosis.levels if _is_long_enough(each, cpus)]
    with_directive = [each for each in levels if _has_a_safe_directive(each)]
    if with_directive:
        level = with_directive[-1]
        name = RemedyName.MORE_THREADS
        target = Target(level.name, size=cpus, condition=level.main.directives_condition)
    elif diagnosis.threads == 1 and (free := list(filter(can_run_in_any_order, levels))):
        level = max(reversed(free), key=_keeps_the_rounding)
        name = RemedyName.THREADS
        is_uneven = _is_triangular(diagnosis, level)
        target = Target(level.name, independence=level.independence, is_uneven=is_uneven)
    else:
        return None
    has_vectors = is_vectorised(diagnosis) and not any(x.is_strided(0) for x in diagnosis.accesses)
    if has_vectors and diagnosis.loop and not level.main.loops.is_outlined:
        # In a new region, a compiler forgets which arrays are apart, and may drop the vectors.
        inner = diagnosis.loop
        if can_run_in_any_order(inner) and not inner.independence.scratch_arrays:
            target = target._replace(vector_loop=VectorLoop(inner.name, inner.independence))
        elif not diagnosis.is_held_by(Resource.DRAM):
            return None
    gain = min(cpus / diagnosis.threads, level.trips, _gain_up_to_a_limit(diagnosis, cpus))
    if diagnosis.is_explained:
        more = diagnosis.limits_of(diagnosis.demands, cpus)
        gain = min(gain, diagnosis.limits[diagnosis.binding] / max(more.values()))
    evidence = FewThreads(diagnosis.threads, cpus)
    return diagnosis.finding(Obstacle.SERIAL, evidence, name, gain, target)


def _has_a_safe_directive(level: NestLevel) -> bool:
    """One that this build ignores may be out of date, so it must not go against what was seen."""
    loop = level.main
    if not loop.is_shared_among_threads:
        return False
    if loop.loops.is_outlined:
        return True
    return not any(each.link is Link.READS_WRITTEN for each in level.independence.obstacles)


def _is_long_enough(level: NestLevel, cpus: int) -> bool:
    seconds_of_a_start = level.seconds / level.outermost_version.entries
    return seconds_of_a_start >= thresholds.LEAST_SECONDS_FOR_THREADS and level.trips >= min(
        cpus, 4
    )


def _is_triangular(diagnosis: Diagnosis, level: NestLevel) -> bool:
    """And it stores to rows, so that small chunks would not share cache lines."""
    seen = [each for each in diagnosis.accesses if each.observed]
    steps = [(x, level.main.step_of(x.observed.instruction)) for x in seen if x.observed]
    has_a_slope = any(
        step and step.bytes is not None and step.last_bytes != step.bytes for _, step in steps
    )
    depth = diagnosis.levels.index(level)
    stores_to_rows = all(each.is_strided(depth) for each in seen if each.writes and each.step(0))
    return depth > 0 and has_a_slope and stores_to_rows


def _keeps_the_rounding(level: NestLevel) -> bool:
    return not any(each.is_floating for each in level.independence.reductions)


def _gain_up_to_a_limit(diagnosis: Diagnosis, threads: int) -> float:
    limits = diagnosis.limits_of(diagnosis.demands, threads)
    return diagnosis.seconds / max(1e-12, *limits.values())
