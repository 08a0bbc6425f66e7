"""Obstacles within the core: dependencies, the divider, short loops and unused vectors."""

import re
from collections import defaultdict
from dataclasses import replace

from ...base.formatting import counted
from ...base.text import joined
from ...model.levels import Level
from ...results.profile import Finding
from ..binary.work import InstructionWork
from ..record.recording import Recording
from .diagnosis import WORTH_SAYING, Diagnosis
from .limits import DIVIDER, ISSUE
from .parts import line_at
from .traits import LoopTraits

_SHORT = 8  # trips
_OFTEN = 0.3  # of its snapshots
_ASSIGNMENT = re.compile(r"(\w+)\s*(?:\[[^=;]*\]|\([^=;]*\))?\s*([-+*/]?)=(?!=)([^;]*)")


def dependency(diagnosis: Diagnosis, recording: Recording) -> Finding:
    chain, demands, traits = diagnosis.traits.chain, diagnosis.demands, diagnosis.traits
    assert chain
    work = next((each.work for each in chain.operations if each.work.flops), InstructionWork())
    cycles = diagnosis.speeds.cycles(chain.seconds) * max(1, work.lanes) / traits.unrolled
    who = "iteration" if work.lanes <= 1 else "vector"
    waits = f"Each {who} waits {counted(max(1, round(cycles)), 'cycle')} for the last one's"
    evidence = f"{waits} {_variable(diagnosis, recording)}"
    four_at_once = replace(demands, chain_seconds=demands.chain_seconds / 4)
    if chain.memory_seconds > chain.seconds / 3:
        in_register = demands.chain_seconds * (1 - chain.memory_seconds / chain.seconds)
        gain = diagnosis.gain_with(replace(demands, chain_seconds=in_register))
        remedy = "Keep it in a local variable, or tell the compiler that the arrays do not overlap."
        return Finding("dependency", f"{evidence}, which goes through memory.", remedy, gain)
    if not chain.is_reduction:
        evidence += ". It is a true recurrence, which only another algorithm can shorten."
        if not traits.is_nested:
            return Finding("dependency", evidence)
        remedy = (
            "If the outer loop's iterations are independent, advance four of them together, each in"
            " a variable of its own."
        )
        return Finding("dependency", evidence, remedy, diagnosis.gain_with(four_at_once))
    if (
        work.lanes > 1
        or not work.bits
        or traits.is_indirect
        or traits.is_strided
        or traits.has_branches
    ):
        remedy = (
            "Keep four partial results, and join them after the loop. That changes the rounding."
        )
        return Finding("dependency", f"{evidence}.", remedy, diagnosis.gain_with(four_at_once))
    size = diagnosis.build.vector_bytes
    remedy = "Let the compiler reorder it, with omp simd reduction. That changes the rounding."
    return Finding(
        "dependency",
        f"{evidence}.",
        remedy,
        diagnosis.gain_with(demands.widened(size, 8 * size / work.bits)),
    )


def _variable(diagnosis: Diagnosis, recording: Recording) -> str:
    """The one that a line on the chain computes from itself."""
    chain = (
        {each.address for each in diagnosis.traits.chain.operations}
        if diagnosis.traits.chain
        else ()
    )
    for piece in diagnosis.region.pieces.values():
        lines = (
            line_at(piece.function, x.address) for x, _ in piece.executed if x.address in chain
        )
        for line in filter(None, lines):
            text = re.sub(
                r"\bfor\s*\([^;]*;[^;]*;[^)]*\)",
                ";",
                recording.sources.get(line.file, {}).get(line.line, ""),
            )
            for name, operator, value in _ASSIGNMENT.findall(text):
                if operator or re.search(rf"\b{name}\b", value):
                    return str(name)
    return "result"


def division(diagnosis: Diagnosis) -> Finding:
    demands = diagnosis.demands
    arithmetic = defaultdict(float, demands.arithmetic)
    for (_, _, size), count in demands.divisions.items():
        arithmetic["multiply", size] += count
    gain = diagnosis.gain_with(replace(demands, arithmetic=arithmetic, divisions={}))
    has_roots = any(kind == "root" for kind, _, _ in demands.divisions)
    what = "divisions and square roots" if has_roots else "divisions"
    evidence = f"Its {what} keep the divider busy {diagnosis.share(DIVIDER):.0%} of the time."
    traits, size = diagnosis.traits, max(size for _, _, size in demands.divisions)
    if has_roots and size <= 8 and _can_be_vectorised(traits):
        native = diagnosis.speeds.native_bytes
        flags = diagnosis.build.missing("-O3", "-march=native", "-ffast-math")
        remedy = joined(
            ", and ", flags and f"Build with {' '.join(flags)}", "if need be put omp simd on it"
        )
        remedy = (
            f"It takes one at a time. {remedy[0].upper()}{remedy[1:]}. That changes the rounding."
        )
        return Finding(
            "division",
            evidence,
            remedy,
            diagnosis.gain_with(demands.widened(native, native / size)),
        )
    if has_roots:
        return Finding("division", evidence, "Take fewer roots: compare squares, or reuse one.")
    remedy = "Where a divisor is used more than once, multiply by its reciprocal."
    return Finding("division", evidence, remedy, gain)


