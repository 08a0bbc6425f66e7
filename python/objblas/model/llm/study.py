"""A whole language model on the roofline: prefill and decoding, operator by operator."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...base.documents import VERSIONS
from ...base.quantities import whole
from ..dtypes import STORED_BYTES, dtype_name
from ..hardware import Roofs
from ..levels import Level
from ..roofline import Limit, least_that, lowest_roof
from .config import Matrix, read_architecture
from .operators import Deployment, Operator

_LARGEST_BATCH = 2**24


@dataclass(frozen=True)
class Study:
    """Every figure is modelled, and is a bound: nothing can run faster."""

    deployment: Deployment
    devices: Sequence[Roofs]
    batches: Sequence[int]
    prompt: int
    context: int
    dtypes: dict[str, str]

    def outcome(self, roofs: Roofs, batch: int) -> dict[str, Any]:
        own = self.deployment
        prefill = self._phase(roofs, own.step(batch, self.prompt, self.prompt), batch * self.prompt)
        decode = self._phase(roofs, own.step(batch, 1, self.context), batch)
        weights, cache = own.weight_bytes(), batch * own.cache_bytes(max(self.prompt, self.context))
        return {
            "preset": roofs.name,
            "batch": batch,
            "first_token_seconds": prefill["predicted_seconds"],
            "tokens_per_second": batch / decode["predicted_seconds"],
            "weight_bytes": weights,
            "kv_bytes": cache,
            "capacity_bytes": roofs.capacity_bytes,
            "fits": None
            if roofs.capacity_bytes is None
            else weights + cache <= roofs.capacity_bytes,
            "prefill": prefill,
            "decode": decode,
        }

    def turning_batch(self, roofs: Roofs, matrix: Matrix) -> int | None:
        """The least batch at which a product is compute bound in decoding; None if it never is."""
        return least_that(
            lambda batch: _limit(roofs, self.deployment.product(matrix, batch)).bound == "compute",
            _LARGEST_BATCH,
        )

    def as_dict(self) -> dict[str, Any]:
        model = self.deployment.model
        outcomes = [self.outcome(roofs, batch) for roofs in self.devices for batch in self.batches]
        return {
            "format_version": VERSIONS["model"],
            "model_type": model.model_type,
            "parameters": model.parameters(),
            "active_parameters": model.parameters(active=True),
            "kv_bytes_per_token": replace(self.deployment, tp=1).cache_bytes(1),
            "predicted_seconds": sum(
                outcomes[0][phase]["predicted_seconds"] for phase in ("prefill", "decode")
            ),
            **{"prompt": self.prompt, "context": self.context, "tp": self.deployment.tp},
            **self.dtypes,
            "results": outcomes,
            "compute_bound_from_batch": {
                roofs.name: {
                    own.name: self.turning_batch(roofs, own) for own in model.matrices if own.layers
                }
                for roofs in self.devices
            },
            "left_out": model.left_out,
            "assumptions": self._assumptions(),
        }

    def _phase(self, roofs: Roofs, operators: list[Operator], tokens: int) -> dict[str, Any]:
        limits = [_limit(roofs, operator) for operator in operators]
        seconds = sum(limit.seconds for limit in limits)
        in_memory = sum(limit.seconds for limit in limits if limit.bound is Level.DRAM) / seconds
        return {
            "predicted_seconds": seconds,
            "flops": sum(operator.flops for operator in operators),
            "bytes": sum(operator.bytes for operator in operators),
            "bound": "memory" if in_memory > 0.5 else "compute",
            "exchanged_bytes": self.deployment.exchanged_bytes(tokens),
            "operators": [
                {
                    **operator._asdict(),
                    "bound": bound and str(bound),
                    "predicted_seconds": own,
                    "share": own / seconds,
                }
                for operator, (bound, _, own) in zip(operators, limits)
            ],
        }

    def _assumptions(self) -> list[str]:
        own, model = self.deployment, self.deployment.model
        applies = {
            "Each operator runs at its roof, one after another, and moves its operands once. Norms,"
            " activation functions, softmax and launches cost nothing.": True,
            "Attention is fused and causal. Only a prompt's last token gets logits.": True,
            "Memory holds the weights and the KV cache alone; a real server needs more.": True,
            f"All weights are {self.dtypes['weight_dtype']}, with no scales counted, and the"
            f" arithmetic is {self.dtypes['dtype']}.": own.weight != own.activation,
            "The config's quantization_config is not read; give `weight_dtype`.": model.quantised,
            "Tokens pick experts evenly at random, and only the experts picked are read. Uneven"
            " routing reads fewer.": any(matrix.experts > 1 for matrix in model.matrices),
            "Decoding attends in the latent space.": any(a.latent for a in model.attention),
            f"Flops, bytes and memory are those of one of {own.tp} devices. Their two all-reduces"
            " a layer are not timed.": own.tp > 1,
        }
        return [text for text, holds in applies.items() if holds]


def study(
    config: str | os.PathLike[str],
    devices: Sequence[Roofs],
    *,
    batch: Sequence[int] = (1,),
    prompt: int = 2048,
    context: int | None = None,
    tp: int = 1,
    weight_dtype: str | None = None,
    kv_dtype: str | None = None,
) -> Study:
    """The roofs' dtype is that of the activations, and by default of all else."""
    for roofs in devices:
        if Level.DRAM not in roofs.bandwidth_gbs:
            raise ValueError("the DRAM bandwidth is unknown; give `bw_mem_gbs`")
    given = {"dtype": None, "weight_dtype": weight_dtype, "kv_dtype": kv_dtype}
    dtypes = {
        key: dtype_name(name or devices[0].dtype, STORED_BYTES) for key, name in given.items()
    }
    activation, weight, cached = (STORED_BYTES[name] for name in dtypes.values())
    return Study(
        Deployment(read_architecture(config), activation, weight, cached, whole("`tp`", tp)),
        devices,
        [whole("`batch`", size) for size in dict.fromkeys(batch)],
        whole("`prompt`", prompt),
        whole("`context`", prompt if context is None else context),
        dtypes,
    )


def _limit(roofs: Roofs, operator: Operator) -> Limit:
    traffic = {Level.DRAM: operator.bytes}
    found = lowest_roof(operator.flops, 1e3 * roofs.peak_tflops, traffic, roofs.bandwidth_gbs)
    return found or Limit(None, None, 0)
