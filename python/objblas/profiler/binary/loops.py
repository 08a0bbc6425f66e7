"""The loops in a function's machine code, and how they nest.

A loop is a strongly connected set of blocks. Without the edges back to its header, what is still
strongly connected is the loops inside it. That gives the natural loops, and irreducible ones too.

A compiler may enter a nest straight at its inner loop. The outer one's test is then its header.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from .blocks import basic_blocks
from .operation import Operation

_DEEPEST = 12


@dataclass(eq=False)
class Block:
    operations: list[Operation]
    times: int = 0
    successors: list["Block"] = field(default_factory=list)
    predecessors: list["Block"] = field(default_factory=list)

    @property
    def start(self) -> int:
        return self.operations[0].address


@dataclass(eq=False)
class MachineLoop:
    header: Block
    blocks: set[Block]  # with those of the loops inside it
    parent: "MachineLoop | None"
    entries: int  # how often it was started
    children: list["MachineLoop"] = field(default_factory=list)
    # If these are given, an iteration ends with one of them, and does not start at the header.
    last_blocks: frozenset[Block] = frozenset()
    has_exact_counts: bool = True  # of its entries, and of its iterations by its header

    def tests(self) -> list[Block]:
        """The blocks that end with the branch which repeats it or leaves it."""
        blocks = self.own_blocks()
        latches = [x for x in blocks if self.header in x.successors]
        exits = [x for x in blocks if not self.blocks.issuperset(x.successors)]
        return [x for x in latches if x in exits] or exits or latches or blocks

    def own_blocks(self) -> list[Block]:
        inner = {block for child in self.children for block in child.blocks}
        return sorted(self.blocks - inner, key=lambda block: block.start)

    def usual_path(self) -> list[Operation]:
        """Of a loop with none inside: one iteration, by the more frequent side of each branch."""
        path = []
        block = self.header
        while block not in path:
            path.append(block)
            block = max((x for x in block.successors if x in self.blocks), key=lambda x: x.times)
        return [operation for block in path for operation in block.operations]


def find_loops(operations: Sequence[Operation], times: Mapping[int, int]) -> list[MachineLoop]:
    """Each comes before those inside it. Given counts, code that never ran is left out."""
    return blocks_and_loops(operations, times)[1]


def blocks_and_loops(
    operations: Sequence[Operation], times: Mapping[int, int]
) -> tuple[list[Block], list[MachineLoop]]:
    blocks = _blocks(operations, times)
    flows = _edge_counts(blocks)
    loops: list[MachineLoop] = []

    def search(among: list[Block], cut: set[Block], parent: MachineLoop | None, depth: int) -> None:
        if depth >= _DEEPEST:
            return
        for members in _cycles(among, cut):
            loop, headers = _new_loop(members, flows, parent)
            loops.append(loop)
            if parent:
                parent.children.append(loop)
            search(members, headers, loop, depth + 1)

    search(blocks, set(), None, 0)
    return blocks, loops


def _new_loop(
    members: list[Block], flows: Mapping[tuple[Block, Block], int], parent: MachineLoop | None
) -> tuple[MachineLoop, set[Block]]:
    """With the blocks that each of its iterations passes, and no inner loop's does."""
    inside = set(members)
    edges_in = [(a, b) for b in members for a in b.predecessors if a not in inside]
    ways_in = Counter[Block]()
    for before, block in edges_in:
        ways_in[block] += flows.get((before, block), min(before.times, block.times))
    header = max(ways_in, key=ways_in.__getitem__, default=members[0])
    headers = {header}
    last_blocks = frozenset[Block]()
    exits = [block for block in members if not inside.issuperset(block.successors)]
    # A copy of the loop's test may never have been the one to end it.
    tests = {
        x
        for x in header.predecessors
        if x.operations[-1].flow == "branch" and x.successors == [header]
    }
    tests = (tests & inside).union(exits)
    rare_tests = {block for block in tests if 2 * block.times < header.times}
    if rare_tests.intersection(exits):  # the others are the inner loop's own
        tests = rare_tests
    if exits and header not in tests and any(header in x for x in _cycles(members, tests)):
        headers = tests
        last_blocks = frozenset(tests)
        header = max((x for x in exits if x in tests), key=lambda block: block.times)
    ways_out = {after for block in exits for after in block.successors} - inside
    is_exact = len(headers) == 1 and all(
        (a, b) in flows or _is_guard(a, ways_out) for a, b in edges_in
    )
    return MachineLoop(
        header, inside, parent, max(1, ways_in.total()), [], last_blocks, is_exact
    ), headers


