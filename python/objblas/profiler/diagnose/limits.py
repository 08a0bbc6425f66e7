"""The least time that each resource allows a region, as it is or as it might be."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ...model.levels import Level
from ...results.evidence import Resource
from ...results.parts import WorkCounts
from ...results.scores import by_level
from ..analyse.regions import Region
from ..binary.operation import Operation
from .speeds import Speeds
from .traits import LoopTraits

_ARITHMETIC_KINDS = ("add", "multiply", "fma")


@dataclass
class Demands:
    """What a region asks of the machine, over all its threads."""

    traffic: dict[Level, float]
    # Instructions, by their kind and the vector's bytes.
    arithmetic: dict[tuple[str, int], float] = field(default_factory=lambda: defaultdict(float))
    # Instructions, by their kind, a lane's bits and the vector's bytes.
    divisions: dict[tuple[str, int, int], float] = field(default_factory=lambda: defaultdict(float))
    loads: float = 0
    stores: float = 0
    gathered: float = 0  # elements
    instructions: float = 0
    chain_seconds: float = 0

    def add(self, operation: Operation, times: int) -> None:
        work = operation.work
        size = work.bits * work.lanes // 8
        if operation.flow != "branch":  # which goes through the CPU with the comparison before it
            self.instructions += times
        if operation.kind in _ARITHMETIC_KINDS:
            self.arithmetic[operation.kind, size] += times
        elif work.divides:
            self.divisions[operation.kind, work.bits, size] += times
        if operation.memory and operation.kind == "gather":
            self.gathered += times * work.bytes // operation.memory.size
        elif operation.memory:
            self.loads += times * operation.memory.reads
            self.stores += times * operation.memory.writes

    def widened(self, size: int, factor: float) -> "Demands":
        """With `factor` times fewer instructions, on vectors of `size` bytes."""
        wider = Demands(
            self.traffic,
            loads=self.loads / factor,
            stores=self.stores / factor,
            gathered=self.gathered,
            instructions=self.instructions / factor,
            chain_seconds=self.chain_seconds / factor,
        )
        for (kind, _), count in self.arithmetic.items():
            wider.arithmetic[kind, size] += count / factor
        for (kind, bits, _), count in self.divisions.items():
            wider.divisions[kind, bits, size] += count / factor
        return wider

    def fused(self) -> "Demands":
        """With each multiplication joined to an addition, as far as there are both."""
        fused = replace(self, arithmetic=defaultdict(float, self.arithmetic))
        for size in {size for _, size in self.arithmetic}:
            pairs = min(fused.arithmetic["add", size], fused.arithmetic["multiply", size])
            fused.arithmetic["add", size] -= pairs
            fused.arithmetic["multiply", size] -= pairs
            fused.arithmetic["fma", size] += pairs
            fused.instructions -= pairs
        return fused

    def with_reciprocals(self, share: float) -> "Demands":
        """With a multiplication in place of that share of the divisions."""
        arithmetic = defaultdict(float, self.arithmetic)
        for (_, _, size), count in self.divisions.items():
            arithmetic["multiply", size] += share * count
        divisions = {kind: (1 - share) * count for kind, count in self.divisions.items()}
        return replace(self, arithmetic=arithmetic, divisions=divisions)

    def without_gathers(self) -> "Demands":
        """Each element then takes a load of its index, one of itself, and a move into a vector."""
        loads = self.loads + 2 * self.gathered
        instructions = self.instructions + 3 * self.gathered
        return replace(self, gathered=0, loads=loads, instructions=instructions)


def demands_of(region: Region, traits: LoopTraits, counts: WorkCounts) -> Demands:
    demands = Demands(by_level(counts, "bytes{}"))
    for piece in region.pieces.values():
        for operation, executed in piece.executed:
            demands.add(operation, executed.times)
    if traits.chain and not traits.starts_overlap:
        demands.chain_seconds = traits.chain.seconds * traits.iterations
    return demands


def least_seconds(
    demands: Demands, speeds: Speeds, bandwidths: Mapping[Level, float | None], threads: int
) -> dict[Resource, float]:
    """`bandwidths` are those of the whole team, in GB/s."""
    on_one_core = {
        Resource.ARITHMETIC: speeds.arithmetic(demands.arithmetic),
        Resource.DIVIDER: sum(speeds.divider(*kind) * n for kind, n in demands.divisions.items()),
        Resource.CHAIN: demands.chain_seconds,
        Resource.GATHERS: demands.gathered * speeds.rate("gather_32"),
        Resource.ISSUE: demands.instructions * speeds.rate("any"),
        Resource.LOADS_AND_STORES: max(
            demands.loads * speeds.rate("load"), demands.stores * speeds.rate("store")
        ),
    }
    found = {resource: seconds / threads for resource, seconds in on_one_core.items()}
    for level, moved in demands.traffic.items():
        if bandwidth := bandwidths.get(level):
            found[Resource(level.cpu_name)] = moved / bandwidth / 1e9
    return found
