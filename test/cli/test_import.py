import json
from pathlib import Path

import pytest
from pytest import approx

from objblas import load
from objblas.measure.roofs.roof import Roof
from objblas.model.levels import Level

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
    assert row["kernel"] == "k<int, 2>"
    assert row["dtype"] == "fp32"
    assert row["flops"] == 5e6
    assert row["seconds"] == approx(12.5e-6)
    assert row["oi"] == 2
    assert row["oi_llc"] == 1
    assert row["oi_l1"] == 0.5
    assert row["bound"] == "memory"
    assert row["roofline_gflops"] == 3110
    assert row["peak_gflops"] == 19500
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
    assert done.json["rows"][0]["flops"] is None
    assert "--flops" in done.err
    [row] = cli("import ncu.csv --json --flops 1G --dtype bf16 --preset a100-40").json["rows"]
    assert row["flops"] == 1e9
    assert row["peak_gflops"] == 312_000


def test_an_unknown_unit_is_not_guessed(cli):
    export(COUNTERS | {"dram__bytes.sum": ("sector", "3")})
    done = cli("import ncu.csv")
    assert done.status == 2, done.err
    assert "line 4: dram__bytes.sum has the unit 'sector'" in done.err


def test_a_plain_table(cli):
    Path("t.csv").write_text(
        "Timings\nSeconds;Name;FLOPS;Bytes\n0,5;[red]$x$;2.000.000.000;1e9\n;;;\n2;b;;8\n"
    )
    first, second = cli("import t.csv --json --peak-tflops 1 --bw-mem-gbs 10 --plot t.png").json[
        "rows"
    ]
    assert first["gflops"] == 4
    assert first["percent_of_roofline"] == 20
    assert second["flops"] is None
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
    roofs += [Roof(n, "", Level.DRAM, "read").as_dict(5 * n) for n in (1, 8)]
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
    assert [row["kernel"] for row in done.json["rows"]] == ["a", "b\nc"]
    assert done.err == ""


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
    assert len(done.json["rows"]) == 2 + kept
    assert ("left out" in done.said) == (not kept)


@pytest.mark.parametrize("name", ["gpp_cc89_clean.csv", "gpp_wide_rearranged.csv"])
def test_a_real_profile(cli, data, name):
    [row] = cli("import --json --preset rtx4090", data / "ncu" / name).json["rows"]
    assert row["flops"] == 1_963_812_210_336 + 49_082_724_716
    assert row["dtype"] == "fp64"
    assert row["bytes"] == 134_957_158_144
    assert row["bytes_llc"] == 225_714_841_568
    assert row["bytes_l1"] == 455_104_804_320
    assert row["seconds"] == approx(22.765, abs=1e-3)
    assert row["bound"] == "compute"


def test_a_real_ragged_profile(cli, data):
    rows = cli("import --json", data / "ncu/bert_flashattn_ids5-9.csv").json["rows"]
    assert [row["launch"] for row in rows] == [5, 6, 7, 8, 9]
    assert rows[0]["seconds"] == approx(7.744e-6, rel=1e-4)
    assert rows[0]["bytes"] == 415_488
    assert rows[0]["flops"] is None


def test_a_real_failed_profile(cli, data):
    done = cli("import", data / "ncu/gpp_launch_failed_nan.csv")
    assert done.status == 2, done.err
    assert "the profile failed: LaunchFailed" in done.err


TENSOR = "sm__inst_executed_pipe_tensor.sum"


def only_row(cli, words=""):
    done = cli(f"import ncu.csv --json {words}")
    return done.json["rows"][0], done.said


def test_halves_come_in_pairs_and_have_a_vector_peak(cli):
    export(COUNTERS | {SCALAR.format(op): ("inst", "1e6") for op in ("hadd", "hmul", "hfma")})
    row, _ = only_row(cli, "--preset a100-40")
    assert row["flops"] == 13e6
    assert row["dtype"] == "fp16"
    assert row["peak_gflops"] == 78_000
    assert only_row(cli, "--preset mi300x")[0]["peak_gflops"] == 163_400
    row, said = only_row(cli, "--preset max1550")
    assert row["peak_gflops"] is None
    assert row["bound"] is None
    assert "no fp16 vector peak" in said


@pytest.mark.parametrize(
    ("tensor", "hfma", "flops"), [(1e6, 32e6, 5e6), (1, 3, 5e6), (1e6, 8e6, None), (10, 1e6, 9e6)]
)
def test_constants_loaded_on_the_tensor_pipe(cli, tensor, hfma, flops):
    export(COUNTERS | {TENSOR: ("inst", tensor), SCALAR.format("hfma"): ("inst", hfma)})
    row, _ = only_row(cli)
    assert row["flops"] == flops
    assert bool(row["doubt"]) == (flops == 9e6)


def test_without_the_tensor_counter_the_flops_are_in_doubt(cli):
    export(without=[TENSOR])
    row, said = only_row(cli)
    assert "tensor work was not counted" in row["doubt"]
    assert row["doubt"] in said


