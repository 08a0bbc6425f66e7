"""Writes the file of csrc/counter/tracing/layout.h, and reads the observations from it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ....base.arrays import Array
from ....launch.layouts import constant, packed, structure
from ...binary.calls import import_called_before
from ...binary.libraries import is_pure_math
from ...binary.loops import Block, MachineLoop
from ...binary.operation import Operation
from ...binary.tallies import TallyAllocator
from ...binary.traces import FunctionTrace, Trigger
from ...recording.observations import (
    DependenceKind,
    Instruction,
    Observations,
    ObservedAccess,
    ObservedBlock,
    ObservedDependence,
    ObservedLoop,
    Step,
)
from ..catalog import Catalog
from .trace_targets import DecodedFunction, FunctionKey, Target, TraceChoice

# An event is a block or an access, and takes 20 to 60 ns. So these add up to a third of the timed
# run, which is a seventh of the counted one.
_EVENTS_A_SECOND = 5_000_000
# An outer loop needs about so many for a verdict, and they take under half a second.
_FEWEST_EVENTS = 8_000_000
_MOST_EVENTS = 100_000_000
_FEWEST_FOR_A_TARGET = 100_000
_FIRST_WINDOWS_SHARE = 0.7
_STEADY_SHARE = 0.9  # of the steps, which repeat the one before
_MOST_NUMBERS = 2**16 - 1
_TABLES = ("target", "traced_loop", "traced_block", "traced_access")


class Tracer:
    def __init__(self, choice: TraceChoice, tallies: TallyAllocator, seconds: float) -> None:
        """`seconds` is the timed run's length."""
        self._seconds = seconds
        self._loops: dict[MachineLoop | None, int] = {None: 0}
        self._blocks: list[tuple[DecodedFunction, Block]] = []
        self._accesses: list[tuple[DecodedFunction, Operation]] = []
        self._rows: dict[str, list[bytes]] = {name: [] for name in _TABLES}
        self._rows["traced_loop"].append(packed("traced_loop"))
        self.traces: dict[FunctionKey, FunctionTrace] = {}
        for function in choice.functions.values():
            if len(self._accesses) + len(function.operations) < _MOST_NUMBERS:
                self._add_function(function)
        for target in (each for each in choice.targets if each.function.key in self.traces):
            self._add_target(target, tallies.take())

    def write(self, path: Path) -> None:
        counts = dict(
            zip(("targets", "loops", "blocks", "accesses"), map(len, self._rows.values()))
        )
        header = packed("trace_header", later_nanoseconds=0.5e9 * self._seconds, **counts)
        dependences = bytes(constant("DEPENDENCE_SLOTS") * structure("dependence").itemsize)
        rows = (row for table in self._rows.values() for row in table)
        path.write_bytes(b"".join((header, *rows, dependences)))

    def read(self, path: Path, catalog: Catalog) -> Observations:
        offset = structure("trace_header").itemsize
        tables = []
        for name, rows in (*self._rows.items(), ("dependence", None)):
            count = len(rows) if rows is not None else constant("DEPENDENCE_SLOTS")
            tables.append(np.fromfile(path, structure(name), count, offset=offset))
            offset += count * structure(name).itemsize
        _, loops, blocks, accesses, dependences = tables
        return _Reader(self._loops, self._blocks, self._accesses, catalog).read(
            loops, blocks, accesses, dependences
        )

    def _add_function(self, function: DecodedFunction) -> None:
        trace = FunctionTrace()
        self.traces[function.key] = trace
        number = len(self.traces)
        for loop in function.loops:
            self._loops[loop] = len(self._loops)
            row = packed("traced_loop", parent=self._loops[loop.parent], function=number)
            self._rows["traced_loop"].append(row)
        for block in function.blocks:
            for run in _split_after_calls(block):
                self._add_block(function, block, run, number)
        for each in (x for x in function.operations if _is_worth_tracing(x, function)):
            assert each.memory
            trace.accesses[each.address] = len(self._accesses)
            self._accesses.append((function, each))
            use = each.memory
            row = packed("traced_access", size=use.size, reads=use.reads, writes=use.writes)
            self._rows["traced_access"].append(row)

    def _add_block(
        self, function: DecodedFunction, block: Block, run: Sequence[Operation], number: int
    ) -> None:
        """`run` is the part of the block up to a call, or after one."""
        trace = self.traces[function.key]
        loop = function.loop_of.get(block)
        start = run[0].address
        trace.blocks[start] = len(self._blocks)
        self._blocks.append((function, Block(list(run))))
        follows_call = any(x.flow == "call" and x.end == start for x in _before(block, run))
        has_switch = any(before.operations[-1].flow == "switch" for before in block.predecessors)
        if not loop or loop.children or follows_call or has_switch or start == function.key[1]:
            trace.crossings.add(start)
        flags = _flags(function, block, run, follows_call)
        row = packed(
            "traced_block",
            loop=self._loops[loop],
            function=number,
            flags=sum(constant(name) for name, is_set in flags.items() if is_set),
            end_in_page=run[-1].end % 4096,
        )
        self._rows["traced_block"].append(row)

    def _add_target(self, target: Target, countdown_index: int) -> None:
        trace = self.traces[target.function.key]
        starts = {target.function.key[1]}
        if target.loop:
            inside = target.loop.blocks
            before = {x for block in inside for x in block.predecessors if x not in inside}
            starts = {_split_after_calls(block)[-1][0].address for block in before} or starts
        for start in starts:
            trigger = Trigger(len(self._rows["target"]), countdown_index)
            trace.triggers.setdefault(start, []).append(trigger)
            trace.crossings.add(start)
        in_all = min(max(_FEWEST_EVENTS, _EVENTS_A_SECOND * self._seconds), _MOST_EVENTS)
        events = max(_FEWEST_FOR_A_TARGET, target.share * in_all)
        row = packed(
            "target",
            first_events=_FIRST_WINDOWS_SHARE * events,
            later_events=(1 - _FIRST_WINDOWS_SHARE) * events,
            countdown_index=countdown_index,
            callers=target.callers,
        )
        self._rows["target"].append(row)


