"""Whether a tile can be built on a device, and how a launch of such blocks fills it.

The counts are the least that a kernel needs: its accumulators, and one stage of its operands.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..base.formatting import counted, format_capacity
from .counts import element_bytes
from .hardware import Roofs
from .levels import Level
from .roofline import crosses

_WORD = 4  # bytes of a register
_OTHER_REGISTERS = 24  # of a thread, at least: addresses, counters and one step's operands
_TENSOR_MEMORY = 256 * 2**10
_MOST_BLOCK_THREADS = 1024
_WARPGROUP = 4
# The rows and columns of one instruction whose operands come straight from shared memory.
_INSTRUCTION = {"warpgroup": (64, 256), "tensor_memory": (128, 256)}
_POORLY_FILLED = 0.8
# Blocks down and across, fewest first. Eight is the most that CUDA promises.
_CLUSTERS = ((1, 1), (2, 1), (1, 2), (2, 2), (4, 1), (1, 4), (4, 2), (2, 4), (8, 1), (1, 8))


def reading_unit(m: int, n: int, subgroups: tuple[int, int], roofs: Roofs) -> tuple[str, int, int]:
    """Who shares one read from L1, and its rows and columns. m and n are a subgroup's."""
    feed, (down, across) = _feed(roofs), subgroups
    if feed == "warpgroup" and down % _WARPGROUP == 0 and _WARPGROUP * m % 64 == 0:
        return "warpgroup", 64, min(n, _INSTRUCTION[feed][1])
    if feed == "tensor_memory" and m * down % 64 == 0:
        rows, columns = _INSTRUCTION[feed]
        return "block", min(m * down, rows), min(n * across, columns)
    return "subgroup", m, n


def _feed(roofs: Roofs) -> str:
    """The wide instructions take no fp64, and vector code has none."""
    wide = roofs.units and roofs.on_matrix_unit and roofs.dtype != "fp64"
    return roofs.units.feed if roofs.units and wide else "subgroup"


def in_clusters(
    roofs: Roofs, m: int, n: int, intensity: Callable[[int, int], float]
) -> tuple[Roofs, tuple[str, ...]]:
    """The roofs of an m x n block whose neighbours share its reads of the LLC, and a remark.

    The cluster is the smallest that reaches the peak, or else the one that comes nearest.
    """
    balance = roofs.balance(Level.LLC)
    if not (roofs.multicast and balance):
        return roofs, ()
    reached = {(down, across): intensity(m * down, n * across) for down, across in _CLUSTERS}
    enough = (cluster for cluster in _CLUSTERS if crosses(reached[cluster], balance))
    down, across = next(enough, max(_CLUSTERS, key=reached.__getitem__))
    if (down, across) == (1, 1):
        return roofs, ()
    rate, gain = roofs.bandwidth_gbs[Level.LLC], reached[down, across] / reached[1, 1]
    remark = (
        f"This assumes clusters of {down} x {across} blocks that share their reads by multicast."
        f" Without them, the preset's LLC rate allows {reached[1, 1] * rate / 1e3:.4g} TFLOP/s."
    )
    bandwidths = {**roofs.bandwidth_gbs, Level.LLC: rate * gain}
    sources = {
        **roofs.sources,
        Level.LLC.value: f"{roofs.sources[Level.LLC]}, times {gain:.3g} by multicast",
    }
    return replace(roofs, bandwidth_gbs=bandwidths, sources=sources), (remark,)


def needs(roofs: Roofs, sums: int, staged: int, subgroups: int | None) -> dict[str, Any]:
    """For a block with so many accumulators and staged elements. Empty if the units are unknown."""
    units = roofs.units
    if units is None:
        return {}
    sum_bytes = sums * max(_WORD, element_bytes(roofs.dtype))
    # Intel's kernels load their operands through L1, and need no shared memory.
    shared = 0 if roofs.vendor == "intel" else staged * element_bytes(roofs.dtype)
    in_registers = _feed(roofs) != "tensor_memory"
    threads = (subgroups or 0) * units.subgroup_lanes
    registers = (
        -(-sum_bytes * in_registers // (_WORD * threads)) + _OTHER_REGISTERS if threads else None
    )
    register_bytes = _WORD * threads * registers if registers else sum_bytes * in_registers
    limits = [  # what a block takes, what it may take, and what a whole unit has
        ("registers", register_bytes, 1024 * units.registers_kib, 1024 * units.registers_kib),
        ("shared memory", shared, 1024 * units.block_shared_kib, 1024 * units.shared_kib),
        ("tensor memory", sum_bytes * (not in_registers), _TENSOR_MEMORY, _TENSOR_MEMORY),
    ]
    faults = [
        f"a block needs {format_capacity(taken)} of {name}, and may have {format_capacity(most)}"
        for name, taken, most, _ in limits
        if taken > most
    ]
    if registers and registers > units.thread_registers:
        faults.insert(
            0, f"a thread needs {registers:,} registers, and may have {units.thread_registers}"
        )
    if threads > _MOST_BLOCK_THREADS:
        faults.append(f"a block has {threads:,} threads, and may have {_MOST_BLOCK_THREADS:,}")
    room = [whole // taken for _, taken, _, whole in limits if taken]
    room += [units.threads // threads] if threads else []
    return {
        "fits": not faults,
        "faults": faults,
        "registers_per_thread": registers,
        "shared_bytes": shared,
        "resident_blocks": 0 if faults else min([*room, units.threads // units.subgroup_lanes]),
    }


def launch(roofs: Roofs, blocks: int, resident: int) -> tuple[dict[str, Any], list[str]]:
    """Its figures, and remarks. A wave is as many blocks as the device holds at once."""
    if roofs.units is None or not resident:
        return {}, []
    count, remarks = roofs.units.count, []
    filled = blocks / (count * -(-blocks // count))
    if blocks < count:
        remarks.append(
            f"The launch has {counted(blocks, 'block')} for {count} multiprocessors, so"
            f" {1 - filled:.0%} of the device idles. Take smaller blocks, or split the sum."
        )
    elif filled < _POORLY_FILLED:
        remarks.append(
            f"{blocks} blocks do not share out evenly over {count} multiprocessors:"
            f" {1 - filled:.0%} of the device's time is idle."
        )
    return {"blocks": blocks, "waves": blocks / (count * resident)}, remarks
