"""`trend` on made-up clusters, with 3% of noise."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import objblas
from objblas.results.row import Row

FIRST = datetime(2026, 11, 1, 2, tzinfo=UTC)


def cluster(times, path="nights.csv", first=0):
    rows = [
        Row(
            kernel="axpy",
            seconds=float(times[node, day]),
            host=f"node{node:02}",
            cpu="old" if node >= 17 else "new",
            run_id=f"r{first + day}-{node}",
            timestamp=f"{FIRST + timedelta(first + day):%Y-%m-%dT%H:%M:%SZ}",
        )
        for node, day in np.argwhere(np.isfinite(times)).tolist()
    ]
    objblas.save(rows, path)
    return path


@pytest.fixture
def times():
    """The last three nodes have an older CPU, and are no less healthy for that."""
    found = np.random.default_rng(1).normal(1, 0.03, (20, 30))
    found[17:] *= 1.6
    return found


def test_each_kind_of_trouble_with_its_date(cli, times):
    times[7, 17:] *= 1.25
    times[3] *= 1.4
    times[11, 5:] *= np.linspace(1, 1.3, 25)
    times[5, 26:] = np.nan
    times[9, 10:15] *= 1.5  # it recovered
    times[12, 29] *= 1.8  # one bad night is no trend
    files = cluster(times[:, :12], "a.csv"), cluster(times[:, 12:], "b.json", 12)
    found = {each.pop("host"): each for each in cli("trend --json", *files).json["findings"]}
    assert {host: each["kind"] for host, each in found.items()} == {
        "node07": "step",
        "node03": "behind peers",
        "node11": "drift",
        "node05": "missing",
    }
    assert found["node07"]["since"] == "2026-11-18"
    assert found["node07"]["ratio"] == approx(1.25, abs=0.04)
    assert found["node03"]["ratio"] == approx(1.4, abs=0.04)
    assert found["node05"]["since"] == "2026-11-27"
    done = cli("trend --page page.html", *files)
    assert done.status == 0
    assert re.search(r"node07: 2\d% slower since 18 November\n", done.out)
    assert "node05: missing since 27 November" in Path("page.html").read_text()
    assert cli("trend --fail-slower 50", *files).status == 0
    assert cli("trend --fail-slower 10", *files).status == 1
    assert cli("trend --fail-missing", *files).status == 1


def test_a_healthy_cluster_passes(cli, times):
    done = cli("trend --fail-slower 0 --fail-missing", cluster(times))
    assert done.status == 0
    assert "20 nodes on 30 nights" in done.out
    assert "nothing is wrong" in done.out


def test_a_step_of_a_tenth_shows_within_three_nights(cli, times):
    times[:10, 27:] *= 1.1
    found = {each["host"] for each in cli("trend --json", cluster(times)).json["findings"]}
    assert len(found) >= 8
    assert max(found) < "node10"


def test_compare_warns_of_a_step_in_its_old_file(cli, times):
    times[7, 17:] *= 1.25
    done = cli("compare", cluster(times[:, :29], "old.csv"), cluster(times[:, 29:], "new.csv", 29))
    assert "the old rows hold a step" in done.said
    assert "node07" in done.err


def test_rows_without_dates(cli):
    objblas.save(Row(kernel="axpy", seconds=1, timestamp="03/04/2026"), "a.csv")
    done = cli("trend a.csv")
    assert done.status == 2
    assert "could mean two days" in done.said