def _is_guard(block: Block, ways_out: set[Block]) -> bool:
    """It skips a loop that has no iterations, and so runs once for each start."""
    return not ways_out.isdisjoint(block.successors)


def _blocks(operations: Sequence[Operation], times: Mapping[int, int]) -> list[Block]:
    ran = [each for each in operations if not times or times.get(each.address)]
    leaders = {each.target or 0 for each in operations if each.flow != "call"}
    for before, each in pairwise(ran):
        if before.end != each.address or before.flow not in ("next", "call"):
            leaders.add(each.address)
    runs = basic_blocks(ran, lambda each: each.address, leaders)
    blocks = [Block(run, times.get(run[0].address, 0)) for run in runs]
    by_start = {block.start: block for block in blocks}

    def link(source: Block, target: Block | None) -> None:
        if target and target not in source.successors:
            source.successors.append(target)
            target.predecessors.append(source)

    for block in blocks:
        last = block.operations[-1]
        if last.flow in ("next", "call", "branch"):
            link(block, by_start.get(last.end))
        if last.flow in ("branch", "jump"):
            link(block, by_start.get(last.target or 0))
    # A block that nothing else leads to is a case of the nearest jump table before it.
    switch = None
    for block in blocks:
        if switch and not block.predecessors:
            link(switch, block)
        if block.operations[-1].flow == "switch":
            switch = block
    return blocks


def _cycles(blocks: list[Block], cut: set[Block]) -> list[list[Block]]:
    """Without the edges into the blocks of `cut`."""
    from scipy.sparse import csgraph, csr_array

    if len(blocks) == 1:
        [block] = blocks
        return [blocks] if block in block.successors and block not in cut else []
    number = {block: index for index, block in enumerate(blocks)}
    edges = [
        (number[a], number[b]) for a in blocks for b in a.successors if b in number and b not in cut
    ]
    if not any(target <= source for source, target in edges):
        return []
    sources, targets = np.array(edges, np.int32).T
    row_starts = np.searchsorted(sources, np.arange(len(blocks) + 1)).astype(np.int32)
    graph = csr_array((np.ones(len(edges)), targets.copy(), row_starts), (len(blocks),) * 2)
    groups = defaultdict(list)
    for block, label in zip(blocks, csgraph.connected_components(graph, connection="strong")[1]):
        groups[label].append(block)
    return [
        group
        for group in groups.values()
        if len(group) > 1 or (group[0] in group[0].successors and group[0] not in cut)
    ]


def _edge_counts(blocks: list[Block]) -> dict[tuple[Block, Block], int]:
    """What enters a block leaves it, so where all its edges but one are known, so is that one."""
    known: dict[tuple[Block, Block], int] = {}
    waiting = list(blocks)
    while waiting:
        block = waiting.pop()
        sides = [(x, block) for x in block.predecessors], [(block, x) for x in block.successors]
        for edges in sides:
            unknown = [edge for edge in edges if edge not in known]
            if len(unknown) == 1:
                rest = block.times - sum(known.get(edge, 0) for edge in edges)
                known[unknown[0]] = max(0, min(rest, *(end.times for end in unknown[0])))
                waiting += unknown[0]
    return known
