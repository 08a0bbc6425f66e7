"""A region's measured time beside the least that each resource allows."""

import re
from dataclasses import replace

from ...measure.scorer import Scorer
from ...results.evidence import Evidence, Resource
from ...results.findings import Finding, Obstacle, RemedyName, Target
from ...results.measurement import Measurement
from .. import thresholds
from ..analyse.nests.accesses import accesses_of
from ..analyse.nests.nest import NestLevel, Nests
from ..analyse.regions import Region
from .builds import build_of
from .limits import Demands, demands_of, least_seconds
from .remedies import HAVE_A_GAIN, REWRITE_ARITHMETIC, Option
from .speeds import Speeds
from .traits import LoopTraits

_MATH = re.compile(
    r"(__)?(c?(exp|log|pow|sqrt|a?(sin|cos|tan)h?)|cbrt|sincos|erfc?|[lt]gamma|hypot|fmod)"
    r"(2|10|m1|1p)?[fl]?(_finite| \(vector\))?"
)
_IN_THE_CORE = (Resource.ARITHMETIC, Resource.ISSUE, Resource.LOADS_AND_STORES, Resource.L1)
BEYOND_L1 = (Resource.L2, Resource.L3, Resource.DRAM)
_ROOFS = (Resource.L1, *BEYOND_L1)
_SHARED_ROOFS = (Resource.L3, Resource.DRAM)
_NO_TARGET = Target()
_LEAST_SHOWN = 0.005  # a share that rounds to 1%


