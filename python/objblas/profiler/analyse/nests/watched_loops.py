"""One machine loop, with what the counted run's windows saw of it."""

import re
from collections import defaultdict
from collections.abc import Hashable
from functools import cache, cached_property

from ....results.dependences import LoopName
from ...binary.carried_values import CarriedValues
from ...binary.instruction_sets import instruction_set
from ...binary.loops import MachineLoop
from ...binary.operation import Operation
from ...recording.conditionals import compiled_lines
from ...recording.contents import Recording
from ...recording.observations import (
    Instruction,
    ObservedAccess,
    ObservedDependence,
    ObservedLoop,
    Step,
)
from ..loop_matching import operations_in
from ..source_loops import FunctionLoops, SourceLoop
from ..trips import factor_of
from .source_text import ArrayUse, LoopText, array_uses

_UNFINISHED_STARTS = 2  # one for each window that ran out of events
_SAME_COUNT = 0.05  # between a loop's observed iterations and the runs of its header


class ObservationIndex:
    def __init__(self, recording: Recording) -> None:
        seen = recording.observations
        self.recording = recording
        self.accesses = {each.instruction: each for each in seen.accesses}
        self.block_runs = {each.start: each.runs for each in seen.blocks}
        self.choices = {(each.start[0], each.last): each for each in seen.blocks if each.predicted}
        self.dependences = defaultdict[int, list[ObservedDependence]](list)
        for dependence in seen.dependences:
            self.dependences[dependence.loop].append(dependence)
        self.loops = defaultdict[int, dict[int, ObservedLoop]](dict)  # by function, and number
        for number, loop in enumerate(seen.loops):
            self.loops[loop.function][number] = loop
        self._functions = {(each.file, each.start): each for each in recording.functions}
        self.registers_left_alone = cache(self._find_registers_left_alone)

    def _find_registers_left_alone(self, file: int, start: int, among: frozenset[int]) -> set[int]:
        function = self._functions.get((file, start))
        if not (function and function.symbol and function.code):
            return set()
        machine = instruction_set(self.recording.files[file].machine)
        operations = machine.decode_operations(function.code, start)
        inside = range(start, start + len(function.code))
        if any(x.flow in ("jump", "switch") and x.target not in inside for x in operations):
            return set()
        return set(among).difference(*(each.writes for each in operations))


