"""The kernels beside threads, forks and other libraries."""

import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from objblas import axpy, gemm
from objblas.host.limits import default_threads
from objblas.host.topology import usable_cpus
from objblas.kernels.blas import Blas, load_blas
from objblas.kernels.extension import Isa, library


@pytest.fixture(autouse=True)
def spinning_blas(monkeypatch):
    """`make test` sends OpenBLAS's idle threads to sleep, but users' threads spin."""
    monkeypatch.delenv("OPENBLAS_THREAD_TIMEOUT", raising=False)


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_several_python_threads():
    def work(index):
        a, y = np.full((150, 150), float(index)), np.zeros(60_000)
        axpy(index, np.ones_like(y), y, variant=("auto", "schedule", "blas")[index % 3])
        c = gemm(a, a, variant=("auto", "tiled", "blas")[index % 3], threads=1 + index % 2)
        return (c == 150 * index**2).all() and (y == index).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(48)))


@pytest.mark.parametrize("variant", ["auto", "tiled"])
def test_the_gil_is_released(variant):
    a, c = np.ones((900, 900)), np.zeros((900, 900))
    worker = threading.Thread(
        target=gemm, args=(a, a, c), kwargs={"variant": variant, "threads": 1}
    )
    seen_unfinished = False
    worker.start()
    while worker.is_alive():
        first, last = c[0, 0], c[-1, -1]
        seen_unfinished |= first != 0 and last != 900
    assert seen_unfinished


def test_a_forked_child_can_run_kernels():
    code = """
import os, numpy as np, objblas
a = np.ones((300, 300))
run = lambda: all(objblas.gemm(a, a, variant=v, threads=2)[0, 0] == 300 for v in ("auto", "blas"))
run()
if os.fork() == 0:
    os._exit(7 * run())
print(os.waitstatus_to_exitcode(os.wait()[1]), run())
"""
    assert python(code) == "7 True"


def test_the_pool_sleeps_when_idle_and_wakes_for_teams_of_any_size():
    code = """
import time, numpy as np, objblas
x, y = np.ones(400_000), np.zeros(400_000)
for call in range(3000):
    objblas.axpy(1.0, x, y, threads=2 + call % 7)
    if call % 100 == 0:
        time.sleep(0.004)
time.sleep(0.2)
before = time.process_time()
time.sleep(0.2)
print((y == 3000).all(), time.process_time() - before < 0.02)
"""
    assert python(code, OPENBLAS_NUM_THREADS="1") == "True True"


@pytest.mark.parametrize(("setting", "threads"), [("OMP_THREAD_LIMIT", "1"), ("UNRELATED", "3")])
def test_auto_obeys_openmp_settings(setting, threads):
    code = """
import os, numpy as np, objblas
objblas.gemm(np.ones((300, 300)), np.ones((300, 300)), threads=3)
print(len(os.listdir("/proc/self/task")))
"""
    assert python(code, OPENBLAS_NUM_THREADS="1", **{setting: "1"}) == threads


def test_binding_does_not_starve_the_blas():
    code = """
from objblas.kernels.blas import load_blas
from objblas.host.limits import allowed_threads
from objblas.host.topology import usable_cpus
print(len(usable_cpus()), load_blas().pool.get_num_threads())
"""
    bound = python(code, OMP_PROC_BIND="true")
    assert bound == python(code)
    assert int(bound.split()[0]) == len(usable_cpus())


def test_importing_loads_nothing_heavy():
    code = """
import sys, objblas, objblas.cli.main, objblas.cli.model, objblas.cli.perf, objblas.cli.tcec
print(list({"numpy", "scipy", "matplotlib", "objblas.kernels._extension"} & set(sys.modules)))
"""
    assert python(code) == "[]"


def test_auto_loads_no_blas_and_keeps_subnormals():
    code = """
import sys, numpy as np, objblas
tiny = np.full((9, 9), 5e-324)
print(objblas.gemm(tiny, np.eye(9))[0, 0], "scipy" in sys.modules)
"""
    assert python(code) == "5e-324 False"


