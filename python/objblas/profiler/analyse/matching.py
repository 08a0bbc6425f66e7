"""Matches the timed run's functions with the counted run's, and makes a row of each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from ...results.row import Row, changed
from ...results.scores import with_rates
from ..binary.functions import MADE_AT_RUN_TIME, WAITING, Function
from ..record.callgrind import CallgrindOutput, FunctionCounts
from ..record.sampling import Samples
from .timeline import Times, function_times

ROUGH_TICKS = 50  # under this many, chance alone can move a time by 14% or more
_OTHER_KERNELS = 0.1  # of a library's time, in functions that Valgrind never saw
_UNSAMPLED = 1e-3  # of all instructions, for a function with no sample to get a row


def matched_rows(
    samples: Samples, times: dict[Function, Times], executed: CallgrindOutput | None, top: int
) -> Iterator[tuple[Row, FunctionCounts | None]]:
    """The hottest first, and not yet scored."""
    libraries = _with_other_kernels(samples, times, executed) if executed else set()

    def merged(function: Function) -> Function:
        return Function(function.home) if function.home in libraries else function

    if libraries:
        times = function_times(samples, merged)
    shown = _hottest(times, executed, merged)[:top]
    for function, name in zip(shown, source_names(shown, samples)):
        counts = None
        if executed and function not in (WAITING, MADE_AT_RUN_TIME):
            counts = executed.count([own for own in executed.blocks if merged(own) == function])
        if counts and function.home in libraries:
            counts.as_timed = False
        row, place = _row(name, times.get(function), counts), samples.places.get(function)
        if not counts and function.qualified and place and place[0].is_program:
            row = changed(row, location=place[0].source_of(place[1])[0])
        yield row, counts


def _with_other_kernels(
    samples: Samples, times: dict[Function, Times], executed: CallgrindOutput
) -> set[str]:
    """A library that ran other kernels under Valgrind can be matched only as a whole."""
    unseen, whole_time = defaultdict[str, float](float), defaultdict[str, float](float)
    for function, own in times.items():
        place = samples.places.get(function)
        if function.home and place and not place[0].is_program:
            whole_time[function.home] += own.seconds
            unseen[function.home] += own.seconds * (function not in executed.blocks)
    return {home for home in unseen if unseen[home] > _OTHER_KERNELS * whole_time[home]}


def _hottest(
    times: dict[Function, Times],
    executed: CallgrindOutput | None,
    merged: Callable[[Function], Function],
) -> list[Function]:
    ran = Counter[Function]()
    for function, instructions in executed.instructions.items() if executed else ():
        ran[merged(function)] += instructions * (function not in (WAITING, MADE_AT_RUN_TIME))
    busy = [function for function in ran if ran[function] >= _UNSAMPLED * ran.total()]
    timed = [function for function in times if times[function].share > 0]
    order = {f: (times[f].share if f in times else 0, ran[f]) for f in (*timed, *busy)}
    return sorted(order, key=order.__getitem__, reverse=True)


def source_names(shown: Sequence[Function], samples: Samples) -> list[str]:
    """As the source spells them, with more where two would be alike."""
    names = [function.name or function.home for function in shown]
    for index, function in enumerate(shown):
        if function.name == "MAIN__":
            place = samples.places.get(function)
            names[index] = (place and place[0].source_of(place[1])[1]) or "main program"
    for longer in (lambda f: f.qualified or f.home, lambda f: f"{f.qualified} in {f.home}"):
        names = [longer(f) if names.count(name) > 1 else name for f, name in zip(shown, names)]
    return names


def _row(name: str, times: Times | None, counts: FunctionCounts | None) -> Row:
    row = Row(kernel=name)
    if times and times.seconds:
        rough = f"its time is rough, from {times.samples} samples" * (times.ticks < ROUGH_TICKS)
        figures = {"seconds": times.seconds, "time_share": times.share, "reps": times.samples}
        row = changed(
            row, **figures, threads=times.threads, imbalance=times.imbalance, doubt=rough or None
        )
    if counts:
        flops, dtypes = counts.flops.total(), {64: "fp64", 32: "fp32", 16: "fp16"}
        doubt = row.doubt
        if counts.undecoded > 0.01 * counts.instructions:
            doubt = (
                f"{counts.undecoded / counts.instructions:.0%} of its instructions were not decoded"
            )
        row = changed(
            row,
            dtype=dtypes[counts.flops.most_common(1)[0][0]] if flops else None,
            flops=flops,
            flops_fp64=counts.flops[64],
            flops_fp32=counts.flops[32],
            vector_share=counts.vector_flops / flops if flops else None,
            fused_share=counts.fused_flops / flops if flops else None,
            bytes=counts.bytes_memory,
            bytes_llc=counts.bytes_beyond_l1,
            bytes_l1=counts.bytes_l1,
            counts_source="simulated",
            location=counts.location,
            doubt=doubt,
        )
    return with_rates(row)
