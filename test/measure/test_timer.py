import sys
import time
from functools import partial
from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pytest

import objblas
from objblas.host.topology import usable_cpus
from objblas.kernels.request import thread_count
from objblas.measure.timer import Task, TimedSamples, Timer

pytestmark = pytest.mark.quiet


class FakeClock:
    def __init__(self):
        self.now, self.log = 0.0, []

    def task(self, name, seconds, pool="openmp", first=0.0):
        costs = [first]

        def run(calls):
            self.now += calls * seconds + (costs.pop() if costs else 0)
            self.log.append((name, calls))

        return Task(run, pool)

    def timer(self):
        return Timer(clock=lambda: self.now, settle=lambda: self.log.append(("settle", 0)))


@pytest.mark.parametrize("seconds", [3e-9, 1e-5, 0.01, 5])
def test_batches_suit_the_clock_and_ignore_a_slow_first_call(seconds):
    clock = FakeClock()
    [timing] = clock.timer().measure([clock.task("a", seconds, first=2.0)], 7)
    assert timing.samples == pytest.approx([seconds] * 7)
    assert 0.004 <= clock.log[-1][1] * seconds <= max(0.01, seconds)


def test_tasks_alternate_and_pools_are_kept_apart():
    clock = FakeClock()
    tasks = [clock.task("blas", 1e-3, "blas"), clock.task("a", 1e-3), clock.task("b", 1e-3)]
    assert [len(timing.samples) for timing in clock.timer().measure(tasks, 13)] == [13] * 3
    turns = [name for name, _ in groupby(name for name, _ in clock.log)]
    assert turns[:9] == ["settle", "blas", "settle", "a", "b", "a", "settle", "blas", "settle"]


def test_median_and_spread():
    timing = TimedSamples((1, 2, 4, 6, 100))
    assert timing.median == 4
    assert timing.spread == 1
    assert timing.best == 1
    assert TimedSamples((1,)).spread is None


def test_benchmark_returns_a_row_to_print_save_and_plot():
    a = np.ones((200, 200))
    flops, moved = objblas.model.gemm_counts(200, 200, 200)
    row = objblas.benchmark(lambda: a @ a, flops=flops, bytes=moved, name="mine", threads=1)
    assert row.kernel == "mine"
    assert row.threads == 1
    assert row.oi == pytest.approx(200 / 12)
    assert row.gflops == pytest.approx(flops / row.seconds / 1e9)
    assert f"{row.bound} bound" in str(row)
    objblas.save(row, "mine.csv")
    assert objblas.load("mine.csv") == [row]
    assert objblas.plot(row)._repr_png_().startswith(b"\x89PNG")


def test_benchmark_passes_exceptions_through_and_checks_its_arguments():
    with pytest.raises(ZeroDivisionError):
        objblas.benchmark(lambda: 1 / 0, flops=1, bytes=1)
    with pytest.raises(TypeError, match="fn"):
        objblas.benchmark(3, flops=1, bytes=1)
    for bad in ({"flops": -1}, {"bytes": 0}, {"bytes": np.nan}, {"dtype": "fp8"}):
        with pytest.raises(ValueError, match=next(iter(bad))):
            objblas.benchmark(print, **{"flops": 1, "bytes": 1, **bad})


def test_a_guessed_level_is_printed_as_a_guess():
    x = np.ones(8)
    guessed, known = (
        objblas.benchmark(x.sum, flops=8, bytes=1e12, threads=1, working_set=size)
        for size in (None, 64)
    )
    assert guessed.level == "DRAM"
    assert known.level == "L1"
    assert known.working_set == 64
    assert "on the guess that DRAM" in str(guessed)
    assert "guess" not in str(known)


def test_a_copy_is_memory_bound_and_the_schedule_is_recorded(monkeypatch):
    monkeypatch.setenv("OMP_SCHEDULE", "Guided, 4")
    row = objblas.benchmark(np.ones(999).copy, flops=0, bytes=16e3, threads=1)
    assert row.bound == "memory"
    assert row.level_bound == "L1"
    assert row.schedule == "guided,4"
    assert row.percent_of_roofline == pytest.approx(100 * row.gbs / row.bandwidth_gbs)


def test_threads_limits_our_own_kernels_and_other_pools(monkeypatch):
    numba = SimpleNamespace(teams=[7], get_num_threads=lambda: numba.teams[-1])
    numba.set_num_threads = numba.teams.append
    monkeypatch.setitem(sys.modules, "numba", numba)
    a, usual = np.ones((200, 200)), thread_count(None)
    objblas.gemm(a, a)
    teams = []
    row = objblas.benchmark(
        lambda: (objblas.gemm(a, a), teams.append(thread_count(None))), flops=1, bytes=1, threads=1
    )
    assert row.threads == 1
    assert set(teams[1:]) == {1}
    assert thread_count(None) == usual
    assert numba.teams == [7, 1, 7]


@pytest.mark.skipif(len(usable_cpus()) < 2, reason="needs two CPUs")
def test_threads_that_cannot_be_limited_are_seen_in_the_cpu_time(monkeypatch, caplog):
    twice = partial(Timer, cpu_clock=lambda: 1.9 * time.perf_counter())
    monkeypatch.setattr("objblas.measure.session.Timer", twice)
    row = objblas.benchmark(np.ones(99).sum, flops=99, bytes=792, threads=1)
    assert row.threads == 2
    assert row.threads_asked == 1
    assert "roofs of 2 threads" in caplog.text
