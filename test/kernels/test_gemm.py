import ctypes
import mmap
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from objblas import gemm
from objblas.kernels.extension import active_isa
from objblas.kernels.gemm import KERNEL
from objblas.kernels.gemm_plan import STRATEGIES, forced_request, kernel_counts, read_plans
from objblas.kernels.request import Loop, Operands, position, run
from views import dtypes, laid_out, layouts, random

VARIANTS = list(KERNEL.variants)
sizes = st.integers(0, 9) | st.integers(10, 70)
scalars = st.sampled_from([1.0, 0.0, -0.5, 3])
# Shapes with ragged edges, and the strategies and rules that each must reach in some order.
RULES = {
    (301, 203, 555): "cached, packs both, shares C",
    (1403, 9, 401): "by_strips, B in place, bands",
    (9, 1403, 401): "by_strips, B in place, bands, turned",
    (4003, 61, 131): "by_strips, streamed_b, B in place",
    (61, 4003, 131): "by_strips, streamed_b, B in place",
    (10, 4993, 2): "by_updates",
    (10, 4993, 20): "by_strips",
    (2003, 3, 5): "by_small_a, by_updates",
    (2003, 40, 12): "cached, B in place",
    (1403, 7, 401): "by_strips, A in place, bands",
    (3, 2, 30011): "by_dots, cuts k",
    (13, 11, 30011): "cuts k",
    (1, 1, 70001): "by_dots, cuts k",
    (9001, 1, 13): "by_columns",
    (1, 13, 9001): "by_dots, by_columns",
    (601, 1, 703): "by_dots, shares C",
    (1, 601, 703): "by_dots, shares C",
    (9001, 1, 400): "by_dots, by_columns, shares C",
    (4001, 1, 20): "by_short_dots, by_columns",
    (703, 1301, 33): "shares C",
    (703, 1301, 133): "slices",
    (2, 20011, 300): "bands",
    (5003, 7, 7): "by_updates",
    (500, 500, 1): "by_updates",
}


def check(shape, dtype, layouts, wide=np.longdouble, alpha=1.0, beta=0.0, **options):
    m, n, k = shape
    (a, _), (b, _), (c, backing) = (
        laid_out(random(size, dtype, seed), layout)
        for seed, (size, layout) in enumerate(zip(((m, k), (k, n), (m, n)), layouts))
    )
    expected = alpha * (a.astype(wide) @ b.astype(wide)) + beta * c.astype(wide)
    size = abs(alpha) * (abs(a) @ abs(b)) + abs(beta * c)
    assert gemm(a, b, c, alpha=alpha, beta=beta, **options) is c
    assert (abs(c - expected) <= min(k + 2, 64) * np.finfo(dtype).eps * size).all()
    assert np.isnan(backing).sum() == backing.size - c.size
    return a, b, c


def traced(operands, variant="auto", threads=1, tiles=None):
    """What each task recorded. The caches are set, so that the rules act alike on every machine."""
    request = KERNEL.request(variant, threads, tiles=tiles).copy()
    for level, size in enumerate((2**15, 2**19, 2**23), 1):
        request[[position("request", f"l{level}_{what}") for what in ("bytes", "count")]] = size, 64
    loop = Loop(request, Operands(*(array[np.newaxis] for array in operands)), (1.0, 0.0))
    events = loop.trace(13 * 500)
    a, b, c = operands
    assert np.allclose(c, a @ b, atol=1e-5 * (1 + len(b)))
    if variant == "tiled":
        return events[events[:, 0] >= 0]
    return read_plans(events)


@pytest.mark.parametrize("variant", VARIANTS)
@given(
    st.tuples(sizes, sizes, sizes),
    dtypes,
    st.tuples(layouts, layouts, layouts),
    scalars,
    scalars,
    st.integers(1, 4),
)
def test_matches_long_double(every_isa, variant, shape, dtype, layouts, alpha, beta, threads):
    check(shape, dtype, layouts, alpha=alpha, beta=beta, variant=variant, threads=threads)


