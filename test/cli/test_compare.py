from dataclasses import replace

import pytest

from objblas import Row, save

BASE = Row(kernel="axpy", variant="omp", n=1000, threads=2, host="a", spread=0.001)


def runs(name, times, **changes):
    rows = [
        replace(BASE, seconds=t, run_id=f"{name}{index}", **changes)
        for index, t in enumerate(times)
    ]
    save(rows, f"{name}.csv")


@pytest.mark.parametrize(
    ("old", "new", "verdict", "status"),
    [
        ([1], [3], "slower", 1),
        ([3], [1], "faster", 0),
        ([1], [1.25], "inconclusive", 0),
        ([1], [1], "same", 0),
        ([1, 1.01, 0.99], [1.2, 1.21, 1.19], "slower", 1),
        ([1, 1.01, 0.99], [1.06, 1.07, 1.05], "slower", 0),
        ([1, 1.4, 0.8], [1.2, 1.5, 1], "inconclusive", 0),
        ([0.8, 1.2], [3], "slower", 1),
    ],
)
def test_verdicts(cli, old, new, verdict, status):
    runs("old", old)
    runs("new", new)
    assert cli("compare old.csv new.csv --json").json["changes"][0]["verdict"] == verdict
    done = cli("compare old.csv new.csv --fail-slower 10")
    assert done.status == status
    assert ("one run each" in done.said) == (verdict == "inconclusive" and len(old) == 1)


def test_repeats_within_a_run_are_one_run(cli):
    save([replace(BASE, seconds=1, run_id="x")] * 9, "old.csv")
    save([replace(BASE, seconds=1.2, run_id="y")] * 9, "new.csv")
    assert "inconclusive" in cli("compare old.csv new.csv").out


def test_other_hosts_warn_and_nothing_in_common_fails(cli):
    runs("old", [1])
    runs("new", [1], host="b")
    runs("other", [1], threads=4)
    assert "hosts differ" in cli("compare old.csv new.csv").err
    done = cli("compare old.csv other.csv --fail-slower 10")
    assert done.status == 2, done.err
    assert "no configuration in common" in done.err


def nodes(name, times, **changes):
    for host, time in times.items():
        for run in range(3):
            row = replace(BASE, host=host, seconds=time * (1 + run / 100), run_id=f"{host}{run}")
            save(replace(row, **changes), f"{name}.csv")


EIGHT = {f"node{number}": 1 for number in range(8)}


def test_one_slow_node_among_eight_is_named(cli):
    nodes("old", EIGHT)
    nodes("new", EIGHT | {"node5": 3})
    done = cli("compare old.csv new.csv --fail-slower 10")
    assert done.status == 1, done.err
    assert "on node5: 3 times as long" in done.err
    assert "node4" not in done.err
    changes = cli("compare old.csv new.csv --json").json["changes"]
    assert {c["host"]: c["verdict"] for c in changes} == dict.fromkeys(EIGHT, "same") | {
        "node5": "slower"
    }


def test_a_node_with_no_past_is_judged_against_the_others(cli):
    nodes("old", EIGHT)
    nodes("new", EIGHT | {"spare": 3})
    done = cli("compare old.csv new.csv --fail-slower 10 --fail-missing")
    assert done.status == 1, done.err
    assert "on spare" in done.err
    assert "missing" not in done.err


@pytest.mark.parametrize("asked_before", [2, None])  # format 1 did not record it
def test_a_fall_to_one_thread_is_still_compared(cli, asked_before):
    runs("old", [1], variant="auto", threads_asked=asked_before)
    runs("new", [10], variant="auto", threads=1, threads_asked=2)
    done = cli("compare old.csv new.csv --fail-slower 10")
    assert done.status == 1, done.err
    assert "1 thread of 2 asked for (was 2)" in done.said


def test_a_serial_auto_of_format_1_still_finds_its_match(cli):
    runs("old", [1], threads=1)
    runs("new", [1], threads=1, threads_asked=2, shape={"n": 1000})
    assert cli("compare old.csv new.csv --fail-missing").status == 0


def test_another_blas_is_warned_of(cli):
    runs("old", [1], blas="openblas 0.3.30", blas_kernels="Haswell")
    runs("new", [1], blas="mkl 2026", blas_kernels="Haswell")
    assert (
        "blas is openblas 0.3.30 in the old rows, and mkl 2026"
        in cli("compare old.csv new.csv").said
    )


def test_what_has_vanished_fails_only_when_asked(cli):
    nodes("old", EIGHT)
    nodes("fewer", {host: 1 for host in EIGHT if host != "node3"})
    nodes("more", EIGHT)
    nodes("more", EIGHT, variant="simd")
    for old, new, words in (("old", "fewer", "on node3"), ("more", "old", "axpy simd")):
        assert cli(f"compare {old}.csv {new}.csv --fail-slower 10").status == 0
        done = cli(f"compare {old}.csv {new}.csv --fail-missing")
        assert done.status == 1, done.err
        assert "1 missing" in done.err
        assert words in done.err
    assert cli("compare old.csv more.csv --fail-missing").status == 0