def test_tensor_operations_count_once_however_they_are_split(cli):
    splits = {
        "src_bf16_dst_fp32": 3e9,
        "src_fp64": 0,
        "op_hmma_src_bf16_dst_fp32_sparsity_off": 1e9,
    }
    splits |= {"op_hgmma_src_bf16_dst_fp32_sparsity_off": 2e9}
    paths = {f"sm__ops_path_tensor_{name}.sum": ("", count) for name, count in splits.items()}
    export(COUNTERS | paths | {TENSOR: ("inst", "64")})
    row, _ = only_row(cli, "--preset a100-40")
    assert row["flops"] == 3e9 + 5e6
    assert row["dtype"] == "bf16"
    assert row["peak_gflops"] == 312_000


@pytest.mark.parametrize("wide", [False, True])
def test_the_usual_sets_hold_rates(cli, wide):
    rate = "smsp__sass_thread_inst_executed_op_{}_pred_on.sum.per_cycle_elapsed"
    derived = "derived__{}__sass_thread_inst_executed_op_ffma_pred_on_x2"
    metrics = {
        "gpu__time_duration.sum": ("ms", "2"),
        "smsp__cycles_elapsed.avg.per_second": ("Ghz", "1.50"),
        derived.format("sm"): ("inst", "13,824"),  # the peak
        derived.format("smsp"): ("inst", "100"),
        rate.format("fadd"): ("inst/cycle", "10.50"),
        rate.format("fmul"): ("inst/cycle", "0"),
        "dram__bytes.sum.per_second": ("Tbyte/s", "1.25"),
        "lts__t_sectors.sum": ("sector", "1,000,000"),
        "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed": ("%", "0"),
    }
    export(metrics, wide)
    row, _ = only_row(cli)
    assert row["flops"] == 110.5 * 3e6
    assert row["bytes"] == 2.5e9
    assert row["bytes_llc"] == 32e6
    assert row["dtype"] == "fp32"
    assert row["doubt"] is None


def test_kernels_are_picked_and_summed(cli):
    table("cool,1,1,1", "hot<int>,2,4,3", "cool,1,,1", "hot<int>,2,4,3")
    hot, cool = cli("import t.csv --sum --json").json["rows"]
    assert hot["launches"] == 2
    assert hot["flops"] == 4
    assert hot["oi"] == 0.5
    assert hot["time_share"] == 0.75
    assert cool["seconds"] == 2
    assert cool["bytes"] is None
    for pattern in ("HOT", "h*<int", "^h.t"):
        assert len(cli(f"import t.csv --json --kernel {pattern}").json["rows"]) == 2
    assert "Among them are: cool; hot<int>" in cli("import t.csv --kernel (warm").said


def test_one_table_of_short_names_and_no_empty_column(cli):
    name = '"void at::native::reduce_kernel<(int)512, at::Op<{}, {}>>(Params)",,8,1'
    table(name.format("float", 1), name.format("float", 2), name.format("half", 1))
    _, head, _, *lines = cli("import t.csv").out.splitlines()
    assert head.split() == ["Kernel", "Time", "GB/s"]
    names = [line.split()[0] for line in lines[:3]]
    assert names == [f"reduce_kernel<{words}>" for words in ("float,1", "float,2", "half")]


def test_l2_is_scored_wherever_its_bytes_are_known(cli):
    rates = dict(zip(Level, (400, 100, 50, 20)))
    roofs = [Roof(1, "", level, "read").as_dict(rate) for level, rate in rates.items()]
    Path("node.json").write_text(json.dumps({"roofs": [Roof(1, "fp64").as_dict(50), *roofs]}))
    table("a,1e9,1e9,1,8e9,2e9", header="name,flops,bytes,seconds,bytes_l2,bytes_llc")
    [row] = cli("import t.csv --preset node.json --json").json["rows"]
    assert row["bound"] == "L2"
    assert [row["oi_l2"], row["oi_llc"], row["oi"]] == [1 / 8, 1 / 2, 1]
    assert [row[level.column("bandwidth{}_gbs")] for level in Level] == [400, 100, 50, 20]
    [row] = cli("import t.csv --preset node.json --bandwidth-l2 900 --json").json["rows"]
    assert row["bound"] == "memory"


def test_real_constant_loads(cli, data):
    rows = cli("import --json", data / "ncu/bert_flashattn_ids5-9.csv").json["rows"]
    assert [row["flops"] for row in rows] == [None, 0, None, None, 51_200 + 10_240 + 2 * 61_440]
    assert rows[1]["dtype"] is None


def test_real_tensor_work_without_its_counter(cli, data):
    lines = (data / "ncu/bert_flashattn_ids5-9.csv").read_text().splitlines(True)
    Path("ncu.csv").write_text("".join(line for line in lines if TENSOR not in line))
    row, said = only_row(cli)
    assert row["flops"] is None
    assert TENSOR in said


def test_one_flop_count_goes_to_the_tensor_launches_alone(cli, data):
    words = f"import --flops {2 * 20480**3} --dtype fp16 --preset a100-40 --json"
    rows = cli(words, data / "ncu/a100_tensor_gemm.csv").json["rows"]
    assert [row["flops"] is None for row in rows] == [True] * 4 + [False] * 7
    assert max(row["percent_of_roofline"] for row in rows) < 100
