"""`benchmark` and `profile` on a function of this process."""

import os
import platform
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl  # noqa: F401  (its import sets KMP_DUPLICATE_LIB_OK, as the manual says)
from pytest import approx

import objblas
from programs import LONG, needs_x86, working


def state_of_process():
    maps = "".join(x for x in Path("/proc/self/maps").read_text().splitlines() if " r-xp " in x)
    children = "".join(x.read_text() for x in Path("/proc/self/task").glob("*/children"))
    handlers = [signal.getsignal(x) for x in (signal.SIGTRAP, signal.SIGSEGV, signal.SIGURG)]
    ours = [name for name in ("sampler.so", "counter.so", "finder.so", "files.so") if name in maps]
    return dict(os.environ), children, handlers, ours, sys.gettrace()


@needs_x86
@pytest.mark.parametrize(("dtype", "name"), [(np.float64, "fp64"), (np.float32, "fp32")])
@pytest.mark.thorough
def test_a_product_has_its_flops_and_its_precision(dtype, name):
    a, before = np.ones((400, 400), dtype), state_of_process()
    row = objblas.benchmark(lambda: a @ a, threads=2)
    assert row.flops == approx(2 * 400**3, rel=0.02)
    assert (row.dtype, getattr(row, f"flops_{name}")) == (name, approx(row.flops, rel=1e-4))
    assert state_of_process() == before


@needs_x86
@pytest.mark.thorough
def test_temporaries_are_counted_in_the_warm_state():
    x, small = np.ones(2_000_000), np.ones(500)
    row = objblas.benchmark(lambda: (x + x) * (x - 1))
    assert row.flops == approx(3 * x.size, rel=1e-4)
    # Two fresh arrays cost a read and a write each, and so does the product in place.
    assert row.bytes_l2 == approx(9 * x.nbytes, rel=0.15)
    assert "at DRAM" in repr(row) and "bound" not in repr(row)
    warm = objblas.benchmark(lambda: np.add(small, small, out=small).fill(1))
    assert (warm.flops, warm.threads) == (500, 1)
    assert warm.bytes < 100


@needs_x86
def test_a_kernel_too_brief_for_any_sample_is_still_counted():
    x, words = np.ones(64), [str(n) for n in range(20_000)]
    assert objblas.benchmark(lambda: (sorted(words, key=len), x * x)).flops == approx(64, abs=4)


@needs_x86
@pytest.mark.thorough
def test_what_is_given_stands():
    x = np.ones(10_000, np.float32)
    row = objblas.benchmark(lambda: x * x, flops=5)
    assert (row.flops, row.dtype, row.counts_source) == (5, "fp32", "simulated")
    assert row.bytes_l1 >= 2 * x.nbytes
    row = objblas.benchmark(lambda: x * x, bytes=7, dtype="torch.float64")
    assert (row.flops, row.bytes, row.bytes_l1, row.dtype) == (x.size, 7, None, "fp64")


@needs_x86
@pytest.mark.parametrize("layer", ["omp", "workqueue"])
@pytest.mark.thorough
def test_numbas_threads(layer):
    source = """
import numba, numpy as np, objblas
@numba.njit(parallel=True)
def smooth(u, v):
    for i in numba.prange(1, len(u) - 1):
        for j in range(1, len(u) - 1):
            v[i, j] = 0.25 * (u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1])
u, v = np.ones((2, 302, 302))
print(objblas.benchmark(lambda: smooth(u, v)).flops)
smooth(u, v)
"""
    environment = os.environ | {"NUMBA_THREADING_LAYER": layer}
    said = subprocess.check_output([sys.executable, "-c", source], env=environment, timeout=200)
    assert float(said) == approx(4 * 300**2, rel=1e-3)


@needs_x86
@pytest.mark.thorough
def test_our_own_pools_and_threads_that_a_call_starts():
    a, x = np.ones((300, 300)), np.ones(100_000)
    for variant in ("auto", "packed"):
        row = objblas.benchmark(lambda v=variant: objblas.gemm(a, a, variant=v, threads=2))
        assert row.flops == approx(2 * 300**3, rel=0.1)  # whole tiles, and alpha

    def in_threads():
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(np.square, [x] * 4))

    assert objblas.benchmark(in_threads).flops == approx(4 * x.size, rel=1e-3)


@needs_x86
@pytest.mark.thorough
def test_a_pool_that_starts_again_at_a_fork():
    from scipy.fft import fft

    x = np.ones((256, 512), complex)
    alone, shared = (objblas.benchmark(lambda n=n: fft(x, workers=n)).flops for n in (1, 2))
    assert shared == approx(alone, rel=0.01)
    assert 3 < alone / (x.size * 9) < 5


@needs_x86
@pytest.mark.parametrize("trouble", ["raises", "crashes", "waits", "is interrupted"])
@pytest.mark.thorough
def test_trouble_while_counting_leaves_the_process_as_it_was(trouble):
    home, before, threads = os.getpid(), state_of_process(), threading.active_count()

    def call():
        if "OBJBLAS_COUNTS" not in os.environ:
            return
        if trouble == "raises":
            raise KeyError("lost")
        if trouble != "waits":
            os.kill(
                *((os.getpid(), signal.SIGKILL) if trouble == "crashes" else (home, signal.SIGINT))
            )
        threading.Event().wait()

    words = {"raises": "KeyError: 'lost'", "crashes": "signal 9", "waits": "stopped working"}
    with pytest.raises(ValueError if trouble in words else KeyboardInterrupt) as caught:
        objblas.benchmark(call)
    if trouble in words:
        assert words[trouble] in str(caught.value) and "Pass `flops` and `bytes`" in str(
            caught.value
        )
    assert (state_of_process(), threading.active_count()) == (before, threads)


def test_on_arm_the_error_says_what_to_pass(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    with pytest.raises(ValueError, match=r"only on x86-64\. Pass `flops` and `bytes`"):
        objblas.benchmark(lambda: None)


@needs_x86
@pytest.mark.thorough
def test_a_profile_of_a_function_has_the_figures_of_one_call():
    a = np.ones((300, 300))

    def products():
        return a @ a @ a

    def sums():
        return [a + a for _ in range(30)]

    found = objblas.profile(lambda: (products(), sums()), threads=1)
    rows = {row.kernel.rpartition(".")[2]: row for row in found.python}
    assert rows["products"].flops == approx(4 * 300**3, rel=0.02)
    assert rows["sums"].flops == approx(30 * 300**2, rel=1e-3)
    assert rows["products"].seconds < 0.1
    assert found.loops and found.rows[0].gflops is not None
    assert "return a @ a @ a" in repr(found)


def test_a_profile_of_a_command():
    program = working("work(LONG); return count > 1")
    for command in (program, [Path(program).resolve()], Path(program)):
        found = objblas.profile(command)
        assert (found.rows[0].kernel, found.rows[0].flops, found.python) == ("work", 2 * LONG, [])
    with pytest.raises(ChildProcessError, match="exited with status 1"):
        objblas.profile(f"{program} 'one word'")
    with pytest.raises(TypeError, match="lambda"):
        objblas.profile(np.ones(3))
    with pytest.raises(ValueError, match="empty"):
        objblas.profile("")
