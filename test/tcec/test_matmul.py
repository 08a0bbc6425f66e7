import json
import warnings
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exact_tensor_core import convert, corrected_dot, dot, same_bits
from objblas.kernels import tensor
from objblas.kernels.request import run
from objblas.tcec import UnderflowWarning, matmul, mma
from views import laid_out, layouts, random

pytestmark = pytest.mark.filterwarnings("error")
A, B = random((16, 256), "f", 1), random((256, 16), "f", 2)


def error(a, b, **options):
    exact = a.astype(complex) @ b.astype(complex)
    return np.linalg.norm(matmul(a, b, **options) - exact) / np.linalg.norm(exact)


@given(
    st.sampled_from(["fp16", "tf32"]),
    st.sampled_from(["a100", "h100"]),
    st.sampled_from(["wmma", "mma"]),
    st.booleans(),
    st.sampled_from(["rn", "rz"]),
    st.integers(1, 80),
    layouts,
)
def test_against_exact_integers(every_isa, dtype, arch, op, correction, rounding, k, layout):
    a, b, c = (
        laid_out(random(size, "f", k + n), layout)[0]
        for n, size in enumerate(((2, k), (k, 2), (2, 2)))
    )
    options = {
        "dtype": dtype,
        "arch": arch,
        "op": op,
        "correction": correction,
        "rounding": rounding,
    }
    expected = [
        [corrected_dot(a[i], b[:, j], c[i, j], **options) for j in range(2)] for i in range(2)
    ]
    assert same_bits(matmul(a, b, c, **options), np.float32(expected))


@pytest.mark.parametrize(
    ("options", "published"),
    [
        ({"op": "simt"}, (2.8e-7, 1.2e-6, 2.4e-6)),
        ({"correction": False}, (2.7e-4, 2.7e-4, 2.6e-4)),
        ({"correction": False, "dtype": "tf32"}, (2.7e-4, 2.7e-4, 2.6e-4)),
        ({"rounding": "rz"}, (4.9e-7, 6.7e-6, 2.6e-5)),
        ({}, (1.2e-7, 3.1e-7, 6.0e-7)),
        ({"dtype": "tf32"}, (1.4e-7, 4.2e-7, 8.4e-7)),
    ],
)
@pytest.mark.release_build
def test_the_error_table(options, published):
    for k, expected in zip((256, 4096, 16384), published):
        pairs = [(random((16, k), "f", seed), random((k, 16), "f", seed + 8)) for seed in range(8)]
        errors = [error(a, b, **options) for a, b in pairs]
        assert np.mean(errors) == pytest.approx(expected, rel=0.12)
        if set(options) <= {"dtype"}:
            assert all(mine <= error(a, b, op="simt") for mine, (a, b) in zip(errors, pairs))


def test_simt_rounds_once_a_step(every_isa):
    # The exact sum lies just under a tie, which a binary64 sum would round up to.
    a, b, c = np.float32([[[2**-24 * (1 + 2**-23)]], [[1 - 2**-23]], [[1 + 2**-23]]])
    assert Fraction(a.item()) * Fraction(b.item()) < Fraction(1, 2**24)
    assert matmul(a, b, c, op="simt") == c
    assert matmul(-a, b, -c, op="simt") == -c


@pytest.mark.parametrize("options", [{}, {"dtype": "tf32"}, {"op": "simt"}, {"scale": True}])
def test_complex_and_mixed(options):
    a, b = A[:, :77] + 1j * A[:, 77:154], B[:77] + 1j * B[77:154]
    assert (
        max(error(a, b, **options), error(a.real, b, **options), error(a, b.real, **options)) < 3e-7
    )
    assert np.allclose(matmul(a, b, a[:, :16], **options), a @ b + a[:, :16], atol=1e-4)


