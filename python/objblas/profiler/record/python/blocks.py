"""The stretches of a Python file that the advice needs whole."""

import ast
from collections.abc import Collection, Iterator, Sequence


def blocks_around(numbers: Collection[int], lines: Sequence[str]) -> list[tuple[int, int]]:
    """The first and last lines of the outermost functions, and other statements, that hold them."""
    try:
        tree = ast.parse("\n".join(lines))
    except (SyntaxError, ValueError, RecursionError):  # it may be for a later Python
        return []
    spans = ((_first_line(x), x.end_lineno or x.lineno) for x in _outside_classes(tree.body))
    return [(first, last) for first, last in spans if any(first <= n <= last for n in numbers)]


def _outside_classes(statements: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for each in statements:
        if isinstance(each, ast.ClassDef):
            yield from _outside_classes(each.body)
        else:
            yield each


def _first_line(statement: ast.stmt) -> int:
    return int(min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ()))))
