from pathlib import Path

import pytest
from pytest import approx

from objblas import import_rows

INTEL = "fp_arith_inst_retired."
DOUBLES = {
    f"{INTEL}scalar_double": 1_234,
    f"{INTEL}128b_packed_double:u": 1_000_000,
    f"cpu_core/{INTEL.upper()}256B_PACKED_DOUBLE/": 12_345_678,
}
FLOPS = 1_234 + 2 * 1_000_000 + 4 * 12_345_678
MEMORY = {"uncore_imc/cas_count_read/": 1_024.25, "uncore_imc/cas_count_write/": 0.5}


def imported(text, **options):
    Path("perf.txt").write_text(text)
    return import_rows("perf.txt", **options)


def as_text(events, thousands=",", decimal="."):
    def number(value):
        text = f"{value:,.2f} MiB" if isinstance(value, float) else f"{value:,}"
        return text.translate({44: thousands, 46: decimal})

    lines = (
        f"{value if isinstance(value, str) else number(value):>22}   {name}  # 1{decimal}5 GHz"
        for name, value in events.items()
    )
    head = "3 iterations\n\n Performance counter stats for './bin/solve -n 4' (2 runs):\n\n"
    return head + "\n".join(lines) + f"\n\n  2{decimal}500 +- 0{decimal}1 seconds time elapsed\n"


@pytest.mark.parametrize("marks", [",.", ".,", "\u202f,", " ,", "'.", "\u2019.", ("", ".")])
def test_text_in_any_locale(marks):
    [row] = imported(as_text(DOUBLES | MEMORY, *marks))
    assert row.kernel == "solve"
    assert row.seconds == 2.5
    assert row.dtype == "fp64"
    assert row.flops == FLOPS
    assert row.bytes == 1_024.75 * 2**20
    assert row.doubt is None


@pytest.mark.parametrize("decimal", ".,")
@pytest.mark.parametrize(
    "form",
    [
        "{value},{unit},{name},999,{share},,",
        "{value};{unit};{name};0.5%;999;{share};1;GHz",
        "S0,8,{value},{unit},{name},999,{share},,",
        '{{"counter-value" : "{value}", "unit" : "{unit}", "event" : "{name}",'
        ' "pcnt-running" : {share}}}',
    ],
)
def test_csv_and_json_and_their_repeats(form, decimal):
    lines = [
        form.format(
            value=str(value).replace(".", decimal),
            unit="MiB" * isinstance(value, float),
            name=name,
            share=f"50{decimal}00",
        )
        for name, value in (DOUBLES | MEMORY | {"duration_time": 10**9}).items()
    ]
    rows = imported("\n".join(["result: 7", *lines, *lines]))
    assert [(row.flops, row.bytes, row.seconds) for row in rows] == [
        (FLOPS, 1_024.75 * 2**20, 1)
    ] * 2
    assert "50% of the time" in rows[0].doubt


@pytest.mark.parametrize(
    "where", [("CPU0", "CPU1"), ("S0   8", "S1   8"), ("S0-D0-C0  2", "S0-D0-C1  2")]
)
def test_intervals_with_places_apart(where):
    lines = (
        f"   {end:.9f} {place}   {count:,}   fp_ret_sse_avx_ops.all"
        for end, count in ((1.0, 1000), (2.5, 300))
        for place in where
    )
    text = "\n".join(["#  time  counts unit events", *lines])
    rows = imported(text)
    assert [(row.launch, row.seconds, row.flops) for row in rows] == [(0, 1, 2000), (1, 1.5, 600)]
    [whole] = imported(text, sum=True, bytes=1300)
    assert whole.seconds == 2.5
    assert whole.oi == 2
    assert whole.launches == 2
    with pytest.raises(ValueError, match="`sum` makes one row"):
        imported(text, bytes=1300)


@pytest.mark.parametrize(
    ("events", "flops", "dtype"),
    [
        ({f"{INTEL}scalar_double": 5, f"{INTEL}256b_packed_double": 5}, None, None),
        (DOUBLES | {f"{INTEL}512b_packed_double": "<not counted>"}, None, None),
        (DOUBLES | {f"{INTEL}512b_packed_double": 1}, FLOPS + 8, "fp64"),
        (DOUBLES | {f"cpu_atom/{INTEL}scalar_double/": "<not counted>"}, FLOPS, "fp64"),
        (
            {f"{INTEL}{k}": 1 for k in ("scalar", "128b_packed_double", "4_flops", "8_flops")},
            15,
            None,
        ),
        ({f"fp_ret_sse_avx_ops.{k}_flops": 2 for k in ("add_sub", "mult", "div", "mac")}, 8, None),
        ({"fp_ret_sse_avx_ops.mac_flops": 2}, None, None),
        ({"fp_ret_sse_avx_ops.all": "<not supported>"}, None, None),
        ({"fp_fixed_ops_spec": 7, "fp_scale_ops_spec": 0}, 7, None),
        ({"fp_sp_fixed_ops_spec": 7, "fp_sp_scale_ops_spec": 2}, 11, "fp32"),
        ({"fp_fixed_ops_spec": 7}, None, None),
    ],
)
def test_flop_events(events, flops, dtype):
    [row] = imported(as_text(events), sve_bits=256)
    assert row.flops == flops
    assert row.dtype == dtype


@pytest.mark.parametrize(
    ("events", "lines"),
    [
        ({f"uncore_imc_{n}/cas_count_{way}/": 3 for n in (0, 1) for way in ("read", "write")}, 12),
        ({"unc_m_cas_count.rd": 3, "unc_m_cas_count.wr": 1, "unc_m_cas_count.all": 4}, 4),
        ({"unc_m_cas_count.rd": 3}, None),
        ({f"dram_channel_data_controller_{n}": 1 for n in range(8)}, 8),
        ({f"dram_channel_data_controller_{n}": 1 for n in range(4)}, None),
    ],
)
def test_memory_events(events, lines):
    assert imported(as_text(events))[0].bytes == (lines and 64 * lines)


def test_an_event_that_two_metrics_share_counts_once():
    text = as_text({"fp_ret_sse_avx_ops.all": 5, "cycles": 1, "fp_ret_sse_avx_ops.all ": 5})
    assert imported(text)[0].flops == 5


def test_real_multiplexing(cli, data):
    done = cli("import --json --bytes 1GB --threads 8", data / "perf/zen3.txt")
    [row] = done.json["rows"]
    assert row["seconds"] == 1.424528639
    assert row["flops"] == 189_842_679_235
    assert row["dtype"] is None
    assert row["bytes"] == 1e9
    assert row["threads"] == 8
    assert "multiplexed" in done.said


def test_real_metric(cli, data):
    done = cli("import --json", data / "perf/intel_metric.txt")
    [row] = done.json["rows"]
    assert row["flops_fp64"] == 23_559_122_859_074
    assert row["flops_fp32"] == 300
    assert row["seconds"] is row["bytes"] is None
    assert "perf stat -a -e duration_time,fp_arith" in done.err


def test_real_intervals(data, caplog):
    [row] = import_rows(data / "perf/intervals.csv")
    assert row.seconds == approx(1.002034594)
    assert row.flops == 8_693_488
    assert "the last interval is cut short" in caplog.text
