"""Arrays in awkward layouts, inside a border of NaN that shows any stray read or write."""

import numpy as np
from hypothesis import strategies as st

steps = st.sampled_from([1, 1, 1, 1, 2, 3, -1, -2])
layouts = st.tuples(st.sampled_from("CF"), steps, steps, st.integers(0, 3))
dtypes = st.sampled_from([np.float64, np.float32])


def laid_out(values, layout):
    order, *strides, border = layout
    strides = strides[: values.ndim]
    shape = [n * abs(step) + 2 * border for n, step in zip(values.shape, strides)]
    backing = np.full(shape, np.nan, values.dtype, order=order)
    view = backing[tuple(slice(border, n - border) for n in shape)]
    view = view[tuple(slice(None, None, step) for step in strides)]
    view[...] = values
    return view, backing


def random(shape, dtype, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(dtype)
