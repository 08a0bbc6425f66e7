import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import objblas
from machines import GB, KB, MB, made_up
from measurements import measurement
from objblas.experiments.machine import measure_roofs, roofs_document
from objblas.host.contention import ContentionWatch
from objblas.host.topology import usable_cpus
from objblas.kernels.extension import active_isa
from objblas.kernels.probes import PATTERNS, Peak, Stream, stream_arena
from objblas.measure.host import describe_host
from objblas.measure.roofs.cache import RoofCache, cache_path
from objblas.measure.roofs.capacities import find_steps
from objblas.measure.roofs.cautions import probe_cautions, warn_about_used_roofs
from objblas.measure.roofs.contradictions import contradictions
from objblas.measure.roofs.measured import MeasuredRoofs
from objblas.measure.roofs.roof import Roof, roof_from
from objblas.measure.scorer import Scorer
from objblas.measure.timer import Task, Timer
from objblas.model.levels import Level

pytestmark = pytest.mark.quiet
QUICK = Timer(batch_seconds=1e-4, settle=lambda: None)
# A made-up machine is never busy, or a stall of the real one would keep its roofs out of the cache.
IDLE = replace(QUICK, cpu_clock=lambda: 99 * time.perf_counter())


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("objblas.host.contention._waits", dict)
    for name in ("OMP_NUM_THREADS", "OMP_PROC_BIND", "OMP_PLACES"):
        monkeypatch.delenv(name, raising=False)


def machine(root, cpus=2, mask=None, **traits):
    return MeasuredRoofs(
        IDLE, describe_host(made_up(root, cpus, **traits), frozenset(mask or range(cpus)))
    )


def cache(host, roofs, age=0):
    saved = RoofCache(host)
    saved.rates, saved.times = roofs, dict.fromkeys(roofs, time.time() - age)
    saved.write()


def score(roofs, **columns):
    found = measurement(**{"kernel": "k", "threads": 1, "seconds": 1, **columns})
    Scorer(roofs, "update").score([found])
    return found.row()


def cautions(roofs, threads):
    return " ".join(probe_cautions(roofs, [threads]))


@pytest.mark.parametrize("pattern", PATTERNS)
def test_probes_move_the_bytes_they_claim(every_isa, pattern):
    stream = Stream(pattern, 100_000, 2, stream_arena(100_000, 2), shared=True)
    stream.arrays[:, 1:] = 2
    total, elements = stream.run(3), stream.arrays[:, 0].size * stream.sweeps
    assert stream.bytes == elements * {"read": 8, "copy": 16, "triad": 24, "update": 24}[pattern]
    assert total == (3 * elements if pattern == "read" else 0)
    expected = {"read": 1, "copy": 2, "triad": 8, "update": 1 + 6 * 3 * stream.sweeps}[pattern]
    assert (stream.arrays[:, 0] == expected).all()


