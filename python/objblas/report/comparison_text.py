"""What got faster or slower, as text."""

from collections.abc import Sequence

from ..model.text import paragraph, table
from ..results.comparison import ONE_RUN_FACTOR, Change
from ..results.row import label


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
            f"{100 * ((change.ratio or 1) - 1):+.1f}%",
            f"x{change.margin:.3g}",
            change.verdict,
        )
        for change in changes
    )
    text = table(("Configuration", "Runs", "Time", "Noise", "Verdict"), rows)
    if any(c.verdict == "inconclusive" and c.old_runs == c.new_runs == 1 for c in changes):
        text += "\n\n" + paragraph(
            f"With one run each, a change within a factor of {ONE_RUN_FACTOR} is inconclusive:"
            " rates move more between runs than within one. Append three or more runs to each file."
        )
    return text
