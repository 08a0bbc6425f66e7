"""Names what is in a region's way, with the evidence, the remedy and what that would gain."""

import re
from collections.abc import Iterator

from ...base.formatting import counted
from ...results.profile import Finding
from ..record.recording import Recording
from .core_obstacles import bound_by_the_core, dependency, division, short_loop, subnormals
from .diagnosis import WORTH_SAYING, Diagnosis
from .gaps import PREEMPTED, preempted_share
from .limits import CHAIN, DIVIDER, GATHERS
from .memory_obstacles import at_a_memory_roof, false_sharing, gathers, wasted_lines

_LARGE_PART = 0.25  # of a region's time, in the kernel or in libm
_CLEARLY = 0.75  # of the time, for a limit to be the obstacle even where others could be
_LEAST_FOR_THREADS = 20e-6  # seconds in each start of a nest, to be worth waking a team for
_SEVERE_IMBALANCE = 1.4
_MEMORY_LEVELS = ("L2", "L3", "DRAM")
_IN_LIBMVEC = re.compile(r"(exp|log|sin|cos|pow|sincos)f?")


def advise(diagnosis: Diagnosis, recording: Recording, cpus: int) -> list[Finding]:
    """The obstacle that explains the most comes first."""
    region, found = diagnosis.region, []
    if region.faulting >= _LARGE_PART * region.cpu:
        found.append((region.faulting, page_faults(region.faulting / region.cpu, recording)))
    if (calling := sum(diagnosis.math_calls.values())) >= _LARGE_PART * region.cpu:
        found.append((calling, _math_calls(diagnosis, calling)))
    if (own := diagnosis.own_seconds * diagnosis.threads) >= _LARGE_PART * region.cpu:
        finding = _own_obstacle(diagnosis, recording)
        if not found or diagnosis.is_explained:
            found.append((own, finding))
    findings = [_worthwhile(finding) for _, finding in sorted(found, key=lambda x: -x[0])]
    # A thread that lost its CPU looks like one that had less work.
    for finding in _of_threads(diagnosis, cpus) if preempted_share(recording) < PREEMPTED else ():
        has_no_remedy = bool(findings) and findings[0].obstacle in ("compute", "latency")
        is_severe = finding.obstacle == "imbalance" and (finding.gain or 0) > _SEVERE_IMBALANCE
        findings.insert(0 if has_no_remedy or is_severe else len(findings), finding)
    return findings


def lost_to_faults(share_in_kernel: float) -> float:
    """After each fault, the program's own code restarts cold. The factor is from two examples."""
    return min(1.15 * share_in_kernel, (1 + share_in_kernel) / 2)


def page_faults(share: float, recording: Recording) -> Finding:
    """`share` is of a region's time, or of the program's."""
    evidence = f"The kernel spends {share:.0%} of the time on fresh pages."
    faults, pages = recording.samples.page_faults, recording.samples.resident_pages
    if faults <= 2 * pages:
        return Finding("page faults", f"{evidence} It is their first touch, which happens once.")
    return Finding(
        "page faults",
        f"{evidence} The program has {faults:,} page faults for {pages:,} pages, so it frees memory"
        " and then asks for it again.",
        "Allocate once, or set MALLOC_TRIM_THRESHOLD_ and MALLOC_MMAP_THRESHOLD_ to 1000000000.",
        1 / max(0.01, 1 - lost_to_faults(share) * (1 - pages / faults)),
    )


def _worthwhile(finding: Finding) -> Finding:
    if finding.gain is not None and finding.gain < WORTH_SAYING:
        return Finding(finding.obstacle, f"{finding.evidence} Another limit is close behind.")
    return finding


