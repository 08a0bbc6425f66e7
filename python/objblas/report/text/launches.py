"""Imported launches as text."""

from collections.abc import Callable, Sequence
from typing import Any

from ...base.formatting import figure, format_bytes, format_seconds, percent
from ...base.text import paragraph, table
from ...results.row import Row
from ..kernel_names import short_names

_LEVELS = {"L1": "bytes_l1", "L2": "bytes_l2", "LLC": "bytes_llc", "DRAM": "bytes"}


def launches_text(rows: Sequence[Row]) -> str:
    """One table, without the columns that no row has a figure for."""
    columns: dict[str, list[str]] = {}

    def add(heading: str, values: list[Any], text: Callable[[Any], str] = str) -> bool:
        if shown := any(value is not None for value in values):
            columns[heading] = ["-" if value is None else text(value) for value in values]
        return shown

    dtypes, notes = {row.dtype for row in rows if row.flops}, []
    add("Calls", [row.launches for row in rows])
    if len(dtypes) > 1:
        add("Type", [row.dtype for row in rows])
    elif dtypes:
        notes.append(f"The flops are {dtypes.pop() or 'of no stated precision'}.")
    add("Time", [row.seconds for row in rows], format_seconds)
    if any(row.flops is not None and row.gflops is None for row in rows):
        add("Flops", [row.flops for row in rows], "{:.4g}".format)
    add("GFLOPS", [row.gflops for row in rows], lambda rate: figure(rate, 3))
    add("GB/s", [row.gbs for row in rows], lambda rate: figure(rate, 3))
    intense = []
    for level, column in _LEVELS.items():
        moved = [getattr(row, column) for row in rows]
        ratios = [row.flops / n if row.flops and n else None for row, n in zip(rows, moved)]
        if add(level, ratios, lambda ratio: figure(ratio, 2)):
            intense.append(level)
        elif level != "DRAM" or "GB/s" not in columns:
            add(f"{level} bytes", moved, format_bytes)
    add("Bound", [row.bound for row in rows])
    add("Of roof", [row.percent_of_roofline for row in rows], percent)

    if intense:
        notes.append(f"{', '.join(intense)}: flops a byte at that level.")
    if "GB/s" in columns:
        notes.append("GB/s is DRAM's.")
    if any(row.doubt for row in rows):
        notes.append("~ marks a row in doubt; a warning says why.")
    short = short_names(row.kernel for row in rows)
    names = [
        "~" * bool(row.doubt) + f"{row.launch} " * (row.launch is not None) + short[row.kernel]
        for row in rows
    ]
    text = table(("Kernel", *columns), zip(names, *columns.values()), wrap=False)
    return f"{text}\n{paragraph(' '.join(notes))}".rstrip()
