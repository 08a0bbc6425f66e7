"""Totals by node and overall, and the nodes that lag."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ..model.text import figure, paragraph, table
from ..results.row import Row, label
from ..results.totals import SLOW, Total, by_node, total

_MOST_NODES = 16


def cluster_text(rows: Sequence[Row]) -> str:
    groups = defaultdict(list)
    for row in rows:
        columns = ("kernel", "variant", "dtype", "shape", "schedule", "tiles", "cold")
        groups[label(row, columns)].append(row)
    return "\n\n".join(_summary(title, found) for title, found in groups.items())


def cluster_roofs_text(document: dict[str, Any]) -> str:
    """Each rank's peaks and DRAM `update` roof, on the largest team that it measured."""
    groups: dict[str, dict[int, Row]] = defaultdict(dict)
    for roof in document["roofs"]:
        if roof["kind"] == "compute" or (roof["level"], roof["pattern"]) == ("DRAM", "update"):
            title = f"Peak {roof['dtype']}" if roof["kind"] == "compute" else "DRAM update"
            rates = {key: roof.get(key) for key in ("host", "threads", "gflops", "gbs")}
            groups[title][roof["rank"]] = Row(kernel=title, **rates)
    return "\n\n".join(_summary(title, list(ranks.values())) for title, ranks in groups.items())


def _summary(title: str, rows: Sequence[Row]) -> str:
    def line(node: Total, pace: str) -> tuple[object, ...]:
        rates = (figure(node.gflops or None), figure(node.gbs or None), figure(node.oi))
        return (node.name, node.ranks, node.threads, *rates, pace)

    nodes = by_node(rows)
    lines = [line(node, f"{pace:.0%}") for node, pace in nodes[:_MOST_NODES]]
    lines.append(line(total(f"Total, {len(nodes)} node(s)", rows), ""))
    headings = ("Node", "Ranks", "Threads", "GFLOPS", "GB/s", "Flop/byte", "Of median")
    text = [paragraph(title), table(headings, lines)]
    if len(nodes) > _MOST_NODES:
        text.append(f"The {_MOST_NODES} slowest nodes are shown; the file has every rank.")
    slow = [node.name for node, pace in nodes if pace < SLOW]
    if slow:
        text.append(paragraph(f"Slow nodes, under {SLOW:.0%} of the median: {', '.join(slow)}"))
    return "\n".join(text)
