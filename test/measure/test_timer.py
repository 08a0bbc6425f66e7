from itertools import groupby

import numpy as np
import pytest

import objblas
from objblas.measure.host import describe_host
from objblas.measure.problems import AxpyProblem, GemmProblem, copy_bytes
from objblas.measure.runner import WrongAnswerError, run_cases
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


@pytest.mark.parametrize(
    "problem", [AxpyProblem(70_000, "fp32", 2), GemmProblem((40, 50, 900), "fp32", 2)]
)
@pytest.mark.parametrize("fault", [1e-1, np.nan])
def test_one_wrong_element_withholds_the_rate(problem, fault):
    right = problem.case("auto").task.run

    def wrong(calls):
        right(calls)
        problem.operands.arrays[-1][0].flat[-1] += fault

    with pytest.raises(WrongAnswerError):
        run_cases([problem.case_for(wrong)], Timer(), 1, describe_host())


def test_cold_calls_walk_through_the_copies():
    problem = AxpyProblem(5, "fp64", 1, copies=4, cold=True)
    x, y = problem.operands.arrays
    x[...], y[...] = 4, 0
    problem.case("auto").task.run(3)
    problem.case("simd").task.run(2)
    assert y[:, 0].tolist() == [6, 3, 3, 3]


def test_a_copy_is_counted_as_it_is_laid_out():
    problems = {(5,): AxpyProblem(5, "fp64", 1, 2), (2, 3, 5): GemmProblem((2, 3, 5), "fp64", 1, 2)}
    for shape, problem in problems.items():
        assert copy_bytes(shape, "fp64") == sum(x.strides[0] for x in problem.operands.arrays)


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
