"""A program's loops against their roofs, and what is in their way."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import TypeVar

from ...base.formatting import figure, format_bytes, format_seconds
from ...base.text import bullets, continued, joined, paragraph, printable, shortened, table
from ...profiler import thresholds
from ...results.advice import Advice, advice_of
from ...results.evidence import UnevenRanks
from ...results.findings import Finding, Obstacle
from ...results.labels import marked, own_roof
from ...results.profile import ProgramProfile, PythonReport, RegionReport, TorchReport, TuneCommand
from ...results.row import Row
from .amounts import amount
from .call_tree import call_tree_sections, library_sections
from .dependences import listed
from .findings import evidence_text
from .job import job_sections, job_size, spread_sections
from .remedies import remedy_text

_LONGEST_NAME = 60
_MOST_ADVISED = 6
_MOST_OTHERS = 3
_LEAST_CALL = 0.05
_MOSTLY_ASLEEP = 0.9  # of a row's time, beside which its rate would mean nothing
_WORTH_A_MENTION = 0.01  # of the time, in stacks that break off
_WORTH_A_ROW = 0.003  # of the time
_WORTH_A_LINE = 0.01
_MOST_LINES = 4
_LONGEST_LINE = 30
_NATIVE_UNDER_PYTHON = 8
Report = TypeVar("Report", bound=RegionReport)
_HEADINGS = (
    "Loop or function",
    "% of\ntime",
    "Threads",
    "Trips",
    "Vector\nbits",
    "GFLOPS",
    "Roof",
    "% of\nroof",
)
PYTHON_HEADINGS = (
    *("Python function and line", "% of\ntime", "Inter-\npreter", "Threads"),
    *("GFLOPS", "Roof", "% of\nroof"),
)
_PYTHON_KEY = (
    "A row has all the native work under it, on every thread, but not the other functions of yours"
    " that it calls. Interpreter is the part of the time that Python itself took."
)
_TORCH_HEADINGS = ("% of\ntime", "Threads", "GFLOPS", "Roof", "% of\nroof")
_LONGEST_TORCH_NAME = 36
TORCH_KEY = (
    "A module includes those inside it, and * stands for repeated layers. An operator includes"
    " those that it calls."
)
_ROUGH_KEY = "Figures marked ~ rest on few samples, or have a warning."
_TRAFFIC_HEADINGS = (
    "Flops",
    "Bytes\nat L1",
    "Bytes\nat L2",
    "Bytes\nat L3",
    "Bytes\nat DRAM",
)
_KEY = (
    "A row leaves out the loops inside it. Trips are its iterations each time that it starts. Roof"
    " is the peak or the bandwidth that it would meet first. Bytes beyond L1 are simulated."
)


def profile_text(profile: ProgramProfile, top: int, typed: Sequence[str] = ()) -> str:
    """`typed` is the command that was profiled, where that is still known."""
    shown = _worth_rows(profile.regions)[
        : min(top, _NATIVE_UNDER_PYTHON) if profile.python else top
    ]
    python = _worth_rows(profile.python)[:top]
    sections = [paragraph(summary(profile, python or shown))]
    if not shown:
        return sections[0]
    sections += job_sections(profile)
    advice = shown_advice(profile)
    if python:
        on_python = [x for x in advice if isinstance(x.region, PythonReport)]
        advice = [x for x in advice if x not in on_python]
        sections += [_python_table(profile, python), *_traffic_table("Python function", python)]
        sections += [paragraph(_PYTHON_KEY), *_torch_sections(profile)]
        sections += [*_advice_sections(on_python), "The native code:"]
    in_the_table = [region for region in shown if not (region.is_in_mpi and profile.job)]
    lines = [line for region in in_the_table for line in _lines(region)]
    sections.append(table(_HEADINGS, lines, wrap=False))
    sections += spread_sections([x for x in python or shown if x.share >= _WORTH_A_LINE])
    sections += _traffic_table(_HEADINGS[0], [region for region in shown if region.is_users])
    rough = any(is_rough(x.row) for x in (*python, *shown))
    sections.append(paragraph(joined(" ", _KEY, rough and _ROUGH_KEY)))
    sections += [*call_tree_sections(profile), *library_sections(profile)]
    sections += _advice_sections(advice)
    if profile.tune_command:
        command = continued(printable(tune_line(profile.tune_command, typed)))
        sections.append(f"{paragraph(tune_introduction(profile.tune_command))}\n{command}")
    return "\n\n".join(sections)


def times_text(profile: ProgramProfile, top: int) -> str:
    """Of a program that has not been counted yet."""
    regions: list[RegionReport] = [*profile.python] or profile.regions
    shown = _worth_rows(regions)[:top]
    lines = [(region.name, *region_cells(region)[:2]) for region in shown]
    times = table(_HEADINGS[:3], lines, wrap=False)
    return "\n\n".join([paragraph(summary(profile, shown)), *job_sections(profile), times])


def tune_introduction(command: TuneCommand) -> str:
    if command.tries_flags:
        return "To measure what such flags and settings gain, check this build command, and run:"
    return "To measure what such settings gain, run:"


def tune_line(command: TuneCommand, typed: Sequence[str] = ()) -> str:
    """Where the program's arguments are no longer known, a word stands for them."""
    words = ["objblas", "tune"]
    if command.changes_rounding:
        words.append("--allow-rounding")
    if command.build:
        before, after = map(shlex.join, command.build)
        words += ["--build", f"{before} {{flags}} {after}"]
    elif command.tries_flags:
        words += ["--build", "YOUR BUILD COMMAND {flags}"]
    remembered = [*command.launcher, command.program, *["ARGUMENTS"] * command.has_arguments]
    return shlex.join([*words, "--", *(typed or remembered)])


