"""Puts a counted run's tallies into the recording: by function, and by line of Python."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ...binary.elf import binary_at
from ...binary.instruction_sets import X86_64
from ...binary.tallies import BlockTallies
from ...recording.contents import Executed, PythonLine
from ..catalog import Catalog
from ..phases import PhaseCode
from ..python.notes import PythonNotes
from .generated import GeneratedCode
from .planning import FilePlan
from .tallies import SummedTallies


class LocatedBlock(NamedTuple):
    """A block, and where the recording has its code."""

    tallies: BlockTallies
    path: str
    function_start: int
    shift: int = 0  # from its addresses to the recording's


def blocks_in_files(plans: Iterable[FilePlan]) -> list[LocatedBlock]:
    return [
        LocatedBlock(block, plan.binary.path, start)
        for plan in plans
        for start, blocks in plan.blocks.items()
        for block in blocks
    ]


def blocks_made_at_run_time(
    generated: Iterable[GeneratedCode], notes: PythonNotes, catalog: Catalog
) -> list[LocatedBlock]:
    """numba's code is in its object files. All other code is added to one function, in no file."""
    found = []
    for process, body, blocks in generated:
        objects = (x for x in notes.made_objects(process) if x[0] <= body.start < x[1])
        low, _, _, path = next(objects, (0, 0, 0, ""))
        if binary := binary_at(path):
            for block in blocks:
                start, _ = binary.span_at(block.instructions[0][0] - low)
                found.append(LocatedBlock(block, path, start, -low))
        else:
            function = catalog.function_at("", 0)
            catalog.recording.files[function.file].machine = X86_64
            found += [LocatedBlock(x, "", 0, len(function.code) - body.start) for x in blocks]
            function.code += body.code
    return found


class TallyReader(NamedTuple):
    files: Sequence[Path]
    size: int  # the tallies that were handed out
    room: int  # the tallies that each context has in a file
    blocks: Sequence[LocatedBlock]  # in the order of their tallies
    calls: int  # or a job's hosts. The recording gets the work of one

    def add_counts(
        self, lines: Sequence[PythonLine], catalog: Catalog, phase: PhaseCode | None
    ) -> None:
        """`lines` are the contexts from 1 on. With a phase, one more has the rest of its work."""
        whole = SummedTallies(self.size)
        starts = [block.tallies.tally_index for block in self.blocks]
        whole.add_files(self.files, len(lines) + 1 if phase else 0, self.room)
        for context, line in enumerate(lines, 1):
            own = SummedTallies(self.size)
            own.add_files(self.files, context, self.room)
            whole.add(own)
            line.executed = self._by_function(own, starts, catalog)
            line.executions, line.fresh_blocks, line.fresh_bytes = (
                round(own.field(name) / self.calls)
                for name in ("executions", "fresh_blocks", "fresh_bytes")
            )
        for number, executed in self._by_function(whole, starts, catalog).items():
            catalog.recording.functions[number].executed = executed
        if phase and any(phase.ranges.values()):
            self._add_inlined_code(phase, starts, catalog)

    def _add_inlined_code(self, phase: PhaseCode, starts: Sequence[int], catalog: Catalog) -> None:
        """Where a phase was inlined, only its calls enter it. Its own code is known by address."""
        recording = catalog.recording
        outside = SummedTallies(self.size)
        outside.add_files(self.files, 0, self.room)
        for number, executed in self._by_function(outside, starts, catalog).items():
            function = recording.functions[number]
            ranges = phase.ranges[recording.files[function.file].path]
            counts = {each.address: each for each in function.executed}
            for each in (x for x in executed if any(a <= x.address < b for a, b in ranges)):
                earlier = counts.get(each.address)
                counts[each.address] = each.plus(earlier) if earlier else each
            function.executed = sorted(counts.values())

    def _by_function(
        self, tallies: SummedTallies, starts: Sequence[int], catalog: Catalog
    ) -> dict[int, list[Executed]]:
        found = defaultdict[tuple[str, int], dict[int, Executed]](dict)
        for block in (self.blocks[index] for index in tallies.blocks_with_tallies(starts)):
            own = found[block.path, block.function_start]
            for each in tallies.executed(block.tallies):
                if block.shift:
                    each = each._replace(address=each.address + block.shift)
                # Generated code is instrumented anew for each of its entries and processes.
                own[each.address] = each.plus(own[each.address]) if each.address in own else each
        by_number = {}
        for (path, start), own in found.items():
            in_one_call = (each.scaled(1 / self.calls) for each in own.values())
            if executed := [each for each in in_one_call if each.times]:
                by_number[catalog.function_number(path, start)] = executed
        return by_number
