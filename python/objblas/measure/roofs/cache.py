"""Measured roofs kept between runs. Whatever goes wrong here only costs a new measurement."""

import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...base.documents import VERSIONS
from ...base.files import replace_file
from ...results.roof import Roof, roof_from
from ..host import Host
from .contradictions import contradictions

Curve = list[tuple[int, float]]  # working set in bytes, GB/s
_CLOCK_SKEW = 3600


def cache_path(host: Host) -> Path:
    """Nodes that share a home directory differ in name, and may differ in memory alone."""
    binding = [os.environ.get(name) for name in ("OMP_PROC_BIND", "OMP_PLACES")]
    machine = [host.name, host.cpu, host.isa, sorted(host.topology.cpus), host.allowed_threads]
    key = json.dumps([machine, binding, host.compiler, host.version])
    return cache_folder() / f"roofs-{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "objblas")  # noqa: PTH111


class Cached(NamedTuple):
    rates: dict[Roof, float]
    times: dict[Roof, float]  # when each was measured
    curve: Curve


def read_cache(host: Host, since: float = 0) -> Cached:
    """Without the roofs that are older than `since`, or that contradict each other."""
    with suppress(OSError, ValueError, LookupError, TypeError, ArithmeticError, RecursionError):
        path = cache_path(host)
        document = json.loads(path.read_bytes())
        rates = dict(roof_from(entry) for entry in document["roofs"])
        times = {roof_from(entry)[0]: float(entry["time"]) for entry in document["roofs"]}
        curve = [(int(size), float(rate)) for size, rate in document["curve"]]
        figures = [*rates.values(), *(figure for point in curve for figure in point)]
        ours = document["format_version"] == VERSIONS["roofs"] and document["key"] == path.stem
        ours = ours and all(type(roof.threads) is int for roof in rates)
        if ours and all(0 < float(figure) == figure < 1e18 for figure in figures):
            wrong, latest = contradictions(rates, host.allowed_threads), time.time() + _CLOCK_SKEW
            kept = [roof for roof in rates if since <= times[roof] < latest and roof not in wrong]
            found = ({roof: known[roof] for roof in kept} for known in (rates, times))
            return Cached(next(found), next(found), [] if since else curve)
    return Cached({}, {}, [])


def write_cache(host: Host, cached: Cached) -> None:
    path = cache_path(host)
    document = {
        "format_version": VERSIONS["roofs"],
        "key": path.stem,
        "roofs": [{**r.as_dict(rate), "time": cached.times[r]} for r, rate in cached.rates.items()],
        "curve": cached.curve,
    }
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, json.dumps(document).encode())
