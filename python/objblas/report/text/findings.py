"""A finding's evidence in words."""

from typing import assert_never

from ...base.formatting import counted, format_bytes, format_seconds
from ...base.text import joined
from ...results import evidence as found
from ...results.dependences import Link
from ...results.evidence import AccessKind, ChainKind, Resource, WhyScalar
from ...results.findings import Finding, Obstacle
from .dependences import dependence_text, listed, loop_name, short_location

_WORTH_A_MENTION = 0.1
_ACCESSES = {
    AccessKind.POINTER_CHASE: ", and each address comes from the load before",
    AccessKind.IRREGULAR: ", at addresses that follow no stride",
    AccessKind.INDEXED: ", through indices that it loads",
    AccessKind.STRIDED: "",
}
_CHAINS = {
    ChainKind.THROUGH_MEMORY: ", which goes through memory.",
    ChainKind.RECURRENCE: ". It is a recurrence.",
    ChainKind.REDUCTION: ".",
}
_NEEDS = {
    Resource.LOADS_AND_STORES: "Its loads and stores need",
    Resource.ISSUE: "Issuing its instructions takes",
}
_WHY_SCALAR = {
    WhyScalar.CALL: "It calls a function{at}.",
    WhyScalar.UNKNOWN_LENGTH: "Its length is not known when it starts.",
    WhyScalar.SCATTERED: "Its access{at} does not run along memory.",
    WhyScalar.GUARDED_LOAD: "It loads only under the condition{at}.",
    WhyScalar.BRANCH: "It has a branch{at}.",
    WhyScalar.FEW_TRIPS: "It is too short for vectors.",
    WhyScalar.REDUCTION: "The compiler may not reorder its reduction{at}.",
    WhyScalar.FLAGS: "Its flags hold the vectoriser back.",
    WhyScalar.OVERLAP: "Nothing in its run forbids vectors, but its arrays could overlap.",
    WhyScalar.NOT_INNERMOST: "It has loops inside it.",
    WhyScalar.NOT_SEEN: "Too little of it was seen to say whether vectors would be safe.",
}
_FOR_NUMBA = (
    "numba.njit would mend that in a longer run. In this one, loading numba would cost about as"
    " much as it saves, or more."
)
_WHILE_BUSY = {
    Obstacle.INDIRECT: ". It loads through indices, which vectors do not speed up.",
    Obstacle.SCALAR: ", one number at a time.",
    Obstacle.UNFUSED: ", and no multiplication is fused.",
    Obstacle.COMPUTE: ", so only less work would make it faster.",
}


def evidence_text(finding: Finding) -> str:
    is_close = finding.is_next_limit_close
    return joined(" ", _evidence(finding), is_close and "Another limit is close behind.")


