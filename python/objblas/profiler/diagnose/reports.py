"""Scores each part of a program against the recording's roofs, and gets its findings."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...base.notices import warn
from ...measure.roofs.roof import Roof
from ...measure.scorer import ABOVE_ITS_ROOF, Scorer
from ...results.findings import Finding
from ...results.job import JobSummary
from ...results.measurement import Measurement
from ...results.parts import Findings
from ...results.profile import PythonReport, RegionReport, TorchReport, overall_gain
from ...results.row import Row
from .. import thresholds
from ..analyse.nests.accesses import accesses_of
from ..analyse.nests.nest import Nests
from ..analyse.parts import ProgramPart
from ..analyse.python_parts import IN_INTERPRETER, PythonPart
from ..analyse.regions import Region
from ..analyse.second_run import doubt_of_counts
from ..analyse.torch_parts import TorchPart
from ..binary.functions import NUMBA, is_interpreter
from ..binary.libraries import is_system_library
from ..recording.contents import Recording
from ..recording.index import RecordingIndex
from .diagnosis import Diagnosis
from .listings import instruction_listing, nest_listing, python_listing, source_listing
from .python_diagnosis import PythonDiagnosis
from .python_obstacles import python_findings
from .rank_obstacles import uneven_ranks
from .rules import findings_of
from .speeds import Speeds
from .traits import LoopTraits, traits_of


def is_users(region: Region, recording: Recording) -> bool:
    """Under Python, advice on an installed library's loops could not be followed."""
    if not recording.python_lines or region.owner.file_name == NUMBA:
        return True
    if region.part.is_in_mpi:
        return False
    file = recording.files[recording.functions[region.part.functions[0]].file]
    is_pythons = file.is_installed or is_interpreter(file.name)
    return file.path.startswith("/") and not is_pythons


