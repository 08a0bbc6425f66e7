"""What the source of a piece of Python allows."""

import ast
from types import SimpleNamespace

import pytest

from objblas.profiler.analyse import python_rewrites as rewrites
from objblas.profiler.analyse.python_source import PythonSource
from objblas.profiler.record.python.blocks import blocks_around


def parsed(text):
    return ast.parse(text).body[0]


@pytest.mark.parametrize(
    ("body", "carried", "stacks"),
    [
        ("y[i] = a[i] @ x[i]", None, True),
        ("t = np.sin(x[i])\n total += t * t", None, True),
        ("a[:, i] -= q * a[:, i]", None, True),
        ("x[i] += 0.5 * x[i - 1]", "x", False),
        ("x[i] = y @ x", "x", False),
        ("y[i] = t\n t = x[i]", "t", False),
        ("t = 0.5 * t + x[i]", "t", False),
        ("total += x[i]\n y[i] = total", "total", False),
        ("counts[bins[i]] += 1", "counts", False),
        ("a[i, j] = a[j, i]", "a", False),
        ("row = a[i - 1]\n row += 1", "row", False),
        ("y[i] = x[:i].sum()", None, False),
        ("y[i] = f(x[i])", None, False),
        ("out.append(x[i])", None, False),
        ("y[i] = a[i] if a[i] else 0", None, False),
    ],
)
def test_only_independent_iterations_are_stacked(body, carried, stacks):
    loop = parsed(f"for i in range(n):\n {body}")
    assert (rewrites.carried_variable(loop), rewrites.can_be_stacked(loop)) == (carried, stacks)


@pytest.mark.parametrize(
    ("statement", "can_be_sliced"),
    [
        ("b[1:-1] = (a[2:] + a[:-2]) / 2", True),
        ("a[1:] -= np.exp(a[1:]) * b[1:]", True),
        ("total = (x * y + z).sum()", True),
        ("a[1:-1] = (a[2:] + a[:-2]) / 2", False),
        ("y = 2 * a @ x", False),
        ("y = x - x.mean()", False),
        ("z[inside] = z[inside] ** 2", False),
        ("y = np.cumsum(x * x)", False),
    ],
)
def test_slices_need_a_statement_that_goes_element_by_element(statement, can_be_sliced):
    assert bool(rewrites.as_elementwise(parsed(statement))) == can_be_sliced


@pytest.mark.parametrize(
    ("statement", "forms"),
    [
        ("r ** -1.5", ["1 / (x * sqrt(x))"]),
        ("np.power(r, 3) + s ** 2", ["x * x * x"]),
        ("r ** -0.5", ["1 / sqrt(x)"]),
        ("r ** 1.3 + r ** 3", None),
        ("r ** n", None),
    ],
)
def test_small_powers_are_written_out(statement, forms):
    powers = rewrites.small_powers(parsed(statement))
    assert (powers and [each.rewritten for each in powers]) == forms


@pytest.mark.parametrize(
    ("statement", "found"),
    [
        ("t.groupby('k').x.agg(lambda s: s.max() - s.min())", ("agg", True, ("max", "min"))),
        ("t.groupby('k').apply(lambda g: fit(g))", ("apply", True, None)),
        ("t.apply(lambda row: row.a * np.log(row['b']), axis=1)", ("apply", False, ())),
        ("t.groupby('k').agg('sum')", None),
    ],
)
def test_a_lambda_that_pandas_calls(statement, found):
    assert rewrites.callback_in(parsed(statement)) == found


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("x[i] = np.dot(x[:i], x[:i]) + helper(i)", ["kernel", "helper"]),
        ("x[i] = unknown(i)", []),
        ("x[i] = x.max(axis=0)", []),
        ("x[i] = np.max(x, 0)", []),
        ("x[i] = x['name']", []),
        ("x[i] = x.weight", []),
        ("x[i] = np.einsum(x)", []),
    ],
)
def test_numba_is_advised_only_on_what_it_knows(line, names):
    lines = ["def helper(i):", " return i", "def kernel(x):", " for i in range(9):", f"  {line}"]
    recording = SimpleNamespace(
        sources={"a.py": dict(enumerate(lines, 1))},
        python_blocks={"a.py": blocks_around({2, 5}, lines)},
    )
    source = PythonSource(SimpleNamespace(file="a.py"), recording)
    assert rewrites.functions_to_compile(source.definition_around(5), source) == names
