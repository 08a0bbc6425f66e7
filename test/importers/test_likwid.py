from pathlib import Path

import pytest
from pytest import approx

from objblas import import_rows

SCALAR, PACKED = (f"FP_ARITH_INST_RETIRED_{kind}_DOUBLE" for kind in ("SCALAR", "256B_PACKED"))


def section(group, times, metrics, events=None, region="loop", as_csv=False):
    """One region's tables, with a STAT table of figures that must not be read."""
    threads = [f"HWThread {number}" for number in range(len(times))]
    info = [("Region Info", *threads), ("RDTSC Runtime [s]", *(f"{t:.6f}" for t in times))]
    raw = [("Event", "Counter", *threads), *((e, "PMC0", *n) for e, n in (events or {}).items())]
    rates = [("Metric", *threads), ("Runtime (RDTSC) [s]", *(f"{t:.4f}" for t in times))]
    rates += [(name, *values) for name, values in metrics.items()]
    stat = [
        ("Metric", "Sum", "Min", "Max", "Avg"),
        *((f"{name} STAT", 7, 7, 7, 7) for name in metrics),
    ]
    if as_csv:
        title = ("TABLE", *[f"Region {region}"] * bool(region))
        lines = [(*title, "Group 1 Raw", group, 3), *info * bool(region), *raw]
        lines += [(*title, "Group 1 Metric", group, 3), *rates, ("a program", "prints"), *stat]
        return "".join(",".join(map(str, line)) + ",,\n" for line in lines)
    tables = [info] * bool(region) + [raw, rates, stat]
    boxes = ("".join(f"| {' | '.join(map(str, line))} |\n" for line in table) for table in tables)
    return f"Region {region}, " * bool(region) + f"Group 1: {group}\n" + "+--+\nhi\n".join(boxes)


def imported(*texts, **options):
    paths = [Path(f"{index}.txt") for index in range(len(texts))]
    for path, text in zip(paths, texts):
        path.write_text(f"before\n{text}after\n")
    return import_rows(paths, **options)


@pytest.mark.parametrize("as_csv", [False, True])
@pytest.mark.parametrize("region", ["loop", None])
def test_counts_are_summed_over_threads_and_sockets_before_dividing(as_csv, region):
    metrics = {
        "DP [MFLOP/s]": (1000, 3000, 500, "nan"),
        "AVX DP [MFLOP/s]": (9, 9, 9, 9),
        "Memory bandwidth [MBytes/s]": (4000, 0, 1000, "-"),
        "Operational intensity": (0.25, "inf", 0.5, "-"),
    }
    [row] = imported(section("MEM_DP", (2, 1, 4, 0), metrics, region=region, as_csv=as_csv))
    assert row.kernel == (region or "program")
    assert row.threads == 3
    assert row.seconds == 4
    assert row.dtype == "fp64"
    assert row.flops == 7e9
    assert row.bytes == 12e9
    assert row.oi == 7 / 12


def test_a_thread_that_ran_but_has_no_figure_leaves_the_flops_empty(caplog):
    [row] = imported(section("FLOPS_DP", (1, 1), {"DP [MFLOP/s]": (1000, "-")}))
    assert row.flops is None
    assert row.bytes is None
    assert row.seconds == 1
    assert "left empty: flops, DRAM traffic" in caplog.text


def test_events_sharpen_a_metric_but_never_overrule_it():
    events = {
        SCALAR: [10],
        PACKED: [1000],
        SCALAR.replace("SCALAR", "128B_PACKED"): [0],
        "DRAM_CHANNEL_0": [100],
    }
    metrics = {"DP [MFLOP/s]": ["0.0040"], "Memory bandwidth [MBytes/s]": ["0.0256"]}
    [row] = imported(section("MEM_DP", [1], metrics, events))
    assert row.flops == 4010
    assert row.bytes == 25_600


