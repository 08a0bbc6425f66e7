import json
from dataclasses import replace

import numpy as np
import pytest

import objblas
from machines import GB, KB, MB, made_up
from objblas.kernels.extension import active_isa
from objblas.kernels.probes import PATTERNS, Peak, Stream, stream_arena
from objblas.measure.host import describe_host
from objblas.measure.levels import find_steps
from objblas.measure.machine import Machine
from objblas.measure.roof_cache import cache_path, read_cache, write_cache
from objblas.measure.scoring import Scorer
from objblas.measure.timer import Timer
from objblas.results.roof import Roof
from objblas.results.row import Row
from objblas.results.scores import with_rates

QUICK = Timer(batch_seconds=1e-4, settle=lambda: None)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in ("OMP_NUM_THREADS", "OMP_PROC_BIND", "OMP_PLACES"):
        monkeypatch.delenv(name, raising=False)


def machine(root, cpus=2, mask=None, **traits):
    return Machine(
        QUICK, describe_host(made_up(root, cpus, **traits), frozenset(mask or range(cpus)))
    )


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
    assert (rest, single.flops, 2 * double.run(5)) == (0, 2 * double.flops, 5 * double.flops)
    assert 12 <= chains <= 24


def test_levels_and_their_boundaries(tmp_path):
    levels = machine(tmp_path).levels
    sizes = (40 * KB, 60 * KB, 200 * KB, 1.5 * MB, 3 * MB, 100 * MB, 200 * MB)
    assert [levels.holding(size, 1) for size in sizes] == [
        "L1",
        "L1",
        "L2",
        "L2",
        "L3",
        "L3",
        "DRAM",
    ]
    assert levels.holding(3 * MB, 2) == "L2"
    for threads in (1, 2):
        for level, probes in levels.probe_sizes(threads).items():
            assert levels.holding(probes[-1], threads) == level


def test_eight_l3_slices(tmp_path):
    levels = machine(tmp_path, 64, l3_cpus=8).levels
    assert levels.probe_sizes(64)["DRAM"][0] >= 4 * 8 * 32 * MB
    assert max(levels.probe_sizes(1)["L3"]) <= 32 * MB
    assert max(levels.probe_sizes(4)["L3"]) <= 32 * MB  # four threads may share one slice
    assert (levels.holding(200 * MB, 64), levels.holding(200 * MB, 1)) == ("L3", "DRAM")


def test_a_small_container_on_a_large_l3(tmp_path, monkeypatch):
    small = machine(tmp_path, l3=256 * MB, more={"sys/fs/cgroup/memory.max": 400 * MB})
    sizes = small.levels.probe_sizes(2)
    assert "DRAM" not in sizes
    assert max(map(max, sizes.values())) <= 200 * MB
    assert "DRAM was not measured" in " ".join(small.cautions([2]))
    row = with_rates(Row(kernel="axpy", threads=1, flops=2, bytes=24, seconds=1))
    [row] = Scorer(small).score_all([row], "update")
    assert (row.level, row.bandwidth_gbs, row.percent_of_roofline) == ("L1", None, None)
    monkeypatch.setattr("objblas.measure.session.Machine", lambda *_, **__: small)
    with pytest.raises(ValueError, match="`bandwidth`"):
        objblas.sweep(size=10)


def test_a_cpu_quota(tmp_path):
    host = machine(tmp_path, 16, more={"sys/fs/cgroup/cpu.max": "200000 100000"}).host
    assert (host.threads, host.cautions(2)) == (2, [])
    assert "allow only 2" in host.cautions(16)[0]


def test_taskset_away_from_cpu_zero(tmp_path):
    pinned = machine(tmp_path, 8, mask=[6], small_from=4)
    assert (pinned.host.threads, pinned.levels.most(1, 1), pinned.levels.most(2, 1)) == (
        1,
        32 * KB,
        2 * MB,
    )


def test_smt_siblings_share_their_caches(tmp_path):
    levels = machine(tmp_path, 8, smt=2).levels
    assert (levels.topology.cores, levels.most(1, 8)) == (4, 4 * 48 * KB)
    assert levels.probe_sizes(8)["L1"] == [2 * 48 * KB]


def test_two_kinds_of_core(tmp_path):
    hybrid = machine(tmp_path, 8, small_from=4)
    assert max(hybrid.levels.probe_sizes(8)["L2"]) / 8 <= 2 * MB / 4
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
    monkeypatch.setattr(Machine, "curve", staircase)
    blind = machine(tmp_path, caches=False)
    assert [blind.levels.holding(size, 1) for size in (16 * KB, 300 * KB, 8 * MB, GB)] == [
        "L1",
        "L2",
        "L3",
        "DRAM",
    ]
    assert "estimated from the steps" in blind.cautions([1])[0]
    assert blind.document({})["host"]["cache_source"] == "bandwidth curve"


def test_levels_in_the_wrong_order_are_reported(tmp_path):
    roofs = {
        Roof(1, "", level, "read"): rate for level, rate in (("L1", 90), ("L2", 50), ("L3", 80))
    }
    assert "L3 came out faster than L2" in machine(tmp_path).cautions([1], roofs)[0]


def test_roofs_are_cached_for_this_node_alone(tmp_path):
    first = machine(tmp_path)
    rate, host = first.peak("fp64", 1), first.host
    again = Machine(QUICK, host)
    assert (again.peak("fp64", 1), again.fresh) == (rate, set())
    other_cpus = replace(host.topology, cpus=frozenset({1}))
    for change in ({"name": "n2"}, {"cpu": "other"}, {"isa": "other"}, {"topology": other_cpus}):
        assert read_cache(replace(host, **change)) == ({}, [])
    refreshed = Machine(QUICK, host, refresh=True)
    refreshed.peak("fp64", 1)
    assert refreshed.fresh == {Roof(1, "fp64")}


@pytest.mark.parametrize(
    "damage",
    [
        lambda t: t[:40],
        lambda t: "[]",
        lambda t: "\0\xff",
        *(lambda t, v=v: t.replace("7.0", v) for v in ("-1", "NaN", '"x"')),
    ],
)
def test_a_damaged_cache_costs_a_measurement(tmp_path, damage):
    host = machine(tmp_path).host
    write_cache(host, {Roof(1, "fp64"): 7.0}, [])
    cache_path(host).write_text(damage(cache_path(host).read_text()))
    rate = Machine(QUICK, host).peak("fp64", 1)
    assert json.loads(cache_path(host).read_text())["roofs"][0]["gflops"] == rate != 7


def test_an_unwritable_cache_is_no_error(tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")
    assert machine(tmp_path).peak("fp32", 1) > 0


def test_a_row_is_scored_on_its_own_roof_and_never_clamped(tmp_path, caplog):
    host = machine(tmp_path).host
    roofs = {
        Roof(2, "fp32"): 100.0,
        Roof(2, "", "L2", "update"): 60.0,
        Roof(2, "", "DRAM", "update"): 30.0,
    }
    write_cache(host, roofs, [])
    scorer = Scorer(Machine(QUICK, host))
    row = with_rates(Row(kernel="axpy", dtype="fp32", threads=2, flops=15e9, bytes=90e9, seconds=1))
    [row] = scorer.score_all([replace(row, working_set=MB)], "update")
    assert (row.level, row.bound, row.roof_source, "passed the cached roof" in caplog.text) == (
        "L2",
        "memory",
        "measured",
        True,
    )
    assert (row.percent_of_level, row.percent_of_roofline) == pytest.approx((150, 300))
    assert (row.bandwidth_level_gbs, row.level_bound) == (60, "L2")
