"""`perf attn`, `perf spmv`, and schedules on a matrix."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import sparse

import objblas
from objblas.kernels.sparse_matrices import power_law

QUICK = "--reps 1 --threads 2"
BANNER = "%%MatrixMarket matrix coordinate {}\n% a comment\n"


def test_attention_has_the_models_counts_and_its_prediction(cli):
    shape = "--b 2 --h 4 --h-kv 2 --s 40 --s-kv 70 --d 16 --causal --dtype fp32"
    done = cli(f"perf attn {shape} {QUICK} --peak 10 --bandwidth 1 --plot a.svg")
    assert all(word in done.out for word in ("Roofline of Unfused", "Predicted", "Measured"))
    rows = objblas.load("results.csv")
    assert [row.variant for row in rows] == ["unfused", "fused"]
    for row, flag in zip(rows, ("--unfused", "")):
        model = cli(f"model attn {shape} {flag} --peak-tflops 0.01 --bw-mem-gbs 1 --json").json
        assert row.flops == model["flops"]
        assert row.bytes == model["bytes_mem"]
        assert row.predicted_gflops == approx(1e3 * model["attainable_tflops"])
        assert row.predicted_bound == model["bound"]
        assert row.shape["causal"] == 1
        assert row.variant in Path("a.svg").read_text()


def test_attention_fills_in_what_is_left_out(cli):
    rows = cli(f"perf attn --size 8 24 --h 2 --variant fused --tiles 16x6 {QUICK} --json").json[
        "rows"
    ]
    assert [row["shape"] for row in rows] == [
        {"b": 1, "h": 2, "s": s, "d": 64, "s_kv": s, "h_kv": 2} for s in (8, 24)
    ]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("attn --s 9 --h-kv 3", "--h-kv must divide the 8 query heads"),
        ("attn --s 9 --s-kv 8 --causal", "s <= s_kv"),
        ("attn --s 1e7", "memory"),
        ("gemm --causal", "gemm has no --causal"),
        ("gemm --matrix stencil", "gemm takes no --matrix"),
        ("spmv --matrix a.mtx --size 9", "--size is for generated matrices"),
        ("spmv --matrix a.mtx", "cannot read a.mtx"),
    ],
)
def test_what_does_not_go_together(cli, words, said):
    done = cli(f"perf {words}")
    assert done.status == 2, done.err
    assert said in done.said


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("kind", "body", "entries"),
    [
        ("real general", "3 4 2\n1 1 2.5\n3 4 -1e300\n", 2),
        ("pattern symmetric", "3 3 3\n1 1\n2 1\n3 2\n", 5),
        ("integer skew-symmetric", "3 3 1\n3 1 7\n", 2),
    ],
)
def test_matrix_market(cli, kind, body, entries, packed):
    path, text = Path("a.mtx" + ".gz" * packed), (BANNER.format(kind) + body).encode()
    path.write_bytes(gzip.compress(text) if packed else text)
    rows = cli(f"perf spmv --matrix {path} --dtype fp32 {QUICK} --json").json["rows"]
    assert {(row["input"], row["flops"], row["m"]) for row in rows} == {(path.name, 2 * entries, 3)}


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        *(
            ("real general", f"3 3 2\n1 1 1\n{line}")
            for line in ("4 1 1\n", "1 0 1\n", "", "2 x 1\n")
        ),
        ("real general", "3 3 1\n1 1 nan\n"),
        ("real general", "3 3 0\n"),
        ("real general", "1000000000000000 3 1\n1 1 1\n"),
        ("complex general", "3 3 1\n1 1 1 1\n"),
        ("real symmetric", "3 2 1\n3 1 1\n"),
    ],
)
def test_a_broken_matrix_is_an_error(cli, kind, body):
    Path("a.mtx").write_text(BANNER.format(kind) + body)
    done = cli("perf spmv --matrix a.mtx")
    assert done.status == 2, done.err
    assert "a.mtx" in done.err


def test_an_archive_with_an_index_out_of_range(cli):
    a = sparse.csr_array(np.eye(3))
    a.indices[2] = 3
    sparse.save_npz("a.npz", a)
    assert cli("perf spmv --matrix a.npz").status == 2


def test_both_ends_of_a_sparse_products_traffic(cli):
    sparse.save_npz("a.npz", sparse.coo_array(np.ones((5, 10))))
    done = cli(f"perf spmv --matrix a.npz --variant auto {QUICK} --bandwidth 10 --peak 99")
    [row] = objblas.load("results.csv")
    best = 50 * 12 + 6 * 4 + 5 * 8 + 10 * 8
    assert row.bytes == best
    assert row.predicted_memory_gflops == approx(10 * 100 / (best + 40 * 8))
    assert "With no reuse of x" in done.out


def test_generated_matrices(cli):
    rows = cli(f"perf spmv --size 500 --variant auto {QUICK} --json").json["rows"]
    assert [(row["input"], row["m"]) for row in rows] == [("stencil", 500), ("power-law", 500)]


def test_schedules_on_a_matrix_trace_every_threads_work():
    traces = {}
    rows = objblas.rank_schedules(
        matrix=power_law(30_000),
        schedule=["static", "dynamic,64"],
        threads=2,
        reps=2,
        timeline=lambda row, events: traces.update({row.schedule: events}),
    )
    assert {(row.kernel, row.input) for row in rows} == {("spmv", "matrix")}
    assert set(traces["static"][:, 0]) == {0, 1}
    for events in traces.values():
        assert 400 < len(events) < 2100
        assert (events[:, 2] >= events[:, 1]).all()
