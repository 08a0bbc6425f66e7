"""What the rules for a Python function have in common."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ...measure.scorer import Scorer
from ...model.levels import Level
from ...results.evidence import Evidence
from ...results.findings import Finding, Obstacle, RemedyName, Target
from ...results.measurement import Measurement
from .. import thresholds
from ..analyse.python_parts import PythonPart
from ..analyse.python_source import PythonSource
from ..recording.contents import Recording
from .builds import Build
from .speeds import Speeds


class Explanation(NamedTuple):
    cpu_seconds: float  # that the finding explains
    finding: Finding


@dataclass
class PythonDiagnosis:
    function: PythonPart
    all_functions: Sequence[PythonPart]
    recording: Recording
    measurement: Measurement
    speeds: Speeds
    cpus: int

    @cached_property
    def source(self) -> PythonSource:
        return PythonSource(self.function.function, self.recording)

    @property
    def is_whole_program(self) -> bool:
        """Or else it is one call of many."""
        return self.recording.samples.calls == 1

    def statements(self) -> dict[ast.stmt, list[PythonPart]]:
        """Those of its lines, the hottest first."""
        found: dict[ast.stmt, list[PythonPart]] = {}
        for line in self.function.lines:
            if statement := self.source.statement_at(line.number or 0):
                found.setdefault(statement, []).append(line)
        return dict(sorted(found.items(), key=lambda pair: -sum(x.cpu for x in pair[1])))

    def finding(
        self,
        obstacle: Obstacle,
        evidence: Evidence,
        name: RemedyName,
        saved: float,
        target: Target = Target(),
        has_gain: bool = True,
    ) -> Finding:
        """`saved` is in CPU seconds. Without a gain, it is only what is at stake."""
        remedy = Build().remedy(name)
        return Finding(
            obstacle,
            evidence,
            remedy and remedy._replace(target=target),
            self.gain(saved) if has_gain else None,
            share=self.share(saved),
        )

    def gain(self, saved_cpu_seconds: float) -> float:
        cpu = self.function.cpu
        return cpu / max(cpu - saved_cpu_seconds, cpu / thresholds.LARGEST_PYTHON_GAIN)

    def is_large(self, cpu_seconds: float) -> bool:
        return cpu_seconds >= thresholds.LARGE_SHARE * self.function.cpu

    def share(self, cpu_seconds: float) -> float:
        return min(1, cpu_seconds / self.function.cpu)

    def seconds_at(self, level: Level, moved: float) -> float:
        """CPU seconds, at that level's roof."""
        bandwidth = Scorer(self.speeds.roofs).bandwidth(self.measurement, level)
        return self.measurement.threads * moved / bandwidth / 1e9 if bandwidth else 0

    def seconds_of_calls(self, calls: float) -> float:
        """What NumPy takes to start so many operations, apart from their work."""
        return calls * thresholds.CYCLES_A_NUMPY_CALL * self.speeds.latency("integer")