def _own_obstacle(diagnosis: Diagnosis, recording: Recording) -> Finding:
    binding, explained, traits = diagnosis.binding, diagnosis.explained, diagnosis.traits
    is_explained = diagnosis.is_explained
    if diagnosis.build.is_unoptimised:
        return Finding(
            "scalar", "It was built without optimisation.", "Build with -O3 -march=native."
        )
    if traits.shared_line and explained < _CLEARLY:
        return false_sharing(diagnosis)
    if explained < _CLEARLY and (finding := subnormals(diagnosis)):
        return finding
    if (explained < _CLEARLY or binding in _MEMORY_LEVELS) and (finding := wasted_lines(diagnosis)):
        return finding
    if is_explained and binding in _MEMORY_LEVELS:
        return at_a_memory_roof(diagnosis)
    if is_explained and binding == GATHERS:
        return gathers(diagnosis)
    if is_explained and binding == DIVIDER:
        return division(diagnosis)
    if finding := short_loop(diagnosis):
        return finding
    if is_explained and binding == CHAIN:
        return dependency(diagnosis, recording)
    work = diagnosis.region.part.work
    nearest = f"The nearest limit, {binding}, needs {diagnosis.share(binding):.0%} of its time."
    if work and work.fused + work.unfused < 0.01 * work.instructions:
        return Finding("no arithmetic", f"It does next to no floating-point work. {nearest}")
    if is_explained:
        return bound_by_the_core(diagnosis)
    if diagnosis.demands.gathered:
        evidence = (
            f"It uses gathers. Their rate explains {diagnosis.share(GATHERS):.0%} of its time."
        )
        return Finding("indirect", evidence, "Try it with narrower vectors, or with none.")
    return Finding("latency", f"Nothing that was measured explains it. {nearest}")


def _math_calls(diagnosis: Diagnosis, seconds: float) -> Finding:
    names = sorted(diagnosis.math_calls, key=lambda name: -diagnosis.math_calls[name])[:3]
    evidence = f"It spends {seconds / diagnosis.region.cpu:.0%} of its time in {', '.join(names)}."
    remedy = "Call less often: move what does not change out of the loop, or keep a table."
    flags = diagnosis.build.missing("-O3", "-march=native", "-ffast-math")
    is_simple = diagnosis.traits.is_innermost and not diagnosis.traits.has_branches
    if not (flags and is_simple and all(map(_IN_LIBMVEC.fullmatch, names))):
        return Finding("math calls", evidence, remedy)
    lanes = diagnosis.speeds.native_bytes // (4 if names[0].endswith("f") else 8)
    remedy = (
        f"If its iterations are independent, {' '.join(flags)} lets GCC call glibc's vector"
        " versions, which changes the rounding."
    )
    return Finding("math calls", evidence, remedy, float(lanes))


def _of_threads(diagnosis: Diagnosis, cpus: int) -> Iterator[Finding]:
    threads, seconds, traits = diagnosis.threads, diagnosis.seconds, diagnosis.traits
    imbalance = diagnosis.measurement.timing.imbalance or 1

    def gain_on(team: int, most: float) -> float:
        return min(
            most, seconds / max(1e-12, *diagnosis.limits_of(diagnosis.demands, team).values())
        )

    if (gain := gain_on(threads, imbalance)) >= WORTH_SAYING:
        remedy = "Give it schedule(runtime), and let objblas tune find a better one."
        yield Finding(
            "imbalance", f"Its threads wait {1 - 1 / imbalance:.0%} of the time.", remedy, gain
        )
    is_recurrence = (traits.chain and not traits.chain.is_reduction) or traits.updates_in_place
    is_long = traits.outermost_starts and seconds / traits.outermost_starts >= _LEAST_FOR_THREADS
    is_own_work = diagnosis.own_seconds + sum(diagnosis.math_calls.values()) > seconds / 2
    if (
        is_long
        and is_own_work
        and not is_recurrence
        and (gain := gain_on(cpus, cpus / threads)) >= WORTH_SAYING
    ):
        evidence = f"It runs on {counted(threads, 'thread')}, though {cpus} CPUs are available."
        remedy = "If its iterations, or an outer loop's, are independent, share them among threads."
        yield Finding("serial", evidence, remedy, gain)
