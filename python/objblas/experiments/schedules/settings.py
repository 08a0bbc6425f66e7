"""The OpenMP settings that are tried, and the choice among those that were ranked."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from ...base.formatting import counted
from ...base.lists import several
from ...base.names import choose
from ...base.notices import warn
from ...base.quantities import whole
from ...measure.session import MOST_REPS
from ...results.labels import label
from ...results.row import Row

# The simplest first: of schedules that tie, the earliest is recommended.
SCHEDULES = (
    *("static", "static,1", "static,16", "static,128", "guided", "guided,16"),
    *("dynamic,128", "dynamic,16", "dynamic,1", "auto"),
)
BINDINGS = ("false", "true", "close", "spread", "primary", "master")
WAIT_POLICIES = ("active", "passive")
LEAST_REPS = 8  # fewer can never separate two schedules with 99% confidence
_CLOSE = 1.1


def bindings_and_waits(bind: Any, wait: Any) -> list[tuple[str | None, str | None]]:
    """Every combination to try. None leaves the variable as it is."""
    binds = several(bind, lambda name: choose("binding", name, BINDINGS))
    waits = several(wait, lambda name: choose("wait policy", name, WAIT_POLICIES))
    return list(product(binds or [None], waits or [None]))


def checked_reps(reps: int) -> int:
    if whole("`reps`", reps, MOST_REPS) < LEAST_REPS:
        warn(f"with fewer than {LEAST_REPS} samples, every comparison is a tie")
    return int(reps)


class Recommendation(NamedTuple):
    row: Row  # the earliest winner
    ties: int = 0  # other schedules that tie with it
    objection: str | None = None  # why it is not recommended after all


def recommendation(rows: Sequence[Row]) -> Recommendation:
    """A tie with a much slower median means noisy samples, and is no reason to choose it."""
    winners = [row for row in rows if row.place == 1]
    close = _CLOSE * min(row.seconds or 0 for row in winners)
    row = next(row for row in winners if (row.seconds or 0) <= close)
    ties = len({row.schedule for row in winners}) - 1
    is_doubtful = row.doubt or 2 * sum(bool(each.doubt) for each in rows) > len(rows)
    return Recommendation(row, ties, "its timings are in doubt" if is_doubtful else None)


def recommendations(rows: Sequence[Row]) -> list[Recommendation]:
    """One for each workload, on its most threads."""
    workloads = defaultdict(list)
    for row in rows:
        workloads[label(row, ("kernel", "input", "dtype", "shape", "bind", "wait"))].append(row)
    found = []
    for entrants in workloads.values():
        team = max(row.threads or 1 for row in entrants)
        best = recommendation([row for row in entrants if row.threads == team])
        fastest = min(entrants, key=lambda row: row.seconds or 0)
        if not best.objection and (best.row.seconds or 0) > _CLOSE**2 * (fastest.seconds or 0):
            best = best._replace(
                objection=f"it was faster on {counted(fastest.threads or 1, 'thread')}"
            )
        found.append(best)
    return found
