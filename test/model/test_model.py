import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from objblas import model
from objblas.model.loop_nest import refill_bytes, register_intensity
from objblas.model.presets import load_preset, shipped_documents

BMG = model.roofs("bmg580", "bf16")
CUBE = (4096, 4096, 4096)


def test_balance_points():
    assert [BMG.balance(level) for level in ("L1", "LLC", "memory")] == approx(
        [8.018, 26.73, 256.6], rel=2e-4
    )


def test_gemm():
    found = model.gemm(*CUBE, BMG).as_dict()
    assert found["flops"] == 137_438_953_472
    assert found["bytes_mem"] == 100_663_296
    assert found["ai_mem"] == approx(1365.33, abs=0.01)
    assert found["bound"] == "compute"
    assert found["attainable_tflops"] == 117
    assert found["ai_llc"] is found["ai_l1"] is found["achieved_tflops"] is None


def test_the_two_ends_and_the_smallest_group():
    found = model.gemm(*CUBE, BMG, block=(256, 256, 32)).as_dict()
    assert found["ai_mem_no_reuse"] == approx(124.12, abs=0.01)
    assert found["bound"] == "compute"
    assert found["depends_on_reuse"] is True
    assert found["smallest_group"] == (2, 3)
    bounds = [
        model.gemm(*CUBE, BMG, block=(256, 256, 32), group=g).bound
        for g in ((1, 1), (2, 2), (1, 5), (2, 3))
    ]
    assert bounds == ["memory", "memory", "memory", "compute"]


def test_attention():
    found = model.attention(1, 32, 4096, 128, BMG).as_dict()
    assert found["flops"] == 274_877_906_944
    assert found["bytes_mem"] == 134_217_728
    assert found["ai_mem"] == 2048
    decoding = model.attention(1, 32, 1, 128, BMG, s_kv=4096, h_kv=8, causal=True)
    assert decoding.flops == 4 * 32 * 128 * 4096
    assert decoding.bound == "memory"
    assert decoding.traffic["memory"] == 2 * 128 * (2 * 32 + 2 * 8 * 4096)
    unfused = model.attention(1, 32, 4096, 128, BMG, unfused=True)
    assert unfused.traffic["memory"] == 134_217_728 + 8 * 32 * 4096**2
    assert unfused.bound == "memory"
    assert "fuse" in unfused.advice[0].change
    blocked = model.attention(1, 32, 4096, 128, BMG, h_kv=8, block=(128, 64, 128), group=(1, 1))
    assert blocked.traffic["memory"] == 2 * 128 * (2 * 32 * 4096 + 2 * 32 * 32 * 4096)


@given(st.integers(1, 30), st.integers(0, 30))
def test_causal_pairs_by_counting(s, earlier):
    pairs = sum(key <= query + earlier for query in range(s) for key in range(s + earlier))
    assert model.attention_counts(1, 1, s, 1, s_kv=s + earlier, causal=True).flops == 4 * pairs


def test_batch_accumulate_and_output_type():
    counts = model.gemm_counts(2, 3, 5, "fp8", batch=7, accumulate=True, out_dtype="float32")
    assert counts == (7 * 60, 7 * (10 + 15 + 2 * 4 * 6))


def test_tile_screen():
    narrow = model.tile((128, 64, 32), (16, 1), BMG)
    assert narrow.level("L1").intensity == approx(7.11, abs=0.005)
    assert narrow.bound == "L1"
    assert [(s["m_sg"], s["n_sg"]) for s in narrow.details["suggestions"]] == [(16, 32), (32, 16)]
    assert "No N helps while M_sg is 8" in narrow.advice[0].change
    square = model.tile((256, 16, 32), (16, 1), BMG)
    assert square.level("L1").intensity == 8
    assert square.bound == "L1"


@given(
    st.sampled_from(["fp64", "tf32", "bf16"]),
    st.sampled_from([16, 32, 48]),
    st.sampled_from([8, 16]),
)
def test_offers_cross_and_none_dominates_another(dtype, m, n):
    roofs = replace(model.roofs("h100", dtype, bw_l1_gbs=5000), units=None)  # so that any tile fits
    offers = [
        (s["m_sg"], s["n_sg"]) for s in model.tile((m, n, 16), (1, 1), roofs).details["suggestions"]
    ]
    assert 1 <= len(offers) <= 4
    assert all(model.tile((*offer, 16), (1, 1), roofs).bound == "compute" for offer in offers)
    assert not any(a != b and a[0] >= b[0] and a[1] >= b[1] for a in offers for b in offers)


def test_block_screen():
    plain = model.block((256, 256, 32), BMG)
    assert plain.level("LLC").intensity == 128
    assert plain.bound == "compute"
    assert "first_step" not in plain.details
    fused = model.block((32, 64, 128), BMG, attention=True).as_dict()
    assert fused["ai_llc"] == 32
    assert fused["bound"] == "compute"
    assert fused["first_step"] == {"ai_llc": 25.6, "bound": "LLC"}
    kept = model.block((64, 16, 32), BMG, resident="b")
    assert kept.level("LLC").intensity == 16
    assert kept.details["first_step"]["ai_llc"] == 12.8
    assert kept.details["suggestions"] == [{"m": 64, "n": 32, "k": 32, "ai_llc": 32}]
    assert "cp.async" not in kept.advice[0].change


def test_a_tie_goes_to_compute_and_the_unknown_is_not_judged():
    assert (
        model.block((256, 256, 32), model.roofs(peak_tflops=0.384, bw_llc_gbs=3)).bound == "compute"
    )
    assert model.block((8, 8, 8), model.roofs("rtx4090")).bound is None


