"""A comparison as the page that is read after a nightly run: verdict, nodes, history."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ...base.formatting import format_seconds, rate_text
from ...results.compare.changes import Change, cautions
from ...results.compare.gate import Gate
from ...results.compare.history import History, NodeRun, configuration_of, histories
from ...results.row import CONFIGURATION, Row, label
from ..charts.history import history_panel
from ..text.comparison import NOISE_NOTE, change_name, one_run_note, time_change
from .hover import date_text
from .html import chart, document, element, table, text

_MOST_LISTED, _MOST_CHARTS, _MOST_DAYS = 10, 8, 60
_SUSPECT_PERCENT = 10  # an inconclusive slowing beyond this is pointed out, unless a limit is set
_POOLED = "(pooled, or with no host)"
_VERDICTS = ("slower", "missing", "inconclusive", "same", "faster", "new")
_BAD, _UNSURE, _FINE = _TONES = ("bad", "unsure", "")  # the worst first


class _Finding(NamedTuple):
    change: Change
    tone: str


def comparison_page(
    gate: Gate, old: Sequence[Row], new: Sequence[Row], names: Sequence[str]
) -> str:
    ranked = sorted(_findings(gate), key=lambda f: (_TONES.index(f.tone), -(f.change.ratio or 1)))
    troubled = [change for change, tone in ranked if tone]
    tone, headline = _headline(gate, troubled)
    parts = [f'<header class="{tone}">', element("h1", headline), *_reasons(gate, troubled)]
    parts += (element("p", f"Caution: {caution}.") for caution in cautions(old, new))
    parts += ["</header>", element("p", " ".join(map(_about, ("Old", "New"), names, (old, new))))]
    parts += _nodes(ranked)
    parts += _history(histories(old, new), ranked)
    return document(f"objblas: {headline}", parts)


def _findings(gate: Gate) -> Iterator[_Finding]:
    limit = 1 + (_SUSPECT_PERCENT if gate.fail_slower is None else gate.fail_slower) / 100
    for change in gate.changes:
        suspect = change.verdict == "inconclusive" and (change.ratio or 1) > limit
        if gate.fault_of(change) or (change.verdict == "slower" and gate.fail_slower is None):
            yield _Finding(change, _BAD)
        elif suspect or change.verdict in ("slower", "missing"):
            yield _Finding(change, _UNSURE)
        else:
            yield _Finding(change, _FINE)


def _headline(gate: Gate, troubled: Sequence[Change]) -> tuple[str, str]:
    if gate.faults:
        found = (f"{len(c):,} {fault}{_where(c)}" for fault, c in gate.faults.items())
        return _BAD, f"Failed: {'; '.join(found)}"
    if not gate.judged:
        return _BAD, "Nothing could be compared: the files have no configuration in common"
    words = {"slower": "clearly slower", "missing": "missing", "inconclusive": "perhaps slower"}
    kinds = {word: [c for c in troubled if c.verdict == key] for key, word in words.items()}
    summary = "; ".join(f"{len(c):,} {word}{_where(c)}" for word, c in kinds.items() if c)
    tone = _UNSURE if troubled else "good"
    if gate.fail_slower is not None or gate.fail_missing:
        return tone, f"Passed, with {summary}" if summary else "Passed: nothing is clearly slower"
    return _BAD if kinds["clearly slower"] else tone, summary or "Nothing is clearly slower"


def _where(changes: Iterable[Change]) -> str:
    nodes = list(dict.fromkeys(map(_node, changes)))
    if _POOLED in nodes:
        return ""
    return f", on {len(nodes)} nodes" if nodes[3:] else f", on {', '.join(nodes)}"


def _node(change: Change) -> str:
    """A configuration that is gone or new altogether is of no one node, unless it is a rank's."""
    of_a_rank = change.row.rank is not None and not change.ratio
    return change.host or (of_a_rank and change.row.host) or _POOLED


def _reasons(gate: Gate, troubled: Sequence[Change]) -> Iterator[str]:
    yield "<ul>"
    for change in troubled[:_MOST_LISTED]:
        finding = "is missing from the new file"
        if change.ratio:
            finding = f"takes {change.ratio:.3g} times as long"
            if change.verdict == "inconclusive":
                finding += ", which noise could explain"
            elif gate.fail_slower is not None and not gate.fault_of(change):
                finding += ", which is within the limit"
        where = f"{_node(change)}: " * (_node(change) != _POOLED)
        yield element("li", f"{where}{change_name(change, False)} {finding}.")
    if troubled[_MOST_LISTED:]:
        yield element("li", f"And {len(troubled) - _MOST_LISTED:,} more, below.")
    yield "</ul>"
    counts = Counter(change.verdict for change in gate.changes)
    tally = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.most_common())
    nodes = len({change.host for change in gate.judged} - {None})
    where = f" on {nodes:,} node(s)" * bool(nodes)
    yield element("p", f"{len(gate.judged):,} comparison(s){where}. In all: {tally or 'none'}.")
    if note := one_run_note(gate.judged):
        yield element("p", note)


