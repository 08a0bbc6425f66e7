"""Which roof: a precision's peak, or a level's bandwidth under one pattern, on some threads."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ...kernels.probes import PATTERNS
from ...model.levels import Level

PEAK_DTYPES = ("fp64", "fp32")


class Roof(NamedTuple):
    threads: int
    dtype: str = ""  # a compute roof, in GFLOPS
    level: Level | None = None  # a bandwidth roof, in GB/s
    pattern: str = ""  # with a dtype, a ceiling under the peak: scalar, unfused or one instruction

    def as_dict(self, rate: float) -> dict[str, Any]:
        if self.level:
            place = {"level": self.level.cpu_name, "pattern": self.pattern}
            return {"kind": "bandwidth", **place, "threads": self.threads, "gbs": rate}
        kind = {"kind": "ceiling", "form": self.pattern} if self.pattern else {"kind": "compute"}
        return {**kind, "dtype": self.dtype, "threads": self.threads, "gflops": rate}


def roof_from(entry: dict[str, Any]) -> tuple[Roof, float]:
    if entry["kind"] in ("compute", "ceiling"):
        return Roof(entry["threads"], entry["dtype"], None, entry.get("form", "")), entry["gflops"]
    return Roof(entry["threads"], "", Level(entry["level"]), entry["pattern"]), entry["gbs"]


def bandwidth_roofs(level: Level, threads: int, patterns: Iterable[str] = PATTERNS) -> list[Roof]:
    return [Roof(threads, "", level, pattern) for pattern in patterns]
