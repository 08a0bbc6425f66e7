"""The least time that each resource allows a region, as it is or as it might be."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...model.levels import Level
from ...results.parts import WorkCounts
from ...results.scores import by_level
from .regions import Region
from .speeds import Speeds
from .traits import LoopTraits

ARITHMETIC, DIVIDER, CHAIN, GATHERS, ISSUE = (
    "arithmetic",
    "divider",
    "dependency chain",
    "gathers",
    "instruction issue",
)
_ARITHMETIC_KINDS = ("add", "multiply", "fma")


@dataclass(frozen=True)
class Demands:
    """What a region asks of the machine, over all its threads."""

    arithmetic: dict[tuple[str, int], float]  # instructions, by kind and the vector's bytes
    divisions: dict[tuple[str, int, int], float]  # by kind, a lane's bits and the vector's bytes
    loads: float
    stores: float
    gathered: float  # elements
    instructions: float
    chain_seconds: float
    traffic: dict[Level, float]

    def widened(self, size: int, factor: float) -> "Demands":
        """With `factor` times fewer instructions, on vectors of `size` bytes."""
        arithmetic, divisions = defaultdict[Any, float](float), defaultdict[Any, float](float)
        for (kind, _), count in self.arithmetic.items():
            arithmetic[kind, size] += count / factor
        for (kind, bits, _), count in self.divisions.items():
            divisions[kind, bits, size] += count / factor
        fewer = (
            self.loads,
            self.stores,
            self.gathered * factor,
            self.instructions,
            self.chain_seconds,
        )
        loads, stores, gathered, instructions, chain = (count / factor for count in fewer)
        return Demands(
            arithmetic, divisions, loads, stores, gathered, instructions, chain, self.traffic
        )

    def fused(self) -> "Demands":
        """With each multiplication joined to an addition, as far as there are both."""
        counts, saved = defaultdict(float, self.arithmetic), 0.0
        for size in {size for _, size in self.arithmetic}:
            pairs = min(counts["add", size], counts["multiply", size])
            for kind, change in (("add", -pairs), ("multiply", -pairs), ("fma", pairs)):
                counts[kind, size] += change
            saved += pairs
        return replace(self, arithmetic=counts, instructions=self.instructions - saved)


def demands_of(region: Region, traits: LoopTraits, counts: WorkCounts) -> Demands:
    arithmetic, divisions = defaultdict[Any, float](float), defaultdict[Any, float](float)
    loads = stores = gathered = instructions = 0.0
    for operation, executed in (x for piece in region.pieces.values() for x in piece.executed):
        work, times = operation.work, executed.times
        # A comparison and the branch after it go through the CPU as one.
        instructions += 0 if operation.flow == "branch" else times
        if operation.kind in _ARITHMETIC_KINDS:
            arithmetic[operation.kind, work.bits * work.lanes // 8] += times
        elif work.divides:
            divisions[operation.kind, work.bits, work.bits * work.lanes // 8] += times
        if use := operation.memory:
            if operation.kind == "gather":
                gathered += times * work.bytes // use.size
            else:
                loads, stores = loads + times * use.reads, stores + times * use.writes
    chain = (
        traits.chain.seconds * traits.iterations
        if traits.chain and not traits.starts_overlap
        else 0
    )
    traffic = by_level(counts, "bytes{}")
    return Demands(arithmetic, divisions, loads, stores, gathered, instructions, chain, traffic)


def least_seconds(
    demands: Demands, speeds: Speeds, bandwidths: Mapping[Level, float | None], threads: int
) -> dict[str, float]:
    """By the resource's name. `bandwidths` are those of the whole team, in GB/s."""
    on_a_core = {
        ARITHMETIC: speeds.arithmetic(demands.arithmetic),
        DIVIDER: sum(speeds.divider(*kind) * count for kind, count in demands.divisions.items()),
        CHAIN: demands.chain_seconds,
        GATHERS: demands.gathered * speeds.rate("gather_32"),
        ISSUE: demands.instructions * speeds.rate("any"),
        "L1": max(demands.loads * speeds.rate("load"), demands.stores * speeds.rate("store")),
    }
    found = {name: seconds / threads for name, seconds in on_a_core.items()}
    for level, moved in demands.traffic.items():
        if bandwidth := bandwidths.get(level):
            found[level.cpu_name] = max(found.get(level.cpu_name, 0), moved / bandwidth / 1e9)
    return found
