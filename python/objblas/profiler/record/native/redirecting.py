"""What an original function becomes: jumps to its copy wherever it is entered, and int3 elsewhere.

An int3 reaches the copy too, through a signal, but a thousand times more slowly. The one danger is
an entry in the middle of a jump's bytes. So a jump never covers a place that may be entered.
"""

from bisect import bisect_right
from typing import NamedTuple

from iced_x86 import Mnemonic

from .bodies import CALLS, NEVER_FALLS_THROUGH, Body

_INT3, _SHORT_JUMP = b"\xcc", 0xEB
_LONG, _SHORT = 5, 2  # bytes of the two kinds of jump


class Redirection(NamedTuple):
    replacement: bytes
    jumps: list[tuple[int, int]]  # where a long jump goes, and the original address that it serves
    traps: int  # entries that had room for no jump


def redirect(body: Body, entered_from_outside: set[int]) -> Redirection:
    entries, possible, after_a_break = {body.start}, set(), False
    for instruction in body.instructions:
        if instruction.ip in entered_from_outside:
            entries.add(instruction.ip)
        if after_a_break:  # no branch need lead here: an exception's landing pad, for one
            possible.add(instruction.ip)
        if instruction.flow_control in CALLS and instruction.next_ip < body.end:
            entries.add(instruction.next_ip)
        is_padding = instruction.mnemonic in (Mnemonic.NOP, Mnemonic.INT3)
        is_break = instruction.flow_control in (*NEVER_FALLS_THROUGH, *CALLS)
        after_a_break = is_break or (after_a_break and is_padding)

    fences = sorted({*entries, *possible, body.end})
    room = {entry: fences[bisect_right(fences, entry)] - entry for entry in entries}
    jumps = [(entry, entry) for entry in entries if room[entry] >= _LONG]
    # Where there is room only for a short jump, it leads to a long one in unused bytes nearby.
    spare = [
        place
        for fence, following in zip(fences, fences[1:])  # noqa: RUF007
        for place in range(fence + (_LONG if fence in entries else 1), following - _LONG + 1, _LONG)
    ]
    replacement, traps = bytearray(_INT3 * len(body.code)), 0
    for entry in sorted(entry for entry in entries if room[entry] < _LONG):
        nearest = bisect_right(spare, entry + _SHORT - 129)
        distance = spare[nearest] - (entry + _SHORT) if nearest < len(spare) else 128
        if room[entry] >= _SHORT and distance < 128:
            offset = entry - body.start
            replacement[offset : offset + _SHORT] = _SHORT_JUMP, distance % 256
            jumps.append((spare.pop(nearest), entry))
        else:
            traps += 1
    return Redirection(bytes(replacement), jumps, traps)
