"""A recording as a JSON document."""

import json
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import msgspec

from ...base.documents import VERSIONS, check_version, parse_object, read_document
from ...base.quantities import positive, whole
from ...measure.roofs.roof import PEAK_DTYPES, Roof, roof_from
from ..binary.instruction_sets import X86_64
from .contents import BROKEN_OFF, Frame, Recording, RegisterSnapshot, Site
from .snapshots import derive_snapshots
from .statements import loop_statements


class _SiteBefore4(NamedTuple):
    function: int
    address: int
    in_kernel: bool = False
    calling_function: int | None = None
    return_address: int | None = None
    python_line: int | None = None


def recording_text(recording: Recording) -> str:
    document = {"format_version": VERSIONS["recording"], "recording": recording}
    return json.dumps(msgspec.to_builtins(document), separators=(",", ":")) + "\n"


def load_recording(path: str) -> Recording:
    document = parse_object(read_document(path, 2**62), path, dict)
    check_version("recording", document["format_version"], path)
    try:
        stored = document["recording"]
        version = document["format_version"]
        registers = _migrate_to_3(stored) if version < 3 else []
        if version < 4:
            _migrate_to_4(stored)
        recording = msgspec.convert(stored, Recording, str_keys=True)
        _check_references(recording, registers)
        _check_roofs(recording)
    except (msgspec.ValidationError, ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is a damaged recording: {error}") from None
    if any(file.machine == X86_64 for file in recording.files) and not find_spec("iced_x86"):
        raise ValueError(f"{path} is of an x86-64 program. To read it here, pip install iced-x86")
    if registers:
        recording.samples.snapshots = derive_snapshots(recording, registers)
    return recording


def _migrate_to_3(stored: dict[str, Any]) -> list[RegisterSnapshot]:
    """Versions 1 and 2 have the command's arguments, and raw registers. Returns those."""
    command = msgspec.convert(stored.pop("command", []), list[str])
    stored["program"] = command[0] if command else None
    stored["has_arguments"] = len(command) > 1
    samples = stored.setdefault("samples", {})
    samples["sites"] = samples.pop("places", [])
    samples["site"] = samples.pop("place", [])
    return msgspec.convert(samples.pop("snapshots", []), list[RegisterSnapshot])


def _migrate_to_4(stored: dict[str, Any]) -> None:
    """Earlier versions have no stacks. A site in a system library may have its one caller."""
    samples = stored.setdefault("samples", {})
    frames: dict[Frame, int] = {}
    sites = []
    for old in msgspec.convert(samples.get("sites", []), list[_SiteBefore4]):
        caller = BROKEN_OFF
        if old.calling_function is not None:
            frame = Frame(BROKEN_OFF, old.calling_function, old.return_address or 0)
            caller = frames.setdefault(frame, len(frames))
        sites.append(Site(old.function, old.address, old.in_kernel, caller, old.python_line))
    samples["sites"] = sites
    samples["frames"] = list(frames)
    samples["has_stacks"] = False
    with_lines = {each.get("file") for each in stored.get("functions", []) if each.get("lines")}
    for number, file in enumerate(stored.get("files", [])):
        file["has_debug_info"] = number in with_lines
    sources = msgspec.convert(stored.get("sources", {}), dict[str, dict[int, str]], str_keys=True)
    stored["loop_statements"] = {name: loop_statements(name, x) for name, x in sources.items()}


def _check_roofs(recording: Recording) -> None:
    if not recording.machine:
        return
    try:
        roofs = dict(map(roof_from, recording.machine.roofs))
    except (KeyError, TypeError):
        raise ValueError("one of its roofs is incomplete") from None
    for roof, rate in roofs.items():
        positive("a roof", rate)
        whole("a roof's threads", roof.threads)
    peaks = {Roof(n, dtype) for n in (1, *(x.threads for x in roofs)) for dtype in PEAK_DTYPES}
    if not roofs.keys() >= peaks:
        raise ValueError("it lacks a peak")


def _check_references(recording: Recording, registers: list[RegisterSnapshot]) -> None:
    samples = recording.samples
    functions = recording.functions
    if len(set(map(len, samples.columns()))) > 1:
        raise ValueError("its samples' lists differ in length")
    if samples.calls < 1:
        raise ValueError("its samples are of no call")
    if any(not BROKEN_OFF <= x.caller < number for number, x in enumerate(samples.frames)):
        raise ValueError("one of its frames has no earlier one for a caller")
    durations = (
        *samples.cpu_microseconds,
        *samples.count,
        *(wait.microseconds for wait in samples.waits),
    )
    if min(recording.timed.seconds, recording.seconds, *durations) <= 0:
        raise ValueError("it has a time that is not above zero")
    steps: list[Site | Frame] = [*samples.sites, *samples.frames]
    named = [step.function for step in steps if step.function is not None]
    named += [number for line in recording.python_lines for number in line.executed]
    lines = [step.python_line for step in steps if step.python_line is not None]
    seen = recording.observations
    named += [x.function for x in seen.loops] + [x.instruction[0] for x in seen.accesses]
    loops = [x.loop for x in seen.dependences] + [y.loop for x in seen.accesses for y in x.steps]
    accessed = {each.instruction for each in seen.accesses}
    if not all(accessed.issuperset((x.earlier, x.later)) for x in seen.dependences):
        raise ValueError("one of its dependences is between accesses that it does not have")
    references: dict[str, tuple[list[int], Sequence[object]]] = {
        "site": ([*samples.site, *(wait.site for wait in samples.waits)], samples.sites),
        "frame": ([site.caller for site in samples.sites if site.caller >= 0], samples.frames),
        "rank": ([*samples.rank, *(x.rank for x in samples.waits)], samples.ranks or [None]),
        "function": (named, functions),
        "loop": (loops, seen.loops),
        "line of Python": (lines, recording.python_lines),
        "file": ([function.file for function in functions], recording.files),
        "sample": ([x[0] for x in (*samples.snapshots, *registers)], samples.site),
    }
    for kind, (numbers, things) in references.items():
        if numbers and not 0 <= min(numbers) <= max(numbers) < len(things):
            raise ValueError(f"it refers to a {kind} that it does not have")
