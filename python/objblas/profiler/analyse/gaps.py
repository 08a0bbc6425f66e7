"""What a profile could not see, with the cause and a remedy."""

from ...base.notices import warn
from ..binary.elf import Binary
from ..binary.functions import MADE_AT_RUN_TIME, Function
from ..launch.program import ExitStatus
from ..record.sampling import Samples
from .timeline import Times

_LEAST_SLOWDOWN = 3  # simulating the caches is never as quick as this
_NOTICEABLE = 0.05


def doubt_of_counts(native: ExitStatus, counted: ExitStatus) -> str | None:
    if counted.cpu_seconds > _LEAST_SLOWDOWN * (native.cpu_seconds - native.system_seconds):
        return None
    doubt = "the counted run seems to have done less work than the timed one"
    warn(f"{doubt}. It must not run for a set time, or reuse results")
    return doubt


def warn_about_missing_samples(
    samples: Samples, times: dict[Function, Times], program: Binary | None
) -> None:
    ending = samples.ending
    missed = ending.cpu_seconds - samples.table["cpu"].sum() / 1e6
    if program and program.is_static:
        warn(
            f"{program.name} is linked statically, so the sampler cannot be loaded into it, and its"
            " functions have counts but no times; link it without -static"
        )
    elif missed > max(0.1, 0.3 * ending.cpu_seconds):
        warn(
            f"{missed / ending.cpu_seconds:.0%} of the CPU time was not sampled. A process may be"
            " static, very short, or started with a cleared environment; profile it directly"
        )
    elif not times and not ending.status:
        warn("the program ended before its first sample, so it has no times; give it more work")
    for function, each in times.items():
        binary, _ = samples.places.get(function, (None, 0))
        if each.share < _NOTICEABLE:
            continue
        if function == MADE_AT_RUN_TIME:
            warn(
                f"{each.share:.0%} of the time is in code made at run time, which is in no file and"
                " is not counted; give its counts to objblas.benchmark instead"
            )
        elif binary and binary.is_program and binary.is_stripped and not function.name:
            warn(f"{binary.name} is stripped, so it is one row; build it without -s, and with -g")
    if ending.system_seconds > max(0.05, 0.2 * ending.cpu_seconds):
        warn(
            f"{ending.system_seconds / ending.cpu_seconds:.0%} of the CPU time was the kernel's. A"
            " page fault is charged to the function that first touched the page"
        )
