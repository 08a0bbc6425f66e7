"""What to change at each level, what it costs, and the counter that would confirm it."""

from __future__ import annotations

from typing import Any

from .analysis import Advice
from .hardware import Roofs
from .levels import Level

_CONTROL = {Level.L1: "subgroup tile", Level.LLC: "block tile", Level.DRAM: "operator and schedule"}
_COST = {
    Level.L1: "more accumulator registers, so lower occupancy",
    Level.LLC: "a larger working set: the hit rate may fall, and fewer blocks stay resident",
    Level.DRAM: "a change of algorithm or order, which helps only if fewer bytes move",
}
_COUNTERS = {
    "nvidia": {
        Level.L1: "l1tex__t_bytes.sum and l1tex__data_pipe_lsu_wavefronts_mem_shared.sum (ncu)",
        Level.LLC: "lts__t_bytes.sum (ncu)",
        Level.DRAM: "dram__bytes.sum (ncu)",
    },
    "intel": {
        Level.L1: "load-store cache bytes read (VTune or unitrace)",
        Level.LLC: "L3 bytes read (VTune or unitrace)",
        Level.DRAM: "GPU memory bytes read and written (VTune or unitrace)",
    },
}
_ANY_PROFILER = {
    Level.L1: "bytes read from L1",
    Level.LLC: "bytes requested of the last-level cache",
    Level.DRAM: "bytes read from and written to DRAM",
}


def advise(roofs: Roofs, level: Level, change: str, **arguments: Any) -> Advice:
    counter = _COUNTERS.get(roofs.vendor, _ANY_PROFILER)[level]
    return Advice(level.value, _CONTROL[level], change, _COST[level], counter, arguments)


def llc_fallbacks(roofs: Roofs) -> str:
    staging = {"nvidia": "cp.async pipelining", "intel": "L1 staging and prefetch"}
    return (
        "Next, keep neighbouring blocks on the same operands. Change K only for"
        f" {staging.get(roofs.vendor, 'pipelining')} and residency: the intensity has no K."
    )
