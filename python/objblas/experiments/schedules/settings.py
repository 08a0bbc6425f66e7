"""The OpenMP settings that are tried, and the choice among those that were ranked."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import Any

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


def earliest_winner(rows: Sequence[Row]) -> Row:
    """A tie with a much slower median means noisy samples, and is no reason to choose it."""
    winners = [row for row in rows if row.place == 1]
    close = _CLOSE * min(row.seconds or 0 for row in winners)
    return next(row for row in winners if (row.seconds or 0) <= close)


def recommendations(rows: Sequence[Row]) -> list[tuple[Row, int]]:
    """For each workload on its most threads: the earliest winner, and how many tie with it."""
    workloads = defaultdict(list)
    for row in rows:
        workloads[label(row, ("kernel", "input", "dtype", "shape", "bind", "wait"))].append(row)
    found = []
    for entrants in workloads.values():
        team = max(row.threads or 1 for row in entrants)
        winners = [row for row in entrants if row.threads == team and row.place == 1]
        found.append((earliest_winner(winners), len({row.schedule for row in winners}) - 1))
    return found
