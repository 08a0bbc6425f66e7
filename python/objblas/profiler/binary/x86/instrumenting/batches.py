"""Which probes a basic block needs, and where their tallies will be.

Probes are gathered into batches, so that a block saves a scratch register as seldom as it can. A
batch runs ahead of the instructions that it serves, as far as their registers stay unchanged.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from iced_x86 import Register, RegisterExt

from ...counter_layout import LINE_BYTES, NON_TEMPORAL, READ, STREAM_WORDS, WRITE
from ...tallies import BlockTallies, Stream, TallyAllocator
from ..effects import Address, Effects, MemoryAccess, effects_of
from .bodies import Body

SCRATCH = tuple(
    getattr(Register, name)
    for name in ("RAX", "RCX", "RDX", "RSI", "RDI", "R8", "R9", "R10", "R11")
)
_LONGEST_TIGHT_LOOP = 20  # instructions
_MORE_COPIES = 3


class Access(NamedTuple):
    address: Address
    size: int
    kind: int
    stream: Stream


class MultipleAccess(NamedTuple):
    """A gather, a string move or a tile's move, whose many addresses the runtime works out."""

    instruction: Any
    effects: Effects
    stream: Stream


class MaskCount(NamedTuple):
    register: int
    lanes: int
    tally_index: int


@dataclass
class Batch:
    block_tally_index: int | None = None  # only a block's first batch counts the block
    follows_context: bool = False  # it first looks whether another context was announced
    accesses: list[Access] = field(default_factory=list)
    masks: list[MaskCount] = field(default_factory=list)
    multiple: MultipleAccess | None = None
    registers: set[int] = field(default_factory=set)  # that its addresses need
    dead: frozenset[int] = frozenset()  # registers that the block sets before it reads them

    def add(self, new: Access) -> None:
        for index, old in enumerate(self.accesses):
            if merged := _merged(old, new):
                self.accesses[index] = merged
                return
        self.accesses.append(new)
        new.stream.accesses += 1


def _merged(old: Access, new: Access) -> Access | None:
    """Accesses that lie within 64 bytes touch two lines at most, so one test serves them."""
    if old.address[:3] != new.address[:3]:
        return None
    low = min(old.address[3], new.address[3])
    size = max(old.address[3] + old.size, new.address[3] + new.size) - low
    are_same_bytes = size == old.size == new.size
    if size > LINE_BYTES or not (old.kind == new.kind or are_same_bytes):
        return None
    return Access((*old.address[:3], low), size, max(old.kind, new.kind), old.stream)


def kind_of(memory: MemoryAccess) -> int:
    if memory.is_non_temporal:
        return NON_TEMPORAL
    return WRITE if memory.writes else READ


def _is_tight_loop(body: Body, block: list[Any]) -> bool:
    """Each of its iterations would wait for the last one's count to come back from memory."""
    last = block[-1]
    is_loop = last.is_jcc_short_or_near and last.near_branch_target == block[0].ip
    if not is_loop or len(block) > _LONGEST_TIGHT_LOOP:
        return False
    addresses = {each.ip for each in block}
    is_marked = addresses & {*body.phase_entries, *body.phase_exits}
    is_traced_from = body.trace and addresses & body.trace.crossings
    return not (is_marked or is_traced_from)


class BlockPlan:
    """`batches` are by the address of the instruction that each runs before."""

    def __init__(self, body: Body, block: list[Any], allocator: TallyAllocator) -> None:
        self._body = body
        self._allocator = allocator
        instructions = [(each.ip, body.bytes_of(each)) for each in block]
        self.tallies = BlockTallies(allocator.take(len(block)), instructions)
        follows_context = allocator.contexts > 1 and block[0].ip == body.entry
        self._batch = Batch(self.tallies.tally_index, follows_context)
        self._changed: set[int] = set()  # the registers that were written since that batch
        self.batches = {block[0].ip: self._batch}
        for instruction, (_, code) in zip(block, instructions):
            effects = effects_of(code)
            self._add_probes(instruction, effects)
            self._changed |= effects.written
        self._find_dead_registers()
        if _is_tight_loop(body, block) and not follows_context:
            first = allocator.take(_MORE_COPIES)
            self.tallies.copy_tallies = range(first, first + _MORE_COPIES)

    def batches_of_copies(self) -> Iterator[dict[int, Batch]]:
        """They are as the block's own, but each copy has its own count."""
        start, _ = self.tallies.instructions[0]
        for index in self.tallies.copy_tallies:
            yield self.batches | {start: replace(self.batches[start], block_tally_index=index)}

    def _add_probes(self, instruction: Any, effects: Effects) -> None:
        address = self._simulated_address(effects)
        is_multiple = effects.is_gather or effects.is_tile_move or effects.string_element_bytes > 0
        if not (address or effects.mask or is_multiple):
            return
        used = [*(address or ())[:2], effects.mask]
        needed = {RegisterExt.full_register(register) for register in used if register}
        batch = self._batch_before(instruction.ip, needed, is_multiple)
        batch.registers |= needed
        if is_multiple:
            if effects.string_element_bytes:
                batch.registers |= effects.needed
            stream = self._stream(instruction.ip, instruction.ip)
            batch.multiple = MultipleAccess(instruction, effects, stream)
        elif address and effects.memory:
            size = min(effects.memory.size, LINE_BYTES)
            stream = self._stream(address[:2], instruction.ip)
            stream.size = max(stream.size, size)
            batch.add(Access(address, size, kind_of(effects.memory), stream))
        if effects.mask:
            tally_index = self._allocator.take()
            self.tallies.lane_tallies[instruction.ip] = tally_index
            batch.masks.append(MaskCount(effects.mask, effects.lanes, tally_index))

    def _simulated_address(self, effects: Effects) -> Address | None:
        address = effects.memory and effects.memory.moving_address
        if not address:
            return None
        is_local = self._body.has_frame_pointer and address[:2] == (Register.RBP, Register.NONE)
        return None if is_local else address

    def _batch_before(self, address: int, needed: set[int], is_multiple: bool) -> Batch:
        leaves_no_scratch = (needed | self._batch.registers).issuperset(SCRATCH)
        needs_its_own = is_multiple or leaves_no_scratch or needed & self._changed
        if needs_its_own and address not in self.batches:
            self._batch = self.batches[address] = Batch()
            self._changed = set()
        return self._batch

    def _stream(self, key: object, address: int) -> Stream:
        if key not in self.tallies.streams:
            self.tallies.streams[key] = Stream(self._allocator.take(STREAM_WORDS), address)
        return self.tallies.streams[key]

    def _find_dead_registers(self) -> None:
        dead = frozenset[int]()
        for address, code in reversed(self.tallies.instructions):
            effects = effects_of(code)
            dead = (dead - effects.needed) | effects.overwritten
            if address in self.batches:
                self.batches[address].dead = dead
