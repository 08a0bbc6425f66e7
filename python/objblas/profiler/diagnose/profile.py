"""From a recording to scored rows and findings. It starts no process and measures nothing."""

from collections.abc import Sequence
from dataclasses import replace

from ...base.formatting import counted
from ...base.garbage import without_garbage_collection
from ...base.notices import collecting_warnings, note
from ...base.text import joined
from ...results.findings import Finding
from ...results.kernel_names import short_names
from ...results.profile import ProgramProfile, PythonReport, RegionReport, overall_gain
from ...results.row import Row
from .. import thresholds
from ..analyse.call_tree import CallTreeBuilder
from ..analyse.frame_names import FrameNames
from ..analyse.function_parts import function_parts
from ..analyse.gaps import counted_share, preempted_share, warn_about_gaps
from ..analyse.job import summarise_job
from ..analyse.nests.nest import Nests
from ..analyse.parts import ProgramPart
from ..analyse.plain_blas import find_plain_blas
from ..analyse.python_parts import python_parts
from ..analyse.regions import Region, find_regions
from ..analyse.torch_parts import module_parts, operator_parts
from ..binary.functions import NUMBA, Function
from ..binary.mpi_names import MPI_FILE
from ..recording.contents import PYTHON_OVERHEADS, Recording
from ..recording.index import RecordingIndex
from .call_obstacles import page_faults
from .reports import Reporter, is_users
from .tune_commands import tune_command

TOP = 20
_MOST_REGIONS = 2000
_MOST_LISTED = 100
_LEAST_SHOWN = 0.0005  # a share that rounds to 0.1%


@without_garbage_collection()
def profile_of(recording: Recording, top: int = TOP) -> ProgramProfile:
    """`top` limits the functions' rows."""
    warnings = list(recording.warnings)
    with collecting_warnings(warnings):
        profile = _profile_of(recording, top)
    profile.warnings = warnings
    return profile


def _profile_of(recording: Recording, top: int) -> ProgramProfile:
    index = RecordingIndex(recording)
    parts = function_parts(index)
    warn_about_gaps(recording, parts)
    names = FrameNames(index)
    job = summarise_job(index, names)
    limit = recording.samples.limit
    calls = f"{counted(limit.calls, 'call')} of " if limit else ""
    rank = recording.configuration.rank  # a recording from release 0.3 may be of one
    profile = ProgramProfile(
        title=joined(
            ", ",
            recording.configuration.input,
            rank is not None and f"rank {rank}",
            recording.phase and f"within {calls}{recording.phase.name}",
        ),
        seconds=recording.seconds / recording.samples.calls,
        sampled_share=sum(part.share for part in parts),
        preempted_share=preempted_share(recording),
        counted_share=counted_share(index),
        status=recording.timed.status,
        ending=str(recording.timed),
        plain_blas=find_plain_blas(index),
        job=job,
    )
    working_share = sum(x.share * x.awake_share for x in parts if not (x.is_waiting or x.is_in_mpi))
    regions, loops = find_regions(index, parts, names)
    reporter = Reporter(index, Nests(index, loops), job)
    functions = python_parts(index)
    profile.python = [reporter.python_report(x, functions) for x in functions[:_MOST_LISTED]]
    if profile.python:
        profile.modules = [reporter.torch_report(x, "module") for x in module_parts(index)]
        profile.operators = [reporter.torch_report(x, "operator") for x in operator_parts(index)]
        profile.overheads = _overheads(parts, profile.python)
    else:  # Python's functions have their own advice on page faults
        profile.findings = _program_findings(regions, working_share, recording)
    hottest: dict[Function, RegionReport] = {}
    region_of_site: list[int | None] = [None] * len(recording.samples.sites)
    for region in regions[:_MOST_REGIONS]:
        has_counts_to_show = region.part.work and (region.loop or not profile.sampled_share)
        if region.part.share or has_counts_to_show:
            report = reporter.region_report(region, len(profile.regions) < _MOST_LISTED)
            for site in region.sites:
                region_of_site[site] = len(profile.regions)
            profile.regions.append(report)
            hottest.setdefault(region.owner, report)
    labels = short_names(report.row.kernel for report in profile.regions)
    for report in profile.regions:
        report.label = labels[report.row.kernel]
    diagnosed_share = sum(report.share for report in profile.regions if report.is_diagnosed)
    profile.diagnosed_share = diagnosed_share / (working_share or 1)
    builder = CallTreeBuilder(index, names)
    tree = builder.build(region_of_site)
    profile.call_tree = tree if recording.samples.has_stacks and tree.seconds else None
    profile.libraries = builder.library_totals()
    _say_how_to_get_lines(regions, recording)
    profile.tune_command = tune_command(_advised_findings(profile), recording)
    shown = [part for part in parts if part.work or part.share][:top]
    profile.rows = [_function_row(part, hottest.get(part.function), reporter) for part in shown]
    return profile


def _program_findings(
    regions: Sequence[Region], working_share: float, recording: Recording
) -> list[Finding]:
    share = sum(region.faulting for region in regions) / (sum(x.cpu for x in regions) or 1)
    if share < thresholds.PROGRAM_FAULTING_SHARE:
        return []
    return [page_faults(share * min(1, working_share), recording)]


def _advised_findings(profile: ProgramProfile) -> list[Finding]:
    findings = list(profile.findings)
    for report in (*profile.python, *profile.regions):
        if report.share >= thresholds.SHARE_WORTH_ADVICE:
            findings += report.findings
    return findings


def _function_row(part: ProgramPart, hottest: RegionReport | None, reporter: Reporter) -> Row:
    """A function has the obstacle of its hottest loop, and that loop's part of the gain."""
    measurement = reporter.scored(part)
    if hottest and hottest.findings and part.share:
        finding = hottest.findings[0]
        gain = finding.gain and overall_gain(finding.gain, hottest.share / part.share)
        measurement.findings = replace(
            measurement.findings, obstacle=finding.obstacle.value, gain=gain
        )
    return measurement.row()


def _overheads(parts: list[ProgramPart], functions: list[PythonReport]) -> dict[str, float]:
    shares = {part.name: part.share for part in parts if part.times and not part.is_waiting}
    found = {name: shares.pop(name) for name in PYTHON_OVERHEADS if name in shares}
    if in_mpi := sum(shares.pop(part.name, 0) for part in parts if part.is_in_mpi):
        found[MPI_FILE] = in_mpi
    rest = sum(shares.values()) - sum(function.share for function in functions)
    if rest >= _LEAST_SHOWN:
        found["(outside your functions)"] = rest
    return found


def _say_how_to_get_lines(regions: list[Region], recording: Recording) -> None:
    files = {
        region.owner.file_name
        for region in regions
        if region.loop and not region.loop.file and is_users(region, recording)
        if region.part.share > thresholds.SHARE_WORTH_A_REBUILD
    }
    if NUMBA in files:
        note("Some loops go by their offsets, since numba compiled them before this profile.")
    if files - {NUMBA}:
        note("Some loops go by their offsets. Build with -g to see their files and lines.")
