"""What numpy.matmul takes: vectors, batches and other libraries' arrays."""

import inspect
import pickle
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from scipy import sparse

import objblas
from objblas import gemm
from objblas.kernels.gemm import KERNEL
from programs import needs_module
from views import dtypes, random


def scattered(values, chance):
    """The same values, with their axes in any order, some reversed or spaced out, among NaN."""
    order = chance.permutation(values.ndim) if chance.random() < 0.5 else np.arange(values.ndim)
    steps = chance.choice([1, 1, 1, 1, 2, -1], values.ndim)
    backing = np.full([values.shape[x] * abs(steps[x]) for x in order], np.nan, values.dtype)
    view = backing.transpose(np.argsort(order))[(*(slice(None, None, x) for x in steps), ...)]
    view[...] = values
    return view, backing


def check(shapes, dtype, seed, beta=0.0, **options):
    chance = np.random.default_rng(seed)
    a, b = (scattered(random(x, dtype, n), chance)[0] for n, x in enumerate(shapes))
    product = np.matmul(a.astype(float), b.astype(float))
    c, backing = scattered(random(product.shape, dtype, 2), chance)
    expected, error = 2 * product + beta * c, 8 * (a.shape[-1] + 1) * np.finfo(dtype).eps
    assert gemm(a, b, out=c, alpha=2.0, beta=beta, **options) is c
    np.testing.assert_allclose(c, expected, rtol=0, atol=error)
    assert np.isnan(backing).sum() == backing.size - c.size
    fresh = gemm(np.ascontiguousarray(a), np.ascontiguousarray(b), **options)
    assert type(fresh) is type(a @ b)
    np.testing.assert_allclose(fresh, product.astype(dtype), rtol=0, atol=error, strict=True)


@pytest.mark.parametrize("variant", KERNEL.variants)
@given(
    mutually_broadcastable_shapes(
        signature=np.matmul.signature, max_dims=4, min_side=0, max_side=5
    ),
    dtypes,
    st.integers(0, 999),
)
def test_every_shape_that_matmul_takes(variant, shapes, dtype, seed):
    check(shapes.input_shapes, dtype, seed, beta=seed % 2 / 2, variant=variant)


@given(
    st.tuples(*[st.integers(1, 20) | st.integers(21, 70)] * 3),
    st.sampled_from([((33,), (33,)), ((33,), ()), ((), (33,)), ((5, 1), (7,)), ((2, 3), (2, 3))]),
    dtypes,
    st.integers(0, 999),
)
def test_batches_on_any_team(every_isa, sizes, leading, dtype, seed):
    m, n, k = sizes
    shapes = (*leading[0], m, k), (*leading[1], k, n)
    check(shapes, dtype, seed, beta=seed % 2 / 2, threads=1 + seed % 3)


@pytest.mark.parametrize("sizes", [(601, 530, 550), (9, 2500, 300), (2500, 9, 300), (40, 1, 900)])
@pytest.mark.parametrize("shared", [0, 1])
def test_a_large_shared_operand(sizes, shared):
    m, n, k = sizes
    shapes = [(3, m, k), (3, k, n)]
    shapes[shared] = shapes[shared][1:]
    for seed in range(8):
        check(shapes, np.float64, seed, threads=1 + seed % 3)


def test_a_batch_keeps_its_nan_to_itself():
    a, b = np.ones((50, 3, 3), np.float32), np.ones((50, 3, 3), np.float32)
    a[7, 0, 0] = b[20, 0, 0] = np.nan
    assert np.array_equal(gemm(a, b), a @ b, equal_nan=True)


def test_perf_times_a_batch(cli):
    words = "perf gemm --size 8 --batch 1:2 --variant auto blas --threads 1 --peak 9 --bandwidth 9"
    rows = cli(f"{words} --reps 2 --json").json["rows"]
    assert [(row["shape"].get("batch"), row["flops"]) for row in rows[::2]] == [
        (None, 1024),
        (2, 2048),
    ]
    assert cli("perf axpy --batch 2").status == 2


class Foreign:
    """An array that offers only DLPack and the array API's namespace."""

    def __init__(self, array, device=1, **attributes):
        self.array, self.__dlpack__ = array, array.__dlpack__
        self.__dlpack_device__ = lambda: (device, 0)
        vars(self).update(attributes)

    def __array_namespace__(self):
        return SimpleNamespace(from_dlpack=lambda array: Foreign(np.from_dlpack(array)))


