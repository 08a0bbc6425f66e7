"""The rule for branches and indirect calls that the CPU cannot predict."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...results.evidence import Mispredictions
from ...results.findings import Finding, Obstacle, RemedyName, Target
from .. import thresholds
from ..analyse.nests.nest import NestLevel
from ..binary.operation import Operation
from .diagnosis import Diagnosis
from .reordering import can_be_sorted

_MINOR = 0.1  # of the worst one's misses


class _Choice(NamedTuple):
    operation: Operation
    line: int
    misses: float
    missed_share: float

    @property
    def is_indirect(self) -> bool:
        return self.operation.flow in ("call", "switch")


def mispredictions(diagnosis: Diagnosis) -> Finding | None:
    choices = sorted(_choices(diagnosis), key=lambda each: -each.misses)
    seconds = diagnosis.own_seconds
    loop = diagnosis.levels[0] if diagnosis.levels else None
    if loop and (calls := list(_indirect_calls(diagnosis, loop))):
        # Most of the time after a wrong guess is spent in the function that is called.
        choices = sorted(dict.fromkeys((*choices, *calls)), key=lambda each: -each.misses)
        seconds = max(seconds, loop.seconds)
    elif diagnosis.is_conclusive:
        return None
    penalty = diagnosis.speeds.misprediction
    share = penalty * sum(each.misses for each in choices) / diagnosis.threads / seconds
    if not thresholds.WAITING_SHARE <= share <= thresholds.OVERRATED_BRANCHES_SHARE:
        return None
    share = min(share, 1 - diagnosis.explained_share * diagnosis.own_seconds / seconds)
    worst = choices[0]
    major = [each for each in choices if each.misses >= _MINOR * worst.misses]
    lines = tuple(dict.fromkeys(each.line for each in major if each.line))
    is_end = bool(diagnosis.loop and _ends_a_loop(worst.operation, diagnosis.loop))
    evidence = Mispredictions(lines, worst.missed_share, penalty, worst.is_indirect, is_end)
    name = None
    target = Target(loop.name if loop else None, lines=lines)
    if worst.is_indirect and loop and can_be_sorted(loop):
        name = RemedyName.GROUP_BY_TARGET
        target = target._replace(independence=loop.independence)
    elif not (worst.is_indirect or is_end) and _are_arms_cheap(diagnosis, major):
        name = RemedyName.SELECT
    return diagnosis.finding(Obstacle.BRANCHES, evidence, name, target=target, share=share)


def _choices(diagnosis: Diagnosis) -> Iterator[_Choice]:
    region = diagnosis.region
    for number, piece in region.pieces.items():
        for operation, executed in piece.executed:
            if seen := diagnosis.nests.seen.choices.get((number, operation.address)):
                line = piece.loops.paths.line_at(operation.address)
                missed = seen.mispredicted / seen.predicted
                yield _Choice(operation, line.line if line else 0, missed * executed.times, missed)


def _indirect_calls(diagnosis: Diagnosis, level: NestLevel) -> Iterator[_Choice]:
    loop = level.main
    for block in loop.loop.own_blocks():
        for operation in (each for each in block.operations if each.flow == "call"):
            seen = diagnosis.nests.seen.choices.get((loop.function, operation.address))
            line = loop.loops.paths.line_at(operation.address)
            missed = seen.mispredicted / seen.predicted if seen else 0
            if missed > _MINOR:
                yield _Choice(operation, line.line if line else 0, missed * block.times, missed)


def _ends_a_loop(branch: Operation, level: NestLevel) -> bool:
    loop = level.main.loop
    blocks = (block for block in loop.blocks if block.operations[-1] is branch)
    return any(not loop.blocks.issuperset(block.successors) for block in blocks)


def _are_arms_cheap(diagnosis: Diagnosis, choices: Iterable[_Choice]) -> bool:
    """A select does the work of both arms each time, which must cost less than the misses do."""
    executed = [pair for piece in diagnosis.region.pieces.values() for pair in piece.executed]
    most = max(each.times for _, each in executed)
    if any(x.flow == "call" and _MINOR * most < each.times < most for x, each in executed):
        return False
    if diagnosis.loop and not diagnosis.traits.is_innermost:
        return False
    speeds = diagnosis.speeds
    added = sum(
        (most - each.times)
        * max(2 * speeds.rate("any"), x.work.divides * speeds.latency("divide") / 3)
        for x, each in executed
        if each.times > _MINOR**2 * most
    )
    return added <= speeds.misprediction * sum(each.misses for each in choices) / 2
