"""What a profile could not see, with the cause and a remedy."""

from collections.abc import Sequence

from ...base.notices import note, warn
from .. import thresholds
from ..binary.functions import INTERPRETER, MADE_AT_RUN_TIME, WAITING
from ..binary.libraries import is_system_library
from ..recording.contents import PYTHON_OVERHEADS, RecordedFile, Recording, Site
from ..recording.index import RecordingIndex
from .function_parts import why_not_counted
from .parts import ProgramPart


def counted_share(index: RecordingIndex) -> float | None:
    """Of the time in which a thread was working, and was not in the kernel. Python itself is left
    uncounted on purpose when it has little of the time, so that is no gap."""
    working = counted = 0.0
    for site, seconds in index.site_seconds:
        owner = index.owners[site.function]
        if owner == WAITING or owner.file_name in PYTHON_OVERHEADS or site.in_kernel:
            continue
        if index.is_in_mpi(site):  # whose polling differs from run to run
            continue
        working += seconds
        if owner == INTERPRETER or index.instructions_run[site.function]:
            counted += seconds
    return counted / working if working and index.recording.counted else None


def may_hide_flops(index: RecordingIndex, number: int) -> bool:
    """Whether a function was left out of the counts, and has arithmetic or may have."""
    function = index.recording.functions[number]
    file = index.file_of(function)
    if not file.path:
        return bool(function.why_not_counted or not function.executed)
    if function.executed or is_system_library(file.name):
        return False
    return index.has_arithmetic(function)


def sites_hiding_flops(index: RecordingIndex) -> set[Site]:
    """Under Python. Code that is made at run time may be counted for one line and not another."""
    recording = index.recording
    if recording.counter != "native":
        return set()
    sites = [site for site in recording.samples.sites if not site.in_kernel]
    hiding = {number for number in {x.function for x in sites} if may_hide_flops(index, number)}

    def is_missing_from_its_line(site: Site) -> bool:
        if site.python_line is None or index.owners[site.function] != MADE_AT_RUN_TIME:
            return False
        line = recording.python_lines[site.python_line]
        return line.executions is not None and site.function not in line.executed

    return {site for site in sites if site.function in hiding or is_missing_from_its_line(site)}


def why_flops_are_missing(index: RecordingIndex) -> str | None:
    """For a Python function's recording, which also has the kernels too brief for a sample."""
    working = (number for number, owner in enumerate(index.owners) if owner != WAITING)
    hiding = [number for number in working if may_hide_flops(index, number)]
    share = sum(index.own_seconds[number] for number in hiding) / (index.total_seconds or 1)
    if share < thresholds.UNCOUNTED_SHARE:
        return None
    worst = max(hiding, key=index.own_seconds.__getitem__)
    reason = why_not_counted(index.recording, index.recording.functions[worst])
    name = index.owners[worst].name or index.owners[worst].file_name
    return f"{share:.0%} of its time is in code that is not counted, as {name} is, since {reason}"


def preempted_share(recording: Recording) -> float:
    """Of the time that its threads wanted a CPU."""
    samples = recording.samples
    wanted = samples.preempted_seconds + sum(samples.cpu_microseconds) / 1e6
    return samples.preempted_seconds / wanted if wanted else 0


def warn_about_gaps(recording: Recording, parts: Sequence[ProgramPart]) -> None:
    program = next((file for file in recording.files if file.is_program), None)
    _warn_of_missing_samples(recording, program)
    preempted = preempted_share(recording)
    if preempted >= thresholds.PREEMPTED_SHARE:
        warn(
            f"it was preempted: for {preempted:.0%} of the time that its threads could have run,"
            " other threads had their CPUs. Its rates leave that time out, but may still be low"
        )
    for part in parts:
        is_large = part.share * part.awake_share >= thresholds.UNCOUNTED_SHARE
        if part.why_not_counted and is_large and not _is_pythons_own(part, recording):
            warn(
                f"{part.name} has {part.share:.0%} of the time and is not counted, since"
                f" {part.why_not_counted}"
            )
    if (
        program
        and program.is_stripped
        and any(x.name.startswith(f"{program.name}+") for x in parts)
    ):
        note(f"{program.name} is stripped, so its functions go by address. Build it without -s.")


def _warn_of_missing_samples(recording: Recording, program: RecordedFile | None) -> None:
    cpu_seconds = recording.timed.cpu_seconds
    has_samples = bool(recording.samples.sites)
    missed = cpu_seconds - sum(recording.samples.cpu_microseconds) / 1e6
    if recording.phase:
        missed -= recording.phase.other_cpu_seconds
    usual = max(thresholds.UNSAMPLED_CPU_SECONDS, thresholds.UNSAMPLED_CPU_SHARE * cpu_seconds)
    if program and program.is_static and not has_samples:
        warn(
            f"{program.name} is linked statically, so the sampler cannot be loaded into it, and its"
            " functions have no times; link it without -static"
        )
    elif missed > usual and not recording.samples.limit:
        warn(
            f"{missed / cpu_seconds:.0%} of the CPU time was not sampled. A process may be"
            " static, very short, or started with a cleared environment; profile it directly"
        )
    elif not has_samples and not recording.timed.status:
        warn("the program ended before its first sample, so it has no times; give it more work")


def _is_pythons_own(part: ProgramPart, recording: Recording) -> bool:
    """Such a part has no flops to miss."""
    is_loader_or_libc = part.function.file_name.startswith(("ld-", "libc.", "libc-"))
    return bool(recording.python_lines) and (part.function == INTERPRETER or is_loader_or_libc)
