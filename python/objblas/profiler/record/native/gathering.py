"""Puts a counted run's tallies into the recording: by function, and by line of Python."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ...binary.elf import binary_at
from ..catalog import Catalog
from ..python.notes import PythonNotes
from ..recording import Executed, PythonLine
from .batches import BlockTallies
from .generated import GeneratedCopy
from .planning import ObjectPlan
from .tallies import SummedTallies


class PlacedBlock(NamedTuple):
    """A block, and where the recording has its code."""

    tallies: BlockTallies
    path: str
    function_start: int
    shift: int = 0  # from its addresses to the recording's


def placed_in_files(plans: Iterable[ObjectPlan]) -> list[PlacedBlock]:
    return [
        PlacedBlock(block, plan.binary.path, start)
        for plan in plans
        for start, blocks in plan.blocks.items()
        for block in blocks
    ]


def placed_at_run_time(
    copies: Iterable[GeneratedCopy], notes: PythonNotes, catalog: Catalog
) -> list[PlacedBlock]:
    """numba's code is in its object files. All other code is added to one function, in no file."""
    found = []
    for process, body, blocks in copies:
        homes = (x for x in notes.made_objects(process) if x[0] <= body.start < x[1])
        low, _, _, path = next(homes, (0, 0, 0, ""))
        if binary := binary_at(path):
            for block in blocks:
                start, _ = binary.span_at(block.instructions[0][0] - low)
                found.append(PlacedBlock(block, path, start, -low))
        else:
            function = catalog.function_at("", 0)
            catalog.recording.files[function.file].machine = "EM_X86_64"
            found += [PlacedBlock(x, "", 0, len(function.code) - body.start) for x in blocks]
            function.code += body.code
    return found


class TallyReader(NamedTuple):
    files: Sequence[Path]
    places: int  # that were handed out
    room: int  # the places that each context has in a file
    blocks: Sequence[PlacedBlock]  # in the order of their places
    calls: int  # the recording gets the work of one

    def add_counts(self, lines: Sequence[PythonLine], catalog: Catalog) -> None:
        """`lines` are the contexts from 1 on."""
        whole, starts = SummedTallies(self.places), [x.tallies.count for x in self.blocks]
        whole.add_files(self.files, 0, self.room)
        for context, line in enumerate(lines, 1):
            own = SummedTallies(self.places)
            own.add_files(self.files, context, self.room)
            whole.add(own)
            line.executed = self._by_function(own, starts, catalog)
            line.executions, line.fresh_blocks, line.fresh_bytes = (
                round(own.field(name) / self.calls)
                for name in ("executions", "fresh_blocks", "fresh_bytes")
            )
        for number, executed in self._by_function(whole, starts, catalog).items():
            catalog.recording.functions[number].executed = executed

    def _by_function(
        self, tallies: SummedTallies, starts: Sequence[int], catalog: Catalog
    ) -> dict[int, list[Executed]]:
        found = defaultdict[tuple[str, int], dict[int, Executed]](dict)
        for block in (self.blocks[index] for index in tallies.blocks_with_tallies(starts)):
            own = found[block.path, block.function_start]
            for each in tallies.executed(block.tallies):
                if block.shift:
                    each = each._replace(address=each.address + block.shift)
                # Generated code may have been copied once for each of its entries and processes.
                own[each.address] = each.plus(own[each.address]) if each.address in own else each
        scaled = {
            place: [x for each in own.values() if (x := each.scaled(1 / self.calls)).times]
            for place, own in found.items()
        }
        return {catalog.function_number(*place): own for place, own in scaled.items() if own}