class Reporter:
    def __init__(self, index: RecordingIndex, nests: Nests, job: JobSummary | None) -> None:
        self._job = job
        self._nests = nests
        self._recording = index.recording
        self._doubt = doubt_of_counts(index)
        machine = index.recording.machine
        self._speeds = Speeds(machine, index.recording.origin.cpu or "") if machine else None
        self._cpus = machine.own_cpus if machine else 1

    def scored(self, part: ProgramPart, warns: bool = True) -> Measurement:
        measurement = part.measurement(self._recording)
        if part.work:
            measurement.doubt = self._doubt_of_counts(measurement) or measurement.doubt
        if self._speeds and part.work and measurement.timing.seconds:
            roofs = self._speeds.roofs
            if roofs.rates([Roof(min(measurement.threads, roofs.allowed_threads), "fp64")]):
                Scorer(roofs).score([measurement])
        percent = measurement.scores.percent_of_level or 0
        if (
            warns
            and measurement.doubt == ABOVE_ITS_ROOF
            and percent >= thresholds.WELL_ABOVE_A_ROOF
        ):
            warn(
                f"{part.name} is above its roof. The simulated caches may miss more than the real"
                " ones, which can skip the read before a store; or the roofs are too low: try"
                " `refresh`"
            )
        return measurement

    def region_report(self, region: Region, with_instructions: bool) -> RegionReport:
        recording = self._recording
        is_own = is_users(region, recording)
        measurement = self.scored(region.part, warns=is_own)
        traits = traits_of(region, self._speeds) if self._speeds else LoopTraits()
        if region.is_call and region.part.location:
            measurement.configuration = replace(measurement.configuration, scope="call")
        if region.loop:
            measurement.configuration = replace(measurement.configuration, scope="loop")
            measurement.counts = replace(measurement.counts, trips=traits.trips)
        findings = []
        limits = {}
        nest = None
        diagnosis = None
        work = region.part.work
        if self._speeds and work and work.as_timed and self._can_diagnose(region.part, measurement):
            diagnosis = Diagnosis(region, measurement, traits, self._speeds, self._nests)
            limits = diagnosis.time_shares()
            is_closed = region.is_call and not is_system_library(region.owner.file_name)
            if is_own and not is_closed and region.part.share >= thresholds.SHARE_THAT_MATTERS:
                findings = findings_of(diagnosis, max(self._cpus, diagnosis.threads))
        if is_own:
            findings = self._with_uneven_ranks(findings, region.part)
        if is_own and work and region.part.share >= thresholds.SHARE_THAT_MATTERS:
            levels = self._nests.levels_of(region)
            accesses = diagnosis.accesses if diagnosis else accesses_of(region, levels, self._nests)
            nest = nest_listing(levels, accesses)
        return RegionReport(
            _row_with(measurement, findings),
            findings,
            limits,
            calls=_shares(region.calls, region.cpu) if region.loop else {},
            source=source_listing(region, recording),
            instructions=instruction_listing(region, traits.chain) if with_instructions else [],
            call_locations=region.call_locations,
            asleep_share=1 - region.part.awake_share,
            is_users=is_own,
            nest=nest,
            integer_operations=_integer_operations(region),
            spread=region.part.times.spread if region.part.times else None,
            is_in_mpi=region.part.is_in_mpi,
        )

    def python_report(self, own: PythonPart, functions: Sequence[PythonPart]) -> PythonReport:
        """Of a function, with its lines; or of one line."""
        measurement = self.scored(own.part, warns=False)
        scope = "python line" if own.number else "python function"
        measurement.configuration = replace(measurement.configuration, scope=scope)
        is_counted = own.uncounted <= thresholds.UNCOUNTED_SHARE * own.cpu
        if own.part.work and not is_counted:
            measurement.doubt = f"{own.uncounted / own.cpu:.0%} of its time is in uncounted code"
        findings = []
        awake = own.part.awake_share
        matters = not own.number and awake * own.part.share >= thresholds.SHARE_THAT_MATTERS
        if self._speeds and matters and is_counted and self._can_diagnose(own.part, measurement):
            diagnosis = PythonDiagnosis(
                own, functions, self._recording, measurement, self._speeds, self._cpus
            )
            findings = [
                each._replace(
                    gain=each.gain and overall_gain(each.gain, awake), share=each.share * awake
                )
                for each in python_findings(diagnosis)
            ]
        if not own.number:
            findings = self._with_uneven_ranks(findings, own.part)
        return PythonReport(
            _row_with(measurement, findings),
            findings,
            limits=_shares(own.uses, own.cpu),
            calls=_shares(_native_seconds(own), own.cpu),
            source=python_listing(own, self._recording),
            interpreter_share=awake * own.uses[IN_INTERPRETER] / (own.cpu or 1),
            asleep_share=1 - awake,
            spread=own.part.times.spread if own.part.times else None,
            lines=[self.python_report(line, functions) for line in own.lines if line.part.share],
        )

    def torch_report(self, own: TorchPart, scope: str) -> TorchReport:
        if own.uncounted > thresholds.LARGE_SHARE * own.cpu:  # its rates would be far too low
            own.part.work = None
        measurement = self.scored(own.part, warns=False)
        measurement.configuration = replace(measurement.configuration, scope=scope)
        if own.part.work and own.uncounted > thresholds.UNCOUNTED_SHARE * own.cpu:
            measurement.doubt = f"{own.uncounted / own.cpu:.0%} of its time is in uncounted code"
        elif own.has_shared_counts:
            measurement.doubt = "it shares a kernel with other operators, and its counts by time"
        return TorchReport(measurement.row(), label=own.short_name, depth=own.depth)

    def _with_uneven_ranks(self, findings: list[Finding], part: ProgramPart) -> list[Finding]:
        found = self._job and uneven_ranks(part, self._job, self._recording.seconds)
        return [found, *findings] if found else findings

    def _can_diagnose(self, part: ProgramPart, measurement: Measurement) -> bool:
        has_samples = (part.times.samples if part.times else 0) >= thresholds.SAMPLES_FOR_ADVICE
        is_scored = bool(measurement.scores.peak_gflops)
        return has_samples and is_scored and not self._doubt_of_counts(measurement)

    def _doubt_of_counts(self, measurement: Measurement) -> str | None:
        machine = self._recording.machine
        has_several_l3 = machine and len(machine.topology.sizes(3)) > 1
        if self._recording.counter == "valgrind" and has_several_l3 and measurement.threads > 1:
            return self._doubt or "Valgrind simulates its threads' several L3 caches as one"
        return self._doubt


def _integer_operations(region: Region) -> int | None:
    executed = (pair for piece in region.pieces.values() for pair in piece.executed)
    return sum(operation.integer_lanes * each.times for operation, each in executed) or None


def _native_seconds(own: PythonPart) -> dict[str, float]:
    """By name. Functions that have none go by their library's."""
    found = defaultdict[str, float](float)
    for function, seconds in own.native.items():
        has_name = function.name and "+0x" not in function.name
        found[function.name if has_name else function.file_name] += seconds
    return found


def _row_with(measurement: Measurement, findings: list[Finding]) -> Row:
    if findings:
        measurement.findings = Findings(obstacle=findings[0].obstacle.value, gain=findings[0].gain)
    return measurement.row()


def _shares(seconds: Mapping[str, float], whole: float) -> dict[str, float]:
    """The largest first."""
    return {name: x / whole for name, x in sorted(seconds.items(), key=lambda x: -x[1]) if x}
