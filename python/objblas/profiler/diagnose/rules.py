"""Names what is in a region's way. The order of the rules is their priority."""

from collections.abc import Callable

from ...results.evidence import NearestLimit
from ...results.findings import Finding, Obstacle
from .. import thresholds
from . import (
    branch_obstacles,
    call_obstacles,
    chain_obstacles,
    core_obstacles,
    memory_obstacles,
    miss_obstacles,
    stride_obstacles,
    vector_obstacles,
)
from .call_obstacles import math_calls, page_faults
from .diagnosis import Diagnosis
from .rebuilt_loops import checked
from .thread_obstacles import thread_findings

Rule = Callable[[Diagnosis], Finding | None]


def _longest_wait(diagnosis: Diagnosis) -> Finding | None:
    found = branch_obstacles.mispredictions(diagnosis), miss_obstacles.miss_latency(diagnosis)
    return max(filter(None, found), key=lambda each: each.share, default=None)


# For the region's own instructions. The first rule that applies names the obstacle.
RULES: tuple[Rule, ...] = (
    core_obstacles.unoptimised,
    call_obstacles.library_calls,
    call_obstacles.tiny_callback,
    # No limit measures these, so they must be ruled out before any limit is blamed.
    memory_obstacles.false_sharing,
    core_obstacles.subnormals,
    stride_obstacles.strides,
    _longest_wait,
    call_obstacles.tiny_calls,
    chain_obstacles.same_address,
    memory_obstacles.wasted_lines,
    memory_obstacles.at_a_memory_roof,
    memory_obstacles.gathers,
    core_obstacles.division,
    # Unrolling a short loop also lets its chains overlap.
    core_obstacles.short_loop,
    chain_obstacles.dependency,
    vector_obstacles.scalar,
    vector_obstacles.narrow_vectors,
    vector_obstacles.unfused,
    memory_obstacles.straddles,
    core_obstacles.busy_core,
    memory_obstacles.suspected_gathers,
)


def findings_of(diagnosis: Diagnosis, cpus: int) -> list[Finding]:
    """The one to act on first comes first. `cpus` are those that the program could have used."""
    findings = [checked(each, diagnosis) for each in _by_time_explained(diagnosis)]
    for finding in thread_findings(diagnosis, cpus):
        is_dead_end = findings and findings[0].obstacle in (Obstacle.COMPUTE, Obstacle.UNEXPLAINED)
        is_large = (finding.gain or 0) > thresholds.SEVERE_IMBALANCE
        if is_dead_end or (finding.obstacle is Obstacle.IMBALANCE and is_large):
            findings.insert(0, finding)
        else:
            findings.append(finding)
    return findings


def _by_time_explained(diagnosis: Diagnosis) -> list[Finding]:
    region = diagnosis.region
    large = thresholds.LARGE_SHARE * region.cpu
    in_math = sum(diagnosis.math_calls.values())
    in_own_code = diagnosis.own_seconds * diagnosis.threads
    found = []
    if region.faulting >= large:
        share = region.faulting / region.cpu
        found.append((region.faulting, page_faults(share, diagnosis.recording)))
    if in_math >= large:
        found.append((in_math, math_calls(diagnosis)))
    if in_own_code >= large:
        own = _own_obstacle(diagnosis)
        is_most = all(seconds < in_own_code for seconds, _ in found)
        if not found or own.remedy or (is_most and own.obstacle is not Obstacle.UNEXPLAINED):
            found.append((in_own_code, own))
    found.sort(key=lambda pair: -pair[0])
    return [finding for _, finding in found]


def _own_obstacle(diagnosis: Diagnosis) -> Finding:
    for rule in RULES:
        if finding := rule(diagnosis):
            return finding
    nearest = NearestLimit(diagnosis.binding, diagnosis.share(diagnosis.binding))
    return Finding(Obstacle.UNEXPLAINED, nearest, share=1 - diagnosis.explained_share)
