"""A region's accesses to memory: their arrays, their steps at each level, and their traffic."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ....model.levels import Level
from ... import thresholds
from ...binary.counter_layout import LINE_BYTES
from ...binary.operation import Operation
from ...recording.contents import Executed
from ...recording.observations import ObservedAccess
from ..regions import Piece, Region
from .nest import NestLevel, Nests
from .source_text import ArrayUse, array_uses

_MOST_NAMED = 4
_PAGE_BYTES = 4096
_IRREGULAR = 0.3  # of an access's addresses, which no prefetcher could foresee


@dataclass(eq=False)
class Access:
    operation: Operation
    executed: Executed  # its traffic includes that of others through the same registers
    observed: ObservedAccess | None
    line: int
    # In bytes for one iteration of the source, at each level from the innermost. None if unsteady.
    steps: tuple[int | None, ...]
    names: tuple[str, ...] = ()  # of the arrays on its line that it could be to
    is_part_of_a_sweep: bool = False  # with its neighbours, it uses all that it steps over

    @property
    def stream(self) -> tuple[int, ...]:
        use = self.operation.memory
        return (use.base, use.scaled) if use else ()

    @property
    def size(self) -> int:
        return self.operation.memory.size if self.operation.memory else 0

    @property
    def writes(self) -> bool:
        return bool(self.operation.memory and self.operation.memory.writes)

    @property
    def is_irregular(self) -> bool:
        seen = self.observed
        return self.operation.kind == "gather" or bool(
            seen and seen.jumps > _IRREGULAR * seen.times
        )

    @property
    def straddling_share(self) -> float:
        return self.observed.straddles / self.observed.times if self.observed else 0

    def bytes_at(self, level: Level) -> int:
        """Of a level beyond L1."""
        moved = self.executed
        if level is Level.DRAM:
            return moved.dram_read + moved.dram_written
        return moved.bytes_l2 if level is Level.L2 else moved.bytes_llc

    @property
    def changes_pages(self) -> bool:
        """At each step. No prefetcher follows it there."""
        return abs(self.step(0) or 0) >= _PAGE_BYTES

    def step(self, level: int) -> int | None:
        return self.steps[level] if level < len(self.steps) else None

    @property
    def is_dense(self) -> bool:
        """Its innermost loop leaves it in place or moves it along memory."""
        step = self.step(0)
        if step is None:
            return not self.observed or self.observed.jumps < _IRREGULAR**3 * self.observed.times
        return abs(step) <= thresholds.LARGEST_ELEMENT_BYTES

    def is_strided(self, level: int) -> bool:
        """It leaves most of each cache line unused."""
        is_long = abs(self.step(level) or 0) >= max(LINE_BYTES, 2 * self.size)
        return is_long and (level > 0 or not self.is_part_of_a_sweep)


def accesses_of(region: Region, levels: Sequence[NestLevel], nests: Nests) -> list[Access]:
    """Without those to constants and to the stack's slots. A loop's are its main version's."""
    found = []
    own = {x.address for x in levels[0].main.operations} if region.loop and levels else None
    for number, piece in region.pieces.items():
        for operation, executed in piece.executed:
            use = operation.memory
            observed = nests.seen.accesses.get((number, operation.address))
            is_slot = (
                use
                and not use.scaled
                and (use.is_on_stack or use.base == piece.loops.frame_pointer)
            )
            if not use or is_slot or not (observed or use.base or use.scaled):
                continue
            if own is None or (operation.address in own and number == levels[0].main.function):
                steps = tuple(_step(observed, level) for level in levels)
                line = piece.loops.line_within(operation.address, region.part.name)
                access = Access(operation, executed, observed, line[1] if line else 0, steps)
                access.names = _names_of(access, piece, levels, nests)
                found.append(access)
    if own is not None:
        _mark_sweeps(found, levels[0].factor)
    return found


def names_by_weight(weights: Iterable[tuple[Access, float]]) -> tuple[str, ...]:
    """The arrays that have a fair part of it, the heaviest first."""
    totals = defaultdict[tuple[str, ...], float](float)
    for access, weight in weights:
        totals[access.names] += weight
    least = 0.1 * sum(totals.values())
    heavy = (names for names, weight in Counter(totals).most_common() if weight > least)
    return tuple(dict.fromkeys(name for names in heavy for name in names))[:_MOST_NAMED]


def _mark_sweeps(accesses: Sequence[Access], factor: int) -> None:
    """An inner loop that was unrolled leaves many accesses, each with a long step."""
    groups = defaultdict[int, list[tuple[int, Access]]](list)
    for each in accesses:
        if each.observed and each.observed.first_address and (step := each.step(0)):
            groups[abs(step) * factor].append((each.observed.first_address, each))
    for step, group in groups.items():
        for first, access in group:
            sizes = {start: other.size for start, other in group if abs(start - first) < step}
            access.is_part_of_a_sweep = len(sizes) > 1 and sum(sizes.values()) > step / 2


def _step(observed: ObservedAccess | None, level: NestLevel) -> int | None:
    step = level.main.step_of(observed.instruction) if observed else None
    if not step or step.bytes is None:
        return None
    # Of a triangle's two edges, the straight one shows the step.
    nearest = min(step.bytes, step.last_bytes or step.bytes, key=abs)
    return round(nearest / level.factor)


def _names_of(
    access: Access, piece: Piece, levels: Sequence[NestLevel], nests: Nests
) -> tuple[str, ...]:
    """Those of the arrays on its line whose subscripts would make it move so."""
    line = piece.loops.paths.line_at(access.operation.address)
    text = nests.index.recording.sources.get(line.file, {}).get(line.line) if line else None
    if not (line and text):
        return ()
    uses = [
        use
        for use in array_uses(text, line.file)
        if (use.is_written if access.writes else use.is_read)
    ]
    for number, level in enumerate(levels[:3]):
        counter = level.main.text and level.main.text.counter
        if len({use.name for use in uses}) > 1 and counter and access.observed:
            uses = [use for use in uses if _fits(use, counter, access, number)] or uses
    return tuple(dict.fromkeys(use.name for use in uses))


def _fits(use: ArrayUse, counter: str, access: Access, level: int) -> bool:
    moving = [bool(re.search(rf"\b{counter}\b", each)) for each in use.subscripts]
    is_indirect = any(
        re.search(rf"\w\s*[\[(][^\])]*\b{counter}\b", each) for each in use.subscripts
    )
    step = access.step(level)
    if step is None or is_indirect:
        return (step is None) == is_indirect
    if not any(moving) or not step:
        return not any(moving) and not step
    is_slow = any(moving[1:]) or bool(
        re.search(rf"\b{counter}\s*\)?\s*\*|\*\s*\(?\s*{counter}\b", use.subscripts[0])
    )
    return is_slow == access.is_strided(level)