def _split_after_calls(block: Block) -> list[list[Operation]]:
    runs: list[list[Operation]] = [[]]
    for each in block.operations:
        runs[-1].append(each)
        if each.flow == "call":
            runs.append([])
    return [run for run in runs if run]


def _before(block: Block, run: Sequence[Operation]) -> list[Operation]:
    """The instructions that may run just before it."""
    position = block.operations.index(run[0])
    if position:
        return [block.operations[position - 1]]
    return [before.operations[-1] for before in block.predecessors]


def _flags(
    function: DecodedFunction, block: Block, run: Sequence[Operation], follows_call: bool
) -> dict[str, bool]:
    binary, start = function.key
    loop = function.loop_of.get(block)
    last = run[-1]
    is_call = last.flow == "call"
    leaves = is_call or (last.flow in ("jump", "switch") and not block.successors)
    called = import_called_before(binary, last.end) if leaves else None
    is_indirect = last.flow == "switch" or (is_call and not last.target and not called)
    return {
        "STARTS_ITERATION": bool(
            loop and not loop.last_blocks and run[0].address == loop.header.start
        ),
        "ENDS_ITERATION": bool(loop and block in loop.last_blocks and last is block.operations[-1]),
        "STARTS_FUNCTION": run[0].address == start,
        "FOLLOWS_CALL": follows_call,
        "ENDS_IN_CALL": is_call,
        "ENDS_IN_RETURN": last.flow == "stop",
        "ENDS_IN_CHOICE": last.flow == "branch" or is_indirect,
        "CALLS_PURE_FUNCTION": is_pure_math(called or ""),
        "HAS_HIDDEN_ACCESSES": any(each.hides_accesses for each in run),
    }


