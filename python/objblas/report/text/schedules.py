"""Schedules ranked, and the one to use."""

from collections import defaultdict
from collections.abc import Sequence

from ...base.formatting import figure, format_seconds, percent
from ...base.text import paragraph, table
from ...results.row import Row, label, own_roof

_CLOSE = 1.1
_TRIAL = ("kernel", "input", "dtype", "shape", "threads", "bind", "wait")


def trial_text(rows: Sequence[Row]) -> str:
    fastest = min(row.seconds or 0 for row in rows)
    unit, scale = ("ms", 1e3) if fastest >= 1e-3 else ("us", 1e6)

    def time(seconds: float | None) -> str:
        return figure(seconds and seconds * scale)

    lines = [
        (
            row.schedule,
            rank_cell(row, rows),
            time(row.seconds),
            f"{time(row.seconds_low)}-{time(row.seconds_high)}" if row.seconds_low else "-",
            percent(row.percent_of_level),
            f"{row.imbalance:.2f}",
            format_seconds(row.chunk_seconds) if row.chunk_seconds else "-",
        )
        for row in sorted(rows, key=lambda row: (row.place, row.seconds))
    ]
    headings = ("Schedule", "Rank", f"Time, {unit}", "95% range", "Of roof", "Imbalance", "A chunk")
    title = f"{label(rows[0], _TRIAL)}, scored on the {own_roof(rows[0])} roof"
    return f"{paragraph(title)}\n{table(headings, lines)}"


def rank_cell(row: Row, among: Sequence[Row]) -> str:
    return f"{'=' * (sum(other.place == row.place for other in among) > 1)}{row.place}"


def earliest_winner(rows: Sequence[Row]) -> Row:
    """A tie with a much slower median means noisy samples, and is no reason to choose it."""
    winners = [row for row in rows if row.place == 1]
    close = _CLOSE * min(row.seconds or 0 for row in winners)
    return next(row for row in winners if (row.seconds or 0) <= close)


def recommendations(rows: Sequence[Row]) -> list[tuple[Row, int]]:
    """For each workload on its largest team: the earliest winner, and how many tie with it."""
    workloads = defaultdict(list)
    for row in rows:
        workloads[label(row, ("kernel", "input", "dtype", "shape", "bind", "wait"))].append(row)
    found = []
    for entrants in workloads.values():
        team = max(row.threads or 1 for row in entrants)
        winners = [row for row in entrants if row.threads == team and row.place == 1]
        found.append((earliest_winner(winners), len({row.schedule for row in winners}) - 1))
    return found


def recommendations_text(rows: Sequence[Row]) -> str:
    lines = [
        paragraph(
            "= marks a tie: the samples cannot tell those schedules apart. Imbalance is the busiest"
            " thread's work over the mean. 'A chunk' is the time that a thread takes to be handed"
            " its next batch of iterations; it is left out where it is lost in the noise. Use:"
        )
    ]
    for row, ties in recommendations(rows):
        comment = f"# {label(row, _TRIAL)}" + (f"; ties with {ties} more" if ties else "")
        lines += [comment, f"OMP_SCHEDULE={row.schedule}"]
    return "\n".join(lines)
