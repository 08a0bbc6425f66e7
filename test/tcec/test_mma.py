import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exact_tensor_core import UNITS, convert, dot, fp8_dot, same_bits
from objblas.tcec import mma
from views import random

HARDWARE = [("v100", "fp16", "wmma")]
HARDWARE += [
    (arch, dtype, "wmma") for arch in ("a100", "h100") for dtype in ("fp16", "bf16", "tf32")
]
HARDWARE += [("ada", "tf32", "mma"), ("b200", "tf32", "mma"), ("b200", "bf16", "mma")]
SPECIAL = np.float32(
    [0.0, -0.0, np.inf, -np.inf, np.nan, 65504, 65520, 2**-24, 2**-25, 3.4e38, 1e-45]
)


MEASURED_FP8 = [(arch, x, "wmma") for arch in ("ada", "h100") for x in ("e4m3", "e5m2")]


@pytest.mark.parametrize(
    ("arch", "dtype", "op"), [*HARDWARE[:7], *MEASURED_FP8, ("b200", "e4m3", "wmma")]
)
def test_every_gpu_measurement(every_isa, data, arch, dtype, op):
    lines = (data / f"tensor-cores/{arch}-{dtype}.txt").read_text().splitlines()
    cases = np.uint32([[int(word, 16) for word in line.split()] for line in lines]).view(np.float32)
    a, b = np.split(cases[:, :-2], 2, axis=1)
    found = mma(a, b.T, np.diag(cases[:, -2]), dtype=dtype, arch=arch, op=op).diagonal()
    assert len(found) == (500 if dtype.startswith("e") else 1000)
    assert same_bits(found, cases[:, -1])


@pytest.mark.parametrize(("arch", "dtype", "op"), HARDWARE)
@given(
    seed=st.integers(0, 2**30),
    k=st.integers(1, 70),
    centre=st.sampled_from([0, 0, 10, -16, -22, 62, -62, -68, -74, -130]),
    width=st.sampled_from([0, 2, 12]),
    zeros=st.sampled_from([0, 0.5, 1]),
    special=st.sampled_from([0, 0, 0.02]),
)
def test_against_exact_integers(every_isa, arch, dtype, op, seed, k, centre, width, zeros, special):
    chance = np.random.default_rng(seed)

    def values(shape, centre, zeros):
        powers = np.clip(centre + chance.integers(-width, width + 1, shape), -150, 126)
        found = np.ldexp(chance.uniform(-2, 2, shape), powers) * (chance.random(shape) >= zeros)
        return np.where(
            chance.random(shape) < special, chance.choice(SPECIAL, shape), found
        ).astype("f")

    a, b, c = (
        values((2, k), centre, zeros),
        values((k, 2), centre, zeros / 2),
        values((2, 2), 2 * centre, 0.3),
    )
    rounding = int if dtype == "tf32" else round
    rows, columns = (
        [[convert(v, dtype, rounding) for v in line] for line in side] for side in (a, b.T)
    )
    expected = [
        [dot(row, column, c[i, j], dtype, arch, op) for j, column in enumerate(columns)]
        for i, row in enumerate(rows)
    ]
    assert same_bits(mma(a, b, c, dtype=dtype, arch=arch, op=op), np.float32(expected))


@pytest.mark.parametrize("arch", UNITS)
def test_every_element_of_a_threaded_ragged_product(every_isa, arch):
    a, b, c = random((67, 70), "f", 1), random((70, 69), "f", 2), random((67, 69), "f", 3)
    whole = mma(a, np.asfortranarray(b), c[::-1].copy()[::-1], arch=arch)
    alone = [
        [mma(a[[i]], b[:, [j]], c[[i]][:, [j]], arch=arch)[0, 0] for j in (0, 33, 68)]
        for i in range(67)
    ]
    assert same_bits(whole[:, [0, 33, 68]], np.float32(alone))
    assert np.allclose(whole, a @ b + c, atol=0.02)


def test_the_largest_sum_does_not_wrap():
    a = np.full((1, 16), 2 - 2**-10, "f")
    assert mma(a, a.T, a[:, :1], arch="h100")[0, 0] == dot(a[0], a[0], a[0, 0], "fp16", "h100")


def test_a_nan_with_only_low_bits_stays_nan():
    nan, one = np.uint32([[0x7F800001]]).view("f"), np.ones((1, 1), "f")
    assert all(np.isnan(mma(nan, one, one, dtype=dtype)) for dtype in ("fp16", "bf16", "tf32"))


def fp8_values(dtype):
    """All that are finite and not negative, in the order of their bits."""
    bits, least, count = (3, -6, 127) if dtype == "e4m3" else (2, -14, 124)
    fields = (divmod(code, 2**bits) for code in range(count))
    return np.float32([(m / 2**bits + bool(e)) * 2.0 ** (max(e, 1) - 1 + least) for e, m in fields])


@pytest.mark.parametrize("dtype", ["e4m3", "e5m2"])
def test_fp8_rounds_to_nearest_even_and_saturates(dtype):
    def seen(values):
        one = np.ones((1, 1), "f")
        return mma(np.float32(values)[:, None], one, None, dtype=dtype, arch="b200")[:, 0]

    values = fp8_values(dtype)
    ties = (values[:-1] + values[1:]) / 2
    assert np.array_equal(seen(-values), -values)
    assert np.array_equal(seen(ties), values[(np.arange(len(ties)) + 1) // 2 * 2])
    assert np.array_equal(seen(np.nextafter(ties, np.float32(1e9))), values[1:])
    infinity = np.nan if dtype == "e4m3" else -np.inf
    assert same_bits(seen([3e38, np.nan, -np.inf]), np.float32([values[-1], np.nan, infinity]))


@pytest.mark.parametrize("arch", ["ada", "h100", "b200"])
@pytest.mark.parametrize("dtype", ["e4m3", "e5m2"])
@given(seed=st.integers(0, 2**30), k=st.integers(1, 100), most=st.integers(2, 124))
def test_chained_fp8_against_exact_integers(every_isa, arch, dtype, seed, k, most):
    chance = np.random.default_rng(seed)
    a, b = chance.choice(fp8_values(dtype)[:most], (2, k)) * chance.choice(
        np.float32([-1, 1]), (2, k)
    )
    c = np.float32([[chance.normal() * a[0]]])
    found = mma(a[None], b[:, None], c, dtype=dtype, arch=arch)
    assert same_bits(found[0, 0], fp8_dot(a, b, c[0, 0], dtype, arch))
