"""The wheel as its user has it: in a new environment outside the checkout, with no compiler."""

import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest

from objblas.profiler.record.valgrind import find_valgrind

pytestmark = pytest.mark.wheel
ROOT = Path(__file__).parents[2]
CPUS = len(os.sched_getaffinity(0))
USERS_LIBRARY = """
#define _GNU_SOURCE
#include <omp.h>
#include <sched.h>
/* How many CPUs a team of this runtime may run on. */
int reach(void) {
    cpu_set_t all;
    CPU_ZERO(&all);
    #pragma omp parallel
    {
        cpu_set_t own;
        sched_getaffinity(0, sizeof own, &own);
        #pragma omp critical
        CPU_OR(&all, &all, &own);
    }
    return CPU_COUNT(&all);
}
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a command with nothing on the path but the new environment."""
    [wheel], home = ROOT.glob("dist/*manylinux*.whl"), tmp_path_factory.mktemp("user")
    subprocess.run([sys.executable, "-m", "venv", home], check=True)
    subprocess.run(
        [home / "bin/pip", "install", "--quiet", "--only-binary=:all:", wheel], check=True
    )
    bare = {"PATH": str(home / "bin"), "HOME": str(home)}
    if platform.machine() != "x86_64":
        bare["OBJBLAS_VALGRIND"] = find_valgrind().path

    def command(*words, answers=None, **settings):
        done = subprocess.run(
            words, env=bare | settings, input=answers, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return command


def compiled(compiler, *arguments):
    subprocess.run([*compiler.split(), "-O2", "-g", *arguments], check=True)


def test_the_main_job(run):
    said = run("python", "-m", "objblas.perf", answers="89.6\n844\n100000\n50\n")
    assert "OpenMP SIMD" in said
    run("objblas", "perf", "gemm", "--size", "64:128", "--plot", "gemm.png")
    rows = json.loads(run("objblas", "report", "results.csv", "--json"))["rows"]
    assert {"omp", "blas", "packed"} <= {row["variant"] for row in rows if row["gflops"] > 0}
    assert Path("gemm.png").stat().st_size


def test_profile(run):
    compiled(os.environ.get("FC", "gfortran"), ROOT / "examples/solver.f90", "-o", "solver")
    said = run("objblas", "profile", "--json", "--page", "solver.html", "--", "./solver")
    hottest = json.loads(said)["loops"][0]
    assert hottest["kernel"] == "react"
    assert hottest["flops"] > 0


def test_the_kernels_use_no_compilers_library_of_the_system(run):
    code = "import numpy, objblas; objblas.gemm(numpy.eye(9), numpy.eye(9))"
    maps = run("python", "-c", f"{code}; print(open('/proc/self/maps').read())")
    libraries = set(re.findall(r"/\S*/lib(?:gomp|gfortran|quadmath)\S*", maps))
    assert any("objblas.libs/libgomp" in path for path in libraries)
    assert [path for path in libraries if ".libs/" not in path] == []


@pytest.mark.parametrize("binding", [{}, {"OMP_PROC_BIND": "close", "OMP_PLACES": "threads"}])
@pytest.mark.parametrize("order", ["ours(); theirs()", "theirs(); ours()"])
def test_its_libgomp_lives_beside_the_users(run, order, binding):
    Path("own.c").write_text(USERS_LIBRARY)
    compiled(os.environ.get("CC", "gcc"), "-fopenmp", "-shared", "-fPIC", "own.c", "-o", "own.so")
    code = f"""
import ctypes, os, re, numpy, objblas
def ours():
    a = numpy.ones((200, 200))
    assert (objblas.gemm(a, a, variant="tiled", threads={CPUS}) == 200).all()
def theirs():
    return ctypes.CDLL("./own.so").reach()
{order}
ours()
runtimes = set(re.findall(r"/\\S*/libgomp\\S*", open("/proc/self/maps").read()))
places = [ctypes.CDLL(path).omp_get_num_places() for path in runtimes]
print(len(runtimes), theirs(), *places)
"""
    places = CPUS * bool(binding)
    found = run("python", "-c", code, OMP_NUM_THREADS=str(CPUS), **binding)
    assert list(map(int, found.split())) == [2, CPUS, places, places]


def test_binding_holds_while_it_measures_and_no_longer(run):
    code = """
import os, objblas
seen = set()
look = lambda step, done: done < 1 and seen.add(len(os.sched_getaffinity(0)))
objblas.sweep(size=1000, variant="omp", peak=100, bandwidth=10, progress=look)
print(*seen, len(os.sched_getaffinity(0)))
"""
    found = run("python", "-c", code, OMP_PROC_BIND="close", OMP_PLACES="threads")
    assert found.split() == ["1", str(CPUS)]
