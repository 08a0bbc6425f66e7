"""What a loop sets without a store that a window could see. A compiler may keep a small local
array, or a variable that is passed to an inlined function, wholly in registers."""

import re
from collections import defaultdict

from ...binary.functions import source_name
from ...binary.libraries import is_standard_header
from .source_text import cleaned, is_fortran
from .watched_loops import WatchedLoop

_INDIRECT_WRITE = r"(?:\*\s*{0}|\b{0}\s*(?:\[[^=;]*\]|->\s*\w+))\s*[-+*/|&^]?=[^=]"
_ANY_WRITE = r"\b{0}\b\s*(?:\([^=\n]*\)|\[[^=;]*\]|[.%]\w+)*\s*[-+*/|&^]?=[^=]"


def may_set_passed_variables(loop: WatchedLoop) -> bool:
    """Whether an inlined function sets a parameter with no store to the program's data, and the
    loop passes it a variable from outside. Threads would then share that variable."""
    if not loop.text:
        return False
    paths = loop.loops.paths
    own_scope = loop.loops.matches[loop.loop][-1].scope
    own_depth = len(paths.enclosing(own_scope))
    lines = defaultdict[tuple[int, str], set[int]](set)  # by an inlining and its file
    storing = set()
    for each in loop.operations:
        scope, file, line = paths.locations(each.address)[-1]
        if scope is not None and len(paths.enclosing(scope)) > own_depth:
            lines[scope, file].add(line)
        if each.memory and each.memory.writes and not each.memory.is_on_stack:
            storing.add((file, line))
    for (scope, file), numbers in lines.items():
        called = paths.inlinings[paths.enclosing(scope)[own_depth]].name
        if is_standard_header(file) or not loop.text.passes_outside_variable(_bare_name(called)):
            continue
        text = loop.seen.recording.sources.get(file, {})
        unstored = [number for number in numbers if (file, number) not in storing]
        body = cleaned("\n".join(f" {text.get(number, '')} " for number in unstored), file)
        before = cleaned("\n".join(text[n] for n in sorted(text) if n <= max(numbers)), file)
        if _sets_a_parameter(_bare_name(paths.inlinings[scope].name), before, body, file):
            return True
    return False


def _bare_name(symbol: str) -> str:
    return source_name(symbol, False)[0].partition("<")[0].rpartition("::")[2]


def _sets_a_parameter(function: str, before: str, body: str, file: str) -> bool:
    """`before` is the text that has its header. Without that, any name may be a parameter."""
    start = r"(?:subroutine|function)\s+" if is_fortran(file) else r"[\w*&>]\s*"
    headers = re.findall(rf"{start}\b{re.escape(function)}\s*\(([^)]*)\)", before)
    if not headers:
        return bool(re.search(_ANY_WRITE.format(r"\w+"), body))
    for parameter in ",".join(headers).split(","):
        names = re.findall(r"[A-Za-z_]\w*", parameter.partition("[")[0])
        is_reference = is_fortran(file) or "&" in parameter
        form = _ANY_WRITE if is_reference else _INDIRECT_WRITE
        if names and re.search(form.format(names[-1]), body):
            return True
    return False
