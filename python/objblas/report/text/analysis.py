"""An analysis as text."""

from __future__ import annotations

from ...base.formatting import figure, format_bytes, format_capacity, format_seconds
from ...base.text import bullets, facts, paragraph, table
from ...model.analysis import Analysis
from ...model.hardware import BANDWIDTH_ARGUMENTS
from ...model.levels import GPU_LEVELS, Level


def analysis_text(analysis: Analysis) -> str:
    device = "given roofs" if analysis.roofs.name == "given" else analysis.roofs.name
    sections = [
        _verdict(analysis),
        f"{paragraph(f'{analysis.title}, on {device} (modelled)')}\n{_work(analysis)}",
        _causes(analysis),
        _levels(analysis),
        _walk(analysis),
        _resources(analysis),
        _advice(analysis),
        "Roofs\n" + facts((_roof_title(x), source) for x, source in analysis.roofs.sources.items()),
        bullets("Assumptions", analysis.assumptions),
    ]
    return "\n\n".join(filter(None, sections))


def _roof_title(bound: str) -> str:
    return bound if bound == "compute" else Level(bound).name


def _work(analysis: Analysis) -> str:
    step = "" if "memory" in analysis.traffic else " per step"
    pairs = [(f"Flops{step}", f"{analysis.flops:,.0f}")]
    if not step:
        pairs.append(("DRAM bytes", f"{analysis.traffic[Level.DRAM]:,.0f}"))
    return facts([*pairs, ("Peak", f"{analysis.roofs.peak_tflops:.5g} TFLOP/s")])


def _levels(analysis: Analysis) -> str:
    rows = [
        (
            Level(level.name).name,
            format_bytes(level.bytes) if level.bytes else "-",
            figure(level.intensity, 5),
            figure(level.bandwidth_gbs, 4),
            figure(level.balance),
            figure(level.ceiling_tflops) if level.ceiling_tflops else "not judged",
        )
        for level in map(analysis.level, GPU_LEVELS)
    ]
    headings = ("FLOP/byte", "FLOP/byte\nto reach peak", "Ceiling,\nTFLOP/s")
    return table(("Level", "Bytes", headings[0], "GB/s", *headings[1:]), rows)


def _walk(analysis: Analysis) -> str:
    details = analysis.details
    if "block" not in details or "m_sg" not in details:
        return ""
    stages = {
        Level.DRAM: ("Global", "the whole operator"),
        Level.LLC: ("Block", " x ".join(map(str, details["block"]))),
        Level.L1: ("Tile", f"{details['m_sg']} x {details['n_sg']} per subgroup"),
    }
    rows = [
        (*stage, x.name, analysis.level(x).ceiling_tflops, x.value) for x, stage in stages.items()
    ]
    atom = " x ".join(map(str, details["mma_atom"]))
    rows.append(("MMA atom", atom, "compute", analysis.roofs.peak_tflops, "compute"))
    lines = [
        (*row, figure(rate), "<- tightest" if x == analysis.bound else "") for *row, rate, x in rows
    ]
    headings = ("Stage", "Shape", "Roof", "TFLOP/s", "")
    return f"Global -> Block -> Tile -> MMA atom\n{table(headings, lines)}"


