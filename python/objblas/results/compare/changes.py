"""What got faster or slower between two sets of rows, node by node."""

import math
import os
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

from ...base.garbage import without_garbage_collection
from ...base.notices import warn
from ..files.loading import load_rows_or_roofs
from ..files.roof_files import RoofFile
from ..labels import CONFIGURATION, shape_of
from ..row import Row
from .history import plain_settings
from .shifts import LEAST_NIGHTS
from .trend import Nights, find_trends

# Rates move by a fifth or more from run to run on a shared machine, and one run cannot show it.
ONE_RUN_FACTOR = 1.5
# Two or three runs give so wide an interval that it would excuse anything.
_ALWAYS_CLEAR_FACTOR = 2.0
_NEGLIGIBLE_FACTOR = 1.02
_SURROUNDINGS = {
    "hosts": ("host", "cpu", "isa"),
    "BLAS libraries": ("blas", "blas_kernels"),
    "builds": ("compiler",),
}

Results = str | os.PathLike[str] | Iterable[Row]
Key = tuple[Any, ...]  # settings, shape, the threads asked for, and last the rank


class Change(NamedTuple):
    """One configuration, on one node where both sets have it there."""

    row: Row  # the last of the new rows; of the old ones, if it is missing
    verdict: str  # slower, faster, same or inconclusive; or else missing or new
    host: str | None = None
    old_runs: int = 0
    new_runs: int = 0
    ratio: float | None = None  # new time over old
    margin: float | None = None  # the factor either way that noise could explain
    old_threads: int | None = None

    def as_dict(self) -> dict[str, Any]:
        columns = (*CONFIGURATION, "m", "n", "k", "threads_asked")
        own = dict(zip(self._fields[1:], self[1:]))
        return {column: getattr(self.row, column) for column in columns} | own


def compare(old: Results, new: Results) -> list[Change]:
    """Judge each configuration's time in `new` against `old`. Each is a file, or rows."""
    with without_garbage_collection():
        sets = [timed_rows(results) for results in (old, new)]
        for caution in cautions(*sets):
            warn(caution)
        asked = _threads_asked([*sets[0], *sets[1]])
        before, after = (_by_configuration(rows, asked) for rows in sets)
        changes = []
        for key, rows in after.items():
            earlier = before.get(key)
            changes += _changes(earlier, rows) if earlier else [Change(rows[-1], "new")]
        return changes + list(_missing(before, after))


def timed_rows(results: Results) -> list[Row]:
    """Those that can be compared. A machine's roofs are, as rows."""
    if isinstance(results, (str, os.PathLike)):
        found = load_rows_or_roofs(results)
        rows = found.rows if isinstance(found, RoofFile) else found
    else:
        rows = [results] if isinstance(results, Row) else list(results)
    if not all(isinstance(row, Row) for row in rows):
        raise TypeError("compare takes files, or rows")
    return [row for row in rows if row.seconds or row.gflops]


def cautions(old: Sequence[Row], new: Sequence[Row]) -> Iterator[str]:
    """What makes the two sets hard to compare."""
    for what, columns in _SURROUNDINGS.items():
        for column in columns:
            before, after = (set(map(attrgetter(column), rows)) - {None} for rows in (old, new))
            if before and after and before != after and not (column == "host" and before & after):
                was, now = (", ".join(sorted(values)[:5]) for values in (before, after))
                yield f"the {what} differ: {column} is {was} in the old rows, and {now} in the new"
    yield from _step_within(old)
    for name, rows in (("old", old), ("new", new)):
        if doubts := [row.doubt for row in rows if row.doubt]:
            yield f"{len(doubts)} of the {name} rows are marked as doubtful: {doubts[0]}"


def _step_within(old: Sequence[Row]) -> Iterator[str]:
    """A step among the old runs would pass for noise, and hide a later one."""
    if len({(row.timestamp or "")[:10] for row in old}) < LEAST_NIGHTS:
        return
    (nights := Nights()).add(old)
    if shifts := [x for x in find_trends(nights) if x.kind in ("step", "drift")]:
        host, kind, since, ratio, _ = shifts[0]
        yield (
            f"the old rows hold a {kind} themselves, which widens the noise: {host} is"
            f" {(ratio or 1) - 1:.0%} slower since {since}. See `objblas trend`"
        )


def _key(row: Row, threads: int | None) -> Key:
    shape = shape_of(row)
    return _shared((*plain_settings(row), *shape)), *shape.values(), threads, row.rank


