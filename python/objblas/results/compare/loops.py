"""The same loops in two profiles, although their lines have moved."""

import difflib
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from ..profile import ProgramProfile, RegionReport

_ALIKE = 0.6  # of two loops' text, for one to be the other after an edit


class LoopChange(NamedTuple):
    before: RegionReport | None
    after: RegionReport | None

    @property
    def latest(self) -> RegionReport:
        found = self.after or self.before
        assert found
        return found

    @property
    def seconds(self) -> tuple[float, float]:
        first, second = ((x.row.seconds or 0) if x else 0 for x in self)
        return first, second

    @property
    def ratio(self) -> float | None:
        """Of the times, the later over the earlier."""
        before, after = self.seconds
        return after / before if before and after else None

    @property
    def noise(self) -> float:
        """Twice the standard error that sampling alone gives the ratio, as a share of it."""
        return 2 * math.sqrt(sum(1 / (x.row.reps or 1) for x in self if x))

    def as_dict(self) -> dict[str, Any]:
        rows = {name: x.row.as_dict() if x else None for name, x in zip(self._fields, self)}
        return {"kernel": self.latest.row.kernel, "ratio": self.ratio, **rows}


def check_same_ending(before: ProgramProfile, after: ProgramProfile) -> None:
    """A run that was cut short would look like a speed-up. A program may always exit with some
    status other than 0, so equal ones pass."""
    if before.status != after.status or after.status < 0:
        raise ChildProcessError(
            f"the runs cannot be compared: the first {before.ending}, and the second {after.ending}"
        )


def failing_loops(
    changes: Iterable[LoopChange], fail_slower: float | None, fail_missing: bool
) -> Iterator[LoopChange]:
    """The gate's rule. `fail_slower` is in percent, and never counts a change within the noise."""
    for change in changes:
        is_gone = fail_missing and not change.after
        most = math.inf if fail_slower is None else 1 + max(fail_slower / 100, change.noise)
        if is_gone or (change.ratio or 0) > most:
            yield change


def match_loops(before: ProgramProfile, after: ProgramProfile) -> list[LoopChange]:
    """Within a function, by their text or else their order. The most time comes first, but
    Python's functions come before the native code under them."""
    functions = _changes_between(before.python, after.python)
    return [*functions, *_changes_between(before.regions, after.regions)]


def _changes_between(
    before: Sequence[RegionReport], after: Sequence[RegionReport]
) -> list[LoopChange]:
    groups = defaultdict[object, tuple[list[RegionReport], list[RegionReport]]](lambda: ([], []))
    for side, regions in enumerate((before, after)):
        for region in sorted(regions, key=_position):
            groups[region.row.kernel, region.is_loop][side].append(region)
    changes = [change for old, new in groups.values() for change in _matched(old, new)]
    return sorted((x for x in changes if any(x.seconds)), key=lambda x: -max(x.seconds))


def _position(region: RegionReport) -> int:
    number = re.search(r"(?:0x[\da-f]+|\d+)$", region.short_location)
    return int(number[0], 0) if number else 0


def _matched(old: list[RegionReport], new: list[RegionReport]) -> Iterator[LoopChange]:
    pairs = (
        sorted(product(old, new), key=lambda pair: -_likeness(*pair))
        if len(old) * len(new) < 5000
        else []
    )
    for first, second in pairs:
        if first in old and second in new and _likeness(first, second) >= _ALIKE:
            old.remove(first)
            new.remove(second)
            yield LoopChange(first, second)
    has_text = all(each.source for each in (*old, *new))
    if len(old) == len(new) and (len(old) == 1 or not has_text):
        yield from map(LoopChange, old, new)
    else:
        yield from (LoopChange(each, None) for each in old)
        yield from (LoopChange(None, each) for each in new)


def _likeness(first: RegionReport, second: RegionReport) -> float:
    """By their own lines, and by their flops, which most changes leave alone."""
    words = [
        re.findall(r"\w+|\S", " ".join(x.text for x in each.source if x.is_own))
        for each in (first, second)
    ]
    flops = sorted(each.row.flops or 0 for each in (first, second))
    same_work = flops[0] / flops[1] if flops[1] else 0
    if not all(words):
        return same_work if same_work > 0.9 else 0
    statements = {
        " ".join(x.text.split())
        for each in (first, second)
        for x in each.source
        if x.number == _position(each)
    }
    return (
        (0.2 if len(statements) == 1 else 0)
        + 0.8 * difflib.SequenceMatcher(None, words[0], words[1]).ratio()
        + 0.2 * same_work
    )
