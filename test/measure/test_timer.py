from itertools import groupby

import numpy as np
import pytest

import objblas
from objblas.measure.timer import Task, Timer, Timing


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
    timing = Timing((1, 2, 4, 6, 100))
    assert (timing.median, timing.spread, timing.best, Timing((1,)).spread) == (4, 1, 1, None)


def test_benchmark_returns_a_row_to_print_save_and_plot():
    a = np.ones((200, 200))
    flops, moved = objblas.model.gemm_counts(200, 200, 200)
    row = objblas.benchmark(lambda: a @ a, flops=flops, bytes=moved, name="mine", threads=1)
    assert (row.kernel, row.threads, row.oi) == ("mine", 1, pytest.approx(200 / 12))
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
    for bad in ({"flops": -1}, {"bytes": 0}, {"bytes": np.nan}, {"dtype": "bf16"}):
        with pytest.raises(ValueError, match=next(iter(bad))):
            objblas.benchmark(print, **{"flops": 1, "bytes": 1, **bad})
