"""likwid-perfctr: from each thread's metrics and events to a row for each region.

A group's metrics are the authority, since its formulas know the CPU. But they are printed to four
decimals. So where the raw events give a count that the metric bears out, that exact count is taken.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from ..base.notices import note, warn
from ..model.levels import Level
from .flop_events import Flops, count_flops
from .launches import Launch, warn_about_missing_counters
from .likwid_tables import Figure, Line, Section, sections

_COMMAND = "likwid-perfctr -C 0-7 -g MEM_DP ./your-program  (or the groups FLOPS_DP, MEM, L3, L2)"
_LINE_BYTES = 64
_TIMES_APART = 1.25  # of the runs that are joined
_DTYPES = {"DP": "fp64", "SP": "fp32", "HP": "fp16"}
_FLOP_RATE = re.compile(
    r"(?:(?P<type>[DSH]P)|FP(?: rate)?)? ?(?:\((?:FP\+)?SVE(?P<bits>\d+)\) )?\[?MFLOP/s\]?"
    r"(?: \((?:[DS]P )?assumed\))?",
    re.IGNORECASE,
)
# Each column's or half column's metric, and the events that count its cache lines.
_TRAFFIC = {
    "bytes": (
        "Memory",
        r"CAS_(COUNT|CMD)_(RD|WR)|DRAM_(CHANNEL_\d+|READS|WRITES)|MEMORY_(READ|WRITE)S",
    ),
    "bytes_llc": (
        "L3|L3 access|L2 to/from L3|L2<->L3",
        r"L2_(LINES_IN_ALL|TRANS_L2_WB|LINES_OUT_\w+)|L3_ACCESS|L2_PF_\w+_IN_L3|L2_CACHE_MISS_\w+",
    ),
    "bytes_l2": (
        "L2|L1 to/from L2|L1<->L2",
        r"L1D_(REPLACEMENT|M_EVICT)|L2_TRANS_L1D_WB|ICACHE_\w*MISS\w*|REQUESTS_TO_L2_\w+",
    ),
    "reads": ("Memory read", r"CAS_(COUNT|CMD)_RD"),
    "writes": ("Memory write", r"CAS_(COUNT|CMD)_WR"),
    "low": ("Memory(?=.*channels 0-3)", r"DRAM_CHANNEL_\d+"),
    "high": ("Memory(?=.*channels 4-7)", r"DRAM_CHANNEL_\d+"),
}
_HALVES = (("reads", "writes"), ("low", "high"))


@dataclass
class _Measured:
    section: Section
    seconds: float | None
    threads: int | None
    flops: Flops
    traffic: dict[str, float]
    dtype: str | None  # that the group's name gives to flops of no stated precision


def read(text: str, path: object) -> list[Section] | None:
    hint = re.search(
        r"(?i)runtime \(rdtsc\)|rdtsc runtime|\bevent\W+counter\W+(hwthread|core)", text
    )
    return (sections(text, path) or None) if hint else None


def finish(found: list[Section], sve_bits: int | None) -> list[Launch]:
    """A region's first run in each group makes one row, its second another, and so on."""
    repeats: Counter[object] = Counter()
    runs = defaultdict(list)
    for section in found:
        group = (section.region, section.group or tuple(section.metrics))
        runs[section.region, repeats[group]].append(_measured(section, sve_bits))
        repeats[group] += 1
    launches = [_joined(region, repeat, groups) for (region, repeat), groups in runs.items()]
    known = {
        "flops": all(launch.flops for launch in launches),
        "DRAM traffic": all(Level.DRAM in launch.traffic for launch in launches),
        "the runtime": all(launch.seconds for launch in launches),
    }
    warn_about_missing_counters((name for name in known if not known[name]), _COMMAND)
    return launches


def _joined(region: str | None, repeat: int, groups: list[_Measured]) -> Launch:
    files = dict.fromkeys(Path(str(group.section.path)).name for group in groups)
    groups = sorted(groups, key=lambda group: not group.flops)  # the time goes with the flops
    lead, flops, traffic = groups[0], Flops(), dict[str, float]()
    for group in reversed(groups):
        flops |= group.flops
        traffic |= group.traffic
    launch = Launch(region or "program", unit="vector", location=", ".join(files), repeat=repeat)
    launch.threads, launch.cpu = lead.threads, lead.section.cpu
    times = [group.seconds for group in groups if group.seconds]
    launch.seconds = next(iter(times), None)
    launch.flops = {None: flops[None]} if None in flops else flops
    launch.stated_dtype = lead.dtype if launch.total_flops else None
    for halves in _HALVES:
        if all(half in traffic for half in halves):
            traffic.setdefault("bytes", sum(traffic[half] for half in halves))
    if "bytes" not in traffic and any(half in traffic for pair in _HALVES for half in pair):
        warn("one group has only half of the DRAM traffic: MEM1 needs MEM2, and MEMREAD MEMWRITE")
    columns = {level: level.column("bytes{}") for level in Level}
    launch.traffic = {level: traffic[name] for level, name in columns.items() if name in traffic}
    if times and max(times) > _TIMES_APART * min(times):
        launch.doubt = f"joined from runs of {min(times):.3g} s and {max(times):.3g} s"
    if len({group.threads for group in groups}) > 1:
        launch.doubt = "joined from runs on different numbers of threads"
    if launch.doubt:
        warn(f"{launch.kernel} is {launch.doubt}, which may not have done the same work")
    return launch


