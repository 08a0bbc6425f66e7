"""Writes a function's instrumented version.

Every call leaves the original's return address on the stack, so exceptions, longjmp and backtraces
see what they expect. A return therefore comes back to the original, which jumps on to the
instrumented code. Where it can, that code uses the original's own call instruction, which lets the
CPU predict the return.

Code that was made at run time has no jumps in its original, so there calls return directly.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from iced_x86 import Code, FlowControl, Instruction, MemoryOperand, OpKind, Register

from ...counter_layout import RED_ZONE
from ...tallies import BlockTallies, TallyAllocator
from ...traces import FunctionTrace
from ..effects import STATUS_FLAGS, effects_of
from ..work import signed
from .assembler import JUMP, Assembler, encoded, memory, move_stack
from .batches import Batch, BlockPlan
from .bodies import CALLS, Body
from .probes import ProbeWriter
from .tracing import (
    can_report,
    traced,
    write_access_report,
    write_block_report,
    write_crossing,
    write_trigger,
)

_MOST_LOOKAHEAD = 24  # instructions, when asking whether the flags will be read
_CALL = b"\xe8"
_RETURN_OVER_RED_ZONE = b"\xc2" + RED_ZONE.to_bytes(2, "little")


def write_instrumented(
    body: Body, kept_calls: set[int], out: Assembler, tallies: TallyAllocator
) -> list[BlockTallies]:
    if body.trace:
        body.leaders |= body.trace.blocks.keys()
    blocks = [(block, BlockPlan(body, block, tallies)) for block in body.blocks()]
    _write_version(body, blocks, kept_calls, out, None)
    if body.trace:
        _write_version(body, blocks, kept_calls, out, body.trace)
    return [plan.tallies for _, plan in blocks]


def _write_version(
    body: Body,
    blocks: Sequence[tuple[list[Any], BlockPlan]],
    kept_calls: set[int],
    out: Assembler,
    trace: FunctionTrace | None,
) -> None:
    """The traced version counts too, with the same tallies."""
    probes = ProbeWriter(out)
    order = {instruction.ip: index for index, instruction in enumerate(body.instructions)}

    def label_of(address: int) -> Hashable:
        return traced(address) if trace and address in order else address

    for block, plan in blocks:
        out.mark(label_of(block[0].ip))
        if not trace:
            for batches in plan.batches_of_copies():
                _write_copy(block, batches, body, out, probes, order)
        for instruction in block:
            if instruction is not block[0]:
                out.mark(label_of(instruction.ip))
            if body.trace:
                _write_tracing(instruction, body, out, order, is_traced=bool(trace))
            _write_probes(instruction, body, plan, probes, order)
            if instruction.ip in kept_calls:
                out.add_relative(JUMP + bytes(4), 1, instruction.ip)
            elif body.is_generated and instruction.flow_control in CALLS:
                _call_from_generated(instruction, out)
            else:
                _relocate(instruction, body, out, label_of)
    out.branch(JUMP, body.end)  # hand-written code may run on into the next function
    probes.write_detours()


def _write_copy(
    loop: Sequence[Any],
    batches: dict[int, Batch],
    body: Body,
    out: Assembler,
    probes: ProbeWriter,
    order: dict[int, int],
) -> None:
    """One iteration of a tight loop, which falls through to the next."""
    for instruction in loop:
        if batch := batches.get(instruction.ip):
            probes.write(batch, _flags_are_read(body, order, order[instruction.ip]))
        if instruction is loop[-1]:
            out.branch(_jump_if(_condition_of(instruction, body) ^ 1), instruction.next_ip)
        else:
            _relocate(instruction, body, out, lambda address: address)


def _condition_of(branch: Any, body: Body) -> int:
    """Its lowest bit turns it into its opposite."""
    code = body.bytes_of(branch)
    return (code[-2] if branch.is_jcc_short else code[-5]) & 15


def _jump_if(condition: int) -> bytes:
    return bytes([0x0F, 0x80 | condition])


def _write_tracing(
    instruction: Any, body: Body, out: Assembler, order: dict[int, int], is_traced: bool
) -> None:
    address = instruction.ip
    trace = body.trace
    assert trace
    if is_traced:
        if address in trace.blocks:
            write_block_report(out, address, trace.blocks[address])
        if address in trace.accesses and can_report(instruction):
            write_access_report(out, instruction, trace.accesses[address])
        return
    for trigger in trace.triggers.get(address, ()):
        write_trigger(out, trigger)
    if address in trace.crossings:
        write_crossing(out, address, _flags_are_read(body, order, order[address]))


def _write_probes(
    instruction: Any, body: Body, plan: BlockPlan, probes: ProbeWriter, order: dict[int, int]
) -> None:
    """A return still belongs to the phase that it ends."""
    address = instruction.ip
    if not (body.phase_exits or body.phase_entries):
        if batch := plan.batches.get(address):
            probes.write(batch, _flags_are_read(body, order, order[address]))
        return
    is_return = instruction.flow_control == FlowControl.RETURN
    is_after_call = body.instructions[order[address] - 1].flow_control in CALLS
    if address in body.phase_exits and is_after_call:
        probes.write_phase_exit()
    if address == body.start and body.counts_its_calls:
        probes.write_call_count()
    if address == body.start and address in body.phase_entries:
        probes.write_phase_entry(body.phase_entries[address])
    if batch := plan.batches.get(address):
        probes.write(batch, _flags_are_read(body, order, order[address]))
    if address != body.start and address in body.phase_entries:
        probes.write_phase_entry(body.phase_entries[address])
    if address in body.phase_exits and is_return:
        probes.write_phase_exit()


def _flags_are_read(body: Body, order: dict[int, int], first: int) -> bool:
    """Whether a flag's value from before an instruction may be read. In doubt, it is."""
    paths = [(first, STATUS_FLAGS)]
    steps = 0
    while paths:
        index, unset = paths.pop()
        steps += 1
        if index >= len(body.instructions) or steps > _MOST_LOOKAHEAD:
            return True
        instruction = body.instructions[index]
        effects = effects_of(body.bytes_of(instruction))
        flow = instruction.flow_control
        if effects.flags_read & unset:
            return True
        unset &= ~effects.flags_set
        if not unset:
            continue
        if flow in (FlowControl.UNCONDITIONAL_BRANCH, FlowControl.CONDITIONAL_BRANCH):
            paths.append((order.get(body.target_of(instruction), len(order)), unset))
        elif instruction.ip in body.calls_that_pass_no_flags:
            continue
        elif flow != FlowControl.NEXT:
            return True  # hand-written code may pass a flag through a call or a return
        if flow != FlowControl.UNCONDITIONAL_BRANCH:
            paths.append((index + 1, unset))
    return False


