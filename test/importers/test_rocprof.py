"""rocprof's counters, and roofs that other tools measured."""

import json
from pathlib import Path

import pytest
from pytest import approx

from objblas import import_rows, model

VECTOR = [f"SQ_INSTS_VALU_{op}_F{n}" for op in ("ADD", "MUL", "FMA", "TRANS") for n in (16, 32, 64)]
MATRIX = [f"SQ_INSTS_VALU_MFMA_MOPS_{kind}" for kind in ("F16", "BF16", "F32", "F64")]
NO_FLOPS = dict.fromkeys(VECTOR + MATRIX, 0)
MI300 = {"RDREQ_sum": 10, "RDREQ_32B_sum": 1, "WRREQ_sum": 3, "WRREQ_64B_sum": 2}
MI300 = {f"TCC_EA0_{name}": count for name, count in MI300.items()}


def wide(counters, name="wide.csv"):
    head = ["Index", "KernelName", *counters, "BeginNs", "EndNs"]
    line = [0, '"k(int, int) [clone .kd]"', *counters.values(), 2**60, 2**60 + 500]
    Path(name).write_text("".join(",".join(map(str, cells)) + "\n" for cells in (head, line)))
    return name


def long(counters, name):
    lines = [f"1,k,{len(name)}000,{len(name)}500,{counter},{n}" for counter, n in counters.items()]
    head = "Dispatch_Id,Kernel_Name,Start_Timestamp,End_Timestamp,Counter_Name,Counter_Value"
    Path(name).write_text("\n".join(["hello", head, *lines, "done"]))
    return name


@pytest.mark.parametrize(
    ("counters", "flops", "peak"),
    [
        ({"SQ_INSTS_VALU_FMA_F64": 10, "SQ_INSTS_VALU_ADD_F32": 1}, 64 * 21, 81_700),
        ({"SQ_INSTS_VALU_FMA_F64": 1, "SQ_INSTS_VALU_MFMA_MOPS_F64": 2}, 128 + 1024, 163_400),
    ],
)
def test_vector_and_matrix_flops(cli, counters, flops, peak):
    done = cli("import --preset mi300x --json", wide(NO_FLOPS | counters))
    [row] = done.json["rows"]
    assert row["flops"] == flops
    assert row["peak_gflops"] == approx(peak)
    assert row["seconds"] == 5e-7
    assert ("not yet confirmed on a real file" in done.said) == any("MFMA" in x for x in counters)


@pytest.mark.parametrize(
    ("counters", "moved"),
    [
        (MI300 | {"TCC_BUBBLE_sum": 4}, 4 * 128 + 5 * 64 + 32 + 2 * 64 + 32),
        (MI300, None),
        ({"FETCH_SIZE": 1.5, "WRITE_SIZE": 0.5}, 2048),
    ],
)
def test_dram_bytes(counters, moved):
    assert import_rows(wide(counters))[0].bytes == moved


def test_passes_join_and_a_repeat_is_another_run():
    first = long(dict.fromkeys(VECTOR, 1), "a.csv")
    second = long(dict.fromkeys(MATRIX, 0) | {"FETCH_SIZE": 1, "WRITE_SIZE": 1}, "bb.csv")
    joined, again = import_rows([first, second, first])
    assert joined.flops == 64 * 15
    assert joined.bytes == 2048
    assert "packed" in joined.doubt
    assert again.bytes is None
    assert again.doubt[:11] == "matrix work"


def test_real_files(cli, data):
    roofs = data / "rocprof/roofline.csv"
    rows = import_rows(data / "rocprof/wide.csv", preset=roofs)
    assert [(row.flops, round(1e9 * row.seconds), row.bytes) for row in rows] == [
        (0, 20_640, 16_777_984),
        (0, 16_800, 14_201_792),
        (0, 16_320, 14_212_224),
    ]
    assert rows[0].bytes_llc == 2**24
    assert rows[0].bound == "memory"
    assert rows[0].bandwidth_gbs == 1388.9302
    done = cli("import --json", data / "rocprof/long.csv")
    [row] = done.json["rows"]
    assert row["seconds"] == approx(20_480e-9)
    assert row["flops"] is None
    assert row["bytes"] is None
    assert "rocprof-compute profile" in done.err
    peaks = [model.roofs(roofs, "fp64", unit=unit).peak_tflops for unit in ("vector", "matrix")]
    assert peaks == approx([20.2725, 41.4976], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "peak", "rates"),
    [("cascadelake", 3.4999, (13932.9, 1361.2, 203.2)), ("edison", 0.35579, (1723.23, 669.08, 83))],
)
def test_real_ert_roofs(data, name, peak, rates):
    roofs = model.roofs(data / f"ert/{name}.json", "fp64")
    assert roofs.peak_tflops == approx(peak)
    assert roofs.bandwidth_gbs == approx(dict(zip(("L1", "LLC", "memory"), rates)))


def test_ert_with_two_precisions_and_no_l3():
    gflops = [["FP32 GFLOPs", 2000], ["FP64 GFLOPs", 1000], ["No-FMA", 500]]
    roofs = {"gflops": {"data": gflops}, "gbytes": {"data": [["L2", 90], ["HBM", 9]]}}
    Path("ert.json").write_text(json.dumps({"empirical": roofs}))
    assert [model.roofs("ert.json", dtype).peak_tflops for dtype in ("fp64", "fp32")] == [1, 2]
    assert model.roofs("ert.json", "fp64").bandwidth_gbs == {"LLC": 90, "memory": 9}


@pytest.mark.parametrize(
    "text",
    ['{"empirical": {"gbytes": 3}}', "device,HBMBw,FP64Flops\n0,1\n", "device,HBMBw\n0,fast"],
)
def test_broken_roofs_are_errors(text):
    Path("roofs.txt").write_text(text)
    with pytest.raises(ValueError, match=r"roofs\.txt(, line 2)?: "):
        model.roofs("roofs.txt", "fp64")
