"""`objblas model llm` against transformers: python bench/llm.py [CONFIG...]

It needs torch and transformers. Each family's default config, and each file given, is built on the
meta device, which holds no weights. torch counts every query against every key, so here we do too.
"""

import json
import sys
import warnings
from pathlib import Path

import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

from objblas import model
from objblas.model.llm.families import FAMILIES

BATCH, PROMPT = 2, 512
GEMMA4 = {
    "enable_moe_block": True,
    "num_experts": 16,
    "top_k_experts": 2,
    "moe_intermediate_size": 704,
}
GEMMA4 |= {"attention_k_eq_v": True, "num_global_key_value_heads": 2}
GEMMA4 |= {"num_kv_shared_layers": 6, "use_double_wide_mlp": True}
# Defaults that transformers itself cannot build or run, or that leave a part of the family out.
CHANGED = {
    "deepseek_v2": {"num_experts_per_tok": 6},
    "glm4_moe": {"head_dim": 128},
    "gemma4_text": GEMMA4,
    "glm_moe_dsa": {"index_topk_freq": 4},
    "laguna": {"num_hidden_layers": 2, "num_attention_heads_per_layer": [48, 64]},
    "minimax_m3_vl_text": {
        "num_hidden_layers": 2,
        "layer_types": ["full_attention", "indexed_attention"],
    },
    "ministral": {"head_dim": 128},
    "nemotron_h": {"moe_latent_size": 1024},
    "step3p5": {"sliding_window": 512},
    "step3p7": {"text_config": {"sliding_window": 512}},
}


def ours(document):
    study = model.llm(document, model.roofs("h100"), batch=BATCH, prompt=PROMPT)
    attention = study.deployments[0].model.attention
    operators, names = study.results[0]["prefill"]["operators"], {own.name for own in attention}
    products = sum(each["flops"] for each in operators if each["name"] not in names)
    widths = sum(
        len(layers) * own.heads * (own.key_size + own.value_size) / own.compression
        for own, layers in attention.items()
    )
    return study.parameters, products + 2 * BATCH * widths * PROMPT**2


def theirs(config):
    """Some text models have no head of their own, and some cannot run without real values."""
    options = {"attn_implementation": "eager", "experts_implementation": "batched_mm"}
    with torch.device("meta"):
        body = transformers.MODEL_MAPPING.get(type(config), None)
        body = body or getattr(transformers, type(config).__name__.replace("Config", "Model"))
        body = body._from_config(config, **options)
        has_head = not getattr(config, "tie_word_embeddings", False)
        head = config.vocab_size * config.hidden_size
        if type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
            whole = transformers.AutoModelForCausalLM.from_config(config, **options)
            parameters = sum(weights.numel() for weights in whole.parameters())
        else:
            parameters = sum(weights.numel() for weights in body.parameters()) + has_head * head
        try:
            with FlopCounterMode(display=False) as counter:
                body(torch.zeros((BATCH, PROMPT), dtype=torch.long), use_cache=True)
        except (RuntimeError, NotImplementedError):
            return parameters, None
    return parameters, counter.get_total_flops() + 2 * BATCH * head


warnings.simplefilter("ignore")
transformers.logging.set_verbosity_error()
kinds = [kind for kind in FAMILIES if kind in transformers.CONFIG_MAPPING]
configs = {
    x: transformers.AutoConfig.for_model(x, **CHANGED.get(x, {})).get_text_config() for x in kinds
}
documents = {kind: config.to_dict() for kind, config in configs.items()}
for path in map(Path, sys.argv[1:]):
    documents[path.name] = json.loads(path.read_text())
    configs[path.name] = transformers.AutoConfig.for_model(
        **json.loads(path.read_text())
    ).get_text_config()
print(f"transformers {transformers.__version__}; ours over theirs")
print(f"{'':22}{'parameters':>18}  ratio        flops")
for name, config in configs.items():
    (parameters, flops), (built, counted) = ours(documents[name]), theirs(config)
    share = f"{flops / counted:.4f}" if counted else "-"
    print(f"{name:22}{built:18,}  {parameters / built:.9f}  {share}", flush=True)
