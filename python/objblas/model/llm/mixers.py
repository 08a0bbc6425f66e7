"""The part of a layer that mixes tokens: attention of several kinds, or a recurrence."""

from __future__ import annotations

from .architecture import ATTENTION_OUT, Attention, LanguageModel, Matrix
from .keys import Config
from .layer_kinds import (
    CHUNKED,
    COMPRESSED_SPARSE,
    FULL,
    HEAVILY_COMPRESSED,
    INDEXED,
    LINEAR,
    SLIDING,
)

_NAMES = {
    FULL: "attention",
    SLIDING: "windowed attention",
    CHUNKED: "chunked attention",
    INDEXED: "sparse attention",
}
_COMPRESSION = {COMPRESSED_SPARSE: 4, HEAVILY_COMPRESSED: 128}


def add_mixer(model: LanguageModel, config: Config, layer: int, kind: str) -> None:
    family = config.family
    if kind == LINEAR and family.recurrence:
        _RECURRENCES[family.recurrence](model, config, layer)
    elif family.compresses_keys and (kind in _COMPRESSION or kind == SLIDING):
        _add_compressed(model, config, layer, kind)
    elif kind not in _NAMES or (kind == CHUNKED and family.sliding != "chunks"):
        raise ValueError(f"layers of the kind {kind} are not modelled")
    else:
        attention = (_add_latent if config.get("kv_lora_rank") else _add_grouped)(
            model, config, layer, kind
        )
        if kind in (SLIDING, CHUNKED):
            window = config.size("sliding_window" if kind == SLIDING else "attention_chunk_size")
            attention = attention._replace(window=window, is_chunked=kind == CHUNKED)
        if kind == INDEXED:
            attention = attention._replace(selected=_add_indexer(model, config, layer))
        inputs, bias = attention.heads * attention.value_size, config.on(family.out_bias)
        model.add(layer, attention, Matrix(ATTENTION_OUT, inputs, model.hidden, "inputs", bias))