def test_the_peak_probe_counts_its_own_flops(every_isa):
    double, single = Peak("fp64", 2), Peak("fp32", 2)
    chains, rest = divmod(double.flops, 2 * 2 * 2**16 * active_isa().vector_bytes // 8)
    assert rest == 0
    assert single.flops == 2 * double.flops
    assert 2 * double.run(5) == 5 * double.flops
    assert 12 <= chains <= 24


def test_levels_and_their_boundaries(tmp_path):
    levels = machine(tmp_path).capacities
    sizes = (40 * KB, 60 * KB, 200 * KB, 1.5 * MB, 3 * MB, 100 * MB, 200 * MB)
    assert [levels.holding(size, 1) for size in sizes] == [
        "L1",
        "L1",
        "L2",
        "L2",
        Level.LLC,
        Level.LLC,
        Level.DRAM,
    ]
    assert levels.holding(3 * MB, 2) == "L2"
    for threads in (1, 2):
        for level, probes in levels.probe_sizes(threads).items():
            assert levels.holding(probes[-1], threads) == level


def test_eight_l3_slices(tmp_path):
    levels = machine(tmp_path, 64, l3_cpus=8).capacities
    assert levels.probe_sizes(64)[Level.DRAM][0] >= 4 * 8 * 32 * MB
    assert max(levels.probe_sizes(1)[Level.LLC]) <= 32 * MB
    assert max(levels.probe_sizes(4)[Level.LLC]) <= 32 * MB  # four threads may share one slice
    assert levels.holding(200 * MB, 64) == Level.LLC
    assert levels.holding(200 * MB, 1) == Level.DRAM


def test_a_small_container_on_a_large_l3(tmp_path, monkeypatch):
    small = machine(tmp_path, l3=256 * MB, more={"sys/fs/cgroup/memory.max": 400 * MB})
    sizes = small.capacities.probe_sizes(2)
    assert Level.DRAM not in sizes
    assert max(map(max, sizes.values())) <= 200 * MB
    assert "DRAM was not measured" in cautions(small, 2)
    row = score(small, flops=2, bytes=24)
    assert row.level == "L1"
    assert row.bandwidth_gbs is None
    assert row.percent_of_roofline is None
    monkeypatch.setattr("objblas.measure.session.MeasuredRoofs", lambda *_, **__: small)
    with pytest.raises(ValueError, match="`bandwidth`"):
        objblas.sweep(size=10)


def test_a_cpu_quota(tmp_path):
    host = machine(tmp_path, 16, more={"sys/fs/cgroup/cpu.max": "200000 100000"}).host
    assert host.threads == 2
    assert host.cautions(2) == []
    assert "allow only 2" in host.cautions(16)[0]


def test_taskset_away_from_cpu_zero(tmp_path):
    pinned = machine(tmp_path, 8, mask=[6], small_from=4)
    assert pinned.host.threads == 1
    assert pinned.capacities.reachable(1, 1) == 32 * KB
    assert pinned.capacities.reachable(2, 1) == 2 * MB


def test_smt_siblings_share_their_caches(tmp_path):
    levels = machine(tmp_path, 8, smt=2).capacities
    assert levels.topology.cores == 4
    assert levels.reachable(1, 8) == 4 * 48 * KB
    assert levels.probe_sizes(8)["L1"] == [2 * 48 * KB]


def test_two_kinds_of_core(tmp_path):
    hybrid = machine(tmp_path, 8, small_from=4)
    assert max(hybrid.capacities.probe_sizes(8)["L2"]) / 8 <= 2 * MB / 4
    assert "kind of core" in hybrid.host.cautions(8)[0]


def test_numa_nodes_call_for_binding(tmp_path, monkeypatch):
    host = machine(tmp_path, 8, nodes=4).host
    assert "4 NUMA nodes" in host.cautions(8)[0]
    monkeypatch.setenv("OMP_PROC_BIND", "spread")
    assert host.cautions(8) == []


def staircase(*_):
    sizes = [int(4096 * 2 ** (n / 2)) for n in range(33)]
    rates = np.interp(np.log2(sizes), [15, 15.5, 19, 20, 24, 25.5], [200, 100, 100, 70, 70, 20])
    return list(zip(sizes, rates * np.random.default_rng(0).uniform(0.93, 1, 33)))


def test_steps_are_found_in_a_noisy_curve():
    assert np.abs(np.log2(find_steps(staircase())) - [15, 19, 24.5]).max() <= 0.51
    assert find_steps([(2**n, 50.0) for n in range(12, 28)]) == []


def test_hidden_cache_sizes_come_from_the_curve(tmp_path, monkeypatch):
    monkeypatch.setattr("objblas.measure.roofs.probing.bandwidth_curve", staircase)
    blind = machine(tmp_path, caches=False)
    assert [blind.capacities.holding(size, 1) for size in (16 * KB, 300 * KB, 8 * MB, GB)] == [
        "L1",
        "L2",
        Level.LLC,
        Level.DRAM,
    ]
    assert "estimated from the steps" in cautions(blind, 1)
    assert roofs_document(blind, [])["host"]["cache_source"] == "bandwidth curve"


@pytest.mark.parametrize(
    ("rates", "words"),
    [
        (
            {(1, "", Level.L2, "read"): 50, (1, "", Level.LLC, "read"): 80},
            "L3 came out faster than L2",
        ),
        (
            {(2, "", Level.L1, "copy"): 20, (2, "", Level.DRAM, "copy"): 21},
            "DRAM came out faster than L1",
        ),
        ({(1, "fp64"): 103, (2, "fp64"): 11}, "103 on 1 thread, and 11 on 2"),
        ({(1, "fp32"): 20, (2, "fp32"): 200}, "20 on 1 thread, and 200 on 2"),
        ({(1, "", Level.DRAM, "read"): 20, (2, "", Level.DRAM, "read"): 4}, "DRAM read came out"),
    ],
)
def test_roofs_that_contradict_each_other_are_in_doubt_and_no_hit_in_the_cache(
    tmp_path, rates, words
):
    rates = {Roof(*roof): rate for roof, rate in rates.items()}
    assert [words in reason for reason in contradictions(rates, 2).values()] == [True, True]
    host = machine(tmp_path).host
    cache(host, rates)
    assert RoofCache(host).rates == {}


def test_smt_a_full_bus_and_level_caches_are_no_contradiction():
    rates = {
        **{Roof(1, "fp64"): 50, Roof(2, "fp64"): 48, Roof(9, "fp64"): 3},
        **{Roof(1, "", Level.DRAM, "read"): 20, Roof(2, "", Level.DRAM, "read"): 17},
        **{Roof(1, "", Level.L2, "read"): 60, Roof(1, "", Level.LLC, "read"): 66},
    }
    assert contradictions(rates, 2) == {}


def starved_for(measurements):
    """A timer whose first measurements get a third of their CPU time."""
    left = iter(range(measurements))

    class Starved(Timer):
        def measure(self, tasks, samples):
            share = 1 / 3 if next(left, None) is not None else 99
            return [replace(t, busy_cpus=share) for t in super().measure(tasks, samples)]

    return Starved(**vars(QUICK))


def test_a_disturbed_measurement_is_made_again(tmp_path):
    patient = MeasuredRoofs(starved_for(1), machine(tmp_path).host)
    rate = patient.peak("fp64", 1)
    assert patient.doubts == {}
    assert RoofCache(patient.host).rates == {Roof(1, "fp64"): rate}


def test_doubtful_roofs_are_not_cached_and_are_told_of_wherever_they_go(
    tmp_path, caplog, cli, monkeypatch
):
    monkeypatch.setattr("objblas.measure.roofs.measured._PAUSE_SECONDS", 0)
    busy = MeasuredRoofs(starved_for(99), machine(tmp_path).host)
    row = score(busy, flops=2, bytes=24)
    warn_about_used_roofs(busy)
    assert "only 0.3 CPUs" in row.doubt
    assert "not cached" in caplog.text
    assert RoofCache(busy.host).rates == {}
    Path("roofs.json").write_text(json.dumps(roofs_document(busy, busy.fresh)))
    Path("t.csv").write_text("name,flops,bytes,seconds\na,1,1,1\n")
    objblas.save(row)
    for line in (
        "model gemm --m 9 --n 9 --k 9 --dtype fp64 --preset roofs.json",
        "import t.csv --preset roofs.json",
        "report results.csv",
        "compare results.csv results.csv",
    ):
        assert "busy machine" in cli(line).said, line
    assert "busy machine" in cli("import t.csv --preset roofs.json --json").json["rows"][0]["doubt"]


def test_a_process_that_takes_our_cpu_is_noticed():
    cpu = {min(usable_cpus())}
    code = f"import os; os.sched_setaffinity(0, {cpu}); print(flush=True)\nwhile True: pass"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as rival:
        rival.stdout.readline()
        os.sched_setaffinity(0, cpu)
        try:
            watch, end = ContentionWatch(), time.perf_counter() + 0.3
            [timing] = QUICK.measure([Task(lambda calls: sum(range(10**6 * calls)))], 10)
            while time.perf_counter() < end:
                pass
            assert "got the time of only" in watch.complaint(1, timing.busy_cpus)
        finally:
            rival.kill()
            os.sched_setaffinity(0, usable_cpus())


def test_the_age_of_cached_roofs_is_told(tmp_path, caplog):
    host = machine(tmp_path).host
    cache(host, {Roof(1, "fp64"): 7.0}, age=40.5 * 86400)
    old = MeasuredRoofs(IDLE, host)
    old.peak("fp64", 1)
    warn_about_used_roofs(old)
    assert "40 days old" in caplog.text


def test_a_roof_that_has_scored_a_row_stays_as_it_is(tmp_path):
    roofs = machine(tmp_path)
    first = score(roofs, flops=2e3, bytes=24e3)
    roofs.cache.rates[Roof(1, "", Level.L1, "update")] = 1.0  # measuring again would raise this
    second = score(roofs, flops=2e3, bytes=24e3, seconds=1e-9)
    assert second.peak_gflops == first.peak_gflops
    assert second.bandwidth_level_gbs == 1


def test_no_point_of_a_curve_lies_above_the_tables_roof(monkeypatch):
    host = describe_host()
    dram = {Roof(1, "", Level.DRAM, pattern): 1e-3 for pattern in PATTERNS}
    cache(host, dram)
    monkeypatch.setattr("objblas.measure.session.Timer", lambda **_: QUICK)
    curves = {}
    roofs = dict(map(roof_from, measure_roofs(1, curves=curves)["roofs"]))
    for (pattern, threads), curve in curves.items():
        assert all(rate <= roofs[Roof(threads, "", level, pattern)] for _, rate, level in curve)


def test_roofs_are_cached_for_this_node_alone(tmp_path):
    first = machine(tmp_path)
    rate, host = first.peak("fp64", 1), first.host
    again = MeasuredRoofs(IDLE, host)
    assert again.peak("fp64", 1) == rate
    assert again.fresh == set()
    other_cpus = replace(host.topology, cpus=frozenset({1}))
    for change in ({"name": "n2"}, {"cpu": "other"}, {"isa": "other"}, {"topology": other_cpus}):
        assert RoofCache(replace(host, **change)).rates == {}
    refreshed = MeasuredRoofs(IDLE, host, since=time.time())
    refreshed.peak("fp64", 1)
    assert refreshed.fresh == {Roof(1, "fp64")}


@pytest.mark.parametrize(
    "damage",
    [
        lambda t: t[:40],
        lambda t: "[]",
        lambda t: "\0\xff",
        *(lambda t, v=v: t.replace(": 7.0", f": {v}") for v in ("-1", "NaN", "Infinity", '"7"')),
        lambda t: t.replace('"curve": []', '"curve": [[Infinity, 1]]'),
        lambda t: t.replace('"threads": 1', '"threads": Infinity'),
        lambda t: t.replace('"time": ', '"time": Infinity, "was": '),
    ],
)
def test_a_damaged_cache_costs_a_measurement(tmp_path, damage):
    host = machine(tmp_path).host
    cache(host, {Roof(1, "fp64"): 7.0})
    cache_path(host).write_text(damage(cache_path(host).read_text()))
    rate = MeasuredRoofs(IDLE, host).peak("fp64", 1)
    assert json.loads(cache_path(host).read_text())["roofs"][0]["gflops"] == rate != 7


def test_an_unwritable_cache_is_no_error(tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")
    assert machine(tmp_path).peak("fp32", 1) > 0


def test_a_row_is_scored_on_its_own_roof_and_never_clamped(tmp_path, caplog):
    host = machine(tmp_path).host
    roofs = {
        Roof(2, "fp32"): 100.0,
        Roof(2, "", Level.L2, "update"): 60.0,
        Roof(2, "", Level.DRAM, "update"): 30.0,
    }
    cache(host, roofs)
    work = {"flops": 15e9, "bytes": 90e9, "working_set": MB}
    row = score(MeasuredRoofs(IDLE, host), dtype="fp32", threads=2, **work)
    assert row.level == "L2"
    assert row.bound == "memory"
    assert row.roof_source == "measured"
    assert "faster than a cached roof" in caplog.text
    assert (row.percent_of_level, row.percent_of_roofline) == pytest.approx((150, 300))
    assert row.bandwidth_level_gbs == 60
    assert row.level_bound == "L2"
