"""Builds the call tree, and shares out the counts over it.

Counts are of instructions, whoever called their function. So where a function has several callers,
its counts are divided among them in proportion to the time that it spent under each.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...results.call_tree import BROKEN_STACK, CallNode, Counts, LibraryTotal
from .. import thresholds
from ..binary.functions import WAITING
from ..recording.contents import BROKEN_OFF, ROOT, Executed
from ..recording.index import RecordingIndex
from .frame_names import FrameName, FrameNames
from .gaps import may_hide_flops
from .source_paths import Scope
from .work import CountedWork

ASLEEP = "(asleep)"
Weights = dict[int, float]  # by the calling frame


@dataclass
class _Sums:
    """What a node needs only while the tree is built."""

    uncounted_seconds: float = 0
    shared_flops: float = 0
    shared_bytes: float = 0
    hottest_region_seconds: float = 0


class CallTreeBuilder:
    def __init__(self, index: RecordingIndex, names: FrameNames) -> None:
        self._index = index
        self._recording = index.recording
        self._names = names
        self._root = CallNode("")
        self._nodes: dict[tuple[CallNode, FrameName], CallNode] = {}
        self._sums = defaultdict[CallNode, _Sums](_Sums)
        self._frame_nodes = {ROOT: self._root}
        self._frame_nodes[BROKEN_OFF] = self._under(self._root, [FrameName(BROKEN_STACK)])
        for number, frame in enumerate(self._recording.samples.frames):
            caller = self._frame_nodes[frame.caller]
            self._frame_nodes[number] = self._under(caller, names.of_frame(frame))
        self._site_seconds = index.timeline.seconds_by_site()
        self._function_counts = defaultdict[int, Counts](Counts)
        is_counted = bool(self._recording.counted)
        numbers = {site.function for site in self._recording.samples.sites}
        self._uncounted = {n for n in numbers if not is_counted or may_hide_flops(index, n)}

    def build(self, regions: Sequence[int | None]) -> CallNode:
        """`regions` has the number of each site's."""
        self._add_times(regions)
        self._add_counts()
        for node in reversed(list(self._root.walk())):
            self._finish(node)
        return self._root

    def library_totals(self) -> list[LibraryTotal]:
        """After build(). The hottest first."""
        index = self._index
        seconds = defaultdict[str, float](float)
        uncounted = defaultdict[str, float](float)
        counts = defaultdict[str, Counts](Counts)
        sites = self._recording.samples.sites
        for site, owner, own in zip(sites, index.site_owners, self._site_seconds):
            name = self._library_of(site.function)
            if owner == WAITING or (site.is_asleep and not index.is_in_mpi(site)):
                name = WAITING.name if owner == WAITING else ASLEEP
            elif site.function in self._uncounted:
                uncounted[name] += own
            seconds[name] += own
        for number, own_counts in self._function_counts.items():
            name = self._library_of(number)
            counts[name] = counts[name].plus(own_counts)
        return [
            LibraryTotal(name, x, counts[name], uncounted[name] > thresholds.UNCOUNTED_SHARE * x)
            for name, x in sorted(seconds.items(), key=lambda pair: -pair[1])
        ]

    def _library_of(self, number: int) -> str:
        owner = self._index.owners[number]
        return owner.file_name or owner.name

    def _under(self, node: CallNode, names: Iterable[FrameName]) -> CallNode:
        for name in names:
            if name.name == node.name and not name.location:  # a clone or a part of the same one
                continue
            if (node, name) not in self._nodes:
                self._nodes[node, name] = CallNode(*name, parent=node)
                node.children.append(self._nodes[node, name])
            node = self._nodes[node, name]
        return node

    def _add_times(self, regions: Sequence[int | None]) -> None:
        by_region = defaultdict[tuple[CallNode, int], float](float)
        sites = self._recording.samples.sites
        owners = self._index.site_owners
        for site, owner, seconds, region in zip(sites, owners, self._site_seconds, regions):
            names = [FrameName(WAITING.name)] if owner == WAITING else self._names.of_site(site)
            node = self._under(self._frame_nodes[site.caller], names)
            node.own_seconds += seconds
            if site.is_asleep:
                node.asleep_seconds += seconds
            elif site.function in self._uncounted and owner != WAITING:
                self._sums[node].uncounted_seconds += seconds
            if region is not None:
                by_region[node, region] += seconds
        for (node, region), seconds in by_region.items():
            if seconds > self._sums[node].hottest_region_seconds:
                self._sums[node].hottest_region_seconds = seconds
                node.region = region

    def _add_counts(self) -> None:
        """Under Python, each line has counts of its own, which need not be shared with others."""
        by_scope, by_function, by_line = self._weights()
        for line, number, executed in self._counted_code():
            for scope, counts in self._counts_by_scope(number, executed).items():
                self._function_counts[number] = self._function_counts[number].plus(counts)
                weights = by_scope.get((line, number, scope)) or by_function.get((line, number))
                shares = defaultdict[CallNode, float](float)
                for caller, weight in (weights or by_line.get(line) or {ROOT: 1}).items():
                    names = self._names.of_code(caller, number, scope)
                    shares[self._under(self._frame_nodes[caller], names)] += weight
                self._share_out(counts, shares)

    def _counted_code(self) -> Iterator[tuple[int | None, int, list[Executed]]]:
        """Each is a line of Python or None, a function's number, and what ran there."""
        for line, own in enumerate(self._recording.python_lines):
            yield from ((line, number, executed) for number, executed in own.executed.items())
        under_lines = {n for line in self._recording.python_lines for n in line.executed}
        for number, function in enumerate(self._recording.functions):
            if number not in under_lines:
                yield None, number, function.executed

    def _has_counted_lines(self) -> bool:
        return any(line.executed for line in self._recording.python_lines)

    def _weights(
        self,
    ) -> tuple[dict[object, Weights], dict[object, Weights], dict[object, Weights]]:
        """The time under each caller: in a function's inlined part, in it, and on a Python line."""
        by_scope, by_function, by_line, as_caller = (
            defaultdict[object, Weights](lambda: defaultdict(float)) for _ in range(4)
        )
        samples = self._recording.samples
        has_lines = self._has_counted_lines()
        for site, seconds in self._index.site_seconds:
            line = site.python_line if has_lines else None
            if seconds and not site.in_kernel:
                scope = self._names.paths(site.function).scope_at(site.address)
                by_scope[line, site.function, scope][site.caller] += seconds
                by_function[line, site.function][site.caller] += seconds
        for (number, frame), seconds in zip(enumerate(samples.frames), self._index.frame_seconds):
            if seconds and frame.python_line is not None:
                by_line[frame.python_line][number] += seconds
            elif seconds:
                as_caller[None, frame.function][frame.caller] += seconds
        return dict(by_scope), {**as_caller, **by_function}, dict(by_line)

    def _counts_by_scope(self, number: int, executed: Sequence[Executed]) -> dict[Scope, Counts]:
        function = self._recording.functions[number]
        machine = self._index.file_of(function).machine
        groups = defaultdict(list)
        for each in executed:
            groups[self._names.paths(number).scope_at(each.address)].append(each)
        found = {}
        for scope, own in groups.items():
            work = CountedWork()
            work.add(machine, function, own)
            dram = work.dram_read + work.dram_written
            traffic = work.bytes_l1, work.bytes_l2, work.bytes_llc, dram
            found[scope] = Counts(work.operations, *traffic)
        return found

    def _share_out(self, counts: Counts, weights: Mapping[CallNode, float]) -> None:
        """A node that has all the sharers under it has exact counts again."""
        total = sum(weights.values())
        inclusive = defaultdict[CallNode, float](float)
        for node, weight in weights.items():
            node.counts = node.counts.plus(counts, weight / total)
            above: CallNode | None = node
            while above and len(weights) > 1:
                inclusive[above] += weight / total
                above = above.parent
        for node, share in inclusive.items():
            if share < 1 - thresholds.SHARED_COUNTS_SHARE:
                self._sums[node].shared_flops += share * counts.flops
                self._sums[node].shared_bytes += share * counts.bytes_l1

    def _finish(self, node: CallNode) -> None:
        """Its children are finished."""
        sums = self._sums[node]
        node.seconds = node.own_seconds
        for child in node.children:
            node.seconds += child.seconds
            node.asleep_seconds += child.asleep_seconds
            node.counts = node.counts.plus(child.counts)
            sums.uncounted_seconds += self._sums[child].uncounted_seconds
            if self._sums[child].hottest_region_seconds > sums.hottest_region_seconds:
                sums.hottest_region_seconds = self._sums[child].hottest_region_seconds
                node.region = child.region
        node.children = sorted((x for x in node.children if x.seconds), key=lambda x: -x.seconds)
        node.has_missing_counts = sums.uncounted_seconds > thresholds.UNCOUNTED_SHARE * node.seconds
        node.has_shared_counts = (
            sums.shared_flops > thresholds.SHARED_COUNTS_SHARE * node.counts.flops
            or sums.shared_bytes > thresholds.SHARED_COUNTS_SHARE * node.counts.bytes_l1
        )
