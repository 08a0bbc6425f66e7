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

from objblas.model.llm.config import architecture_of
from objblas.model.llm.families import FAMILIES
from objblas.model.llm.operators import Deployment

BATCH, PROMPT = 2, 512
# Defaults that transformers itself cannot build or run.
MENDED = {"deepseek_v2": {"num_experts_per_tok": 6}, "glm4_moe": {"head_dim": 128}}


def ours(document: dict[str, object]) -> tuple[int, float]:
    model = architecture_of(document)
    names = {own.name for own in model.attention}
    step = Deployment(model, 2, 2, 2).step(BATCH, PROMPT, PROMPT)
    flops = sum(operator.flops for operator in step if operator.name not in names)
    widths = sum(own.layers * (own.key_size + own.value_size) for own in model.attention)
    return model.parameters(), flops + 2 * BATCH * model.heads * widths * PROMPT**2


def theirs(config: transformers.PretrainedConfig) -> tuple[int, int]:
    options = {"attn_implementation": "eager", "experts_implementation": "batched_mm"}
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config, **options)
        tokens = torch.zeros((BATCH, PROMPT), dtype=torch.long)
        with FlopCounterMode(display=False) as counter:
            model(tokens, logits_to_keep=1, use_cache=True)
    return sum(weights.numel() for weights in model.parameters()), counter.get_total_flops()


warnings.simplefilter("ignore")
transformers.logging.set_verbosity_error()
kinds = [kind for kind in FAMILIES if kind in transformers.CONFIG_MAPPING]
configs = {kind: transformers.AutoConfig.for_model(kind, **MENDED.get(kind, {})) for kind in kinds}
documents = {kind: config.to_dict() for kind, config in configs.items()}
for path in map(Path, sys.argv[1:]):
    documents[path.name] = document = json.loads(path.read_text())
    configs[path.name] = transformers.AutoConfig.for_model(**document).get_text_config()
print(f"transformers {transformers.__version__}; ours over theirs")
print(f"{'':22}{'parameters':>18}  ratio     flops")
for name, config in configs.items():
    (parameters, flops), (built, counted) = ours(documents[name]), theirs(config)
    print(f"{name:22}{built:18,}  {parameters / built:.6f}  {flops / counted:.4f}", flush=True)
