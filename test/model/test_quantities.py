import pytest

from objblas.base.formatting import format_bytes, format_seconds
from objblas.base.quantities import parse_count, parse_range, parse_real, parse_sizes
from objblas.base.text import table

MILLION = ["1e6", "1_000_000", "1.0d6", "1M", "1 M", "1000k", "1,000,000", "1.000.000", "1 000 000"]
MILLION += ["1'000'000", "10^6", "\ufeff 1000000\r\n", "+1E+06", "1000000.0", "1\u00a0000\u00a0000"]


@pytest.mark.parametrize("text", MILLION)
def test_a_million(text):
    assert parse_count(text) == 10**6


@pytest.mark.parametrize(
    ("text", "value"), [("100,000", 10**5), ("1.5k", 1500), ("2**20", 2**20), ("4Ki", 4096)]
)
def test_other_counts(text, value):
    assert parse_count(text) == value


@pytest.mark.parametrize(
    ("text", "unit", "value"),
    [
        *(
            (text, "GB/s", 89.6)
            for text in ("89.6 GB/s", "89,6", "89,6gb/s", "89600 MB/s", "8.96d1", "89.6G")
        ),
        ("1.555 TB/s", "GB/s", 1555),
        ("1,555.5", "GB/s", 1555.5),
        ("1.555,5", "GB/s", 1555.5),
        ("0,125", "GB/s", 0.125),
        ("1 GiB/s", "GB/s", 1.073741824),
        ("1.5 TFLOP/s", "GFLOPS", 1500),
        ("844 GFLOPS", "GFLOPS", 844),
        ("250us", "ms", 0.25),
        ("2 GHz", "MHz", 2000),
    ],
)
def test_reals_with_units(text, unit, value):
    assert parse_real(text, unit) == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1,555", "ambiguous: write 1555 or 1.555"),
        ("1,555 GB/s", "ambiguous"),
        ("100 Gb/s", "bits"),
        *((text, "greater than zero") for text in ("0", "-3", "1e-999", "1e999")),
        *((text, "not a") for text in ("nan", "inf", "fast", "", "1,2,3", "1 2", "1..2")),
        ("3 GFLOPS", "unit"),
    ],
)
def test_bad_reals(text, words):
    with pytest.raises(ValueError, match=words):
        parse_real(text, "GB/s")


@pytest.mark.parametrize(
    ("text", "words"),
    [("2.5", "whole"), ("100.000", "ambiguous"), ("1e30", "large"), ("0", "zero")],
)
def test_bad_counts(text, words):
    with pytest.raises(ValueError, match=words):
        parse_count(text)


def test_shapes():
    assert parse_sizes("1k", "mnk") == [1000] * 3
    assert parse_sizes("3X4x5", "mnk") == [3, 4, 5]
    with pytest.raises(ValueError, match="MxNxK"):
        parse_sizes("3x4", "mnk")


@pytest.mark.parametrize(
    ("text", "steps"),
    [("1:8", [1, 2, 4, 8]), ("1:6", [1, 2, 4, 6]), ("1e3:4k", [1000, 2000, 4000]), ("3:3", [3])],
)
def test_a_range_doubles_and_ends_on_its_upper_end(text, steps):
    assert parse_range(text) == steps


@pytest.mark.parametrize(
    ("text", "words"),
    [("8:1", "lower end"), ("1:", "LOW:HIGH"), ("1:2:8", "LOW:HIGH"), ("0:8", "zero")],
)
def test_bad_ranges(text, words):
    with pytest.raises(ValueError, match=words):
        parse_range(text)


def test_formats():
    assert format_bytes(999_999) == "1 MB"
    assert format_seconds(7.744e-6) == "7.74 us"


def test_a_table_wraps_names_keeps_numbers_and_disarms_escapes():
    text = table(("Name", "Value"), [("long " * 30 + "[red]\x1b[2J", "123456789.125")])
    assert max(map(len, text.splitlines())) <= 80
    assert "123456789.125" in text
    assert "[red]\\x1b[2J" in text
