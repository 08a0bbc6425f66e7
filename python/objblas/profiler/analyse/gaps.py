"""What a profile could not see, with the cause and a remedy."""

from collections import Counter
from collections.abc import Sequence

from ...base.notices import note, warn
from ..binary.functions import WAITING
from ..record.recording import Recording
from .naming import source_functions
from .parts import ProgramPart

PREEMPTED = 0.1  # of the time, from which a run counts as disturbed
_NOTICEABLE = 0.05
_LEAST_SLOWDOWN = {"native": 0.6, "valgrind": 3}  # counting the same work is never quicker


def doubt_of_counts(recording: Recording) -> str | None:
    first, second = recording.timed, recording.counted
    if not (second and recording.counter):
        return None
    user_seconds = first.cpu_seconds - first.system_seconds
    is_other_build = any(file.stands_for for file in recording.files)
    least = _LEAST_SLOWDOWN.get(recording.counter, 0) * user_seconds
    was_quick = second.cpu_seconds + 0.02 < least and not is_other_build
    reads = first.clock_reads or 0
    if not (was_quick or (second.clock_reads is not None and second.clock_reads < 0.95 * reads)):
        return None
    doubt = "the counted run seems to have done less work than the timed one"
    sign = "It used too little CPU time"
    if not was_quick:
        sign = f"It read the clock {second.clock_reads:,} times, against {reads:,}"
    warn(f"{doubt}. {sign}. A program must not run for a set time, or reuse results")
    return doubt


def counted_share(recording: Recording) -> float | None:
    """Of the samples in which a thread was working, and was not in the kernel."""
    owners, found = source_functions(recording), Counter[bool]()
    for index, count in Counter(recording.samples.place).items():
        place = recording.samples.places[index]
        if owners[place.function] != WAITING and not place.in_kernel:
            found[bool(recording.functions[place.function].executed)] += count
    return found[True] / found.total() if found and recording.counted else None


def preempted_share(recording: Recording) -> float:
    """Of the time that its threads wanted a CPU."""
    samples = recording.samples
    wanted = samples.preempted_seconds + sum(samples.cpu_microseconds) / 1e6
    return samples.preempted_seconds / wanted if wanted else 0


def warn_about_gaps(recording: Recording, parts: Sequence[ProgramPart]) -> None:
    ending, samples = recording.timed, recording.samples
    missed = ending.cpu_seconds - sum(samples.cpu_microseconds) / 1e6
    program = next((file for file in recording.files if file.is_program), None)
    if program and program.is_static and not samples.place:
        warn(
            f"{program.name} is linked statically, so the sampler cannot be loaded into it, and its"
            " functions have counts but no times; link it without -static"
        )
    elif missed > max(0.1, 0.3 * ending.cpu_seconds):
        warn(
            f"{missed / ending.cpu_seconds:.0%} of the CPU time was not sampled. A process may be"
            " static, very short, or started with a cleared environment; profile it directly"
        )
    elif not samples.place and not ending.status:
        warn("the program ended before its first sample, so it has no times; give it more work")
    if (preempted := preempted_share(recording)) >= PREEMPTED:
        warn(
            f"it was preempted: for {preempted:.0%} of the time that its threads could have run,"
            " other threads had their CPUs. Its rates leave that time out, but may still be low"
        )
    for part in parts:
        if part.why_not_counted and part.times and part.times.share >= _NOTICEABLE:
            warn(
                f"{part.name} has {part.times.share:.0%} of the time and is not counted, since"
                f" {part.why_not_counted}"
            )
    if (
        program
        and program.is_stripped
        and any(x.name.startswith(f"{program.name}+") for x in parts)
    ):
        note(f"{program.name} is stripped, so its functions go by address. Build it without -s.")
