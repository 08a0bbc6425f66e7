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
    # Without layer_types, which layers have the window: "all", "late" or "most"; or "chunks".
    sliding: str = ""
    output_gate: str = ""  # the query projection also makes one for each "head", or each "element"
    sinks: str = ""  # "all" layers have them, or those of one kind
    by_kind: dict[str, dict[str, str]] = {}  # noqa: RUF012 - keys that stand for others in one kind of layer
    recurrence: str = ""  # of its linear layers, as mixers.py names them
    compresses_keys: bool = False
    one_part_a_layer: bool = False  # a mixer or an MLP
    dense_width: str = "intermediate_size"
    experts_beside_mlp: bool = False
    gates_shared_expert: bool = False
    router_bias: bool = False  # one more parameter for each expert


_NO_BIAS: dict[str, Any] = {"qkv_bias": False, "out_bias": False}
_QWEN2: dict[str, Any] = {"qkv_bias": True, "out_bias": False}
_CLASSIC: dict[str, Any] = {"gated": False, "norm_bias": True}
_ALL_BIAS: dict[str, Any] = {"qkv_bias": True, "out_bias": True, "mlp_bias": True}
_TIED = {"tie_word_embeddings": True}
_GEMMA = {**_TIED, "head_dim": 256}
_GEMMA2 = {**_GEMMA, "num_attention_heads": 8, "num_key_value_heads": 4, "sliding_window": 4096}
_QWEN3 = Family({"head_dim": 128}, qk_norm="head", sliding="late")
_QWEN3_MOE = Family(qk_norm="head", sliding="all")
_HYBRID = Family(
    {"head_dim": 256, "full_attention_interval": 4},
    qk_norm="head",
    output_gate="element",
    recurrence="gated delta",
    gates_shared_expert=True,
)
_GLOBAL_HEADS = {"head_dim": "global_head_dim", "num_key_value_heads": "num_global_key_value_heads"}
_WINDOWED_HEADS = {
    key: f"swa_{key}"
    for key in ("num_attention_heads", "num_key_value_heads", "head_dim", "v_head_dim")
}
_COMPRESSED = Family({"n_shared_experts": 1}, compresses_keys=True)
_MINIMAX3 = Family(qk_norm="head", dense_width="dense_intermediate_size")
_STEP = Family(
    {"first_k_dense_replace": 3},
    qk_norm="head",
    output_gate="head",
    by_kind={"sliding_attention": {"num_attention_heads": "num_sliding_attention_heads"}},
)

FAMILIES = {
    "llama": Family(mlp_bias="mlp_bias"),
    "granite": Family(mlp_bias="mlp_bias"),
    "smollm3": Family(_TIED, mlp_bias="mlp_bias"),
    "mistral": Family({"sliding_window": 4096}, sliding="all", **_NO_BIAS),
    "mixtral": Family(sliding="all", **_NO_BIAS),
    "qwen2": Family(sliding="late", **_QWEN2),
    "qwen2_vl_text": Family(sliding="late", **_QWEN2),
    "qwen2_5_vl_text": Family(sliding="late", **_QWEN2),
    "qwen2_moe": Family(gates_shared_expert=True, **_QWEN2),
    "qwen3": _QWEN3,
    "qwen3_vl_text": _QWEN3,
    "qwen3_moe": _QWEN3_MOE,
    "qwen3_vl_moe_text": _QWEN3_MOE,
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
    "gemma4_text": Family(
        {**_GEMMA, "global_head_dim": 512, "sliding_window_pattern": 6, "enable_moe_block": False},
        norms=4,
        qk_norm="head",
        sliding="most",
        by_kind={"full_attention": _GLOBAL_HEADS},
        experts_beside_mlp=True,
        router_bias=True,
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
        sinks="all",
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
    "deepseek_v32": Family(),
    "deepseek_v4": _COMPRESSED,
    "deepseek_ref": _COMPRESSED,
    "kimi_k2": Family(),
    "kimi_linear": Family(recurrence="kimi delta"),
    "glm4_moe": Family(out_bias=False),
    "glm4_moe_lite": Family(),
    "glm_moe_dsa": Family(),
    "llama4_text": Family(
        {"n_shared_experts": 1}, sliding="chunks", dense_width="intermediate_size_mlp"
    ),
    "ministral": Family(sliding="all", **_NO_BIAS),
    "ministral3": Family(sliding="all", **_NO_BIAS),
    "minimax_m2": Family(qk_norm="all"),
    "minimax_m3": _MINIMAX3,
    "minimax_m3_vl_text": _MINIMAX3,
    "mimo_v2_flash": Family(
        {"swa_num_key_value_heads": 8},
        sinks="sliding_attention",
        by_kind={"sliding_attention": _WINDOWED_HEADS},
    ),
    "nemotron_h": Family(gated=False, norms=1, recurrence="mamba", one_part_a_layer=True),
    "laguna": Family(qk_norm="head", output_gate="head", router_bias=True),
    "step3p5": _STEP,
    "step3p7": _STEP,
    "olmo3": Family(qk_norm="all"),
    "seed_oss": Family(out_bias="attention_out_bias", mlp_bias="mlp_bias"),
}
