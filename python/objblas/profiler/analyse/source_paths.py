"""Where in the source each instruction of a function is: in which inlined calls and which loops."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from ..binary.libraries import is_standard_header
from ..binary.source import UNNAMED_REGION, Inlining, SourceLine
from ..recording.contents import RecordedFunction
from ..recording.statements import LoopStatement

Scope = int | None  # which inlining; None is the function itself


class Location(NamedTuple):
    scope: Scope
    file: str
    line: int


class Level(NamedTuple):
    """A loop of the source, in one inlined copy of its function."""

    scope: Scope
    file: str
    statement: LoopStatement
    number: int = -1  # among its file's statements. An array assignment or a macro has none


Path = tuple[Level, ...]  # the outermost first


class SourcePaths:
    def __init__(
        self,
        functions: Sequence[RecordedFunction],
        statements: Mapping[str, Sequence[LoopStatement]],
    ) -> None:
        """`functions` are the parts of one: itself, and then its cold part."""
        self.inlinings: Sequence[Inlining] = functions[0].inlinings
        in_order = sorted(functions, key=lambda function: function.start)
        self._lines = [
            line._replace(address=max(line.address, function.start))
            for function in in_order
            for line in function.lines
        ]
        self.has_lines = bool(self._lines)
        self._statements = statements
        self._scope_starts, self._scopes = _scope_table(self.inlinings)
        self.locations = cache(self._find_locations)
        self.path = cache(self._find_path)
        self._levels_at = cache(self._find_levels_at)

    def line_at(self, address: int) -> SourceLine | None:
        index = bisect_right(self._lines, address, key=lambda line: line.address) - 1
        return self._lines[index] if index >= 0 and self._lines[index].line else None

    def scope_at(self, address: int) -> Scope:
        return self._scopes[bisect_right(self._scope_starts, address) - 1]

    def enclosing(self, scope: Scope) -> list[int]:
        """That inlining and those around it, the outermost first."""
        found: list[int] = []
        while scope is not None:
            if UNNAMED_REGION not in self.inlinings[scope].name:  # Clang inlines its own body
                found.insert(0, scope)
            parent = self.inlinings[scope].parent
            scope = parent if parent is not None and 0 <= parent < scope else None
        return found

    def users_location(self, address: int) -> str | None:
        """Its file and line; or, in a standard header, those of the call that led there."""
        known = [each for each in self.locations(address) if each.line]
        own = [each for each in known if not is_standard_header(each.file)] or known
        return f"{own[-1].file}:{own[-1].line}" if own else None

    def has_text(self, file: str) -> bool:
        return file in self._statements

    def _find_locations(self, address: int) -> tuple[Location, ...]:
        """Each inlined call that it is in, and then its own line, which may be 0."""
        found = []
        scope = None
        for inner in self.enclosing(self.scope_at(address)):
            call = self.inlinings[inner]
            found.append(Location(scope, call.call_file, call.call_line))
            scope = inner
        own = self.line_at(address) or SourceLine(0, "", 0)
        return *found, Location(scope, own.file, own.line)

    def _find_path(self, address: int) -> Path:
        return tuple(x for location in self.locations(address) for x in self._levels_at(location))

    def _find_levels_at(self, location: Location) -> Path:
        scope, file, line = location
        return tuple(
            Level(scope, file, statement, number)
            for number, statement in enumerate(self._statements.get(file, ()))
            if (statement.directive or statement.first) <= line <= statement.last
        )


def _scope_table(inlinings: Sequence[Inlining]) -> tuple[list[int], list[Scope]]:
    """The addresses at which the innermost inlining changes, and what it is from each on."""
    starts = sorted({0, *(edge for each in inlinings for ends in each.ranges for edge in ends)})
    scopes: list[Scope] = [None] * len(starts)
    for number, inlining in enumerate(inlinings):  # the inner ones come later
        for low, high in inlining.ranges:
            for index in range(bisect_left(starts, low), bisect_left(starts, high)):
                scopes[index] = number
    return starts, scopes
