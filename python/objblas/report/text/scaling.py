"""What does not scale, in words."""

from collections.abc import Iterator

from ...base.formatting import counted, format_seconds
from ...base.text import paragraph, table
from ...results.compare.scaling import Scaling
from ...results.profile import ProgramProfile
from .job import job_size

HEADINGS = ("Does not scale", "Smaller\nrun", "Larger\nrun", "Ideal", "% of the larger\nrun lost")


def scaling_sections(scaling: Scaling | None) -> list[str]:
    if not scaling:
        return []
    sections = [paragraph(scaling_summary(scaling))]
    if scaling.poor_scalers:
        sections.append(table(HEADINGS, scaling_cells(scaling), wrap=False))
    return sections


def scaling_summary(scaling: Scaling) -> str:
    reading = "The flops grew with the CPUs, so this is read as weak scaling."
    if not scaling.is_weak:
        reading = "Both runs are taken to solve the same problem."
    verdict = "" if scaling.poor_scalers else " No loop or call clearly fails to scale."
    return (
        f"From {_size(scaling.small)} to {_size(scaling.large)}, the efficiency is"
        f" {scaling.efficiency:.0%}. {reading}{verdict}"
    )


def scaling_cells(scaling: Scaling) -> Iterator[tuple[str, ...]]:
    for each in scaling.poor_scalers:
        seconds = each.small_seconds, each.large_seconds, each.ideal_seconds
        times = (format_seconds(x) if x else "0" for x in seconds)
        yield each.region.name, *times, f"{each.lost_seconds / scaling.large.seconds:.0%}"


def _size(profile: ProgramProfile) -> str:
    return job_size(profile.job) if profile.job else counted(profile.cpus_used, "thread")
