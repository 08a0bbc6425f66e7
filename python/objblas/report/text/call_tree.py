"""A program's call tree, its time by library, and its stacks for other tools."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ...base.formatting import format_bytes
from ...base.text import joined, paragraph, printable, shortened, table
from ...results.call_tree import CallNode, Counts, PlainBlas
from ...results.kernel_names import short_names
from ...results.profile import ProgramProfile
from .amounts import amount

_WORTH_A_LINE = 0.02  # of the time
_WORTH_A_LIBRARY = 0.01
_MOST_LINES = 30
_LONGEST_LABEL = 52
_DEEPEST_INDENT = 20
_PASSES_ON = 0.97  # of its time, which a function has in one callee
_LONGEST_CHAIN = 3  # of such functions, in full
_HEADINGS = ("% of\ntime", "Flops", "Bytes\nat L2", "Bytes\nat DRAM")
SHARED_KEY = (
    "Counts marked ~ are estimates. A function there has several callers, and its counts were"
    " divided among them in proportion to its time under each."
)
MISSING_KEY = "Counts marked > leave out code that was not counted."


class _Line(NamedTuple):
    depth: int
    node: CallNode | None  # None stands for functions that are left out of a long chain


def call_tree_sections(profile: ProgramProfile) -> list[str]:
    """None for a program that is one function, or a recording that has no stacks."""
    tree = profile.call_tree
    lines = _fitting_lines(tree, profile.seconds) if tree else []
    nodes = [line.node for line in lines if line.node]
    if len(nodes) < 2:
        return []
    labels = short_names(node.name for node in nodes)
    rows = [_row(line, labels, profile.seconds) for line in lines]
    key = joined(
        " ",
        "A call includes all that is under it.",
        any(node.has_shared_counts for node in nodes) and SHARED_KEY,
        any(node.has_missing_counts and any(node.counts) for node in nodes) and MISSING_KEY,
    )
    return [table(("Call tree", *_HEADINGS), rows, wrap=False), paragraph(key)]


def library_sections(profile: ProgramProfile) -> list[str]:
    rows = []
    for each in profile.libraries:
        if each.seconds >= _WORTH_A_LIBRARY * profile.seconds:
            share = f"{each.seconds / profile.seconds:.1%}"
            cells = count_cells(each.counts, False, each.has_missing_counts)
            rows.append((shortened(each.name, _LONGEST_LABEL), share, *cells))
    sections = [table(("Program or library", *_HEADINGS), rows, wrap=False)] if rows[1:] else []
    if profile.plain_blas:
        sections.append(paragraph(plain_blas_text(profile.plain_blas)))
    return sections


def plain_blas_text(blas: PlainBlas) -> str:
    return (
        f"{blas.share:.0%} of the time is in an unoptimised BLAS: {', '.join(blas.routines[:3])} in"
        f" {blas.file_name}. Link an optimised one, such as OpenBLAS, BLIS or MKL."
    )


def count_cells(counts: Counts, is_shared: bool, is_partial: bool) -> tuple[str, str, str]:
    if not any(counts):
        return "-", "-", "-"
    mark = ">" if is_partial else "~" if is_shared else ""
    flops, l2, dram = map(round, (counts.flops, counts.bytes_l2, counts.bytes_dram))
    return mark + amount(flops), mark + format_bytes(l2), mark + format_bytes(dram)


def call_label(node: CallNode, labels: Mapping[str, str]) -> str:
    return joined(" ", labels[node.name], (node.location or "").rpartition("/")[2])


def folded_stacks(tree: CallNode) -> str:
    """A line for each stack, with its own microseconds."""
    lines = []
    for frames, seconds in sorted(tree.stacks().items()):
        names = (printable(name).replace(";", ":") for name in frames)
        lines.append(f"{';'.join(names)} {max(1, round(1e6 * seconds))}\n")
    return "".join(lines)


def _row(line: _Line, labels: Mapping[str, str], seconds: float) -> tuple[str, ...]:
    indent = " " * min(line.depth, _DEEPEST_INDENT)
    node = line.node
    if not node:
        return f"{indent}...", "", "", "", ""
    label = indent + shortened(call_label(node, labels), _LONGEST_LABEL - len(indent))
    share = f"{node.seconds / seconds:.1%}"
    if node.asleep_seconds > _PASSES_ON * node.seconds:
        return label, share, "asleep", "", ""
    return label, share, *count_cells(node.counts, node.has_shared_counts, node.has_missing_counts)


def _fitting_lines(tree: CallNode, seconds: float) -> list[_Line]:
    least = _WORTH_A_LINE * seconds
    while len(lines := list(_lines_under(tree, least))) > _MOST_LINES:
        least *= 1.25
    return lines


def _lines_under(tree: CallNode, least: float) -> Iterator[_Line]:
    waiting = [(0, node) for node in reversed(_shown_children(tree, least))]
    while waiting:
        depth, node = waiting.pop()
        chain: list[CallNode | None] = [node]
        children = _shown_children(node, least)
        while children and children[0].seconds > _PASSES_ON * node.seconds:
            chain.append(children[0])
            children = _shown_children(children[0], least)
        if len(chain) > _LONGEST_CHAIN + 1:
            chain[1 : 1 - _LONGEST_CHAIN] = [None]
        yield from (_Line(depth + n, each) for n, each in enumerate(chain))
        waiting += [(depth + len(chain), child) for child in reversed(children)]


def _shown_children(node: CallNode, least: float) -> list[CallNode]:
    """A library's own functions are passed over, but not the user's that it calls back."""
    found = []
    waiting = list(node.children)
    while waiting:
        child = waiting.pop()
        if child.seconds >= least and child.is_inside_library:
            waiting += child.children
        elif child.seconds >= least:
            found.append(child)
    return sorted(found, key=lambda child: -child.seconds)
