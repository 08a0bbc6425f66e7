"""Quantised weights, several devices, and whole answers."""

import json
from pathlib import Path

import pytest
from pytest import approx

from objblas import model

DENSE = {"model_type": "llama", "hidden_size": 1024, "intermediate_size": 4096, "vocab_size": 1000}
DENSE |= {"num_hidden_layers": 4, "num_attention_heads": 8, "num_key_value_heads": 2}
MIXTURE = DENSE | {"model_type": "mixtral", "num_local_experts": 8, "num_experts_per_tok": 2}
ATTENTION, MLP = 1024 * (1536 + 1024), 3 * 1024 * 4096  # of one layer
REST = 2 * 1000 * 1024 + 9 * 1024
GROUP = {"weights": {"type": "int", "num_bits": 4, "group_size": 32}, "targets": ["Linear"]}


def result(config=DENSE, preset="h100", **options):
    return model.llm(config, model.roofs(preset), **options).results[0]


@pytest.mark.parametrize(
    ("described", "stored", "arithmetic"),
    [
        ({"quant_method": "fp8", "weight_block_size": [128, 128]}, 1 + 4 / 128**2, "fp8"),
        ({"quant_method": "awq", "bits": 4, "group_size": 128}, 0.5 + 2.5 / 128, "bf16"),
        ({"quant_method": "gptq", "bits": 8, "group_size": -1}, 1, "bf16"),
        ({"quant_method": "mxfp4"}, 17 / 32, "bf16"),
        ({"quant_algo": "NVFP4"}, 9 / 16, "fp4"),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, 9 / 16, "bf16"),
        (
            {
                "quant_method": "compressed-tensors",
                "config_groups": {"a": GROUP},
                "ignore": ["lm_head"],
            },
            9 / 16,
            "bf16",
        ),
    ],
)
def test_weights_are_stored_with_their_scales(described, stored, arithmetic):
    found = result(DENSE | {"quantization_config": described}, "b200")
    assert found["weight_bytes"] == approx(4 * (ATTENTION + MLP) * stored + 2 * REST)
    assert set(found["arithmetic"]) == {"bf16", arithmetic}


@pytest.mark.parametrize(
    ("left_out", "wide"),
    [
        (["self_attn"], 4 * ATTENTION),
        (["model.layers.*.self_attn"], 4 * ATTENTION),
        (["model.layers.1"], ATTENTION + MLP),
        (["re:.*layers\\.[01]\\.mlp.*"], 2 * MLP),
        (["mlp.gate", "visual"], 0),
    ],
)
def test_modules_that_are_left_out_stay_wide(left_out, wide):
    config = DENSE | {"quantization_config": {"quant_algo": "FP8", "ignore": left_out}}
    assert result(config)["weight_bytes"] == 4 * (ATTENTION + MLP) + wide + 2 * REST


def test_a_flag_overrides_the_config_and_its_arithmetic_is_stated():
    config, roofs = DENSE | {"quantization_config": {"quant_algo": "FP8"}}, model.roofs("b200")
    narrow = model.llm(config, roofs, weight_dtype="fp4")
    assert narrow.results == model.llm(DENSE, roofs, weight_dtype="fp4").results
    assert "arithmetic is bf16. Kernels that multiply in fp4" in str(
        narrow.as_dict()["assumptions"]
    )
    faster = result(config, "b200", weight_dtype="fp4", gemm_dtype="fp4")
    assert faster["first_token_seconds"] < narrow.results[0]["first_token_seconds"] / 2


def test_an_unknown_method_is_warned_of(cli):
    Path("config.json").write_text(
        json.dumps(DENSE | {"quantization_config": {"quant_method": "x"}})
    )
    assert "'x' is not known" in cli("model llm . --preset h100").said


def test_all_reduces_are_timed_at_the_links_rate():
    decode = result(tp=4, batch=64)["decode"]
    exchange = decode["operators"][-1]
    assert exchange["bytes"] == decode["exchanged_bytes"] == 8 * 2 * 3 / 4 * 64 * 1024 * 2
    assert exchange["predicted_seconds"] == approx(exchange["bytes"] / 450e9)
    assert exchange["expected_seconds"] > 8e-6


def test_spread_experts_leave_each_device_its_own_requests():
    one, spread = result(MIXTURE, batch=64), result(MIXTURE, batch=64, tp=4, parallel="expert")
    assert spread["kv_bytes"] == one["kv_bytes"] / 4
    assert one["weight_bytes"] - spread["weight_bytes"] == 2 * 4 * 6 * MLP
    assert spread["prefill"]["flops"] == approx(one["prefill"]["flops"] / 4)
    with pytest.raises(ValueError, match="has none"):
        result(tp=2, parallel="expert")


@pytest.mark.parametrize("options", [{}, {"tp": 2}, {"tp": 4, "parallel": "expert"}])
def test_the_largest_batch_is_the_last_that_fits(options):
    largest = result(MIXTURE, generate=500, **options)["largest_batch"]
    study = model.llm(
        MIXTURE, model.roofs("h100"), batch=[1, largest, largest + 1], generate=500, **options
    )
    assert [own["fits"] for own in study.results] == [True, True, False]
    (warning,) = study.warnings()
    assert f"at batch {largest}, only" in warning


def test_an_answer_is_a_prompt_and_then_steps():
    whole, middle = result(batch=8, generate=100), result(batch=8, context=2048 + 50)
    seconds = middle["expected_first_token_seconds"] + 99 * middle["decode"]["expected_seconds"]
    assert whole["expected_tokens_per_second"] == approx(800 / seconds)
    assert middle["expected_tokens_per_second"] < middle["tokens_per_second"]
    assert result(preset="mi300x")["expected_tokens_per_second"] is None


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("qwen3-vl-8b", 8_190_735_360),
        ("llama-4-scout", 107_769_861_120),
        ("deepseek-v3.2", 671_877_929_216),
        ("nemotron-3-nano", 31_577_937_344),
    ],
)
def test_parameters_are_those_that_transformers_builds(data, name, parameters):
    assert model.llm(data / f"models/{name}.json", model.roofs("h100")).parameters == parameters


def test_real_deployments_fit(cli, data):
    found = result(data / "models/gpt-oss-120b.json")
    assert found["weight_bytes"] == approx(65_248_815_744, rel=1e-3)
    assert found["fits"]
    words = "model llm --json --preset b200 --tp 4 8 --parallel expert --batch 3072 --prompt 1Ki --"
    results = cli(words, data / "models/deepseek-v3.2.json").json["results"]
    assert [(own["tp"], own["fits"]) for own in results] == [(4, False), (8, True)]
