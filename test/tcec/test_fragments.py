from itertools import product

import numpy as np
import pytest

from exact_tensor_core import dot, same_bits
from objblas.tcec import Fragment, Policy, UnderflowWarning, matmul, mma_sync
from views import random

USES = ("a", "b", "accumulator")


def matrix(shape, seed, is_complex):
    return (
        random(shape, "f", seed) + 1j * random(shape, "f", seed + 9)
        if is_complex
        else random(shape, "f", seed)
    )


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(
    ("options", "rounding"),
    [
        *(
            ({"dtype": dtype, "arch": arch}, None)
            for dtype in ("fp16", "tf32")
            for arch in ("a100", "h100")
        ),
        ({"arch": "v100"}, "rz"),
        ({"op": "mma", "dtype": "tf32", "arch": "b200"}, None),
        ({"op": "mma", "correction": False}, "rn"),
        ({"op": "simt"}, None),
    ],
)
def test_a_product_of_fragments_is_matmul(options, rounding, is_complex):
    policy = Policy(**options)
    m, n, k = policy.shape if is_complex else (32, 16, 32)
    a, b, c = (
        matrix(shape, seed, is_complex) for seed, shape in enumerate(((32, 96), (96, 48), (32, 48)))
    )
    left, right, total = (Fragment(use, m, n, k, policy, complex=is_complex) for use in USES)
    d = np.empty_like(c)
    for i, j in product(range(0, 32, m), range(0, 48, n)):
        total.load(c[i:, j:])
        for p in range(0, 96, k):
            left.load(a.ravel()[i * 96 + p :], 96)
            right.load(b.ravel("F")[j * 96 + p :], 96)
            mma_sync(total, left, right, total, rounding=rounding)
        total.store(d.ravel()[i * 48 + j :], 48)
    assert same_bits(d, matmul(a, b, c, rounding=rounding, **options))


def test_a_complex_product_is_four_real_ones_over_the_whole_k():
    a, b = matrix((16, 32), 1, True), matrix((32, 16), 2, True)
    left, right, total = (Fragment(use, 16, 16, 32, complex=True) for use in USES)
    left.load(a)
    right.load(b)
    total.fill(5j)
    mma_sync(total, left, right)  # without C, the 5j is dropped
    total.store(d := np.empty((16, 16), "F"))
    assert same_bits(d.real, matmul(np.hstack([a.real, a.imag]), np.vstack([b.real, -b.imag])))
    assert same_bits(d.imag, matmul(np.hstack([a.imag, a.real]), np.vstack([b.real, b.imag])))


def test_a_k_step_of_eight_and_hand_written_elements():
    policy = Policy(arch="h100", op="mma", shape=(16, 8, 8), correction=False)
    a, b, d = (Fragment(use, 16, 8, 32, policy) for use in USES)
    a.x, b.x = random((16, 32), "f", 1), random((32, 8), "f", 2)
    mma_sync(d, a, b)
    expected = [
        dot(row, b.x[:, 0].astype("e"), 0, "fp16", "h100", step=8) for row in a.x.astype("e")
    ]
    assert same_bits(d.x[:, 0], np.float32(expected))


def test_fill_splits_operands_and_clears_the_correction():
    a, total = Fragment("a", 16, 16, 16), Fragment("accumulator", 16, 16, 16)
    a.fill(1 + 2**-15)
    assert a.x[3, 4] == 1
    assert a.dx[3, 4] == 2**-4
    total.dx = 7
    total.fill(1 + 2**-15)
    assert total.x[0, 0] == 1 + 2**-15
    assert total.dx[0, 0] == 0
    total.dx += 2048
    total.store(memory := np.zeros(16 * 20, "f"), 20, "column")
    assert (memory.reshape(16, 20) == [2 + 2**-15] * 16 + [0] * 4).all()
    a.fill_zero()
    assert not (a.x.any() or a.dx.any())


@pytest.mark.parametrize(("layout", "where"), [("row", np.s_[0, :]), ("column", np.s_[:, 0])])
def test_vectors_leave_the_rest_alone(layout, where):
    b, expected = Fragment("b", 16, 32, 16, layout=layout), np.full((16, 32), 9.0)
    b.fill(9)
    b.load_vector(np.arange(40, dtype="f"))
    length = len(expected[where])
    expected[where] = np.arange(length)
    assert (b.x == expected).all()
    b.store_vector(back := np.full(40, -1, "f"))
    assert back.tolist() == [*range(length), *[-1] * (40 - length)]


def test_default_policies():
    assert [Policy(*pair).shape for pair in (("fp16", "v100"), ("tf32", "h100"))] == [
        (16, 16, 16),
        (16, 16, 8),
    ]
    assert Policy().op == "wmma"
    assert Policy().correction is True
    assert Policy(op="mma").shape == (16, 8, 16)


def fragment(use="a", k=16, **options):
    return Fragment(use, 16, 16, k, **options)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: fragment(k=8), "multiple"),
        (lambda: Policy(shape=(16, 8, 8)), "inner shapes"),
        (lambda: fragment(policy=Policy(op="mma"), layout="column"), "layout='row'"),
        (lambda: fragment().load(np.zeros(255, "f")), "spans 256"),
        (lambda: fragment().load(np.zeros(999, "f"), 15), "at least 16"),
        (lambda: fragment().load(np.zeros((15, 16), "f")), "too small"),
        (lambda: fragment().load(np.zeros(256)), "float32"),
        (lambda: fragment().fill(1e6), "overflows"),
        (lambda: fragment().fill(1j), "cannot fill"),
        (lambda: fragment(complex=True).load_vector(np.zeros(16, "F")), "no vector"),
        (lambda: mma_sync(fragment("accumulator"), fragment("b"), fragment("b")), "use is 'a'"),
        (
            lambda: mma_sync(fragment("accumulator"), fragment(k=32), fragment("b")),
            "does not match",
        ),
    ],
)
def test_misuse_is_refused(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()


def test_a_tile_that_underflows_warns():
    with pytest.warns(UnderflowWarning):
        fragment().fill(1e-12)