@lru_cache(maxsize=256)
def _shared(settings: tuple[Any, ...]) -> tuple[Any, ...]:
    """One copy for all the keys that have these settings, which saves a tenth of the memory."""
    return settings


def _threads_asked(rows: Sequence[Row]) -> dict[Key, int | None]:
    """Format 1 has only the threads obtained. Later rows may show how many were asked for."""
    if all(row.threads_asked or not row.threads for row in rows):
        return {}
    asked = defaultdict(set)
    for row in rows:
        if row.threads_asked:
            asked[_key(row, row.threads)].add(row.threads_asked)
    return {key: teams.pop() for key, teams in asked.items() if len(teams) == 1}


def _by_configuration(rows: Sequence[Row], asked: dict[Key, int | None]) -> dict[Key, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        key = _key(row, row.threads_asked or row.threads)
        groups[_key(row, asked[key]) if not row.threads_asked and key in asked else key].append(row)
    return groups


def _changes(old: list[Row], new: list[Row]) -> list[Change]:
    """Pooled, a slow node would hide among the others. Nodes with no past of their own are pooled,
    and judged against all the old ones."""
    if len(old) == len(new) == 1:
        return [_change(old, new)]
    before, after = defaultdict(list), defaultdict(list)
    for row in old:
        before[row.host].append(row)
    for row in new:
        after[row.host if row.host in before else None].append(row)
    return [_change(before[host] if host else old, rows) for host, rows in after.items()]


def _missing(before: dict[Key, list[Row]], after: dict[Key, list[Row]]) -> Iterator[Change]:
    """Configurations that are gone, altogether or from one node. Where the sets have no node in
    common, they are of different machines, and no node counts as gone."""
    yield from (Change(rows[-1], "missing") for key, rows in before.items() if key not in after)
    hosts = [{row.host for rows in side.values() for row in rows} for side in (before, after)]
    if len(hosts[0]) < 2 or not (hosts[0] & hosts[1]) - {None}:
        return
    # A launcher may deal the ranks to the same nodes in another order.
    present = {(key[:-1], row.host) for key, rows in after.items() for row in rows}
    for key, rows in before.items():
        for row in {row.host: row for row in rows}.values():
            if key in after and row.host and (key[:-1], row.host) not in present:
                present.add((key[:-1], row.host))
                yield Change(row, "missing", row.host)


def _change(old: list[Row], new: list[Row]) -> Change:
    timed = all(row.seconds for row in old + new)  # the classic layout has rates only
    before, after = _log_times(old, timed), _log_times(new, timed)
    if not (before and after):
        raise ValueError(f"{new[0].kernel} has only times in one file and only rates in the other")
    difference = sum(after) / len(after) - sum(before) / len(before)
    if len(before) == len(after) == 1:
        margin = ONE_RUN_FACTOR * (1 + min(0.5, max([row.spread or 0 for row in old + new])))
    else:
        margin = math.exp(min(_interval(before, after), 50))
        if min(after) > max(before) or max(after) < min(before):
            margin = min(margin, _ALWAYS_CLEAR_FACTOR)
    margin, factor = max(margin, _NEGLIGIBLE_FACTOR), math.exp(min(abs(difference), 700))
    if factor > margin:
        verdict = "slower" if difference > 0 else "faster"
    else:
        verdict = "same" if factor <= _NEGLIGIBLE_FACTOR else "inconclusive"
    host = new[0].host if len(new) == 1 or len({row.host for row in new}) == 1 else None
    ratio = factor if difference > 0 else 1 / factor
    return Change(new[-1], verdict, host, len(before), len(after), ratio, margin, old[-1].threads)


def _log_times(rows: list[Row], timed: bool) -> list[float]:
    """One figure a run: its samples share its conditions, so they understate the noise."""
    if len(rows) == 1 and timed:
        return [math.log(rows[0].seconds or 1)]
    runs = defaultdict(list)
    for row in rows:
        time = row.seconds if timed else row.gflops and 1 / row.gflops
        if time:
            runs[row.run_id].append(math.log(time))
    return [statistics.median(times) for times in runs.values()]


def _interval(before: list[float], after: list[float]) -> float:
    """Half the 95% interval of the difference, by Student's t with a pooled variance."""
    freedom, squares = len(before) + len(after) - 2, 0.0
    for runs in (before, after):
        mean = statistics.fmean(runs)
        squares += sum((run - mean) ** 2 for run in runs)
    variance = squares / freedom * (1 / len(before) + 1 / len(after))
    return _student(freedom) * math.sqrt(variance)


@cache
def _student(freedom: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.975))
