import io
import os
import pty
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx

from objblas import load
from objblas.kernels.extension import active_isa
from objblas.model.presets import load_preset

PERF = [sys.executable, "-m", "objblas.perf"]
QUICK = "--bandwidth 89.6 --peak 844 --reps 2 --threads 1"
PROMPTS = [
    "Enter memory bandwidth in GB/s:",
    "Enter peak performance in GFLOPS:",
    "Enter problem size (n):",
    "Enter number of repetitions:",
]


@pytest.fixture
def answer(cli, monkeypatch):
    def run(data):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data))))
        return cli("perf")

    return run


@pytest.mark.thorough
def test_the_dialogue():
    done = subprocess.run(
        PERF, input="89.6\n844\n100000\n50\n", capture_output=True, text=True, check=True
    )
    expected = [
        *PROMPTS,
        "Roofline Model Analysis",
        "(1/12)",
        "7.4667 GFLOPS",
        "BLAS  ",
        "OpenMP  ",
    ]
    places = [
        done.stdout.index(text) for text in [*expected, "OpenMP SIMD", "OpenMP Schedule", "--cold"]
    ]
    assert places == sorted(places)
    rows = load("results.csv")
    assert [row.variant for row in rows] == ["blas", "omp", "simd", "schedule"]
    for row in rows:
        assert row.flops == 2e5
        assert row.bytes == 24e5
        assert row.reps == 50
        assert row.roof_source == "given"
        assert (row.gflops, row.gbs) == approx((2e-4 / row.seconds, 24e-4 / row.seconds))
        assert row.percent_of_roofline == approx(100 * row.gflops / (89.6 / 12))
        assert row.level != "DRAM"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_answers_as_people_type_them(answer, encoding):
    assert answer(" 89,6 GB/s \r\n\r\n1.0d3\r\n2".encode(encoding)).status == 0
    row = load("results.csv")[0]
    assert row.bandwidth_gbs == 89.6
    assert row.n == 1000
    assert row.reps == 2
    assert row.roof_source == "measured peak, given bandwidth"


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        (b"1,555\n", "ambiguous"),
        (b"1\nnan\n", "peak"),
        (b"1\n1\n1e15\n", "available"),
        (b"1\n1\n", "ended"),
        (b"\xff\n", "number"),
    ],
)
def test_bad_piped_answers(answer, typed, words):
    done = answer(typed)
    assert done.status == 2, done.err
    assert words in done.err
    assert done.err.count("\n") == 1
    assert not Path("results.csv").exists()