def _evidence(finding: Finding) -> str:
    match finding.evidence:
        case found.UnevenRanks(spread):
            return (
                f"Rank {spread.slowest_rank} takes {format_seconds(spread.most)} here, and the mean"
                f" rank {format_seconds(spread.mean)}. The others wait for it in MPI."
            )
        case found.Unoptimised():
            return "It was built without optimisation."
        case found.CoreBusy() as busy:
            return _busy(busy) + _WHILE_BUSY.get(finding.obstacle, ".")
        case found.ScalarLoop(busy, reason, line, dependence):
            why = dependence_text(dependence) if dependence else _WHY_SCALAR.get(reason, "")
            return joined(" ", f"{_busy(busy)}, one number at a time.", why.format(at=_at(line)))
        case found.NarrowVectors(busy, bits, cpu_bits):
            return f"{_busy(busy)}, on {bits}-bit vectors where this CPU has {cpu_bits}."
        case found.NearestLimit(resource, share):
            return (
                "Nothing that was measured explains it."
                f" The nearest limit, {resource}, needs {share:.0%} of its time."
            )
        case found.CarriedValue(kind, cycles, is_vector, variable, dependence):
            unit = "vector" if is_vector else "iteration"
            waits = f"Each {unit} waits {counted(cycles, 'cycle')}"
            link = (
                dependence and dependence.link is Link.READS_WRITTEN and dependence_text(dependence)
            )
            return joined(
                " ", f"{waits} for the last one's {variable or 'result'}{_CHAINS[kind]}", link
            )
        case found.SameAddress(line, arrays, share):
            return (
                f"{share:.0%} of its updates of {listed(arrays) or 'an array'}{_at(line)} are to"
                " the element that it has just stored, and wait for that store."
            )
        case found.DividerBusy(share, has_roots):
            what = "divisions and square roots" if has_roots else "divisions"
            return f"Its {what} keep the divider busy {share:.0%} of the time."
        case found.SubnormalOperands(share, slowdown):
            return (
                f"Its operands were subnormal in {share:.0%} of the samples. On this CPU,"
                f" multiplying one takes {slowdown:.0f} times as long."
            )
        case found.FewTrips(trips, share):
            return (
                f"It makes only {trips:.2g} trips each time, and {share:.0%} of its instructions"
                " only keep it going."
            )
        case found.MathCalls(share, functions) | found.LibraryCalls(share, functions):
            return f"It spends {share:.0%} of its time in {', '.join(functions)}."
        case found.TinyCalls(functions, instructions, caller):
            by = caller and f" from {short_location(caller)}"
            return f"Each call of {functions[0]}{by} runs only {instructions:.0f} instructions."
        case found.Mispredictions() as mispredictions:
            return _mispredictions(mispredictions)
        case found.Misses() as misses:
            return _misses(misses)
        case found.AtRoof() as at_roof:
            return _at_roof(at_roof)
        case found.Strides(arrays, line, stride_bytes, is_swap_worse):
            steps = f"It steps through {listed(arrays) or 'an array'}{_at(line)}"
            swap = (
                is_swap_worse and "Swapping the loops would only move the stride to other arrays."
            )
            return joined(" ", f"{steps} at a stride of {stride_bytes:,} bytes.", swap)
        case found.Straddles(arrays, share):
            of = f", to {listed(arrays)}," if arrays else ""
            return f"{share:.0%} of its accesses{of} are vectors that straddle two cache lines."
        case found.WastedLines(kind, used_bytes, stride_bytes):
            how = f", at a stride of {stride_bytes:,} bytes" if stride_bytes else _ACCESSES[kind]
            return (
                f"It uses {counted(used_bytes, 'byte')} of each 64-byte line that it fetches{how}."
            )
        case found.GathersBusy(share, gather_cycles, load_cycles):
            return (
                f"Its gathers need {share:.0%} of its time: {gather_cycles:.1f} cycles an element"
                f" on this CPU, where a plain load takes {load_cycles:.1f}."
            )
        case found.UsesGathers(share):
            return f"It uses gathers. Their rate explains {share:.0%} of its time."
        case found.SharedLine(distance):
            return f"Its threads keep storing to one cache line, {distance} bytes apart."
        case found.FirstTouch(share):
            return f"{_faulting(share)} It is their first touch, which happens once."
        case found.RepeatedFaults(share, faults, pages):
            return (
                f"{_faulting(share)} The program has {faults:,} page faults for {pages:,} pages, so"
                " it frees memory and then asks for it again."
            )
        case found.ThreadsWaiting(share):
            return f"Its threads wait {share:.0%} of the time."
        case found.FewThreads(threads, cpus):
            return f"It runs on {counted(threads, 'thread')}, though {cpus} CPUs are available."
        case found.InterpretedLines(share, line):
            return f"The interpreter has {share:.0%} of its time. {_brief(line)}"
        case found.SmallCalls(share, line):
            return f"Only {share:.0%} of its time is in the arithmetic itself. {_brief(line)}"
        case found.InterpreterElsewhere(share):
            return (
                f"The interpreter has {share:.0%} of its time, in built-in functions or in a"
                " library's own Python."
            )
        case found.Temporaries(arrays, largest_bytes, level, moved, share):
            return (
                f"It makes {counted(arrays, 'fresh array')} of up to {format_bytes(largest_bytes)}."
                f" Their lines move {format_bytes(moved)} through {level.cpu_name}, which needs"
                f" {share:.0%} of its time."
            )
        case found.FreshArrays(share, arrays, size, are_made_once):
            spends = (
                f"{share:.0%} of its time goes to the operating system, for the pages of"
                f" {counted(arrays, 'fresh array')}, {format_bytes(size)} in all."
            )
            return joined(
                " ", spends, are_made_once and "Each is made once, so that cannot be saved."
            )
        case found.Callbacks(method, line, calls, is_for_groups):
            item = "group" if is_for_groups else "row or element"
            return f"At line {line}, {method} calls a lambda for each {item}, {calls:,} times."
        case found.SerialBlas(share, threads, cpus, allowed):
            serial = (
                f"{share:.0%} of its time is in a BLAS on {counted(threads, 'thread')}, though"
                f" {cpus} CPUs are available."
            )
            by_choice = f"The library may use {allowed} already, and does not for these calls."
            return joined(" ", serial, allowed >= cpus and by_choice)
        case other:
            assert_never(other)


