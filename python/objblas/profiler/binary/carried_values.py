"""The values that one iteration of a loop hands to the next, in registers or in slots of the stack.

It finds which instruction's result each one uses. A result that comes back round to itself is a
counter, a reduction or a recurrence. One that does not is only forwarded.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from .loops import Block, MachineLoop
from .operation import FLAGS, Operation

_FROM_LAST_ITERATION = -1  # in place of the instruction that made a value
_ALWAYS = 0.99  # of a loop's iterations

Makers = dict[Hashable, frozenset[int]]  # by a register or a slot, the instructions that set it


class Carry(Enum):
    COUNTER = auto()
    REDUCTION = auto()
    RECURRENCE = auto()
    STORED = auto()  # the compiler kept what one iteration stored, for the next to use
    FORWARDED = auto()


class CarriedValue(NamedTuple):
    kind: Carry
    maker: Operation
    user: Operation


class CarriedValues:
    def __init__(
        self,
        loop: MachineLoop,
        slot_of: Callable[[Operation], Hashable | None],
        is_fixed: Callable[[Operation], bool],
        results_of: Callable[[Operation], frozenset[int]],
    ) -> None:
        """`is_fixed` says whether an access stays at one address while this loop runs.
        `results_of` gives the registers that a call sets."""
        self._loop = loop
        self._slot_of = slot_of
        self._is_fixed = is_fixed
        self._results_of = results_of
        self._blocks = sorted(loop.blocks, key=lambda block: block.start)
        self._operations = [each for block in self._blocks for each in block.operations]
        self._block_of = [block for block in self._blocks for _ in block.operations]
        self._numbers = {each.address: n for n, each in enumerate(self._operations)}
        self._inputs = defaultdict[int, set[int]](set)
        self._users = defaultdict[int, set[int]](set)
        self._carried: set[tuple[int, int]] = set()  # each a maker and a user
        self._factors: set[tuple[int, int]] = set()  # of a fused multiply-add
        self._link()
        self._from_data = self._find_data()

    def find(self) -> list[CarriedValue]:
        cycles = self._cycles()
        found = {}
        for maker, user in sorted(self._carried):
            cycle = cycles[maker]
            if cycle is cycles[user]:
                if min(cycle) in found:
                    continue
                key, kind, origin = min(cycle), self._kind_of_cycle(cycle), self._main_step(cycle)
            else:
                origin = self._origin(maker)
                if origin in found:
                    continue
                key, kind = origin, self._kind_of_forwarded(origin)
            found[key] = CarriedValue(kind, self._operations[origin], self._operations[user])
        return list(found.values())

    def depends_on_data(self, operation: Operation) -> bool:
        """Whether its result follows from what the loop loads, and not from counters alone."""
        return self._numbers[operation.address] in self._from_data

    def has_address_from_data(self, operation: Operation) -> bool:
        use = operation.memory
        address = {use.base, use.scaled} if use else set()
        makers = self._inputs[self._numbers[operation.address]] & self._from_data
        return any(address & self._operations[maker].writes for maker in makers)

    def only_adds(self, load: Operation, store: Operation) -> bool:
        """Whether all that becomes of the loaded value is to be added to, and stored."""
        number = self._numbers[load.address]
        if load.kind == "fma" and load.addend:  # a register, so the loaded value is a factor
            return False
        has_added = False
        while (operation := self._operations[number]) is not store:
            users = {x for x in self._users[number] if self._operations[x].flow == "next"}
            if len(users) != 1 or not (operation.combines == "add" or self._only_moves(number)):
                return False
            has_added |= operation.combines == "add"
            if (number, *users) in self._factors or (number, *users) in self._carried:
                return False
            [number] = users
        return has_added

    def makers_of(self, operation: Operation, register: int) -> list[Operation]:
        """The loop's instructions that may have made the value which it finds there."""
        makers = (self._operations[x] for x in self._inputs[self._numbers[operation.address]])
        return [maker for maker in makers if register in maker.writes]

    def _reads(self, operation: Operation) -> Iterator[Hashable]:
        yield from operation.reads - operation.merges
        if use := operation.memory:
            yield from filter(None, (use.base, use.scaled))
            if use.reads and (slot := self._slot_of(operation)):
                yield slot

    def _writes(self, operation: Operation) -> Iterator[Hashable]:
        yield from self._results_of(operation) if operation.flow == "call" else operation.writes
        if operation.memory and operation.memory.writes and (slot := self._slot_of(operation)):
            yield slot

    def _is_repeat(self, block: Block, successor: Block) -> bool:
        loop = self._loop
        return block in loop.last_blocks if loop.last_blocks else successor is loop.header

    def _link(self) -> None:
        at_starts = self._makers_at_starts()
        at_repeat = defaultdict[Hashable, set[int]](set)
        from_before = []
        for block, makers in at_starts.items():
            for operation in block.operations:
                user = self._numbers[operation.address]
                for variable in self._reads(operation):
                    for maker in makers.get(variable, (_FROM_LAST_ITERATION,)):
                        if maker == _FROM_LAST_ITERATION:
                            from_before.append((variable, user))
                        else:
                            self._add_link(maker, user, variable)
                makers.update(dict.fromkeys(self._writes(operation), frozenset([user])))
            if any(x in self._loop.blocks and self._is_repeat(block, x) for x in block.successors):
                for variable, own in makers.items():
                    at_repeat[variable] |= own - {_FROM_LAST_ITERATION}
        for variable, user in from_before:
            for maker in at_repeat[variable]:
                self._add_link(maker, user, variable)
                self._carried.add((maker, user))

    def _add_link(self, maker: int, user: int, variable: Hashable) -> None:
        self._inputs[user].add(maker)
        self._users[maker].add(user)
        operation = self._operations[user]
        if operation.kind == "fma" and variable != operation.addend:
            self._factors.add((maker, user))

    def _makers_at_starts(self) -> dict[Block, Makers]:
        """Within one iteration. What is missing comes from the last one, or from outside."""
        inside = self._loop.blocks
        firsts = [
            x for a in self._blocks for x in a.successors if x in inside and self._is_repeat(a, x)
        ]
        found: dict[Block, Makers] = {block: {} for block in firsts}
        own = {block: self._last_makers_in(block) for block in self._blocks}
        changed = set(found)
        while changed:
            # Most jumps go forward, so a sweep in the order of addresses settles most blocks.
            for block in self._blocks:
                if block not in changed:
                    continue
                changed.remove(block)
                makers = found[block] | own[block]
                for after in block.successors:
                    if after in inside and not self._is_repeat(block, after):
                        merged = _merged(found[after], makers) if after in found else makers
                        if merged != found.get(after):
                            found[after] = merged
                            changed.add(after)
        return {block: dict(makers) for block, makers in found.items()}

    def _last_makers_in(self, block: Block) -> Makers:
        return {
            variable: frozenset([self._numbers[operation.address]])
            for operation in block.operations
            for variable in self._writes(operation)
        }

    def _find_data(self) -> set[int]:
        waiting = [
            number
            for number, each in enumerate(self._operations)
            if each.flow == "call"
            or (_loads(each) and not self._slot_of(each) and not self._is_fixed(each))
        ]
        found = set(waiting)
        while waiting:
            fresh = self._users[waiting.pop()] - found
            found |= fresh
            waiting += fresh
        return found

    def _cycles(self) -> list[set[int]]:
        """By an instruction's number, those that it depends on and that depend on it."""
        from scipy.sparse import coo_array, csgraph

        count = len(self._operations)
        edges = [(maker, user) for maker, users in self._users.items() for user in users]
        ends = np.array(edges, np.int32).reshape(-1, 2).T
        graph = coo_array((np.ones(len(edges)), ends), (count, count))
        labels = csgraph.connected_components(graph, connection="strong")[1].tolist()
        groups = defaultdict[int, set[int]](set)
        for number, label in enumerate(labels):
            groups[label].add(number)
        return [groups[label] for label in labels]

    def _main_step(self, cycle: set[int]) -> int:
        return max(
            sorted(cycle),
            key=lambda n: (self._operations[n].work.flops > 0, not self._only_moves(n)),
        )

    def _only_moves(self, number: int) -> bool:
        """A shuffle of lanes, a choice between values and a comparison for one count too."""
        operation = self._operations[number]
        is_shuffle = operation.kind == "shuffle" and operation.rearranges
        return not operation.combines and (
            operation.kind == "move" or is_shuffle or operation.selects
        )

    def _kind_of_cycle(self, cycle: set[int]) -> Carry:
        steps = [self._operations[n] for n in cycle if not self._only_moves(n)]
        if any(self._is_address_of(n, cycle) for n in cycle):
            return Carry.RECURRENCE
        ways = {each.combines for each in steps}
        only_adds = ways <= {"add"} or all(each.linear or each.combines == "add" for each in steps)
        is_integer = not any(each.work.flops for each in steps)
        if only_adds and is_integer and not cycle & self._from_data and self._always_counts(cycle):
            return Carry.COUNTER
        users = {user for n in cycle for user in self._users[n]} - cycle
        is_read = any(not self._only_keeps(self._operations[user]) for user in users)
        is_factor = any(maker in cycle and user in cycle for maker, user in self._factors)
        compares = any(FLAGS in self._operations[n].writes and self._only_moves(n) for n in cycle)
        is_mixed = len(ways) > 1 or "" in ways or (compares and ways)
        return Carry.RECURRENCE if is_read or is_factor or is_mixed else Carry.REDUCTION

    def _is_address_of(self, number: int, cycle: set[int]) -> bool:
        """Whether it loads from where the cycle points, as in a linked list."""
        operation = self._operations[number]
        if not operation.memory or self._slot_of(operation):
            return False
        address = {operation.memory.base, operation.memory.scaled}
        return any(address & self._operations[x].writes for x in self._inputs[number] & cycle)

    def _only_keeps(self, operation: Operation) -> bool:
        """A sum may be stored each time, as long as it stays at one address."""
        is_store = operation.kind == "move" and operation.memory and operation.memory.writes
        return bool(is_store and (self._slot_of(operation) or self._is_fixed(operation)))

    def _always_counts(self, cycle: set[int]) -> bool:
        """One that counts only under a condition depends on the data."""
        runs = defaultdict[MachineLoop, int](int)
        for number in (n for n in cycle if not self._only_moves(n)):
            block = self._block_of[number]
            runs[_innermost(self._loop, block)] += block.times
        return not runs or any(times >= _ALWAYS * x.header.times for x, times in runs.items())

    def _origin(self, number: int) -> int:
        """Back through copies."""
        seen = {number}
        while self._is_copy(number) and (makers := self._inputs[number] - seen):
            number = min(makers)
            seen.add(number)
        return number

    def _is_copy(self, number: int) -> bool:
        operation = self._operations[number]
        return operation.kind == "move" and (not operation.memory or bool(self._slot_of(operation)))

    def _kind_of_forwarded(self, origin: int) -> Carry:
        operation = self._operations[origin]
        if origin not in self._from_data and not operation.work.flops:
            return Carry.COUNTER
        copies = {origin}
        for _ in range(3):
            copies |= {user for n in copies for user in self._users[n] if self._is_copy(user)}
        stores = (self._operations[user] for n in copies for user in self._users[n])
        written = self._written_by(copies)
        is_stored = any(
            x.memory and x.memory.writes and x.reads & written and not self._slot_of(x)
            for x in stores
        )
        return Carry.STORED if is_stored and operation.kind != "move" else Carry.FORWARDED

    def _written_by(self, numbers: set[int]) -> set[int]:
        return {register for number in numbers for register in self._operations[number].writes}


def _loads(operation: Operation) -> bool:
    return bool(operation.memory and operation.memory.reads)


def _merged(first: Makers, second: Makers) -> Makers:
    earlier = frozenset([_FROM_LAST_ITERATION])
    differing = {variable for variable, _ in first.items() ^ second.items()}
    return first | {x: first.get(x, earlier) | second.get(x, earlier) for x in differing}


def _innermost(loop: MachineLoop, block: Block) -> MachineLoop:
    inner = next((child for child in loop.children if block in child.blocks), None)
    return _innermost(inner, block) if inner else loop
