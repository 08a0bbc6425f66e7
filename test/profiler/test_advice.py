"""The diagnosis of frozen recordings, so that no machine's speed decides a test."""

import pytest
from pytest import approx

from objblas.measure.scorer import Scorer
from objblas.model.levels import Level
from objblas.profiler.diagnose.profile import profile_of
from objblas.profiler.diagnose.speeds import roofs_of
from objblas.report.text.findings import evidence_text
from objblas.report.text.profile import region_cells
from objblas.report.text.remedies import remedy_text
from objblas.results.advice import advice_of
from objblas.results.measurement import Measurement
from objblas.results.parts import Configuration, WorkCounts
from programs import frozen_recording, needs_x86, slowed

pytestmark = needs_x86
ROUNDING = "That changes the rounding."


def findings_of(recording):
    return profile_of(recording).regions[0].findings


@pytest.mark.parametrize(
    ("name", "obstacle", "evidence"),
    [
        ("aliased_total", "dependency", "last one's total, which goes through memory"),
        ("beyond_l2", "cache", "of the L3 roof"),
        ("divisions", "division", "keep the divider busy"),
        ("exponentials", "math calls", "of its time in exp"),
        ("linked_list", "miss latency", "Each address comes from the load before"),
        ("many_sweeps", "memory", "of the DRAM roof"),
        ("narrow_vectors", "narrow vectors", "on 128-bit vectors"),
        ("neighbouring_counters", "false sharing", "8 bytes apart"),
        ("one_at_a_time", "scalar", "one number at a time"),
        ("one_thread", "serial", "though 2 CPUs are available"),
        ("particles", "stride", "at a stride of 64 bytes"),
        ("recurrences", "dependency", "It is a recurrence"),
        ("row_order", "stride", "through a and b at line 21"),
        ("running_sum", "dependency", "waits 3 cycles for the last one's sum"),
        ("scratch_vectors", "page faults", "frees memory and then asks for it again"),
        ("shuffled_indices", "miss latency", "accesses to values at line 20"),
        ("random_branch", "branches", "branch at line 18 is mispredicted"),
        ("mixed_shapes", "branches", "target of the call or switch at line 22"),
        ("tiny_function", "calls", "Each call of converted"),
        ("misaligned_unrolled", "alignment", "50% of its accesses"),
        ("lagging_flux", "scalar", "Line 15 reads what line 16 wrote to flux one iteration before"),
        ("unknown_length", "scalar", "Its length is not known"),
        ("transposition", "stride", "would only move the stride"),
        ("three_dimensions", "short loop", "only 3 trips"),
        ("triangle", "imbalance", "Its threads wait"),
    ],
)
def test_each_obstacle_is_named_with_its_evidence_and_what_is_at_stake(name, obstacle, evidence):
    profile = profile_of(frozen_recording(name))
    first = profile.regions[0].findings[0]
    assert first.obstacle == obstacle
    assert evidence in evidence_text(first)
    assert first.stake >= 1 - 1 / 1.15
    assert profile.regions[0].row.obstacle == obstacle
    for region in profile.regions:
        assert all(share <= 1 or region.row.doubt for share in region.limits.values())


def test_where_nothing_explains_the_time_nothing_is_promised():
    [finding] = findings_of(slowed(frozen_recording("one_at_a_time"), 10))
    assert "Nothing that was measured explains" in evidence_text(finding)
    assert finding.gain is None


def test_subnormals_are_named_on_a_cpu_that_is_slow_at_them():
    recording = frozen_recording("fading_signal")
    assert findings_of(recording)[0].obstacle != "subnormals"
    next(x for x in recording.machine.roofs if x.get("form") == "subnormal_multiply")["gflops"] /= (
        100
    )
    assert findings_of(slowed(recording, 30))[0].obstacle == "subnormals"


def test_a_true_recurrence_gets_neither_vectors_nor_threads():
    recording = frozen_recording("recurrences")
    recording.machine.own_cpus = 2
    first, *others = findings_of(recording)
    assert first.remedy.name == "interleave"
    assert [x.remedy.target.loop.counter for x in others] in ([], ["filter"])


