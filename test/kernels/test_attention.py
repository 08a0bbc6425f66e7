import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import objblas
from objblas import attention
from objblas.kernels.attention import KERNEL
from objblas.kernels.request import run
from views import dtypes, random

VARIANTS = ["fused", "unfused"]
every_variant = pytest.mark.parametrize("variant", VARIANTS)
# The order of the axes in memory, a step for each, and a border.
layouts = st.just(((0, 1, 2, 3), (1,) * 4, 0)) | st.tuples(
    st.permutations(range(4)),
    st.tuples(*[st.sampled_from([1, 1, 1, 2, -1])] * 4),
    st.integers(0, 1),
)


def in_float64(q, k, v, causal=False, scale=None):
    q, k, v = (np.repeat(x.astype(float), q.shape[1] // x.shape[1], axis=1) for x in (q, k, v))
    scores = q @ k.swapaxes(2, 3) * (q.shape[3] ** -0.5 if scale is None else scale)
    s, s_kv = scores.shape[2:]
    if causal:
        scores[..., np.arange(s_kv) > np.arange(s)[:, None] + s_kv - s] = -np.inf
    with np.errstate(invalid="ignore"):
        weights = np.exp(scores - scores.max(axis=3, keepdims=True))
        return weights / weights.sum(axis=3, keepdims=True) @ v


def operands(b, h, h_kv, s, s_kv, d, dtype=np.float32):
    shapes = ((b, h, s, d), (b, h_kv, s_kv, d), (b, h_kv, s_kv, d))
    return [2 * random(shape, dtype, seed) for seed, shape in enumerate(shapes)]


def laid_out(values, layout):
    """Inside a border of NaN, which shows any stray read or write."""
    order, steps, border = layout
    sizes = [values.shape[axis] * abs(steps[axis]) + 2 * border for axis in order]
    backing = np.full(sizes, np.nan, values.dtype)
    inner = backing[tuple(slice(border, n - border) for n in sizes)].transpose(np.argsort(order))
    view = inner[tuple(slice(None, None, step) for step in steps)]
    view[...] = values
    return view, backing


def assert_close(found, expected, slack=1):
    np.testing.assert_allclose(found, expected, rtol=0, atol=slack * 64 * np.finfo(found.dtype).eps)


@every_variant
@given(
    st.tuples(st.integers(1, 2), st.integers(1, 3), st.integers(1, 5)),
    st.integers(1, 3) | st.integers(4, 70),
    st.integers(0, 150),
    st.integers(1, 40) | st.sampled_from([16, 64, 80]),
    dtypes,
    st.tuples(*[layouts] * 4),
    st.booleans(),
    st.integers(1, 4),
    st.none() | st.tuples(st.integers(1, 60), st.integers(1, 60)),
)
def test_matches_float64(
    every_isa, variant, heads, s, more, d, dtype, layouts, causal, threads, tiles
):
    b, h_kv, group = heads
    plain = operands(b, h_kv * group, h_kv, s, s + more if causal else more + 1, d, dtype)
    (q, _), (k, _), (v, _), (out, backing) = map(laid_out, [*plain, plain[0]], layouts)
    tiles = tiles if variant == "fused" else None
    assert (
        attention(q, k, v, out, causal=causal, variant=variant, threads=threads, tiles=tiles) is out
    )
    assert_close(out, in_float64(*plain, causal))
    assert np.isnan(backing).sum() == backing.size - out.size


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    "shape",
    [
        (1, 8, 1, 1, 5003, 64),
        (1, 1, 1, 1, 9001, 16),
        (1, 3, 1, 2, 4000, 40),
        (1, 1, 1, 50, 3000, 9),
    ],
)
def test_few_heads_split_their_keys_among_threads(every_isa, shape, causal):
    q, k, v = operands(*shape)
    out = np.empty_like(q)
    assert run(KERNEL.request("fused", 3), (q, k, v, out), (shape[-1] ** -0.5, causal)) == 3
    assert_close(out, in_float64(q, k, v, causal))


def test_a_split_whose_keys_are_all_masked_adds_nothing():
    q, k, v = operands(1, 1, 1, 900, 900, 8)
    found = attention(q, k, v, causal=True, threads=3, tiles=(900, 50))
    assert_close(found, in_float64(q, k, v, causal=True))


@every_variant
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("s", [1, 40])
@pytest.mark.parametrize("scale", [1, -1, 2.0**20, 2.0**100, 0])
def test_large_logits(every_isa, variant, dtype, s, scale):
    """Whole numbers, so that the logits are exact, and any error is the softmax's."""
    q, k, v = operands(1, 2, 1, s, 700, 16, dtype)
    q, k = np.rint(4 * q), np.rint(4 * k) + np.arange(700, dtype=dtype)[:, None] // 100
    assert_close(attention(q, k, v, scale=scale, variant=variant), in_float64(q, k, v, scale=scale))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_exponential_is_good_to_its_argument(every_isa, dtype):
    logits = np.linspace(0.99 * np.log(np.finfo(dtype).tiny), 0, 4001, dtype=dtype)
    keys = np.array([0, 1], dtype).reshape(1, 1, 2, 1)
    found = attention(logits.reshape(1, 1, -1, 1), keys, keys).ravel()
    exact = 1 / (1 + np.exp(-logits.astype(np.longdouble)))
    assert (abs(found / exact - 1) < (4 - logits) * np.finfo(dtype).eps).all()


@every_variant
@pytest.mark.parametrize("s", [2, 45])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("where", ["q", "k", "v"])
def test_nan_and_infinity_go_where_float64_takes_them(every_isa, variant, s, bad, where):
    q, k, v = arrays = operands(1, 4, 2, s, 300, 16)
    arrays["qkv".index(where)][0, 1, 1, 3] = bad
    assert_close(attention(q, k, v, variant=variant), in_float64(q, k, v))


@every_variant
@pytest.mark.parametrize("s", [2, 45])
def test_a_masked_key_is_not_seen_even_if_nan(every_isa, variant, s):
    q, k, v = operands(1, 1, 1, s, 60, 16)
    k[0, 0, -1] = np.nan
    found = attention(q, k, v, causal=True, variant=variant)
    assert np.isnan(found[0, 0]).all(axis=1).tolist() == [False] * (s - 1) + [True]


@every_variant
def test_the_mask_is_aligned_to_the_last_key(variant):
    q, v = np.zeros((1, 1, 2, 1)), np.arange(4.0).reshape(1, 1, 4, 1)
    assert attention(q, v, v, causal=True, variant=variant).ravel().tolist() == [1, 1.5]


@every_variant
@pytest.mark.parametrize("empty", range(6))
def test_empty(variant, empty):
    sizes = [0 if index == empty or (empty, index) == (2, 1) else 2 for index in range(6)]
    q, k, v = operands(*sizes)
    assert np.array_equal(attention(q, k, v, variant=variant), np.zeros_like(q))


def test_broadcast_keys():
    q, k, v = operands(3, 2, 1, 1, 99, 16)
    k, v = (np.broadcast_to(x[:1], (3, 2, 99, 16)) for x in (k, v))
    assert_close(attention(q, k, v), in_float64(q, k, v))


def test_repeats_bit_for_bit():
    q, k, v = operands(1, 3, 1, 200, 1100, 24)
    first = attention(q, k, v, threads=3)
    assert all(np.array_equal(first, attention(q, k, v, threads=3)) for _ in range(10))


@pytest.mark.release_build
def test_the_fused_workspace_does_not_grow_with_the_sequence():
    code = """
import resource, numpy as np, objblas
q, out = np.ones((2, 1, 1, 20_000, 16), "f")
objblas.attention(*[q[:, :, :2000]] * 3, threads=2)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
objblas.attention(q, q, q, out, threads=2)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""
    grown = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert int(grown) < 1000  # kB; the scores would be 1,600,000


SHARED = np.ones((1, 4, 3, 8))


@pytest.mark.parametrize(
    ("changed", "error", "words"),
    [
        ({"q": np.ones((4, 3, 8))}, ValueError, "q must be 4-D"),
        ({"k": np.ones((2, 2, 3, 8))}, ValueError, "k must have q's batch"),
        ({"k": np.ones((1, 2, 3, 7))}, ValueError, "k must have q's batch and head size"),
        ({"v": np.ones((1, 2, 4, 8))}, ValueError, "v must have k's shape"),
        (dict.fromkeys("kv", np.ones((1, 3, 3, 8))), ValueError, "3 heads must divide q's 4"),
        (dict.fromkeys("kv", np.ones((1, 2, 2, 8))) | {"causal": True}, ValueError, "s <= s_kv"),
        ({"out": np.ones((1, 4, 3, 7))}, ValueError, "out must have q's shape"),
        ({"v": np.ones((1, 2, 3, 8), "f")}, TypeError, "v is float32"),
        ({"q": SHARED, "out": SHARED}, ValueError, "out overlaps q"),
        (
            {"out": np.lib.stride_tricks.as_strided(np.ones(99), SHARED.shape, (0, 64, 64, 8))},
            ValueError,
            "itself",
        ),
        ({"causal": "no"}, TypeError, "causal"),
        ({"scale": "1"}, TypeError, "scale"),
        ({"tiles": (8, 8, 8)}, ValueError, "rows, keys"),
        ({"tiles": (8, 8), "variant": "unfused"}, ValueError, "`tiles` applies"),
    ],
)
def test_bad_arguments_leave_the_output_untouched(changed, error, words):
    arguments = (
        dict(zip("qkv", operands(1, 4, 2, 3, 3, 8, float)), out=np.ones((1, 4, 3, 8))) | changed
    )
    with pytest.raises(error, match=words):
        attention(**arguments)
    assert (arguments["out"] == 1).all()


def test_scores_that_cannot_be_stored_are_refused():
    q = np.broadcast_to(np.float32(1), (1, 1, 10**7, 1))
    with pytest.raises((ValueError, MemoryError), match="storing the scores"):
        attention(q, q, q, variant="unfused")


@pytest.mark.parametrize("variant", ["fused", "unfused"])
@pytest.mark.parametrize("queries", [1, 40])
def test_a_scale_of_zero_passes_a_nan_on(variant, queries):
    q, k, v = np.ones((1, 2, queries, 8)), np.ones((1, 2, 40, 8)), np.ones((1, 2, 40, 8))
    k[0, 1, 3, 2] = np.nan
    out = objblas.attention(q, k, v, scale=0, variant=variant)
    assert np.allclose(out[0, 0], 1)
    assert np.isnan(out[0, 1]).all()


@pytest.mark.parametrize("variant", ["fused", "unfused"])
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("queries", "lengths"), [(1, [700, 1, 0, 333]), (40, [40, 3, 0, 900]), (5, [2]), (2, [0])]
)
def test_lengths_give_each_sequence_alone(every_isa, variant, causal, threads, queries, lengths):
    chance = np.random.default_rng(0)
    q = chance.random((len(lengths), 2, queries, 16))
    k, v = chance.random((2, len(lengths), 1, 1000, 16))
    expected = np.zeros_like(q)
    for batch, length in enumerate(lengths):
        k[batch, :, length:] = v[batch, :, length:] = np.nan
        rows = np.s_[batch : batch + 1, :, : length if causal else None]
        keys = np.s_[batch : batch + 1, :, :length]
        expected[rows] = attention(q[rows], k[keys], v[keys], causal=causal)
    out = np.full_like(q, np.nan)
    attention(q, k, v, out, lengths=lengths, causal=causal, variant=variant, threads=threads)
    assert np.allclose(out, expected, rtol=1e-12, atol=0)


@pytest.mark.parametrize(
    ("lengths", "words"),
    [
        ([1, 5], "from 0 to k's 4 keys, not 5"),
        ([-1, 1], "not -1"),
        (3, "each of 2"),
        ([1.0, 2], "integers"),
    ],
)
def test_bad_lengths_are_named(lengths, words):
    q = np.ones((2, 1, 4, 8))
    with pytest.raises((TypeError, ValueError), match=words):
        attention(q, q, q, lengths=lengths)
