"""Which loop of the source a machine loop came from.

Its work lies within that loop, and may lie within inner ones too, which were unrolled away. Its
test usually has the line of the loop's statement, but GCC often gives it a line of the body.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

from .. import thresholds
from ..binary.loops import MachineLoop, find_loops
from ..binary.operation import Operation
from ..recording.statements import LoopStatement
from .source_paths import Level, Location, Path, SourcePaths

# The weight of each kind of evidence.
_SHARED_AMONG_THREADS = 8  # such a loop's trips are not known, so it is never unrolled away
_TEST_ON_HEADER = 4
_TEST_ON_HEADER_WITH_BODY = 2  # the line may be the body's
_OTHER_CODE_ON_HEADER = 1


def does_work(operation: Operation) -> bool:
    uses_data = operation.memory and not operation.memory.is_on_stack
    return bool(operation.work.flops or uses_data or operation.flow == "call")


def operations_in(loop: MachineLoop) -> list[Operation]:
    return [operation for block in loop.blocks for operation in block.operations]


def height_of(loop: MachineLoop) -> int:
    return 1 + max(map(height_of, loop.children), default=0)


class LoopMatcher:
    def __init__(
        self, paths: SourcePaths, outside: Path, has_openmp: bool, operations: Sequence[Operation]
    ) -> None:
        """`outside` are the loops around a parallel region, which its own function lacks."""
        self._paths = paths
        self._outside = outside
        self._has_openmp = has_openmp
        self._operations = operations

    def match(self, loop: MachineLoop, matches: Mapping[MachineLoop, Path]) -> Path:
        """`matches` has those of the loops around it. () means that it has no lines."""
        parent = loop.parent
        around = matches[parent] if parent else None
        is_repeated = bool(parent and parent.parent and matches[parent.parent] == around)
        taken = self._outside if around is None else around
        candidates = [path for path in self._candidates(loop) if self._is_free(path, taken)]
        if around and self._continues(loop, around, candidates, is_repeated):
            return around
        if not candidates:
            return self._without_statement(loop, around or ())
        return max(candidates, key=lambda path: (self._score(loop, path, candidates), -len(path)))

    def _candidates(self, loop: MachineLoop) -> list[Path]:
        """The loops that hold nearly all its work, and those on whose statement its test is."""
        work = self._work_of(loop)
        counts = Counter[Path]()
        for path, count in Counter(map(self._paths.path, work)).items():
            counts.update({path[:depth]: count for depth in range(1, len(path) + 1)})
        found = [x for x, count in counts.items() if count >= thresholds.LOOPS_WORK * len(work)]
        for address in _tests(loop):
            path = self._paths.path(address)
            if path and 2 * counts[path] >= len(work) and self._is_on_header(address, path[-1]):
                found.append(path)
        return list(dict.fromkeys(found))

    def _work_of(self, loop: MachineLoop) -> list[int]:
        placed = [each for each in operations_in(loop) if self._paths.line_at(each.address)]
        return [each.address for each in list(filter(does_work, placed)) or placed]

    def _continues(
        self, loop: MachineLoop, around: Path, candidates: Sequence[Path], is_repeated: bool
    ) -> bool:
        """Whether it is the same statement as the loop around it, which hands out its chunks.
        `is_repeated` says that the loop around that one is the same statement already."""
        level = around[-1]
        if level.number < 0:
            return False
        assert loop.parent
        is_tested_there = self._evidence(loop, level) >= _TEST_ON_HEADER
        if not (level.statement.directive and self._has_openmp):
            return (is_tested_there and not candidates) or self._is_a_copy(loop, around, candidates)
        if not candidates and level.statement.collapsed > 1:
            return True
        if is_repeated:
            return is_tested_there and not candidates
        if level.statement.has_chunks and height_of(loop) > len(candidates):
            return True
        if self._depths[loop.header.start] > self._depths[loop.parent.header.start] + 1:
            return False  # each chunk had one iteration, so its loop never went round
        if level.statement.has_chunks and not (
            candidates and self._has_work_of_its_own(loop.parent)
        ):
            return True
        best = max((self._evidence(loop, path[-1]) for path in candidates), default=0)
        return is_tested_there and best < _TEST_ON_HEADER and height_of(loop) > len(candidates)

    def _is_a_copy(self, loop: MachineLoop, around: Path, candidates: Sequence[Path]) -> bool:
        """A compiler may give one path through a body a loop of its own. The source then has too
        few loops left for it and for those inside it."""
        levels_left = max(map(len, candidates), default=0) - len(around)
        if not 0 < levels_left < height_of(loop):
            return False
        if all(self._paths.path(x) == around for x in _branches(loop)):
            return True
        next_level = max(candidates, key=len)[len(around)]
        inside = max(self._evidence(child, next_level) for child in loop.children)
        return inside >= _TEST_ON_HEADER_WITH_BODY > self._evidence(loop, next_level)

    @cached_property
    def _depths(self) -> Counter[int]:
        """By an address, the loops around it, with those that never repeated."""
        loops = find_loops(self._operations, {})
        return Counter(each.address for loop in loops for each in operations_in(loop))

    def _is_free(self, path: Path, taken: Path) -> bool:
        """Whether it lies within those loops. A collapsed nest is one loop."""
        real = [level for level in taken if level.number >= 0]
        if path[-1] in real or (len(real) < len(taken) and len(path) <= len(real)):
            return False
        shared = next((n for n, level in enumerate(path) if level in real[-1:]), None)
        if shared is None or not self._has_openmp:
            return True
        return len(path) - shared > path[shared].statement.collapsed

    def _has_work_of_its_own(self, loop: MachineLoop) -> bool:
        return any(x.work.flops for block in loop.own_blocks() for x in block.operations)

    def _score(self, loop: MachineLoop, path: Path, candidates: Sequence[Path]) -> int:
        level = path[-1]
        score = self._evidence(loop, level)
        if level.statement.directive and self._has_openmp:
            return score + _SHARED_AMONG_THREADS
        has_outer_one = any(len(other) < len(path) for other in candidates)
        if has_outer_one and any(self._evidence(x, level) >= score for x in _inner_loops(loop)):
            return -1  # a loop inside it has the better claim
        return score

    def _evidence(self, loop: MachineLoop, level: Level) -> int:
        statement = level.statement
        has_body_on_header = statement.header_end == statement.last
        if any(self._is_on_header(address, level) for address in _tests(loop)):
            return _TEST_ON_HEADER_WITH_BODY if has_body_on_header else _TEST_ON_HEADER
        own = (each.address for block in loop.own_blocks() for each in block.operations)
        if not has_body_on_header and any(self._is_on_header(address, level) for address in own):
            return _OTHER_CODE_ON_HEADER
        return 0

    def _is_on_header(self, address: int, level: Level) -> bool:
        """A test may be inlined there, as an iterator's is."""
        first = level.statement.directive or level.statement.first
        return any(
            (scope, file) == level[:2] and first <= line <= level.statement.header_end
            for scope, file, line in self._paths.locations(address)
        )

    def _without_statement(self, loop: MachineLoop, around: Path) -> Path:
        """For an array assignment, a macro or a goto; or where the source was not found."""
        tests = [x for x in _branches(loop) if self._paths.line_at(x)] or self._work_of(loop)
        if not tests:
            return ()
        scope, file, line = _shared_location([self._paths.locations(x) for x in tests])
        if around and self._paths.has_text(file):
            outer = around[-1].statement
            is_at_header = (
                around[-1][:2] == (scope, file) and outer.first <= line <= outer.header_end
            )
            if is_at_header and (around[-1].number < 0 or outer.header_end < outer.last):
                return around
        return *around, Level(scope, file, LoopStatement(line, line, line))


def _inner_loops(loop: MachineLoop) -> list[MachineLoop]:
    return [each for child in loop.children for each in (child, *_inner_loops(child))]


def _branches(loop: MachineLoop) -> list[int]:
    return [block.operations[-1].address for block in loop.tests()]


def _tests(loop: MachineLoop) -> list[int]:
    """Its branches, with the comparison before each."""
    return [each.address for block in loop.tests() for each in block.operations[-2:]]


def _shared_location(chains: Sequence[Sequence[Location]]) -> Location:
    """The first line, in the innermost scope that all these instructions are in."""
    shared: list[Sequence[Location]]
    shared = [level for level in zip(*chains) if len({location.scope for location in level}) == 1]
    return min(shared[-1], key=lambda location: (location.file, location.line))