def _verdict(analysis: Analysis) -> str:
    details, attainable, lines = analysis.details, analysis.attainable_tflops, []
    if details.get("faults"):
        lines.append(f"It does NOT fit the device: {'; '.join(details['faults'])}.")
        lines.append("The figures that follow are for a device that could hold it.")
    if attainable:
        time = format_seconds(analysis.predicted_seconds or 0)
        step = "" if "memory" in analysis.traffic else " per step, at the whole device's rate"
        lines.append(
            f"Bound: {analysis.bound}, at {attainable:.4g} TFLOP/s."
            f" Predicted: at least {time}{step}."
        )
    if analysis.warm_seconds:
        lines.append(
            "That is from cold. Its operands would fit in the LLC, and from there it takes at least"
            f" {format_seconds(analysis.warm_seconds)}."
        )
    if expected := analysis.expected:
        low, high = map(format_seconds, (expected.low, expected.high))
        lines.append(
            f"Expected of a tuned library: {format_seconds(expected.seconds)}; four in five such"
            f" kernels take {low} to {high}."
        )
    for name in analysis.traffic:
        if name not in analysis.roofs.bandwidth_gbs:
            argument = BANDWIDTH_ARGUMENTS[name]
            lines.append(f"{name.name} is not judged: its bandwidth is unknown. Give {argument}.")
    first = details.get("first_step")
    if first:
        bound = f"{first['bound']} bound" if first["bound"] else "not judged"
        lines.append(
            f"That is the steady state. First step: {first['ai_llc']:.4g} flop/byte, {bound}."
        )
    if "ai_mem_no_reuse" in details:
        lines.append(
            "The worst case at DRAM, if every block fetches its own operands from DRAM, is"
            f" {details['ai_mem_no_reuse']:.4g} flop/byte."
        )
    if details.get("depends_on_reuse"):
        lines.append(
            "That case is memory bound and the best case is not, so the bound depends on LLC reuse."
        )
    achieved = analysis.achieved_tflops
    if achieved and analysis.seconds:
        share = f", {achieved / attainable:.1%} of the roof" if attainable else ""
        rate = analysis.traffic[Level.DRAM] / analysis.seconds / 1e9
        lines.append(f"Achieved: {achieved:.4g} TFLOP/s{share}; {rate:.4g} GB/s from DRAM.")
        lines += _standing(analysis, analysis.seconds)
    return "\n".join(map(paragraph, (*lines, *analysis.remarks)))


def _standing(analysis: Analysis, seconds: float) -> list[str]:
    expected, bound = analysis.expected, analysis.predicted_seconds
    if not (expected and bound):
        return []
    verdict = "level with a tuned library"
    if not expected.low <= seconds <= expected.high:
        verdict = (
            f"{'faster' if seconds < expected.low else 'slower'} than a tuned library usually is"
        )
    return [
        f"Yours takes {seconds / bound:.3g} times the bound and {seconds / expected.seconds:.3g}"
        f" times the expected time, and so is {verdict}."
    ]


def _causes(analysis: Analysis) -> str:
    if not analysis.expected:
        return ""
    causes, seconds = analysis.expected.causes, analysis.expected.seconds
    rows = [
        (f"{'+' if part > 0 else '-'} {cause}", format_seconds(abs(part)))
        for cause, part in causes.items()
        if abs(part) >= 0.005 * seconds
    ]
    first = ("the bound, from the shape alone", format_seconds(seconds - sum(causes.values())))
    return table(("Expected time", format_seconds(seconds)), [first, *rows])


def _resources(analysis: Analysis) -> str:
    details = analysis.details
    if not details.get("fits"):
        return ""
    registers, shared = details["registers_per_thread"], details["shared_bytes"]
    pairs = [
        ("Registers", registers and f"at least {registers} per thread"),
        ("Shared memory", shared and f"{format_capacity(shared)} for each stage of a pipeline"),
        ("Resident blocks", f"at most {details['resident_blocks']} per multiprocessor"),
        (
            "Launch",
            "waves" in details
            and "{blocks:,} blocks, in at least {waves:.3g} waves".format(**details),
        ),
    ]
    return "It fits the device\n" + facts(pair for pair in pairs if pair[1])


def _advice(analysis: Analysis) -> str:
    entries = [
        f"{number}. {Level(advice.level).name}'s traffic, which is set by the {advice.control}\n"
        + facts([("Change", advice.change), ("Cost", advice.cost), ("Confirm", advice.counter)])
        for number, advice in enumerate(analysis.advice, 1)
    ]
    return "\n".join(["Advice", *entries]) if entries else ""
