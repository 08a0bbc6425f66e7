"""perf stat: from its events to a row for each run or interval."""

import re
import shlex
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path, PurePosixPath

from ..base.notices import note, warn
from ..model.levels import Level
from .flop_events import AMD_EVENTS, ARM_EVENTS, INTEL_EVENTS, count_flops, is_flop_event
from .launches import Launch, warn_about_missing_counters
from .perf_lines import PerfRun, Reading, runs

_MEMORY_EVENTS = "uncore_imc/cas_count_read/,uncore_imc/cas_count_write/"
_UNIT_BYTES = {"": 64, "MiB": 2**20, "MB": 10**6, "Bytes": 1}  # a bare count is of cache lines
# The events of memory controllers, by family. Each names reads, writes or both.
_MEMORY = [
    re.compile(form)
    for form in (
        r"cas_count_(?P<way>read|write)(?:_sch\d)?",
        r"unc_m_cas_count(?:_sch\d)?\.(?P<way>rd|wr|all)",
        r"umc_cas_cmd\.(?P<way>rd|wr|all)",
        r"data_(?P<way>read|write|total)s?",
        r"unc_mc\d_(?P<way>rd|wr)cas_count_freerun",
        r"dram_channel_data_controller_\d(?P<way>)",
    )
]
_WAYS = {"read": "read", "rd": "read", "write": "write", "wr": "write"}
_USUAL_EVENTS = {"task-clock", "cpu-clock", "cycles", "instructions", "duration_time"}
_ZEN_CHANNELS = 8


def read(text: str, path: object) -> list[PerfRun] | None:
    found = [
        run for run in runs(text, path) if run.command is not None or run.end or _is_perfs(run)
    ]
    intervals = [run for run in found if run.end]
    if len(intervals) > 1 and len(intervals[-1].readings) < len(intervals[-2].readings):
        warn(f"{path}: the last interval is cut short, and is left out")
        intervals.pop()
    return intervals or found or ([] if "Performance counter stats for" in text else None)


def _is_perfs(run: PerfRun) -> bool:
    """Many a program prints a number and a word."""
    return any(_name(reading) in _USUAL_EVENTS or _matters(reading) for reading in run.readings)


def _matters(reading: Reading) -> bool:
    name = _name(reading)
    return is_flop_event(name) or any(form.fullmatch(name) for form in _MEMORY)


def _name(reading: Reading) -> str:
    """Without the unit that counted it, and without modifiers such as :u."""
    parts = reading.event.lower().split()[0].split("/") if reading.event else [""]
    return parts[len(parts) > 1].partition(":")[0]


def finish(found: list[PerfRun], sve_bits: int | None) -> list[Launch]:
    launches, missing = [], list[str]()
    repeats: Counter[object] = Counter()
    for run in found:
        launch = _launch(run, sve_bits, missing)
        key = (launch.kernel, run.path if run.end else None)
        if run.end:
            launch.number = repeats[key]
        else:
            launch.repeat = repeats[key]
        repeats[key] += 1
        launches.append(launch)
    shares = [r.share for run in found for r in run.readings if r.value is not None and _matters(r)]
    if min(shares, default=100) < 100:
        warn(
            f"perf multiplexed its counters, and some ran for only {min(shares):.0f}% of the time."
            " Their counts are scaled estimates; ask for fewer events a run"
        )
    names = {_name(reading) for run in found for reading in run.readings}
    warn_about_missing_counters(missing, _command(names))
    if not all(launch.traffic for launch in launches):
        note(
            "Memory controllers need -a, and differ by CPU. If you know the traffic, give `bytes`."
        )
    return launches


def _launch(run: PerfRun, sve_bits: int | None, missing: list[str]) -> Launch:
    counts = _totals(run)
    launch = Launch(_program(run), unit="vector", location=Path(str(run.path)).name)
    elapsed = next((r.value for r in run.readings if _name(r) == "duration_time" and r.value), None)
    launch.seconds = run.seconds or (elapsed and elapsed / 1e9)
    counted = count_flops(counts, sve_bits)
    if counted and counted.flops:
        launch.flops = {dtype: round(count) for dtype, count in counted.flops.items()}
        if counted.remark:
            note(counted.remark)
    missing += counted.missing if counted else ["flops"]
    if (moved := _dram_bytes(counts)) is None:
        missing.append("DRAM traffic")
    else:
        launch.traffic[Level.DRAM] = moved
    if not launch.seconds:
        missing.append("duration_time")
    if share := min((r.share for r in run.readings if r.value and _matters(r)), default=100) % 100:
        launch.doubt = f"multiplexed: counted for as little as {share:.0f}% of the time"
    return launch


def _totals(run: PerfRun) -> dict[str, float | None]:
    """Each event summed over CPUs and units; a memory controller's in bytes. A metric may have one
    event counted twice, and a hybrid CPU does not count it on the kind of core that never ran."""
    parts: dict[str, dict[object, float]] = defaultdict(dict)
    for reading in run.readings:
        name, own = _name(reading), parts[_name(reading)]
        scale = _UNIT_BYTES.get(reading.unit, 0) if any(f.fullmatch(name) for f in _MEMORY) else 1
        if reading.value is not None and scale:
            own.setdefault((reading.where, reading.event.lower()), reading.value * scale)
    return {name: sum(own.values()) if own else None for name, own in parts.items()}


def _dram_bytes(counts: dict[str, float | None]) -> int | None:
    for form in _MEMORY:
        ways = defaultdict(list)
        for name, count in counts.items():
            if found := form.fullmatch(name):
                ways[_WAYS.get(found["way"], "both")].append(count)
        if "dram_channel" in form.pattern and len(ways["both"]) < _ZEN_CHANNELS:
            continue
        for parts in (
            ways["both"],
            ways["read"] and ways["write"] and ways["read"] + ways["write"],
        ):
            if parts and None not in parts:
                note("A memory controller counts its whole socket, other programs' traffic too.")
                return round(sum(filter(None, parts)))
    return None


def _program(run: PerfRun) -> str:
    with suppress(ValueError, IndexError):
        if run.command != "system wide":
            return PurePosixPath(shlex.split(run.command or "")[0]).name
    return "program"


def _command(seen: set[str]) -> str:
    """For the vendor whose events the file has; Intel's, if it has none."""
    events, remark = f"{','.join(INTEL_EVENTS)},{_MEMORY_EVENTS}", ""
    # Only Zen 5 counts flops by precision under these names.
    if any(re.match(r"umc_|fp_ret_\w+\.(scalar_|packed_|bfloat)", name) for name in seen):
        events = f"{','.join(AMD_EVENTS)} -M umc_mem_bandwidth"
    elif any(name.startswith(("fp_ret_", "dram_channel", "ls_")) for name in seen):
        events = f"{','.join(AMD_EVENTS)} -M nps1_die_to_dram"
        remark = "  (on Zen 5, -M umc_mem_bandwidth)"
    elif any(name.endswith("_spec") for name in seen):
        events = ",".join(ARM_EVENTS)
    return f"perf stat -a -e duration_time,{events} ./your-program{remark}"
