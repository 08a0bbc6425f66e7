"""Whether a loop's iterations depend on each other: through memory, registers or its variables.

A dependence that was seen is certain. That none was seen is only evidence, and so it needs several
iterations, all of the loop's stores, and no code that the window could not see.
"""

import re
from collections.abc import Iterator
from itertools import product

from ....results.dependences import Dependence, Independence, Link
from ... import thresholds
from ...binary.carried_values import CarriedValue, Carry
from ...binary.instruction_sets import instruction_set
from ...binary.operation import Operation
from ...recording.observations import (
    DependenceKind,
    Instruction,
    ObservedAccess,
    ObservedDependence,
)
from ..parts import line_at
from ..trips import factor_of
from .source_text import ArrayUse, Scalars, array_uses, is_fortran
from .unseen_code import has_unrun_stores, was_reordered
from .watched_loops import WatchedLoop

_LINKS = {
    DependenceKind.READ_AFTER_WRITE: Link.READS_WRITTEN,
    DependenceKind.WRITE_AFTER_READ: Link.OVERWRITES_READ,
    DependenceKind.WRITE_AFTER_WRITE: Link.OVERWRITES_WRITTEN,
}
_LONGEST_INSTRUCTION = 15


def independence_of(loop: WatchedLoop) -> Independence:
    if len(loop.operations) > thresholds.LONGEST_PATH or not loop.loops.follows_registers:
        return Independence()
    if was_reordered(loop, factor_of(loop.loop, loop.loops) or 1):
        return Independence()
    return _Judge(loop).independence()


