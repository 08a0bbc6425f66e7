"""The geometry of a flame graph, with the outermost calls on top, for a template to draw."""

from typing import NamedTuple

from ...base.formatting import format_seconds
from ...base.text import joined
from ...results.call_tree import BROKEN_STACK, CallNode
from ...results.kernel_names import short_names
from ..text.call_tree import call_label, count_cells

_NARROWEST = 0.002  # of the width


class Flame(NamedTuple):
    label: str
    description: str
    kind: str  # own, library, asleep or broken
    depth: int
    left: float  # percent, as is the next
    width: float
    region: int | None


def flames_of(tree: CallNode, seconds: float) -> list[Flame]:
    """`seconds` is the run's length."""
    placed = []
    waiting = [(tree, -1, 0.0)]
    while waiting:
        node, depth, left = waiting.pop()
        placed.append((node, depth, left))
        children = []
        for child in (x for x in node.children if x.seconds >= _NARROWEST * tree.seconds):
            children.append((child, depth + 1, left))
            left += child.seconds
        waiting += reversed(children)
    labels = short_names(node.name for node, _, _ in placed[1:])
    return [
        Flame(
            call_label(node, labels),
            _description(node, seconds),
            _kind(node),
            depth,
            round(100 * left / tree.seconds, 3),
            round(100 * node.seconds / tree.seconds, 3),
            node.region,
        )
        for node, depth, left in placed[1:]
    ]


def _kind(node: CallNode) -> str:
    if node.name == BROKEN_STACK:
        return "broken"
    if node.asleep_seconds > node.seconds / 2 and not node.children:
        return "asleep"
    return "library" if node.location or node.is_inside_library else "own"


def _description(node: CallNode, seconds: float) -> str:
    flops, l2, dram = count_cells(node.counts, node.has_shared_counts, node.has_missing_counts)
    return joined(
        "\n",
        node.name,
        node.location and f"called at {node.location}",
        f"{format_seconds(node.seconds)}, {node.seconds / seconds:.1%} of the time",
        node.asleep_seconds and f"{format_seconds(node.asleep_seconds)} of that asleep",
        any(node.counts) and f"{flops} flops, {l2} at L2, {dram} at DRAM",
    )