def test_a_recording_with_no_observations_gets_no_remedy_that_needs_them():
    for name in ("row_order", "one_at_a_time", "beyond_l2", "recurrences", "shuffled_indices"):
        recording = frozen_recording(name, version=1)
        [finding] = findings_of(recording)
        assert finding.obstacle != "unexplained"
        assert finding.remedy is None


def test_one_change_is_advised_once_with_all_that_it_mends():
    advice = advice_of(profile_of(frozen_recording("mixed_shapes")))
    [grouping] = [each for each in advice if each.finding.obstacle == "branches"]
    assert len(grouping.others) == 3
    assert grouping.stake > 2 * grouping.region.share * grouping.finding.stake


def test_the_region_with_most_at_stake_comes_first():
    advice = advice_of(profile_of(frozen_recording("remedies")))
    stakes = {}
    for each in (x for x in advice if x.finding.obstacle != "compute"):
        stakes[each.region] = max(each.stake, stakes.get(each.region, 0))
    assert len(stakes) > 10
    assert list(stakes.values()) == sorted(stakes.values(), reverse=True)


def test_flags_that_are_there_are_not_advised():
    recording = frozen_recording("one_at_a_time")
    assert "-O3 -march=native" in remedy_text(findings_of(recording)[0])
    for function in recording.functions:
        function.producer = function.producer and function.producer.replace("-O2", "-O3")
    assert "with -march=native " in remedy_text(findings_of(recording)[0])


def test_wider_vectors_are_advised_with_the_level_that_makes_use_of_them():
    recording = frozen_recording("narrow_vectors")
    assert remedy_text(findings_of(recording)[0]) == f"Build with -march=native. {ROUNDING}"
    for function in recording.functions:
        function.producer = function.producer and function.producer.replace("-O3", "-O2")
    assert remedy_text(findings_of(recording)[0]) == f"Build with -O3 -march=native. {ROUNDING}"


def test_dram_has_the_roof_of_the_loops_own_mix():
    recording = frozen_recording("many_sweeps")
    roofs = roofs_of(recording.machine)
    read, update = (roofs.bandwidth(Level.DRAM, 1, [x]) for x in ("read", "update"))
    for share, expected in ((0, read), (1 / 3, update)):
        counts = WorkCounts(bytes=1, bytes_l1=1, write_share=share)
        measurement = Measurement(Configuration(kernel="k"), counts)
        assert Scorer(roofs).bandwidth(measurement, Level.DRAM) == approx(expected)


def test_the_table_the_advice_and_the_page_give_one_share_of_a_roof():
    recording = frozen_recording("many_sweeps")
    samples = recording.samples
    samples.sites += [site._replace(in_kernel=True) for site in samples.sites]
    samples.site[::5] = [index + len(samples.sites) // 2 for index in samples.site[::5]]
    loop = profile_of(recording).regions[0]
    assert loop.limits["page faults"] > 0.1
    assert loop.limits["DRAM"] == approx(loop.row.percent_of_level / 100)
    assert f"at {loop.row.percent_of_level:.0f}% of the DRAM roof" in evidence_text(
        loop.findings[0]
    )


@pytest.mark.parametrize(("percent", "is_marked"), [(99, False), (103, True), (150, True)])
def test_a_row_above_its_roof_is_marked(percent, is_marked):
    usual = profile_of(frozen_recording("beyond_l2")).regions[0].row.percent_of_level
    loop = profile_of(slowed(frozen_recording("beyond_l2"), usual / percent)).regions[0]
    assert region_cells(loop)[-1] == f"{'~' * is_marked}{percent}%"


def test_alignment_is_not_advised_where_fetching_the_code_takes_as_long():
    """This loop's code lies in two cache lines, and aligning its data gains nothing."""
    loop = profile_of(frozen_recording("misaligned")).regions[0]
    assert "alignment" not in [finding.obstacle for finding in loop.findings]
