import json
from pathlib import Path

import pytest
from pytest import approx

from objblas import load
from objblas.results.roof import Roof

SCALAR = "sm__sass_thread_inst_executed_op_{}_pred_on.sum"
COUNTERS = {
    "dram__bytes.sum": ("Mbyte", "2.5"),
    "lts__t_bytes.sum": ("Kbyte", "5,000"),
    "l1tex__t_bytes.sum": ("byte", "10,000,000"),
    "gpu__time_duration.sum": ("usecond", "12.50"),
    "sm__inst_executed_pipe_tensor.sum": ("inst", "0"),
    **{SCALAR.format(kind + op): ("inst", "0") for kind in "dfh" for op in ("add", "mul", "fma")},
    SCALAR.format("ffma"): ("inst", "2,000,000"),
    SCALAR.format("dadd"): ("inst", "1,000,000"),
}


def export(counters=COUNTERS, wide=False, without=()):
    counters = {name: reading for name, reading in counters.items() if name not in without}
    if wide:
        units, values = zip(*counters.values())
        lines = [("ID", "Kernel Name", *counters), ("", "", *units), ("0", "k<int, 2>", *values)]
    else:
        lines = [("ID", "Kernel Name", "Metric Name", "Metric Unit", "Metric Value")]
        lines += [("0", "k<int, 2>", name, *reading) for name, reading in counters.items()]
    table = "\n".join(",".join(f'"{cell}"' for cell in line) for line in lines)
    Path("ncu.csv").write_text(
        f'my program says "hi, there\n==PROF== Connected\n{table}\n==PROF== Disconnected\n'
    )


@pytest.mark.parametrize("wide", [False, True])
def test_both_forms(cli, wide):
    export(wide=wide)
    done = cli("import ncu.csv --preset a100-40 --json --output rows.csv")
    [row] = done.json["rows"]
    assert (row["kernel"], row["dtype"], row["flops"], row["seconds"]) == (
        "k<int, 2>",
        "fp32",
        5e6,
        approx(12.5e-6),
    )
    assert (row["oi"], row["oi_llc"], row["oi_l1"]) == (2, 1, 0.5)
    assert (row["bound"], row["roofline_gflops"], row["peak_gflops"]) == ("memory", 3110, 19500)
    assert load("rows.csv")[0].as_dict() == row
    assert "warning" not in done.err


def test_time_from_cycles_and_a_scaled_rate(cli):
    clock = {
        "sm__cycles_elapsed.avg": ("cycle", "3,000.0"),
        "sm__cycles_elapsed.avg.per_second": ("cycle/nsecond", "1.5"),
    }
    export(COUNTERS | clock, without=["gpu__time_duration.sum"])
    assert cli("import ncu.csv --json").json["rows"][0]["seconds"] == approx(2e-6)


@pytest.mark.parametrize(
    ("counter", "column"),
    [
        ("lts__t_bytes.sum", "oi_llc"),
        ("dram__bytes.sum", "bytes"),
        (SCALAR.format("fmul"), "flops"),
        ("gpu__time_duration.sum", "gflops"),
    ],
)
def test_a_missing_counter_is_empty_and_named(cli, counter, column):
    export(without=[counter])
    done = cli("import ncu.csv --preset a100-40 --json")
    assert done.json["rows"][0][column] is None
    assert f"left empty: {counter}" in done.said
    assert "ncu --csv --metrics" in done.err


def test_tensor_work_needs_flops(cli):
    export(COUNTERS | {"sm__inst_executed_pipe_tensor.sum": ("inst", "64")})
    done = cli("import ncu.csv --json")
    assert (done.json["rows"][0]["flops"], "--flops" in done.err) == (None, True)
    [row] = cli("import ncu.csv --json --flops 1G --dtype bf16 --preset a100-40").json["rows"]
    assert (row["flops"], row["peak_gflops"]) == (1e9, 312_000)


def test_an_unknown_unit_is_not_guessed(cli):
    export(COUNTERS | {"dram__bytes.sum": ("sector", "3")})
    done = cli("import ncu.csv")
    assert (done.status, "line 4: dram__bytes.sum has the unit 'sector'" in done.err) == (2, True)


def test_a_plain_table(cli):
    Path("t.csv").write_text(
        "Timings\nSeconds;Name;FLOPS;Bytes\n0,5;[red]$x$;2.000.000.000;1e9\n;;;\n2;b;;8\n"
    )
    first, second = cli("import t.csv --json --peak-tflops 1 --bw-mem-gbs 10 --plot t.png").json[
        "rows"
    ]
    assert (first["gflops"], first["percent_of_roofline"], second["flops"]) == (4, 20, None)
    assert "[red]$x$" in cli("import t.csv").out
    assert "Give --preset" in cli("import t.csv --unit vector").err
    assert cli("import t.csv --output t.csv").status == 2


def table(*lines, header="name,flops,bytes,seconds"):
    Path("t.csv").write_text("\n".join([header, *lines]) + "\n")


