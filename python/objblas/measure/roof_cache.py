"""Measured roofs kept between runs. Whatever goes wrong here only costs a new measurement."""

import hashlib
import json
import math
import os
from contextlib import suppress
from pathlib import Path

from ..model.documents import VERSIONS
from ..results.files import replace_file
from ..results.roof import Roof, roof_from
from .host import Host

Curve = list[tuple[int, float]]  # working set in bytes, GB/s


def cache_path(host: Host) -> Path:
    """Nodes that share a home directory differ in name, and may differ in memory alone."""
    binding = [os.environ.get(name) for name in ("OMP_PROC_BIND", "OMP_PLACES")]
    machine = [host.name, host.cpu, host.isa, sorted(host.topology.cpus), host.allowed_threads]
    key = json.dumps([machine, binding, host.compiler, host.version])
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(home, "objblas", f"roofs-{hashlib.sha256(key.encode()).hexdigest()[:16]}.json")


def read_cache(host: Host) -> tuple[dict[Roof, float], Curve]:
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        path = cache_path(host)
        document = json.loads(path.read_bytes())
        roofs = dict(roof_from(entry) for entry in document["roofs"])
        curve = [(int(size), float(rate)) for size, rate in document["curve"]]
        figures = [*roofs.values(), *(figure for point in curve for figure in point)]
        ours = document["format_version"] == VERSIONS["roofs"] and document["key"] == path.stem
        if ours and all(0 < figure < math.inf for figure in figures):
            return roofs, curve
    return {}, []


def write_cache(host: Host, roofs: dict[Roof, float], curve: Curve) -> None:
    path = cache_path(host)
    entries = [roof.as_dict(rate) for roof, rate in roofs.items()]
    document = {
        "format_version": VERSIONS["roofs"],
        "key": path.stem,
        "roofs": entries,
        "curve": curve,
    }
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, json.dumps(document).encode())
