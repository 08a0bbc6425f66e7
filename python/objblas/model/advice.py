"""What to change at each level, what it costs, and the counter that would confirm it."""

from __future__ import annotations

from typing import Any

from .analysis import Advice
from .hardware import Roofs

_CONTROL = {"L1": "subgroup tile", "LLC": "block tile", "memory": "operator and schedule"}
_COST = {
    "L1": "more accumulator registers, so lower occupancy",
    "LLC": "a larger working set: the hit rate may fall, and fewer blocks stay resident",
    "memory": "it counts only if it shows as fewer bytes",
}
_COUNTERS = {
    "nvidia": {
        "L1": "l1tex__t_bytes.sum and l1tex__data_pipe_lsu_wavefronts_mem_shared.sum (ncu)",
        "LLC": "lts__t_bytes.sum (ncu)",
        "memory": "dram__bytes.sum (ncu)",
    },
    "intel": {
        "L1": "load-store cache bytes read (VTune or unitrace)",
        "LLC": "L3 bytes read (VTune or unitrace)",
        "memory": "GPU memory bytes read and written (VTune or unitrace)",
    },
}
_ANY_PROFILER = {
    "L1": "bytes read from L1",
    "LLC": "bytes requested of the last-level cache",
    "memory": "bytes read from and written to DRAM",
}


def advise(roofs: Roofs, level: str, change: str, **arguments: Any) -> Advice:
    counter = _COUNTERS.get(roofs.vendor, _ANY_PROFILER)[level]
    return Advice(level, _CONTROL[level], change, _COST[level], counter, arguments)


def llc_fallbacks(roofs: Roofs) -> str:
    staging = {"nvidia": "cp.async pipelining", "intel": "L1 staging and prefetch"}
    return (
        "Next, keep neighbouring blocks on the same operands. Change K only for"
        f" {staging.get(roofs.vendor, 'pipelining')} and residency: the intensity has no K."
    )