@pytest.mark.parametrize("variant", ["tiled", "packed", "auto"])
@given(
    st.tuples(sizes, sizes, sizes),
    dtypes,
    st.tuples(layouts, layouts, layouts),
    st.tuples(*[st.integers(1, 40)] * 3),
)
def test_any_tiles(every_isa, variant, shape, dtype, layouts, tiles):
    operands = check(shape, dtype, layouts, beta=2.0, variant=variant, tiles=tiles)
    (m, n, _), found = shape, traced(operands, variant, tiles=tiles)
    if 0 in shape:
        assert len(found) == 0
    elif variant == "tiled":
        assert len(found) == -(-m // tiles[0]) * -(-n // tiles[1])
    else:
        assert obeys(*found, shape, tiles, dtype)


def obeys(plan, shape, tiles, dtype):
    """The kernel may have turned the product round. Blocks are whole register tiles."""
    rows, columns = active_isa().register_tile(np.dtype(dtype).itemsize)
    m, n, k = map(min, shape, tiles)
    return plan[:6] in [
        (*sizes, shape[2], -(-down // rows) * rows, -(-across // columns) * columns, k)
        for sizes, down, across in ((shape[:2], m, n), (shape[1::-1], n, m))
    ]


@pytest.mark.parametrize("orders", ["CCC", "CCF", "CFC", "CFF", "FCC", "FCF", "FFC", "FFF"])
@pytest.mark.parametrize("shape", [(300, 9, 401), (9, 300, 401)])
def test_tiles_keep_their_meaning_when_auto_turns_a_product_round(shape, orders):
    operands = check(shape, float, [(order, 1, 1, 0) for order in orders], float)
    assert obeys(*traced(operands, tiles=(50, 130, 77)), shape, (50, 130, 77), float)


@pytest.mark.parametrize("shape", RULES, ids=str)
def test_every_rule_in_every_order(every_isa, shape):
    seen = set()
    for index, orders in enumerate(["CCC", "CCF", "CFC", "CFF", "FCC", "FCF", "FFC", "FFF"]):
        dtype, threads = (np.float32, np.float64)[index % 3 == 0], (1, 2, 5)[index % 3 - index // 4]
        layouts = [(order, 1, 1, index % 2) for order in orders]
        operands = check(
            shape, dtype, layouts, float, alpha=-2.0, beta=index % 2 / 2, threads=threads
        )
        plans = traced(operands, threads=threads)
        rules = {
            "packs both": all(plan.pack_a and plan.pack_b for plan in plans),
            "A in place": any(plan.block_k and not plan.pack_a for plan in plans),
            "B in place": any(plan.block_k and not plan.pack_b for plan in plans),
            "bands": any(plan.band for plan in plans),
            "cuts k": plans[0].k < shape[2],
            "shares C": len(plans) > 1 and plans[0].k == shape[2],
            "slices": len(plans) > threads,
            "turned": orders[2] == "F" and len(plans) == 1 and plans[0].m == shape[1] != shape[0],
        }
        seen |= {rule for rule, applied in rules.items() if applied}
        seen |= {STRATEGIES[plan.strategy] for plan in plans}
    assert seen >= set(RULES[shape].split(", "))


@given(
    st.sampled_from(list(RULES)), st.tuples(layouts, layouts, layouts), st.sampled_from([1, 3, 64])
)
def test_every_rule_on_sliced_views_and_large_teams(shape, layouts, threads):
    check(shape, np.float32, layouts, float, beta=0.5, threads=threads)


short = st.integers(1, 9)
long = st.integers(1, 70) | st.sampled_from([511, 1030, 4099])
# Every kernel takes plain layouts, so those come more often.
plain_or_any = st.sampled_from([("C", 1, 1, 0), ("F", 1, 1, 0), ("F", 1, 1, 1)]) | layouts


@settings(max_examples=400)
@given(
    st.tuples(long, short, short) | st.tuples(sizes, short, long) | st.tuples(short, long, short),
    dtypes,
    st.tuples(*[plain_or_any] * 3),
    scalars,
)
def test_every_kernel_on_all_that_it_can_take(every_isa, shape, dtype, layouts, beta):
    m, n, k = (max(1, side) for side in shape)
    (a, _), (b, _), (c, backing) = (
        laid_out(random(size, dtype, seed), layout)
        for seed, (size, layout) in enumerate(zip(((m, k), (k, n), (m, n)), layouts))
    )
    before = c.copy()
    expected = -2 * (a.astype(float) @ b.astype(float)) + beta * before
    allowed = min(k + 2, 64) * np.finfo(dtype).eps * (2 * abs(a) @ abs(b) + abs(beta * before))
    for kernel in kernel_counts(a, b, c):
        for strategy in ("by_strips", "cached") if kernel == "tiles" else (kernel,):
            c[...] = before if beta else np.nan
            run(forced_request(strategy), (a, b, c), (-2.0, beta))
            assert (abs(c - expected) <= allowed).all(), strategy
            assert np.isnan(backing).sum() == backing.size - c.size, strategy


@pytest.mark.parametrize("strategy", ["by_short_dots", "by_updates"])
def test_an_infinity_is_counted_once_where_vectors_overlap(every_isa, strategy):
    depth = 35 if strategy == "by_short_dots" else 3
    for place in range(depth):
        a, b, c = np.ones((37, depth)), np.ones((depth, 1)), np.ones((37, 1))
        a[-2, place] = np.inf
        run(forced_request(strategy), (a, b, c), (1.0, 1.0))
        assert c.ravel().tolist() == [depth + 1] * 35 + [np.inf, depth + 1]


@pytest.mark.parametrize("shape", [(300, 200, 100), (13, 11, 30011), (703, 1301, 133)])
def test_repeats_bit_for_bit(shape):
    m, n, k = shape
    a, b = random((m, k), float), random((k, n), float)
    first = gemm(a, b, threads=3)
    assert all(np.array_equal(first, gemm(a, b, threads=3)) for _ in range(10))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("n", [1, 21])
def test_nan_and_infinity(every_isa, variant, n):
    a, b = np.ones((19, 7)), np.ones((7, n))
    a[2, 3], a[18, 6], b[6, n - 1] = np.nan, np.inf, 0
    c = gemm(a, b, np.full((19, n), np.nan), variant=variant)  # beta = 0 drops the NaN in C
    assert np.isnan(c[2]).all()
    assert np.isnan(c[18, -1])
    assert np.isposinf(c[18, :-1]).all()
    assert np.isfinite(np.delete(c, [2, 18], axis=0)).all()


@given(
    st.tuples(st.integers(1, 45), st.integers(1, 32), st.integers(250, 290)),
    dtypes,
    layouts,
    scalars,
)
def test_dot_products_of_every_shape(every_isa, shape, dtype, layout, beta):
    check(shape, dtype, [("C", 1, 1, 1), ("F", 1, 1, 0), layout], float, alpha=2.0, beta=beta)


@pytest.mark.parametrize("place", range(19))
def test_the_spare_lanes_of_a_dot_product_add_nothing_even_to_infinity(every_isa, place):
    a, b = np.ones((9, 19), np.float32), np.ones((19, 1), np.float32)
    a[:, place] = np.inf
    assert np.isposinf(gemm(a, b)).all()


@pytest.mark.parametrize(
    "shape",
    [
        (90, 70, 50),
        (700, 9, 300),
        (9, 7, 999),
        (333, 1, 333),
        (200, 1, 200),
        (1, 1, 999),
        (2, 1, 333),
        (300, 2, 260),
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_bits_do_not_depend_on_where_the_operands_lie(every_isa, shape, order):
    m, n, k = shape

    def shifted(size, shift):
        array = np.empty(size[0] * size[1] + shift, np.float32)[shift:].reshape(size, order=order)
        array[...] = random(size, np.float32)
        return array

    first, *others = (
        gemm(*(shifted(size, shift) for size in ((m, k), (k, n), (m, n))), alpha=0.3, beta=0.7)
        for shift in (0, 1, 2, 3, 4, 9, 15)
    )
    assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize("variant", VARIANTS)
def test_broadcast_and_repeated_inputs(variant):
    a = np.broadcast_to(np.arange(20.0), (20, 20))
    assert np.array_equal(gemm(a, a.T, variant=variant), a @ a.T)
    assert np.array_equal(gemm(a.T, a, variant=variant, beta=5), a.T @ a)


def before_a_guard_page(values, order):
    size = -(-values.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    end = ctypes.c_void_p(memory.ctypes.data + size)
    assert ctypes.CDLL(None).mprotect(end, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    array = (
        memory[size - values.nbytes : size].view(values.dtype).reshape(values.shape, order=order)
    )
    array[...] = values
    return array


@given(
    st.tuples(*[st.integers(1, 40)] * 3)
    | st.sampled_from([*list(RULES)[1:4], (13, 11, 301), (99, 1, 99)]),
    dtypes,
    st.text("CF", min_size=3, max_size=3),
)
def test_operands_used_in_place_are_not_overrun(every_isa, shape, dtype, orders):
    m, n, k = shape
    ones = (np.ones(size, dtype) for size in ((m, k), (k, n), (m, n)))
    assert (gemm(*map(before_a_guard_page, ones, orders), beta=1.0) == k + 1).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("beta", [0.0, 0.5])
def test_every_height_of_a_last_tile(every_isa, dtype, beta):
    """Its last vector moves up over rows that another has, and must not add to them twice."""
    for m in range(1, 2 * active_isa().register_tile(np.dtype(dtype).itemsize)[0] + 2):
        check((m, 70, 5), dtype, [("F", 1, 1, 1)] * 3, float, alpha=2.0, beta=beta, threads=1)
        a, b, c = (before_a_guard_page(np.ones(x, dtype), "F") for x in ((m, 5), (5, 9), (m, 9)))
        assert (gemm(a, b, c, beta=beta) == 5 + beta).all()


def check_forced(strategy, shape, dtype, orders, beta):
    """On whole numbers, whose products are exact, and with each operand before a guard page."""
    m, n, k = shape
    sizes = ((m, k), (k, n), (m, n))
    values = (np.rint(8 * random(size, dtype, seed)) for seed, size in enumerate(sizes))
    a, b, c = map(before_a_guard_page, values, orders)
    expected = a @ b + beta * c
    run(forced_request(strategy), (a, b, c), (1.0, beta))
    assert np.array_equal(c, expected), shape


def lanes_of(dtype):
    return active_isa().register_tile(np.dtype(dtype).itemsize)[0] // active_isa().tile_vectors


every_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@every_dtype
@pytest.mark.parametrize("beta", [0.0, 1.0])
def test_tall_tiles_of_every_shape(every_isa, dtype, beta):
    for vectors, n in product([*range(2, 10), 17, 25], range(1, 10)):
        check_forced("by_strips", (vectors * lanes_of(dtype) - 1, n, 7), dtype, "FCF", beta)


@every_dtype
@pytest.mark.parametrize("beta", [0.0, 1.0])
def test_every_a_that_fits_the_registers(every_isa, dtype, beta):
    for vectors in range(1, 13):
        for k in range(1, 12 // vectors + 1):
            check_forced("by_small_a", (vectors * lanes_of(dtype) - 1, 21, k), dtype, "FFF", beta)


@every_dtype
def test_outer_products_whose_columns_are_aligned_in_every_way(every_isa, dtype):
    for m, k in product(range(272, 289), (1, 2)):
        check_forced("by_updates", (m, 71, k), dtype, "FFF", 0.0)


@every_dtype
@pytest.mark.parametrize("orders", ["CFF", "FFC"])
def test_transposes_of_every_raggedness(every_isa, dtype, orders):
    for m, side in product([*range(1, 11), 65, 69], range(1, 11)):
        check_forced("by_strips", (m, side, side), dtype, orders, 0.0)


def test_a_kept_choice_serves_only_its_own_layout(every_isa):
    for orders, dtype in product(product("CF", repeat=3), (np.float32, np.float64)):
        for _ in range(2):
            check((40, 3, 17), dtype, [(order, 1, 1, 0) for order in orders], float)


SQUARE = np.ones((4, 4))


@pytest.mark.parametrize(
    ("changed", "error", "words"),
    [
        ({"a": np.ones((4, 3))}, ValueError, "a has 3 columns"),
        ({"c": np.ones((4, 5))}, ValueError, "c must have shape"),
        ({"c": np.ones((5, 4))}, ValueError, "c must have shape"),
        ({"b": np.array(4.0)}, ValueError, "b must be a vector, a matrix"),
        ({"b": np.ones(4)}, ValueError, r"c must have shape \(4,\)"),
        ({"a": np.ones((2, 4, 4)), "b": np.ones((3, 4, 4))}, ValueError, "do not broadcast"),
        ({"out": np.ones((4, 4))}, TypeError, "only one"),
        ({"b": np.ones((4, 4), np.float32)}, TypeError, "b is float32"),
        ({"b": SQUARE.T, "c": SQUARE}, ValueError, "c overlaps b"),
        ({"c": np.broadcast_to(1.0, (4, 4))}, ValueError, "c is read-only"),
        ({"c": np.lib.stride_tricks.as_strided(np.ones(8), (4, 4), (8, 8))}, ValueError, "itself"),
        ({"beta": None}, TypeError, "beta"),
        ({"tiles": (8, 8)}, ValueError, "tiles"),
        ({"tiles": (8, 0, 8)}, ValueError, "tiles"),
        ({"tiles": (8, 8, 8), "variant": "naive"}, ValueError, "`tiles` applies"),
    ],
)
def test_bad_arguments_leave_c_untouched(changed, error, words):
    arguments = {name: np.ones((4, 4)) for name in "abc"} | changed
    with pytest.raises(error, match=words):
        gemm(**arguments)
    assert (arguments["c"] == 1).all()


def test_blocks_of_one_array_do_not_overlap():
    whole = np.ones((8, 8))
    gemm(whole[:4, :4], whole[4:, :4], whole[:4, 4:])
    assert whole.sum() == 48 + 16 * 4
