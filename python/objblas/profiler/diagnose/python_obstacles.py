"""Rules for what is in the way of a Python function."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from ...measure.scorer import Scorer
from ...model.levels import Level
from ...results.evidence import (
    BriefLine,
    Evidence,
    FreshArrays,
    InterpretedLines,
    InterpreterElsewhere,
    SerialBlas,
    SmallCalls,
    Temporaries,
)
from ...results.findings import Finding, Obstacle, RemedyName
from ...results.measurement import Measurement
from .. import thresholds
from ..analyse.python_parts import FAULTING, IN_INTERPRETER, PythonPart
from ..analyse.work import CountedWork
from .builds import Build
from .call_obstacles import lost_to_faults
from .speeds import Speeds

_CYCLES_A_LINE = 4  # once it is compiled, or is a step of a loop over whole arrays
_BYTES_A_FLOP = 16  # of a ufunc on whole arrays
_NEEDED_SWEEPS = 3  # of its arrays' size, to read the inputs and write the result
_USUAL_L2_BYTES = 2**20


class _Explanation(NamedTuple):
    cpu_seconds: float  # that the finding explains
    finding: Finding


@dataclass
class PythonDiagnosis:
    function: PythonPart
    measurement: Measurement
    speeds: Speeds
    cpus: int
    is_whole_program: bool  # or else it is one call of many

    def findings(self) -> list[Finding]:
        """The obstacle that explains the most comes first."""
        rules = (self._brief_lines, self._temporaries, self._page_faults, self._few_threads)
        explanations = sorted(
            filter(None, (rule() for rule in rules)), key=lambda x: -x.cpu_seconds
        )
        found = (each.finding for each in explanations)
        return [x for x in found if x.gain is None or x.gain >= thresholds.WORTHWHILE_GAIN]

    def _brief_lines(self) -> _Explanation | None:
        lines = list(filter(_is_brief, self.function.lines))
        cpu = sum(line.cpu for line in lines)
        if not self._is_large(cpu):
            return self._interpreter_elsewhere()
        first = lines[0]
        hottest = BriefLine(first.number or 0, first.executions, first.cpu / first.executions)
        executions = sum(line.executions for line in lines)
        needed = _CYCLES_A_LINE * self.speeds.latency("integer") * executions
        interpreting = sum(line.uses[IN_INTERPRETER] for line in lines)
        if interpreting > thresholds.INTERPRETED_LINES_SHARE * cpu:
            interpreted = InterpretedLines(self._share(interpreting), hottest)
            finding = self._finding(
                Obstacle.INTERPRETER, interpreted, RemedyName.WHOLE_ARRAYS, cpu - needed
            )
            return _Explanation(cpu, finding)
        flops = sum(line.part.work.flops.total() for line in lines if line.part.work)
        in_kernels = sum(line.in_kernels for line in lines)
        needed += min(in_kernels, self._seconds_at(Level.LLC, _BYTES_A_FLOP * flops))
        evidence = SmallCalls(self._share(in_kernels), hottest)
        finding = self._finding(
            Obstacle.SMALL_CALLS, evidence, RemedyName.STACK_CALLS, cpu - needed
        )
        return _Explanation(cpu, finding)

    def _interpreter_elsewhere(self) -> _Explanation | None:
        seconds = self.function.uses[IN_INTERPRETER]
        if seconds < thresholds.INTERPRETED_FUNCTION_SHARE * self.function.cpu:
            return None
        evidence = InterpreterElsewhere(self._share(seconds))
        return _Explanation(seconds, Finding(Obstacle.INTERPRETER, evidence))

    def _temporaries(self) -> _Explanation | None:
        l2_bytes = min(self.speeds.roofs.capacities.topology.sizes(2), default=_USUAL_L2_BYTES)
        lines = self._lines_with_fresh_arrays(l2_bytes)
        if not lines:
            return None
        work = sum((line.part.work for line in lines if line.part.work), CountedWork())
        traffic = {Level.LLC: work.bytes_llc, Level.DRAM: work.dram_read + work.dram_written}
        level = max(traffic, key=lambda x: self._seconds_at(x, traffic[x]))
        cpu = sum(line.cpu for line in lines)
        faulting = sum(line.uses[FAULTING] for line in lines)
        running = cpu - faulting
        moving = min(running, self._seconds_at(level, traffic[level]))
        if moving < thresholds.LARGE_SHARE * (self.function.cpu - self.function.uses[FAULTING]):
            return None
        largest = max(line.fresh_bytes / line.fresh_blocks for line in lines)
        needed_share = _NEEDED_SWEEPS * largest * lines[0].executions / (traffic[level] or 1)
        if needed_share > thresholds.NEEDED_TRAFFIC_SHARE:
            return None
        if sum(line.in_blas for line in lines) > thresholds.BLAS_SHARE * running:
            return None
        arrays = sum(line.fresh_blocks for line in lines)
        evidence = Temporaries(arrays, largest, level, traffic[level], self._share(moving))
        in_cache = max(running - moving, self._seconds_at(Level.L2, work.bytes_l2))
        saved = cpu - in_cache - needed_share * moving
        finding = self._finding(Obstacle.TEMPORARIES, evidence, RemedyName.SLICES, saved)
        # Arrays beyond the caches would be slow without their page faults too, so this comes first.
        return _Explanation(moving + faulting if level is Level.DRAM else moving, finding)

    def _page_faults(self) -> _Explanation | None:
        function = self.function
        seconds = function.uses[FAULTING]
        if not self._is_large(seconds) or not function.fresh_blocks:
            return None
        repeats = max((line.executions for line in self._lines_with_fresh_arrays(0)), default=1)
        are_made_once = repeats < 2 and self.is_whole_program
        evidence = FreshArrays(
            self._share(seconds), function.fresh_blocks, function.fresh_bytes, are_made_once
        )
        if are_made_once:
            return _Explanation(seconds, Finding(Obstacle.PAGE_FAULTS, evidence))
        saved = function.cpu * lost_to_faults(seconds / function.cpu)
        if self.is_whole_program:
            saved *= 1 - 1 / repeats
        finding = self._finding(Obstacle.PAGE_FAULTS, evidence, RemedyName.REUSE_ARRAYS, saved)
        return _Explanation(seconds, finding)

    def _few_threads(self) -> _Explanation | None:
        lines = filter(self._could_use_more_threads, self.function.lines or [self.function])
        seconds = sum(line.in_blas for line in lines)
        team = replace(self.measurement.configuration, threads=self.cpus)
        limit = Scorer(self.speeds.roofs).limit(replace(self.measurement, configuration=team))
        if not self._is_large(seconds) or not limit:
            return None
        threads = self.measurement.threads
        evidence = SerialBlas(self._share(seconds), threads, self.cpus)
        saved = seconds * (1 - threads / self.cpus)
        finding = self._finding(Obstacle.SERIAL, evidence, RemedyName.BLAS_THREADS, saved)
        up_to_the_roof = (self.measurement.timing.seconds or 0) / limit.seconds
        return _Explanation(seconds, finding._replace(gain=min(self._gain(saved), up_to_the_roof)))

    def _could_use_more_threads(self, line: PythonPart) -> bool:
        if not (line.part.work and line.part.times):
            return False
        flops_a_call = line.part.work.flops.total() / max(1, line.executions)
        is_large = flops_a_call > thresholds.LEAST_FLOPS_FOR_THREADS
        return is_large and line.part.times.threads < self.cpus

    def _lines_with_fresh_arrays(self, least_bytes: float) -> list[PythonPart]:
        return [x for x in self.function.lines if x.fresh_bytes > least_bytes * x.fresh_blocks]

    def _finding(
        self, obstacle: Obstacle, evidence: Evidence, name: RemedyName, saved: float
    ) -> Finding:
        return Finding(obstacle, evidence, Build().remedy(name), self._gain(saved))

    def _gain(self, saved_cpu_seconds: float) -> float:
        cpu = self.function.cpu
        return cpu / max(cpu - saved_cpu_seconds, cpu / thresholds.LARGEST_PYTHON_GAIN)

    def _is_large(self, cpu_seconds: float) -> bool:
        return cpu_seconds >= thresholds.LARGE_SHARE * self.function.cpu

    def _share(self, cpu_seconds: float) -> float:
        return min(1, cpu_seconds / self.function.cpu)

    def _seconds_at(self, level: Level, moved: float) -> float:
        """CPU seconds, at that level's roof."""
        bandwidth = Scorer(self.speeds.roofs).bandwidth(self.measurement, level)
        return self.measurement.threads * moved / bandwidth / 1e9 if bandwidth else 0


def _is_brief(line: PythonPart) -> bool:
    if line.executions < thresholds.MANY_EXECUTIONS:
        return False
    is_mostly_overhead = line.in_kernels < thresholds.KERNEL_SHARE * line.cpu
    return is_mostly_overhead and line.cpu / line.executions < thresholds.BRIEF_LINE_SECONDS