def _is_worth_tracing(operation: Operation, function: DecodedFunction) -> bool:
    """A constant has no dependences, and nor has the stack of a function with no loop."""
    use = operation.memory
    if not use or operation.flow != "next" or operation.hides_accesses:
        return False
    if use.is_on_stack and not function.loops:
        return False
    is_fixed = not use.base and not use.scaled
    return not (is_fixed and function.key[0].is_read_only(use.displacement))


class _Reader:
    def __init__(
        self,
        loops: dict[MachineLoop | None, int],
        blocks: Sequence[tuple[DecodedFunction, Block]],
        accesses: Sequence[tuple[DecodedFunction, Operation]],
        catalog: Catalog,
    ) -> None:
        self._loops = loops
        self._blocks = blocks
        self._accesses = accesses
        self._catalog = catalog
        self._found = Observations()
        self._kept_loops: dict[int, int] = {}  # from the runtime's numbers to the recording's

    def read(
        self, loops: Array, blocks: Array, accesses: Array, dependences: Array
    ) -> Observations:
        self._read_blocks_and_loops(blocks, loops)
        for number in np.flatnonzero(accesses["count"]).tolist():
            self._found.accesses.append(self._access(number, accesses[number]))
        kinds = {constant(kind.name): kind for kind in DependenceKind}
        for kind, loop, earlier, later, *counts in dependences[dependences["kind"] > 0].tolist():
            ends = self._instruction(earlier), self._instruction(later)
            found = ObservedDependence(kinds[kind], self._kept_loops[loop], *ends, *counts)
            self._found.dependences.append(found)
        return self._found

    def _number_of(self, function: DecodedFunction) -> int:
        binary, start = function.key
        return self._catalog.function_number(binary.path, start)

    def _instruction(self, number: int) -> Instruction:
        function, operation = self._accesses[number]
        return self._number_of(function), operation.address

    def _read_blocks_and_loops(self, blocks: Array, loops: Array) -> None:
        members = defaultdict[tuple[int, int], list[int]](list)
        for number in np.flatnonzero(blocks["runs"]).tolist():
            function, block = self._blocks[number]
            own = self._number_of(function)
            counts = (int(blocks[number][name]) for name in ("runs", "predicted", "mispredicted"))
            last = block.operations[-1].address
            self._found.blocks.append(ObservedBlock((own, block.start), last, *counts))
            loop = function.loop_at(block.start)
            while loop:
                members[own, self._loops[loop]].append(block.start)
                loop = loop.parent
        names = ("iterations", "most_in_a_row", "whole_runs", "fewest_trips", "most_trips")
        for (own, number), starts in members.items():
            self._kept_loops[number] = len(self._found.loops)
            facts: list[Any] = [int(loops[number][name]) for name in names]
            facts.append(bool(loops[number]["blind_spots"]))
            self._found.loops.append(ObservedLoop(own, starts, *facts))

    def _access(self, number: int, row: np.void) -> ObservedAccess:
        steps = [self._step(each) for each in row["steps"] if each["count"]]
        is_steady = all(step.bytes is not None for step in steps[:1])
        first = int(row["first_address"]) if is_steady and steps else None
        names = ("count", "straddles", "jumps", "rises", "tlb_misses")
        facts: list[Any] = [bool(row["writes"]), *(int(row[name]) for name in names), steps, first]
        facts.append(round(int(row["lone_lines"]) / max(1, int(row["fresh_lines"])), 3))
        return ObservedAccess(self._instruction(number), *facts)

    def _step(self, row: np.void) -> Step:
        loop = self._kept_loops[int(row["loop"])]
        if row["repeats"] < _STEADY_SHARE * (int(row["count"]) - 1) or row["count"] < 2:
            return Step(loop, None)
        return Step(loop, *(int(row[name].astype(np.int64)) for name in ("usual", "last_step")))
