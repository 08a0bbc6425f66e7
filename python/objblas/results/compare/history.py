"""Each configuration's runs on each node, in the order of their dates."""

import statistics
from collections import defaultdict
from collections.abc import Hashable, Sequence
from datetime import UTC, datetime
from operator import attrgetter
from typing import NamedTuple

from ..labels import CONFIGURATION, shape_of
from ..row import Row

# A configuration, but for the parts that are not matched as they stand.
plain_settings = attrgetter(*(x for x in CONFIGURATION if x not in ("shape", "threads", "rank")))


class NodeRun(NamedTuple):
    row: Row  # the middle one, where a run has several ranks or repeats
    new: bool
    date: datetime | None
    ratio: float | None  # its time over the median of the old runs: its node's, if there are any


History = dict[str, list[NodeRun]]  # by node


def configuration_of(row: Row) -> Hashable:
    return plain_settings(row), *shape_of(row).items(), row.threads_asked or row.threads


def histories(old: Sequence[Row], new: Sequence[Row]) -> dict[Hashable, History]:
    runs: dict[Hashable, dict[tuple[str, bool, object], list[Row]]] = defaultdict(dict)
    for is_new, rows in enumerate((old, new)):
        for row in rows:
            run = (row.host or "", bool(is_new), row.run_id)
            runs[configuration_of(row)].setdefault(run, []).append(row)
    return {configuration: _history(found) for configuration, found in runs.items()}


def _history(runs: dict[tuple[str, bool, object], list[Row]]) -> History:
    timed = all(row.seconds for rows in runs.values() for row in rows)

    def time(row: Row) -> float:
        return (row.seconds if timed else row.gflops and 1 / row.gflops) or 0

    middles = {run: sorted(rows, key=time)[len(rows) // 2] for run, rows in runs.items()}
    before = defaultdict(list)
    for (node, is_new, _), row in middles.items():
        if not is_new:
            before[node].append(time(row))
    usual = {node: statistics.median(times) for node, times in before.items()}
    anywhere = statistics.median(usual.values()) if usual else 0
    history = defaultdict(list)
    for (node, is_new, _), row in middles.items():
        base = usual.get(node, anywhere)
        history[node].append(NodeRun(row, is_new, date_of(row), time(row) / base if base else None))
    for own in history.values():
        if all(run.date for run in own):
            own.sort(key=attrgetter("date"))
    return dict(history)


def date_of(row: Row) -> datetime | None:
    """In UTC. A spreadsheet may have rewritten it in a form that could mean two days."""
    try:
        date = datetime.fromisoformat(row.timestamp or "")
        return date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
