"""The roofline itself: each level's ceiling, and the lowest of them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from .documents import FORMAT_VERSION
from .hardware import LEVELS, Roofs

_TIE = 1e-12  # a tie goes to compute, and rounding must not break one


def lowest_ceiling(peak: float, ceilings: Mapping[str, float | None]) -> tuple[str, float]:
    """The name and height of the roof that binds."""
    known = {name: height for name, height in ceilings.items() if height is not None}
    name = min(known, key=known.__getitem__, default="compute")
    if known.get(name, math.inf) >= peak * (1 - _TIE):
        return "compute", peak
    return name, known[name]


def crosses(intensity: float, balance: float) -> bool:
    return intensity >= balance * (1 - _TIE)


@dataclass(frozen=True)
class Level:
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


@dataclass(frozen=True)
class Analysis:
    """What binds a kernel. Everything but `achieved_tflops` is modelled."""

    title: str
    roofs: Roofs
    flops: float
    traffic: dict[str, float]  # bytes, by level
    seconds: float | None = None
    assumptions: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    advice: tuple[Advice, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)  # the further keys of `as_dict`

    def level(self, name: str) -> Level:
        moved, bandwidth = self.traffic.get(name), self.roofs.bandwidth_gbs.get(name)
        intensity = moved and self.flops / moved
        ceiling = intensity and bandwidth and intensity * bandwidth / 1e3
        return Level(name, moved, intensity, bandwidth, ceiling, self.roofs.balance(name))

    @property
    def bound(self) -> str | None:
        """compute, L1, LLC or memory; None if no level could be judged."""
        return self._lowest()[0]

    @property
    def attainable_tflops(self) -> float | None:
        return self._lowest()[1]

    @property
    def achieved_tflops(self) -> float | None:
        return self.seconds and self.flops / self.seconds / 1e12

    def as_dict(self) -> dict[str, Any]:
        achieved, attainable = self.achieved_tflops, self.attainable_tflops
        return {
            "format_version": FORMAT_VERSION,
            "flops": self.flops,
            "bytes_mem": self.traffic.get("memory"),
            "ai_mem": self.level("memory").intensity,
            "ai_llc": self.level("LLC").intensity,
            "ai_l1": self.level("L1").intensity,
            "peak_tflops": self.roofs.peak_tflops,
            "attainable_tflops": attainable,
            "achieved_tflops": achieved,
            "percent_of_roof": achieved and attainable and 100 * achieved / attainable,
            "bound": self.bound,
            **self.details,
            "levels": [asdict(self.level(name)) for name in LEVELS],
            "roof_sources": self.roofs.sources,
            "assumptions": list(self.assumptions),
            "warnings": list(self.warnings),
            "advice": [asdict(advice) for advice in self.advice],
        }

    def _lowest(self) -> tuple[str, float] | tuple[None, None]:
        ceilings = {name: self.level(name).ceiling_tflops for name in LEVELS}
        if not any(ceilings.values()):
            return None, None
        return lowest_ceiling(self.roofs.peak_tflops, ceilings)
