"""What each layer mixes its tokens with, and which kind of MLP it has."""

from __future__ import annotations

from .keys import Config

FULL, SLIDING, CHUNKED = "full_attention", "sliding_attention", "chunked_attention"
INDEXED, LINEAR = "indexed_attention", "linear_attention"
COMPRESSED_SPARSE, HEAVILY_COMPRESSED = (
    "compressed_sparse_attention",
    "heavily_compressed_attention",
)
DENSE, SPARSE = "dense", "sparse"

_SYNONYMS = {"attention": FULL, "mamba": LINEAR, "deepseek_sparse_attention": INDEXED}
# A layer of these has one part only.
_ALONE = {"M": (LINEAR, ""), "*": (FULL, ""), "-": ("", DENSE), "E": ("", SPARSE)}
_LETTERS = {LINEAR: "M", FULL: "*", "mlp": "-", "moe": "E"}
_BY_RATIO = {0: SLIDING, 4: COMPRESSED_SPARSE, 128: HEAVILY_COMPRESSED}
_MOST_LAYERS = 10_000


def layer_kinds(config: Config) -> list[tuple[str, str]]:
    if config.family.one_part_a_layer:
        listed = config.get("layers_block_type") or config.get("layer_types") or ()
        pattern = config.get("hybrid_override_pattern") or [
            _LETTERS.get(_SYNONYMS.get(kind, kind), kind) for kind in listed
        ]
        if not 0 < len(pattern) <= _MOST_LAYERS or not _ALONE.keys() >= set(pattern):
            raise ValueError("hybrid_override_pattern must have M, *, - or E for each layer")
        return [_ALONE[letter] for letter in pattern]
    layers = config.size("num_hidden_layers")
    if layers > _MOST_LAYERS:
        raise ValueError(f"num_hidden_layers must be at most {_MOST_LAYERS:,}, not {layers:,}")
    return list(zip(_mixers(config, layers), _mlps(config, layers)))


def _mixers(config: Config, layers: int) -> list[str]:
    def every(period: int, others: str) -> list[str]:
        return [others if (n + 1) % period else FULL for n in range(layers)]

    if listed := config.listed("layer_types", layers):
        return [_SYNONYMS.get(str(kind), str(kind)) for kind in listed]
    if ratios := config.listed("compress_ratios", layers):
        return [_BY_RATIO.get(ratio, f"compressed by {ratio}") for ratio in ratios]
    if flags := config.listed("hybrid_layer_pattern", layers):
        return [SLIDING if flag else FULL for flag in flags]
    if flags := config.listed("sparse_attention_config.sparse_attention_freq", layers):
        return [INDEXED if flag else FULL for flag in flags]
    if numbers := config.get("linear_attn_config.full_attn_layers"):
        return [FULL if n + 1 in numbers else LINEAR for n in range(layers)]
    if config.family.recurrence:
        return every(config.size("full_attention_interval"), LINEAR)
    if config.get("index_topk") or config.get("sparse_attention_config.use_sparse_attention"):
        return [INDEXED] * layers
    if config.family.sliding == "chunks":
        has_rotation = config.get("no_rope_layers") and config.listed("no_rope_layers", layers)
        kinds = (
            [CHUNKED if x else FULL for x in has_rotation] if has_rotation else every(4, CHUNKED)
        )
        return kinds if config.get("attention_chunk_size") else [FULL] * layers
    # Qwen's files state a window even when they do not use it.
    optional = config.family.sliding == "late" or config.get("use_sliding_window") is not None
    if not config.get("sliding_window") or (optional and not config.on("use_sliding_window")):
        return [FULL] * layers
    if config.family.sliding == "late":
        return [FULL if n < config.size("max_window_layers", 0) else SLIDING for n in range(layers)]
    if config.family.sliding == "most":
        return every(config.size("sliding_window_pattern"), SLIDING)
    if config.family.sliding == "all":
        return [SLIDING] * layers
    raise ValueError("it has a sliding_window, but no layer_types to say in which layers")


def _mlps(config: Config, layers: int) -> list[str]:
    if not config.size("num_experts", 0) or config.get("enable_moe_block") is False:
        return [DENSE] * layers
    numbers = config.get("moe_layers") or config.get("moe_layers_enum")
    if listed := config.listed("mlp_layer_types", layers):
        is_sparse = [kind != DENSE for kind in listed]
    elif isinstance(config.get("moe_layer_freq"), list):
        is_sparse = config.listed("moe_layer_freq", layers) or []
    elif numbers:
        chosen = set(map(int, numbers.split(",") if isinstance(numbers, str) else numbers))
        is_sparse = [n in chosen for n in range(layers)]
    elif config.size("moe_layer_freq", 1) != 1:
        raise ValueError("a moe_layer_freq other than 1 is not modelled")
    else:
        first, plain = config.size("first_k_dense_replace", 0), config.get("mlp_only_layers") or ()
        step = config.size("decoder_sparse_step", 1)
        is_sparse = [n >= first and n not in plain and (n + 1) % step == 0 for n in range(layers)]
    return [SPARSE if flag else DENSE for flag in is_sparse]