def _worth_rows(regions: list[Report]) -> list[Report]:
    return [x for x in regions if x.share >= _WORTH_A_ROW] or regions


def _traffic_table(heading: str, regions: Sequence[RegionReport]) -> list[str]:
    counted = [x for x in regions if x.row.flops is not None and (x.row.time_share or 1) >= 0.01]
    return (
        [table((heading, *_TRAFFIC_HEADINGS), map(_traffic, counted), wrap=False)]
        if counted
        else []
    )


def shown_advice(profile: ProgramProfile) -> list[Advice]:
    """Advice on smaller parts is only on the page."""
    worthwhile = [
        each
        for each in advice_of(profile)
        if not each.region
        or sum(x.share for x in (each.region, *each.others)) >= thresholds.SHARE_WORTH_ADVICE
    ]
    regions = list(dict.fromkeys(each.region for each in worthwhile))
    python = [x for x in regions if isinstance(x, PythonReport)][:_MOST_ADVISED]
    native = [x for x in regions if not isinstance(x, PythonReport)][:_MOST_ADVISED]
    native += profile.regions[:1]
    return [each for each in worthwhile if each.region in (*python, *native)]


def _advice_sections(advice: Sequence[Advice]) -> Iterator[str]:
    for region, own in groupby(advice, lambda each: each.region):
        name = "The whole program"
        if region:
            location = region.short_location and f"({region.short_location})"
            name = joined(
                " ", shortened(region.label or region.row.kernel, _LONGEST_NAME), location
            )
        yield bullets(paragraph(name), map(advice_text, own))


def _python_table(profile: ProgramProfile, functions: Sequence[PythonReport]) -> str:
    lines = []
    for function in functions:
        lines.append((function.name, *python_cells(function)))
        hot = (x for x in function.lines if x.share >= _WORTH_A_LINE)
        for line in islice(hot, _MOST_LINES):
            text = line.source[0].text.strip() if line.source else ""
            name = joined(": ", f"  {line.short_location.rpartition(':')[2]}", text)
            lines.append((shortened(name, _LONGEST_LINE), *python_cells(line)))
    for name, share in profile.overheads.items():
        lines.append((name, f"{share:.1%}", *[""] * 5))
    return table(PYTHON_HEADINGS, lines, wrap=False)


def _torch_sections(profile: ProgramProfile) -> Iterator[str]:
    tables = torch_tables(profile, _WORTH_A_LINE)
    for headings, lines in tables:
        shown = [(shortened(name, _LONGEST_TORCH_NAME), *cells) for name, *cells in lines]
        yield table(headings, shown, wrap=False)
    if tables:
        yield paragraph(TORCH_KEY)


def torch_tables(
    profile: ProgramProfile, least_share: float
) -> list[tuple[tuple[str, ...], list[tuple[str, ...]]]]:
    """Each has its headings and its lines. Shares are of the time in PyTorch's operators."""
    least = least_share * sum(each.share for each in profile.operators)
    found: list[tuple[tuple[str, ...], list[tuple[str, ...]]]] = []
    for name, parts in (("module", profile.modules), ("operator", profile.operators)):
        shown = [each for each in parts if each.share >= least]
        if shown:
            found.append(((f"PyTorch {name}", *_TORCH_HEADINGS), list(map(_torch_rates, shown))))
            traffic = [(_indented(each), *_traffic(each)[1::2]) for each in shown]
            found.append(((f"PyTorch {name}", *_TRAFFIC_HEADINGS[::2]), traffic))
    return found


def _indented(own: TorchReport) -> str:
    return " " * own.depth + own.label


def _torch_rates(own: TorchReport) -> tuple[str, ...]:
    time, threads, _, _, *rates = region_cells(own)
    return _indented(own), time, threads, *rates


def python_cells(own: PythonReport) -> tuple[str, ...]:
    """Under the headings after the first."""
    time, threads, _, _, *rates = region_cells(own)
    return time, f"{own.interpreter_share * own.share:.1%}", threads, *rates


