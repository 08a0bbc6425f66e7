"""How many iterations of a source loop run each time that it starts.

One iteration of a machine loop may do several of the source's, and the last few may be done by
another version or by straight code. Where the code leaves that in doubt, there are no trips.
"""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .. import thresholds
from ..binary.loops import MachineLoop
from ..binary.operation import Operation
from .regions import Piece, Region
from .source_loops import FunctionLoops

_STORE = "store"
_LOAD = "load"
_WIDEST_SCALAR = 8  # bytes


class _Step(NamedTuple):
    """One kind of work on one line. Every iteration of the source does the same amount of it."""

    line: object
    kind: str


class _Version(NamedTuple):
    loop: MachineLoop
    piece: Piece

    @property
    def loops(self) -> FunctionLoops:
        return self.piece.loops


def trips_of(region: Region) -> float | None:
    versions = [
        _Version(loop, piece)
        for piece in region.pieces.values()
        for loop in piece.versions
        if _does_iterations(loop, piece)
    ]
    if not versions or not region.part.work or any(map(_is_in_doubt, versions)):
        return None
    estimates = [] if _do_unlike_work(versions) else _estimates(versions)
    if not estimates:
        return None
    usual = statistics.median_low(estimates)
    agreeing = [x for x in estimates if _agree(x, usual)]
    if len(agreeing) <= thresholds.AGREEING_SHARE * len(estimates):
        return None
    return None if any(_source_belies(usual, version) for version in versions) else usual


def _do_unlike_work(versions: Sequence[_Version]) -> bool:
    """An iteration of the source does the same flops in each version, so one's factor is wrong."""
    flops_by_lines = defaultdict[frozenset[object], list[float]](list)
    for loop, piece in (each for each in versions if len(each.loop.blocks) == 1):
        arithmetic = [each for each in loop.header.operations if each.work.flops]
        if arithmetic and (factor := factor_of(loop, piece.loops)):
            lines = frozenset(_line_of(each, piece.loops) for each in arithmetic)
            flops_by_lines[lines].append(sum(each.work.flops for each in arithmetic) / factor)
    return any(max(flops) >= 2 * min(flops) for flops in flops_by_lines.values())


def _source_belies(trips: float, version: _Version) -> bool:
    """A compiler may swap two loops, and leave their lines as they were. A constant in the source
    then shows up as the trips of the loop next to its own."""
    loop, loops = version.loop, version.loops
    if constant := loops.constant_trips(loop):
        return not _agree(trips, constant)
    for neighbour in filter(None, (loop.parent, *loop.children)):
        constant = loops.constant_trips(neighbour)
        own_trips = (factor_of(neighbour, loops) or 1) * neighbour.header.times / neighbour.entries
        is_unlike = abs(own_trips - constant) > max(1, thresholds.TRIPS_AGREEMENT * constant)
        if constant and is_unlike and _agree(trips, constant):
            return True
    return False


def _agree(trips: float, other: float) -> bool:
    return abs(trips / other - 1) <= thresholds.TRIPS_AGREEMENT


def _does_iterations(loop: MachineLoop, piece: Piece) -> bool:
    """Some only hand out chunks, or retry an atomic update at a reduction's end."""
    is_retry = len(loop.blocks) == 1 and any(x.kind == "atomic" for x in loop.header.operations)
    has_inner_version = any(child in piece.versions for child in loop.children)
    return not has_inner_version and not (is_retry and len(piece.versions) > 1)


def _outermost(version: _Version) -> MachineLoop:
    loop = version.loop
    while loop.parent in version.piece.versions:
        assert loop.parent
        loop = loop.parent
    return loop


def _is_in_doubt(version: _Version) -> bool:
    loop, loops = version.loop, version.loops
    path = loops.matches[loop]
    if not loop.has_exact_counts or (path and loops.is_collapsed(path[-1])):
        return True
    if _may_be_an_outer_loop(loop, loops) or _has_stray_loop(loop, loops):
        return True
    # An inner loop shows whether this one was unrolled, or had its first iteration peeled off.
    for child in loop.children:
        is_next_level = len(loops.matches[child]) == len(path) + 1
        same = [x for x in loops.matches if loops.matches[x] == loops.matches[child]]
        parents = {loops.matches[x.parent] if x.parent else None for x in same}
        if not is_next_level:
            continue
        if not parents <= {path, loops.matches[child]}:
            return True
        shapes = [_shape(x, loops) for x in loop.children if x in same]
        if shapes.count(_shape(child, loops)) > 1 and len({x.entries for x in same}) == 1:
            return True
        if not child.children and _is_jammed(child, loops):
            return True
    return False


