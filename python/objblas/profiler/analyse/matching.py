"""Matches the timed run's functions with the counted run's, and makes a row of each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from ...base.formatting import counted
from ...results.measurement import Measurement
from ...results.parts import Configuration, Timing, WorkCounts
from ..binary.functions import MADE_AT_RUN_TIME, WAITING, Function
from ..record.callgrind import CallgrindOutput, FunctionCounts
from ..record.sampling import Samples
from .timeline import Times, function_times

ROUGH_TICKS = 50  # under this many, chance alone can move a time by 14% or more
_OTHER_KERNELS = 0.1  # of a library's time, in functions that Valgrind never saw
_UNSAMPLED = 1e-3  # of all instructions, for a function with no sample to get a row


def matched_rows(
    samples: Samples, times: dict[Function, Times], executed: CallgrindOutput | None, top: int
) -> Iterator[tuple[Measurement, FunctionCounts | None]]:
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
        location, place = counts and counts.location, samples.places.get(function)
        if not counts and function.qualified and place and place[0].is_program:
            location = place[0].source_of(place[1])[0]
        yield _measurement(name, location or None, times.get(function), counts), counts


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


def _measurement(
    name: str, location: str | None, times: Times | None, counts: FunctionCounts | None
) -> Measurement:
    found, threads, dtype = Measurement(Configuration(kernel=name)), None, None
    if times and times.seconds:
        threads = times.threads
        found.timing = Timing(
            seconds=times.seconds,
            time_share=times.share,
            reps=times.samples,
            imbalance=times.imbalance,
        )
        if times.ticks < ROUGH_TICKS:
            found.doubt = f"its time is rough, from {counted(times.samples, 'sample')}"
    if counts:
        flops = counts.flops.total()
        dtype = f"fp{counts.flops.most_common(1)[0][0]}" if flops else None
        if (undecoded := counts.undecoded / max(1, counts.instructions)) > 0.01:
            found.doubt = f"{undecoded:.0%} of its instructions were not decoded"
        found.counts = WorkCounts(
            flops=flops,
            flops_fp64=counts.flops[64],
            flops_fp32=counts.flops[32],
            flops_fp16=counts.flops[16],
            vector_share=counts.vector_flops / flops if flops else None,
            fused_share=counts.fused_flops / flops if flops else None,
            vector_bits=counts.vector_bits.most_common(1)[0][0] if flops else None,
            bytes=counts.bytes_memory,
            bytes_l2=counts.bytes_beyond_l1,
            bytes_l1=counts.bytes_l1,
            write_share=1 - counts.bytes_fetched / counts.bytes_memory
            if counts.bytes_memory
            else None,
            counts_source="simulated",
            counter="valgrind",
        )
    found.configuration = Configuration(
        kernel=name, location=location, threads=threads, dtype=dtype
    )
    return found
