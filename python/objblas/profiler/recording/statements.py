"""Finds the loop statements in source text. Debug information does not say where they are."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import NamedTuple

_FIXED_FORM = (".f", ".for", ".ftn", ".f77")
_FREE_FORM = (".f90", ".f95", ".f03", ".f08", ".fypp", ".fpp")
_C_TOKEN = re.compile(
    r"""(?P<skipped>//[^\n]*|/\*.*?\*/|^[ \t]*\#(?:\\\n|[^\n])*"""
    r"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])')|\w+|[(){};]""",
    re.DOTALL | re.MULTILINE,
)
_FORTRAN_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|!.*""")
_FORTRAN_START = re.compile(
    r"\s*(?:\d+\s+)?(?:\w+\s*:\s*)?"
    r"(?:do(?:\s*(\d+)\s*,?\s*|\s+|$)(?:$|while\b|concurrent\b|\w+\s*=)|forall\s*\([^=]*=[^=]*\)\s*$)"
)
_FORTRAN_END = re.compile(r"\s*(?:\d+\s+)?end\s*(do|forall)\b")
_FORTRAN_LABEL = re.compile(r"\s*(\d+)\s")
_PYTHON_START = re.compile(r"\s*(for|while)\s.*")
_SHARED_LOOP = re.compile(
    r"\s*(#\s*pragma\s+|[!c*]\$)omp\s+(parallel\s+)?(for|do|loop)\b", re.IGNORECASE
)
_COLLAPSE = re.compile(r"collapse\s*\(\s*(\d+)", re.IGNORECASE)
_CHUNKS = re.compile(
    r"schedule\s*\([^)]*?(dynamic|guided|runtime|static\s*,(?!\s*1\s*\)))", re.IGNORECASE
)
_CONSTANT_IN_C = re.compile(
    r"for\s*\([\w\s]*?(\w+)\s*=\s*(?P<first>\d+)\s*;\s*\1\s*<(?P<equal>=?)\s*(?P<last>\d+)\s*;"
    r"\s*(\1\+\+|\+\+\1)\s*\)"
)
_CONSTANT_IN_FORTRAN = re.compile(
    r"\bdo[\d,\s]+\w+\s*=\s*(?P<first>\d+)\s*,\s*(?P<last>\d+)\s*(?P<change>[-+]\s*\d+)?\s*($|[;!])",
    re.IGNORECASE,
)
_DIRECTIVE_LINES = 20  # at most, from a directive to its loop


class LoopStatement(NamedTuple):
    first: int  # lines, as are the next three
    header_end: int
    last: int
    directive: int = 0  # of OpenMP, that shares it among threads
    collapsed: int = 1  # the loops that the directive makes into one
    has_chunks: bool = False  # a thread takes several runs of its iterations
    constant_trips: int = 0  # if its bounds are plain numbers


def loop_statements(file: str, lines: Mapping[int, str]) -> list[LoopStatement]:
    """Each comes before those inside it. `lines` is by number, and may have gaps."""
    text = [lines.get(number, "") for number in range(1, max(lines, default=0) + 1)]
    suffix = PurePath(file).suffix.lower()
    if suffix in _FIXED_FORM + _FREE_FORM:
        found = list(_fortran_loops(text, suffix in _FIXED_FORM))
    elif suffix == ".py":
        found = list(_python_loops(text))
    else:
        found = _CLoops("\n".join(text)).find()
    found.sort(key=lambda loop: (loop.first, -loop.last))
    previous_starts = [0, *(loop.first for loop in found)]
    found = [_with_directive(loop, text, before) for loop, before in zip(found, previous_starts)]
    on_a_line = Counter(loop.first for loop in found)
    return [
        loop._replace(
            constant_trips=_constant_trips(loop, text) if on_a_line[loop.first] == 1 else 0
        )
        for loop in found
    ]


def _constant_trips(loop: LoopStatement, text: list[str]) -> int:
    header = " ".join(text[loop.first - 1 : loop.header_end])
    if found := _CONSTANT_IN_C.search(header):
        return max(0, int(found["last"]) + bool(found["equal"]) - int(found["first"]))
    if found := _CONSTANT_IN_FORTRAN.search(header):
        change = int((found["change"] or "0").replace(" ", ""))
        return max(0, int(found["last"]) + change + 1 - int(found["first"]))
    return 0


def _with_directive(loop: LoopStatement, text: list[str], previous_start: int) -> LoopStatement:
    for number in range(loop.first - 1, max(previous_start, loop.first - _DIRECTIVE_LINES), -1):
        if _SHARED_LOOP.match(text[number - 1]):
            clauses = " ".join(text[number - 1 : loop.first - 1])
            collapse = _COLLAPSE.search(clauses)
            return loop._replace(
                directive=number,
                collapsed=int(collapse[1]) if collapse else 1,
                has_chunks=bool(_CHUNKS.search(clauses)),
            )
    return loop


def _fortran_loops(text: list[str], is_fixed_form: bool) -> Iterator[LoopStatement]:
    unended: list[tuple[int, int, int | None]] = []  # its first two lines, and its label
    for first, last, statement in _fortran_statements(text, is_fixed_form):
        if start := _FORTRAN_START.match(statement):
            unended.append((first, last, int(start[1]) if start[1] else None))
        elif unended and _FORTRAN_END.match(statement):
            yield LoopStatement(*unended.pop()[:2], last)
        elif label := _FORTRAN_LABEL.match(statement):
            while unended and unended[-1][2] == int(label[1]):
                yield LoopStatement(*unended.pop()[:2], last)


def _fortran_statements(text: list[str], is_fixed_form: bool) -> list[tuple[int, int, str]]:
    """Each with its first and its last line, in lower case and without comments."""
    joined: list[tuple[int, int, str]] = []
    for number, raw in enumerate(text, 1):
        line = _FORTRAN_COMMENT.sub("", raw).lower().rstrip()
        if not line or line.startswith(("#", "c", "*") if is_fixed_form else "#"):
            continue
        is_marked = is_fixed_form and bool(re.match(r" {5}[^ 0]", line))
        if joined and (is_marked or joined[-1][2].endswith("&")):
            first, _, start = joined.pop()
            rest = line[6:] if is_marked else line.lstrip(" \t&")
            joined.append((first, number, start.removesuffix("&") + rest))
        else:
            joined.append((number, number, line))
    return [(first, last, part) for first, last, line in joined for part in line.split(";")]


def _python_loops(text: list[str]) -> Iterator[LoopStatement]:
    indents = {n: len(x) - len(x.lstrip()) for n, x in enumerate(text, 1) if x.strip(" \t")}
    for first in (number for number in indents if _PYTHON_START.match(text[number - 1])):
        last = first
        for number in (n for n in indents if n > first and text[n - 1].lstrip()[0] not in "#)]"):
            if indents[number] <= indents[first]:
                break
            last = number
        yield LoopStatement(first, first, last)


class _CLoops:
    """Reads only what delimits statements, so it serves C++ too. A position is a token's index."""

    def __init__(self, text: str) -> None:
        self._tokens: list[str] = []
        self._lines: list[int] = []
        self._partners: dict[int, int] = {}  # each opening bracket's closing one
        opened: dict[str, list[int]] = {"(": [], "{": []}
        line = 1
        counted_to = 0
        for found in (each for each in _C_TOKEN.finditer(text) if not each["skipped"]):
            line += text.count("\n", counted_to, found.start())
            counted_to = found.start()
            token = found[0]
            closed = opened.get({")": "(", "}": "{"}.get(token, ""))
            if token in opened:
                opened[token].append(len(self._tokens))
            elif closed:
                self._partners[closed.pop()] = len(self._tokens)
            self._tokens.append(token)
            self._lines.append(line)

    def find(self) -> list[LoopStatement]:
        found = []
        tests_of_do_loops = set()
        for start, token in enumerate(self._tokens):
            if token == "do":
                tests_of_do_loops.add(self._end_of(start + 1) + 1)
                header_end = start
            elif token in ("for", "while") and start not in tests_of_do_loops:
                header_end = self._partners.get(start + 1, start)
            else:
                continue
            lines = self._lines
            found.append(LoopStatement(lines[start], lines[header_end], lines[self._end_of(start)]))
        return found

    def _token(self, position: int) -> str:
        return self._tokens[position] if position < len(self._tokens) else ";"

    def _end_of(self, position: int) -> int:
        """The last token of the statement that starts there."""
        while self._token(position) in ("for", "while", "switch", "if"):
            keyword = self._token(position)
            position += 2 if self._token(position + 1) == "constexpr" else 1
            position = self._partners.get(position, position) + 1
            if keyword == "if":
                end = self._end_of(position)
                if self._token(end + 1) != "else":
                    return end
                position = end + 2
        if self._token(position) == "do":
            position = self._end_of(position + 1) + 2
        while self._token(position) not in (";", "}"):
            is_block = self._token(position) == "{"
            position = self._partners.get(position, position)
            if is_block:
                break
            position += 1
        return min(position, len(self._tokens) - 1)
