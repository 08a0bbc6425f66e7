"""What the source of a Python function shows: its statements, its loops, and what they allow."""

import ast
from collections.abc import Iterator
from functools import cached_property

from ..recording.contents import PythonFunction, Recording

Loop = ast.For | ast.While
_MODULES = ("np", "numpy", "math")


class PythonSource:
    """Lines are numbered as in the file. Without the text, nothing is found."""

    def __init__(self, function: PythonFunction, recording: Recording) -> None:
        self._function = function
        self._text = recording.sources.get(function.file, {})
        self._spans = recording.python_blocks.get(function.file, [])

    @cached_property
    def _blocks(self) -> list[ast.stmt]:
        return [block for first, last in self._spans for block in self._parse(first, last)]

    def _parse(self, first: int, last: int) -> list[ast.stmt]:
        lines = [self._text.get(number, "") for number in range(first, last + 1)]
        is_indented = lines[0][:1].isspace()
        before = ["if 1:"] * is_indented
        try:
            tree = ast.parse("\n".join([*before, *lines]))
        except (SyntaxError, ValueError, RecursionError):  # it may be for a later Python
            return []
        return ast.increment_lineno(tree, first - 1 - is_indented).body

    def enclosing(self, line: int) -> list[ast.stmt]:
        """The statements around it, from the innermost."""
        nodes = (node for block in self._blocks if _spans(block, line) for node in ast.walk(block))
        return [node for node in nodes if isinstance(node, ast.stmt) and _spans(node, line)][::-1]

    def statement_at(self, line: int) -> ast.stmt | None:
        """None on the first line of a loop or of another block."""
        innermost = next(iter(self.enclosing(line)), None)
        return None if hasattr(innermost, "body") else innermost

    def loop_around(self, line: int) -> Loop | None:
        for node in self.enclosing(line):
            if isinstance(node, ast.FunctionDef):
                break
            if isinstance(node, Loop):
                return node
        return None

    def definition_around(self, line: int) -> ast.FunctionDef | None:
        return next((x for x in self.enclosing(line) if isinstance(x, ast.FunctionDef)), None)

    def definition_of(self, name: str) -> ast.FunctionDef | None:
        """Of a function at the top of the same file, if it had time."""
        definitions = (x for x in self._blocks if isinstance(x, ast.FunctionDef))
        return next((x for x in definitions if x.name == name), None)


def _spans(node: ast.stmt, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def library_function(call: ast.Call) -> str | None:
    """For a call of NumPy or of math, what follows the module's name."""
    module, _, name = ast.unparse(call.func).partition(".")
    return name if module in _MODULES and name.replace(".", "_").isidentifier() else None


def calls_in(node: ast.AST) -> Iterator[ast.Call]:
    return (each for each in ast.walk(node) if isinstance(each, ast.Call))


def names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def indices_of(access: ast.Subscript) -> list[ast.expr]:
    return access.slice.elts if isinstance(access.slice, ast.Tuple) else [access.slice]


def targets_of(statement: ast.stmt) -> list[ast.expr]:
    if isinstance(statement, ast.Assign):
        return statement.targets
    return [statement.target] if isinstance(statement, ast.AugAssign) else []
