"""From a config and the command's options to a study."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ...base.documents import parse_object, read_document
from ...base.lists import several
from ...base.names import choose
from ...base.quantities import whole
from ..dtypes import STORED_BYTES, dtype_name
from ..hardware import Roofs
from ..levels import Level
from .architecture import HEAD, ROUTER, LanguageModel
from .config import architecture_of, text_values
from .operators import Deployment, Weights
from .quantization import Quantization, Storage
from .study import Study

PARALLEL = ("tensor", "expert")


def llm(
    config: str | os.PathLike[str] | dict[str, Any],
    roofs: Roofs | Sequence[Roofs],
    *,
    batch: int | Sequence[int] = 1,
    prompt: int = 2048,
    context: int | None = None,
    generate: int | None = None,
    tp: int | Sequence[int] = 1,
    parallel: str = "tensor",
    weight_dtype: str | None = None,
    kv_dtype: str | None = None,
    gemm_dtype: str | None = None,
) -> Study:
    """How fast a language model can run, how fast it is expected to, and whether it fits.

    `config` is a Hugging Face config.json, its folder or its contents. The roofs' dtype is that of
    the activations, and of all that the config does not quantise.
    """
    devices = [roofs] if isinstance(roofs, Roofs) else list(roofs)
    if not devices or not all(isinstance(each, Roofs) for each in devices):
        raise TypeError("`roofs` must be what model.roofs returns, or a list of those")
    if any(Level.DRAM not in each.bandwidth_gbs for each in devices):
        raise ValueError("the DRAM bandwidth is unknown; give `bw_mem_gbs`")
    dtype = devices[0].dtype
    weight_dtype, kv_dtype, gemm_dtype = (
        x and dtype_name(x, STORED_BYTES) for x in (weight_dtype, kv_dtype, gemm_dtype)
    )
    for each in (x for x in devices if gemm_dtype and gemm_dtype not in (x.dtype, *x.other_peaks)):
        raise ValueError(f"the roofs of {each.name} have no {gemm_dtype} peak for `gemm_dtype`")
    model, quantization = _read(config)
    plain = Storage(weight_dtype or dtype, STORED_BYTES[weight_dtype or dtype])
    weights = _weights(model, None if weight_dtype else quantization, plain, gemm_dtype, dtype)
    kv_dtype = kv_dtype or (quantization and quantization.kv_dtype) or dtype
    sizes = STORED_BYTES[dtype], plain.bytes, STORED_BYTES[kv_dtype]
    spreads_experts = choose("`parallel`", parallel, PARALLEL) == "expert"
    counts = several(tp, partial(whole, "`tp`")) or [1]
    batches = several(batch, partial(whole, "`batch`")) or [1]

    prompt = whole("`prompt`", prompt)
    answer = 0 if generate is None else whole("`generate`", generate)
    first = prompt if context is None else whole("`context`", context)
    heaviest = max(weights, key=lambda own: own.layers * own.matrix.parameters(own.matrix.experts))
    is_unread = quantization and not (quantization.is_known or weight_dtype)
    return Study(
        [Deployment(model, weights, *sizes, count, spreads_experts) for count in counts],
        devices,
        batches,
        prompt,
        first + answer // 2,
        max(prompt, first) + answer,
        answer or None,
        {"dtype": dtype, "weight_dtype": heaviest.storage.dtype, "kv_dtype": kv_dtype},
        quantization.method if quantization and is_unread else None,
    )


def _read(
    config: str | os.PathLike[str] | dict[str, Any],
) -> tuple[LanguageModel, Quantization | None]:
    beside: dict[str, Any] = {}
    if isinstance(config, dict):
        file, document = Path("the config"), config
    else:
        file = Path(config) / "config.json" if Path(config).is_dir() else Path(config)
        document = parse_object(read_document(file), file)
        other = file.with_name(file.name.replace("config.json", "hf_quant_config.json"))
        if other != file and other.is_file():
            beside = parse_object(read_document(other), other)
    try:
        described = beside.get("quantization") or text_values(document).get("quantization_config")
        if described and document.get("expert_dtype"):
            described = {"expert_dtype": document["expert_dtype"], **described}
        return architecture_of(document), Quantization(described) if described else None
    except (TypeError, ValueError) as error:
        raise ValueError(f"{file}: {error}") from None
    except (AttributeError, KeyError, ZeroDivisionError) as error:
        raise ValueError(
            f"{file}: its quantization_config is incomplete or damaged ({error})"
        ) from None


def _weights(
    model: LanguageModel,
    quantization: Quantization | None,
    plain: Storage,
    gemm_dtype: str | None,
    dtype: str,
) -> list[Weights]:
    found = []
    for matrix, layers in model.matrices.items():
        stored = Counter(
            (quantization and quantization.storage_of(matrix, n)) or plain for n in layers
        )
        for storage, count in stored.items():
            is_left_wide = matrix.name in (HEAD, ROUTER) or (
                quantization and storage.dtype == dtype
            )
            arithmetic = storage.arithmetic if is_left_wide else gemm_dtype or storage.arithmetic
            found.append(Weights(matrix, count, storage._replace(arithmetic=arithmetic)))
    return found