def _call_from_generated(instruction: Any, out: Assembler) -> None:
    if instruction.flow_control == FlowControl.CALL:
        out.branch(_CALL, instruction.near_branch_target)
        return
    finding_target = object()
    out.branch(_CALL, finding_target)
    out.branch(JUMP, instruction.next_ip)
    out.mark(finding_target)
    _jump_to_instrumented(instruction, 8, out)


def _jump_to_instrumented(instruction: Any, depth: int, out: Assembler) -> None:
    """The target is an original's address. The runtime turns it into the instrumented one."""
    out.add(move_stack(-RED_ZONE))
    _with_operand(instruction, Code.PUSH_RM64, RED_ZONE + depth, out)
    out.call("jump")
    out.add(_RETURN_OVER_RED_ZONE)


def _relocate(
    instruction: Any, body: Body, out: Assembler, label_of: Callable[[int], Hashable]
) -> None:
    flow = instruction.flow_control
    code = body.bytes_of(instruction)
    if flow in CALLS:
        out.push_original(instruction.next_ip)
    if flow == FlowControl.INDIRECT_CALL:
        _with_operand(instruction, Code.JMP_RM64, 8, out)
    elif flow == FlowControl.INDIRECT_BRANCH:
        _jump_to_instrumented(instruction, 0, out)
    elif instruction.is_jcc_short_or_near:
        out.branch(
            _jump_if(_condition_of(instruction, body)), label_of(body.target_of(instruction))
        )
    elif flow == FlowControl.CONDITIONAL_BRANCH:  # loop and jrcxz reach only 127 bytes
        out.add(code[:-1], b"\x02\xeb\x05")  # if taken, hop over a jump that skips the next
        out.branch(JUMP, label_of(instruction.near_branch_target))
    elif flow in (FlowControl.CALL, FlowControl.UNCONDITIONAL_BRANCH):
        out.branch(JUMP, label_of(instruction.near_branch_target))
    elif instruction.ip in body.relative_fields:
        out.add_relative(
            code, body.relative_fields[instruction.ip], instruction.ip_rel_memory_address
        )
    else:
        out.add(code)


def _with_operand(instruction: Any, code: int, depth: int, out: Assembler) -> None:
    """Another instruction on a branch's operand, after the stack pointer fell by `depth`."""
    if instruction.op0_kind == OpKind.REGISTER:
        out.add(encoded(Instruction.create_reg(code, instruction.op0_register)))
    elif instruction.is_ip_rel_memory_operand:
        made = encoded(Instruction.create_mem(code, MemoryOperand(Register.RIP, displ_size=8)))
        out.add_relative(made, len(made) - 4, instruction.ip_rel_memory_address)
    else:
        base = instruction.memory_base
        index = instruction.memory_index
        displacement = signed(instruction.memory_displacement)
        displacement += depth if base == Register.RSP else 0
        segment = Register.FS if instruction.segment_prefix == Register.FS else Register.NONE
        operand = memory((base, index, instruction.memory_index_scale, displacement), segment)
        out.add(encoded(Instruction.create_mem(code, operand)))
