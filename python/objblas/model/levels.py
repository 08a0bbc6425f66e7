"""The levels of memory. A level's bytes are those that it serves to the level nearer the core."""

from __future__ import annotations

from enum import Enum


class Level(str, Enum):
    """From the core outwards. The LLC, the last-level cache, is a CPU's L3 and a GPU's L2.

    Each is also a string: the one that `bound` holds, and that keys the model's dictionaries.
    """

    L1 = "L1"
    L2 = "L2"
    LLC = "LLC"
    DRAM = "memory"

    __str__, __repr__ = str.__str__, str.__repr__

    @classmethod
    def _missing_(cls, value: object) -> Level | None:
        """Files spell a level in any of its three ways, and in any letter case."""
        spelled = str(value).upper()
        return next((x for x in cls if spelled in (x.upper(), x.name, x.cpu_name)), None)

    @property
    def cpu_name(self) -> str:
        return "L3" if self is Level.LLC else self.name

    def column(self, pattern: str) -> str:
        """This level's column: "bytes{}" gives bytes_l1. DRAM's has no suffix."""
        return pattern.format("" if self is Level.DRAM else f"_{self.lower()}")


GPU_LEVELS = (Level.L1, Level.LLC, Level.DRAM)  # those that the calculator models
CPU_CACHES = {1: Level.L1, 2: Level.L2, 3: Level.LLC}  # by the number that the system gives each
