"""A Hugging Face config.json, read as the matrices and attention layers that it describes."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ...base.documents import parse_object, read_document
from ...base.quantities import whole
from .families import FAMILIES, Family

_OTHER_NAMES = {
    "hidden_size": ("n_embd",),
    "num_hidden_layers": ("n_layer",),
    "num_attention_heads": ("n_head",),
    "intermediate_size": ("n_inner",),
    "num_experts": ("num_local_experts", "n_routed_experts"),
    "num_experts_per_tok": ("experts_per_token",),
}
_MOST_LAYERS = 100_000


class Matrix(NamedTuple):
    """One kind of weights. Tensor parallelism cuts its "outputs", its "inputs", or neither."""

    name: str
    layers: int
    inputs: int
    outputs: int
    cut: str = ""
    bias: bool = False
    kv_outputs: int = 0  # of the outputs, those that are cut by key head only
    experts: int = 1
    chosen: int = 1  # of the experts, by each token

    def parameters(self, experts: int) -> int:
        return self.layers * experts * self.outputs * (self.inputs + self.bias)


class Attention(NamedTuple):
    name: str
    layers: int
    key_size: int
    value_size: int
    window: int | None = None
    latent: tuple[int, int] | None = None  # the cached rank, and the rotary part beside it


@dataclass
class LanguageModel:
    model_type: str
    layers: int
    hidden: int
    heads: int
    kv_heads: int
    matrices: list[Matrix] = field(default_factory=list)  # the output head is last
    attention: list[Attention] = field(default_factory=list)
    embedding: int = 0  # parameters that no matrix holds
    small: int = 0  # and those of norms and the like
    left_out: list[str] = field(default_factory=list)
    quantised: bool = False

    def parameters(self, active: bool = False) -> int:
        held = sum(own.parameters(own.chosen if active else own.experts) for own in self.matrices)
        return held + self.embedding + self.small


class _Config:
    def __init__(self, values: dict[str, Any], family: Family) -> None:
        self._values = {**family.defaults, **values}

    def get(self, key: str) -> Any:
        found = (self._values.get(name) for name in (key, *_OTHER_NAMES.get(key, ())))
        return next((value for value in found if value is not None), None)

    def size(self, key: str, usual: int | None = None) -> int:
        value = self.get(key)
        if usual is not None and (value is None or value == 0):
            return usual
        if value is None:
            raise ValueError(f"the key {key} is missing")
        return whole(key, int(value) if isinstance(value, float) and value.is_integer() else value)

    def on(self, switch: bool | str) -> bool:
        value = switch if isinstance(switch, bool) else self.get(switch)
        if value not in (None, True, False):
            raise ValueError(f"{switch} must be true or false, not {value!r}")
        return bool(value)


def read_architecture(path: str | os.PathLike[str]) -> LanguageModel:
    file = Path(path) / "config.json" if Path(path).is_dir() else Path(path)
    document = parse_object(read_document(file), file)
    try:
        return architecture_of(document)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{file}: {error}") from None


def architecture_of(document: dict[str, Any]) -> LanguageModel:
    nested = document.get("text_config")
    values = {**document, **nested} if isinstance(nested, dict) else document
    kind = str(values.get("model_type") or "")
    if kind not in FAMILIES:
        what = f"the model_type {kind} is not modelled" if kind else "the key model_type is missing"
        raise ValueError(f"{what}, and its layers are not guessed. Known: {', '.join(FAMILIES)}")
    family = FAMILIES[kind]
    config = _Config(values, family)
    hidden, heads = config.size("hidden_size"), config.size("num_attention_heads")
    layers = whole("num_hidden_layers", config.size("num_hidden_layers"), _MOST_LAYERS)
    model = LanguageModel(kind, layers, hidden, heads, config.size("num_key_value_heads", heads))
    if heads % model.kv_heads:
        raise ValueError(f"{model.kv_heads} key heads do not divide {heads} query heads")
    _add_attention(model, config, family)
    _add_mlps(model, config, family)

    vocabulary = config.size("vocab_size")
    model.matrices.append(
        Matrix("output head", 1, hidden, vocabulary, "outputs", config.on(family.head_bias))
    )
    positions = config.size("n_positions") if kind == "gpt2" else 0
    model.embedding = hidden * (positions + vocabulary * (not config.on("tie_word_embeddings")))
    model.small += (family.norms * layers + 1) * hidden * (1 + family.norm_bias)
    model.left_out += [
        f"the {part} encoder" for part in ("vision", "audio") if document.get(f"{part}_config")
    ]
    if config.get("num_nextn_predict_layers") or config.get("mtp_num_hidden_layers"):
        model.left_out.append("the layers that predict further tokens")
    if config.on("add_cross_attention"):
        raise ValueError("cross-attention is not modelled")
    model.quantised = bool(config.get("quantization_config"))
    return model


def _layer_kinds(config: _Config, family: Family, layers: int) -> Counter[str]:
    listed = config.get("layer_types")
    if listed is not None:
        if not isinstance(listed, list) or len(listed) != layers:
            raise ValueError(f"layer_types must list {layers} layers")
        return Counter(map(str, listed))
    if family.query_gate:
        full = layers // config.size("full_attention_interval")
        return Counter(full_attention=full, linear_attention=layers - full)
    # Qwen's files state a window even when they do not use it.
    optional = family.sliding == "late" or config.get("use_sliding_window") is not None
    if not config.get("sliding_window") or (optional and not config.on("use_sliding_window")):
        full = layers
    elif family.sliding == "late":
        full = min(layers, config.size("max_window_layers", 0))
    elif family.sliding == "most":
        full = layers // config.size("sliding_window_pattern")
    elif family.sliding == "all":
        full = 0
    else:
        raise ValueError("it has a sliding_window, but no layer_types to say in which layers")
    return Counter(full_attention=full, sliding_attention=layers - full)


def _add_attention(model: LanguageModel, config: _Config, family: Family) -> None:
    kinds = _layer_kinds(config, family, model.layers)
    if kinds["linear_attention"] and family.query_gate:
        _add_linear_attention(model, config, kinds.pop("linear_attention"))
    full, sliding = kinds.pop("full_attention", 0), kinds.pop("sliding_attention", 0)
    if +kinds:
        raise ValueError(f"layers of the kind {', '.join(+kinds)} are not modelled")
    layers, hidden, heads, latent = full + sliding, model.hidden, model.heads, None
    if config.get("kv_lora_rank"):
        latent = config.size("kv_lora_rank"), config.size("qk_rope_head_dim")
        key, value = config.size("qk_nope_head_dim") + latent[1], config.size("v_head_dim")
        rank = config.size("q_lora_rank", 0)
        expanded = heads * (key - latent[1] + value)
        model.matrices += [
            Matrix("latent down", layers, hidden, rank + sum(latent)),
            Matrix("Q up" if rank else "Q", layers, rank or hidden, heads * key, "outputs"),
            Matrix("KV up", layers, latent[0], expanded, "outputs"),
        ]
        model.small += layers * (rank + latent[0])
    else:
        key = value = config.size("head_dim", hidden // heads)
        shared = 2 * model.kv_heads * key
        outputs = heads * key * (1 + family.query_gate) + shared
        model.matrices.append(
            Matrix("QKV", layers, hidden, outputs, "outputs", config.on(family.qkv_bias), shared)
        )
        normed = {"head": 2, "all": heads + model.kv_heads}.get(family.qk_norm, 0)
        model.small += layers * (normed * key + heads * family.sinks)
    model.matrices.append(
        Matrix("attention out", layers, heads * value, hidden, "inputs", config.on(family.out_bias))
    )
    if full:
        model.attention.append(Attention("attention", full, key, value, None, latent))
    if sliding:
        window = config.size("sliding_window")
        model.attention.append(Attention("windowed attention", sliding, key, value, window, latent))


def _add_linear_attention(model: LanguageModel, config: _Config, layers: int) -> None:
    """Its projections are plain matrices, and are counted."""
    heads, size = config.size("linear_num_value_heads"), config.size("linear_value_head_dim")
    keys = config.size("linear_num_key_heads") * config.size("linear_key_head_dim")
    mixed = 2 * keys + heads * size
    model.matrices += [
        Matrix("linear attn in", layers, model.hidden, mixed + heads * (size + 2), "outputs"),
        Matrix("linear attn out", layers, heads * size, model.hidden, "inputs"),
    ]
    model.small += layers * (mixed * config.size("linear_conv_kernel_dim") + 2 * heads + size)
    model.left_out.append(
        f"the convolution, recurrence and state of {layers} linear_attention layers"
    )


def _add_mlps(model: LanguageModel, config: _Config, family: Family) -> None:
    hidden, bias = model.hidden, config.on(family.mlp_bias)

    def add(name: str, layers: int, width: int, experts: int = 1, chosen: int = 1) -> None:
        up = width * (1 + family.gated)
        model.matrices += [
            Matrix(f"{name} up", layers, hidden, up, "outputs", bias, 0, experts, chosen),
            Matrix(f"{name} down", layers, width, hidden, "inputs", bias, 0, experts, chosen),
        ]

    experts, sparse = config.size("num_experts", 0), 0
    if experts:
        first, plain = config.size("first_k_dense_replace", 0), config.get("mlp_only_layers") or ()
        step = config.size("decoder_sparse_step", 1)
        if config.size("moe_layer_freq", 1) != 1:
            raise ValueError("a moe_layer_freq other than 1 is not modelled")
        sparse = sum(n not in plain and (n + 1) % step == 0 for n in range(first, model.layers))
    if sparse < model.layers:
        usual = 4 * hidden if model.model_type == "gpt2" else None
        add("MLP", model.layers - sparse, config.size("intermediate_size", usual))
    if not sparse:
        return
    # Where a config has both widths, intermediate_size is that of the dense layers alone.
    width = config.size("moe_intermediate_size", 0) or config.size("intermediate_size")
    chosen = whole("num_experts_per_tok", config.size("num_experts_per_tok"), experts)
    gated_shared = config.size("shared_expert_intermediate_size", 0)
    model.matrices.append(Matrix("router", sparse, hidden, experts + bool(gated_shared), "", bias))
    add("experts", sparse, width, experts, chosen)
    shared = gated_shared or width * config.size("n_shared_experts", 0)
    if shared:
        add("shared", sparse, shared)
