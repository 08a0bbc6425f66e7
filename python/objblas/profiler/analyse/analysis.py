"""From a recording to scored rows and advice. It starts no process and measures nothing."""

import math
from dataclasses import dataclass, field, replace

from ...base.notices import warn
from ...measure.scorer import Scorer
from ...results.measurement import Measurement
from ...results.row import Row
from ..record.machine import roofs_of
from ..record.recording import RecordedMachine, Recording
from .advice import Finding, diagnose
from .ceilings import Ceilings
from .function_parts import function_parts, function_times
from .gaps import counted_share, doubt_of_counts, preempted_share, warn_about_gaps
from .naming import source_functions
from .parts import ProgramPart

TOP = 20
_MATTERS = 0.05  # of the run, for advice
_LEAST_SAMPLES, _MOST_ADVISED = 5, 6
_WELL_ABOVE = 120  # percent of a roof


@dataclass
class ProgramProfile:
    seconds: float
    sampled_share: float  # of the run, in which some thread was on a CPU
    preempted_share: float
    counted_share: float | None
    rows: list[Row] = field(default_factory=list)
    advice: dict[str, list[Finding]] = field(default_factory=dict)  # by a row's kernel


def teams_in(recording: Recording, top: int) -> set[int]:
    """The numbers of threads whose roofs the hottest rows need."""
    times = function_times(recording, source_functions(recording)).values()
    return {each.threads for each in sorted(times, key=lambda x: -x.share)[: max(top, TOP)]}


def analyse(recording: Recording, top: int = TOP) -> ProgramProfile:
    parts = function_parts(recording)
    warn_about_gaps(recording, parts)
    timed = [(part, part.times.share) for part in parts if part.times]
    result = ProgramProfile(
        recording.timed.seconds,
        sum(share for _, share in timed),
        preempted_share(recording),
        counted_share(recording),
    )
    doubt = doubt_of_counts(recording)
    for part in parts[:top]:
        each = part.measurement(recording)
        if part.work:
            each.doubt = doubt or each.doubt
        if recording.machine:
            _judge(each, part, recording.machine, result)
        result.rows.append(each.row())
    return result


def _judge(
    each: Measurement, part: ProgramPart, machine: RecordedMachine, result: ProgramProfile
) -> None:
    name, timing, scorer = part.name, each.timing, Scorer(roofs_of(machine))
    ceilings = Ceilings(scorer.roofs, each.threads, machine.vector_bytes)
    if not ceilings.are_known:
        return
    if part.work and timing.seconds:
        scorer.score([each])
    if (each.scores.percent_of_level or 0) >= _WELL_ABOVE and not each.doubt:
        each.doubt = "it is above its roof"
        warn(
            f"{name} is above its roof. The simulated caches may miss more than the real ones,"
            " which can skip the read before a store; or the roofs are too low: try `refresh`"
        )
    matters = (timing.time_share or 0) >= _MATTERS and (timing.reps or 0) >= _LEAST_SAMPLES
    if not matters or part.is_waiting or len(result.advice) == _MOST_ADVISED:
        return
    cpus = max(each.threads, machine.own_cpus)
    found = result.advice[name] = diagnose(each, part.work, scorer, ceilings, cpus)
    if found:
        gain = found[0].gain if math.isfinite(found[0].gain) else None
        each.findings = replace(each.findings, obstacle=found[0].obstacle, gain=gain)