@pytest.mark.parametrize("dtype", ["f", "F"])
@pytest.mark.parametrize("shape", [(0, 3, 2), (3, 0, 2), (3, 2, 0)])
def test_empty(shape, dtype):
    (m, n, k), c = shape, np.ones(shape[:2], dtype)
    result = matmul(np.ones((m, k), dtype), np.ones((k, n), dtype), c, scale=True)
    assert result is not c
    assert np.array_equal(result, c)


def test_overflow_is_refused_with_the_remedies():
    with pytest.raises(ValueError, match=r'b holds 65520.*dtype="tf32" or scale=True'):
        matmul(A, np.full_like(B, 65520))
    with pytest.raises(ValueError, match="overflows tf32; use scale=True"):
        matmul(np.full_like(A, np.finfo("f").max), B, dtype="tf32")
    assert error(A, np.full_like(B, 65519)) < 3e-7
    assert np.isnan(matmul(np.full_like(A, np.nan), B)).all()


@pytest.mark.parametrize("correction", [True, False])
def test_underflow_warns_only_when_it_spoils(correction):
    one_row, harmless = A.copy(), A.copy()
    one_row[3] *= 1e-12
    harmless[:, ::2] *= 1e-20
    for a, b in ((A * 2**-40, B), (A, B * 2**-40), (one_row, B)):
        with pytest.warns(UnderflowWarning, match='dtype="tf32" or scale=True') as caught:
            matmul(a, b, correction=correction)
        assert caught[0].filename == __file__
        assert error(a, b, dtype="tf32") < 3e-7
    assert error(harmless, B, correction=correction) < (3e-7 if correction else 4e-4)


@given(st.integers(-100, 100), st.integers(-20, 15), st.sampled_from(["fp16", "tf32"]))
def test_scaling_restores_float32_accuracy(left, right, dtype):
    a, b = np.ldexp(A, left), np.ldexp(B, right)
    assert error(a, b, scale=True, dtype=dtype) < 2e-7
    assert same_bits(
        matmul(a, b, scale=True, dtype=dtype),
        np.ldexp(matmul(A, B, scale=True, dtype=dtype), left + right),
    )


