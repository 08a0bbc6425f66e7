"""The lesser ceilings that explain why a function runs under the roofline."""

from dataclasses import dataclass
from itertools import chain

from ...kernels.extension import active_isa
from ...measure.roofs.measured import MeasuredRoofs
from ...measure.roofs.roof import Roof, bandwidth_roofs
from ...model.levels import Level


@dataclass
class Ceilings:
    roofs: MeasuredRoofs
    threads: int

    def __post_init__(self) -> None:
        self.threads = min(self.threads, self.roofs.host.allowed_threads)

    def prepare(self) -> None:
        """Measure all that scores and advice will need in one go, which is quicker."""
        forms = [Roof(self.threads, "fp64", None, form) for form in ("", "scalar", "unfused")]
        levels = (bandwidth_roofs(level, self.threads, ("read", "update")) for level in Level)
        others = Roof(self.threads, "fp32"), Roof(self.threads, "", Level.L1, "triad")
        self.roofs.rates(chain(forms, others, *levels))

    def issue_seconds(self, fused: int, unfused: int = 0) -> float:
        """The least time in which so many floating-point instructions can start, at any width."""
        scalar, vector = (self.roofs.peak("fp64", self.threads, x) for x in ("scalar", "unfused"))
        return (2 * fused / scalar + active_isa().vector_bytes // 8 * unfused / vector) / 1e9

    def memory_reads(self) -> float | None:
        """The most that any probe read from DRAM: two of `update`'s three numbers are reads."""
        read, update = (
            self.roofs.bandwidth(Level.DRAM, self.threads, [x]) for x in ("read", "update")
        )
        return read and update and max(read, 2 * update / 3)

    def last_cache_reads(self) -> float | None:
        return self.roofs.bandwidth(Level.LLC, self.threads, ["read"])
