"""A file from `objblas machine`, with each roof as a row, so that it can be shown and compared."""

from typing import Any, NamedTuple

from ...base.documents import check_version
from ...base.names import choose
from ...base.quantities import positive, whole
from ...model.levels import Level
from ..row import Row
from .cells import checked

PEAK = "peak"  # the kernel of a compute roof's row; a bandwidth's is its level


class RoofFile(NamedTuple):
    host: dict[str, Any]
    rows: list[Row]


def roof_file(document: dict[str, Any], path: object = "the roofs") -> RoofFile:
    check_version("roofs", document.get("format_version", 1), path)
    host, entries = document.get("host") or {}, document["roofs"]
    if not isinstance(host, dict) or not isinstance(entries, list) or not entries:
        raise ValueError(f"{path}: host must be an object, and roofs a list with at least one roof")
    run = max(
        str(entry.get("timestamp") or "") if isinstance(entry, dict) else "" for entry in entries
    )
    rows = []
    for index, entry in enumerate(entries):
        try:
            rows.append(_row(entry, host, run or str(path)))
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path}, roofs[{index}]: {error}") from None
    return RoofFile(host, rows)


def _row(entry: Any, host: dict[str, Any], run: str) -> Row:
    if not isinstance(entry, dict):
        raise TypeError("a roof must be an object")
    values = {name: host.get(name) for name in ("cpu", "isa", "compiler", "version")}
    values |= {name: entry.get(name) for name in ("rank", "timestamp", "doubt")}
    values |= {"host": entry.get("host") or host.get("name"), "run_id": run}
    values["threads"] = values["threads_asked"] = whole("threads", entry.get("threads"))
    if choose("kind", entry.get("kind"), ("compute", "bandwidth")) == "compute":
        rate = values["gflops"] = positive("gflops", entry.get("gflops"))
        values |= {"kernel": PEAK, "dtype": entry.get("dtype")}
    else:
        rate = values["gbs"] = positive("gbs", entry.get("gbs"))
        level = choose("level", entry.get("level"), [level.cpu_name for level in Level])
        values |= {"kernel": level, "flops": 0}
        values["variant"] = entry.get("pattern")
    values["seconds"] = 1 / rate  # for a billion flops, or bytes
    return Row(**{key: checked(key, x) for key, x in values.items() if x is not None})
