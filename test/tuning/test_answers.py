"""What counts as the same answer."""

import io

import numpy as np
import pytest

from objblas.experiments.tuning.answers import Expected


def expecting(*outputs, tolerance=1e-6):
    expected = Expected("it", tolerance)
    for output in outputs:
        expected.learn(output.encode() if isinstance(output, str) else output, 0.5)
    return expected


@pytest.mark.parametrize(
    ("baselines", "trial"),
    [
        (["sum = 1.0000000"], "sum =  1.0000004"),
        (["E 0.12345D+03"], "E 0.12346D+03"),
        (["x 5 in 0.21", "x 5 in 0.27"], "x 5 in 0.02"),
        (["Elapsed time: 0.2\nx 5"], "Elapsed time: 0.1\nx 5"),
        (["took 200 ms for x 5"], "took 90 ms for x 5"),
        (["Num threads: 2\n12.5 GFLOPS\nx 5"], "Num threads: 1\n30.1 GFLOPS\nx 5"),
        (["at 12:01:59 x 5"], "at 12:02:00 x 5"),
        (["on Monday\nx 5", "on Tuesday\nx 5"], "on Friday\nx 5"),
        (["a 1\nb 2"], "b 2\r\na 1\r\n"),
        (["sum 1.00001", "sum 1.00003"], "sum 1.00009"),
        (["x nan 1.5"], "x NaN 1.50"),
        (["OMP_NUM_THREADS is not set\nx 5"], "x 5"),
        (["using 1 OpenMP thread(s)\nx 5"], "using 2 OpenMP thread(s)\nx 5"),
        (["on 1 procs x 5"], "on 2 procs x 5"),
        (["Using 1 MPI thread\nx 5"], "Using 2 MPI threads\nx 5"),
        (["1 % of the run time went here\nx 5"], "2 % of the run time went here\nx 5"),
        (["99.9% CPU use\nx 5"], "198.2% CPU use\nx 5"),
        (["Peak memory = 3.222 Mbytes\nx 5"], "Peak memory = 3.597 Mbytes\nx 5"),
        (["Output | 0.00027 | 0.05", "Output | 0.00029 | 0.05"], "Output | 0.00025 | 0.04"),
    ],
)
def test_the_same(baselines, trial):
    assert expecting(*baselines).difference(trial.encode()) is None


@pytest.mark.parametrize(
    ("baselines", "trial", "words"),
    [
        (["sum = 1.0000000"], "sum = 1.0000200", "1.0000200 for 1.0000000"),
        (["count 10000000"], "count 10000001", "10000001"),
        (["ratio 0.2"], "ratio 0.1", "0.1"),
        (["x 1.5"], "x nan", "nan"),
        (["x 1.5"], "x -1.5", "-1.5"),
        (["x 1e-20"], "x 2e-20", "2e-20"),
        (["x 5 in 0.21", "x 5 in 0.27"], "x 6 in 0.02", "6 for 5"),
        (["time 0.3 energy 7.25"], "time 0.1 energy 9.25", "9.25"),
        (["simulated time: 3600"], "simulated time: 1800", "1800"),
        (["sum 1.00001", "sum 1.00003"], "sum 1.5", "1.5"),
        (["10 0.21 0.05", "10 0.27 0.05"], "10 0.02 0.04", "0.04 for 0.05"),
        (["cg 0.21 error 0.05", "cg 0.27 error 0.05"], "cg 0.02 error 0.04", "0.04 for 0.05"),
        (["cg 0.21 1.5e-9", "cg 0.27 1.5e-9"], "cg 0.02 1.5e-3", "1.5e-3"),
        (["cg 0.21 17", "cg 0.27 17"], "cg 0.02 18", "18 for 17"),
        (["memory test: 0 errors"], "memory test: 3 errors", "3 for 0"),
        (["PASSED"], "FAILED", "lacks"),
        (["x 1\nx 2"], "x 1", "lacks"),
        (["x 1"], "x 1\ndid not converge", "new line"),
        (["x 1"], "", "lacks"),
        ([b"\0\1"], "\0\2", "other bytes"),
    ],
)
def test_not_the_same(baselines, trial, words):
    assert words in expecting(*baselines).difference(trial.encode())


def test_no_tolerance_means_none():
    assert expecting("x 1.234567", tolerance=0).difference(b"x 1.234568")


def test_arrays_have_the_tolerance_too():
    def saved(array):
        np.save(file := io.BytesIO(), array)
        return file.getvalue()

    x = np.linspace(-1, 1, 9)
    assert expecting(saved(x)).difference(saved(x + 1e-9)) is None
    assert "other numbers" in expecting(saved(x)).difference(saved(x + 1e-4))


@pytest.mark.parametrize(
    ("baselines", "coverage"),
    [([""], (0, 0)), (["took 0.2 s"], (0, 1)), (["ok\n1 2 0.3", "ok\n1 2 0.4"], (3, 1))],
)
def test_it_knows_how_much_it_compares(baselines, coverage):
    assert expecting(*baselines).coverage() == coverage