def _measured(section: Section, sve_bits: int | None) -> _Measured:
    times = _times(section)
    ran = [time.value for time in times if time and time.value]
    if any(times) and not ran:
        warn("LIKWID's clock read 0, so its metrics mean nothing, and only its events are used")
        section = replace(section, metrics={})
    events: dict[str, float | None] = {}
    for name, line in section.events:  # one event may be on many counters
        total = _summed(line, times, every_thread=False)
        events[name] = total and total.value + (events.get(name) or 0)
    traffic = {}
    for column, (metric, counted_by) in _TRAFFIC.items():
        lines = [
            n for name, n in events.items() if n is not None and re.fullmatch(counted_by, name)
        ]
        if estimate := _bytes(section, metric, column in _HALVES[1], times):
            traffic[column] = _sharpened(estimate, _LINE_BYTES * sum(lines) if lines else None)
    if "MEM_ACCESS_RD" in events and traffic:
        warn(f"the group {section.group} counts loads and stores on this CPU, not DRAM traffic")
        traffic = {}
    named = _DTYPES.get(section.group.rpartition("_")[2])
    flops = _flops(section, times, events, named, sve_bits)
    return _Measured(section, max(ran, default=None), len(ran) or None, flops, traffic, named)


def _times(section: Section) -> Line:
    """Each thread's, from whichever table prints it more finely."""
    named = [*section.info.items(), *section.metrics.items(), *section.events]
    lines = [line for name, line in named if "rdtsc" in name.lower()]
    if not lines and named:
        return [None] * len(named[0][1])
    return [
        min(filter(None, own), key=lambda time: time.error, default=None) for own in zip(*lines)
    ]


def _summed(line: Line, times: Line, every_thread: bool) -> Figure | None:
    """One thread counts for a whole socket's memory, and a thread may never enter a region."""
    lacking = any(figure is None and time and time.value for figure, time in zip(line, times))
    figures = list(filter(None, line))
    if not figures or (every_thread and lacking):
        return None
    return Figure(sum(figure.value for figure in figures), sum(figure.error for figure in figures))


def _from_rates(line: Line, times: Line, every_thread: bool) -> Figure | None:
    """Each thread's rate, in millions a second, is over its own time."""
    counts = [
        Figure(1e6 * rate.value * t.value, 1e6 * (rate.error * t.value + rate.value * t.error))
        if rate and t
        else None
        for rate, t in zip(line, times)
    ]
    return _summed(counts, times, every_thread)


def _bytes(section: Section, metric: str, of_channels: bool, times: Line) -> Figure | None:
    estimates = []
    channels = r"\(channels [\d-]+\) " * of_channels
    for name, line in section.metrics.items():
        if re.fullmatch(rf"(?:{metric}) bandwidth {channels}\[MBytes?/s\]", name):
            estimates.append(_from_rates(line, times, every_thread=False))
        elif re.fullmatch(rf"(?:{metric}) data volume {channels}\[GBytes?\]", name):
            volume = _summed(line, times, every_thread=False)
            estimates.append(volume and Figure(1e9 * volume.value, 1e9 * volume.error))
    return min(filter(None, estimates), key=lambda figure: figure.error, default=None)


def _flops(
    section: Section,
    times: Line,
    events: dict[str, float | None],
    named: str | None,
    sve_bits: int | None,
) -> Flops:
    sve_bits = sve_bits or (512 if "64FX" in (section.cpu or "") else None)
    rates = [
        (found, line)
        for name, line in section.metrics.items()
        if (found := _FLOP_RATE.fullmatch(name))
    ]
    # With SVE, a group prints a rate for each width that the vectors may have.
    if not rates or any(found["bits"] for found, _ in rates):
        counted = count_flops(events, sve_bits)
        return counted.flops if counted else {}
    counted = count_flops(events, sve_bits or 128)
    exact, flops = counted.flops if counted else {}, Flops()
    for found, line in rates:
        dtype = _DTYPES.get((found["type"] or "").upper(), named)
        if set(exact) == {None}:
            note("This CPU counts flops of all precisions as one. The group's name gives the type.")
            dtype = None
        if estimate := _from_rates(line, times, every_thread=True):
            flops[dtype] = _sharpened(estimate, exact.get(dtype))
    return flops


def _sharpened(estimate: Figure, exact: float | None) -> float:
    """Regions print their events to seven digits, which is the slack allowed here."""
    if exact is not None and abs(exact - estimate.value) <= 1.01 * estimate.error + 1e-5 * exact:
        return round(exact)
    return round(estimate.value)
