"""Obstacles in how a loop uses memory."""

from dataclasses import replace

from ...base.formatting import counted, format_bytes
from ...model.levels import Level
from ...results.profile import Finding
from .diagnosis import Diagnosis
from .limits import GATHERS

_NOTICEABLE = 0.03  # of the time, that wasted traffic needs even at the full bandwidth


def at_a_memory_roof(diagnosis: Diagnosis) -> Finding:
    level, demands = Level(diagnosis.binding), diagnosis.demands
    traffic = {x: moved for x, moved in demands.traffic.items() if x is not level}
    inner = list(demands.traffic)[list(demands.traffic).index(level) - 1].cpu_name
    return Finding(
        "memory" if level is Level.DRAM else "cache",
        f"It moves {format_bytes(demands.traffic[level])} at {diagnosis.share(level.cpu_name):.0%}"
        f" of the {level.cpu_name} roof.",
        f"Only less traffic helps. If it meets its data more than once, fuse or block the loops so"
        f" that the data stay in {inner}.",
        diagnosis.gain_with(replace(demands, traffic=traffic)),
    )


def wasted_lines(diagnosis: Diagnosis) -> Finding | None:
    waste, demands, chain = diagnosis.traits.waste, diagnosis.demands, diagnosis.traits.chain
    if not waste or waste.traffic[Level.L2] < demands.traffic[Level.L2] / 2:
        return None
    chases = bool(chain and chain.chases_pointers)
    # The prefetchers cannot follow such accesses, so they need not reach any bandwidth roof.
    if max(diagnosis.share(x) for x in ("L2", "L3", "DRAM")) < _NOTICEABLE and not chases:
        return None
    traffic = {x: moved - waste.traffic.get(x, 0) for x, moved in demands.traffic.items()}
    gain = diagnosis.gain_with(replace(demands, traffic=traffic), explains_all=True)
    evidence = f"It uses {counted(waste.used, 'byte')} of each 64-byte line that it fetches"
    if chases:
        evidence += ", and each address comes from the load before."
        return Finding(
            "indirect", evidence, "Store the nodes in the order that it visits them.", gain
        )
    if not (waste.is_indirect or waste.is_steady):
        return Finding("indirect", f"{evidence}, at addresses that follow no stride.")
    if waste.is_indirect:
        remedy = "Sort the indices, or renumber the data, so that neighbours are used together."
        return Finding("indirect", f"{evidence}, through indices that it loads.", remedy, gain)
    step = f", at a stride of {waste.step:,} bytes" if waste.step else ""
    remedy = "Swap the loops, or store each field as an array, so that it runs along memory."
    return Finding("stride", f"{evidence}{step}.", remedy, gain)


def gathers(diagnosis: Diagnosis) -> Finding:
    demands, speeds = diagnosis.demands, diagnosis.speeds
    gathered, single = (speeds.cycles(speeds.rate(x)) for x in ("gather_32", "indexed_load"))
    evidence = (
        f"Its gathers need {diagnosis.share(GATHERS):.0%} of its time: {gathered:.1f} cycles an"
        f" element on this CPU, where a plain load takes {single:.1f}."
    )
    if gathered < 1.3 * single:
        return Finding("indirect", evidence)
    # Each element then takes a load of its index, a load of itself, and a move into a vector.
    plain = replace(
        demands,
        gathered=0,
        loads=demands.loads + 2 * demands.gathered,
        instructions=demands.instructions + 3 * demands.gathered,
    )
    remedy = "Build it without gathers: -mno-gather, or before GCC 13, -mtune-ctrl=^use_gather."
    return Finding("indirect", evidence, remedy, diagnosis.gain_with(plain))


def false_sharing(diagnosis: Diagnosis) -> Finding:
    return Finding(
        "false sharing",
        f"Its threads keep storing to one cache line, {diagnosis.traits.shared_line} bytes apart.",
        "Give each thread a private variable, or put theirs 128 bytes apart.",
        diagnosis.gain_with(diagnosis.demands, explains_all=True),
    )
