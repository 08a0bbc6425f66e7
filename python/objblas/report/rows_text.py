"""Imported launches as text."""

from collections.abc import Sequence

from ..model.quantities import format_bytes, format_seconds
from ..model.text import WIDTH, figure, percent, printable, shortened, table
from ..results.row import Row


def launches_text(rows: Sequence[Row]) -> str:
    """Two tables, since a kernel's name and all its figures do not fit one line."""
    numbers = [index + 1 if row.launch is None else row.launch for index, row in enumerate(rows)]
    work = [
        (
            shortened(printable(f"{number} {row.kernel}"), WIDTH - 40),
            row.dtype or "-",
            "-" if row.seconds is None else format_seconds(row.seconds),
            "-" if row.flops is None else f"{row.flops:.4g}",
            "-" if row.bytes is None else format_bytes(row.bytes),
        )
        for number, row in zip(numbers, rows)
    ]
    roofline = [
        (
            number,
            *map(figure, (row.gflops, row.gbs, row.oi_l1, row.oi_llc, row.oi)),
            row.bound or "-",
            percent(row.percent_of_roofline),
        )
        for number, row in zip(numbers, rows)
    ]
    headings = ("#", "GFLOPS", "GB/s", "OI L1", "OI LLC", "OI DRAM", "Bound", "Of roofline")
    return "\n\n".join(
        [table(("# Kernel", "Type", "Time", "Flops", "DRAM"), work), table(headings, roofline)]
    )
