import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from objblas import spmv
from objblas.kernels.request import position, run
from objblas.kernels.sparse_matrices import power_law, stencil
from objblas.kernels.spmv import KERNEL
from views import dtypes, laid_out, layouts, random

SETTINGS = [{}, *({"variant": "schedule", "schedule": name} for name in ("static", "dynamic,3"))]
every_setting = pytest.mark.parametrize("setting", SETTINGS, ids=str)


def indexed(a, width):
    a.indices, a.indptr = a.indices.astype(width), a.indptr.astype(width)
    return a


@every_setting
@given(
    st.tuples(st.integers(0, 60), st.integers(0, 60)),
    st.sampled_from([0, 0.05, 0.5, 1]),
    dtypes,
    st.sampled_from([np.int32, np.int64]),
    st.tuples(layouts, layouts),
    st.integers(1, 4),
)
def test_matches_the_dense_product(
    every_isa, setting, shape, density, dtype, width, layouts, threads
):
    dense = random(shape, dtype) * (abs(random(shape, dtype, 1)) < density)
    (x, _), (y, backing) = (laid_out(random(n, dtype), own) for n, own in zip(shape[::-1], layouts))
    assert spmv(indexed(sparse.csr_array(dense), width), x, y, threads=threads, **setting) is y
    assert (abs(y - dense.astype(np.longdouble) @ x) <= 64 * np.finfo(dtype).eps).all()
    assert np.isnan(backing).sum() == backing.size - y.size


@pytest.mark.parametrize("threads", [2, 7])
@pytest.mark.parametrize("make", [stencil, power_law])
def test_balanced_shares_cover_every_row(make, threads):
    a, x = sparse.csr_matrix(make(70_001)), random(70_001, float)
    assert np.allclose(spmv(a, x, np.full(70_001, np.nan), threads=threads), a @ x)


@pytest.mark.parametrize("width", [np.int32, np.int64])
def test_prefetching_changes_no_bit_and_misses_no_bad_index(every_isa, width):
    a, x, y = indexed(power_law(3000), width), random(3000, float), np.empty(3000)
    without_l3 = KERNEL.request("auto", 1).copy()
    without_l3[position("request", "l3_bytes")] = 0
    run(without_l3, (a.indptr, a.indices, a.data, x, y))
    assert np.array_equal(y, spmv(a, x))
    a.indices[20] = 2**31 - 1
    with pytest.raises(IndexError):
        run(without_l3, (a.indptr, a.indices, a.data, x, y))


def test_unsorted_and_repeated_columns_and_nan():
    a = sparse.csr_array(([1.0, 2, 4, 8], [2, 0, 2, 1], [0, 3, 3, 4]), shape=(3, 3))
    assert np.array_equal(spmv(a, np.array([1, np.nan, 10])), [52, 0, np.nan], equal_nan=True)


@pytest.mark.parametrize("width", [np.int32, np.int64])
def test_the_matrix_is_not_copied(width):
    a, (x, y) = indexed(stencil(100_000), width), np.ones((2, 100_000))
    spmv(a, x, y)
    tracemalloc.start()
    spmv(a, x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000


@every_setting
@pytest.mark.parametrize("width", [np.int32, np.int64])
@pytest.mark.parametrize(
    ("array", "place", "value", "words"),
    [
        ("indices", 0, -1, "row 0 has the column -1"),
        ("indices", -1, 20_000, "row 19999 has the column 20000, and there are 20000"),
        ("indices", 70_000, 2**31 - 1, "has the column 2147483647"),
        *(
            ("indptr", place, value, "indptr must rise")
            for place in (0, 10_000, -1)
            for value in (-5, 2**31 - 1)
        ),
    ],
)
def test_an_index_out_of_range_is_an_error(setting, width, array, place, value, words):
    a = indexed(stencil(20_000), width)
    getattr(a, array)[place] = value
    with pytest.raises(ValueError, match=words):
        spmv(a, np.ones(20_000), threads=2, **setting)


SHARED = np.ones(3)


@pytest.mark.parametrize(
    ("changed", "error", "words"),
    [
        ({"a": np.eye(3)}, TypeError, "must be a SciPy CSR"),
        ({"a": sparse.csc_array(np.eye(3))}, TypeError, "a.tocsr()"),
        ({"a": sparse.csr_array(np.eye(3, dtype=int))}, TypeError, "a must be native float64"),
        ({"x": np.ones(3, "f")}, TypeError, "x is float32"),
        ({"x": np.ones(4)}, ValueError, "3 columns, but x has 4"),
        ({"y": np.ones(4)}, ValueError, "3 rows, but y has 4"),
        ({"x": SHARED, "y": SHARED}, ValueError, "y overlaps x"),
        ({"schedule": "static"}, ValueError, "`schedule` applies"),
    ],
)
def test_bad_arguments_leave_y_untouched(changed, error, words):
    arguments = {"a": sparse.csr_array(2 * np.eye(3)), "x": np.ones(3), "y": np.ones(3)} | changed
    with pytest.raises(error, match=words):
        spmv(**arguments)
    assert (arguments["y"] == 1).all()


def test_the_stencil_is_the_laplacian():
    line = sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(5, 5))
    assert (stencil(125) != sparse.kronsum(sparse.kronsum(line, line), line)).nnz == 0


def test_the_power_law_has_long_rows_first():
    a = power_law(10_000)
    a.check_format(full_check=True)
    assert a.has_canonical_format
    assert a.indptr[5000] > 0.75 * a.nnz
