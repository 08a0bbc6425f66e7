"""Two profiles of a program, loop by loop."""

import math
from collections.abc import Sequence

from ...base.formatting import format_seconds
from ...base.text import paragraph, table
from ...results.compare.loops import LoopChange
from ...results.compare.scaling import Scaling
from ...results.labels import marked
from ...results.profile import ProgramProfile
from .amounts import amount
from .scaling import scaling_sections

HEADINGS = (
    "Loop or function",
    "Time\nbefore",
    "Time\nafter",
    "Speed-up",
    "Obstacle\nbefore",
    "Obstacle\nafter",
)
TRAFFIC_HEADINGS = ("Bytes, before and after", "L2", "L3", "DRAM")
KEY = (
    "A speed-up marked ~ is within what sampling alone could give, and one under 1 is a slowdown."
    " Bytes are simulated."
)


def changes_text(
    changes: Sequence[LoopChange],
    before: ProgramProfile,
    after: ProgramProfile,
    scaling: Scaling | None = None,
) -> str:
    tables = (
        table(HEADINGS, map(change_cells, changes), wrap=False),
        table(TRAFFIC_HEADINGS, map(traffic_cells, changes), wrap=False),
    )
    summary = paragraph(overall_change(before, after))
    return "\n\n".join([summary, *scaling_sections(scaling), *tables, paragraph(KEY)])


def overall_change(before: ProgramProfile, after: ProgramProfile) -> str:
    times = f"{format_seconds(before.seconds)} before and {format_seconds(after.seconds)} after"
    ratio = after.seconds / before.seconds
    if f"{ratio:.2f}" == "1.00":
        return f"{after.title}: {times}, which is no change"
    change = f"a slowdown of {ratio:.2f}x" if ratio > 1 else f"a speed-up of {1 / ratio:.2f}x"
    return f"{after.title}: {times}, {change}"


def change_in_words(change: LoopChange) -> str:
    """Of a loop that has a time on both sides."""
    ratio = change.ratio or 1
    if is_noise(change):
        return "no clear change"
    return f"{ratio:.2f}x slower" if ratio > 1 else f"{1 / ratio:.2f}x faster"


def is_noise(change: LoopChange) -> bool:
    return abs(math.log(change.ratio or 1)) < change.noise


def change_cells(change: LoopChange) -> tuple[str, ...]:
    times = (format_seconds(x) if x else "-" for x in change.seconds)
    verdict = "new" if not change.before else "gone" if not change.after else "-"
    if change.ratio:
        verdict = marked(f"{1 / change.ratio:.2f}x", is_noise(change))
    obstacles = (x.row.obstacle or "-" if x else "-" for x in change)
    return change.latest.name, *times, verdict, *obstacles


def traffic_cells(change: LoopChange) -> tuple[str, ...]:
    cells = (
        " to ".join(amount(getattr(x.row, column) if x else None) for x in change)
        for column in ("bytes_l2", "bytes_llc", "bytes")
    )
    return change.latest.name, *cells
