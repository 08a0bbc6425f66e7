"""objblas report"""

import argparse
from pathlib import Path

from ..report.style import PLOT_FORMATS
from ..results.loading import load, without_collection
from .console import add_json, add_plot, tell
from .outputs import add_output, check_outputs, print_rows, write_document


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With no option, it writes report.html."
    parser.add_argument("files", nargs="+", metavar="FILE", help="results, as CSV or JSON")
    add_output(parser, "write one self-contained HTML page")
    add_plot(parser, "the roofline")
    add_json(parser)


@without_collection()
def run(options: argparse.Namespace) -> None:
    if options.output and options.output.suffix.lower()[1:] in PLOT_FORMATS and not options.plot:
        options.plot, options.output = options.output, None
    if not (options.output or options.plot or options.json):
        options.output = Path("report.html")
    check_outputs(options, options.files, rows=False)
    rows = [row for file in options.files for row in load(file)]
    if not rows:
        raise ValueError(f"there are no rows in {', '.join(options.files)}")
    if options.json:
        print_rows(rows)
    if options.plot:
        from ..report.roofline import plot

        plot(rows, options.plot)
        tell(f"Saved to {options.plot}")
    if options.output:
        from ..report.page import is_our_page, page

        replace = options.overwrite or is_our_page(options.output)
        write_document(options.output, page(rows, options.files), replace)
