"""The model's screens, applied to our own GEMM's register and cache tiles on this machine."""

from dataclasses import replace

from ..kernels.extension import active_isa
from ..kernels.gemm import packed_blocks
from ..model.loop_nest import refill_bytes, register_intensity
from ..model.names import ELEMENT_BYTES
from ..model.quantities import parse_shape
from ..model.roofline import lowest_ceiling
from ..results.row import Row, size_of
from .machine import Machine


def with_prediction(row: Row, machine: Machine) -> Row:
    ceilings = predicted_ceilings(row, machine)
    if not ceilings:
        return row
    bound, limit = lowest_ceiling(machine.peak(row.dtype or "fp64", row.threads or 1), ceilings)
    return replace(row, predicted_gflops=limit, predicted_bound=bound)


def predicted_ceilings(row: Row, machine: Machine) -> dict[str, float | None]:
    """GFLOPS at each level that the operands pass through; nothing for a variant without tiles."""
    if row.variant not in ("tiled", "packed") or not (row.dtype and row.threads and row.flops):
        return {}
    shape, element, levels = parse_shape(size_of(row)), ELEMENT_BYTES[row.dtype], machine.levels
    tiles = parse_shape(row.tiles) if row.tiles else None
    blocks = tiles if tiles and row.variant == "tiled" else packed_blocks(shape, element, tiles)
    wide, high = active_isa().register_tile(element)  # vectors run along a C-ordered row
    screens = {"L1": ("L1", register_intensity(row.variant, (high, wide), blocks[2], element))}
    # Each level serves what the cache before it misses.
    beyond = (
        {2: ("LLC", "L3"), 3: ("memory", "DRAM")} if 3 in levels.caches else {2: ("memory", "DRAM")}
    )
    for inner, (name, level) in beyond.items():
        if inner in levels.caches and (
            row.cold or (row.bytes or 0) > levels.most(inner, row.threads)
        ):
            capacity = levels.least(inner, row.threads) // row.threads
            moved = refill_bytes(row.variant, shape, blocks, (high, wide), element, capacity)
            screens[name] = (level, row.flops / moved)
    return {
        name: (bandwidth := machine.bandwidth(level, row.threads)) and bandwidth * intensity
        for name, (level, intensity) in screens.items()
    }
