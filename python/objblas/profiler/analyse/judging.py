"""Scores each part of a program against the recording's roofs, and gets its advice."""

import re
from collections.abc import Mapping
from dataclasses import replace

from ...base.notices import warn
from ...measure.roofs.roof import Roof
from ...measure.scorer import Scorer
from ...results.measurement import Measurement
from ...results.parts import Findings
from ...results.profile import Finding, PythonReport, RegionReport
from ..binary.functions import NUMBA, is_interpreter
from ..record.recording import Recording
from .advice import advise
from .diagnosis import Diagnosis
from .gaps import doubt_of_counts
from .listings import instruction_listing, python_listing, source_listing
from .numba_advice import in_numbas_terms
from .parts import ProgramPart
from .python_advice import PythonAdviser
from .python_parts import IN_INTERPRETER, PythonPart
from .regions import Region
from .speeds import Speeds
from .traits import LoopTraits, traits_of

_MATTERS = 0.01  # of the run, for advice
_LEAST_SAMPLES = 10
_WELL_ABOVE = 120  # percent of a roof
_UNCOUNTED = 0.05  # of a Python function's time, for its counts to be in doubt
_INSTALLED = re.compile(r"-packages/|/lib(64)?/")


def is_users(region: Region, recording: Recording) -> bool:
    """Under Python, advice on an installed library's loops could not be followed."""
    if not recording.python_lines or region.owner.home == NUMBA:
        return True
    file = recording.files[recording.functions[region.part.functions[0]].file]
    return file.path.startswith("/") and not (
        _INSTALLED.search(file.path) or is_interpreter(file.name)
    )


class Judge:
    def __init__(self, recording: Recording) -> None:
        self._recording, self._doubt = recording, doubt_of_counts(recording)
        self._speeds = recording.machine and Speeds(recording.machine, recording.origin.cpu or "")

    def scored(self, part: ProgramPart, warns: bool = True) -> Measurement:
        measurement = part.measurement(self._recording)
        if part.work:
            measurement.doubt = self._doubt or measurement.doubt
        if self._speeds and part.work and measurement.timing.seconds:
            roofs = self._speeds.roofs
            if roofs.rates([Roof(min(measurement.threads, roofs.allowed_threads), "fp64")]):
                Scorer(roofs).score([measurement])
        if (measurement.scores.percent_of_level or 0) >= _WELL_ABOVE and not measurement.doubt:
            measurement.doubt = "it is above its roof"
            if warns:
                warn(
                    f"{part.name} is above its roof. The simulated caches may miss more than the"
                    " real ones, which can skip the read before a store; or the roofs are too low:"
                    " try `refresh`"
                )
        return measurement

    def report(self, region: Region, with_listings: bool) -> RegionReport:
        recording, work = self._recording, region.part.work
        measurement = self.scored(region.part, warns=is_users(region, recording))
        traits = traits_of(region, self._speeds) if self._speeds else LoopTraits()
        if region.loop:
            measurement.configuration = replace(measurement.configuration, scope="loop")
            measurement.counts = replace(measurement.counts, trips=traits.trips)
        findings, limits = [], {}
        if (
            self._speeds
            and recording.machine
            and work
            and work.as_timed
            and self._trusts(measurement)
        ):
            diagnosis = Diagnosis(region, measurement, traits, self._speeds)
            limits, cpus = diagnosis.time_shares(), recording.machine.own_cpus
            if (measurement.timing.time_share or 0) >= _MATTERS and is_users(region, recording):
                findings = advise(diagnosis, recording, max(cpus, diagnosis.threads))
        if region.owner.home == NUMBA:
            findings = [in_numbas_terms(finding) for finding in findings]
        calls = _shares(region.calls if region.loop else {}, region.cpu)
        report = RegionReport(_with_findings(measurement, findings).row(), findings, limits, calls)
        report.source, report.is_users = (
            source_listing(region, recording),
            is_users(region, recording),
        )
        if with_listings:
            report.instructions = instruction_listing(region, traits.chain)
        return report

    def python_report(self, own: PythonPart) -> PythonReport:
        """Of a function, with its lines; or of one line."""
        recording, measurement = self._recording, self.scored(own.part, warns=False)
        scope = "python line" if own.number else "python function"
        measurement.configuration = replace(measurement.configuration, scope=scope)
        is_whole = own.uncounted <= _UNCOUNTED * own.cpu
        if own.part.work and not is_whole:
            measurement.doubt = f"{own.uncounted / own.cpu:.0%} of its time is in uncounted code"
        findings, machine = [], recording.machine
        matters = not own.number and own.share >= _MATTERS
        if self._speeds and machine and matters and is_whole and self._trusts(measurement):
            is_program = recording.samples.calls == 1
            adviser = PythonAdviser(own, measurement, self._speeds, machine.own_cpus, is_program)
            findings = adviser.findings()
        native: dict[str, float] = {}
        for function, seconds in own.native.items():
            name = function.home if "+0x" in function.name else function.name or function.home
            native[name] = native.get(name, 0) + seconds
        return PythonReport(
            _with_findings(measurement, findings).row(),
            findings,
            _shares(own.uses, own.cpu),
            _shares(native, own.cpu),
            python_listing(own, recording),
            interpreter_share=own.uses[IN_INTERPRETER] / own.cpu,
            lines=[self.python_report(line) for line in own.lines if line.share],
        )

    def _trusts(self, measurement: Measurement) -> bool:
        has_samples = (measurement.timing.reps or 0) >= _LEAST_SAMPLES
        return bool(has_samples and measurement.scores.peak_gflops and not self._doubt)


def _with_findings(measurement: Measurement, findings: list[Finding]) -> Measurement:
    if findings:
        measurement.findings = Findings(obstacle=findings[0].obstacle, gain=findings[0].gain)
    return measurement


def _shares(seconds: Mapping[str, float], whole: float) -> dict[str, float]:
    """The largest first."""
    return {name: x / whole for name, x in sorted(seconds.items(), key=lambda x: -x[1]) if x}
