"""A machine's roofs as a roofline, with no kernel on it."""

from collections.abc import Sequence

from ...base.formatting import rate_text
from ...results.files.roof_files import LEVELS, PEAK
from ...results.row import Row, label
from .panels import Panel
from .roofline import RoofLine, chart_panel


def machine_panel(rows: Sequence[Row]) -> Panel | None:
    """The most threads in full, and the fewest by their outline. None if there is no peak."""
    teams = sorted({row.threads or 1 for row in rows if row.kernel == PEAK}, reverse=True)
    roofs = []
    for index, threads in enumerate(dict.fromkeys(teams[:1] + teams[-1:])):
        own = [row for row in rows if row.threads == threads]
        peaks = [row for row in own if row.kernel == PEAK][: 1 if index else None]
        highest = max(row.gflops or 0 for row in peaks)
        for row in peaks:
            name = f"Peak {label(row, ('dtype', 'threads'))}: {rate_text(row.gflops or 0)}"
            roofs.append(RoofLine(name, row.gflops or 0, team=index))
        for level in LEVELS[-1:] if index else LEVELS:
            if rate := max((row.gbs or 0 for row in own if row.kernel == level), default=0):
                name = f"{level} {threads}T: {rate_text(rate, 'B/s')}"
                roofs.append(RoofLine(name, highest, rate, level != "DRAM", index))
    title = f"Roofs of {rows[0].host or 'a machine'}" + f": {rows[0].cpu}" * bool(rows[0].cpu)
    return chart_panel(title, roofs, []) if roofs else None
