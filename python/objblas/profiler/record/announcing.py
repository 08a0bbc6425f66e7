"""Tells the user where the time went, and how long counting will take."""

import math
import shlex
from collections.abc import Callable

from ...base.formatting import format_seconds
from ...base.notices import note
from ...base.text import joined, shortened
from ...measure.session import Progress
from ..recording.index import RecordingIndex
from .time_steps import time_step_of

LONG_SECONDS = 30
_TOO_LONG_SECONDS = 300
_MOST_NAMED = 3
_LONGEST_NAME = 40


def announce_counting(
    index: RecordingIndex, expected_seconds: float, progress: Progress | None
) -> Callable[[float], None]:
    """Returns a function to call now and then, with the seconds that the counting has taken."""
    estimate = _rounded(expected_seconds)
    note(
        joined(": ", f"It took {format_seconds(index.recording.timed.seconds)}", _hottest(index))
        + "."
    )
    note(f"Counting will take about {estimate}. For the times alone, use `counter` none.")
    if expected_seconds > _TOO_LONG_SECONDS and not index.recording.samples.limit:
        _suggest_a_time_step(index)
    last_told = 0.0

    def waiting(seconds: float) -> None:
        nonlocal last_told
        if progress:  # nothing says how far the program is, so this only nears the end
            progress("Counting (estimated)", math.tanh(1.2 * seconds / expected_seconds) * 0.99)
        if seconds > max(last_told + LONG_SECONDS, 1.3 * last_told):
            last_told = seconds
            note(f"Still counting: {_rounded(seconds)} of an estimated {estimate}.")

    return waiting


def _hottest(index: RecordingIndex) -> str:
    times = index.times_by(index.site_owners)
    hottest = sorted(times, key=lambda owner: -times[owner].share)[:_MOST_NAMED]
    names = (shortened(index.name_of(owner), _LONGEST_NAME) for owner in hottest)
    shares = (times[owner].share for owner in hottest)
    return ", ".join(f"{x:.0%} in {name}" for x, name in zip(shares, names) if x >= 0.05)


def _suggest_a_time_step(index: RecordingIndex) -> None:
    if name := time_step_of(index):
        note(
            f"Ten calls of {name} would be far quicker to count. For those, stop this with Ctrl-C,"
            f" which keeps the times, and add `within` {shlex.quote(name)} `calls` 10."
        )


def _rounded(seconds: float) -> str:
    if seconds >= 2 * 3600:
        return f"{seconds / 3600:.0f} h"
    if seconds >= 2 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{max(1, seconds):.0f} s"
