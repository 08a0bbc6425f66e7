"""What a loop's text says of its variables. The machine code no longer shows their names, nor tells
the compiler's counters from the program's own."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

from ...recording.statements import LoopStatement

_C_NOISE = re.compile(r'//.*|/\*[\s\S]*?\*/|"(?:\\.|[^"\\\n])*"|(?m:^\s*#.*)')
_FORTRAN_NOISE = re.compile(r"""!.*|'[^'\n]*'|(?m:^[cC*].*)""")
_NAME = r"[A-Za-z_]\w*"
_VARIABLE = rf"(?<![\w.>%\])])({_NAME}(?:(?:\.|->|%){_NAME})*)"
_ASSIGNMENT = re.compile(
    rf"{_VARIABLE}\s*(?:(\+\+|--)|([-+*/%&|^]|<<|>>)?=(?![=>]))|(\+\+|--)\s*({_NAME})\b(?!\s*[\[(.-])"
)
_KEYWORDS = r"(?!(?:else|return|do|goto|case|then|call|if|delete|new|throw)\b)"
_DECLARATION = re.compile(
    rf"(?:^|[;{{}}]|for\s*\()\s*{_KEYWORDS}((?:[\w:]+(?:<[^;=]*?>)?[\s*&]+)+{_NAME}\s*[=,;:\[{{(][^;]*)"
)
_REDUCTION = (
    r"{0}\s*(?:[-+*&|^]=|\+\+|--)|(?:\+\+|--)\s*{0}|{0}\s*=\s*(?:{0}\s*[-+*]|.*[+*]\s*{0}\s*$)"
)
_EXTREME = (
    r"{0}\s*=.*(?:(?:max|min)\w*\s*\(.*{0}|[<>].*\?.*{0})"
    r"|if\s*\((?=.*{0}.*{0}).*[<>].*\)[\s{{]*{0}\s*="
)
_NOT_AN_ARRAY = re.compile("if|while|abs|sqrt|exp|log|sin|cos|min|max|mod|real|int|dble|size")
_JUMP_OUT = re.compile(r"\b(return|go to|stop)\b")
_CALL = re.compile(r"\w\s*\(")
_CONDITION = re.compile(r"\b(if|case|where|while|goto)\b|\?|&&|\|\|")
_GOTO = re.compile(r"\bgoto\s+(\w+)")
_BREAK = re.compile(r"\b(break|exit)\b(?!\s*\()")
_LONG_STEP = re.compile(r"[-+]=\s*(?!1\s*\))[^;]*$")
_COUNTED_HEADER = re.compile(
    rf"for\s*\([^;]*;[^;]*[<>!][^;]*;\s*(?:(?:\+\+|--)\s*({_NAME})|({_NAME})\s*(?:\+\+|--|[-+]?=[^,)]*))\s*\)"
    rf"|for\s*\([^;]*?({_NAME})\s*:|\bdo\s*[\d,\s]*({_NAME})\s*=|for\s+({_NAME})\s+in\s"
)


class Scalars(NamedTuple):
    """Variables from outside the loop that it assigns."""

    private: list[str]  # each iteration sets them before it reads them
    reductions: list[str]
    carried: list[str]


class ArrayUse(NamedTuple):
    name: str
    subscripts: list[str]  # from the one that runs along memory
    is_written: bool
    is_read: bool