def test_groups_join_by_region_and_repeats_stay_apart():
    def run(group, metric, rate):
        return "".join(section(group, [1], {metric: [rate * n]}, region=f"r{n}") for n in (1, 2))

    rows = imported(
        run("MEM1", "Memory bandwidth (channels 0-3) [MBytes/s]", 1),
        run("FLOPS_DP", "DP [MFLOP/s]", 1) + run("FLOPS_DP", "DP [MFLOP/s]", 10),
        run("MEM2", "Memory bandwidth (channels 4-7) [MBytes/s]", 2),
        run("FLOPS_SP", "SP [MFLOP/s]", 4) + run("L3", "L3 access bandwidth [MBytes/s]", 7),
    )
    assert [(row.kernel, row.flops, row.dtype, row.bytes, row.bytes_llc) for row in rows] == [
        ("r1", 5e6, "fp32", 3e6, 7e6),
        ("r2", 10e6, "fp32", 6e6, 14e6),
        ("r1", 10e6, "fp64", None, None),
        ("r2", 20e6, "fp64", None, None),
    ]
    assert rows[0].run_id == rows[1].run_id != rows[2].run_id


def test_zens_one_event_is_not_counted_for_both_precisions():
    events = {"RETIRED_SSE_AVX_FLOPS_ALL": [3_000_000]}
    texts = (section(f"FLOPS_{p}", [1], {f"{p} [MFLOP/s]": [3]}, events) for p in ("DP", "SP"))
    [row] = imported(*texts)
    assert row.flops == 3e6
    assert row.flops_fp64 is None


def test_half_of_the_channels_is_not_the_traffic(caplog):
    [row] = imported(section("MEM1", [1], {"Memory bandwidth (channels 0-3) [MBytes/s]": [5]}))
    assert row.bytes is None
    assert "MEM1 needs MEM2" in caplog.text


def test_runs_of_unlike_length_are_joined_with_a_doubt():
    flops = section("FLOPS_DP", [1], {"DP [MFLOP/s]": [1]})
    [row] = imported(section("MEM", [3], {"Memory bandwidth [MBytes/s]": [1]}), flops)
    assert row.seconds == 1
    assert row.doubt == "joined from runs of 1 s and 3 s"


@pytest.mark.parametrize(
    ("cpu", "bits", "flops"), [("Fujitsu A64FX", None, 90), ("Arm", 256, 50), ("Arm", None, None)]
)
def test_sve(cpu, bits, flops):
    metrics = {f"DP (FP+SVE{width}) [MFLOP/s]": [1] for width in (128, 256, 512)}
    events = {"FP_DP_FIXED_OPS_SPEC": [10], "FP_DP_SCALE_OPS_SPEC": [20]}
    text = f"CPU name:\t\nCPU type:\t{cpu}\n" + section("FLOPS_DP", [1], metrics, events)
    assert imported(text, sve_bits=bits)[0].flops == flops


def test_a_group_that_takes_loads_for_dram_traffic_is_not_believed():
    text = section("MEM", [1], {"Memory bandwidth [MBytes/s]": [64]}, {"MEM_ACCESS_RD": [10**6]})
    assert imported(text)[0].bytes is None


def test_a_cell_that_is_no_number_is_an_error():
    with pytest.raises(ValueError, match=r"0.txt, line \d+: DP \[MFLOP/s\] is '1x'"):
        imported(section("FLOPS_DP", [1], {"DP [MFLOP/s]": ["1x"]}))


def test_a_table_without_its_title_is_not_given_to_the_region_before():
    text = section("FLOPS_DP", [1], {"DP [MFLOP/s]": [1]})
    with pytest.raises(ValueError, match="no title says whose"):
        imported(text + text.partition("\n")[2])


def test_real_regions(data):
    rows = {row.kernel: row for row in import_rows(data / "likwid/zen2_regions.txt")}
    row = rows["function_a"]
    assert len(rows) == 5
    assert row.flops == 3.2e9
    assert row.bytes == 12_826_348_800
    assert row.seconds == approx(1.49943, abs=1e-5)
    assert row.threads == 1
    assert row.dtype == "fp64"


def test_real_csv_files_join(data):
    files = [data / f"likwid/coffeelake_{group}.csv" for group in ("l3", "flops")]
    small, _, large, _ = import_rows(files)
    assert large.seconds == 0.001895
    assert large.flops == 4_194_314
    assert large.bytes_llc == 42_621_376
    assert small.flops == 32_778
    assert small.bytes_llc == 219_200
    assert small.bytes is None


def test_real_threads(cli, data):
    [row] = import_rows(data / "likwid/zen2_two_threads.txt")
    assert row.seconds == 64.1412
    assert row.threads == 2
    assert row.bytes_l2 == 1_714_464_576
    assert row.flops is row.bytes is row.bytes_llc is None
    assert "likwid-perfctr -C" in cli("import", data / "likwid/zen2_two_threads.txt").err