def test_rows_without_flops_get_their_share_of_the_bandwidth(cli):
    table("copy,0,8e8,0.0006", "unknown,,8e8,0.0006")
    rows = cli("import t.csv --preset a100-40 --json").json["rows"]
    share = approx(100 * 8e8 / 0.0006 / 1555e9)
    assert [(row["bound"], row["percent_of_roofline"]) for row in rows] == [
        ("memory", share),
        (None, share),
    ]


def test_a_plain_tables_fp64_gets_the_vector_peak(cli):
    table("a,1e12,8e8,1,fp64", "b,1e12,8e8,1,bf16", header="name,flops,bytes,seconds,dtype")
    usual, matrix = (
        cli(f"import t.csv --preset h100 --json {x}").json for x in ("", "--unit matrix")
    )
    assert [row["peak_gflops"] for row in usual["rows"]] == approx([33_500, 989_400])
    assert matrix["rows"][0]["peak_gflops"] == approx(66_900)


def test_a_row_is_scored_on_the_roofs_of_its_own_threads(cli):
    roofs = [Roof(n, "fp64").as_dict(10 * n) for n in (1, 8)]
    roofs += [Roof(n, "", "DRAM", "read").as_dict(5 * n) for n in (1, 8)]
    Path("node.json").write_text(json.dumps({"roofs": roofs}))
    table(*(f"a,1,1,1,{n}" for n in (1, 8, "", 4)), header="name,flops,bytes,seconds,threads")
    rows = cli("import t.csv --preset node.json --json").json["rows"]
    assert [(row["threads"], row["peak_gflops"], bool(row["doubt"])) for row in rows] == [
        (1, 10, False),
        (8, 80, False),
        (None, 80, False),
        (4, 80, True),
    ]


@pytest.mark.parametrize("later", ["", '"second"', '"third', 'a 5" disk', 'ends so"'])
def test_an_open_quote_swallows_no_row(cli, later):
    lines = (
        'a,1e9,8e8,0.5,"first try',
        "b,2e9,8e8,0.5,",
        f"c,3e9,8e8,0.5,{later}",
        "d,4e9,8e8,0.5,",
    )
    table(*lines, header="name,flops,bytes,seconds,note")
    done = cli("import t.csv --json")
    assert [row["kernel"] for row in done.json["rows"]] == ["a", "b", "c", "d"]
    assert "line 2: a quote is left open" in done.said


def test_a_cell_may_hold_a_line_break(cli):
    table('a,1,1,1,"one,\ntwo"', '"b\nc",1,1,1,', header="name,flops,bytes,seconds,note")
    done = cli("import t.csv --json")
    assert ([row["kernel"] for row in done.json["rows"]], done.err) == (["a", "b\nc"], "")


@pytest.mark.parametrize(
    ("line", "flops"),
    [
        ("a,1.234,8e8,0.5", 1.234),
        ('a,"1,234",8e8,0.5', 1234),
        ("a;1.234;8e8;0,5", 1234),
        ("a;1,234;8e8;0,5", 1.234),
    ],
)
def test_other_numbers_settle_the_decimal_mark(cli, line, flops):
    table(line, header="name,flops,bytes,seconds".replace(",", line[1]))
    assert cli("import t.csv --json").json["rows"][0]["flops"] == flops


@pytest.mark.parametrize(
    ("last", "kept"),
    [
        ("Total,3,30,2", False),
        ("TOTAL:,,,2", False),
        ("Sum,3,30,2", False),
        ("mean,1.5,15,1", False),
        ("sum,1,8,1", True),
    ],
)
def test_a_row_of_totals_is_no_kernel(cli, last, kept):
    table(",flop,B,s", "a,1,10,1", "b,2,20,1", last)
    done = cli("import t.csv --json")
    assert (len(done.json["rows"]), "left out" in done.said) == (2 + kept, not kept)


@pytest.mark.parametrize("name", ["gpp_cc89_clean.csv", "gpp_wide_rearranged.csv"])
def test_a_real_profile(cli, data, name):
    [row] = cli("import --json --preset rtx4090", data / "ncu" / name).json["rows"]
    assert (row["flops"], row["dtype"]) == (1_963_812_210_336 + 49_082_724_716, "fp64")
    assert (row["bytes"], row["bytes_llc"], row["bytes_l1"]) == (
        134_957_158_144,
        225_714_841_568,
        455_104_804_320,
    )
    assert (row["seconds"], row["bound"]) == (approx(22.765, abs=1e-3), "compute")


def test_a_real_ragged_profile(cli, data):
    rows = cli("import --json", data / "ncu/bert_flashattn_ids5-9.csv").json["rows"]
    assert [row["launch"] for row in rows] == [5, 6, 7, 8, 9]
    assert (rows[0]["seconds"], rows[0]["bytes"], rows[0]["flops"]) == (
        approx(7.744e-6, rel=1e-4),
        415_488,
        None,
    )


def test_a_real_failed_profile(cli, data):
    done = cli("import", data / "ncu/gpp_launch_failed_nan.csv")
    assert (done.status, "the profile failed: LaunchFailed" in done.err) == (2, True)
