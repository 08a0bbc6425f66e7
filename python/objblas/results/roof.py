"""Which roof: a precision's peak, or a level's bandwidth under one pattern, on one team."""

from typing import Any, NamedTuple


class Roof(NamedTuple):
    threads: int
    dtype: str = ""  # a compute roof, in GFLOPS
    level: str = ""  # a bandwidth roof, in GB/s
    pattern: str = ""  # with a dtype, a ceiling under the peak: scalar or unfused

    def as_dict(self, rate: float) -> dict[str, Any]:
        if self.dtype and self.pattern:
            place = {"dtype": self.dtype, "form": self.pattern, "threads": self.threads}
            return {"kind": "ceiling", **place, "gflops": rate}
        if self.dtype:
            return {"kind": "compute", "dtype": self.dtype, "threads": self.threads, "gflops": rate}
        place = {"level": self.level, "pattern": self.pattern, "threads": self.threads}
        return {"kind": "bandwidth", **place, "gbs": rate}


def roof_from(entry: dict[str, Any]) -> tuple[Roof, float]:
    if entry["kind"] in ("compute", "ceiling"):
        return Roof(entry["threads"], entry["dtype"], "", entry.get("form", "")), entry["gflops"]
    return Roof(entry["threads"], level=entry["level"], pattern=entry["pattern"]), entry["gbs"]
