"""An analysis as text."""

from __future__ import annotations

from ...base.formatting import figure, format_bytes, format_capacity, format_seconds
from ...base.text import facts, paragraph, printable, table
from ...model.analysis import Analysis
from ...model.hardware import LEVELS


def analysis_text(analysis: Analysis) -> str:
    device = "given roofs" if analysis.roofs.name == "given" else analysis.roofs.name
    sections = [
        _verdict(analysis),
        f"{paragraph(f'{analysis.title}, on {device} (modelled)')}\n{_work(analysis)}",
        _levels(analysis),
        _walk(analysis),
        _resources(analysis),
        _advice(analysis),
        "Roofs\n" + facts(analysis.roofs.sources.items()),
        "\n".join(["Assumptions", *(paragraph(text, "  - ") for text in analysis.assumptions)]),
    ]
    return "\n\n".join(filter(None, sections))


def _work(analysis: Analysis) -> str:
    step = "" if "memory" in analysis.traffic else " a step"
    pairs = [(f"Flops{step}", f"{analysis.flops:,.0f}")]
    if not step:
        pairs.append(("Memory bytes", f"{analysis.traffic['memory']:,.0f}"))
    return facts([*pairs, ("Peak", f"{analysis.roofs.peak_tflops:.5g} TFLOP/s")])


def _levels(analysis: Analysis) -> str:
    rows = [
        (
            level.name,
            format_bytes(level.bytes) if level.bytes else "-",
            figure(level.intensity, 5),
            figure(level.bandwidth_gbs, 4),
            figure(level.balance),
            figure(level.ceiling_tflops) if level.ceiling_tflops else "not judged",
        )
        for level in map(analysis.level, LEVELS)
    ]
    return table(("Level", "Bytes", "Flop/byte", "GB/s", "Balance", "Ceiling, TFLOP/s"), rows)


def _walk(analysis: Analysis) -> str:
    details = analysis.details
    if "block" not in details or "m_sg" not in details:
        return ""
    ceilings = {name: analysis.level(name).ceiling_tflops for name in LEVELS}
    stages = [
        ("Global", "the whole operator", "memory"),
        ("Block", " x ".join(map(str, details["block"])), "LLC"),
        ("Tile", f"{details['m_sg']} x {details['n_sg']} a subgroup", "L1"),
        ("MMA atom", " x ".join(map(str, details["mma_atom"])), "compute"),
    ]
    ceilings["compute"] = analysis.roofs.peak_tflops
    rows = [
        (stage, shape, level, figure(ceilings[level]), "<- tightest" * (level == analysis.bound))
        for stage, shape, level in stages
    ]
    return "Global -> Block -> Tile -> MMA atom\n" + table(
        ("Stage", "Shape", "Roof", "TFLOP/s", ""), rows
    )


def _verdict(analysis: Analysis) -> str:
    details, attainable, lines = analysis.details, analysis.attainable_tflops, []
    if details.get("faults"):
        lines.append(f"It does NOT fit the device: {'; '.join(details['faults'])}.")
        lines.append("The figures that follow are for a device that could hold it.")
    if attainable:
        time = format_seconds(analysis.predicted_seconds or 0)
        step = "" if "memory" in analysis.traffic else " a step, at the whole device's rate"
        lines.append(
            f"Bound: {analysis.bound}, at {attainable:.4g} TFLOP/s."
            f" Predicted: at least {time}{step}."
        )
    for name in analysis.traffic:
        if name not in analysis.roofs.bandwidth_gbs:
            lines.append(f"{name} is not judged: its bandwidth is unknown. Give {LEVELS[name]}.")
    first = details.get("first_step")
    if first:
        bound = f"{first['bound']} bound" if first["bound"] else "not judged"
        lines.append(
            f"That is the steady state. First step: {first['ai_llc']:.4g} flop/byte, {bound}."
        )
    if "ai_mem_no_reuse" in details:
        lines.append(
            "The worst case at memory, if every block fetches its own operands from DRAM, is"
            f" {details['ai_mem_no_reuse']:.4g} flop/byte."
        )
    if details.get("depends_on_reuse"):
        lines.append(
            "That case is memory bound and the best case is not, so the bound depends on LLC reuse."
        )
    achieved = analysis.achieved_tflops
    if achieved and analysis.seconds:
        share = f", {achieved / attainable:.1%} of the roof" if attainable else ""
        rate = analysis.traffic["memory"] / analysis.seconds / 1e9
        lines.append(f"Achieved: {achieved:.4g} TFLOP/s{share}; {rate:.4g} GB/s at memory.")
    return "\n".join(map(paragraph, (*lines, *analysis.remarks)))


def _resources(analysis: Analysis) -> str:
    details = analysis.details
    if not details.get("fits"):
        return ""
    registers, shared = details["registers_per_thread"], details["shared_bytes"]
    pairs = [
        ("Registers", registers and f"at least {registers} a thread"),
        ("Shared memory", shared and f"{format_capacity(shared)} for each stage of a pipeline"),
        ("Resident blocks", f"at most {details['resident_blocks']} a unit"),
        (
            "Launch",
            "waves" in details
            and "{blocks:,} blocks, in at least {waves:.3g} waves".format(**details),
        ),
    ]
    return "It fits the device\n" + facts(pair for pair in pairs if pair[1])


def _advice(analysis: Analysis) -> str:
    entries = [
        f"{number}. {printable(advice.level)}, set by the {advice.control}\n"
        + facts([("Change", advice.change), ("Cost", advice.cost), ("Confirm", advice.counter)])
        for number, advice in enumerate(analysis.advice, 1)
    ]
    return "\n".join(["Advice", *entries]) if entries else ""
