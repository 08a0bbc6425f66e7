"""The probes that tell when a thread is within a phase. csrc/counter/phases.h has the method."""

from collections.abc import Collection
from typing import Any

from iced_x86 import FlowControl

from ...elf import Binary
from .bodies import CALLS, Body


def mark_phase(
    body: Body, binary: Binary, entries: Collection[int], ranges: Collection[tuple[int, int]]
) -> None:
    """`entries` are the starts of the phase's functions. `ranges` are where it was inlined."""
    if body.start in entries:
        body.phase_entries[body.start] = 0
    own_ranges = [(low, high) for low, high in ranges if low < body.end and body.start < high]
    for each in body.instructions:
        if each.flow_control in CALLS:
            body.phase_exits.add(each.next_ip)
        elif each.flow_control == FlowControl.RETURN:
            body.phase_exits.add(each.ip)
        if any(low < each.next_ip <= high for low, high in own_ranges):
            if each.flow_control in CALLS:
                body.phase_entries.setdefault(each.ip, 8)
            elif _is_tail_call(each, body, binary):
                body.phase_entries.setdefault(each.ip, 0)


def _is_tail_call(instruction: Any, body: Body, binary: Binary) -> bool:
    target = instruction.near_branch_target
    if instruction.flow_control != FlowControl.UNCONDITIONAL_BRANCH or target not in body.jumps_out:
        return False
    start, _ = binary.function_at(target) or (target, 0)
    return start == target and ".cold" not in (binary.symbol_at(target) or "")