def test_the_walk_ranks_advice_from_the_lowest_ceiling():
    found = model.gemm(
        *CUBE, BMG, block=(32, 32, 32), group=(8, 8), tile=(128, 64, 32), subgroups=(16, 1)
    )
    assert found.bound == "memory"
    assert [advice.level for advice in found.advice] == ["memory", "LLC", "L1"]


def test_profiler_figures_replace_estimates_and_are_doubted():
    found = model.gemm(*CUBE, BMG, block=(256, 256, 32), bytes_mem=1e9, bytes_llc=2e9, time_ms=3)
    assert found.traffic == {"memory": 1e9, "LLC": 2e9}
    assert found.bound == "memory"
    assert found.warnings == ()
    assert found.achieved_tflops == approx(45.81, abs=0.01)
    assert len(model.gemm(*CUBE, BMG, bytes_mem=1e9, time_ms=1).warnings) == 2


def test_the_priority_of_the_compute_roof():
    slowed = model.roofs("BMG580", frequency_mhz=2000)
    assert slowed.peak_tflops == approx(82.1, abs=0.01)
    assert slowed.bandwidth_gbs == approx({"L1": 10240, "LLC": 3072, "memory": 456})
    assert model.roofs("bmg580", frequency_mhz=2000, peak_tflops=5).peak_tflops == 5
    assert model.roofs("h100", frequency_mhz=1830).peak_tflops == 989.4
    assert model.roofs("h100", "fp32", frequency_mhz=990).peak_tflops == 66.9 / 2
    assert [model.roofs("a100-40", "fp64", unit=unit).peak_tflops for unit in (None, "vector")] == [
        19.5,
        9.7,
    ]


def test_every_preset_loads_and_has_sources():
    assert len(shipped_documents()) == 16
    for name in shipped_documents():
        assert load_preset(name).name == name
        assert load_preset(name).sources


MINE = {"peak_tflops": {"FP16": 10}, "bandwidth_gbs": {"memory": "1 TB/s"}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_users_own_preset(encoding):
    Path("mine.json").write_text(json.dumps(MINE), encoding)
    assert model.roofs("mine.json", "half").balance("memory") == 10


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{", "line 1"),
        ("[]", "object"),
        (json.dumps({"peak_tflops": {}}), "bandwidth_gbs is missing"),
        (json.dumps(MINE | {"mma_atom": [16.5, 8, 16]}), "mma_atom"),
        (json.dumps(MINE | {"bandwidth_gbs": {"memory": -1}}), "bandwidth_gbs.memory"),
        (json.dumps(MINE | {"peak_tflops": {"fp16": {"matrix": [1]}}}), "peak_tflops.fp16.matrix"),
        (json.dumps(MINE | {"mma_atom": [1, 2]}), "mma_atom"),
        (json.dumps(MINE | {"format_version": 2}), "format_version 2 is newer"),
        (
            json.dumps({"roofs": [{"kind": "compute", "threads": 1, "dtype": "fp64"}]}),
            r"roofs\[0\].gflops",
        ),
        ('{"name": "a", "name": "b"}', "twice"),
    ],
)
def test_a_malformed_preset_names_the_key(text, words):
    Path("mine.json").write_text(text)
    with pytest.raises(ValueError, match=words):
        model.roofs("mine.json")


def test_keys_that_a_preset_does_not_need_are_ignored_by_name(caplog):
    extra = {"bandwith_gbs": {}, "notes": "mine", "mma_atom": [16.0, 8, "16"]}
    nested = {
        "peak_tflops": {"fp16": {"matrix": 1, "sparse": 2}, "fp3": 3},
        "bandwidth_gbs": {"l2": 1},
    }
    Path("mine.json").write_text(json.dumps(MINE | extra | nested))
    found = model.roofs("mine.json", "fp16")
    assert found.mma_atom == (16, 8, 16)
    assert found.peak_tflops == 1
    assert found.bandwidth_gbs == {}
    assert all(
        word in caplog.text
        for word in ("Did you mean bandwidth_gbs", "notes", "sparse", "fp3", "l2")
    )


def test_cache_traffic_is_the_block_screen_while_the_blocks_fit():
    def tiled(blocks, capacity):
        return refill_bytes("tiled", (1024,) * 3, blocks, (6, 8), 8, capacity)

    assert tiled((64, 64, 64), 2**18) == model.gemm_counts(1024, 1024, 1024, reuse=(64, 64)).bytes
    assert tiled((64, 64, 64), 2**30) == model.gemm_counts(1024, 1024, 1024).bytes
    assert tiled((512, 512, 512), 2**18) > 8 * 1024**3  # B is fetched again for every row


def test_the_register_tile_pays_for_c_once_a_block():
    assert register_intensity("packed", (6, 8), 4, 8) == approx(
        2 * 48 * 4 / (8 * (4 * 14 + 2 * 48))
    )
    assert register_intensity("tiled", (6, 8), 4, 8) == 1 / 12


@pytest.mark.parametrize(
    ("preset", "dtype", "unit", "tflops"),
    [
        ("mi300x", "fp32", "matrix", 163.4),
        ("mi250x", "fp16", "vector", 95.7),
        ("mi355x", "fp16", "vector", 157.3),
        ("b200", "fp16", "vector", 150),
        ("l40s", "fp16", "vector", 91.6),
        ("l40s", "fp64", "vector", 1.43),
    ],
)
def test_the_lesser_peaks_are_there(preset, dtype, unit, tflops):
    assert model.roofs(preset, dtype, unit=unit).peak_tflops == tflops


def test_mi300xs_last_level_is_its_l2_and_the_l40s_has_its_usable_memory():
    assert model.roofs("mi300x").bandwidth_gbs["LLC"] == 34_400
    assert model.roofs("l40s").capacity_bytes == 45 * 2**30
