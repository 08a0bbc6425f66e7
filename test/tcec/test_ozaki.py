import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from objblas.tcec import ozaki
from objblas.tcec.accuracy import float64_products
from objblas.tcec.methods import METHODS
from objblas.tcec.slicing import SlicedProduct
from views import random

as_fractions = np.vectorize(Fraction, otypes=[object])


def spread_out(shape, spread, seed):
    chance = np.random.default_rng(seed)
    return chance.uniform(-1, 1, shape) * np.exp(spread * chance.normal(size=shape))


def worst_error(a, b, product):
    high, low, _ = float64_products(a, b)
    sizes = abs(a) @ abs(b)
    return (abs(product - high - low) / np.where(sizes, sizes, 1)).max()


def by_integers(row, column, count):
    def sliced(values):
        power = math.frexp(abs(values).max())[1]
        rest, found = as_fractions(values) / Fraction(2) ** power, []
        for _ in range(count):
            found.append(np.array([int(128 * x) for x in rest], object))
            rest = 128 * rest - found[-1]
        return found, power

    (left, up), (right, across), total = sliced(row), sliced(column), 0.0
    for level in reversed(range(count)):
        for index in range(level + 1):
            total += math.ldexp(left[index] @ right[level - index], -7 * (level + 2))
    return math.ldexp(total, up + across)


@given(st.integers(1, 12), st.integers(1, 40), st.sampled_from([0, 1, 9]), st.integers(0, 999))
def test_it_is_the_sum_of_integer_products(slices, k, spread, seed):
    a, b = spread_out((2, k), spread, seed), spread_out((k, 2), spread, seed + 1)
    expected = [[by_integers(row, column, slices) for column in b.T] for row in a]
    assert np.array_equal(ozaki(np.asfortranarray(a), b, slices), expected)


def test_the_reference_has_twice_the_precision(every_isa):
    a, b = spread_out((3, 300), 3, 1) * 1e200, spread_out((300, 3), 3, 2) * 1e-150
    high, low, in_order = map(as_fractions, float64_products(a, b))
    exact = as_fractions(a) @ as_fractions(b)
    assert (abs(high + low - exact) < 1e-28 * (abs(a) @ abs(b))).all()
    fused = 0.0
    for x, y in zip(a[0], b[:, 0]):
        fused = float(Fraction(x) * Fraction(y) + Fraction(fused))
    assert in_order[0, 0] == fused


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("spread", [0, 1, 4, 12])
def test_it_picks_few_slices_that_keep_float64s_accuracy(spread, positive):
    a, b = spread_out((32, 1024), spread, 1), spread_out((1024, 32), spread, 2)
    a, b = (abs(a), abs(b)) if positive else (a, b)
    slices = SlicedProduct(a, b).slices_needed()
    assert np.array_equal(ozaki(a, b), ozaki(a, b, slices))
    assert worst_error(a, b, ozaki(a, b)) < 1e-15 < worst_error(a, b, ozaki(a, b, slices - 2))


def test_small_terms_that_meet_no_large_one_are_kept():
    a, b = np.array([[1, 2.0**-200 / 3]]), np.array([[0], [1 / 7]])
    assert ozaki(a, b) == approx(a @ b, rel=4e-16, abs=0)
    with pytest.raises(ValueError, match="too far apart"):
        ozaki(np.array([[1e300, 1e-300]]), b)


def test_zeros_subnormals_and_the_largest_numbers():
    a, b = random((4, 9), float) * [[0], [1e-310], [5e-324], [1.7e308]], random((9, 3), float, 1)
    b *= [0, 1e-3, 1e-300]
    exact = (as_fractions(a) @ as_fractions(b)).astype(float)
    with np.errstate(all="raise"):
        found = ozaki(a, b)
    np.testing.assert_allclose(found, exact, rtol=1e-14, atol=5e-324)
    assert ozaki(a[3:], a[3:].T) == np.inf
    assert ozaki(np.ones((2, 0)), np.ones((0, 3), complex)).tolist() == [[0j] * 3] * 2


def test_nan_and_infinity_go_where_ieee_puts_them():
    a, b = random((5, 4), float), random((4, 5), float, 1)
    a[0, 1], a[1, :2], a[2, 3], b[1, 2], b[2, 4] = np.inf, (np.inf, -np.inf), np.nan, 0, -np.inf
    with np.errstate(invalid="ignore"):
        expected = (a[:, :, None] * b).sum(axis=1)
    np.testing.assert_allclose(ozaki(a, b), expected, rtol=1e-14)


def test_a_sum_beyond_int32():
    a = np.full((1, 2**18 + 3), 127 / 128)
    assert ozaki(a, a.T, 1) == a.size * (127 / 128) ** 2


def test_complex():
    a, b = (random(x, float) + 1j * random(x, float, 1) for x in ((5, 70), (70, 3)))
    for left, right in ((a, b), (a.real, b), (a, b.imag)):
        np.testing.assert_allclose(ozaki(left, right), left @ right, atol=2e-14, strict=True)


@pytest.mark.parametrize(
    ("dtype", "slices", "error"), [("f", 8, TypeError), ("d", 0, ValueError), ("d", 65, ValueError)]
)
def test_refusals(dtype, slices, error):
    with pytest.raises(error, match=r"a is float32|slices"):
        ozaki(np.eye(2, dtype=dtype), np.eye(2), slices)


def test_the_command_recommends_slices_only_where_they_are_faster(cli):
    words = "tcec --dtype Float64 --size 256 --json --arch"
    ada, hopper = (cli(words, arch).json for arch in ("ada", "h100"))
    assert (ada["recommended"], hopper["recommended"]) == ("int8 8 slices", "float64")
    rows = {row["variant"]: row for row in hopper["rows"]}
    assert rows["float64"]["peak_gflops"] == approx(66900)
    assert rows["int8 7 slices"]["peak_gflops"] == approx(1978900 / 28)
    assert rows["int8 9 slices"]["error"] < 1e-16 < rows["float64"]["error"] < 1e-15
    assert cli(f"{words} ada --tolerance 1e-9").json["recommended"] == "int8 5 slices"
    assert len(cli(f"{words} v100").json["rows"]) == 1
    assert "CPU model only" in cli("tcec --dtype fp64 --size 8 --backend cuda").err


@pytest.mark.parametrize("size", [1e-140, 1, 1e140])
def test_the_command_on_a_product_that_cancels(cli, size):
    hilbert = 1 / (np.arange(9)[:, None] + np.arange(9) + 1)
    a, b = hilbert * size, np.linalg.inv(hilbert) * size
    np.savez("pair.npz", a=a, b=b)
    done = cli("tcec --dtype fp64 pair.npz --json --plot speed.svg")
    exact = as_fractions(a) @ as_fractions(b)
    wrong, right = (
        (x / Fraction(size) ** 2).astype(float)
        for x in (as_fractions(ozaki(a, b, 7)) - exact, exact)
    )
    errors = {row["variant"]: row["error"] for row in done.json["rows"]}
    assert errors["int8 7 slices"] == approx(np.linalg.norm(wrong) / np.linalg.norm(right))
    assert "cancel" in done.err
    assert "int8 7 slices" in Path("speed.svg").read_text()


def test_the_manual_lists_every_method():
    manual = (Path(__file__).parents[2] / "docs/tensor-cores.md").read_text()
    for method in METHODS:
        name, products = method.name, method.products
        if method.slices:
            name, products = name.replace(f" {method.slices} ", " s "), "s (s + 1) / 2"
        assert f"| `{name}` | {products} | {method.architectures[0]} " in manual