def test_workspace_is_no_copy_of_an_operand():
    code = """
import resource, numpy as np, objblas
a, b, c = np.ones((4000, 8000))[:, ::2], np.ones((4000, 100)), np.ones((4000, 100))
objblas.gemm(b.T, b, threads=2)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
objblas.gemm(a, b, c, threads=2)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""
    assert int(python(code)) < 40_000  # kB; a copy of A would be 128,000


def test_a_site_blas_is_found_with_its_pool():
    scipy = load_blas()
    site = load_blas(scipy.pool.filepath)
    assert site.name == scipy.name
    before = site.pool.get_num_threads()
    with site.limited(1) as taken:
        assert taken == 1
    assert site.pool.get_num_threads() == before


@pytest.mark.parametrize(("path", "words"), [("libm.so.6", "not a BLAS"), ("no.so", "cannot load")])
def test_what_is_no_blas_is_refused(path, words):
    with pytest.raises(ValueError, match=words):
        load_blas(path)


@pytest.mark.parametrize("another_copy", [False, True])
@pytest.mark.parametrize("objblas_first", [False, True])
def test_an_openmp_library_that_bound_first_hides_no_cpu(another_copy, objblas_first):
    library()
    runtime = re.search(r"/.*/libgomp.*", Path("/proc/self/maps").read_text())[0]
    if another_copy:  # as wheels carry it, under a name of their own
        renamed = Path(runtime).read_bytes().replace(b"libgomp.so.1\0", b"libgomp-x.so\0")
        runtime = Path("libgomp-x.so").resolve()
        runtime.write_bytes(renamed)
    code = f"""
import ctypes, os
{"import objblas.host.topology" * objblas_first}
ctypes.CDLL("{runtime}")
pinned = len(os.sched_getaffinity(0))
from objblas.kernels.extension import library, team_size
from objblas.kernels.request import thread_count
team_size(thread_count(None))
reached = set().union(*(os.sched_getaffinity(int(t)) for t in os.listdir("/proc/self/task")))
places = ctypes.CDLL(library().__file__).omp_get_num_places()
print(pinned, thread_count(None), places, len(reached))
"""
    settings = {"OMP_PROC_BIND": "close", "OMP_PLACES": "threads", "OPENBLAS_NUM_THREADS": "1"}
    threads, cpus = default_threads(), len(usable_cpus())
    assert python(code, **settings) == f"1 {threads} {cpus} {min(threads, cpus)}"


def test_a_fork_while_another_thread_is_in_the_blas():
    code = """
import os, threading, numpy as np, objblas
a, stop = np.ones((400, 400)), threading.Event()
def work():
    while not stop.wait(1e-4):
        objblas.gemm(a, a, variant="blas", threads=2)
objblas.gemm(a, a, variant="blas", threads=2)
threading.Thread(target=work).start()
for _ in range(20):
    if os.fork() == 0:
        os._exit(int(objblas.gemm(a, a, variant="blas", threads=2)[0, 0] == 400))
    print(os.waitstatus_to_exitcode(os.wait()[1]), end="", flush=True)
stop.set()
"""
    assert python(code) == "1" * 20


@pytest.mark.parametrize(
    ("kernels", "ours", "unfair"),
    [
        ("Haswell", "avx512", True),
        ("Haswell", "avx2", False),
        ("Sandybridge", "avx2", True),
        ("SkylakeX", "avx2", False),
        ("generic", "neon", True),
        ("neoversen1", "neon", False),
        (None, "avx512", False),
    ],
)
def test_which_kernel_sets_are_a_handicap(kernels, ours, unfair):
    blas = Blas("a BLAS", (), SimpleNamespace(internal_api="blis", architecture=kernels))
    isa = Isa(0, ours, {"avx512": 64, "avx2": 32, "neon": 16}[ours], 0, 0, True)
    assert bool(blas.handicap(isa)) == unfair


def test_a_fork_during_another_threads_first_use():
    code = """
import os, signal, threading, time, numpy, objblas
def use():
    return objblas.gemm(numpy.ones((200, 200)), numpy.ones((200, 200)), variant="blas")[0, 0]
threading.Thread(target=use).start()
for _ in range(30):
    time.sleep(0.002)
    if not (child := os.fork()):
        signal.alarm(30)
        os._exit(int(use() != 200))
    assert os.waitpid(child, 0)[1] == 0
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


@pytest.mark.skipif(len(usable_cpus()) < 2, reason="needs two CPUs")
@pytest.mark.parametrize("order", [1, -1])
def test_the_pool_is_bound_as_openmp_would_be(order):
    code = """
import os, numpy as np, objblas
from objblas.kernels.extension import library
from objblas.kernels.request import is_pooled
a = np.ones((300, 300))
for _ in range(2):
    objblas.gemm(a, a, threads=2)
    threads = sorted(map(int, os.listdir("/proc/self/task")))
    print(is_pooled("auto"), sorted({tuple(os.sched_getaffinity(t)) for t in threads[1:]}))
    library().release_threads()
"""
    first, second = sorted(usable_cpus())[:2][::order]
    places = {"OMP_PROC_BIND": "close", "OMP_PLACES": f"{{{first}}},{{{second}}}"}
    assert (
        python(code, OPENBLAS_NUM_THREADS="1", **places).splitlines() == [f"True [({second},)]"] * 2
    )
