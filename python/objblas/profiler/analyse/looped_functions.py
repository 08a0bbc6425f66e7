"""Chooses the functions whose loops get rows, and joins each to its cold part."""

from collections.abc import Mapping

from .. import thresholds
from ..binary.functions import INTERPRETER, MADE_AT_RUN_TIME, WAITING
from ..binary.instruction_sets import instruction_set
from ..binary.libraries import is_system_library
from ..recording.index import RecordingIndex
from .parts import ProgramPart
from .source_loops import FunctionLoops

_WITHOUT_LOOPS = (WAITING, INTERPRETER, MADE_AT_RUN_TIME)


class LoopedFunctions:
    """All is by a recorded function's number."""

    def __init__(self, index: RecordingIndex, parts: Mapping[int, ProgramPart]) -> None:
        self._index = index
        self._functions = index.recording.functions
        self._parts = parts
        self._called = {x.function for x, _ in index.site_seconds if index.call_of(x)}
        self._least_run = max(1, thresholds.UNSAMPLED_FUNCTION_SHARE * sum(index.instructions_run))
        self._watched = {loop.function for loop in index.recording.observations.loops}
        possible = list(filter(self._may_have_loops, parts))
        self._main_parts = self._find_main_parts(possible)
        self.loops: dict[int, FunctionLoops] = {}
        for main in dict.fromkeys(map(self.main_part, filter(self._is_hot, possible))):
            numbers = [main, *(cold for cold, own in self._main_parts.items() if own == main)]
            functions = [self._functions[number] for number in numbers]
            loops = FunctionLoops(index.recording, functions, parts[main].name)
            self.loops |= dict.fromkeys(numbers, loops)

    def main_part(self, number: int) -> int:
        """The function that a cold part was split from; or else itself."""
        return self._main_parts.get(number, number)

    def _may_have_loops(self, number: int) -> bool:
        function = self._functions[number]
        part = self._parts[number]
        # Where other code was counted than was timed, only whole functions can be matched.
        is_matched = not part.work or part.work.as_timed
        is_library = number in self._called or is_system_library(self._index.file_of(function).name)
        is_users = part.function not in _WITHOUT_LOOPS and not is_library
        has_code = 0 < len(function.code) < thresholds.LARGEST_FUNCTION_BYTES
        return is_matched and is_users and has_code

    def _is_hot(self, number: int) -> bool:
        index = self._index
        has_lines = self._functions[number].lines
        least_seconds = 0 if has_lines else thresholds.SHARE_FOR_LOOPS * index.total_seconds
        has_time = index.seconds_with_libraries[number] > least_seconds
        return (
            has_time or number in self._watched or index.instructions_run[number] >= self._least_run
        )

    def _find_main_parts(self, numbers: list[int]) -> dict[int, int]:
        """A cold part that is in a loop jumps back into the middle of its function."""
        found = {}
        for number in filter(self._may_be_cold, numbers):
            cold = self._functions[number]
            machine = instruction_set(self._index.file_of(cold).machine)
            for _, target in machine.jumps_out(cold.code, cold.start):
                for other in numbers:
                    main = self._functions[other]
                    if main.file == cold.file and 0 < target - main.start < len(main.code):
                        found[number] = other
        # Each jumps into the other. Linkers put the cold parts first.
        starts = {number: self._functions[number].start for number in {*found, *found.values()}}
        return {
            cold: main
            for cold, main in found.items()
            if main not in found or (found[main] == cold and starts[cold] < starts[main])
        }

    def _may_be_cold(self, number: int) -> bool:
        symbol = self._functions[number].symbol
        return ".cold" in symbol if symbol else self._is_hot(number)
