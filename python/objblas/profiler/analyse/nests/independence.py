"""Whether a loop's iterations depend on each other: through memory, registers or its variables.

A dependence that was seen is certain. That none was seen is only evidence, and so it needs several
iterations, all of the loop's stores, and no code that the window could not see.
"""

import re
from collections.abc import Iterator

from ....results.dependences import Dependence, Independence, Link
from ... import thresholds
from ...binary.carried_values import CarriedValue, Carry
from ...binary.instruction_sets import instruction_set
from ...binary.operation import LONGEST_INSTRUCTION, Operation
from ...recording.observations import (
    DependenceKind,
    Instruction,
    ObservedDependence,
)
from ..parts import line_at
from .coverage import saw_enough
from .hidden_writes import may_set_passed_variables
from .source_text import Scalars, is_fortran
from .unseen_code import has_unrun_stores, was_reordered
from .watched_loops import WatchedLoop

_LINKS = {
    DependenceKind.READ_AFTER_WRITE: Link.READS_WRITTEN,
    DependenceKind.WRITE_AFTER_READ: Link.OVERWRITES_READ,
    DependenceKind.WRITE_AFTER_WRITE: Link.OVERWRITES_WRITTEN,
}


def independence_of(loop: WatchedLoop) -> Independence:
    if len(loop.operations) > thresholds.LONGEST_PATH or not loop.loops.follows_registers:
        return Independence()
    if was_reordered(loop):
        return Independence()
    return _Judge(loop).independence()