def test_a_terminal_asks_again():
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"-1\n50\n100\n1000\n2\n")
    done = subprocess.run(PERF, stdin=terminal, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0
    assert done.stdout.count(PROMPTS[0]) == 2
    assert "greater than zero" in done.stderr


def test_sweeps_make_a_row_each(cli):
    line = f"perf {QUICK} --size 100 200 --variant schedule auto --schedule static dynamic,8"
    rows = cli(f"{line} --dtype float32 --json").json["rows"]
    assert [(row["n"], row["schedule"]) for row in rows] == [
        (n, s) for n in (100, 200) for s in ("static", "dynamic,8", None)
    ]
    assert rows[0]["oi"] == 1 / 6
    assert rows == [row.as_dict() for row in load("results.csv")]


def test_threads_are_the_team_obtained():
    command = [
        *PERF,
        *QUICK.split(),
        "--threads",
        "3",
        "--size",
        "1000",
        "--variant",
        "omp",
        "auto",
    ]
    subprocess.run(
        command, env=os.environ | {"OMP_THREAD_LIMIT": "2"}, check=True, capture_output=True
    )
    assert [row.threads for row in load("results.csv")] == [2, 1]


def test_a_preset_gives_the_roofs_and_a_figure_wins_over_it(cli):
    line = "perf --size 1000 --variant omp --reps 2 --threads 1 --json --preset"
    roofs = Path(__file__).parents[1] / "results/format_1/roofs.json"
    expected = load_preset(roofs, threads=1)
    [row] = cli(line, roofs).json["rows"]
    assert row["roof_source"] == "roofs"
    assert row["peak_gflops"] == 1e3 * expected.peak_tflops["fp64"]["vector"]
    assert row["bandwidth_gbs"] == expected.bandwidth_gbs["memory"]
    [row] = cli(line, roofs, "--bandwidth", 7).json["rows"]
    assert row["roof_source"] == "roofs peak, given bandwidth"
    assert "has no fp64 vector peak; give it with --peak" in cli(line, "bmg580").said


def test_the_table_defines_its_headings(cli):
    done = cli(f"perf {QUICK} --size 1000 --variant omp")
    assert all(words in done.said for words in ("% of max: of the maximum", "Roof: what limits"))


@pytest.mark.thorough
def test_cold_is_scored_against_dram(cli):
    [row] = cli("perf --cold --size 1000 --variant auto --reps 2 --json").json["rows"]
    assert row["cold"] is True
    assert row["level"] == "DRAM"
    assert row["roof_source"] == "measured"
    assert row["percent_of_level"] == approx(row["percent_of_roofline"])


def test_gemm_with_its_predictions(cli):
    done = cli(f"perf gemm {QUICK} --size 40x50x60 --tiles 8x8x8 16x16x16 --plot g.svg")
    rows = load("results.csv")
    assert [row.variant for row in rows] == ["naive", "tiled", "tiled", "packed", "packed", "blas"]
    assert {(row.m, row.n, row.k, row.flops) for row in rows} == {(40, 50, 60, 240_000)}
    assert [row.predicted_gflops is not None for row in rows] == [
        False,
        True,
        True,
        True,
        True,
        False,
    ]
    assert "Predicted limit of each level (modelled)" in done.out
    assert "<svg" in Path("g.svg").read_text()


def test_a_variant_that_would_take_minutes_is_left_out(cli, monkeypatch):
    estimate = "objblas.measure.problems.Problem.estimate_seconds"
    monkeypatch.setattr(estimate, lambda _, variant, corner: 60 * (variant == "naive"))
    assert "naive is left out" in cli(f"perf gemm {QUICK} --size 32").said
    cli(f"perf gemm {QUICK} --size 32 --variant naive")
    assert [row.variant for row in load("results.csv")] == ["tiled", "packed", "blas", "naive"]


def test_the_classic_layout(cli):
    Path("results.csv").write_text("mine\n")
    assert "moved to results.old.csv" in cli(f"perf {QUICK} --size 100 200 --layout classic").err
    header, *lines = Path("results.csv").read_text().splitlines()
    assert header == "OI,GFLOPS_BLAS,GFLOPS_OMP,GFLOPS_OMP_SIMD,GFLOPS_OMP_SCHEDULE"
    assert len(lines) == 2
    cli(f"perf {QUICK} --size 100 200 --variant omp --overwrite")
    assert [row.n for row in load("results.csv")] == [100, 200]


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("--size 0", 2, "greater than zero"),
        ("--size 100 1e14", 2, "available"),
        ("gemm --size 3x4", 2, "MxNxK"),
        ("--peak nan", 2, "--peak"),
        ("--threads 1e9", 2, "at most"),
        ("--variant packed", 2, "Choose from"),
        ("--schedule often", 2, "dynamic,64"),
        ("--tiles 8x8x8", 2, "--tiles applies"),
        ("gemm --layout classic", 2, "classic"),
        ("--plot x.bmp", 2, ".png"),
        ("--blas nothing.so", 2, "cannot load"),
        ("--output missing/results.csv", 1, "missing/results.csv"),
        ("--output .", 1, "directory"),
    ],
)
def test_bad_options_stop_before_measuring(cli, line, status, words):
    done = cli(f"perf {line}")
    assert done.status == status, done.err
    assert words in done.err
    assert done.err.count("\n") == 1
    assert done.out == ""
    assert not list(Path().iterdir())


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.thorough
def test_an_interrupt_keeps_the_finished_rows(stop):
    command = [*PERF, "gemm", *QUICK.split(), "--variant", "naive", "--size", "16", "3072"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        job.stdout.readline()
        time.sleep(3)  # by now it is inside one call that would take minutes
        job.send_signal(stop)
        _, said = job.communicate(timeout=30)
    assert job.returncode == 130
    assert b"Traceback" not in said
    assert [row.n for row in load("results.csv")] == [16]


@pytest.mark.skipif(active_isa().vector_bytes == 16, reason="our own kernels are narrow here")
def test_a_blas_held_to_narrow_kernels_is_shown_and_warned_of():
    command = [*PERF, "gemm", *QUICK.split(), "--size", "32", "--variant", "blas", "auto"]
    held = os.environ | {"OPENBLAS_CORETYPE": "Nehalem"}
    done = subprocess.run(command, env=held, check=True, capture_output=True, text=True)
    assert "Nehalem kernels" in done.stdout
    assert "OPENBLAS_CORETYPE" in done.stderr
    theirs, ours = load("results.csv")
    assert theirs.blas_kernels == "Nehalem"
    assert ours.blas_kernels is None
    assert theirs.doubt


def test_a_blas_with_64_bit_integers(cli):
    """NumPy's wheels carry one, which would read a 32-bit size together with its neighbour."""
    found = list(Path(np.__file__).parents[1].glob("numpy.libs/*openblas64*"))
    library = found[0] if found else pytest.skip("this NumPy carries no 64-bit OpenBLAS")
    for kernel, sizes in (("axpy", "1001"), ("gemm", "30x20x10 30x1x10")):
        line = f"perf {kernel} {QUICK} --dtype fp64 fp32 --variant blas --json --size {sizes}"
        rows = cli(line, "--blas", library).json["rows"]
        assert all(row["error"] < 1e-6 and row["blas"].startswith("openblas") for row in rows)


@pytest.mark.parametrize("room_elsewhere", [True, False])
def test_a_failed_save_costs_no_measurement(cli, monkeypatch, tmp_path, room_elsewhere):
    elsewhere = partial(tempfile.mkstemp, dir=tmp_path if room_elsewhere else tmp_path / "none")
    monkeypatch.setattr("objblas.cli.outputs.tempfile", SimpleNamespace(mkstemp=elsewhere))
    done = cli(f"perf {QUICK} --size 100 200 --variant omp --output /dev/full")
    assert done.status == 1, done.err
    assert "/dev/full: No space" in done.err
    assert [line.split()[0] for line in done.out.splitlines()[4:6]] == ["100", "200"]
    if room_elsewhere:
        [spare] = tmp_path.glob("objblas-unsaved-*")
        assert [row.n for row in load(spare)] == [100, 200]
        assert str(spare) in done.err
    else:
        assert done.err.count('"kernel": "axpy"') == 2


def test_ranges_print_one_table_and_save_every_row(cli):
    done = cli("perf --size 1e3:4e3 --threads 1:2 --variant omp --reps 2 --peak 844 --bandwidth 90")
    settings = [(n, threads) for n in (1000, 2000, 4000) for threads in (1, 2)]
    assert [(row.n, row.threads_asked) for row in load("results.csv")] == settings
    lines = [line.split() for line in done.out.splitlines()]
    assert [(int(line[0]), int(line[1])) for line in lines[4:10]] == settings
    assert len(lines) < 22


def test_only_the_ranged_sizes_grow(cli):
    rows = cli(f"perf gemm {QUICK} --size 8x4:16x32:128 --variant packed --json").json["rows"]
    assert [(r["m"], r["n"], r["k"]) for r in rows] == [(8, 4, 32), (8, 8, 64), (8, 16, 128)]
    done = cli(f"perf gemm {QUICK} --size 8x4:16x32:64")
    assert done.status == 2, done.err
    assert "have 2 and 3 steps" in done.said


def test_more_threads_than_cpus_puts_the_rows_in_doubt(cli):
    threads = len(os.sched_getaffinity(0)) + 1
    cli(f"perf {QUICK} --size 1000 --variant omp --threads {threads}")
    assert load("results.csv")[0].doubt.startswith("more threads than the")


def test_the_default_sizes_get_the_whole_analysis(cli):
    done = cli(f"perf gemm {QUICK} --variant packed")
    assert done.out.count("Operational intensity") == len(load("results.csv")) > 1
