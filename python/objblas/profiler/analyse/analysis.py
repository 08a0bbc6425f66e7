"""From a recording to scored rows and advice. It starts no process and measures nothing."""

from dataclasses import replace

from ...base.garbage import without_garbage_collection
from ...base.notices import note
from ...base.text import joined
from ...results.profile import (
    WORTH_ADVICE,
    ProgramProfile,
    PythonReport,
    RegionReport,
    overall_gain,
)
from ..binary.functions import NUMBA, Function
from ..record.python.notes import PYTHON_OVERHEADS
from ..record.recording import Recording
from .advice import page_faults
from .function_parts import function_parts, function_times
from .gaps import counted_share, preempted_share, warn_about_gaps
from .judging import Judge, is_users
from .naming import source_functions
from .parts import ProgramPart
from .python_parts import python_parts
from .regions import Region, find_regions
from .tune_commands import tune_command

TOP = 20
_MOST_REGIONS, _MOST_LISTED = 2000, 100


def teams_in(recording: Recording, top: int) -> set[int]:
    """The numbers of threads whose roofs the hottest rows need."""
    times = function_times(recording, source_functions(recording)).values()
    teams = {each.threads for each in sorted(times, key=lambda x: -x.share)[: max(top, TOP)]}
    python = (x.part.times for each in python_parts(recording)[:TOP] for x in (each, *each.lines))
    return teams | {each.threads for each in python if each}


@without_garbage_collection()
def analyse(recording: Recording, top: int = TOP) -> ProgramProfile:
    """`top` limits the functions' rows."""
    parts, configuration = function_parts(recording), recording.configuration
    warn_about_gaps(recording, parts)
    rank = configuration.rank is not None and str(configuration.rank)
    result = ProgramProfile(
        joined(", rank ", configuration.input, rank),
        recording.timed.seconds / recording.samples.calls,
        sum(part.times.share for part in parts if part.times),
        preempted_share(recording),
        counted_share(recording),
    )
    judge, regions = Judge(recording), find_regions(recording, parts)
    result.python = [judge.python_report(each) for each in python_parts(recording)[:_MOST_LISTED]]
    if result.python:
        result.overheads = _overheads(parts, result.python)
    faulting = sum(region.faulting for region in regions) / (sum(x.cpu for x in regions) or 1)
    if faulting >= 0.1 and not result.python:  # whose functions have their own advice on that
        result.findings.append(page_faults(faulting * min(1, result.sampled_share), recording))
    hottest: dict[Function, RegionReport] = {}
    for region in regions[:_MOST_REGIONS]:
        if (region.part.times and region.part.times.share) or (
            region.part.work and (region.loop or not result.sampled_share)
        ):
            result.regions.append(judge.report(region, len(result.regions) < _MOST_LISTED))
            hottest.setdefault(region.owner, result.regions[-1])
    _say_how_to_get_lines(regions, recording)
    hot = (x for x in (*result.python, *result.regions) if (x.row.time_share or 0) >= WORTH_ADVICE)
    advice = [*result.findings, *(finding for each in hot for finding in each.findings)]
    result.tune_command = tune_command(advice, recording)
    for part in [part for part in parts if part.work or (part.times and part.times.share)][:top]:
        measurement = judge.scored(part)
        if (report := hottest.get(part.function)) and report.findings and part.times:
            # A function has the obstacle of its hottest loop, and that loop's part of the gain.
            finding, share = (
                report.findings[0],
                (report.row.time_share or 0) / (part.times.share or 1),
            )
            gain = finding.gain and overall_gain(finding.gain, share)
            measurement.findings = replace(
                measurement.findings, obstacle=finding.obstacle, gain=gain
            )
        result.rows.append(measurement.row())
    return result


def _overheads(parts: list[ProgramPart], functions: list[PythonReport]) -> dict[str, float]:
    shares = {x.name: x.times.share for x in parts if x.times and not x.is_waiting}
    found = {name: shares.pop(name) for name in PYTHON_OVERHEADS if name in shares}
    rest = sum(shares.values()) - sum(each.row.time_share or 0 for each in functions)
    return found | ({"(outside your functions)": rest} if rest >= 0.0005 else {})


def _say_how_to_get_lines(regions: list[Region], recording: Recording) -> None:
    homes = {
        region.owner.home
        for region in regions
        if region.loop and not region.loop.file and is_users(region, recording)
        if region.part.times and region.part.times.share > 0.1
    }
    if NUMBA in homes:
        note("Some loops go by their offsets, since numba compiled them before this profile.")
    if homes - {NUMBA}:
        note("Some loops go by their offsets. Build with -g to see their files and lines.")
