"""The owner of each iteration proves which schedule ran."""

import math
from itertools import groupby

import numpy as np
import pytest

from objblas.experiments.schedules.settings import recommendations
from objblas.experiments.schedules.workloads import Trial, _prepare, imbalance
from objblas.kernels.axpy import KERNEL
from objblas.kernels.description import KernelInput
from objblas.kernels.schedule import parse_schedule
from objblas.measure.ranking import median_interval, places
from objblas.report.charts.schedules import program_panel
from objblas.report.text.schedules import recommendations_text
from objblas.results.row import Row

pytestmark = pytest.mark.quiet


def traced(text, workload="uniform", threads=3):
    shape = {"m": 640, "n": 640, "k": 64} if workload == "gemm" else {"n": 4_000_000}
    cases, [loop], iterations = _prepare(
        Trial(workload, KernelInput(shape), "fp32", threads, [parse_schedule(text)], 1)
    )
    assert cases[0].check()[1] <= cases[0].tolerance
    while True:
        events = loop.trace(iterations)
        assert (events[:, 2] >= events[:, 1]).all()
        yield events


def batch_bounds(workload, n):
    return KERNEL.workloads[workload].bounds({"n": n})


def handovers(events):
    return set(np.flatnonzero(np.diff(events[:, 0])) + 1)


@pytest.mark.parametrize("workload", ["triangular", "gemm"])
@pytest.mark.parametrize("chunk", [1, 7])
def test_static_deals_chunks_in_rotation(workload, chunk):
    owners = next(traced(f"static,{chunk}", workload))[:, 0]
    assert (owners == np.arange(len(owners)) // chunk % 3).all()


@pytest.mark.parametrize("text", ["static", "auto"])
def test_plain_static_gives_each_thread_one_block(text):
    blocks = [(owner, len(list(run))) for owner, run in groupby(next(traced(text))[:, 0])]
    assert blocks == [(0, 342), (1, 341), (2, 341)]


@pytest.mark.parametrize("workload", ["random", "gemm"])
@pytest.mark.parametrize("modifier", ["", "monotonic:", "nonmonotonic:"])
def test_dynamic_hands_over_at_chunk_ends_and_not_in_rotation(workload, modifier):
    for _, events in zip(range(2000), traced(f"{modifier}dynamic,7", workload)):
        assert all(index % 7 == 0 for index in handovers(events))
        if len(handovers(events)) > 3 and (events[:, 0] != np.arange(len(events)) // 7 % 3).any():
            break
    else:
        pytest.fail("the threads never shared the loop dynamically")
    for thread in range(3) if modifier == "monotonic:" else ():
        assert (np.diff(events[events[:, 0] == thread, 1]) >= 0).all()


def test_guided_hands_over_shrinking_chunks():
    ends, done = set(), 0
    while done < 1024:
        done += max(5, math.ceil((1024 - done) / 3))
        ends.add(done)
    assert len(ends) == parse_schedule("guided,5").chunks(1024, 3)
    for _, events in zip(range(2000), traced("guided,5")):
        assert handovers(events) <= ends
        if handovers(events) - {342}:
            return
    pytest.fail("the threads never shared the loop")


def test_workloads_have_their_shapes():
    uniform, growing, heavy = (
        np.diff(batch_bounds(w, 10**6)) for w in ("uniform", "triangular", "random")
    )
    assert uniform.sum() == growing.sum() == heavy.sum() == 10**6
    assert np.ptp(uniform) <= 1
    assert growing[512:].sum() == pytest.approx(0.75e6, rel=0.01)
    assert heavy.max() > 50 * np.median(heavy)
    assert np.array_equal(heavy, np.diff(batch_bounds("random", 10**6)))


def test_imbalance_counts_idle_threads():
    events = np.array([[0, 0, 3.0], [1, 0, 1]])
    assert imbalance(events, 2) == 1.5
    assert imbalance(events, 4) == 3


def test_the_median_interval_is_the_textbook_one():
    assert median_interval(range(1, 21)) == (6, 15)
    assert median_interval(range(5)) == (-math.inf, math.inf)


def test_a_tie_is_a_tie_even_under_drift():
    chance = np.random.default_rng(0)
    drift = chance.uniform(1, 2, 21)
    times = [list(drift * speed * chance.normal(1, 0.03, 21)) for speed in (1.3, 1, 1, 1.3, 2)]
    assert places(times) == [3, 1, 1, 3, 5]
    assert places([[1, 1, 1], [9, 9, 9]]) == [1, 1]  # too few samples to tell


def test_equals_are_seldom_ranked_apart_even_just_behind_a_leader():
    chance, speeds = np.random.default_rng(1), np.array([1.02, 1, 1.04, 1.3, 2, 1.02, 1.02])
    apart = 0
    for _ in range(500):
        *times, twin = (speeds[:, None] * chance.lognormal(0, 0.02, (7, 21))).tolist()
        found = places(times, twin)
        apart += found[0] != found[5]
        assert found[2] < found[3] < found[4]
    assert apart < 0.02 * 500


def test_a_gap_no_wider_than_the_twins_is_no_gap():
    times = [[1.0] * 9, [1.05] * 9, [1.5] * 9]
    assert places(times) == [1, 2, 3]
    assert places(times, [1.06] * 9) == [1, 1, 3]


@pytest.mark.parametrize(
    ("doubt", "serial_seconds", "words"),
    [("busy", 2, "in doubt"), (None, 0.5, "faster on 1 thread")],
)
def test_nothing_is_recommended_from_timings_that_cannot_be_right(doubt, serial_seconds, words):
    rows = [
        Row(
            kernel="uniform",
            schedule="guided",
            threads=threads,
            seconds=seconds,
            place=1,
            doubt=doubt,
        )
        for threads, seconds in ((1, serial_seconds), (2, 1))
    ]
    text = recommendations_text(recommendations(rows))
    assert words in " ".join(text.replace("#", "").split())
    assert "OMP_SCHEDULE" not in text
    assert program_panel(rows).title.startswith("~") == bool(doubt)