def _at(line: int) -> str:
    return f" at line {line}" if line else ""


def _mispredictions(evidence: found.Mispredictions) -> str:
    what = "The branch"
    if evidence.is_indirect:
        what = "The target of the call or switch"
    elif evidence.is_loop_end:
        what = "The loop's end"
    return (
        f"{what}{_at(evidence.lines[0] if evidence.lines else 0)} is mispredicted"
        f" {evidence.missed_share:.0%} of the time, in a simulation. A misprediction takes"
        f" {format_seconds(evidence.seconds)} on this CPU."
    )


def _misses(evidence: found.Misses) -> str:
    how = (
        "Each address comes from the load before"
        if evidence.is_chase
        else "No prefetcher can follow them"
    )
    return joined(
        " ",
        f"Its accesses to {listed(evidence.arrays) or 'memory'}{_at(evidence.line)} wait for"
        f" {evidence.level.cpu_name}, which takes {format_seconds(evidence.seconds)} to answer.",
        f"{how}.",
        evidence.tlb_share >= _WORTH_A_MENTION and f"{evidence.tlb_share:.0%} also miss the TLB.",
    )


def _at_roof(evidence: found.AtRoof) -> str:
    of = f" of {listed(evidence.arrays)}" if evidence.arrays else ""
    reuse = (
        evidence.meeting_loop
        and f"Each iteration of {loop_name(evidence.meeting_loop)} meets the same data again."
    )
    return joined(
        " ",
        f"It moves {format_bytes(evidence.bytes)}{of} at {evidence.share:.0%} of the"
        f" {evidence.level.cpu_name} roof.",
        reuse,
        evidence.is_one_pass
        and not reuse
        and "Its function goes through that data only once in a call.",
    )


def _busy(busy: found.CoreBusy) -> str:
    if busy.resource is Resource.L1:
        return f"It runs at {busy.share:.0%} of the L1 roof"
    return f"{_NEEDS.get(busy.resource, 'Its arithmetic needs')} {busy.share:.0%} of its time"


def _faulting(share: float) -> str:
    return f"The kernel spends {share:.0%} of the time on fresh pages."


def _brief(line: found.BriefLine) -> str:
    each = format_seconds(line.seconds)
    runs = f"Line {line.number} runs {line.executions:,} times, for {each} each."
    carried = (
        f"Its loop may pass values from one iteration to the next, in the variable {line.carried}."
    )
    return joined(" ", runs, line.carried and carried, line.is_too_short_for_numba and _FOR_NUMBA)
