"""A program's functions on the roofline, and what is in their way."""

import math
from collections.abc import Mapping, Sequence

from ...base.formatting import figure, format_seconds
from ...base.text import paragraph, shortened, table
from ...results.row import Row, own_roof

# What is in the way, and the most times faster that the function and the program could get.
StatedGain = tuple[str, float, float]

_LONGEST_NAME = 60
_HEADINGS = ("Function", "Time", "Team", "GFLOPS", "L1", "L2*", "DRAM*", "Roof", "Of it")


def profile_text(
    rows: Sequence[Row], advice: Mapping[str, Sequence[StatedGain]], seconds: float, sampled: float
) -> str:
    rank = "" if rows[0].rank is None else f", rank {rows[0].rank}"
    title = f"{rows[0].input}{rank}: {format_seconds(seconds)}"
    others = sampled - sum(row.time_share or 0 for row in rows)
    if others >= 0.005:
        title += f"; {others:.0%} is in functions not shown"
    if 0 < sampled <= 0.95:
        title += f"; for {1 - sampled:.0%} it was starting, or asleep"
    notes = "Team is how many threads ran it."
    notes += " L1, L2 and DRAM are flops a byte there."
    notes += "\n* From simulated caches."
    if any(map(_is_rough, rows)):
        notes += " ~ Rough: few samples, or a warning applies."
    sections = [paragraph(title), f"{table(_HEADINGS, map(_cells, rows))}\n{notes}"]
    sections += [_advice(row, advice[row.kernel]) for row in rows if advice.get(row.kernel)]
    return "\n\n".join(sections)


def _is_rough(row: Row) -> bool:
    return bool(row.seconds and row.doubt)


def _cells(row: Row) -> tuple[object, ...]:
    def rough(text: str) -> str:
        return "~" + text if _is_rough(row) and text != "-" else text

    def intensity(value: float | None) -> str:
        return (
            "-"
            if not value
            else ">999"
            if value > 999
            else "<.001"
            if value < 1e-3
            else figure(value, 2)
        )

    name = shortened(row.kernel, _LONGEST_NAME)
    time = "-" if row.time_share is None else rough(f"{row.time_share:.1%}")
    if row.flops is None:
        return name, time, row.threads or "-", "not counted", *["-"] * 3, "-", "-"
    share = "-" if row.percent_of_level is None else rough(f"{row.percent_of_level:.0f}%")
    rate = (
        "<0.01"
        if row.gflops and row.gflops < 0.01
        else figure(row.gflops, 3 if (row.gflops or 0) >= 1 else 2)
    )
    intensities = map(intensity, (row.oi_l1, row.oi_llc, row.oi))
    return name, time, row.threads or "-", rate, *intensities, own_roof(row) or "-", share


def _advice(row: Row, advice: Sequence[StatedGain]) -> str:
    where = f" ({row.location.rpartition('/')[2]})" if row.location else ""
    lines = [paragraph(shortened(row.kernel, _LONGEST_NAME) + where)]
    for text, gain, overall in advice:
        most = f"At most {gain:.1f}x faster, and the program {overall:.2f}x."
        if math.isinf(gain):
            most = f"Without it, the program would be {overall:.2f}x faster."
        lines.append(paragraph(f"{text} {most}", "  - "))
    return "\n".join(lines)
