"""A language model's study as text, from its JSON form."""

from __future__ import annotations

from typing import Any

from ...base.formatting import figure, format_bytes, format_seconds, percent
from ...base.text import bullets, facts, joined, paragraph, table


def llm_text(study: dict[str, Any]) -> str:
    first, *others = study["results"]
    more = "`json` has the operators of the other devices and batches." if others else ""
    sections = [
        _verdict(study, first),
        _model(study),
        _rates(study["results"]),
        _memory(study["results"]),
        *(_operators(first, phase) for phase in ("prefill", "decode")),
        more,
        _turns(study["compute_bound_from_batch"]),
        bullets("Assumptions", study["assumptions"]),
    ]
    return "\n\n".join(filter(None, sections))


def _verdict(study: dict[str, Any], first: dict[str, Any]) -> str:
    needed = format_bytes(first["weight_bytes"] + first["kv_bytes"])
    room = f"{needed} of {format_bytes(first['capacity_bytes'] or 0)}"
    memory = {
        True: f"It fits: {room}.",
        False: f"It does NOT fit: {room}.",
        None: f"It needs {needed}.",
    }
    expected, largest = first["expected_tokens_per_second"], first["largest_batch"]
    span = (
        f"over answers of {study['generate']:,} tokens, prompts included"
        if study["generate"]
        else "of decoding"
    )
    text = joined(
        " ",
        f"On {_devices(first)} at batch {first['batch']}, decoding is {first['decode']['bound']}"
        f" bound, at no more than {_rate(first['tokens_per_second'])} tokens/s. Prefill is"
        f" {first['prefill']['bound']} bound, and the first token takes at least"
        f" {format_seconds(first['first_token_seconds'])}.",
        expected and f"With tuned kernels, expect {_rate(expected)} tokens/s {span}.",
        memory[first["fits"]],
        largest and f"The largest batch that fits is {largest:,}.",
        f"The products' arithmetic is {' and '.join(first['arithmetic'])}. All is modelled.",
    )
    left_out = f" Left out: {'; '.join(study['left_out'])}." if study["left_out"] else ""
    return paragraph(text + left_out)


def _devices(result: dict[str, Any]) -> str:
    return f"{result['tp']} x {result['preset']}" if result["tp"] > 1 else str(result["preset"])


def _rate(tokens: float | None) -> str:
    return f"{tokens:,.0f}" if tokens and tokens >= 1000 else figure(tokens, 3)


def _model(study: dict[str, Any]) -> str:
    first, active = study["results"][0], study["active_parameters"]
    sparse = active != study["parameters"] and f"{active:,} used by one token"
    pairs = [
        ("Parameters", joined("; ", f"{study['parameters']:,}", sparse)),
        ("Types", "{weight_dtype} weights, {kv_dtype} cache, {dtype} activations".format(**study)),
        ("KV cache", f"{format_bytes(study['kv_bytes_per_token'])} per token"),
        ("Tokens", f"{study['prompt']:,} in a prompt; decoding over {study['context']:,}"),
    ]
    if study["tp"] > 1:
        sent = (format_bytes(first[phase]["exchanged_bytes"]) for phase in ("prefill", "decode"))
        pairs.append(
            ("Devices", "{}; each sends {} in prefill, and {} per step".format(study["tp"], *sent))
        )
    return f"Model: {study['model_type']}\n{facts(pairs)}"


def _rates(results: list[dict[str, Any]]) -> str:
    rows = [
        (
            *(_devices(own), own["batch"], format_seconds(own["first_token_seconds"])),
            *(_rate(own["tokens_per_second"]), own["decode"]["bound"]),
            _rate(own["expected_tokens_per_second"]),
        )
        for own in results
    ]
    bounds = ("Least time to\n1st token", "Most\ntokens/s", "Decoding\nbound")
    return table(("Devices", "Batch", *bounds, "Expected\ntokens/s"), rows)


def _memory(results: list[dict[str, Any]]) -> str:
    rows = [
        (
            *(
                _devices(own),
                own["batch"],
                format_bytes(own["weight_bytes"]),
                format_bytes(own["kv_bytes"]),
            ),
            "?" if own["largest_batch"] is None else f"{own['largest_batch']:,}",
            {True: "yes", False: "NO", None: "?"}[own["fits"]],
        )
        for own in results
    ]
    return table(("On each device", "Batch", "Weights", "Cache", "Largest batch", "Fits"), rows)


def _operators(result: dict[str, Any], phase: str) -> str:
    rows = [
        (
            own["name"],
            f"{own['flops']:.3g}",
            format_bytes(own["bytes"]),
            figure(own["flops"] / own["bytes"], 3),
            own["bound"] or "-",
            format_seconds(own["predicted_seconds"]),
            percent(100 * own["share"]),
            format_seconds(own["expected_seconds"]) if own["expected_seconds"] else "-",
        )
        for own in result[phase]["operators"]
    ]
    if between := result[phase]["expected_elementwise_seconds"]:
        rows.append(("norms and the like", "", "", "", "", "", "", format_seconds(between)))
    name = "Prefill" if phase == "prefill" else "One step of decoding"
    title = paragraph(f"{name}, on {_devices(result)} at batch {result['batch']}, over all layers")
    headings = (
        "Flops",
        "Bytes",
        "FLOP\n/byte",
        "Bound",
        "Least\ntime",
        "% of\nthat",
        "Expected\ntime",
    )
    return f"{title}\n{table(('Operator', *headings), rows)}"


def _turns(by_device: dict[str, dict[str, int | None]]) -> str:
    devices, tables = list(by_device), []
    for start in range(0, len(devices), 5):  # as many as fit a line
        some = devices[start : start + 5]
        rows = [
            (name, *(by_device[own][name] or "never" for own in some))
            for name in by_device[some[0]]
        ]
        tables.append(table(("GEMM", *(own[:10] for own in some)), rows))
    return "The batch from which a GEMM is compute bound in decoding\n" + "\n\n".join(tables)
