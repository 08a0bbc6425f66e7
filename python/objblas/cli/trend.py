"""objblas trend"""

import argparse
import math

from ..base.documents import VERSIONS
from ..base.formatting import counted
from ..base.garbage import without_garbage_collection
from ..base.notices import warn
from ..report.pages.trend import trend_page
from ..report.text.trend import trend_text
from ..results.compare.changes import timed_rows
from ..results.compare.trend import Nights, find_trends
from .console import DONE, FAILED, Parser, print_json, show, tell
from .options import add_gate, add_outputs
from .outputs import check_outputs, check_page_name, write_page


def configure(parser: Parser) -> None:
    parser.introduce("FILE...", "nights/*.csv --fail-slower 10 --page trend.html")
    meaning = "results or roofs of many nights, in any number of files"
    parser.add_argument("files", nargs="+", metavar="FILE", help=meaning)
    add_gate(parser, "a node has become, or always was, slower by more than this", "a node is gone")
    add_outputs(parser, page="the findings and a heat map")


@without_garbage_collection()
def run(options: argparse.Namespace) -> int:
    check_page_name(options)
    check_outputs(options, options.files, rows=False)
    nights = Nights()
    for file in options.files:
        nights.add(timed_rows(file))
    if nights.undated:
        warn(
            f"{counted(nights.undated, 'row')} without a timestamp such as 2026-11-18T02:00:00Z"
            " cannot be placed. A spreadsheet's form of a date could mean two days"
        )
    if not nights.days:
        raise ValueError(f"no row of {', '.join(options.files[:5])} has both a time and a date")
    findings = find_trends(nights)
    if options.json:
        entries = [finding.as_dict() for finding in findings]
        print_json({"format_version": VERSIONS["trend"], "findings": entries})
    else:
        show(trend_text(findings, nights))
    if options.page:
        write_page(options, trend_page(findings, nights))
    limit = math.inf if options.fail_slower is None else 1 + options.fail_slower / 100
    failing = {x.host for x in findings if (x.ratio > limit if x.ratio else options.fail_missing)}
    if failing:
        tell(f"objblas: {counted(len(failing), 'node')} failed: {', '.join(sorted(failing)[:10])}")
    return FAILED if failing else DONE
