"""Finds loop statements in source text. Compilers often give a loop's test the line of its body,
or of its OpenMP directive."""

import re
from collections.abc import Iterator, Mapping

_LOOP_START = re.compile(
    r"\b(?:for|while)\s*\(|^\s*(?:\d+\s+)?(?:\w+\s*:\s*)?(?:do|forall)\b(?!\s+while)|;\s*do\b"
    r"|^\s*(?:for\s[^(].*\sin\s|while\s[^(]).*:",
    re.IGNORECASE,
)
_DIRECTIVE = re.compile(r"\s*(#\s*pragma\s+omp|!\$omp)", re.IGNORECASE)
_NO_STATEMENT = re.compile(r"\s*($|[#!{]|//|/\*)")
_REACH = 200  # lines


def loops_on(line: str) -> int:
    return len(_LOOP_START.findall(line))


def loop_after_directive(text: Mapping[int, str], number: int) -> int | None:
    if not _DIRECTIVE.match(text.get(number, "")):
        return None
    return next((n for n in range(number, number + 8) if loops_on(text.get(n, ""))), None)


def enclosing_loops(text: Mapping[int, str], number: int, is_outlined: bool) -> Iterator[int]:
    """By indentation, from the innermost. In an outlined region, only up to its directive."""
    depth = _indentation(text.get(number, ""))
    for above in range(number - 1, number - _REACH, -1):
        line = text.get(above, "")
        if is_outlined and _DIRECTIVE.match(line) and "parallel" in line.lower():
            return
        if not _NO_STATEMENT.match(line) and _indentation(line) < depth:
            depth = _indentation(line)
            if loops_on(line):
                yield above


def _indentation(line: str) -> int:
    return len(line.expandtabs()) - len(line.expandtabs().lstrip())
