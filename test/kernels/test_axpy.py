import mmap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from objblas import axpy
from objblas.kernels.axpy import KERNEL
from views import dtypes, laid_out, layouts, random

VARIANTS = list(KERNEL.variants)
lengths = st.integers(0, 70) | st.sampled_from([1023, 50_001, 100_003])


@pytest.mark.parametrize("variant", VARIANTS)
@given(lengths, dtypes, layouts, layouts, st.integers(1, 5), st.sampled_from([0.3, -2, 1.0]))
def test_matches_long_double(every_isa, variant, n, dtype, x_layout, y_layout, threads, alpha):
    x, _ = laid_out(random(n, dtype, 1), x_layout)
    y, backing = laid_out(random(n, dtype, 2), y_layout)
    term = np.longdouble(dtype(alpha)) * x
    expected, bound = term + y, np.finfo(dtype).eps * (abs(term) + abs(y))
    assert axpy(alpha, x, y, variant=variant, threads=threads) is y
    assert (abs(y - expected) <= bound).all()
    assert np.isnan(backing).sum() == backing.size - n


@pytest.mark.parametrize(
    "schedule",
    ["static,7", "dynamic", " Guided , 3", "auto", "nonmonotonic:dynamic,64", "monotonic:guided"],
)
def test_every_schedule_covers_each_element_once(schedule):
    y = axpy(2, np.arange(1001.0), np.ones(1001), variant="schedule", schedule=schedule, threads=3)
    assert (y == 2 * np.arange(1001) + 1).all()


@pytest.mark.parametrize("variant", VARIANTS)
def test_aliasing_that_is_allowed(variant):
    y = np.arange(100.0)
    assert (axpy(2.0, y, y, variant=variant) == 3 * np.arange(100)).all()
    z = np.arange(6.0)
    axpy(1.0, z[::2], z[1::2], variant=variant)
    assert z.tolist() == [0, 1, 2, 5, 4, 9]
    assert (axpy(2.0, np.broadcast_to(3.0, 9), np.ones(9), variant=variant) == 7).all()


@pytest.mark.parametrize("variant", VARIANTS)
def test_alpha_zero_leaves_y_alone_as_blas_does(variant):
    assert (axpy(0.0, np.full(9, np.nan), np.ones(9), variant=variant) == 1).all()


@pytest.mark.parametrize("variant", VARIANTS)
def test_offsets_past_32_bits(variant):
    step = 2**31 + 5
    try:
        sparse = mmap.mmap(-1, 4 * (2 * step + 1), flags=mmap.MAP_PRIVATE | 0x4000)  # NORESERVE
    except OSError:
        pytest.skip("cannot reserve 17 GB of address space")
    y = np.frombuffer(sparse, np.float32)[::step]
    assert axpy(2.0, np.float32([1, 2, 3]), y, variant=variant).tolist() == [2, 4, 6]


def read_only(array):
    array.flags.writeable = False
    return array


SHARED = np.ones(9)


@pytest.mark.parametrize(
    ("changed", "error", "words"),
    [
        ({"alpha": 2 + 1j}, TypeError, "alpha"),
        ({"alpha": "2"}, TypeError, "alpha"),
        ({"x": [1.0] * 8}, TypeError, "x must be"),
        ({"x": np.ones(8, int)}, TypeError, "x must be"),
        ({"x": np.ones(8, ">f8")}, TypeError, "x must be native"),
        ({"y": np.ones(8, np.float32)}, TypeError, "y is float32"),
        ({"y": np.ma.ones(8)}, TypeError, "y must be"),
        ({"x": np.ones(7)}, ValueError, "x has 7"),
        ({"x": np.ones((8, 1))}, ValueError, "x must be 1-D"),
        ({"x": np.ones(65, np.uint8)[1:].view(float)}, ValueError, "x is not aligned"),
        ({"y": read_only(np.ones(8))}, ValueError, "y is read-only"),
        ({"x": SHARED[1:], "y": SHARED[:-1]}, ValueError, "y overlaps x"),
        ({"x": SHARED[::-1], "y": SHARED}, ValueError, "y overlaps x"),
        (
            {"y": np.lib.stride_tricks.as_strided(np.ones(1), (8,), (0,))},
            ValueError,
            "y overlaps itself",
        ),
        ({"variant": "smid"}, ValueError, "Did you mean simd"),
        ({"threads": 0}, ValueError, "threads"),
        ({"threads": 10**6}, ValueError, "threads"),
        ({"threads": 1.5}, TypeError, "threads"),
        ({"threads": True}, TypeError, "threads"),
        ({"schedule": "dynamic"}, ValueError, "variant='schedule'"),
        ({"variant": "schedule", "schedule": "dynamic,0"}, ValueError, r"static\|dynamic"),
    ],
)
def test_bad_arguments_leave_y_untouched(changed, error, words):
    arguments = {"alpha": 2.0, "x": np.ones(8), "y": np.ones(8), **changed}
    with pytest.raises(error, match=words):
        axpy(**arguments)
    assert (arguments["y"] == 1).all()
