"""Which parts of a program fail to scale, from two runs on different numbers of CPUs."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..profile import ProgramProfile, RegionReport
from .loops import LoopChange

_POOR_EFFICIENCY = 0.8
_LOSS_THAT_MATTERS = 0.02  # of the larger run


class PoorScaler(NamedTuple):
    """Its times are elapsed, and the mean over the ranks."""

    region: RegionReport  # of the larger run
    small_seconds: float
    large_seconds: float
    ideal_seconds: float

    @property
    def lost_seconds(self) -> float:
        return self.large_seconds - self.ideal_seconds

    @property
    def efficiency(self) -> float:
        return self.ideal_seconds / self.large_seconds


class Scaling(NamedTuple):
    small: ProgramProfile
    large: ProgramProfile
    is_weak: bool  # the work grew with the CPUs
    efficiency: float
    poor_scalers: list[PoorScaler]  # the one that loses most comes first

    def as_dict(self) -> dict[str, Any]:
        parts = [
            {
                "kernel": each.region.row.kernel,
                "location": each.region.row.location,
                "efficiency": each.efficiency,
                "lost_seconds": each.lost_seconds,
            }
            for each in self.poor_scalers
        ]
        return {"weak": self.is_weak, "efficiency": self.efficiency, "not_scaling": parts}


def scaling_of(
    changes: Sequence[LoopChange], before: ProgramProfile, after: ProgramProfile
) -> Scaling | None:
    if before.cpus_used == after.cpus_used:
        return None
    has_grown = after.cpus_used > before.cpus_used
    small, large = (before, after) if has_grown else (after, before)
    growth = large.cpus_used / small.cpus_used
    is_weak = bool(small.flops) and large.flops / small.flops > math.sqrt(growth)
    ideal = 1 if is_weak else 1 / growth
    poor = []
    for change in changes:
        in_small, in_large = change if has_grown else reversed(change)
        if not in_large:
            continue
        seconds = in_small.share * small.seconds if in_small else 0
        each = PoorScaler(in_large, seconds, in_large.share * large.seconds, ideal * seconds)
        if each.lost_seconds < _LOSS_THAT_MATTERS * large.seconds:
            continue
        # A loop that only the larger run has is new code, and not a loss. A wait or a call is one.
        is_comparable = in_small or not in_large.is_loop
        if is_comparable and each.efficiency < _POOR_EFFICIENCY / (1 + change.noise / 2):
            poor.append(each)
    poor.sort(key=lambda each: -each.lost_seconds)
    return Scaling(small, large, is_weak, ideal * small.seconds / large.seconds, poor)
