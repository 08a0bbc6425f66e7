"""What a config.json leaves unsaid, by its model_type. bench/llm.py checks each."""

from __future__ import annotations

from typing import Any, NamedTuple


class Family(NamedTuple):
    """A switch is True, False, or the key of the config that holds it."""

    defaults: dict[str, Any] = {}  # noqa: RUF012 - for keys that a file may leave out
    gated: bool = True  # the MLP has a gate beside its up projection
    qkv_bias: bool | str = "attention_bias"
    out_bias: bool | str = "attention_bias"
    mlp_bias: bool | str = False
    head_bias: bool | str = False
    norms: int = 2  # in a layer
    norm_bias: bool = False
    qk_norm: str = ""  # over one "head", or over "all"
    sliding: str = ""  # without layer_types, which layers have the window: "all", "late", or "most"
    query_gate: bool = False  # the query projection also makes a gate for the output
    sinks: bool = False


_NO_BIAS: dict[str, Any] = {"qkv_bias": False, "out_bias": False}
_QWEN2: dict[str, Any] = {"qkv_bias": True, "out_bias": False}
_CLASSIC: dict[str, Any] = {"gated": False, "norm_bias": True}
_ALL_BIAS: dict[str, Any] = {"qkv_bias": True, "out_bias": True, "mlp_bias": True}
_TIED = {"tie_word_embeddings": True}
_GEMMA = {**_TIED, "head_dim": 256}
_GEMMA2 = {**_GEMMA, "num_attention_heads": 8, "num_key_value_heads": 4, "sliding_window": 4096}
_HYBRID = Family({"head_dim": 256, "full_attention_interval": 4}, qk_norm="head", query_gate=True)

FAMILIES = {
    "llama": Family(mlp_bias="mlp_bias"),
    "granite": Family(mlp_bias="mlp_bias"),
    "smollm3": Family(_TIED, mlp_bias="mlp_bias"),
    "mistral": Family({"sliding_window": 4096}, sliding="all", **_NO_BIAS),
    "mixtral": Family(sliding="all", **_NO_BIAS),
    "qwen2": Family(sliding="late", **_QWEN2),
    "qwen2_moe": Family(**_QWEN2),
    "qwen3": Family({"head_dim": 128}, qk_norm="head", sliding="late"),
    "qwen3_moe": Family(qk_norm="head", sliding="all"),
    "qwen3_next": _HYBRID,
    "qwen3_5_text": _HYBRID,
    "qwen3_5_moe_text": _HYBRID,
    "gemma": Family(_GEMMA),
    "gemma2": Family({**_GEMMA2, "sliding_window_pattern": 2}, norms=4, sliding="most"),
    "gemma3_text": Family(
        {**_GEMMA2, "sliding_window_pattern": 6, "vocab_size": 262_208},
        norms=4,
        qk_norm="head",
        sliding="most",
    ),
    "phi": Family(norms=1, head_bias=True, **_CLASSIC, **_ALL_BIAS),
    "phi3": Family(sliding="all", **_NO_BIAS),
    "phimoe": Family(norm_bias=True, head_bias="lm_head_bias", sliding="all"),
    "gpt2": Family(_TIED, **_CLASSIC, **_ALL_BIAS),
    "gpt_neox": Family({"attention_bias": True}, mlp_bias=True, **_CLASSIC),
    "gpt_oss": Family(
        {"attention_bias": True, "head_dim": 64, "sliding_window_pattern": 2},
        mlp_bias=True,
        sliding="most",
        sinks=True,
    ),
    "starcoder2": Family(
        {**_TIED, "use_bias": True},
        qkv_bias="use_bias",
        out_bias="use_bias",
        mlp_bias="use_bias",
        sliding="all",
        **_CLASSIC,
    ),
    "olmo2": Family(qk_norm="all"),
    "olmoe": Family(qk_norm="all"),
    "cohere": Family(_TIED, norms=1),
    "deepseek_v2": Family(),
    "deepseek_v3": Family(),
    "kimi_k2": Family(),
    "glm4_moe": Family(out_bias=False),
}
