"""What binds one kernel: each level's ceiling, the lowest of them, and the advice."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, field
from typing import Any

from ..base.documents import VERSIONS
from .expected.estimates import Expected
from .hardware import Roofs
from .levels import GPU_LEVELS, Level
from .roofline import Limit, lowest_roof


@dataclass(frozen=True)
class LevelCeiling:
    name: str
    bytes: float | None
    intensity: float | None
    bandwidth_gbs: float | None
    ceiling_tflops: float | None  # None: not judged
    balance: float | None


@dataclass(frozen=True)
class Advice:
    level: str
    control: str
    change: str
    cost: str
    counter: str
    # The arguments that make the change. Empty if no change of them can lift this level.
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Analysis:
    """What binds a kernel. Everything but `achieved_tflops` is modelled."""

    title: str
    roofs: Roofs
    flops: float
    traffic: dict[Level, float]  # in bytes
    seconds: float | None = None
    assumptions: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    advice: tuple[Advice, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)  # the further keys of `as_dict`
    remarks: tuple[str, ...] = ()
    expected: Expected | None = None

    def __post_init__(self) -> None:
        figures = {
            "the achieved rate": self.achieved_tflops,
            "the peak": 1e3 * self.roofs.peak_tflops,
        }
        figures["the share of the roof"] = self._limit().percent(self.seconds)
        for level in map(self.level, GPU_LEVELS):
            figures[f"the intensity at {level.name}"] = level.intensity
            figures[f"the ceiling of {level.name}"] = level.ceiling_tflops
            figures[f"the balance point of {level.name}"] = level.balance
        for name, figure in figures.items():
            if figure is not None and not 0 < figure < math.inf:
                raise ValueError(f"{name} comes out as {figure}; check the units of what was given")

    def level(self, name: str) -> LevelCeiling:
        level = Level(name)
        moved, bandwidth = self.traffic.get(level), self.roofs.bandwidth_gbs.get(level)
        intensity = moved and self.flops / moved
        ceiling = intensity and bandwidth and intensity * bandwidth / 1e3
        return LevelCeiling(
            level.value, moved, intensity, bandwidth, ceiling, self.roofs.balance(name)
        )

    @property
    def bound(self) -> str | None:
        """compute, L1, LLC or memory; None if no level could be judged."""
        bound = self._limit().bound
        return bound and str(bound)

    @property
    def attainable_tflops(self) -> float | None:
        bound, gflops, _ = self._limit()
        return self.roofs.peak_tflops if bound == "compute" else gflops and gflops / 1e3

    @property
    def predicted_seconds(self) -> float | None:
        """The least time that the roofs allow."""
        return self._limit().seconds or None

    @property
    def warm_seconds(self) -> float | None:
        """The least time if the operands are in the LLC already. None unless they fit it, and DRAM
        is what binds."""
        moved = self.traffic.get(Level.DRAM)
        if self.bound != Level.DRAM or not (moved and moved <= (self.roofs.llc_bytes or 0)):
            return None
        traffic = {**self.traffic, Level.LLC: self.traffic.get(Level.LLC, moved), Level.DRAM: 0}
        limit = lowest_roof(
            self.flops, 1e3 * self.roofs.peak_tflops, traffic, self.roofs.bandwidth_gbs
        )
        return limit.seconds if limit else None

    @property
    def expected_seconds(self) -> float | None:
        """What a tuned library takes. None where the preset has no basis for that."""
        return self.expected.seconds if self.expected else None

    @property
    def expected_range(self) -> tuple[float, float] | None:
        """It holds four in five measured cases."""
        return (self.expected.low, self.expected.high) if self.expected else None

    @property
    def achieved_tflops(self) -> float | None:
        return self.seconds and self.flops / self.seconds / 1e12

    def as_dict(self) -> dict[str, Any]:
        return {
            "format_version": VERSIONS["model"],
            "flops": self.flops,
            "bytes_mem": self.traffic.get(Level.DRAM),
            "ai_mem": self.level(Level.DRAM).intensity,
            "ai_llc": self.level(Level.LLC).intensity,
            "ai_l1": self.level(Level.L1).intensity,
            "peak_tflops": self.roofs.peak_tflops,
            "attainable_tflops": self.attainable_tflops,
            "predicted_seconds": self.predicted_seconds,
            "warm_seconds": self.warm_seconds,
            "expected_seconds": self.expected_seconds,
            "expected_range": self.expected_range and list(self.expected_range),
            "expected_causes": self.expected and self.expected.causes,
            "achieved_tflops": self.achieved_tflops,
            "percent_of_roof": self._limit().percent(self.seconds) or None,
            "bound": self.bound,
            **self.details,
            "levels": [asdict(self.level(name)) for name in GPU_LEVELS],
            "roof_sources": self.roofs.sources,
            "remarks": list(self.remarks),
            "assumptions": list(self.assumptions),
            "warnings": [*self.warnings, *filter(None, [self.roofs.doubt])],
            "advice": [asdict(advice) for advice in self.advice],
        }

    def _limit(self) -> Limit:
        traffic = {level: self.traffic.get(level) for level in GPU_LEVELS}
        peak, bandwidths = 1e3 * self.roofs.peak_tflops, self.roofs.bandwidth_gbs
        return lowest_roof(self.flops, peak, traffic, bandwidths) or Limit(None, None, 0)
