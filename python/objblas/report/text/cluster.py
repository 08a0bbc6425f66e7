"""Totals by node and overall, and the nodes that lag."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ...base.formatting import counted, figure
from ...base.text import paragraph, table
from ...results.files.roof_files import PEAK, roof_file
from ...results.labels import label
from ...results.row import Row
from ...results.totals import SLOW, Total, by_node, total

NODE_HEADINGS = ("Node", "Ranks", "Threads", "GFLOPS", "GB/s", "FLOP/byte", "% of median")
_MOST_NODES = 16


def cluster_text(rows: Sequence[Row]) -> str:
    groups = defaultdict(list)
    for row in rows:
        columns = ("kernel", "variant", "dtype", "shape", "schedule", "tiles", "cold")
        groups[label(row, columns)].append(row)
    return "\n\n".join(_summary(title, found) for title, found in groups.items())


def cluster_roofs_text(document: dict[str, Any]) -> str:
    groups = main_roofs(roof_file(document).rows)
    return "\n\n".join(_summary(title, ranks) for title, ranks in groups.items())


def main_roofs(roofs: Sequence[Row]) -> dict[str, list[Row]]:
    """Each rank's latest peaks and DRAM `update` roof, on the most threads that it measured."""
    groups: dict[str, dict[object, Row]] = defaultdict(dict)
    for row in sorted(roofs, key=lambda row: (row.threads, row.run_id)):
        if row.kernel == PEAK or (row.kernel, row.variant) == ("DRAM", "update"):
            title = f"Peak {row.dtype}" if row.kernel == PEAK else "DRAM update"
            groups[title][row.host, row.rank] = row
    return {title: list(ranks.values()) for title, ranks in groups.items()}


def node_lines(rows: Sequence[Row]) -> list[tuple[tuple[str, ...], float]]:
    """Each node's line and its rate over the median node's, the slowest first."""
    return [(_line(node, f"{pace:.0%}"), pace) for node, pace in by_node(rows)]


def _line(node: Total, pace: str) -> tuple[str, ...]:
    rates = (figure(node.gflops or None), figure(node.gbs or None), figure(node.oi))
    return (node.name, str(node.ranks), str(node.threads), *rates, pace)


def _summary(title: str, rows: Sequence[Row]) -> str:
    nodes = node_lines(rows)
    lines = [line for line, _ in nodes[:_MOST_NODES]]
    lines.append(_line(total(f"Total, {counted(len(nodes), 'node')}", rows), ""))
    text = [paragraph(title), table(NODE_HEADINGS, lines)]
    if len(nodes) > _MOST_NODES:
        text.append(f"The {_MOST_NODES} slowest nodes are shown; the file has every rank.")
    if slow := [line[0] for line, pace in nodes if pace < SLOW]:
        text.append(paragraph(f"Slow nodes, under {SLOW:.0%} of the median: {', '.join(slow)}"))
    return "\n".join(text)
