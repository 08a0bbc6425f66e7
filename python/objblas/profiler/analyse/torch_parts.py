"""Divides a program's time and work among PyTorch's modules, and among its operators."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from .. import thresholds
from ..binary.functions import WAITING, Function, source_name
from ..recording.contents import Site
from ..recording.index import RecordingIndex
from .gaps import sites_hiding_flops
from .parts import ProgramPart
from .work import CountedWork, work_under_line

_LIBRARY = "libtorch_cpu"
_OPERATOR = re.compile(
    r"at::_ops::(\w+?)(?:_(?:[A-Z]\w*|int|dim\w*|out|self\w*|other|dtype\w*|vec|default))?::\w+"
    r"|torch::autograd::generated::(\w+Backward)\d*::apply"
)
_PLUMBING = re.compile(r"c10::|torch::|std::|at::(?!native::)|_")
_NEVER_CALLED = ("ModuleList", "ModuleDict")


@dataclass(eq=False)
class TorchPart:
    part: ProgramPart
    depth: int = 0  # of a module, under the others that are called
    short_name: str = ""
    cpu: float = 0
    uncounted: float = 0  # CPU seconds in functions whose arithmetic was not counted
    has_shared_counts: bool = False


def module_parts(index: RecordingIndex) -> list[TorchPart]:
    """Each includes the modules inside it, which follow it, the hottest first."""
    recording = index.recording
    if not recording.module_classes:
        return []
    paths = [line.module for line in recording.python_lines]
    names = _shown_paths(recording.module_classes)
    parts = {path: _new_part(name) for path, name in names.items()}
    for depth in range(max((path.count(".") + 1 for path in paths if path), default=0)):
        outer = [".".join(path.split(".")[: depth + 1]) for path in paths]
        at_this_depth = [path if path.count(".") == depth else "" for path in outer]
        for path, times in index.python_times(at_this_depth).items():
            if path in parts:
                parts[path].part.times = times
    for number, line in enumerate(recording.python_lines):
        if line.module and line.executions is not None:
            work = sum(work_under_line(index, number).values(), CountedWork())
            for path in _with_outer_paths(line.module):
                parts[path].part.work = work + (parts[path].part.work or CountedWork())
    hiding_flops = sites_hiding_flops(index)
    for site, seconds in _working_sites(index):
        for path in _with_outer_paths("" if site.python_line is None else paths[site.python_line]):
            parts[path].cpu += seconds
            parts[path].uncounted += seconds * (site in hiding_flops)
    return list(_in_tree_order(parts, recording.module_classes, "", 0))


def _new_part(name: str) -> TorchPart:
    return TorchPart(ProgramPart(name, None, None, Function(_LIBRARY, name), []), short_name=name)


def _with_outer_paths(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition(".")[0]


def _shown_paths(classes: Mapping[str, str]) -> dict[str, str]:
    """Outermost modules of one class that differ in shape get numbers."""
    seen = Counter[str]()
    roots = {}
    for path in (path for path in classes if "." not in path):
        name = classes[path]
        seen[name] += 1
        roots[path] = name if seen[name] == 1 else f"{name}#{seen[name]}"
    split = {path: path.partition(".") for path in classes}
    return {path: f"{roots[root]}{dot}{rest}" for path, (root, dot, rest) in split.items()}


def _in_tree_order(
    parts: Mapping[str, TorchPart],
    classes: Mapping[str, str],
    outer: str,
    depth: int,
    prefix: str = "",
) -> Iterator[TorchPart]:
    inner = [path for path in parts if path.rpartition(".")[0] == outer and parts[path].part.share]
    for path in sorted(inner, key=lambda each: -parts[each].part.share):
        own = parts[path]
        name = prefix + own.part.name.rpartition(".")[2]
        if classes[path] in _NEVER_CALLED:
            yield from _in_tree_order(parts, classes, path, depth, f"{name}.")
            continue
        own.depth = depth
        own.short_name = f"{name} ({classes[path]})" if outer else name
        yield own
        yield from _in_tree_order(parts, classes, path, depth + 1)


def _working_sites(index: RecordingIndex) -> Iterator[tuple[Site, float]]:
    """Each with its CPU seconds."""
    for (site, seconds), owner in zip(index.site_seconds, index.site_owners):
        if owner != WAITING and site.python_line is not None:
            yield site, seconds


def operator_parts(index: RecordingIndex) -> list[TorchPart]:
    """The hottest first. An operator includes those that it calls."""
    operators = _operators_of_sites(index)
    parts = {name: _new_part(name) for name in dict.fromkeys(operators.values()) if name}
    if not parts:
        return []
    by_site = [
        WAITING if owner == WAITING else operators.get(site)
        for site, owner in zip(index.recording.samples.sites, index.site_owners)
    ]
    for name, times in index.times_by(by_site).items():
        if isinstance(name, str) and name:
            parts[name].part.times = times
    hiding_flops = sites_hiding_flops(index)
    for site, seconds in _working_sites(index):
        if name := operators[site]:
            parts[name].cpu += seconds
            parts[name].uncounted += seconds * (site in hiding_flops)
    if index.recording.counter == "native":
        _share_out_work(index, operators, parts)
    return sorted((x for x in parts.values() if x.part.share), key=lambda x: -x.part.share)


def _operators_of_sites(index: RecordingIndex) -> dict[Site, str]:
    recording = index.recording
    names = [
        _operator_name(each.symbol) if index.file_of(each).name.startswith(_LIBRARY) else ""
        for each in recording.functions
    ]
    found = {}
    for site, _ in _working_sites(index):
        numbers = [site.function, *(x.function for x in recording.samples.callers_of(site))]
        line = numbers.index(None) if None in numbers else len(numbers)
        found[site] = next(filter(None, (names[n or 0] for n in reversed(numbers[:line]))), "")
    return found


def _operator_name(symbol: str | None) -> str:
    """Empty for what only passes a call on. An operator that is registered at run time, such as a
    quantised one, goes by its C++ function."""
    name = source_name(symbol, False)[0] if symbol else "_"
    if operator := _OPERATOR.fullmatch(name):
        return operator[1] or operator[2]
    return "" if _PLUMBING.match(name) else name.removeprefix("at::native::").partition("<")[0]


def _share_out_work(
    index: RecordingIndex, operators: Mapping[Site, str], parts: Mapping[str, TorchPart]
) -> None:
    """Counts are by line, module and native function. Where several operators have all three in
    common, they share those counts by their time."""
    weights = defaultdict[tuple[int | None, int], dict[str, float]](lambda: defaultdict(float))
    for site, seconds in _working_sites(index):
        if seconds and not site.in_kernel:
            for line in (site.python_line, None):
                weights[line, site.function][operators[site]] += seconds
    shared = defaultdict[str, CountedWork](CountedWork)
    for line in range(len(index.recording.python_lines)):
        for function, work in work_under_line(index, line).items():
            seconds_in = weights.get((line, function)) or weights.get((None, function), {})
            for name, seconds in seconds_in.items():
                share = seconds / sum(seconds_in.values())
                if not name:
                    continue
                own = work.scaled(share)
                parts[name].part.work = own + (parts[name].part.work or CountedWork())
                if share < 1 - thresholds.SHARED_OPERATOR_SHARE:
                    shared[name] += own
    for name, work in shared.items():
        whole = parts[name].part.work or work
        least = thresholds.SHARED_OPERATOR_SHARE
        has_shared_flops = work.operations > least * whole.operations
        parts[name].has_shared_counts = has_shared_flops or work.bytes_l1 > least * whole.bytes_l1
