"""Expected tokens a second, against the rates that NVIDIA publishes: python bench/serving.py

The figures are from TensorRT-LLM's documentation: "Performance Overview", and "Best Performance
Practices for DeepSeek-R1" for the cases that have a batch. The overview runs at full load and
gives no batch. For those, ours is nine tenths of the largest that fits, and at most 2,048 for
each set of requests, which are that server's defaults.
"""

import statistics
from typing import NamedTuple

from objblas import model


def sizes(model_type, hidden, layers, heads, kv_heads, vocabulary, **others):
    return {
        "model_type": model_type,
        "hidden_size": hidden,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "vocab_size": vocabulary,
        **others,
    }


QWEN = {"num_experts": 128, "num_experts_per_tok": 8}
MODELS = {
    "Llama-3.3-70B": sizes("llama", 8192, 80, 64, 8, 128256, intermediate_size=28672),
    "Qwen3-30B-A3B": sizes("qwen3_moe", 2048, 48, 32, 4, 151936, head_dim=128, **QWEN)
    | {"intermediate_size": 6144, "moe_intermediate_size": 768},
    "Qwen3-235B-A22B": sizes("qwen3_moe", 4096, 94, 64, 4, 151936, head_dim=128, **QWEN)
    | {"intermediate_size": 12288, "moe_intermediate_size": 1536},
    "gpt-oss-120b": sizes("gpt_oss", 2880, 36, 64, 8, 201088, intermediate_size=2880)
    | {"num_local_experts": 128, "num_experts_per_tok": 4, "sliding_window": 128},
    "DeepSeek-R1": sizes("deepseek_v3", 7168, 61, 128, 128, 129280, intermediate_size=18432)
    | {"n_routed_experts": 256, "num_experts_per_tok": 8, "n_shared_experts": 1}
    | {"moe_intermediate_size": 2048, "first_k_dense_replace": 3}
    | {"kv_lora_rank": 512, "q_lora_rank": 1536, "v_head_dim": 128}
    | {"qk_rope_head_dim": 64, "qk_nope_head_dim": 128},
}
CHECKPOINTS = {
    "fp8": {"quant_algo": "FP8"},
    "fp4": {"quant_algo": "NVFP4"},
    "fp4 MLPs": {"quant_algo": "NVFP4", "exclude_modules": ["self_attn"]},
    "mxfp4": {"quant_method": "mxfp4", "modules_to_not_convert": ["self_attn"]},
}


class Case(NamedTuple):
    name: str
    checkpoint: str
    preset: str
    devices: int
    parallel: str
    published: float  # tokens a second, for each device
    prompt: int = 1024
    answer: int = 1024
    batch: int | None = None
    kv_dtype: str = "fp8"


CASES = [
    Case("DeepSeek-R1", "fp4 MLPs", "b200", 8, "expert", 36384 / 8, 1024, 2048, 3072, "bf16"),
    Case("DeepSeek-R1", "fp4 MLPs", "b200", 8, "expert", 43146 / 8, 1024, 2048, 7168),
    Case("DeepSeek-R1", "fp8", "h200", 8, "expert", 11489 / 8, 1024, 2048, 1024, "bf16"),
    Case("Llama-3.3-70B", "fp4", "b200", 1, "tensor", 6842),
    Case("Llama-3.3-70B", "fp4", "b200", 1, "tensor", 1362, 8192),
    Case("Llama-3.3-70B", "fp8", "h200", 2, "tensor", 2582),
    Case("Llama-3.3-70B", "fp8", "h200", 2, "tensor", 537, 8192),
    Case("Llama-3.3-70B", "fp8", "h100", 2, "tensor", 2209, 1000, 1000),
    Case("Qwen3-30B-A3B", "fp4", "b200", 1, "tensor", 26611),
    Case("Qwen3-235B-A22B", "fp4", "b200", 4, "expert", 5756),
    Case("Qwen3-235B-A22B", "fp8", "h200", 4, "expert", 3268),
    Case("gpt-oss-120b", "mxfp4", "h200", 1, "tensor", 6798),
]


def expected(case, batch):
    config = MODELS[case.name] | {"quantization_config": CHECKPOINTS[case.checkpoint]}
    options = {"tp": case.devices, "parallel": case.parallel, "kv_dtype": case.kv_dtype}
    options |= {"batch": batch, "prompt": case.prompt, "generate": case.answer}
    return model.llm(config, model.roofs(case.preset), **options).results[0]


print("| model | devices | prompt, answer | batch | published | expected | ratio |")
print("|---|---|---|---|---|---|---|")
factors = []
for case in CASES:
    queues = case.devices if case.parallel == "expert" else 1
    batch = case.batch or min(int(0.9 * expected(case, 1)["largest_batch"]), 2048 * queues)
    rate = expected(case, batch)["expected_tokens_per_second"] / case.devices
    factors.append(max(rate / case.published, case.published / rate))
    print(
        f"| {case.name}, {case.checkpoint} | {case.devices} x {case.preset}"
        f" | {case.prompt}, {case.answer} | {batch:,} | {case.published:,.0f}"
        f" | {rate:,.0f} | {rate / case.published:.2f} |"
    )
within = sum(factor <= 1.5 for factor in factors)
print(f"\n{within} of {len(CASES)} are within 1.5; the median is {statistics.median(factors):.2f}.")
