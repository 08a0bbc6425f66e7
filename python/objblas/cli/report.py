"""objblas report"""

import argparse
from pathlib import Path

from ..base.documents import is_recording
from ..base.garbage import without_garbage_collection
from ..base.notices import warn
from ..report.charts.machine import machine_panel
from ..report.charts.plotting import draw_panels, panels_for
from ..report.pages.results import results_page
from ..report.sweeps import find_sweeps
from ..report.text.sweeps import sweep_text
from ..results.files.loading import load_rows_or_roofs
from ..results.files.roof_files import RoofFile
from .console import Parser, show, tell
from .options import add_outputs, add_stacks, count
from .outputs import add_chart_kind, check_outputs, print_rows, write_page

_MOST_TABLES = 6


def configure(parser: Parser) -> None:
    more = "It prints the table of each sweep. With no option, it writes report.html."
    parser.introduce("FILE...", "results.csv --page report.html", more)
    meaning = "results, as CSV or JSON; roofs from `objblas machine`; or a profile's recording"
    parser.add_argument("files", nargs="+", metavar="FILE", help=meaning)
    parser.add_argument("--top", type=count, metavar="N", help="rows to show of a recording")
    outputs = add_outputs(parser, "a sweep or the roofline", page="the charts and tables")
    add_chart_kind(outputs)
    add_stacks(outputs)


@without_garbage_collection()
def run(options: argparse.Namespace) -> None:
    if any(map(is_recording, options.files)):
        from .profile import report_recording

        check_outputs(options, options.files, rows=False)
        report_recording(options)
        return
    if options.top or options.stacks:
        flag = "--top" if options.top else "--stacks"
        raise ValueError(f"{flag} is for a recording, which `objblas profile --record` makes")
    if not (options.page or options.plot or options.json):
        options.page = Path("report.html")
    check_outputs(options, options.files, rows=False)
    files = [load_rows_or_roofs(file) for file in options.files]
    machines = [file for file in files if isinstance(file, RoofFile)]
    rows = [row for file in files if not isinstance(file, RoofFile) for row in file]
    if not (rows or machines):
        raise ValueError(f"there are no rows in {', '.join(options.files)}")
    if options.json:
        if machines:
            warn("a machine's roofs are no results, and are left out of the JSON")
        print_rows(rows)
    sweeps = find_sweeps(rows) if options.page or not options.json else []
    if sweeps and not options.json:
        show("\n\n".join(sweep_text(sweep.rows) for sweep in sweeps[:_MOST_TABLES]))
    if options.page:
        write_page(options, results_page(rows, sweeps, machines, options.files))
    if options.plot:
        roofs = [machine_panel([row for row in file.rows if not row.rank]) for file in machines]
        panels = list(filter(None, roofs)) if options.chart in ("auto", "roofline") else []
        if rows or not panels:
            panels[:0] = panels_for(rows, options.chart)
        draw_panels(panels, options.plot)
        tell(f"Saved to {options.plot}")
