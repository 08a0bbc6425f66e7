"""Tells the user how long counting will take."""

import math
from collections.abc import Callable

from ...base.formatting import format_seconds
from ...base.notices import note
from ...measure.session import Progress

_LONG_SECONDS = 30


def announce_counting(
    timed_seconds: float, expected_seconds: float, progress: Progress | None
) -> Callable[[float], None]:
    """Returns a function to call now and then, with the seconds that the counting has taken."""
    estimate = _rounded(expected_seconds)
    note(f"It took {format_seconds(timed_seconds)}. Counting will take about {estimate}.")
    note("For the times alone, from one run, use `counter` none.")
    last_told = 0.0

    def waiting(seconds: float) -> None:
        nonlocal last_told
        if progress:  # nothing says how far the program is, so this only nears the end
            progress("Counting (estimated)", math.tanh(1.2 * seconds / expected_seconds) * 0.99)
        if seconds > max(last_told + _LONG_SECONDS, 1.3 * last_told):
            last_told = seconds
            note(f"Still counting: {_rounded(seconds)} of an estimated {estimate}.")

    return waiting


def _rounded(seconds: float) -> str:
    if seconds >= 2 * 3600:
        return f"{seconds / 3600:.0f} h"
    if seconds >= 2 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{max(1, seconds):.0f} s"
