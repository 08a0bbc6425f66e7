"""Which rewrites a piece of Python allows, to judge by its source."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from .python_source import (
    Loop,
    PythonSource,
    calls_in,
    indices_of,
    library_function,
    names_in,
    targets_of,
)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ELEMENTWISE = _words(
    "abs absolute add arccos arcsin arctan arctan2 acos asin atan atan2 ceil clip conj cos cosh"
    " divide exp expm1 fabs floor greater hypot less log log10 log1p log2 logical_and logical_not"
    " logical_or maximum minimum multiply negative power sign sin sinh sqrt square subtract tan"
    " tanh where"
)
_REDUCTIONS = _words("sum min max mean prod any all")
_IN_NUMBA = (_ELEMENTWISE | _REDUCTIONS) | _words(
    "arange argmax argmin copy dot empty empty_like flip full ones ones_like outer zeros zeros_like"
    " float32 float64 int32 int64"
)
_BUILT_INS = _words("abs bool complex enumerate float int len max min range round zip")
_ATTRIBUTES = _words("T dtype imag ndim real shape size copy dot") | _REDUCTIONS
_BEYOND_NUMBA = (
    *(ast.Dict, ast.Set, ast.DictComp, ast.SetComp, ast.GeneratorExp, ast.Lambda, ast.JoinedStr),
    *(ast.Try, ast.With, ast.Yield, ast.YieldFrom, ast.Global, ast.Nonlocal, ast.Starred),
    *(ast.Import, ast.ImportFrom, ast.ClassDef, ast.Delete),
)
_CALLING_BACK = _words("agg aggregate apply filter map transform")
_OF_GROUPS = _REDUCTIONS | _words("count cumsum median nunique quantile std var")
_LARGEST_EXPONENT = 6


def functions_to_compile(function: ast.FunctionDef, source: PythonSource) -> list[str]:
    """It, and those of the user's that it calls. None at all if numba may refuse any of them."""
    found = {function.name: function}
    waiting = [function]
    while waiting:
        own = waiting.pop()
        if own.decorator_list or own.args.kwarg or not all(map(_suits_numba, _code_of(own))):
            return []
        called = {x.func.id for x in calls_in(own) if isinstance(x.func, ast.Name)}
        for name in sorted(called - _BUILT_INS - found.keys()):
            definition = source.definition_of(name)
            if not definition:
                return []
            found[name] = definition
            waiting.append(definition)
    return list(found) if function.col_offset == 0 else []


def _code_of(function: ast.FunctionDef) -> Iterator[ast.AST]:
    has_docstring = ast.get_docstring(function) is not None
    return (node for statement in function.body[has_docstring:] for node in ast.walk(statement))