def _has_stray_loop(loop: MachineLoop, loops: FunctionLoops) -> bool:
    """Copies of a loop's test can look like a further loop, just around or just inside it."""
    for each in (loop, *(inner for child in loop.children for inner in child.children)):
        path = loops.matches[each]
        is_plain = path and path[-1].number >= 0 and not path[-1].statement.directive
        if is_plain and each.parent and loops.matches[each.parent] == path:
            return True
    return False


def _may_be_an_outer_loop(loop: MachineLoop, loops: FunctionLoops) -> bool:
    """A loop around it in the source has no machine loop. Unrolling that would have left copies."""
    path = loops.matches[loop]
    around = loops.matches[loop.parent] if loop.parent else loops.outside
    is_alone = list(loops.matches.values()).count(path) == 1
    skipped = [level for level in path[:-1] if level not in around]
    return is_alone and bool(skipped) and not (around and loops.is_collapsed(around[-1]))


def _is_jammed(inner: MachineLoop, loops: FunctionLoops) -> bool:
    """Its body is there several times over, but its arrays move on by less."""
    by_repeats = _factor_by_repeats(inner, loops)
    by_strides = _factor_by_strides(inner)
    return bool(by_repeats and by_strides and by_strides % by_repeats)


def _starts(versions: Sequence[_Version]) -> int:
    """A remainder starts when its vector loop ends, so of unlike versions side by side, one counts.
    Like ones are copies, from an outer loop that was unrolled."""
    entries = defaultdict[object, Counter[object]](Counter)
    for loop, version in {_outermost(each): each for each in versions}.items():
        around = version.piece.function.start, loop.parent
        entries[around][_shape(loop, version.loops)] += loop.entries
    return sum(max(own.values()) for own in entries.values())


def _shape(loop: MachineLoop, loops: FunctionLoops) -> object:
    operations = (each for block in loop.blocks for each in block.operations)
    amounts = Counter[object]()
    for each in operations:
        amounts[_line_of(each, loops), "flops"] += each.work.flops
        amounts[None, _STORE] += each.work.bytes if _stores_data(each) else 0
    return frozenset((+amounts).items())


def _estimates(versions: Sequence[_Version]) -> list[float]:
    """Each step gives an estimate, from the version that does most of it. Some are off, as the
    additions are by the last sum of a vector's lanes, so most must agree."""
    factors = {version.loop: factor_of(version.loop, version.loops) for version in versions}
    totals = Counter[_Step]()
    for piece in {id(each.piece): each.piece for each in versions}.values():
        for operation, executed in piece.executed:
            for step, amount in _steps(operation, piece.loops):
                totals[step] += amount * executed.times
    done = {version.loop: _amounts(version) for version in versions}
    starts: dict[tuple[MachineLoop, ...], int] = {}
    estimates = []
    for step, total in totals.items():
        main = max(done, key=lambda loop: done[loop][step])
        if done[main][step] and factors[main]:
            iterations = total / done[main][step] * main.header.times * factors[main]
            # A compiler may split a loop's statements among several loops.
            lines = {each.line for each in done[main]}
            doing_it = [x for x in versions if not lines.isdisjoint(s.line for s in done[x.loop])]
            loops = tuple(each.loop for each in doing_it)
            starts[loops] = starts.get(loops) or _starts(doing_it)
            estimates.append(iterations / starts[loops])
    if not estimates and all(factor == 1 for factor in factors.values()):
        return [sum(loop.header.times for loop in factors) / _starts(versions)]
    return estimates


def _own_work(loop: MachineLoop, loops: FunctionLoops) -> Iterator[tuple[Operation, int]]:
    """With how often each ran. That of inner loops which were unrolled away is left out."""
    depth = sum(level.number >= 0 for level in loops.matches[loop])
    for block in loop.own_blocks():
        for each in block.operations:
            is_work = each.work.flops or (each.memory and not each.memory.is_on_stack)
            if is_work and len(loops.paths.path(each.address)) <= depth:
                yield each, block.times


def _amounts(version: _Version) -> Counter[_Step]:
    found = Counter[_Step]()
    for operation, times in _own_work(version.loop, version.loops):
        for step, amount in _steps(operation, version.loops):
            found[step] += amount * times
    return found


