"""What a study of a language model takes for granted, in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..dtypes import STORED_BYTES
from ..hardware import Roofs
from .operators import Deployment
from .timing import arithmetic_on, has_expected_times


def assumptions(
    deployments: Sequence[Deployment], devices: Sequence[Roofs], generate: int | None
) -> list[str]:
    own, is_shared = deployments[0], any(each.devices > 1 for each in deployments)
    without = [roofs.name for roofs in devices if not has_expected_times(roofs)]
    unlinked = [roofs.name for roofs in devices if not roofs.link]
    unmeasured = [roofs.name for roofs in devices if roofs.link and not roofs.link.launch_us]
    span = (
        "from the prompt to the last token"
        if generate
        else "of decoding alone; `generate` adds the prompt"
    )
    sources = dict.fromkeys(
        x.calibration.source for x in devices if x.calibration and has_expected_times(x)
    )
    found = [
        "In a bound, each operator runs at its roof, one after another, and moves its operands"
        " once. Norms, activation functions, softmax and launches cost nothing.",
        sources
        and f"The expected rate is that {span}. It adds up a tuned library's kernels, with no time"
        f" for a server's scheduling. {' '.join(sources)}",
        without and f"There are no measured times to expect a rate from for {', '.join(without)}.",
        "Attention is fused and causal. Only a prompt's last token gets logits.",
        "Memory holds the weights and the cache alone; a real server needs more.",
        *dict.fromkeys(text for roofs in devices for text in _arithmetic(own, roofs)),
        any(each.matrix.experts > 1 for each in own.weights)
        and "Tokens pick experts evenly at random, and only the experts picked are read. Uneven"
        " routing reads fewer, and loads the devices unevenly.",
        any(each.latent for each in own.model.attention)
        and "Decoding attends in the latent space.",
        own.model.state and "The recurrent layers' state is float32, and counts as cache.",
        is_shared
        and "Flops, bytes and memory are one device's. The batch and the rates are of all.",
        is_shared
        and own.spreads_experts
        and "Each device has its own requests, its share of the experts, and all other weights.",
        is_shared and unmeasured and f"Exchanges have no launch time on {', '.join(unmeasured)}.",
        is_shared
        and unlinked
        and f"Exchanges are not timed on {', '.join(unlinked)}, for want of a link's rate.",
    ]
    return [text for text in found if text and isinstance(text, str)]


def _arithmetic(own: Deployment, roofs: Roofs) -> Iterator[str]:
    for storage in dict.fromkeys(each.storage for each in own.weights):
        used, names = (
            arithmetic_on(roofs, storage.arithmetic),
            [x.matrix.name for x in own.weights if x.storage == storage],
        )
        if storage.bytes >= own.activation and used == roofs.dtype:
            continue
        which = (
            "All weights"
            if len(names) == len(own.weights)
            else f"The weights of {', '.join(dict.fromkeys(names))}"
        )
        scales = (
            "and scales"
            if storage.bytes > STORED_BYTES.get(storage.dtype, 0)
            else "with no scales counted"
        )
        text = f"{which} are {storage.dtype} {scales}. On {roofs.name} their arithmetic is {used}"
        narrower = (
            x
            for x in (storage.dtype, "fp8")
            if roofs.other_peaks.get(x, 0) > roofs.other_peaks.get(used, 0)
        )
        if storage.arithmetic and used != storage.arithmetic:
            yield f"{text}, since it has no {storage.arithmetic} peak."
        elif not storage.arithmetic and (faster := next(narrower, None)):
            yield (
                f"{text}. Kernels that multiply in {faster} can beat this bound; for those, give"
                f" `gemm_dtype` {faster}."
            )
        else:
            yield f"{text}."
