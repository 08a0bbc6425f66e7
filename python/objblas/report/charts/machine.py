"""A machine's roofs as a roofline, with no kernel on it."""

from collections.abc import Sequence

from ...base.formatting import counted, rate_text
from ...base.text import joined
from ...model.levels import Level
from ...results.files.roof_files import PEAK
from ...results.labels import label
from ...results.row import Row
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
        for level in [Level.DRAM] if index else Level:
            if rate := max(
                (row.gbs or 0 for row in own if row.kernel == level.cpu_name), default=0
            ):
                name = f"{level.cpu_name} on {counted(threads, 'thread')}: {rate_text(rate, 'B/s')}"
                roofs.append(RoofLine(name, highest, rate, level is not Level.DRAM, index))
    title = joined(": ", f"Roofs of {rows[0].host or 'a machine'}", rows[0].cpu)
    return chart_panel(title, roofs, []) if roofs else None