def _steps(operation: Operation, loops: FunctionLoops) -> Iterator[tuple[_Step, int]]:
    line = _line_of(operation, loops)
    if loops.paths.has_lines and not line:
        return
    memory = operation.memory
    if operation.work.flops:
        yield _Step(line, operation.kind), operation.work.lanes
    if memory and not memory.is_on_stack and (memory.base or memory.scaled):
        yield _Step(line, _STORE if memory.writes else _LOAD), operation.work.bytes


def _line_of(operation: Operation, loops: FunctionLoops) -> object:
    line = loops.paths.line_at(operation.address)
    return line and line[1:]


def _stores_data(operation: Operation) -> bool:
    return bool(operation.memory and operation.memory.writes and not operation.memory.is_on_stack)


def factor_of(loop: MachineLoop, loops: FunctionLoops) -> int:
    """The source's iterations in one of its own, or 0 if that cannot be told."""
    if loop.children:
        return 1
    if _has_lanes_of_an_outer_loop(loop):
        return 0
    by_repeats = _factor_by_repeats(loop, loops)
    by_strides = _factor_by_strides(loop)
    if not by_strides and not loops.matches[loop]:  # a tile's statements would pass for copies
        return int(by_repeats == 1)
    return math.gcd(by_repeats, by_strides) if by_repeats else int(by_strides == 1)


def _has_lanes_of_an_outer_loop(loop: MachineLoop) -> bool:
    """Each of its vectors then jumps over far more than the loop uses, as down a column."""
    path = loop.usual_path()
    steps = _register_steps(path)
    vectors = [x.memory for x in path if x.memory and x.memory.size > _WIDEST_SCALAR]
    moves = ((steps.get(x.base) or 0) + x.scale * (steps.get(x.scaled) or 0) for x in vectors)
    used = sum(use.size for use in vectors)
    moving = [abs(step) for step in moves if step]
    return bool(moving) and min(moving) > 2 * used


def _factor_by_repeats(loop: MachineLoop, loops: FunctionLoops) -> int:
    """An unrolled loop has each of its statements' instructions equally often."""
    work = [operation for operation, _ in _own_work(loop, loops)]
    arithmetic = [each for each in work if each.work.flops]
    everything = [each for block in loop.blocks for each in block.operations]
    if not arithmetic and any(each.work.bytes > _WIDEST_SCALAR for each in everything):
        return 0  # nothing tells how many elements a vector holds
    moves = [each for each in work if _stores_data(each)]
    if not (arithmetic and loops.matches[loop]):
        # Only its loads tell a register tile's statements from copies of one.
        moves += [x for x in work if x.memory and not (x.memory.writes or x.work.flops)]
    lanes = max((each.work.lanes for each in arithmetic), default=1)
    repeats = Counter((_line_of(each, loops), each.kind) for each in (*arithmetic, *moves))
    # A vector may also hold parts of one iteration. Other statements then have fewer elements.
    elements = Counter[object]()
    for each in arithmetic:
        line = None if each.kind == "add" else _line_of(each, loops)  # a sum's may be on several
        elements[line, each.kind] += each.work.lanes
    return math.gcd(lanes * (math.gcd(*repeats.values()) or 1), *elements.values())


def _factor_by_strides(loop: MachineLoop) -> int:
    """The elements by which all its arrays move on, which is a multiple of the factor; or 0."""
    path = loop.usual_path()
    steps = _register_steps(path)
    element = max((each.work.bits // 8 for each in path if each.work.flops), default=0)
    certain = []
    of_vectors = []
    for each in path:
        memory = each.memory
        if not memory or each.kind == "gather":
            continue
        base, index = steps.get(memory.base, 0), steps.get(memory.scaled, 0)
        if base is None or index is None:
            continue
        step = abs(base + memory.scale * index)
        size = each.work.bits // 8 if each.work.flops else memory.size
        if size > _WIDEST_SCALAR and element:
            of_vectors.append(step // element)
        elif 0 < size <= _WIDEST_SCALAR:
            certain.append(step // size)
    return math.gcd(*certain, max(of_vectors, default=0))


def _register_steps(path: Sequence[Operation]) -> dict[int, int | None]:
    """What one iteration adds to each register that it changes; None if that is no constant."""
    steps: dict[int, int | None] = {}
    for each in path:
        for register in each.writes:
            earlier = steps.get(register, 0)
            terms = [term for term in each.linear.terms if term[0]] if each.linear else []
            if each.linear and earlier is not None and terms == [(register, 1)]:
                steps[register] = earlier + each.linear.constant
            else:
                steps[register] = None
    return steps