def summary(profile: ProgramProfile, shown: Sequence[RegionReport]) -> str:
    idle = 1 - profile.sampled_share
    others = profile.sampled_share - sum(region.share for region in shown)
    if shown and isinstance(shown[0], PythonReport):
        others -= sum(profile.overheads.values())
    doing = "starting, or not seen" if profile.call_tree else "starting, or asleep"
    if profile.preempted_share > idle / 2:
        doing = "waiting for a CPU"
    broken = profile.call_tree.broken_seconds / profile.seconds if profile.call_tree else 0
    title = joined(", ", profile.title, profile.job and job_size(profile.job))
    uncounted = 0 if profile.counted_share is None else 1 - profile.counted_share
    return joined(
        "; ",
        f"{title}: {format_seconds(profile.seconds)}",
        others >= 0.005 and f"{others:.0%} is in rows not shown",
        0.05 <= idle < 1 and f"for {idle:.0%} it was {doing}",
        uncounted >= 0.05 and f"{uncounted:.0%} of its code's time is not counted",
        broken >= _WORTH_A_MENTION and f"{broken:.0%} is in stacks that break off",
    )


def advice_text(advice: Advice) -> str:
    finding = advice.finding
    others = [region.name for region in advice.others[:_MOST_OTHERS]]
    if len(advice.others) > _MOST_OTHERS:
        others.append(f"{len(advice.others) - _MOST_OTHERS} more")
    return joined(
        " ",
        f"{finding.obstacle.capitalize()}:" if finding.obstacle is not Obstacle.UNEXPLAINED else "",
        evidence_text(finding),
        remedy_text(finding),
        others and f"The same change mends {listed(others)}.",
        gain_text(finding, advice.stake, is_whole=advice.region is None),
    )


def gain_text(finding: Finding, stake: float, is_whole: bool = False) -> str:
    """`stake` is the share of the run that is to be won."""
    if finding.gain and is_whole:
        return f"Modelled gain: {finding.gain:.1f}x."
    if finding.gain:
        return f"Modelled gain: {finding.gain:.1f}x here, {1 / (1 - stake):.2f}x overall."
    if isinstance(finding.evidence, UnevenRanks):
        return f"At stake: {stake:.0%} of the run."
    if finding.remedy and finding.share:
        return f"At stake: {finding.share:.0%} of the time here, {stake:.0%} of the run."
    return ""


def shows_rate(region: RegionReport) -> bool:
    """With few samples, a rate would be mostly chance."""
    has_samples = (region.row.reps or 0) >= thresholds.SAMPLES_FOR_A_RATE
    return has_samples and region.row.flops is not None and region.asleep_share <= _MOSTLY_ASLEEP


def is_rough(row: Row) -> bool:
    return bool(row.seconds and row.doubt)


def region_cells(region: RegionReport) -> tuple[str, ...]:
    """Under the headings after the first."""
    row = region.row
    time = "-" if row.time_share is None else marked(f"{row.time_share:.1%}", is_rough(row))
    share = marked(f"{row.percent_of_level:.0f}%", is_rough(row)) if row.percent_of_level else "-"
    rate = "<0.01" if 0 < (row.gflops or 0) < 0.01 else figure(row.gflops, 3)
    if row.gflops and row.dtype not in ("fp64", "fp32", None):
        rate = f"{rate} {row.dtype}"
    elif row.gflops and row.peak_source and not row.peak_gflops:
        rate = f"{rate} mixed"
    trips = "-" if not row.trips else f"{row.trips:.0f}" if row.trips < 1e5 else amount(row.trips)
    width = (
        "-"
        if not row.vector_bits
        else "scalar"
        if (row.vector_share or 0) < thresholds.VECTORISED_SHARE
        else str(row.vector_bits)
    )
    if region.is_in_mpi:
        return time, "-", "-", "-", "-", "-", "-"
    if region.asleep_share > _MOSTLY_ASLEEP:
        return time, "-", "-", "-", "asleep", "-", "-"
    if row.flops is None:
        rate = "no count"
    elif not shows_rate(region):
        return time, str(row.threads or "-"), trips, width, "-", "-", "-"
    return time, str(row.threads or "-"), trips, width, rate, own_roof(row) or "-", share


def _lines(region: RegionReport) -> Iterator[tuple[str, ...]]:
    yield region.name, *region_cells(region)
    for name, share in region.calls.items():
        if share >= _LEAST_CALL and share * region.share >= _WORTH_A_ROW:
            location = region.call_locations.get(name, "")
            line = location != region.row.location and location.rpartition(":")[2]
            label = joined(" ", f"  of which {shortened(name, 30)}", line and f"(line {line})")
            yield label, f"{share * region.share:.1%}", *[""] * 6


def _traffic(region: RegionReport) -> tuple[str, ...]:
    row = region.row
    moved = (
        "-" if x is None else format_bytes(x)
        for x in (row.bytes_l1, row.bytes_l2, row.bytes_llc, row.bytes)
    )
    is_integer = not row.flops and region.integer_operations
    work = f"{amount(region.integer_operations)} int" if is_integer else amount(row.flops)
    return region.name, work, *moved