def _add_grouped(model: LanguageModel, config: Config, layer: int, kind: str) -> Attention:
    family, heads = config.family, config.size("num_attention_heads")
    kv_heads, key = (
        config.size("num_key_value_heads", heads),
        config.size("head_dim", model.hidden // heads),
    )
    if heads % kv_heads:
        raise ValueError(f"{kv_heads} key heads do not divide {heads} query heads")
    value = config.size("v_head_dim", key)
    has_cache = layer < model.layers - config.size("num_kv_shared_layers", 0)
    values_are_keys = kind == FULL and config.on("attention_k_eq_v")
    shared = kv_heads * (key + (0 if values_are_keys else value)) if has_cache else 0
    gate = {"": 0, "head": heads, "element": heads * key}[family.output_gate]
    if family.output_gate == "head" and config.get("gating") not in (None, True, "per-head"):
        gate = heads * key
    bias = config.on(family.qkv_bias)
    model.add(
        layer,
        Matrix("QKV", model.hidden, heads * key + gate + shared, "outputs", bias, kv_heads, shared),
    )
    normed = {"head": 1 + has_cache, "all": heads + kv_heads}.get(family.qk_norm, 0)
    model.small += normed * key + (heads if family.sinks in ("all", kind) else 0)
    return Attention(_NAMES[kind], heads, kv_heads, key, value, key + value if has_cache else 0)


def _add_latent(model: LanguageModel, config: Config, layer: int, kind: str) -> Attention:
    heads, rank = config.size("num_attention_heads"), config.size("q_lora_rank", 0)
    latent = config.size("kv_lora_rank"), config.size("qk_rope_head_dim")
    key, value = config.size("qk_nope_head_dim") + latent[1], config.size("v_head_dim")
    model.add(
        layer,
        Matrix("latent down", model.hidden, rank + sum(latent)),
        Matrix("Q up" if rank else "Q", rank or model.hidden, heads * key, "outputs"),
        Matrix("KV up", latent[0], heads * (key - latent[1] + value), "outputs"),
    )
    model.small += rank + latent[0]
    return Attention(_NAMES[kind], heads, 1, key, value, sum(latent), latent=latent)


def _add_indexer(model: LanguageModel, config: Config, layer: int) -> int:
    """It scores every key cheaply. Returns how many of them attention then reads."""
    heads, size = config.size("index_n_heads"), config.size("index_head_dim")
    scoring = Attention("indexer", heads, 1, size, 0, size)
    if config.get("index_topk_blocks"):
        model.add(layer, Matrix("indexer in", model.hidden, (heads + 1) * size), scoring)
        model.small += 2 * size
        return config.size("index_topk_blocks") * config.size("index_block_size")
    if not _reuses_an_index(config, layer, model.layers):
        queries = Matrix("indexer Q", config.size("q_lora_rank"), heads * size)
        model.add(layer, Matrix("indexer in", model.hidden, size + heads), queries, scoring)
        model.small += 2 * size
    return config.size("index_topk")


def _reuses_an_index(config: Config, layer: int, layers: int) -> bool:
    if listed := config.listed("indexer_types", layers) or config.listed(
        "index_topk_pattern", layers
    ):
        return listed[layer] in ("shared", "S")
    offset = config.get("index_skip_topk_offset")
    after = max(0, layer + 1 - (2 if offset is None else offset))
    return bool(after % config.size("index_topk_freq", 1))


def _add_compressed(model: LanguageModel, config: Config, layer: int, kind: str) -> None:
    """A window of keys, and beside it one key for every few tokens. A key is its own value."""
    hidden, heads, size = model.hidden, config.size("num_attention_heads"), config.size("head_dim")
    rank, grouped = config.size("q_lora_rank"), config.size("o_groups") * config.size("o_lora_rank")
    recent = Attention(_NAMES[SLIDING], heads, 1, size, size, size, config.size("sliding_window"))
    model.add(
        layer,
        Matrix("latent down", hidden, rank + size),
        Matrix("Q up", rank, heads * size, "outputs"),
        recent,
    )
    model.small += rank + size + heads
    if ratio := _COMPRESSION.get(kind):
        older = recent._replace(name="compressed attention", window=None, compression=ratio)
        sizes = [size]
        if kind == COMPRESSED_SPARSE:
            scorers, small = config.size("index_n_heads"), config.size("index_head_dim")
            scoring = Attention("indexer", scorers, 1, small, 0, small, compression=ratio)
            model.add(
                layer,
                Matrix("indexer in", hidden, scorers),
                Matrix("indexer Q", rank, scorers * small),
                scoring,
            )
            older, sizes = older._replace(selected=config.size("index_topk")), [size, small]
        width = sum(sizes) * (2 if kind == COMPRESSED_SPARSE else 1)  # whose groups overlap
        model.add(layer, Matrix("compressor", hidden, 2 * width), older)
        model.small += ratio * width + sum(sizes)
    each_group = heads * size // config.size("o_groups")
    model.add(
        layer,
        Matrix(ATTENTION_OUT, each_group, grouped, "outputs"),
        Matrix("attention up", grouped, hidden, "inputs"),
    )
    # The residual is several streams wide, and is mixed before attention and before the MLP.
    streams = config.size("hc_mult")
    model.add(layer, Matrix("stream mixing", streams * hidden, 2 * streams * (streams + 2)))
    model.small += 2 * (streams * (streams + 2) + 3)
    model.small += 0 if layer else streams * (streams * hidden + 1) + 1


def _add_recurrence(
    model: LanguageModel, layer: int, projected: int, heads: int, size: int, keys: int
) -> None:
    """Its projections are plain matrices. Each head keeps a matrix of `size` by `keys`."""
    model.add(
        layer,
        Matrix("linear attn in", model.hidden, projected, "outputs"),
        Matrix("linear attn out", heads * size, model.hidden, "inputs"),
    )
    model.state += heads * size * keys


def _add_gated_delta(model: LanguageModel, config: Config, layer: int) -> None:
    heads, size = config.size("linear_num_value_heads"), config.size("linear_value_head_dim")
    key = config.size("linear_key_head_dim")
    mixed = 2 * config.size("linear_num_key_heads") * key + heads * size
    _add_recurrence(model, layer, mixed + heads * (size + 2), heads, size, key)
    model.small += mixed * config.size("linear_conv_kernel_dim") + 2 * heads + size


def _add_kimi_delta(model: LanguageModel, config: Config, layer: int) -> None:
    heads, size = config.size("linear_num_heads"), config.size("linear_head_dim")
    _add_recurrence(model, layer, 3 * heads * size + 2 * size + heads, heads, size, size)
    model.add(layer, Matrix("linear attn gates", size, 2 * heads * size, "outputs"))
    model.small += heads * size * (3 * config.size("linear_conv_kernel_dim") + 1) + heads + size


def _add_mamba(model: LanguageModel, config: Config, layer: int) -> None:
    heads, size = config.size("mamba_num_heads"), config.size("mamba_head_dim")
    state = config.size("ssm_state_size")
    mixed = heads * size + 2 * config.size("n_groups") * state
    _add_recurrence(model, layer, mixed + heads * (size + 1), heads, size, state)
    taps = config.size("conv_kernel") + config.on("use_conv_bias")
    model.small += mixed * taps + heads * (size + 3)


_RECURRENCES = {"gated delta": _add_gated_delta, "kimi delta": _add_kimi_delta, "mamba": _add_mamba}
