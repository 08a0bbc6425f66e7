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
    assert (done.status, "no configuration in common" in done.err) == (2, True)
