"""From a recording to scored rows and advice. It starts no process and measures nothing."""

from dataclasses import replace

from ...base.garbage import without_garbage_collection
from ...base.notices import note, warn
from ...base.text import joined
from ...measure.roofs.roof import Roof
from ...measure.scorer import Scorer
from ...results.measurement import Measurement
from ...results.parts import Findings
from ...results.profile import ProgramProfile, RegionReport
from ..binary.functions import Function
from ..record.recording import Recording
from .advice import advise, page_faults
from .diagnosis import Diagnosis
from .function_parts import function_parts, function_times
from .gaps import counted_share, doubt_of_counts, preempted_share, warn_about_gaps
from .listings import instruction_listing, source_listing
from .naming import source_functions
from .parts import ProgramPart
from .regions import Region, find_regions
from .speeds import Speeds
from .traits import LoopTraits, traits_of

TOP = 20
_MATTERS = 0.01  # of the run, for advice
_LEAST_SAMPLES = 10
_MOST_REGIONS, _MOST_LISTED = 2000, 100
_WELL_ABOVE = 120  # percent of a roof


def teams_in(recording: Recording, top: int) -> set[int]:
    """The numbers of threads whose roofs the hottest rows need."""
    times = function_times(recording, source_functions(recording)).values()
    return {each.threads for each in sorted(times, key=lambda x: -x.share)[: max(top, TOP)]}


@without_garbage_collection()
def analyse(recording: Recording, top: int = TOP) -> ProgramProfile:
    """`top` limits the functions' rows."""
    parts, configuration = function_parts(recording), recording.configuration
    warn_about_gaps(recording, parts)
    result = ProgramProfile(
        joined(
            ", rank ",
            configuration.input,
            configuration.rank is not None and str(configuration.rank),
        ),
        recording.timed.seconds,
        sum(part.times.share for part in parts if part.times),
        preempted_share(recording),
        counted_share(recording),
    )
    judge, regions = _Judge(recording), find_regions(recording, parts)
    faulting = sum(region.faulting for region in regions) / (sum(x.cpu for x in regions) or 1)
    if faulting >= 0.1:
        result.findings.append(page_faults(faulting * min(1, result.sampled_share), recording))
    hottest: dict[Function, RegionReport] = {}
    for region in regions[:_MOST_REGIONS]:
        if (region.part.times and region.part.times.share) or (
            region.part.work and (region.loop or not result.sampled_share)
        ):
            result.regions.append(judge.report(region, len(result.regions) < _MOST_LISTED))
            hottest.setdefault(region.owner, result.regions[-1])
    if any(x.place.startswith("+") and (x.row.time_share or 0) > 0.1 for x in result.regions):
        note("Some loops go by their offsets. Build with -g to see their files and lines.")
    for part in [part for part in parts if part.work or (part.times and part.times.share)][:top]:
        measurement = judge.scored(part)
        if (report := hottest.get(part.function)) and report.findings and part.times:
            # A function has the obstacle of its hottest loop, and that loop's part of the gain.
            finding, share = (
                report.findings[0],
                min(1, (report.row.time_share or 0) / (part.times.share or 1)),
            )
            gain = finding.gain and 1 / (1 - share + share / finding.gain)
            measurement.findings = replace(
                measurement.findings, obstacle=finding.obstacle, gain=gain
            )
        result.rows.append(measurement.row())
    return result


class _Judge:
    def __init__(self, recording: Recording) -> None:
        self._recording, self._doubt = recording, doubt_of_counts(recording)
        self._speeds = recording.machine and Speeds(recording.machine, recording.origin.cpu or "")

    def scored(self, part: ProgramPart) -> Measurement:
        measurement = part.measurement(self._recording)
        if part.work:
            measurement.doubt = self._doubt or measurement.doubt
        if self._speeds and part.work and measurement.timing.seconds:
            roofs = self._speeds.roofs
            if roofs.rates([Roof(min(measurement.threads, roofs.allowed_threads), "fp64")]):
                Scorer(roofs).score([measurement])
        if (measurement.scores.percent_of_level or 0) >= _WELL_ABOVE and not measurement.doubt:
            measurement.doubt = "it is above its roof"
            warn(
                f"{part.name} is above its roof. The simulated caches may miss more than the real"
                " ones, which can skip the read before a store; or the roofs are too low: try"
                " `refresh`"
            )
        return measurement

    def report(self, region: Region, with_listings: bool) -> RegionReport:
        measurement, work = self.scored(region.part), region.part.work
        traits = traits_of(region, self._speeds) if self._speeds else LoopTraits()
        if region.loop:
            measurement.configuration = replace(measurement.configuration, scope="loop")
            measurement.counts = replace(measurement.counts, trips=traits.trips)
        findings, limits, timing = [], {}, measurement.timing
        is_trusted = work and work.as_timed and not self._doubt and measurement.scores.peak_gflops
        if (
            self._speeds
            and self._recording.machine
            and is_trusted
            and (timing.reps or 0) >= _LEAST_SAMPLES
        ):
            diagnosis = Diagnosis(region, measurement, traits, self._speeds)
            limits, cpus = diagnosis.time_shares(), self._recording.machine.own_cpus
            if (timing.time_share or 0) >= _MATTERS:
                findings = advise(diagnosis, self._recording, max(cpus, diagnosis.threads))
        if findings:
            measurement.findings = Findings(obstacle=findings[0].obstacle, gain=findings[0].gain)
        calls = {
            name: seconds / region.cpu for name, seconds in region.calls.items() if region.loop
        }
        report = RegionReport(
            measurement.row(), findings, limits, dict(sorted(calls.items(), key=lambda x: -x[1]))
        )
        report.source = source_listing(region, self._recording)
        if with_listings:
            report.instructions = instruction_listing(region, traits.chain)
        return report