class LoopText:
    def __init__(self, file: str, lines: Mapping[int, str], statement: LoopStatement) -> None:
        self._file = file
        self._is_fortran = is_fortran(file)
        self.lines = range(statement.first, statement.last + 1)
        text = cleaned("\n".join(lines.get(number, "") for number in self.lines), file)
        header = _COUNTED_HEADER.search(text)
        is_own = header and text.count("\n", 0, header.start()) == 0
        # None for a loop that does not count, such as a while loop.
        self.counter = next(filter(None, header.groups())) if header and is_own else None
        self.counts_by_one = not (header and is_own and _LONG_STEP.search(header[0]))
        self._body = text[header.end() :] if header and is_own else text
        if self._is_fortran:
            self._body = re.sub(r"&\s*\n\s*&?|\n {5}[^ 0\n](?=\s)", " ", self._body)
            self._body = self._body.replace("\n", ";")

    @property
    def may_leave_early(self) -> bool:
        has_inner = re.search(
            r"\b(for|while|do|switch)\b(?!\s*$)", re.sub(r"end\s*do", "", self._body)
        )
        labels = _GOTO.findall(self._body)
        jumps_out = any(not re.search(rf"\b{label}\s*:", self._body) for label in labels)
        breaks = _BREAK.search(self._body) and not has_inner
        return bool(jumps_out or breaks or _JUMP_OUT.search(self._body))

    @property
    def written_arrays(self) -> set[str]:
        uses = (use for part in self._body.split(";") for use in array_uses(part, self._file))
        return {use.name for use in uses if use.is_written}

    @cached_property
    def local_names(self) -> set[str]:
        """Those that its body declares."""
        return set() if self._is_fortran else set(_declared(self._body))

    def overwritten_arrays(self) -> dict[str, bool]:
        """Those from outside it whose same elements each iteration sets. Each says whether the loop
        uses it too."""
        varying = self._varying_names()
        own = self.local_names.union(self._assigned())
        writes = Counter[str]()
        moving = set()
        for statement in self._body.split(";"):
            for use in (x for x in array_uses(statement, self._file) if x.is_written):
                owner = re.search(rf"([\w\[\]()%.>-]*[.%>])?\b{use.name}\b", statement)
                is_own = not own.isdisjoint(_names_in(owner[0] if owner else use.name))
                address = " ".join((owner[0] if owner else "", *use.subscripts))
                if is_own or not varying.isdisjoint(_names_in(address)):
                    moving.add(use.name)
                writes[use.name] += 1
        mentions = Counter(_names_in(self._body))
        return {name: mentions[name] > n for name, n in writes.items() if name not in moving}

    def passes_outside_variable(self, function: str) -> bool:
        """Whether an argument of that function is a whole variable that its iterations share."""
        own = {self.counter, *self.local_names, *self._assigned()}
        for call in re.finditer(rf"\b{re.escape(function)}\s*(<[^(]*>)?(?=\()", self._body):
            end = _closing(self._body, call.end(), "(", ")")
            arguments = self._body[call.end() + 1 : end].split(",")
            variables = (re.fullmatch(rf"\s*&?\s*({_NAME})\s*", each) for each in arguments)
            if any(each and each[1] not in own for each in variables):
                return True
        return False

    def _varying_names(self) -> set[str]:
        """Of the variables that may differ from one iteration to the next."""
        scalars = self.scalars()
        varying = {self.counter or "", *scalars.carried, *scalars.reductions}
        assigned = self.local_names.union(self._assigned())
        sources = {
            name: " ".join(re.findall(rf"{_word(name)}\s*[-+*/]?=(?!=)([^;]*)", self._body))
            for name in assigned
        }
        # One that is never assigned in sight is set by a call, or by a loop over a container.
        varying |= {name for name, text in sources.items() if not text or _CALL.search(text)}
        for _ in assigned:
            varying |= {x for x, text in sources.items() if not varying.isdisjoint(_names_in(text))}
        return varying

    def scalars(self) -> Scalars:
        found = Scalars([], [], [])
        for name in dict.fromkeys(self._assigned()):
            if re.split(r"\.|->|%", name)[0] in self.local_names:
                continue
            if name != self.counter and self._is_set_first(name):
                found.private.append(name)
            elif name != self.counter and self._is_reduction(name):
                found.reductions.append(name)
            else:
                found.carried.append(name)
        return found

    def _assigned(self) -> Iterator[str]:
        for found in _ASSIGNMENT.finditer(self._body):
            before = self._body[: found.start()].rstrip()
            is_through_pointer = before.endswith("*") and not (found[2] or found[4])
            is_keyword = self._is_fortran and before.count("(") > before.count(")")
            if not (is_through_pointer or is_keyword or (self._is_fortran and found[3])):
                yield found[1] or found[5]

    def _statements_with(self, name: str) -> list[str]:
        parts = (part.strip() for part in self._body.split(";"))
        return [part for part in parts if re.search(_word(name), part)]

    def _is_set_first(self, name: str) -> bool:
        """One that is only ever set, and under a condition, keeps some iteration's value."""
        word = _word(name)
        first, *others = self._statements_with(name)
        is_set = re.search(rf"{word}\s*=(?!=)", first) and len(re.findall(word, first)) == 1
        is_read = any(re.search(rf"{word}(?!\s*=[^=])", other) for other in others)
        is_a_counter = self._is_fortran and re.search(rf"\bdo[\d,\s]+{word}\s*=", first)
        is_always_set = not _CONDITION.search(self._body[: self._body.index(first) + len(first)])
        return bool(is_set and (is_read or is_a_counter or is_always_set))

    def _is_reduction(self, name: str) -> bool:
        word = _word(name)
        for statement in (" ".join(x.split()) for x in self._statements_with(name)):
            uses = len(re.findall(word, statement))
            is_subscript = re.search(rf"\[[^\]]*{word}", statement)
            is_assigned = uses == 1 or (uses == 2 and re.search(rf"{word}\s*=[^=]", statement))
            is_update = is_assigned and re.search(_REDUCTION.format(word), statement)
            if is_subscript or not (is_update or re.search(_EXTREME.format(word), statement)):
                return False
        return True


