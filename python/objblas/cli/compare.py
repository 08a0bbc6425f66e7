"""objblas compare"""

import argparse

from ..model.documents import FORMAT_VERSION
from ..model.text import paragraph, table
from ..results.comparison import ONE_RUN_FACTOR, Change, compare
from ..results.loading import load
from ..results.row import CONFIGURATION, Row, label
from .console import DONE, FAILED, add_json, print_json, real, tell, warn


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", help="results, as CSV or JSON")
    parser.add_argument("new", help="later results")
    parser.add_argument(
        "--fail-slower",
        type=lambda text: 0.0 if text.strip() == "0" else real("%")(text),
        metavar="PERCENT",
        help="exit 1 if a time has clearly grown by more than this",
    )
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    old, new = load(options.old), load(options.new)
    changes, only_old, only_new = compare(old, new)
    if not changes:
        raise ValueError(f"{options.old} and {options.new} have no configuration in common")
    if options.json:
        print_json({"format_version": FORMAT_VERSION, "changes": list(map(_as_dict, changes))})
    else:
        print(_text(changes))
    for column in ("host", "cpu", "isa"):
        before, after = _values(old, column), _values(new, column)
        if before and after and before != after:
            warn(f"the hosts differ: {column} is {before} in the old file, and {after} in the new")
    if only_old or only_new:
        warn(
            f"unmatched configurations: {only_old} only in the old file, {only_new} only in the new"
        )

    limit = options.fail_slower
    failed = [
        c for c in changes if limit is not None and c.verdict == "slower" and c.percent > limit
    ]
    if failed:
        tell(f"objblas: {len(failed)} clearly slower by more than {limit:g}%")
    return FAILED if failed else DONE


def _values(rows: list[Row], column: str) -> str:
    return ", ".join(sorted({getattr(row, column) for row in rows} - {None})[:5])


def _as_dict(change: Change) -> dict[str, object]:
    figures = ("old_runs", "new_runs", "ratio", "margin", "verdict")
    return {
        **{column: getattr(change.row, column) for column in CONFIGURATION},
        **{name: getattr(change, name) for name in figures},
    }


def _text(changes: list[Change]) -> str:
    rows = [
        (
            label(c.row),
            f"{c.old_runs}:{c.new_runs}",
            f"{c.percent:+.1f}%",
            f"x{c.margin:.3g}",
            c.verdict,
        )
        for c in changes
    ]
    text = table(("Configuration", "Runs", "Time", "Noise", "Verdict"), rows)
    if any(c.verdict == "inconclusive" and c.old_runs == c.new_runs == 1 for c in changes):
        text += "\n\n" + paragraph(
            f"With one run each, a change within a factor of {ONE_RUN_FACTOR} is inconclusive:"
            " rates move more between runs than within one. Append three or more runs to each file."
        )
    return text