@pytest.fixture(params=["plain", "torch"])
def wrap(request):
    return Foreign if request.param == "plain" else needs_module("torch").from_numpy


def test_every_kernel_takes_dlpack_without_a_copy(wrap):
    a, x, q = random((6, 6), float), random(6, float), random((1, 2, 3, 4), float)
    matrix = sparse.csr_array(a)
    for kernel, inputs in (
        (gemm, (a.T, a)),
        (gemm, (q, q[0, 0].T)),
        (objblas.attention, (q, q, q)),
        (lambda x, **out: objblas.spmv(matrix, x, **out), (x,)),
    ):
        expected, found = kernel(*inputs), kernel(*map(wrap, inputs))
        assert type(found) is type(wrap(a))
        assert np.array_equal(np.from_dlpack(found), expected)
        out = wrap(memory := np.zeros_like(expected))
        assert kernel(*map(wrap, inputs), out=out) is out
        assert np.array_equal(memory, expected)
    y = wrap(memory := np.zeros(12))
    assert objblas.axpy(2, wrap(np.ones(12)), y) is y
    assert (memory == 2).all()
    with pytest.raises(ValueError, match="overlaps"):
        gemm(wrap(a), a, wrap(a))


@pytest.mark.parametrize(
    ("array", "error", "words"),
    [
        (Foreign(np.eye(2), requires_grad=True), ValueError, r"pass b.detach\(\)"),
        (Foreign(np.eye(2), is_neg=lambda: True), ValueError, "resolve_neg"),
        (Foreign(np.eye(2), device=2), TypeError, "b must be on the CPU"),
        (Foreign(np.eye(2, dtype=np.float16)), TypeError, "not float16"),
        ([[1.0]], TypeError, "not list"),
    ],
)
def test_what_cannot_be_used_in_place_is_refused(array, error, words):
    with pytest.raises(error, match=words):
        gemm(np.eye(2), array)


def test_a_plain_call_runs_no_python_and_is_still_a_function():
    a, calls = np.ones((4, 4)), []
    gemm(a, a), objblas.axpy(1.0, a[0], a[1])
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame))
    try:
        gemm(a, a), gemm(a, b=a[0], out=np.empty(4), alpha=2.0), objblas.axpy(1.0, a[0], a[1])
    finally:
        sys.setprofile(None)
    assert not calls
    assert pickle.loads(pickle.dumps(gemm)) is gemm
    assert list(inspect.signature(gemm).parameters)[:4] == ["a", "b", "c", "out"]
    for arguments, keywords in (((a,), {}), ((a, a, a, 1.0), {}), ((a, a), {"a": a})):
        with pytest.raises(TypeError, match="argument"):
            gemm(*arguments, **keywords)


@pytest.mark.thorough
def test_a_models_parameters_and_types():
    torch = needs_module("torch")
    weight, x = torch.nn.Linear(4, 3).weight, torch.ones(2, 4)
    with pytest.raises(ValueError, match="no_grad"):
        gemm(x, weight.T)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert torch.allclose(gemm(x, weight.T), x @ weight.T)
            assert torch.allclose(gemm(weight, x.T), weight @ x.T)
    for dtype in ("bfloat16", "float16", "int32"):
        with pytest.raises(TypeError, match=f"a must be .*float32, not .*{dtype}"):
            gemm(x.to(getattr(torch, dtype)), x.T)


@pytest.mark.thorough
def test_pytorchs_threads_do_the_work_but_not_in_a_forked_child():
    needs_module("torch")
    code = """import os, numpy as np, objblas
a = np.random.default_rng(0).random((300, 300))
import torch
torch.set_num_threads(3)
torch.ones(10**6).exp()
objblas.gemm(a, a, threads=1)
threads = len(os.listdir("/proc/self/task"))
first = objblas.gemm(a, a, threads=2)
assert len(os.listdir("/proc/self/task")) == threads
if not os.fork():
    os._exit(not np.array_equal(first, objblas.gemm(a, a, threads=2)))
assert os.wait()[1] == 0 and np.allclose(first, a @ a)"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


def test_a_child_may_first_import_objblas_after_pytorchs_threads_are_gone():
    needs_module("torch")
    code = """import os, signal, numpy as np, torch
torch.set_num_threads(2)
torch.ones(10**6).exp()
if not os.fork():
    signal.alarm(60)
    import objblas
    a = np.ones((300, 300))
    os._exit(not (objblas.gemm(a, a, threads=2) == 300).all())
assert os.wait()[1] == 0"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
