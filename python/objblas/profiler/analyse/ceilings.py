"""The lesser ceilings that explain why a function runs under the roofline."""

from dataclasses import dataclass

from ...measure.roofs.known import KnownRoofs
from ...measure.roofs.roof import Roof
from ...model.levels import Level


@dataclass
class Ceilings:
    roofs: KnownRoofs
    threads: int
    vector_bytes: int

    def __post_init__(self) -> None:
        self.threads = min(self.threads, self.roofs.allowed_threads)

    @property
    def are_known(self) -> bool:
        return bool(self.roofs.rates([Roof(self.threads, "fp64", None, "scalar")]))

    def issue_seconds(self, fused: int, unfused: int = 0) -> float:
        """The least time in which so many floating-point instructions can start, at any width."""
        scalar, vector = (self.roofs.peak("fp64", self.threads, x) for x in ("scalar", "unfused"))
        return (2 * fused / scalar + self.vector_bytes // 8 * unfused / vector) / 1e9

    def memory_reads(self) -> float | None:
        """The most that any probe read from DRAM: two of `update`'s three numbers are reads."""
        read, update = (
            self.roofs.bandwidth(Level.DRAM, self.threads, [x]) for x in ("read", "update")
        )
        return read and update and max(read, 2 * update / 3)

    def last_cache_reads(self) -> float | None:
        return self.roofs.bandwidth(Level.LLC, self.threads, ["read"])
