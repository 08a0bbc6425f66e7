"""objblas compare"""

import argparse
import json
import sys
from collections.abc import Sequence

from ..base.documents import VERSIONS, is_recording
from ..base.garbage import without_garbage_collection
from ..base.notices import warn
from ..base.text import joined
from ..report.pages.comparison import comparison_page
from ..report.text.comparison import change_name, comparison_text
from ..results.compare.changes import Change, compare, timed_rows
from ..results.compare.gate import Gate
from ..results.files.json_rows import json_lines
from .console import DONE, FAILED, Parser, show, tell
from .options import add_gate, add_outputs
from .outputs import check_outputs, check_page_name, write_page

_MOST_NAMED = 10


def configure(parser: Parser) -> None:
    parser.introduce("OLD NEW", "healthy.csv tonight.csv --fail-slower 10 --page page.html")
    parser.add_argument(
        "old", metavar="OLD", help="results, as CSV or JSON; a machine's roofs; or a recording"
    )
    parser.add_argument("new", metavar="NEW", help="later ones")
    add_gate(
        parser, "a time has clearly grown by more than this", "a configuration or a node is gone"
    )
    add_outputs(
        parser,
        "two recordings' loops on the roofline",
        page="the verdict, each node and the history",
    )


@without_garbage_collection()
def run(options: argparse.Namespace) -> int:
    files = (options.old, options.new)
    check_page_name(options)
    check_outputs(options, files, rows=False)
    if any(map(is_recording, files)):
        from .compare_recordings import compare_recordings

        return compare_recordings(options)
    if options.plot:
        raise ValueError("--plot is for two recordings; for results, --page draws their history")
    old, new = map(timed_rows, files)
    gate = Gate(compare(old, new), options.fail_slower, options.fail_missing)
    changes, missing, added = gate.judged, gate.with_verdict("missing"), gate.with_verdict("new")
    if options.page:  # whatever the outcome, or last night's page would stand for tonight's
        write_page(options, comparison_page(gate, old, new, files))
    if not (changes or gate.faults):
        raise ValueError(f"{options.old} and {options.new} have no configuration in common")
    if options.json:
        _print_json(changes=changes, missing=missing)
    elif changes:
        show(comparison_text(changes))
    if missing or added:
        gone = sorted({change.host for change in missing if change.host})[:_MOST_NAMED]
        unmatched = f"{len(missing)} only in the old file, {len(added)} only in the new"
        warn(
            joined(
                "; rows are missing from ",
                f"unmatched configurations: {unmatched}",
                ", ".join(gone),
            )
        )
    for fault, found in gate.faults.items():
        _name(fault, found)
    return FAILED if gate.faults else DONE


def _name(fault: str, changes: Sequence[Change]) -> None:
    tell(f"objblas: {len(changes)} {fault}:")
    for change in changes[:_MOST_NAMED]:
        tell(
            joined(
                ": ",
                f"  {change_name(change)}",
                change.ratio and f"{change.ratio:.3g} times as long",
            )
        )


def _print_json(**lists: Sequence[Change]) -> None:
    """A change at a time, so that memory stays small."""
    print(f'{{"format_version": {VERSIONS["comparison"]}', end="")
    for key, changes in lists.items():
        print(f", {json.dumps(key)}: [")
        sys.stdout.writelines(map(bytes.decode, json_lines(map(Change.as_dict, changes))))
        print("\n]", end="")
    print("}")
