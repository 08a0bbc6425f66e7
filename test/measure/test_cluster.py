import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import objblas
from measurements import rated
from objblas.host.mpi import share_cpus
from objblas.host.topology import usable_cpus
from objblas.report.text.cluster import cluster_text
from objblas.results.totals import by_node, total
from programs import needs

OBJBLAS = [sys.executable, "-m", "objblas"]
WITH_FEW_SAMPLES = [
    sys.executable,
    "-c",
    "import objblas.measure.roofs.probing as p; p._SAMPLES = 2; import objblas.__main__",
]
PERF = "perf --mpi --size 20000 --reps 3 --bandwidth 50 --peak 100 --variant omp blas".split()  # noqa: SIM905


def mpiexec(*command):
    needs("mpi4py", find_spec("mpi4py") is not None)
    launcher = needs(Path(sys.executable).with_name("mpiexec"))
    return subprocess.run(
        [launcher, *map(str, command)], capture_output=True, text=True, timeout=240
    )


@pytest.mark.thorough
def test_two_ranks_write_one_file():
    done = mpiexec("-n", 2, *OBJBLAS, *PERF)
    assert done.returncode == 0, done.stderr
    rows = objblas.load("results.csv")
    assert [(row.rank, row.variant) for row in rows] == [
        (0, "omp"),
        (0, "blas"),
        (1, "omp"),
        (1, "blas"),
    ]
    assert len({row.run_id for row in rows}) == 1
    assert rows[0].threads + rows[2].threads <= max(2, len(usable_cpus()))
    assert done.stdout.count("Total, 1 node") == 2


@pytest.mark.thorough
def test_ranks_that_take_unlike_numbers_of_samples_do_not_hang():
    done = mpiexec("-n", 1, *OBJBLAS, *PERF, ":", "-n", 1, *OBJBLAS, *PERF, "--reps", 9)
    assert done.returncode == 0, done.stderr
    assert [row.reps for row in objblas.load("results.csv")] == [3, 3, 9, 9]


@pytest.mark.parametrize(
    ("more", "words"),
    [(["--blas", "missing.so"], "rank 1: error: cannot load"), (["--size", "0"], "rank 1: error")],
)
def test_a_failing_rank_ends_the_job_with_its_message(more, words):
    done = mpiexec("-n", 1, *OBJBLAS, *PERF, ":", "-n", 1, *OBJBLAS, *PERF, *more)
    assert done.returncode != 0
    assert words in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.thorough
def test_more_ranks_than_cpus_warns():
    done = mpiexec("-n", 2, "taskset", "-c", min(usable_cpus()), *OBJBLAS, *PERF)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("outnumber") == 1


@pytest.mark.quiet
def test_machine_on_two_ranks(cli):
    done = mpiexec("-n", 2, *WITH_FEW_SAMPLES, "machine", "--mpi", "--output", "roofs.json")
    assert "DRAM update" in done.stdout, done.stderr
    assert {roof["rank"] for roof in json.loads(Path("roofs.json").read_text())["roofs"]} == {0, 1}
    assert cli("presets roofs.json").status == 0


def test_cpus_are_divided_by_core_and_bindings_kept():
    eight = frozenset(range(8))
    assert share_cpus([eight] * 2, lambda cpu: cpu % 4) == [{0, 4, 1, 5}, {2, 6, 3, 7}]
    assert share_cpus([frozenset({3}), frozenset({0, 1})], int) == [{3}, {0, 1}]
    assert share_cpus([frozenset({0, 1}), frozenset({1, 2, 3})], int) == [{0, 1}, {2, 3}]
    assert share_cpus([frozenset({0, 1})] * 3, int) == [{0}, {0}, {1}]


def test_the_summary_of_ten_thousand_ranks():
    def rank(number):
        slow = number // 8 in (17, 900)
        work = {"flops": 2e9, "bytes": 8e9 if number % 2 else 24e9, "seconds": 2 if slow else 1}
        return rated(kernel="axpy", rank=number, host=f"n{number // 8}", threads=4, **work)

    rows = [rank(number) for number in range(10_000)]
    overall = total("all", rows)
    assert overall.ranks == 10_000
    assert overall.gflops == 20_000 - 16
    assert overall.oi == 2 / 16
    assert [(node.name, node.gflops, pace) for node, pace in by_node(rows)[:3]] == [
        ("n17", 8, 0.5),
        ("n900", 8, 0.5),
        ("n0", 16, 1),
    ]
    text = cluster_text(rows)
    assert text.endswith("n17, n900")
    assert len(text.splitlines()) < 25
    assert max(map(len, text.splitlines())) <= 80
