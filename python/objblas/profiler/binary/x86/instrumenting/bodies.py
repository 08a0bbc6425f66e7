"""A function's instructions, its basic blocks, and whether it can be instrumented safely."""

import struct
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from iced_x86 import Decoder, FlowControl, Mnemonic, OpKind, Register

from ...blocks import basic_blocks
from ...elf import Binary
from ...traces import FunctionTrace
from ..effects import STATUS_FLAGS, effects_of
from ..operations import frame_pointer_of

_MOST_CASES = 4096  # of a jump table
_BRANCHES = (FlowControl.UNCONDITIONAL_BRANCH, FlowControl.CONDITIONAL_BRANCH)
_PROLOGUE_BYTES = 64
CALLS = (FlowControl.CALL, FlowControl.INDIRECT_CALL)
NEVER_FALLS_THROUGH = (
    *(FlowControl.UNCONDITIONAL_BRANCH, FlowControl.INDIRECT_BRANCH),
    *(FlowControl.RETURN, FlowControl.EXCEPTION),
)
_UNSAFE = {
    # The kernel and glibc look at where these run: for vfork, restarts and cancellation.
    Mnemonic.SYSCALL: "it makes system calls",
    Mnemonic.SYSENTER: "it makes system calls",
    Mnemonic.INT: "it makes system calls",
    Mnemonic.XBEGIN: "it uses transactional memory",
    Mnemonic.STD: "it sets the direction flag",
    Mnemonic.RETF: "it changes its code segment",
    Mnemonic.WRGSBASE: "it uses the %gs register",
    Mnemonic.RDGSBASE: "it uses the %gs register",
}


class CannotInstrumentError(Exception):
    """The function must be left alone. The message says why."""


@dataclass
class Body:
    start: int
    code: bytes
    entry: int
    instructions: list[Any] = field(default_factory=list)
    # By an instruction's address, the offset of its RIP-relative field.
    relative_fields: dict[int, int] = field(default_factory=dict)
    leaders: set[int] = field(default_factory=set)  # where its basic blocks start
    jumps_out: set[int] = field(default_factory=set)  # to its cold part, or as a tail call
    # The instructions before which a thread enters the phase, each with the bytes that it then
    # pushes; and those before which it may have left.
    phase_entries: dict[int, int] = field(default_factory=dict)
    phase_exits: set[int] = field(default_factory=set)
    counts_its_calls: bool = False
    trace: FunctionTrace | None = None  # if it also has a traced version
    has_frame_pointer: bool = False
    calls_that_pass_no_flags: set[int] = field(default_factory=set)  # by their addresses
    is_generated: bool = False  # made at run time, so its original is never run or rewritten

    @property
    def end(self) -> int:
        return self.start + len(self.code)

    def bytes_of(self, instruction: Any) -> bytes:
        offset = instruction.ip - self.start
        return self.code[offset : offset + instruction.len]

    def target_of(self, branch: Any) -> int:
        """glibc skips a lock prefix while it has one thread. The lock changes no result."""
        target = branch.near_branch_target
        after = branch.next_ip - self.start
        skips_lock = target == branch.next_ip + 1 and self.code[after : after + 1] == b"\xf0"
        return int(target - 1 if skips_lock and branch.is_jcc_short else target)

    def blocks(self) -> list[list[Any]]:
        return basic_blocks(self.instructions, lambda each: each.ip, self.leaders)


def decode_function(binary: Binary, start: int, end: int) -> Body:
    """Raises CannotInstrumentError."""
    end = _after_padding(binary, end)
    body = Body(start, binary.read(start, end - start), start, leaders={start})
    decoder = Decoder(64, body.code, ip=start)
    targets = set()
    tables = set()
    for instruction in decoder:
        _check(instruction)
        body.instructions.append(instruction)
        flow = instruction.flow_control
        if instruction.is_ip_rel_memory_operand:
            offsets = decoder.get_constant_offsets(instruction)
            body.relative_fields[instruction.ip] = offsets.displacement_offset
            if instruction.mnemonic == Mnemonic.LEA:
                tables.add((instruction.ip_rel_memory_address, True))
        elif flow == FlowControl.INDIRECT_BRANCH and instruction.memory_index_scale == 8:
            tables.add((instruction.memory_displacement, False))
        if instruction.mnemonic == Mnemonic.NOP and instruction.ip in body.leaders:
            body.leaders.add(instruction.next_ip)  # padding, before a case or a landing pad
        if flow != FlowControl.NEXT:
            body.leaders.add(instruction.next_ip)
            if instruction.op0_kind == OpKind.NEAR_BRANCH64:
                target = body.target_of(instruction)
                if start <= target < end:
                    targets.add(target)
                elif flow in _BRANCHES:
                    body.jumps_out.add(target)
    starts = {instruction.ip for instruction in body.instructions}
    if not body.instructions or not targets <= starts:
        raise CannotInstrumentError("it jumps into the middle of an instruction, or holds data")
    body.leaders |= targets | _own_labels(body, targets)
    if any(each.flow_control == FlowControl.INDIRECT_BRANCH for each in body.instructions):
        for table, is_relative in tables:
            body.leaders.update(_cases(binary, table, is_relative, starts))
    body.has_frame_pointer = bool(frame_pointer_of(body.code))
    body.calls_that_pass_no_flags = {
        each.ip
        for each in body.instructions
        if each.is_call_near and _ignores_flags(binary, each.near_branch_target)
    }
    return body


