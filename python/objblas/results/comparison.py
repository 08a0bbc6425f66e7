"""What got faster or slower between two sets of rows."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

from .row import CONFIGURATION, Row

# Rates move by a fifth or more from run to run on a shared machine, and one run cannot show it.
ONE_RUN_FACTOR = 1.5
# Two or three runs give so wide an interval that it would excuse anything.
_ALWAYS_CLEAR_FACTOR = 2.0
_NEGLIGIBLE_FACTOR = 1.02


@dataclass(frozen=True)
class Change:
    row: Row  # one of the new rows, for its configuration
    old_runs: int
    new_runs: int
    ratio: float  # new time over old
    margin: float  # the factor either way that noise could explain

    @property
    def percent(self) -> float:
        return 100 * (self.ratio - 1)

    @property
    def verdict(self) -> str:
        if max(self.ratio, 1 / self.ratio) > self.margin:
            return "slower" if self.ratio > 1 else "faster"
        negligible = max(self.ratio, 1 / self.ratio) <= _NEGLIGIBLE_FACTOR
        return "same" if negligible else "inconclusive"


def compare(old: Sequence[Row], new: Sequence[Row]) -> tuple[list[Change], int, int]:
    """The changes, and how many configurations only the old and only the new rows have."""
    before, after = _by_configuration(old), _by_configuration(new)
    changes = [_change(before[key], rows) for key, rows in after.items() if key in before]
    return changes, len(before) - len(changes), len(after) - len(changes)


def _by_configuration(rows: Sequence[Row]) -> dict[tuple[object, ...], list[Row]]:
    groups, key = defaultdict(list), attrgetter(*CONFIGURATION)
    for row in rows:
        if row.seconds or row.gflops:
            groups[key(row)].append(row)
    return groups


def _change(old: list[Row], new: list[Row]) -> Change:
    timed = all(row.seconds for row in old + new)  # the classic layout has rates only
    before, after = _log_times(old, timed), _log_times(new, timed)
    if min(len(before), len(after)) == 0:
        raise ValueError(f"{new[0].kernel} has only times in one file and only rates in the other")
    difference = statistics.fmean(after) - statistics.fmean(before)
    if len(before) == len(after) == 1:
        margin = ONE_RUN_FACTOR * (1 + min(0.5, max(row.spread or 0 for row in old + new)))
    else:
        margin = math.exp(min(_interval(before, after), 50))
        if min(after) > max(before) or max(after) < min(before):
            margin = min(margin, _ALWAYS_CLEAR_FACTOR)
    margin = max(margin, _NEGLIGIBLE_FACTOR)
    return Change(new[0], len(before), len(after), math.exp(difference), margin)


def _log_times(rows: list[Row], timed: bool) -> list[float]:
    """One figure a run: samples within a run share its luck, and are no evidence of noise."""
    runs = defaultdict(list)
    for row in rows:
        time = row.seconds if timed else row.gflops and 1 / row.gflops
        if time:
            runs[row.run_id].append(math.log(time))
    return [statistics.median(times) for times in runs.values()]


def _interval(before: list[float], after: list[float]) -> float:
    """Half the 95% interval of the difference, by Student's t with a pooled variance."""
    from scipy.special import stdtrit

    freedom, squares = len(before) + len(after) - 2, 0.0
    for runs in (before, after):
        mean = statistics.fmean(runs)
        squares += sum((run - mean) ** 2 for run in runs)
    variance = squares / freedom * (1 / len(before) + 1 / len(after))
    return float(stdtrit(freedom, 0.975)) * math.sqrt(variance)
