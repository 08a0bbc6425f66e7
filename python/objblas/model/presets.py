"""Devices: the presets that ship, a user's own file, or roofs that we or other tools measured."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from ..base.documents import check_version, parse_object, read_document
from ..base.formatting import counted
from ..base.names import choose
from ..base.notices import warn
from ..base.quantities import parse_real, positive, whole
from .calibration import Calibration, Link
from .dtypes import ELEMENT_BYTES, STORED_BYTES, dtype_name
from .foreign_roofs import from_ert, from_rocprof
from .levels import Level

UNITS = ("matrix", "vector")
_KEYS = (
    *("format_version", "name", "description", "vendor", "architecture", "clock_mhz", "mma_atom"),
    *("peak_tflops", "bandwidth_gbs", "sources", "doubt", "memory_gib", "units"),
    *("llc_mib", "link", "calibration"),
)


_FEEDS = ("subgroup", "warpgroup", "tensor_memory")


@dataclass(frozen=True)
class Units:
    """The multiprocessors, compute units or Xe cores, and what one of them has."""

    count: int
    registers_kib: int
    shared_kib: int
    block_shared_kib: int  # the most that one block may take
    threads: int
    subgroup_lanes: int
    thread_registers: int
    feed: str = "subgroup"  # who reads the matrix unit's operands; see resources.py


@dataclass(frozen=True)
class Preset:
    name: str
    description: str
    peak_tflops: dict[str, dict[str, float]]  # by dtype, then by unit
    bandwidth_gbs: dict[Level, float]
    clock_mhz: dict[str, float]  # by unit; the caches run on the vector clock
    sources: tuple[str, ...]
    vendor: str = ""
    architecture: str = ""
    mma_atom: tuple[int, ...] | None = None
    doubt: str | None = None  # why measured roofs should not be trusted
    memory_gib: float | None = None
    units: Units | None = None
    llc_mib: float | None = None
    link: Link | None = None
    calibration: Calibration | None = None


def document_of(preset: Preset) -> dict[str, Any]:
    """As a file has it."""
    bandwidths = {level.lower(): rate for level, rate in preset.bandwidth_gbs.items()}
    return {**asdict(preset), "bandwidth_gbs": bandwidths}


def shipped_documents() -> dict[str, Any]:
    """Each preset by name. The skill keeps them all in one file, among its references."""
    here = Path(__file__).resolve().parent
    if (here / "preset_files").is_dir():
        files = sorted((here / "preset_files").glob("*.json"))
        return {file.stem: json.loads(file.read_bytes()) for file in files}
    bundle = here.parents[2] / "references" / "hardware_presets.json"
    return parse_object(read_document(bundle), bundle)


def load_preset(name: str | os.PathLike[str], threads: int | None = None) -> Preset:
    """From a file of measured roofs, take those of `threads` threads; by default, the most."""
    text, shipped = os.fspath(name), shipped_documents()
    known = text.strip().lower()
    if known not in shipped and (Path(text).is_file() or Path(text).suffix or os.sep in text):
        return preset_from(_document_in(text), text, threads)
    if known == "host":
        raise ValueError(
            "the preset host needs the objblas command; here, give a file of roofs that"
            " `objblas machine` saved"
        )
    known = choose("preset", text, shipped)
    return preset_from(shipped[known], known)


def _document_in(path: str) -> dict[str, Any]:
    text = read_document(path)
    return from_rocprof(text, path) or parse_object(text, path)


def preset_from(document: dict[str, Any], origin: str, threads: int | None = None) -> Preset:
    kind = "roofs" if "roofs" in document else "preset"
    check_version(kind, document.get("format_version", 1), origin)
    try:
        if kind == "roofs":
            return _from_measured(document, origin, threads)
        return _from_described(from_ert(document) if "empirical" in document else document, origin)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{origin}: {error}") from None


def _from_described(document: dict[str, Any], origin: str) -> Preset:
    document = _mapping(origin, document, _KEYS)
    for key in ("peak_tflops", "bandwidth_gbs"):
        if key not in document:
            raise ValueError(f"the key {key} is missing")
    peaks = {}
    for dtype, peak in _mapping("peak_tflops", document["peak_tflops"]).items():
        try:
            name = dtype_name(dtype, STORED_BYTES)
        except ValueError as error:
            warn(f"a key in peak_tflops is ignored: {error}")
            continue
        peaks[name] = _by_unit(f"peak_tflops.{dtype}", peak, "TFLOPS")
    levels = _mapping("bandwidth_gbs", document["bandwidth_gbs"], [x.lower() for x in Level])
    rates = {Level(key): rate for key, rate in _numbers("bandwidth_gbs", levels, "GB/s").items()}
    if Level.LLC not in rates and Level.L2 in rates:
        del rates[Level.L2]
        warn("bandwidth_gbs.l2 is ignored: it is a CPU's middle cache. Name the last cache llc")
    atom, sources = document.get("mma_atom"), document.get("sources", [])
    if atom is not None and (not isinstance(atom, list) or len(atom) != 3):
        raise ValueError("mma_atom must be a list of three sizes")
    sizes = _numbers(
        "the preset", {key: document.get(key) for key in ("memory_gib", "llc_mib")}, ""
    )
    return Preset(
        name=str(document.get("name") or Path(origin).stem),
        description=str(document.get("description", "")),
        peak_tflops=peaks,
        bandwidth_gbs=rates,
        clock_mhz=_by_unit("clock_mhz", document.get("clock_mhz"), "MHz"),
        sources=tuple(map(str, sources if isinstance(sources, list) else [sources])),
        vendor=str(document.get("vendor", "")).strip().lower(),
        architecture=str(document.get("architecture", "")).strip().lower(),
        mma_atom=tuple(_count("mma_atom", size) for size in atom) if atom else None,
        doubt=str(document["doubt"]) if document.get("doubt") else None,
        memory_gib=sizes.get("memory_gib"),
        units=None if document.get("units") is None else _units(document["units"]),
        llc_mib=sizes.get("llc_mib"),
        link=None if document.get("link") is None else _link(document["link"]),
        calibration=None
        if document.get("calibration") is None
        else _calibration(document["calibration"]),
    )


def _link(given: Any) -> Link:
    given = _mapping("link", given, [column.name for column in fields(Link)])
    numbers = _numbers("link", {name: value for name, value in given.items() if value != 0}, "")
    if "gbs" not in numbers:
        raise ValueError("link.gbs is missing")
    return Link(**numbers)


def _calibration(given: Any) -> Calibration:
    """`like` names a shipped preset whose numbers it takes."""
    names = [column.name for column in fields(Calibration)]
    given = _mapping("calibration", given, [*names, "like"])
    if "like" in given:
        kin = load_preset(choose("calibration.like", given.pop("like"), shipped_documents()))
        given = {**(asdict(kin.calibration) if kin.calibration else {}), **given}
    source = str(given.pop("source", ""))
    numbers = _numbers("calibration", given, "")
    for kind in {name.partition("_")[0] for name in numbers}:
        needed = (x for x in names if x.startswith((kind, "memory", "llc", "unit")))
        if missing := [name for name in needed if name not in numbers]:
            raise ValueError(f"calibration.{missing[0]} is missing")
    return Calibration(source, **numbers)


def _units(given: Any) -> Units:
    *sizes, feed = names = [column.name for column in fields(Units)]
    given = _mapping("units", given, names)
    counts = {name: _count(f"units.{name}", given.get(name)) for name in sizes}
    return Units(**counts, feed=choose("units.feed", given.get(feed, _FEEDS[0]), _FEEDS))


def _from_measured(document: dict[str, Any], origin: str, wanted: int | None) -> Preset:
    """The highest roof of each level, on one number of threads. Of a cluster, the first rank's."""
    if not isinstance(document["roofs"], list) or not document["roofs"]:
        raise ValueError("roofs must be a list with at least one roof")
    roofs = [_mapping(f"roofs[{index}]", roof) for index, roof in enumerate(document["roofs"])]
    teams = [_count(f"roofs[{i}].threads", roof.get("threads")) for i, roof in enumerate(roofs)]
    offered = sorted({team for team, roof in zip(teams, roofs) if not roof.get("rank")})
    threads = next((team for team in offered if wanted and team >= wanted), max(offered))
    doubts = []
    peaks: dict[str, dict[str, float]] = {}
    levels: dict[Level, float] = {}
    for index, roof in enumerate(roofs):
        key = f"roofs[{index}]"
        if teams[index] != threads or roof.get("rank"):
            continue
        doubts += [str(roof["doubt"])] if roof.get("doubt") else []
        if choose(f"{key}.kind", roof.get("kind"), ("compute", "bandwidth")) == "compute":
            rate = _number(f"{key}.gflops", roof.get("gflops"), "GFLOPS")
            peaks[choose(f"{key}.dtype", roof.get("dtype"), ELEMENT_BYTES)] = {"vector": rate / 1e3}
        else:
            level = Level(choose(f"{key}.level", roof.get("level"), [x.cpu_name for x in Level]))
            rate = _number(f"{key}.gbs", roof.get("gbs"), "GB/s")
            levels[level] = max(levels.get(level, 0), rate)

    if Level.L2 in levels:
        levels.setdefault(Level.LLC, levels[Level.L2])  # on a CPU with no L3
    if doubts:
        warn(f"{origin} is doubtful: {doubts[0]}")
    if wanted and wanted != threads:
        doubts.append(f"scored on the roofs of {threads} threads")
        warn(f"{origin} has no roofs for {counted(wanted, 'thread')}; those for {threads} are used")
    when = f", {roofs[0]['timestamp']}" if roofs[0].get("timestamp") else ""
    host = _mapping("host", document.get("host", {}))
    return Preset(
        name=Path(origin).stem,
        description=f"{host.get('cpu', 'a measured CPU')}, {threads} threads",
        peak_tflops=peaks,
        bandwidth_gbs=levels,
        clock_mhz={},
        sources=(f"Measured by objblas machine on {host.get('name', 'an unnamed host')}{when}.",),
        vendor="cpu",
        doubt=next(iter(doubts), None),
    )


def _mapping(key: str, value: Any, allowed: Iterable[str] | None = None) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{key} must be an object, not {json.dumps(value)[:40]}")
    known = dict(value)
    for name in value if allowed else ():
        try:
            choose("key", name, allowed or ())
        except ValueError as error:
            warn(f"a key in {key} is ignored: {error}")
            del known[name]
    return known


def _count(key: str, value: Any) -> int:
    """JSON has one kind of number, and many writers give 16 as 16.0."""
    exact = _number(key, value, "")
    return whole(key, int(exact) if exact.is_integer() else exact)


def _by_unit(key: str, value: Any, unit: str) -> dict[str, float]:
    """One number serves both units."""
    if isinstance(value, dict):
        return _numbers(key, _mapping(key, value, UNITS), unit)
    return {} if value is None else dict.fromkeys(UNITS, _number(key, value, unit))


def _numbers(key: str, values: dict[str, Any], unit: str) -> dict[str, float]:
    known = {name: value for name, value in values.items() if value is not None}
    return {name: _number(f"{key}.{name}", value, unit) for name, value in known.items()}


def _number(key: str, value: Any, unit: str) -> float:
    if not isinstance(value, str):
        return positive(key, value)
    try:
        return parse_real(value, unit)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None