@lru_cache(maxsize=2**14)
def _ignores_flags(binary: Binary, start: int) -> bool:
    """Whether the code there sets each flag before it reads it. A call of another file may go
    through the loader, which keeps none."""
    unset = STATUS_FLAGS
    code = binary.read(start, _PROLOGUE_BYTES)
    for each in Decoder(64, code, ip=start):
        if each.is_invalid or each.flow_control != FlowControl.NEXT:
            break
        effects = effects_of(code[each.ip - start : each.next_ip - start])
        if effects.flags_read & unset:
            return False
        unset &= ~effects.flags_set
        if not unset:
            return True
    return binary.is_stub(start)


def _after_padding(binary: Binary, end: int) -> int:
    """The padding after a function gives a short one room for its jump."""
    starts = binary.function_starts
    following = starts[np.searchsorted(starts, end) :][:1].tolist()
    limit = min([end + -end % 16, *following])
    for each in Decoder(64, binary.read(end, limit - end), ip=end):
        if each.mnemonic not in (Mnemonic.NOP, Mnemonic.INT3):
            break
        end = each.next_ip
    return end


def decode_generated(memory: bytes, start: int, entry: int) -> Body:
    """All that can be reached from `entry` by direct branches and calls, within `memory`. Nothing
    says where such a function ends, and data may follow it."""
    decoder = Decoder(64, memory, ip=start)
    found: dict[int, Any] = {}
    waiting = [entry]
    leaders = {entry}
    relative_fields = {}
    while waiting:
        address = waiting.pop()
        if address in found or not start <= address < start + len(memory):
            continue
        decoder.position = address - start
        decoder.ip = address
        instruction = found[address] = decoder.decode()
        _check(instruction)
        if instruction.is_ip_rel_memory_operand:
            relative_fields[address] = decoder.get_constant_offsets(instruction).displacement_offset
        if instruction.flow_control != FlowControl.NEXT:
            leaders.add(instruction.next_ip)
            if instruction.op0_kind == OpKind.NEAR_BRANCH64:
                leaders.add(instruction.near_branch_target)
                waiting.append(instruction.near_branch_target)
        if instruction.flow_control not in NEVER_FALLS_THROUGH:
            waiting.append(instruction.next_ip)
    instructions = [found[address] for address in sorted(found)]
    if any(first.next_ip > second.ip for first, second in pairwise(instructions)):
        raise CannotInstrumentError("it jumps into the middle of an instruction")
    low = instructions[0].ip
    high = instructions[-1].next_ip
    code = memory[low - start : high - start]
    return Body(low, code, entry, instructions, relative_fields, leaders, is_generated=True)


def _check(instruction: Any) -> None:
    if instruction.is_invalid:
        raise CannotInstrumentError("it holds data, or an instruction that is not known")
    if reason := _UNSAFE.get(instruction.mnemonic):
        raise CannotInstrumentError(reason)
    if instruction.segment_prefix == Register.GS:
        raise CannotInstrumentError("it uses the %gs register")
    if instruction.is_call_far_indirect or instruction.is_jmp_far_indirect:
        raise CannotInstrumentError("it changes its code segment")
    if instruction.memory_base == Register.EIP:
        raise CannotInstrumentError("it has 32-bit addresses")


def _own_labels(body: Body, targets: set[int]) -> set[int]:
    """The addresses in its own code that it takes, as for a computed goto. One that may be
    data is refused, since the original is overwritten."""
    is_reached = True
    reached = set(targets)
    for instruction in body.instructions:
        is_reached |= instruction.ip in targets
        if is_reached:
            reached.add(instruction.ip)
        is_reached &= instruction.flow_control not in NEVER_FALLS_THROUGH
    labels = set()
    for instruction in body.instructions:
        if instruction.ip in body.relative_fields:
            target = instruction.ip_rel_memory_address
            if body.start <= target < body.end:
                if instruction.mnemonic != Mnemonic.LEA or target not in reached:
                    raise CannotInstrumentError("it refers to data inside its own code")
                labels.add(target)
    return labels


def _cases(binary: Binary, table: int, is_relative: bool, starts: set[int]) -> list[int]:
    """The targets of what may be a jump table. They only start blocks, which are quicker to
    enter. A wrong guess costs a little time, and nothing else."""
    form = struct.Struct("<i" if is_relative else "<Q")
    data = binary.read(table, form.size * _MOST_CASES)
    found = []
    lowest = min(starts) - 2**24  # a case may lie in the cold part
    highest = max(starts) + 2**24
    for (entry,) in form.iter_unpack(data[: len(data) // form.size * form.size]):
        target = table + entry if is_relative else entry
        if not lowest < target < highest:
            break
        if target in starts:
            found.append(target)
    return found
