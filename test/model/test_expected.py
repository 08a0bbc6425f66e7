"""Expected times, and fitting them."""

import csv
import itertools
import json
import random
import statistics
from pathlib import Path

import pytest
from pytest import approx

from objblas import model
from objblas.model.presets import shipped_documents

MEASURED = ("a100-80", "h100", "h200", "b200", "l40s", "b60")
SHAPES = list(itertools.product((1, 8, 100, 512, 3000, 8192), *[(256, 1024, 4096, 12288)] * 2))


@pytest.mark.parametrize("name", MEASURED)
def test_the_expected_time_is_in_its_range_and_its_causes_add_up(name):
    roofs, draw = model.roofs(name), random.Random(29)
    for _ in range(50):
        m, n, k = (int(2 ** draw.uniform(0, 14)) for _ in range(3))
        attention = model.attention(draw.randint(1, 64), 32, min(m, n), 128, roofs, s_kv=n, h_kv=8)
        for found in (model.gemm(m, n, k, roofs), attention):
            low, high = found.expected_range
            least = found.warm_seconds or found.predicted_seconds
            assert least <= low <= found.expected_seconds < high
            beyond = found.expected_seconds - found.predicted_seconds
            assert sum(found.expected.causes.values()) == approx(beyond)


def test_a_preset_has_at_most_20_fitted_numbers_for_its_kernels(cli):
    for name in MEASURED:
        fitted = cli("presets --json", name).json["calibration"]
        assert "fitted to" in fitted.pop("source")
        assert 0 < len(fitted) <= 20
    assert set(MEASURED) < shipped_documents().keys()


def test_there_is_none_without_a_basis_and_borrowing_is_stated(cli):
    for words in ("--preset mi300x", "--preset h100 --dtype fp64", "--peak 1T --bandwidth 9"):
        found = cli(f"model gemm --size 4096 --json {words}").json
        assert found["expected_seconds"] is found["expected_range"] is None
    assert "h200" in " ".join(
        cli("model gemm --size 4096 --preset gh200 --json").json["assumptions"]
    )


def test_operands_that_fit_the_llc_have_a_warm_bound(cli):
    small, large = (model.gemm(8, n, 4096, model.roofs("l40s")) for n in (4096, 65536))
    assert small.warm_seconds < small.predicted_seconds
    assert large.warm_seconds is None
    between = 500 * (small.warm_seconds + small.predicted_seconds)
    done = cli(f"model gemm --size 8x4096x4096 --preset l40s --time-ms {between}")
    assert "would fit in the LLC" in done.said
    assert not done.err


def write_times(separator=","):
    roofs, draw = model.roofs("h100"), random.Random(1)
    rows = [("M", "N", "K", "Microseconds")]
    for shape in SHAPES:
        seconds = 1.5 * model.gemm(*shape, roofs).expected_seconds * draw.uniform(0.98, 1.02)
        rows.append((*shape, f"{1e6 * seconds:.3f}".replace(".", "," if separator == ";" else ".")))
    Path("times.csv").write_text(
        "My GPU\n\n" + "\n".join(separator.join(map(str, x)) for x in rows)
    )


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_device_is_fitted_from_a_table(cli, separator):
    write_times(separator)
    held_out = cli("presets h100 --fit times.csv --output mine.json --json").json["held_out"]
    assert held_out["gemm"]["error"] < 0.05
    mine, shipped = (model.gemm(2048, 2048, 2048, model.roofs(x)) for x in ("mine.json", "h100"))
    assert mine.expected_seconds == approx(1.5 * shipped.expected_seconds, rel=0.1)
    assert model.attention(1, 8, 512, 64, model.roofs("mine.json")).expected_seconds is None


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ("m,n,k,us\n1,2,3,4\n", "needs 40 rows"),
        ("m,n,k,us\n1,2,3,-4\n", "us must be a number above zero"),
        ("m,n,k,time\n1,2,3,4\n", "needs a column microseconds"),
        ("device,m,n,k,us\na,1,2,3,4\nb,1,2,3,4\n", "no times of the device h100"),
    ],
)
def test_a_bad_table_is_refused(cli, table, said):
    Path("times.csv").write_text(table)
    done = cli("presets h100 --fit times.csv --output mine.json")
    assert (done.status, said in done.said) == (2, True), done.err
    assert not Path("mine.json").exists()


def test_a_shown_preset_opens_with_its_fit(cli):
    Path("copy.json").write_text(json.dumps(cli("presets b200 --json").json))
    copied, shipped = (model.gemm(99, 999, 9999, model.roofs(x)) for x in ("copy.json", "b200"))
    assert copied.expected_range == shipped.expected_range


@pytest.mark.parametrize("name", MEASURED)
def test_the_shipped_numbers_follow_real_gemms(data, name):
    with (data / "gpu-times/gemm.csv").open() as file:
        rows = [x for x in csv.DictReader(file) if (x["device"], x["dtype"]) == (name, "bf16")]
    roofs, errors = model.roofs(name), []
    for row in rows[::37]:
        found = model.gemm(*(int(row[size]) for size in "mnk"), roofs)
        errors.append(abs(1e6 * found.expected_seconds / float(row["microseconds"]) - 1))
    assert statistics.median(errors) < 0.12