def _about(side: str, name: str, rows: Sequence[Row]) -> str:
    dated = sorted((row for row in rows if row.timestamp), key=lambda row: row.timestamp or "")
    dates = " to ".join(dict.fromkeys(map(date_text, dated[:1] + dated[-1:])))
    return f"{side}: {name}, {len(rows):,} rows" + f", {dates}" * bool(dates) + "."


def _nodes(ranked: Sequence[_Finding]) -> Iterator[str]:
    nodes = defaultdict(list)
    for finding in ranked:
        nodes[_node(finding.change)].append(finding)
    yield element("h2", "Nodes")
    yield element("p", f"The worst first. {NOISE_NOTE}")
    headings = ("Node", "Worst time", *map(str.title, _VERDICTS), "Last run")
    lines = ((node, *_node_cells([change for change, _ in own])) for node, own in nodes.items())
    yield table(headings, lines, [own[0].tone for own in nodes.values()])
    for node, own in nodes.items():
        changes, tones = zip(*own)
        opened = " open" if tones[0] or len(nodes) == 1 else ""
        yield f"<details{opened}><summary>{text(node)}</summary>"
        headings = ("Configuration", "Verdict", "Time", "Noise", "Runs", "Last figure", "Date")
        yield table(headings, map(_cells, changes), tones)
        yield "</details>"


def _node_cells(changes: Sequence[Change]) -> tuple[str, ...]:
    counts = Counter(change.verdict for change in changes)
    worst = max((change.ratio for change in changes if change.ratio), default=None)
    latest = max((change.row for change in changes), key=lambda row: row.timestamp or "")
    return time_change(worst), *(str(counts[x] or "-") for x in _VERDICTS), date_text(latest)


def _cells(change: Change) -> tuple[str, ...]:
    row = change.row
    last = format_seconds(row.seconds or 0)
    if row.gflops or row.gbs:
        last = rate_text(row.gflops) if row.gflops else rate_text(row.gbs or 0, "B/s")
    return (
        change_name(change, False) + (f" (doubtful: {row.doubt})" if row.doubt else ""),
        change.verdict,
        time_change(change.ratio),
        f"x{change.margin:.3g}" if change.margin else "-",
        f"{change.old_runs}:{change.new_runs}" if change.ratio else "-",
        last,
        date_text(row),
    )


def _history(found: dict[Hashable, History], ranked: Sequence[_Finding]) -> Iterator[str]:
    troubled: dict[Hashable, list[str]] = {}
    rows: dict[Hashable, Row] = {}
    for change, tone in ranked:
        rows.setdefault(key := configuration_of(change.row), change.row)
        troubled.setdefault(key, []).extend([_node(change)] * bool(tone))
    yield element("h2", "History")
    for key in list(troubled)[:_MOST_CHARTS]:
        yield chart(history_panel(label(rows[key], CONFIGURATION[:-1]), found[key], troubled[key]))
    if len(troubled) > _MOST_CHARTS:
        yield element(
            "p", f"These are the worst {_MOST_CHARTS} of {len(troubled):,} configurations."
        )

    days = defaultdict(list)
    for run in (run for history in found.values() for own in history.values() for run in own):
        days[run.new, f"{run.date:%Y-%m-%d}" if run.date else "no date"].append(run)
    yield element("h3", "Day by day")
    yield element(
        "p",
        "Each time is held against the median of its own configuration and node in the old file."
        + f" These are the last {_MOST_DAYS} days." * (len(days) > _MOST_DAYS),
    )
    headings = ("Day", "File", "Nodes", "Times", "Their median", "The slowest", "Which was")
    latest = sorted(days.items(), key=lambda day: day[0], reverse=True)[:_MOST_DAYS]
    yield table(headings, (_day(day, new, runs) for (new, day), runs in latest))


def _day(day: str, new: bool, runs: Sequence[NodeRun]) -> tuple[str, ...]:
    ratios = [run.ratio for run in runs if run.ratio]
    slowest = max(runs, key=lambda run: run.ratio or 0)
    which = " on ".join(filter(None, (label(slowest.row, CONFIGURATION[:-1]), slowest.row.host)))
    return (
        day,
        "new" if new else "old",
        str(len({run.row.host for run in runs})),
        f"{len(runs):,}",
        time_change(statistics.median(ratios) if ratios else None),
        time_change(slowest.ratio),
        which if slowest.ratio else "-",
    )
