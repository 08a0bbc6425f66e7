"""Chooses the functions to instrument, and writes the plan that the runtime reads."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ....launch.layouts import packed
from ...binary.elf import Binary
from ...binary.functions import only_waits
from ...binary.tallies import BlockTallies, TallyAllocator
from ...binary.x86.instrumenting import (
    Body,
    CannotInstrumentError,
    decode_function,
    instrument_file,
    mark_phase,
)
from ..phases import PhaseCode
from .caches import SimulatedCaches
from .hot_functions import HotFunction

_WHOLE_UP_TO = 100_000  # bytes of code, for a program whose every function is instrumented
_MOST_BYTES = 1_200_000  # of all the functions together, which bounds the time to plan
# Planning takes about a second for 200 kB. A short run is not worth that for its last 2%.
_BYTES_WITH_TAIL = 100_000, 400_000  # the least and the most
_BYTES_WITH_TAIL_A_SECOND = 20_000
_LEFT_ALONE = re.compile(r"ld-linux|ld-2\.|libobjblas_")


class Refusal(NamedTuple):
    """Why the functions that start in a range of addresses are not counted."""

    start: int
    end: int
    reason: str


@dataclass
class FilePlan:
    binary: Binary
    bodies: dict[int, Body] = field(default_factory=dict)  # by a function's start, as is the next
    blocks: dict[int, list[BlockTallies]] = field(default_factory=dict)
    refusals: list[Refusal] = field(default_factory=list)

    def add(self, address: int, with_cold_parts: bool = True) -> int:
        """The function at an address. Returns the bytes that were added."""
        span = self.binary.function_at(address)
        if span is None:
            self.refusals.append(
                Refusal(address, address + 1, "the file does not say where it starts")
            )
            return 0
        start, end = span
        if start in self.bodies or any(start == refusal.start for refusal in self.refusals):
            return 0
        try:
            if any(start < other.end and other.start < end for other in self.bodies.values()):
                raise CannotInstrumentError("it overlaps another function")
            body = decode_function(self.binary, start, end)
        except CannotInstrumentError as reason:
            self.refusals.append(Refusal(start, end, str(reason)))
            return 0
        self.bodies[start] = body
        added = len(body.code)
        if with_cold_parts:  # one may share a jump table with it
            for target in filter(self.binary.function_at, sorted(body.jumps_out)):
                added += self.add(target, with_cold_parts=False)
        return added

    def refuse_all(self, reason: str) -> None:
        self.refusals = [Refusal(0, 2**63, reason)]

    def instrument(self, tallies: TallyAllocator, phase: PhaseCode | None) -> bytes:
        """Its part of the plan, which is empty if none of its functions can be instrumented."""
        if not self.bodies:
            return b""
        if phase:
            path = self.binary.path
            for body in self.bodies.values():
                mark_phase(body, self.binary, phase.entries[path], phase.ranges[path])
                body.counts_its_calls = phase.counts_calls_of(path, body.start)
        instrumented = instrument_file(self.binary, self.bodies.values(), tallies)
        self.blocks = instrumented.blocks
        self.refusals += [Refusal(x.start, x.end, reason) for x, reason in instrumented.refusals]
        return instrumented.plan


def choose_functions(
    hot: Sequence[HotFunction], program: Binary | None, seconds: float = math.inf
) -> list[FilePlan]:
    """These, in this order; and all of a small program. `seconds` is the run's length."""
    least, most = _BYTES_WITH_TAIL
    most_with_tail = min(max(least, _BYTES_WITH_TAIL_A_SECOND * seconds), most)
    wanted = sorted(hot, key=lambda each: each.is_in_tail)
    if program and sum(size for _, size in program.code_ranges) <= _WHOLE_UP_TO:
        starts = filter(program.function_at, program.function_starts.tolist())
        wanted += [HotFunction(program, start) for start in starts]
    plans: dict[Binary, FilePlan] = {}
    used = 0
    for binary, address, is_in_tail in wanted:
        if only_waits(binary.name, binary.symbol_at(address)):
            continue
        plan = plans.setdefault(binary, FilePlan(binary))
        allowed = most_with_tail if is_in_tail and binary is not program else _MOST_BYTES
        if _LEFT_ALONE.match(binary.name):
            plan.refuse_all("it is part of the loader, or of the profiler")
        elif binary.why_not_patchable:
            plan.refuse_all(binary.why_not_patchable)
        elif used < allowed:
            used += plan.add(address)
        else:
            plan.refusals.append(
                Refusal(address, address + 1, "the hotter functions were too many")
            )
    return list(plans.values())


def plan_bytes(
    objects: Sequence[bytes],
    tallies: int,
    contexts: int,
    follows_generated_code: bool,
    caches: SimulatedCaches,
    phase: PhaseCode | None,
) -> bytes:
    """csrc/counter/layout.h has its structure."""
    head = packed(
        "plan",
        objects=len(objects),
        tallies=tallies,
        contexts=contexts,
        phase_context=contexts - 1 if phase else 0,
        phase_calls=phase.limit.calls if phase and phase.limit else 0,
        has_workers=phase.has_workers if phase else True,
        follows_generated_code=follows_generated_code,
        sets=[sets for sets, _ in caches.shapes],
        ways=[ways for _, ways in caches.shapes],
        l3_of_cpu=caches.l3_of_cpu,
    )
    return head + b"".join(objects)
