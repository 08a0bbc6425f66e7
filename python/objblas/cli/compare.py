"""objblas compare"""

import argparse
import json
import sys
from collections.abc import Sequence

from ..model.documents import VERSIONS
from ..model.notices import warn
from ..report.comparison_text import change_name, comparison_text
from ..results.comparison import Change, compare
from ..results.loading import without_collection
from ..results.own_json import joined
from .console import DONE, FAILED, add_json, real, show, tell

_MOST_NAMED = 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", help="results, as CSV or JSON")
    parser.add_argument("new", help="later results")
    parser.add_argument(
        "--fail-slower",
        type=lambda text: 0.0 if text.strip() == "0" else real("%")(text),
        metavar="PERCENT",
        help="exit 1 if a time has clearly grown by more than this",
    )
    parser.add_argument(
        "--fail-missing", action="store_true", help="exit 1 if a configuration or a node is gone"
    )
    add_json(parser)


@without_collection()
def run(options: argparse.Namespace) -> int:
    found = compare(options.old, options.new)
    changes = [change for change in found if change.ratio]
    missing, added = ([c for c in found if c.verdict == word] for word in ("missing", "new"))
    if not changes and not (options.fail_missing and missing):
        raise ValueError(f"{options.old} and {options.new} have no configuration in common")
    if options.json:
        _print_json(changes=changes, missing=missing)
    elif changes:
        show(comparison_text(changes))
    if missing or added:
        gone = sorted({change.host for change in missing if change.host})[:_MOST_NAMED]
        warn(
            f"unmatched configurations: {len(missing)} only in the old file, {len(added)} only in"
            f" the new{'; rows are missing from ' * bool(gone)}{', '.join(gone)}"
        )

    limit, slower = options.fail_slower, []
    if limit is not None:
        slower = [c for c in changes if c.verdict == "slower" and (c.ratio or 1) > 1 + limit / 100]
        _name(
            f"clearly slower by more than {limit:g}%", sorted(slower, key=lambda c: -(c.ratio or 1))
        )
    if options.fail_missing:
        _name("missing", missing)
    return FAILED if slower or (options.fail_missing and missing) else DONE


def _name(fault: str, changes: Sequence[Change]) -> None:
    if changes:
        tell(f"objblas: {len(changes)} {fault}:")
    for change in changes[:_MOST_NAMED]:
        tell(
            f"  {change_name(change)}"
            + (f": {change.ratio:.3g} times as long" if change.ratio else "")
        )


def _print_json(**lists: Sequence[Change]) -> None:
    """A change at a time, so that memory stays small."""
    print(f'{{"format_version": {VERSIONS["comparison"]}', end="")
    for key, changes in lists.items():
        print(f", {json.dumps(key)}: [")
        sys.stdout.writelines(map(bytes.decode, joined(map(Change.as_dict, changes))))
        print("\n]", end="")
    print("}")