def is_fortran(file: str) -> bool:
    return PurePath(file).suffix.lower().startswith(".f")


def cleaned(text: str, file: str) -> str:
    """Without comments and strings, and with the same lines."""
    noise = _FORTRAN_NOISE if is_fortran(file) else _C_NOISE
    kept = noise.sub(lambda found: "\n" * found[0].count("\n"), text)
    return kept.lower() if is_fortran(file) else kept


def array_uses(line: str, file: str) -> list[ArrayUse]:
    text = cleaned(f" {line}", file)
    opening, closing = "()" if is_fortran(file) else "[]"
    found = []
    for start in re.finditer(rf"({_NAME})\s*(?=\{opening})", text):
        groups = []
        position = start.end()
        while text[position : position + 1] == opening:
            end = _closing(text, position, opening, closing)
            groups.append(text[position + 1 : end])
            position = end + 1
        subscripts = re.split(r",(?![^()]*\))", groups[0]) if is_fortran(file) else groups[::-1]
        assignment = re.match(r"(\.\w+)*\s*(\+\+|--|[-+*/|&^]?=(?!=))", text[position:])
        if not _NOT_AN_ARRAY.fullmatch(start[1]):
            found.append(
                ArrayUse(
                    start[1], subscripts, bool(assignment), not assignment or assignment[2] != "="
                )
            )
    return found


def _closing(text: str, position: int, opening: str, closing: str) -> int:
    depth = 0
    for index in range(position, len(text)):
        depth += (text[index] == opening) - (text[index] == closing)
        if not depth:
            return index
    return len(text)


def _names_in(text: str) -> list[str]:
    return re.findall(rf"\b{_NAME}", text)


def _word(name: str) -> str:
    return rf"(?<![\w.%])(?<!->){re.escape(name)}\b"


def _declared(body: str) -> Iterator[str]:
    for declaration in _DECLARATION.findall(body):
        flat = declaration
        while (shorter := re.sub(r"\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}", "", flat)) != flat:
            flat = shorter
        for part in flat.split(","):
            yield from re.findall(_NAME, re.split(r"=|(?<!:):(?!:)", part)[0])[-1:]