class Diagnosis:
    def __init__(
        self,
        region: Region,
        measurement: Measurement,
        traits: LoopTraits,
        speeds: Speeds,
        nests: Nests,
    ) -> None:
        self.region = region
        self.measurement = measurement
        self.traits = traits
        self.speeds = speeds
        self.nests = nests
        self.recording = nests.index.recording
        self.levels = nests.levels_of(region)
        self.loop = self.levels[0] if region.loop and self.levels else None
        self.accesses = accesses_of(region, self.levels, nests)
        self.build = build_of(region, self.recording)
        self.seconds = measurement.timing.seconds or 0
        self.threads = min(measurement.threads, speeds.roofs.allowed_threads)
        self.math_calls = {name: x for name, x in region.calls.items() if _MATH.fullmatch(name)}
        elsewhere = region.faulting + region.in_system_calls + sum(self.math_calls.values())
        # What an evenly loaded team would need for the region's own instructions.
        self.own_seconds = max(1e-9, region.cpu - elsewhere) / self.threads
        self.demands = demands_of(region, traits, measurement.counts)
        chain_share = self.demands.chain_seconds / self.threads / self.own_seconds
        if chain_share > thresholds.OVERLAPPED_CHAIN_SHARE:
            self.demands = replace(self.demands, chain_seconds=0)
        self.limits = self.limits_of(self.demands)
        self.binding = max(self.limits, key=self.limits.__getitem__)
        self.explained_share = self.limits[self.binding] / self.own_seconds

    @property
    def is_explained(self) -> bool:
        """Whether the binding limit needs enough of the time to be the obstacle."""
        traits = self.traits
        is_irregular = traits.has_branches or traits.has_calls or traits.is_indirect or traits.waste
        is_plain = traits.is_innermost and not (is_irregular or traits.starts_overlap)
        if is_plain and self.binding in _IN_THE_CORE:
            return self.explained_share >= thresholds.EXPLAINING_SHARE_IF_PLAIN
        return self.explained_share >= thresholds.EXPLAINING_SHARE

    @property
    def is_conclusive(self) -> bool:
        return self.explained_share >= thresholds.CONCLUSIVE_SHARE

    @property
    def outer_loop(self) -> NestLevel | None:
        """The next one out, if it is in the same function."""
        is_nested = self.loop and self.loop.outermost_version.parent
        return self.levels[1] if is_nested else None

    @property
    def traffic_share(self) -> float:
        """Of its own time, which its traffic beyond L1 needs."""
        return max(self.limits.get(level, 0) for level in BEYOND_L1) / self.own_seconds

    def is_held_by(self, *resources: Resource) -> bool:
        return self.is_explained and self.binding in resources

    def limits_of(self, demands: Demands, threads: int | None = None) -> dict[Resource, float]:
        threads = threads or self.threads
        team = replace(self.measurement.configuration, threads=threads)
        measurement = replace(self.measurement, configuration=team)
        scorer = Scorer(self.speeds.roofs)
        bandwidths = {level: scorer.bandwidth(measurement, level) for level in demands.traffic}
        return least_seconds(demands, self.speeds, bandwidths, threads)

    def gain_with(self, demands: Demands, explains_all: bool = False) -> float:
        """Up to the next limit. The region is taken to stay as far from that as it is from this
        one, unless the obstacle `explains_all` of that distance."""
        limits = self.limits_of(demands)
        seconds = max(limits.values()) / (1 if explains_all else self.explained_share)
        if self.binding not in _SHARED_ROOFS:
            shared = max(limits.get(roof, 0) for roof in _SHARED_ROOFS)
            seconds = max(seconds, shared / thresholds.USUAL_SHARE_OF_A_SHARED_ROOF)
        saved = (self.own_seconds - seconds) * self.threads
        cpu = self.region.cpu
        return cpu / max(cpu - saved, cpu / thresholds.LARGEST_GAIN)

    def finding(
        self,
        obstacle: Obstacle,
        evidence: Evidence,
        name: RemedyName | None = None,
        gain: float | None = None,
        target: Target = _NO_TARGET,
        share: float | None = None,
    ) -> Finding:
        """`share` is what the obstacle explains, where that is not the binding limit's share.

        If this build cannot take the remedy, it has no gain either."""
        share = min(1, self.share(self.binding) if share is None else share)
        remedy = self.build.remedy(name) if name else None
        if not remedy:
            return Finding(obstacle, evidence, share=share)
        if gain is not None and gain < thresholds.WORTHWHILE_GAIN:
            return Finding(obstacle, evidence, is_next_limit_close=True, share=share)
        reductions = target.independence.reductions if target.independence else []
        reductions += target.vector_loop.independence.reductions if target.vector_loop else []
        changes_rounding = remedy.changes_rounding or any(x.is_floating for x in reductions)
        remedy = remedy._replace(
            target=target,
            changes_rounding=changes_rounding,
            may_change_rounding=self._may_change_rounding(remedy.name),
        )
        return Finding(
            obstacle, evidence, remedy, gain if name in HAVE_A_GAIN else None, share=share
        )

    def _may_change_rounding(self, name: RemedyName) -> bool:
        kinds = {kind for (kind, _), count in self.demands.arithmetic.items() if count}
        if name is RemedyName.MORE_THREADS:  # the program may sum in another order then
            return bool(kinds)
        can_fuse = self.build.has(Option.THIS_CPU)
        return name in REWRITE_ARITHMETIC and can_fuse and not kinds.isdisjoint(("multiply", "fma"))

    def share(self, resource: Resource) -> float:
        """Of the region's elapsed time. For a roof, that is the table's "% of roof".

        The core's limits are modelled, and are never shown above what was measured."""
        share = self.limits.get(resource, 0) / self.seconds
        return share if resource in _ROOFS else min(1, share)

    def time_shares(self) -> dict[str, float]:
        """What each limit needs of the region's time, and what its other uses take; most first."""
        region = self.region
        shares = {str(resource): self.share(resource) for resource in self.limits}
        shares["math calls"] = sum(self.math_calls.values()) / region.cpu
        shares["page faults"] = region.faulting / region.cpu
        shares["system calls"] = region.in_system_calls / region.cpu
        order = sorted(shares, key=lambda name: -shares[name])
        return {name: shares[name] for name in order if shares[name] >= _LEAST_SHOWN}
