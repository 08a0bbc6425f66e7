"""A region's measured time beside the least that each resource allows."""

import re
from dataclasses import replace

from ...measure.scorer import Scorer
from ...results.measurement import Measurement
from .builds import build_of
from .limits import ARITHMETIC, ISSUE, Demands, demands_of, least_seconds
from .regions import Region
from .speeds import Speeds
from .traits import LoopTraits

WORTH_SAYING = 1.15  # a gain
_EXPLAINS = 0.4  # of the time, for a limit to be taken as the obstacle
# A loop with no branch and no scattered access has little else to wait for. But its core may be
# shared with another hardware thread, which can halve its rate.
_EXPLAINS_A_PLAIN_LOOP = 0.25
_MATH = re.compile(
    r"(_ZGV\w+?_|__)?(c?(exp|log|pow|sqrt|a?(sin|cos|tan)h?)|cbrt|sincos|erfc?|[lt]gamma|hypot|fmod)"
    r"(2|10|m1|1p)?[fl]?(_finite)?"
)
_OVERLAPPED = 1.25  # a chain that would take this much more than the time cannot be the whole story


class Diagnosis:
    def __init__(
        self, region: Region, measurement: Measurement, traits: LoopTraits, speeds: Speeds
    ) -> None:
        self.region, self.measurement, self.traits, self.speeds = (
            region,
            measurement,
            traits,
            speeds,
        )
        self.build, self.seconds = build_of(region), measurement.timing.seconds or 0
        self.threads = min(measurement.threads, speeds.roofs.allowed_threads)
        self.math_calls = {name: x for name, x in region.calls.items() if _MATH.fullmatch(name)}
        elsewhere = region.faulting + region.in_system_calls + sum(self.math_calls.values())
        # What an evenly loaded team would need for the region's own instructions.
        self.own_seconds = max(1e-9, region.cpu - elsewhere) / self.threads
        self.demands = demands_of(region, traits, measurement.counts)
        if self.demands.chain_seconds / self.threads > _OVERLAPPED * self.own_seconds:
            self.demands = replace(self.demands, chain_seconds=0)  # successive starts overlap
        self.limits = self.limits_of(self.demands)
        self.binding = max(self.limits, key=self.limits.__getitem__)
        self.explained = self.limits[self.binding] / self.own_seconds

    @property
    def is_explained(self) -> bool:
        traits = self.traits
        is_irregular = traits.has_branches or traits.has_calls or traits.is_indirect or traits.waste
        is_plain = traits.is_innermost and not (is_irregular or traits.starts_overlap)
        is_in_core = self.binding in (ARITHMETIC, ISSUE, "L1")
        return self.explained >= (_EXPLAINS_A_PLAIN_LOOP if is_plain and is_in_core else _EXPLAINS)

    def limits_of(self, demands: Demands, threads: int | None = None) -> dict[str, float]:
        threads = threads or self.threads
        team = replace(
            self.measurement, configuration=replace(self.measurement.configuration, threads=threads)
        )
        scorer = Scorer(self.speeds.roofs)
        bandwidths = {level: scorer.bandwidth(team, level) for level in demands.traffic}
        return least_seconds(demands, self.speeds, bandwidths, threads)

    def gain_with(self, demands: Demands, explains_all: bool = False) -> float:
        """Up to the next limit. The region is taken to stay as far from that as it is from this
        one, unless the obstacle `explains_all` of that distance."""
        following = max(self.limits_of(demands).values())
        return self.gain_of_own(following / (1 if explains_all else self.explained))

    def gain_of_own(self, seconds: float) -> float:
        """If its own instructions took so long."""
        return self.gain_of_saving((self.own_seconds - seconds) * self.threads)

    def gain_of_saving(self, cpu_seconds: float) -> float:
        return self.region.cpu / max(self.region.cpu - cpu_seconds, self.region.cpu / 100)

    def share(self, resource: str) -> float:
        """Of the time of its own instructions. A limit is never shown above what was measured."""
        return min(1, self.limits.get(resource, 0) / self.own_seconds)

    def time_shares(self) -> dict[str, float]:
        """Each limit, and each other use of time, as a share of the region's whole time."""
        own = self.own_seconds * self.threads / self.region.cpu
        found = {name: self.share(name) * own for name in self.limits}
        found["math calls"] = sum(self.math_calls.values()) / self.region.cpu
        found["page faults"] = self.region.faulting / self.region.cpu
        found["system calls"] = self.region.in_system_calls / self.region.cpu
        return dict(sorted(((x, n) for x, n in found.items() if n >= 0.005), key=lambda x: -x[1]))