def _suits_numba(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        name = library_function(node)
        takes_only_an_array = (name or getattr(node.func, "attr", "")) in _REDUCTIONS
        if takes_only_an_array and len(node.args) > bool(name):
            return False
        has_options = any(each.arg != "dtype" for each in node.keywords)
        return not has_options and (name is None or name in _IN_NUMBA)
    if isinstance(node, ast.Attribute):
        return node.attr in _ATTRIBUTES or ast.unparse(node.value) in ("np", "numpy", "math")
    if isinstance(node, ast.Constant):
        return not isinstance(node.value, str | bytes)
    return not isinstance(node, _BEYOND_NUMBA)


def carried_variable(loop: Loop) -> str | None:
    """One that an iteration may leave for a later one to read, other than a sum."""
    counters = names_in(loop.target) if isinstance(loop, ast.For) else set()
    statements = [x for each in loop.body for x in ast.walk(each) if isinstance(x, ast.stmt)]
    for statement in statements:
        for target in targets_of(statement):
            if isinstance(target, ast.Subscript) and not _has_its_own_element(
                target, loop, counters
            ):
                return ast.unparse(target.value)
            if isinstance(target, ast.Name) and _is_read_from_before(target.id, statement, loop):
                return target.id
    return None


def _uses_of(name: str, loop: Loop) -> list[ast.Name]:
    return [x for x in ast.walk(loop) if isinstance(x, ast.Name) and x.id == name]


def _is_read_from_before(name: str, store: ast.stmt, loop: Loop) -> bool:
    uses = _uses_of(name, loop)
    if isinstance(store, ast.AugAssign) and _may_be_a_view(name, loop):
        return True
    first = min(use.lineno for use in uses)
    if store.lineno > first:
        return not any(use.lineno == first and isinstance(use.ctx, ast.Store) for use in uses)
    if isinstance(store, ast.AugAssign):
        return len(uses) > 1 or not isinstance(store.op, ast.Add | ast.Sub)
    return any(
        use.lineno <= (store.end_lineno or 0) and isinstance(use.ctx, ast.Load) for use in uses
    )


def _may_be_a_view(name: str, loop: Loop) -> bool:
    assignments = (x for x in ast.walk(loop) if isinstance(x, ast.Assign))
    values = (x.value for x in assignments if name in map(ast.unparse, x.targets))
    return any(isinstance(value, ast.Subscript | ast.Name | ast.Attribute) for value in values)


def _has_its_own_element(store: ast.Subscript, loop: Loop, counters: set[str]) -> bool:
    """Whether every access to that array has the loop's counter in one and the same place."""
    array = ast.unparse(store.value)
    accesses = [
        x for x in ast.walk(loop) if isinstance(x, ast.Subscript) and ast.unparse(x.value) == array
    ]
    in_the_body = [use for use in _uses_of(array, loop) if use.lineno > loop.lineno]
    places = [
        {n for n, index in enumerate(indices_of(each)) if ast.unparse(index) in counters}
        for each in accesses
    ]
    return len(in_the_body) <= len(accesses) and bool(set.intersection(*places))


def can_be_stacked(loop: Loop) -> bool:
    """Whether all its iterations could be one operation on whole arrays."""
    if not (isinstance(loop, ast.For) and isinstance(loop.target, ast.Name)):
        return False
    is_a_range = isinstance(loop.iter, ast.Call) and ast.unparse(loop.iter.func) == "range"
    if not is_a_range or not all(map(targets_of, loop.body)) or carried_variable(loop):
        return False
    stored = (target for statement in loop.body for target in targets_of(statement))
    varying = {loop.target.id, *(x.id for x in stored if isinstance(x, ast.Name))}
    nodes = [node for statement in loop.body for node in ast.walk(statement)]
    if any(isinstance(node, ast.Slice) and names_in(node) & varying for node in nodes):
        return False
    if any(
        isinstance(node, ast.IfExp | ast.BoolOp | ast.Attribute) and not _is_plain(node)
        for node in nodes
    ):
        return False
    calls = (node for node in nodes if isinstance(node, ast.Call))
    return all(library_function(call) in _ELEMENTWISE | {"dot"} for call in calls)


def _is_plain(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("np", "numpy", "math")


class Elementwise(NamedTuple):
    """A statement that could run on one slice of its arrays after another."""

    operations: int
    arrays: int  # that it reads or writes


def as_elementwise(statement: ast.stmt) -> Elementwise | None:
    value = getattr(statement, "value", None)
    if not value or not isinstance(statement, ast.Assign | ast.AugAssign | ast.Return):
        return None
    is_reduced = False
    if isinstance(value, ast.Call) and not value.keywords:
        if library_function(value) in _REDUCTIONS and len(value.args) == 1:
            value, is_reduced = value.args[0], True
        elif isinstance(value.func, ast.Attribute) and value.func.attr in _REDUCTIONS:
            value, is_reduced = value.func.value, True
    operands = list(_operands(value))
    if any(not isinstance(x, ast.Name | ast.Constant | ast.Subscript) for x in operands):
        return None
    targets = targets_of(statement)
    if any(_overlaps(target, operand) for target in targets for operand in operands):
        return None
    accesses = (x for x in (*operands, *targets) if isinstance(x, ast.Subscript))
    if not all(map(_is_sliced, accesses)):
        return None
    operations = sum(isinstance(x, ast.BinOp | ast.Compare | ast.Call) for x in ast.walk(value))
    arrays = {_array_of(x) for x in (*operands, *targets) if not isinstance(x, ast.Constant)}
    makes_its_result = isinstance(statement, ast.Return) and not is_reduced
    return Elementwise(operations + 1, len(arrays) + makes_its_result)


def _operands(node: ast.expr) -> Iterator[ast.expr]:
    """Anything that is not done element by element counts as one."""
    inner: list[ast.expr] = []
    if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.MatMult):
        inner = [node.left, node.right]
    elif isinstance(node, ast.UnaryOp):
        inner = [node.operand]
    elif isinstance(node, ast.Compare):
        inner = [node.left, *node.comparators]
    elif isinstance(node, ast.Call) and not node.keywords:
        inner = node.args if library_function(node) in _ELEMENTWISE | {"outer"} else []
    if not inner:
        yield node
    for each in inner:
        yield from _operands(each)


def _array_of(node: ast.expr) -> str:
    return ast.unparse(node.value if isinstance(node, ast.Subscript) else node)


def _overlaps(target: ast.expr, operand: ast.expr) -> bool:
    """A later slice would then read what an earlier one has changed."""
    return _array_of(target) == _array_of(operand) and ast.unparse(target) != ast.unparse(operand)


def _is_sliced(access: ast.Subscript) -> bool:
    """An index that is a name by itself may be a mask."""
    return any(isinstance(index, ast.Slice) for index in indices_of(access))


class Power(NamedTuple):
    exponent: float

    @property
    def factors(self) -> list[str]:
        whole = int(abs(self.exponent))
        return ["x"] * whole + ["sqrt(x)"] * (abs(self.exponent) > whole)

    @property
    def rewritten(self) -> str:
        product = " * ".join(self.factors)
        if self.exponent > 0:
            return product
        return f"1 / ({product})" if len(self.factors) > 1 else f"1 / {product}"


def small_powers(statement: ast.stmt) -> list[Power] | None:
    """Those that NumPy hands to pow. None if any has no short form in products and one root."""
    exponents = [
        x.right
        for x in ast.walk(statement)
        if isinstance(getattr(x, "op", 0), ast.Pow) and isinstance(x, ast.BinOp)
    ]
    exponents += [x.args[-1] for x in calls_in(statement) if library_function(x) == "power"]
    found = []
    for exponent in exponents:
        try:
            value = float(ast.unparse(exponent))
        except ValueError:
            return None
        if not (2 * value).is_integer() or abs(value) > _LARGEST_EXPONENT:
            return None
        if value not in (-1, 0, 0.5, 1, 2):  # for which NumPy has quicker loops
            found.append(Power(value))
    return found


class Callback(NamedTuple):
    """A lambda that pandas calls for each group, row or element."""

    method: str
    is_for_groups: bool
    methods_used: tuple[str, ...] | None  # none if it does more than those and arithmetic


def callback_in(statement: ast.stmt) -> Callback | None:
    for call in calls_in(statement):
        if not (isinstance(call.func, ast.Attribute) and call.func.attr in _CALLING_BACK):
            continue
        arguments = (*call.args, *(each.value for each in call.keywords))
        lambdas = [x for each in arguments for x in ast.walk(each) if isinstance(x, ast.Lambda)]
        if lambdas:
            receiver = ast.unparse(call.func.value)
            return Callback(call.func.attr, "groupby(" in receiver, _methods_in(lambdas))
    return None


def _methods_in(lambdas: list[ast.Lambda]) -> tuple[str, ...] | None:
    found: dict[str, None] = {}
    for node in (node for each in lambdas for node in ast.walk(each.body)):
        if isinstance(node, ast.Call) and library_function(node) not in _ELEMENTWISE:
            name = getattr(node.func, "attr", "")
            if name not in _OF_GROUPS:
                return None
            found[name] = None
        elif isinstance(node, ast.IfExp | ast.BoolOp | ast.comprehension | ast.JoinedStr):
            return None
    return tuple(found)
