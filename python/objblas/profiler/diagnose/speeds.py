"""How long this machine takes over each kind of instruction, from the recording's roofs."""

import math
from collections.abc import Mapping

from ...measure.roofs.capacities import Capacities
from ...measure.roofs.known import KnownRoofs
from ...measure.roofs.roof import Roof, roof_from
from ...model.levels import Level
from ..recording.contents import RecordedMachine


class Speeds:
    """In seconds on one core. What was not measured takes no time, and so explains none."""

    def __init__(self, machine: RecordedMachine, cpu: str) -> None:
        self.roofs = roofs_of(machine)
        self._topology = machine.topology
        self.vector_bytes = machine.vector_bytes
        # With -march=native, compilers use all of AVX-512's width on AMD, and half on Intel.
        self.native_bytes = self.vector_bytes if "AMD" in cpu else min(32, self.vector_bytes)

    def rate(self, probe: str) -> float:
        """The time from one independent instruction to the next."""
        found = self.roofs.rates([Roof(1, "fp64", None, probe)])
        return 1e-9 / next(iter(found.values())) if found else 0

    def latency(self, kind: str) -> float:
        # A square root takes at least as long as a division, and a gather as a load.
        probe = {"root": "divide", "gather": "load"}.get(kind, kind)
        return self.rate(f"{probe}_latency")

    @property
    def misprediction(self) -> float:
        """Half of the probe's branches are mispredicted."""
        return 2 * self.rate("random_branch")

    def capacity(self, level: Level) -> int:
        """Of L1 or L2, in bytes."""
        return min(self._topology.sizes(1 if level is Level.L1 else 2), default=0)

    def cycles(self, seconds: float) -> float:
        return seconds / (self.latency("integer") or math.inf)

    def arithmetic(self, counts: Mapping[tuple[str, int], float]) -> float:
        """`counts` are by kind and the vector's bytes. Adders may be units of their own."""
        lanes = self.vector_bytes // 8
        widest_fused = 2e-9 * lanes / self.roofs.peak("fp64", 1)
        widest_mixed = lanes * self.rate("unfused")
        adding = multiplying = either = 0.0
        # Where the widest vectors go through the units in two halves, narrower ones need not.
        for (kind, size), count in counts.items():
            share = size / self.vector_bytes
            either += count * max(self.rate("add_and_multiply"), share * widest_mixed)
            if kind == "add":
                adding += count * self.rate("add")
            else:
                multiplying += count * max(self.rate("multiply"), share * widest_fused)
        return max(adding, multiplying, either)

    def divider(self, kind: str, bits: int, size: int) -> float:
        probe = f"{kind}_fp{max(32, bits)}"
        widest = self.rate(f"{probe}_{self.vector_bytes}")
        return max(self.rate(probe), widest * size / self.vector_bytes)


def roofs_of(machine: RecordedMachine) -> KnownRoofs:
    found = [(*roof_from(entry), entry.get("doubt")) for entry in machine.roofs]
    return KnownRoofs(
        {roof: rate for roof, rate, _ in found},
        Capacities(machine.topology, machine.probe_memory),
        machine.allowed_threads,
        {roof: doubt for roof, _, doubt in found if doubt},
    )