class WatchedLoop:
    def __init__(
        self, loop: MachineLoop, function: int, loops: FunctionLoops, seen: ObservationIndex
    ) -> None:
        self.loop = loop
        self.function = function  # its number in the recording
        self.loops = loops
        self.seen = seen
        self.origin: SourceLoop = loops.origins[loop]
        self.operations = sorted(operations_in(loop), key=lambda each: each.address)
        self.own = {(function, each.address): each for each in self.operations}
        self.number = self._find_number()
        self.observed = None if self.number is None else seen.loops[function][self.number]

    def _find_number(self) -> int | None:
        """The windows were planned without counts, and so may have other loops than these."""
        addresses = {each.address for each in self.operations}
        header_runs = self.seen.block_runs.get((self.function, self.loop.header.start), 0)
        for number, observed in self.seen.loops[self.function].items():
            is_same = self.loop.header.start in observed.blocks and addresses.issuperset(
                observed.blocks
            )
            slack = _SAME_COUNT * header_runs + 2
            if is_same and abs(observed.iterations - header_runs) <= slack:
                return number
        return None

    @property
    def trips(self) -> float:
        """Of the machine code."""
        return self.loop.header.times / self.loop.entries

    @cached_property
    def factor(self) -> int:
        """The source's iterations in one of the machine's, or 0 if that cannot be told."""
        return factor_of(self.loop, self.loops)

    @cached_property
    def accesses(self) -> list[ObservedAccess]:
        """Those that were seen under it, in its callees too, but not those to its own slots."""
        under = (each for each in self.seen.accesses.values() if self.steps_within(each))
        slots = {instruction for instruction, each in self.own.items() if self.slot_of(each)}
        return [each for each in under if each.instruction not in slots]

    @property
    def name(self) -> LoopName:
        origin = self.origin
        location = (
            f"{origin.file}:{origin.line}"
            if origin.file
            else f"{origin.function}+{origin.offset:#x}"
        )
        return LoopName(location, self.text.counter if self.text else None)

    @property
    def is_shared_among_threads(self) -> bool:
        """By its source, whether or not the build heeds that."""
        path = self.loops.matches[self.loop]
        return bool(path and path[-1].statement.directive)

    @property
    def directives_condition(self) -> str:
        """The preprocessor's line just above its directive, if this build has no such region."""
        directive = self.loops.matches[self.loop][-1].statement.directive
        above = (self.text_of(line).strip() for line in range(directive - 1, directive - 4, -1))
        text = next(filter(None, above), "")
        is_conditional = re.match(r"#\s*if", text) and not re.search(r"\b_OPENMP\b", text)
        return text if is_conditional and not self.loops.is_outlined else ""

    @cached_property
    def text(self) -> LoopText | None:
        path = self.loops.matches[self.loop]
        if not path or path[-1].number < 0:
            return None
        level = path[-1]
        recording = self.seen.recording
        with_code = {
            x.line for x in recording.functions[self.function].lines if x.file == level.file
        }
        lines = compiled_lines(recording.sources.get(level.file, {}), with_code)
        return LoopText(level.file, lines, level.statement)

    @cached_property
    def values(self) -> CarriedValues:
        return CarriedValues(self.loop, self.slot_of, self.is_fixed, self._results_of)

    def _results_of(self, call: Operation) -> frozenset[int]:
        """A compiler may keep its own values in registers that it knows a callee to leave alone."""
        file = self.seen.recording.functions[self.function].file
        return call.writes - self.seen.registers_left_alone(file, call.target or 0, call.writes)

    @cached_property
    def _written_registers(self) -> set[int]:
        return {register for each in self.operations for register in each.writes}

    def slot_of(self, operation: Operation) -> Hashable | None:
        """For a local variable, or a register that was spilt."""
        use = operation.memory
        if not use or use.scaled or not (use.is_on_stack or use.base == self.loops.frame_pointer):
            return None
        return "slot", use.base, use.displacement

    def is_fixed(self, operation: Operation) -> bool:
        """Whether its address stays the same while this loop runs."""
        use = operation.memory
        if not use or operation.hides_accesses:
            return False
        if self._written_registers.isdisjoint((use.base, use.scaled)):
            return True
        access = self.seen.accesses.get((self.function, operation.address))
        if not (access and self.observed):
            return False
        steps = self.steps_within(access)
        # A step counts as steady with a few exceptions. Here, it may move only between starts.
        stays = max(access.rises, access.jumps) <= self.observed.whole_runs + _UNFINISHED_STARTS
        return stays and bool(steps) and all(step.bytes == 0 for step in steps)

    def steps_within(self, access: ObservedAccess) -> list[Step]:
        """From the innermost loop out to this one; or none, if that is not among them."""
        numbers = [step.loop for step in access.steps]
        return access.steps[: numbers.index(self.number) + 1] if self.number in numbers else []

    def step_of(self, instruction: Instruction) -> Step | None:
        """None if it was not seen to move with this loop at all."""
        access = self.seen.accesses.get(instruction)
        steps = self.steps_within(access) if access else []
        return steps[-1] if steps else None

    def line_of(self, operation: Operation) -> int:
        """In the loop's own function."""
        if not self.loops.paths.has_lines:
            return 0
        line = self.loops.line_within(operation.address, self.origin.function)
        return line[1] if line else 0

    def text_of(self, line: int) -> str:
        return self.seen.recording.sources.get(self.origin.file, {}).get(line, "")

    def uses_on(self, line: int) -> list[ArrayUse]:
        return array_uses(self.text_of(line), self.origin.file)
