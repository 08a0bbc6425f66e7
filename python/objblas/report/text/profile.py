"""A program's functions on the roofline, and what is in their way."""

import math
from collections.abc import Mapping, Sequence

from ...base.formatting import figure, format_seconds
from ...base.text import joined, paragraph, shortened, table
from ...results.labels import marked, own_roof
from ...results.row import Row

# What is in the way, and the most times faster that the function and the program could get.
StatedGain = tuple[str, float, float]

_LONGEST_NAME = 60
_INTENSITIES = ("FLOP/B\nat L1", "at\nL2", "at\nL3", "at\nDRAM")
_HEADINGS = ("Function", "% of\ntime", "Threads", "GFLOPS", *_INTENSITIES, "Roof", "% of\nroof")
_KEY = (
    "FLOP/B is flops for each byte that a level serves; beyond L1, the bytes are simulated. Roof"
    " is the hardware limit that the function would meet first."
)


def profile_text(
    rows: Sequence[Row],
    advice: Mapping[str, Sequence[StatedGain]],
    seconds: float,
    sampled: float,
    preempted: float,
) -> str:
    rank = "" if rows[0].rank is None else f", rank {rows[0].rank}"
    title = f"{rows[0].input}{rank}: {format_seconds(seconds)}"
    others = sampled - sum(row.time_share or 0 for row in rows)
    if others >= 0.005:
        title += f"; {others:.0%} is in functions not shown"
    if 0 < sampled <= 0.95:
        doing = "waiting for a CPU" if preempted > (1 - sampled) / 2 else "starting, or asleep"
        title += f"; for {1 - sampled:.0%} it was {doing}"
    rough = any(map(_is_rough, rows)) and "Rough figures are marked ~: few samples, or a warning."
    notes = paragraph(joined(" ", _KEY, rough))
    sections = [paragraph(title), f"{table(_HEADINGS, map(_cells, rows))}\n{notes}"]
    sections += [_advice(row, advice[row.kernel]) for row in rows if advice.get(row.kernel)]
    return "\n\n".join(sections)


def _is_rough(row: Row) -> bool:
    return bool(row.seconds and row.doubt)


def _cells(row: Row) -> tuple[object, ...]:
    name = shortened(row.kernel, _LONGEST_NAME)
    time = "-" if row.time_share is None else marked(f"{row.time_share:.1%}", _is_rough(row))
    if row.flops is None:
        return name, time, row.threads or "-", "no count", *["-"] * 6
    share = marked(f"{row.percent_of_level:.0f}%", _is_rough(row)) if row.percent_of_level else "-"
    rate = "<0.01" if 0 < (row.gflops or 0) < 0.01 else figure(row.gflops, 3)
    intensities = map(_intensity, (row.oi_l1, row.oi_l2, row.oi_llc, row.oi))
    return name, time, row.threads or "-", rate, *intensities, own_roof(row) or "-", share


def _intensity(value: float | None) -> str:
    if value and not 1e-3 <= value <= 999:
        return ">999" if value > 999 else "<0.001"
    return figure(value or None, 2)


def _advice(row: Row, advice: Sequence[StatedGain]) -> str:
    where = f" ({row.location.rpartition('/')[2]})" if row.location else ""
    lines = [paragraph(shortened(row.kernel, _LONGEST_NAME) + where)]
    for text, gain, overall in advice:
        most = f"It could get at most {gain:.1f}x faster, and the whole program {overall:.2f}x."
        if math.isinf(gain):
            most = f"Without it, the program would be {overall:.2f}x faster."
        lines.append(paragraph(f"{text} {most}", "  - "))
    return "\n".join(lines)