@given(st.integers(-45, 10), st.integers(0, 60))
def test_no_silent_garbage(centre, width):
    powers = np.random.default_rng(width).integers(centre - width, centre + 1, 256)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = error(np.ldexp(A, powers), np.ldexp(B, np.minimum(-powers, 15)[:, None]))
    assert caught or found < 2e-6


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: matmul(A.astype(float), B), TypeError, "a is float64"),
        (lambda: mma(A, B, np.zeros((16, 16))), TypeError, "c is float64"),
        (lambda: matmul(A, A), ValueError, "256 columns"),
        (lambda: matmul(A[0], B), ValueError, "2-D"),
        (lambda: matmul(A, B, dtype="tf32", arch="v100"), ValueError, "v100 has no tf32"),
        (lambda: mma(A, B, A[:, :16], dtype="bf16", arch="v100"), ValueError, "v100 has no bf16"),
        (lambda: matmul(A, B, op="mma", arch="v100"), ValueError, "sm_75"),
        (lambda: matmul(A, B, dtype="fp8"), ValueError, "fp16, bf16 or tf32"),
        (lambda: matmul(A, B, products=9), ValueError, "only for dtype='bf16'"),
        (lambda: matmul(A, B, dtype="bf16", products=7), ValueError, "6 or 9"),
        (lambda: matmul(A, B, dtype="bf16", backend="cuda"), ValueError, "CPU model only"),
        (lambda: mma(A, B, None, dtype="e4m3"), ValueError, "a100 has no e4m3"),
        (lambda: matmul(A, B, op="simt", rounding="rz"), ValueError, "nearest"),
        (lambda: matmul(A, B, arch="a10"), ValueError, "a100"),
    ],
)
def test_refusals_give_the_reason(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.release_build
@pytest.mark.thorough
def test_the_command_recommends_by_tolerance(cli):
    small = "tcec --m 32 --n 32 --k 512 --json"
    found = cli("tcec --m 2048 --n 2048 --k 1 --json").json
    assert {row["variant"]: row["peak_gflops"] / 1e3 for row in found["rows"]} == {
        **{"float32": 19.5, "fp16 plain": 312, "tf32 plain": 156},
        **{"bf16 6 products": 52, "bf16 9 products": pytest.approx(312 / 9)},
        **{
            f"{d} corrected {r}": peak
            for d, peak in (("fp16", 104), ("tf32", 52))
            for r in ("rn", "rz")
        },
    }
    assert cli(f"{small} --arch b200").json["recommended"] == "fp16 corrected rn"
    peaks = {"fp32": {"vector": 1}, "fp16": 100, "tf32": 50}
    Path("fed.json").write_text(
        json.dumps({"peak_tflops": peaks, "bandwidth_gbs": {"memory": 1e9}})
    )
    assert cli(f"{small} --preset fed.json --tolerance 1e-3").json["recommended"] == "fp16 plain"
    assert json.loads(cli(f"{small} --tolerance 1e-12").out)["recommended"] is None
    assert len(cli(f"{small} --preset v100").json["rows"]) == 4
    assert "modelled, not measured" in cli("tcec --m 16 --n 16 --k 64 --plot e.png").said
    assert Path("e.png").exists()


def test_the_command_on_files(cli):
    np.save("a.npy", np.asfortranarray(A * 1e6).astype(">f4"))
    np.save("b.npy", B)
    np.save("double.npy", B.astype(float))
    np.save("pickled.npy", np.array([[print]], object))
    np.savez("zipped.npz", B)
    Path("cut.npy").write_bytes(Path("b.npy").read_bytes()[:999])
    assert "fp16 corrected rn overflows" in cli("tcec a.npy b.npy").said
    assert "overflows" not in cli("tcec a.npy b.npy --scale").said
    assert cli("tcec a.npy zipped.npz --json").json == cli("tcec a.npy b.npy --json").json
    assert "rounding to float32" in cli("tcec a.npy double.npy").said
    for name in ("pickled.npy", "cut.npy", "missing.npy"):
        done = cli(f"tcec a.npy {name}")
        assert done.status == 2, done.err
        assert name in done.err


@pytest.mark.parametrize("side", [0, 1])
def test_a_method_that_loses_small_rows_is_never_recommended(cli, side):
    graded = (A * np.logspace(0, -12, len(A))[:, None]).astype("f")
    np.savez("both.npz", **dict(zip("AB", (graded, B) if side == 0 else (B.T, graded.T))))
    answer = cli("tcec both.npz --tolerance 1e-6 --json").json
    rows = {row["variant"]: row for row in answer["rows"]}
    fp16 = rows["fp16 corrected rn"]
    assert fp16["error"] < 1e-6
    assert fp16["worst_error"] > 0.9
    assert fp16["doubt"] == "underflows"
    assert answer["recommended"] == "tf32 corrected rn"
    assert fp16["place"] is None
    assert cli("tcec both.npz --tolerance 2 --json").json["recommended"].startswith("tf32")
    assert (
        cli("tcec both.npz --tolerance 1e-6 --scale --json").json["recommended"]
        == "fp16 corrected rn"
    )


def test_matrix_market_sparse_files_and_vectors(cli):
    import scipy.io
    import scipy.sparse

    scipy.io.mmwrite("a.mtx", scipy.sparse.coo_array(A))
    scipy.sparse.save_npz("a.npz", scipy.sparse.csr_array(A))
    np.save("x.npy", B[:, 0])
    Path("bad.mtx").write_text("%%MatrixMarket matrix coordinate real general\n2 2 1\n9 9 1.0\n")
    for pair, shape in (
        ("a.mtx x.npy", (16, 1)),
        ("a.npz x.npy", (16, 1)),
        ("x.npy x.npy", (1, 1)),
    ):
        rows = cli(f"tcec {pair} --json").json["rows"]
        assert (rows[0]["m"], rows[0]["n"]) == shape
        assert rows[0]["error"] < 1e-5
    assert cli("tcec bad.mtx x.npy").status == 2
    assert cli("tcec x.npy").status == 2


@pytest.mark.parametrize("op", ["wmma", "simt"])
def test_a_product_made_in_bands_has_the_same_bits(monkeypatch, op):
    a, b = random((200, 40), "f"), random((40, 9), "f")
    whole, calls = matmul(a, b, op=op), []
    monkeypatch.setattr(tensor, "_PRODUCTS_A_CALL", 1)
    monkeypatch.setattr(tensor, "run", lambda *given: calls.append(run(*given)))
    assert same_bits(matmul(a, b, op=op), whole) is True
    assert len(calls) == 4


def test_a_missed_tolerance_fails_the_command(cli):
    done = cli("tcec --size 32 --tolerance 1e-12")
    assert done.status == 1
    assert "No method" in done.out


@pytest.mark.parametrize("flag", ["--arch", "--preset"])
def test_a_b200_has_its_own_arithmetic_and_ceilings(cli, flag):
    row = cli("tcec --json --size 32", flag, "b200").json["rows"][0]
    assert row["isa"] == "b200"
    assert row["roof_source"] == "b200"


def test_a_product_that_cancels_gets_no_useless_recommendation(cli):
    hilbert = 1 / (np.arange(7)[:, None] + np.arange(7) + 1)
    np.savez("pair.npz", a=hilbert, b=np.linalg.inv(hilbert))
    done = cli("tcec pair.npz")
    assert "cancel" in done.err
    assert "Recommended" not in done.out


@pytest.mark.parametrize("rounding", ["rn", "rz"])
@pytest.mark.parametrize("products", [6, 9])
def test_three_bf16_words_against_exact_integers(products, rounding):
    def words(values):
        found, rest = [], values.astype(float)
        for _ in range(3):
            found.append(np.array([convert(value, "bf16") for value in rest]))
            rest = rest - found[-1]
        assert not rest.any()
        return found

    a, b = random((1, 530), "f", 1), random((530, 1), "f", 2)
    pairs = sorted(np.ndindex(3, 3), key=lambda x: (-sum(x), -max(x), -x[0]))[-products:]
    left, right, x = words(a[0]), words(b[:, 0]), np.float32(0)
    for p in range(0, 530, 16):
        inside = x if rounding == "rz" else 0
        for i, j in pairs:
            inside = dot(left[i][p : p + 16], right[j][p : p + 16], inside, "bf16", "a100")
        x = inside if rounding == "rz" else x + inside
    assert matmul(a, b, dtype="bf16", products=products, rounding=rounding)[0, 0] == x


@pytest.mark.parametrize("size", [1e-25, 1, np.finfo("f").max])
def test_bf16_words_need_no_scaling(size):
    a, b = (A / abs(A).max() * np.float32(size)), B / np.float32(1e3)
    for left in (a, a + 1j * a[::-1]):
        exact = left.astype(complex) @ b
        assert np.linalg.norm(matmul(left, b, dtype="bf16") - exact) < 3e-7 * np.linalg.norm(exact)
    with pytest.warns(UnderflowWarning, match="bf16"):
        matmul(A * np.float32(1e-38), B, dtype="bf16")


def test_the_command_shows_what_short_sums_cost_and_promotion_wins(cli):
    np.savez("positive.npz", a=abs(random((8, 8192), "f")), b=abs(random((8192, 8), "f", 1)))
    hopper, blackwell = (cli("tcec positive.npz --json --arch", x).json for x in ("h100", "b200"))
    errors = hopper["fp8_sum_errors"]
    assert errors["e4m3 plain"] > 30 * errors["e4m3 promoted"] > 1e-3
    assert blackwell["fp8_sum_errors"] == {"e4m3 plain": pytest.approx(0, abs=1e-6)}
    assert f"makes that {errors['e4m3 promoted']:.1e}" in cli("tcec positive.npz --arch h100").said
