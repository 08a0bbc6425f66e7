"""Counters of newer devices, and files from newer tools."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from pytest import approx

import objblas

NSIGHT = '"ID","Kernel Name","Metric Name","Metric Unit","Metric Value"\n'


def nsight(*metrics, **options):
    Path("ncu.csv").write_text(NSIGHT + "".join(f'"0","k",{line}\n' for line in metrics))
    [row] = objblas.import_rows("ncu.csv", **options)
    return row


def perf(cli, **events):
    lines = "".join(
        f"{count},,{name.replace('__', '.')},1,100.00,,\n" for name, count in events.items()
    )
    Path("perf.csv").write_text(f"1000000000,ns,duration_time,1,100.00,,\n{lines}")
    return cli("import --json perf.csv")


def test_likwid_with_no_clock_uses_its_events(data):
    [row] = objblas.import_rows(data / "likwid/no_clock.txt")
    assert row.flops == 80_000_096
    assert row.bytes is None
    assert row.seconds is None


def test_a_derived_rate_with_a_bare_unit():
    row = nsight(
        "gpu__time_duration.sum,ms,2", "derived__lts__lts2xbar_bytes.sum.per_second,Tbyte,1.5"
    )
    assert row.bytes_llc == 3e9


def test_the_roofline_sections_body_gives_rates_and_no_totals(data, cli):
    [row] = objblas.import_rows(data / "ncu/roofline_section.csv", preset="rtx5090")
    assert row.gflops == approx(344.2, abs=0.1)
    assert row.gbs == approx(345.14)
    assert row.dtype == "fp32"
    assert row.percent_of_roofline == approx(100 * 345.14 / 1792)
    assert row.seconds is None
    assert row.flops is None
    assert "344" in cli("import", data / "ncu/roofline_section.csv").out


@pytest.mark.parametrize(
    ("source", "dtype", "peak"),
    [("fp4", "fp4", 9000), ("fp4_fp6", "fp6", 4500), ("fp4_fp6_fp8", "fp8", 4500)],
)
def test_blackwells_narrow_types_have_their_own_peaks(source, dtype, peak):
    counted = f"sm__ops_path_tensor_src_{source}_dst_fp32.sum,,{3 * 10**12}"
    row = nsight("gpu__time_duration.sum,ms,1", "dram__bytes.sum,Mbyte,1", counted, preset="b200")
    assert row.dtype == dtype
    assert row.percent_of_roofline == approx(100 * 3000 / peak)


def test_fp4_can_be_given(cli):
    Path("a.csv").write_text("name,flops,bytes,seconds\nk,3e12,1e6,1e-3\n")
    assert (
        cli("import --json a.csv --dtype fp4 --preset b200").json["rows"][0]["peak_gflops"] == 9e6
    )


def test_mi300_reads_its_l2_128_bytes_at_a_time(data):
    Path("a.csv.gz").write_bytes(gzip.compress((data / "rocprof/mi300x_copy.csv").read_bytes()))
    assert objblas.import_rows("a.csv.gz")[0].bytes_llc == 16_777_216


def test_what_may_be_packed_is_marked(data):
    rows = objblas.import_rows(data / "rocprof/mixbench_packed.csv")
    assert ["packed" in (row.doubt or "") for row in rows] == [True, True, False, True]
    assert rows[2].flops == 1_509_949_440


def test_rocprofv3s_database():
    counters = {"SQ_INSTS_VALU_MFMA_MOPS_F6F4": 1000.0, "FETCH_SIZE": 3.0, "WRITE_SIZE": 1.0}
    with closing(sqlite3.connect("run.db")) as database, database:
        database.execute(
            "CREATE TABLE counters_collection"
            ' (dispatch_id, kernel_name, counter_name, value, start, "end")'
        )
        entries = [(7, "gemm<a, b>", name, value, 1000, 3000) for name, value in counters.items()]
        database.executemany("INSERT INTO counters_collection VALUES (?, ?, ?, ?, ?, ?)", entries)
    [row] = objblas.import_rows("run.db")
    assert row.kernel == "gemm<a, b>"
    assert row.flops == 512_000
    assert row.dtype == "fp4"
    assert row.bytes == 4096
    assert row.seconds == approx(2e-6)


def test_intels_halves(cli):
    widths = ("scalar", "complex_scalar", "128b_packed", "256b_packed", "512b_packed")
    [row] = perf(cli, **{f"fp_arith_inst_retired2__{x}_half": 10 for x in widths}).json["rows"]
    assert row["flops_fp16"] == row["flops"] == 10 * (1 + 2 + 8 + 16 + 32)


def test_an_unknown_flop_counter_is_warned_of_and_zen_5_gets_its_own_metric(cli):
    done = perf(
        cli,
        fp_ret_sse_avx_ops__all=100,
        fp_ret_sse_avx_ops__scalar_single_flops=0,
        amx_ops_retired__bf16=5,
    )
    assert "amx_ops_retired.bf16 may count flops" in done.said
    assert "-M umc_mem_bandwidth ./your-program" in done.said