def subnormals(diagnosis: Diagnosis) -> Finding | None:
    share, speeds = diagnosis.traits.subnormal_share, diagnosis.speeds
    slow, usual = (speeds.cycles(speeds.rate(x)) for x in ("subnormal_multiply", "multiply"))
    if share < _OFTEN or slow < 2 * usual:
        return None
    return Finding(
        "subnormals",
        f"Its operands were subnormal in {share:.0%} of the samples. On this CPU, multiplying one"
        f" takes {slow / usual:.0f} times as long.",
        "Flush them to zero: link with -mdaz-ftz or -ffast-math, or call ieee_set_underflow_mode.",
        diagnosis.gain_with(diagnosis.demands, explains_all=True),
    )


def short_loop(diagnosis: Diagnosis) -> Finding | None:
    traits, demands = diagnosis.traits, diagnosis.demands
    if not (traits.trips and traits.trips < _SHORT and traits.is_innermost) or traits.has_calls:
        return None
    useful = sum(demands.arithmetic.values()) + sum(demands.divisions.values()) + demands.stores
    useful = max(useful, demands.loads)
    if not demands.arithmetic or useful > demands.instructions / 2:
        return None
    return Finding(
        "short loop",
        f"It makes only {traits.trips:.2g} trips each time, and"
        f" {1 - useful / demands.instructions:.0%} of its instructions only keep it going.",
        "Make its length a constant, so that it is unrolled, or make a longer loop the inner one.",
        diagnosis.gain_with(replace(demands, instructions=useful, chain_seconds=0)),
    )


def bound_by_the_core(diagnosis: Diagnosis) -> Finding:
    """For a loop that its arithmetic, its loads and stores or its other instructions hold."""
    demands, traits, binding = diagnosis.demands, diagnosis.traits, diagnosis.binding
    needs = {"L1": "Its loads and stores need", ISSUE: "Issuing its instructions takes"}
    busy = (
        f"{needs.get(binding, 'Its arithmetic needs')} {diagnosis.share(binding):.0%} of its time"
    )
    if finding := _unused_hardware(diagnosis, busy):
        return finding
    if traits.is_indirect:
        return Finding(
            "indirect", f"{busy}. It loads through indices, which vectors do not speed up."
        )
    if binding == "L1" and not traits.is_nested:
        return Finding("cache", f"{busy}.")
    if binding == "L1":
        traffic = demands.traffic | {Level.L1: demands.traffic[Level.L1] / 2}
        halved = replace(
            demands, loads=demands.loads / 2, stores=demands.stores / 2, traffic=traffic
        )
        remedy = "If an outer loop meets the same values again, unroll it into this one."
        return Finding("cache", f"{busy}.", remedy, diagnosis.gain_with(halved))
    if (diagnosis.measurement.counts.vector_share or 0) < 0.5:
        return Finding(
            "scalar", f"{busy}, one number at a time. It is not a plain, long loop for vectors."
        )
    return Finding("compute", f"{busy}, so only less work would make it faster.")


def _can_be_vectorised(traits: LoopTraits) -> bool:
    is_irregular = traits.is_indirect or traits.is_strided or traits.has_calls
    is_recurrence = traits.chain and not traits.chain.is_reduction
    return traits.is_innermost and not (is_irregular or is_recurrence)


def _unused_hardware(diagnosis: Diagnosis, busy: str) -> Finding | None:
    demands, traits, build = diagnosis.demands, diagnosis.traits, diagnosis.build
    work, speeds = diagnosis.region.part.work, diagnosis.speeds
    if not (work and work.flops.total() and _can_be_vectorised(traits)):
        return None
    size, widest = work.vector_bits.most_common(1)[0][0] // 8, speeds.vector_bytes

    def gain_at(target: int) -> float:
        wider = demands.widened(target, target / size)
        is_long = (traits.trips or 0) >= target // 4
        return (
            diagnosis.gain_with(wider if build.is_for_this_cpu else wider.fused()) if is_long else 1
        )

    if work.vector_flops < work.flops.total() / 2:
        remedy = "Put omp simd on it: the compiler may fear that its arrays overlap, or a branch."
        if flags := build.missing("-O3", "-march=native"):
            remedy = f"Build with {' '.join(flags)}. If that is not enough, put omp simd on it."
        if traits.chain:
            remedy += " Its reduction needs omp simd reduction, which changes the rounding."
        gain = gain_at(max(build.vector_bytes, speeds.native_bytes))
        return (
            Finding("scalar", f"{busy}, one number at a time.", remedy, gain) if gain > 1 else None
        )
    # At -O2, GCC's code for a wider target can gain far less than the width promises.
    flag, target = " ".join(build.missing("-O3", "-march=native")), speeds.native_bytes
    if build.is_for_this_cpu:
        flag, target = "-march=native -mprefer-vector-width=512", widest
    can_widen = size < target and (target == 64 or not build.is_for_this_cpu)
    if can_widen and not build.has("-mprefer-vector-width=512") and gain_at(target) >= WORTH_SAYING:
        flag = (
            flag.removeprefix("-march=native ") if build.has("-mavx512f", "-march=native") else flag
        )
        evidence = f"{busy}, on {8 * size}-bit vectors where this CPU has {8 * widest}."
        return Finding("narrow vectors", evidence, f"Build with {flag}.", gain_at(target))
    if not work.fused and (gain := diagnosis.gain_with(demands.fused())) >= WORTH_SAYING:
        flag = "-ffp-contract=fast" if build.is_for_this_cpu else "-march=native"
        return Finding(
            "unfused", f"{busy}, and no multiplication is fused.", f"Build with {flag}.", gain
        )
    return None
