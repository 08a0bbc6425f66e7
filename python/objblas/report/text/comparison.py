"""What got faster or slower, as text."""

from collections.abc import Sequence

from ...base.text import paragraph, table
from ...results.compare.changes import ONE_RUN_FACTOR, Change
from ...results.row import label

NOISE_NOTE = (
    "Runs counts the old and the new. Time is the change in time, so more is slower. Noise is the"
    " factor that chance could explain; a smaller change is inconclusive, or the same."
)


def change_name(change: Change, with_host: bool = True) -> str:
    row, name = change.row, label(change.row)
    if row.threads_asked and row.threads != row.threads_asked:
        name += f" of {row.threads_asked} asked"
    if change.old_threads and change.old_threads != row.threads:
        name += f" (was {change.old_threads}T)"
    return f"{name} on {change.host}" if with_host and change.host else name


def comparison_text(changes: Sequence[Change]) -> str:
    several_hosts = len({change.host for change in changes}) > 1
    rows = (
        (
            change_name(change, several_hosts),
            f"{change.old_runs}:{change.new_runs}",
            time_change(change.ratio),
            f"x{change.margin:.3g}",
            change.verdict,
        )
        for change in changes
    )
    text = table(("Configuration", "Runs", "Time", "Noise", "Verdict"), rows)
    return f"{text}\n\n{paragraph(f'{NOISE_NOTE} {one_run_note(changes)}')}"


def time_change(ratio: float | None) -> str:
    return f"{100 * (ratio - 1):+.1f}%" if ratio else "-"


def one_run_note(changes: Sequence[Change]) -> str:
    return (
        f"With one run each, a change within a factor of {ONE_RUN_FACTOR} is inconclusive:"
        " rates move more between runs than within one. Append three or more runs to each file."
    ) * any(c.verdict == "inconclusive" and c.old_runs == c.new_runs == 1 for c in changes)