class _Judge:
    def __init__(self, loop: WatchedLoop) -> None:
        self._loop = loop
        self._seen = loop.seen
        self._own = {(loop.function, each.address): each for each in loop.operations}
        text = loop.text
        self._scalars = text.scalars() if text and text.counter else None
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
            is_complete=not self._is_in_doubt
            and self._saw_enough()
            and not has_unrun_stores(self._loop),
            iterations_seen=observed.iterations
            * (factor_of(self._loop.loop, self._loop.loops) or 1)
            if observed
            else 0,
            private=tuple(name for name in private if name not in reduced),
            scratch_arrays=tuple(
                x for x in dict.fromkeys(self._scratch) if x not in (*reduced, *private)
            ),
        )

    def _is_element(self, reduction: Dependence) -> bool:
        return any(
            x.is_written and x.name == reduction.name for x in self._uses(reduction.earlier_line)
        )

    def _through_memory(self) -> Iterator[Dependence]:
        own = self._seen.dependences.get(self._loop.number, []) if self._loop.observed else []  # type: ignore[arg-type]
        own = [each for each in own if not self._is_one_slot(each)]
        flows = [each for each in own if each.kind is DependenceKind.READ_AFTER_WRITE]
        sums = {end for each in flows if self._is_sum(each) for end in (each.earlier, each.later)}
        for each in sorted(own, key=lambda each: -each.times):
            if each.earlier in sums and each.later in sums:
                if each in flows:
                    yield self._memory_sum(each)
            elif not self._is_scratch(each):
                dependence = self._dependence(each)
                store = self._own.get(each.later)
                if each.earlier == each.later and store and self._loop.is_fixed(store):
                    self._fixed_stores.append(dependence)
                yield dependence

    def _dependence(self, seen: ObservedDependence) -> Dependence:
        writer = seen.later if seen.kind is DependenceKind.WRITE_AFTER_READ else seen.earlier
        is_rolled = factor_of(self._loop.loop, self._loop.loops) == 1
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
        if self._is_local(seen) or all(
            x in self._own and self._loop.slot_of(self._own[x]) for x in ends
        ):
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
        loads = (access for access, writes in self._moving_accesses() if not writes)
        return bool(address) and any(load.first_address == address for load in loads)

    def _is_local(self, seen: ObservedDependence) -> bool:
        """Whether its stores are to the stack of their own function."""
        uses = (self._operation_at(end).memory for end in (seen.earlier, seen.later))
        return all(use and use.is_on_stack for use in uses)

    def _operation_at(self, instruction: Instruction) -> Operation:
        if instruction in self._own:
            return self._own[instruction]
        number, address = instruction
        function = self._seen.recording.functions[number]
        machine = instruction_set(self._seen.recording.files[function.file].machine)
        code = function.code[address - function.start :][:_LONGEST_INSTRUCTION]
        return machine.decode_operations(code, address)[0]

    def _is_read(self, name: str) -> bool:
        """Or else the last iteration's value is the result."""
        lines = {self._loop.line_of(each) for each in self._own.values()}
        return any(x.name == name and x.is_read for line in lines for x in self._uses(line))

    def _through_registers(self) -> Iterator[Dependence]:
        for value in self._values:
            lines = self._loop.line_of(value.maker), self._loop.line_of(value.user)
            if value.kind is Carry.REDUCTION or self._is_named_reduction(value):
                name = self._assigned_name(lines[0])
                is_floating = bool(value.maker.work.flops)
                yield Dependence(
                    Link.REDUCTION, lines[0], lines[0], name, True, is_floating=is_floating
                )
            elif value.kind is Carry.RECURRENCE:
                yield Dependence(Link.RECURRENCE, *lines, self._assigned_name(lines[0]), True)
            elif value.kind is Carry.STORED:
                name = self._assigned_name(lines[0])
                yield Dependence(Link.READS_WRITTEN, *lines, name, True)
            elif value.kind is Carry.FORWARDED and not self._scalars:
                self._is_in_doubt = True  # the compiler may only have saved itself a load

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

    def _saw_enough(self) -> bool:
        loop = self._loop
        stores = [
            x for x in loop.operations if x.memory and x.memory.writes and not loop.slot_of(x)
        ]
        if not stores and not any(
            x.flow == "call" or (x.hides_accesses and x.kind != "gather") for x in loop.operations
        ):
            return True  # so the registers tell all
        observed = loop.observed
        if not observed or observed.has_blind_spots:
            return False
        has_whole_run = observed.whole_runs and observed.most_trips >= loop.trips / 2
        was_whole = has_whole_run or observed.most_in_a_row >= loop.trips
        if observed.most_in_a_row < thresholds.ITERATIONS_FOR_INDEPENDENCE and not was_whole:
            return False
        # A line may have copies that did not run in the windows, as in a vector loop's remainder.
        changing = [x for x in loop.operations if x in stores or x.flow == "call"]
        seen = [each for each in changing if self._was_seen((loop.function, each.address))]
        unseen_lines = {*map(loop.line_of, changing)} - {*map(loop.line_of, seen)}
        if unseen_lines or (len(seen) < len(changing) and not loop.text):
            return False
        return bool(was_whole and self._are_stores_regular()) or self._stays_apart()

    def _was_seen(self, instruction: Instruction) -> bool:
        """A store or a call that ran only outside the windows could be the one that matters."""
        if self._own[instruction].flow != "call":
            return instruction in self._seen.accesses
        block = next(x for x in self._loop.loop.blocks if self._own[instruction] in x.operations)
        return (instruction[0], block.start) in self._seen.block_runs

    def _moving_accesses(self) -> Iterator[tuple[ObservedAccess, bool]]:
        """Those that were seen under this loop, in its callees too. Each says if it may write."""
        for instruction, access in self._seen.accesses.items():
            operation = self._own.get(instruction)
            if self._loop.steps_within(access) and not (
                operation and self._loop.slot_of(operation)
            ):
                yield access, access.writes

    def _are_stores_regular(self) -> bool:
        """Stores through indices may meet with other data, even if they did not here."""
        for access, writes in self._moving_accesses():
            operation = self._own.get(access.instruction)
            if (
                writes
                and operation
                and self._loop.values.has_address_from_data(operation)
                and not self._is_through_row_pointers(access)
            ):
                return False
            if writes and not operation and self._loop.steps_within(access)[-1].bytes is None:
                return False
        return True

    def _is_through_row_pointers(self, store: ObservedAccess) -> bool:
        """It sweeps along a row, and each iteration of this loop has another row."""
        steps = self._loop.steps_within(store)
        return len(steps) > 1 and all(step.bytes for step in steps)

    def _fills_own_rows(self, access: ObservedAccess) -> bool:
        """Rows that were allocated one by one may lie among another array's, so only the names
        tell the two apart."""
        store = self._own.get(access.instruction)
        if not (store and access.writes and self._loop.values.has_address_from_data(store)):
            return False
        name = self._written_name(access.instruction)
        uses = (
            x for line in {*map(self._loop.line_of, self._own.values())} for x in self._uses(line)
        )
        own = [use for use in uses if use.name == name]
        return len(own) == 1 and not own[0].is_read

    def _stays_apart(self) -> bool:
        """For a loop that was seen only in part. Where a store would come to meet another access,
        the two must move alike, and be so near that the window would have shown it."""
        loop = self._loop
        assert loop.observed
        accesses = (pair for pair in self._moving_accesses() if not self._fills_own_rows(pair[0]))
        spans = [(self._span(access), writes) for access, writes in accesses]
        if not self._are_stores_regular() or any(not span and writes for span, writes in spans):
            return False
        stores = [span for span, writes in spans if span and writes]
        for (low, high, step), (other_low, other_high, other_step) in product(
            stores, (x for x, _ in spans if x)
        ):
            if low < other_high and other_low < high:
                apart = abs(low - other_low) / (abs(step) or 1)
                if step != other_step or (step and apart >= loop.observed.most_in_a_row - 1):
                    return False
        return True

    def _span(self, access: ObservedAccess) -> tuple[int, int, int] | None:
        """The addresses that it covers in one whole run of the loop, and its step."""
        steps = self._loop.steps_within(access)
        step = steps[-1].bytes
        if access.first_address is None or step is None:
            return None
        low, high = access.first_address, access.first_address + 1
        loops = self._seen.recording.observations.loops
        for each in steps:
            trips = self._loop.trips if each is steps[-1] else loops[each.loop].most_in_a_row
            reach = round((each.bytes or 0) * (trips - 1))
            low, high = low + min(0, reach), high + max(0, reach)
        return low, high, step

    def _line(self, instruction: Instruction) -> int:
        if operation := self._own.get(instruction):
            return self._loop.line_of(operation)
        line = line_at(self._seen.recording.functions[instruction[0]], instruction[1])
        return line.line if line else 0

    def _text(self, line: int) -> str:
        return self._seen.recording.sources.get(self._loop.origin.file, {}).get(line, "")

    def _uses(self, line: int) -> list[ArrayUse]:
        return array_uses(self._text(line), self._loop.origin.file)

    def _written_name(self, instruction: Instruction) -> str | None:
        return self._assigned_name(self._line(instruction)) if instruction in self._own else None

    def _assigned_name(self, line: int) -> str | None:
        """What that line assigns, if it is one thing."""
        scalars = [x for own in self._scalars or () for x in own]
        text = self._text(line).lower() if is_fortran(self._loop.origin.file) else self._text(line)
        names = {use.name for use in self._uses(line) if use.is_written}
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