class _Judge:
    def __init__(self, loop: WatchedLoop) -> None:
        self._loop = loop
        self._seen = loop.seen
        self._own = loop.own
        text = loop.text
        self._scalars = text.scalars() if text and text.counter else None
        self._overwritten = text.overwritten_arrays() if text and text.counter else {}
        self._values = loop.values.find()
        self._scratch: list[str] = []
        self._fixed_stores: list[Dependence] = []
        # Values that pass through a call are followed only in the source.
        self._is_in_doubt = not self._scalars and any(x.flow == "call" for x in loop.operations)

    def independence(self) -> Independence:
        found = [*self._through_memory(), *self._through_registers(), *self._through_variables()]
        # A sum that stays in a register may still be stored each time.
        sums = {each.earlier_line for each in found if each.link is Link.REDUCTION}
        found = [
            each for each in found if not (each in self._fixed_stores and each.later_line in sums)
        ]
        found += self._through_hidden_arrays({each.name for each in found})
        found.sort(key=lambda each: list(Link).index(each.link))
        found = [
            x._replace(is_element=self._is_element(x)) if x.link is Link.REDUCTION else x
            for x in found
        ]
        reduced = {each.name for each in found if each.link is Link.REDUCTION}
        observed = self._loop.observed
        private = self._scalars.private if self._scalars else []
        return Independence(
            dependences=tuple(dict.fromkeys(found)),
            is_complete=self._is_complete(),
            iterations_seen=observed.iterations * (self._loop.factor or 1) if observed else 0,
            private=tuple(name for name in private if name not in reduced),
            scratch_arrays=tuple(
                x for x in dict.fromkeys(self._scratch) if x not in (*reduced, *private)
            ),
        )

    def _is_complete(self) -> bool:
        loop = self._loop
        if self._is_in_doubt or not saw_enough(loop):
            return False
        return not (has_unrun_stores(loop) or may_set_passed_variables(loop))

    def _through_hidden_arrays(self, named: set[str | None]) -> list[Dependence]:
        """A small array may be in registers, where no window sees it."""
        hidden = {
            name: is_used
            for name, is_used in self._overwritten.items()
            if name not in named and name not in self._scratch
        }
        self._scratch += [name for name, is_used in hidden.items() if is_used]
        if hidden and any(each.kind is Carry.FORWARDED for each in self._values):
            self._is_in_doubt = True
        link = Link.OVERWRITES_WRITTEN
        return [Dependence(link, 0, 0, x, True) for x, is_used in hidden.items() if not is_used]

    def _is_element(self, reduction: Dependence) -> bool:
        return any(
            x.is_written and x.name == reduction.name
            for x in self._loop.uses_on(reduction.earlier_line)
        )

    def _through_memory(self) -> Iterator[Dependence]:
        number = self._loop.number
        own = [] if number is None else self._seen.dependences.get(number, [])
        own = [each for each in own if not self._is_one_slot(each)]
        flows = [each for each in own if each.kind is DependenceKind.READ_AFTER_WRITE]
        sums = {end for each in flows if self._is_sum(each) for end in (each.earlier, each.later)}
        for each in sorted(own, key=lambda each: -each.times):
            if each.earlier in sums and each.later in sums:
                if each in flows:
                    yield self._memory_sum(each)
            elif self._may_be_one_iteration(each):
                self._is_in_doubt = True
            elif not self._is_scratch(each):
                dependence = self._dependence(each)
                store = self._own.get(each.later)
                if each.earlier == each.later and store and self._loop.is_fixed(store):
                    self._fixed_stores.append(dependence)
                yield dependence

    def _may_be_one_iteration(self, seen: ObservedDependence) -> bool:
        """A compiler may move a body's last statement behind the start of the machine's next
        iteration. By the source, both ends then use only this iteration's own element."""
        loop = self._loop
        counter = loop.text and loop.text.counter
        writer = seen.later if seen.kind is DependenceKind.WRITE_AFTER_READ else seen.earlier
        other = seen.earlier if writer == seen.later else seen.later
        name = self._written_name(writer)
        if not (counter and name and other in self._own):
            return False
        written = (x for x in loop.uses_on(self._line(writer)) if x.name == name and x.is_written)
        elements = {tuple(use.subscripts) for use in written}
        used = {tuple(x.subscripts) for x in loop.uses_on(self._line(other)) if x.name == name}
        return len(loop.loop.blocks) > 1 and used == elements and all(counter in x for x in used)

    def _dependence(self, seen: ObservedDependence) -> Dependence:
        writer = seen.later if seen.kind is DependenceKind.WRITE_AFTER_READ else seen.earlier
        is_rolled = self._loop.factor == 1
        return Dependence(
            _LINKS[seen.kind],
            self._line(seen.earlier),
            self._line(seen.later),
            self._written_name(writer),
            is_adjacent=is_rolled and 2 * seen.adjacent > seen.times,
            keeps_its_place=seen.kind is not DependenceKind.WRITE_AFTER_READ and not seen.misplaced,
        )

    def _memory_sum(self, seen: ObservedDependence) -> Dependence:
        store = self._own.get(seen.earlier)
        steps = self._loop.steps_within(self._seen.accesses[seen.earlier])
        is_scalar = self._loop.is_fixed(store) if store else all(step.bytes == 0 for step in steps)
        is_indexed = store and self._loop.values.has_address_from_data(store)
        line = self._line(seen.earlier)
        return Dependence(
            Link.REDUCTION if is_scalar and not is_indexed else Link.ARRAY_SUM,
            line,
            line,
            self._written_name(seen.earlier),
            is_adjacent=2 * seen.adjacent > seen.times,
            keeps_its_place=not seen.misplaced,
            is_floating=any(
                x.work.flops for x in self._own.values() if self._loop.line_of(x) == line
            ),
        )

    def _is_one_slot(self, seen: ObservedDependence) -> bool:
        """Such a one is followed with the registers."""
        ends = [self._own.get(end) for end in (seen.earlier, seen.later)]
        slots = {end and self._loop.slot_of(end) for end in ends}
        return len(slots) == 1 and None not in slots

    def _is_sum(self, seen: ObservedDependence) -> bool:
        """A load, and a store of that plus something to the same address."""
        store, load = self._operation_at(seen.earlier), self._operation_at(seen.later)
        if store.combines == load.combines == "add" and all(
            x.memory and x.memory.writes for x in (store, load)
        ):
            return True
        if not (seen.earlier in self._own and seen.later in self._own):
            return False
        if not (store.memory and load.memory) or store is load:
            return False
        return store.memory[:5] == load.memory[:5] and self._loop.values.only_adds(load, store)

    def _is_scratch(self, seen: ObservedDependence) -> bool:
        """Each iteration writes the same cells, and none reads another's."""
        if seen.kind is not DependenceKind.WRITE_AFTER_WRITE:
            return False
        ends = seen.earlier, seen.later
        if all(map(self._is_private_already, ends)):
            return True
        if not all(step and step.bytes == 0 for step in map(self._loop.step_of, ends)):
            return False
        name = self._written_name(seen.later)
        if not (self._is_read(name) if name else self._is_loaded_again(seen.later)):
            return False
        self._scratch.append(name or f"what line {self._line(seen.later)} writes")
        return True

    def _is_loaded_again(self, store: Instruction) -> bool:
        address = self._seen.accesses[store].first_address
        loads = (access for access in self._loop.accesses if not access.writes)
        return bool(address) and any(load.first_address == address for load in loads)

    def _is_private_already(self, store: Instruction) -> bool:
        """Whether it is to a callee's own variable, or to one that the loop's body declares. Slots
        and inlined code are judged by the source's text."""
        operation = self._operation_at(store)
        is_on_stack = bool(operation.memory and operation.memory.is_on_stack)
        text = self._loop.text
        if store not in self._own:
            return is_on_stack
        if self._loop.slot_of(operation):
            return True
        name = self._written_name(store)
        return bool(is_on_stack and text and (not name or name in text.local_names))

    def _operation_at(self, instruction: Instruction) -> Operation:
        if instruction in self._own:
            return self._own[instruction]
        number, address = instruction
        function = self._seen.recording.functions[number]
        machine = instruction_set(self._seen.recording.files[function.file].machine)
        code = function.code[address - function.start :][:LONGEST_INSTRUCTION]
        return machine.decode_operations(code, address)[0]

    def _is_read(self, name: str) -> bool:
        """Or else the last iteration's value is the result."""
        lines = {self._loop.line_of(each) for each in self._own.values()}
        return any(x.name == name and x.is_read for line in lines for x in self._loop.uses_on(line))

    def _through_registers(self) -> Iterator[Dependence]:
        for value in self._values:
            lines = self._loop.line_of(value.maker), self._loop.line_of(value.user)
            if value.kind is Carry.REDUCTION or self._is_named_reduction(value):
                name = self._assigned_name(lines[0])
                is_floating = bool(value.maker.work.flops)
                yield Dependence(
                    Link.REDUCTION, lines[0], lines[0], name, True, is_floating=is_floating
                )
            elif value.kind is Carry.RECURRENCE and not self._only_counts(value):
                yield Dependence(Link.RECURRENCE, *lines, self._assigned_name(lines[0]), True)
            elif value.kind is Carry.STORED:
                name = self._assigned_name(lines[0])
                yield Dependence(Link.READS_WRITTEN, *lines, name, True)
            elif value.kind is Carry.FORWARDED and not self._scalars:
                self._is_in_doubt = True  # the compiler may only have saved itself a load

    def _only_counts(self, value: CarriedValue) -> bool:
        """A compiler may derive one of its counters from another, on a loop's own line."""
        line = self._loop.line_of(value.maker)
        text = self._loop.text_of(line)
        is_header = _without_headers(text.lower()) != text.lower() and not self._assigned_name(line)
        is_integer = not (value.maker.work.flops or self._loop.values.depends_on_data(value.maker))
        return bool(self._scalars and is_header and is_integer)

    def _is_named_reduction(self, value: CarriedValue) -> bool:
        """A maximum that is found by a branch looks like any other value."""
        name = self._assigned_name(self._loop.line_of(value.maker))
        is_plain = value.kind is Carry.FORWARDED
        return bool(is_plain and self._scalars and name in self._scalars.reductions)

    def _through_variables(self) -> Iterator[Dependence]:
        scalars = self._scalars or Scalars([], [], [])
        named = {
            self._assigned_name(self._loop.line_of(each.maker))
            for each in self._values
            if each.kind is not Carry.COUNTER
        }
        has_flops = any(each.work.flops for each in self._own.values())
        for name in (x for x in scalars.reductions if x not in named):
            yield Dependence(Link.REDUCTION, 0, 0, name, True, is_floating=has_flops)
        for name in scalars.carried:
            yield Dependence(Link.VARIABLE, 0, 0, name, True)

    def _line(self, instruction: Instruction) -> int:
        if operation := self._own.get(instruction):
            return self._loop.line_of(operation)
        line = line_at(self._seen.recording.functions[instruction[0]], instruction[1])
        return line.line if line else 0

    def _written_name(self, instruction: Instruction) -> str | None:
        return self._assigned_name(self._line(instruction)) if instruction in self._own else None

    def _assigned_name(self, line: int) -> str | None:
        """What that line assigns, if it is one thing."""
        scalars = [x for own in self._scalars or () for x in own]
        text = self._loop.text_of(line)
        text = text.lower() if is_fortran(self._loop.origin.file) else text
        names = {use.name for use in self._loop.uses_on(line) if use.is_written}
        names |= {
            x
            for x in scalars
            if re.search(
                rf"(?<![\w\[]){re.escape(x)}\s*(\+\+|--|[-+*/|&^]?=[^=])", _without_headers(text)
            )
        }
        return names.pop() if len(names) == 1 else None


def _without_headers(text: str) -> str:
    return re.sub(r"\bfor\s*\([^;]*;[^;]*;[^)]*\)|\bdo\s+\w+\s*=", ";", text)
