"""Imported launches as text."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from operator import attrgetter
from typing import Any

from ...base.formatting import figure, format_bytes, format_seconds, percent
from ...base.text import paragraph, table
from ...model.levels import Level
from ...results.kernel_names import short_names
from ...results.labels import bound_name, level_names, marked
from ...results.row import Row


def launches_text(rows: Sequence[Row]) -> str:
    """One table, without the columns that no row has a figure for."""
    columns: dict[str, list[str]] = {}

    def add(heading: str, values: list[Any], text: Callable[[Any], str] = str) -> bool:
        if shown := any(value is not None for value in values):
            columns[heading] = ["-" if value is None else text(value) for value in values]
        return shown

    dtypes, notes = {row.dtype for row in rows if row.flops or row.gflops}, []
    add("Calls", [row.launches for row in rows])
    if len(dtypes) > 1:
        add("Type", [row.dtype for row in rows])
    elif dtypes:
        notes.append(f"The flops are {dtypes.pop() or 'of no stated precision'}.")
    add("Time", [row.seconds for row in rows], format_seconds)
    if any(row.flops is not None and row.gflops is None for row in rows):
        add("Flops", [row.flops for row in rows], "{:.4g}".format)
    add("GFLOPS", [row.gflops for row in rows], lambda rate: figure(rate, 3))
    has_rate = add("DRAM\nGB/s", [row.gbs for row in rows], lambda rate: figure(rate, 3))
    names = level_names(rows)
    for level, name in names.items():
        intensities = list(map(attrgetter(level.column("oi{}")), rows))
        shown = add(
            f"FLOP/B\nat {name}", [x or None for x in intensities], partial(figure, digits=2)
        )
        if not (shown or (level is Level.DRAM and has_rate)):
            add(
                f"Bytes\nat {name}",
                list(map(attrgetter(level.column("bytes{}")), rows)),
                format_bytes,
            )
    add("Bound\nby", [row.bound for row in rows], cache(partial(bound_name, names=names)))
    add("% of\nroof", [row.percent_of_roofline for row in rows], percent)
    if any(row.percent_of_roofline and not row.bound for row in rows):
        notes.append("Where no bound is known, '% of roof' is of DRAM's bandwidth alone.")
    if any(row.doubt for row in rows):
        notes.append("~ marks a row in doubt; a warning says why.")
    short = short_names(row.kernel for row in rows)
    numbers = ("" if row.launch is None else f"{row.launch} " for row in rows)
    kernels = [marked(number + short[row.kernel], row.doubt) for number, row in zip(numbers, rows)]
    text = table(("Kernel", *columns), zip(kernels, *columns.values()), wrap=False)
    return f"{text}\n{paragraph(' '.join(notes))}".rstrip()
