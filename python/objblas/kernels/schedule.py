"""OpenMP loop schedules, spelled as in OMP_SCHEDULE."""

import os
import re
from typing import NamedTuple

_KINDS = {"static": 1, "dynamic": 2, "guided": 3, "auto": 4}
_MONOTONIC = -(2**31)
_LARGEST_CHUNK = 2**31 - 1
_FORM = re.compile(r"(?:(monotonic|nonmonotonic):)?(static|dynamic|guided|auto)(?:,(\d+))?")
_VALID = (
    "write [monotonic:|nonmonotonic:]static|dynamic|guided[,CHUNK] or auto, such as dynamic,64;"
    f" CHUNK is 1 to {_LARGEST_CHUNK}"
)


class Schedule(NamedTuple):
    kind: str = "static"
    chunk: int = 0  # zero is the kind's default
    modifier: str = ""

    def __str__(self) -> str:
        prefix = f"{self.modifier}:" if self.modifier else ""
        return prefix + self.kind + (f",{self.chunk}" if self.chunk else "")

    @property
    def code(self) -> int:
        """The value of omp_sched_t."""
        return _KINDS[self.kind] + (_MONOTONIC if self.modifier == "monotonic" else 0)

    def chunks(self, iterations: int, threads: int) -> int:
        """How many chunks libgomp hands out for one loop."""
        if self.kind == "auto" or (self.kind == "static" and not self.chunk):
            return min(threads, iterations)
        if self.kind != "guided":
            return -(-iterations // max(1, self.chunk))
        count = 0
        while iterations > 0:
            iterations -= max(self.chunk, -(-iterations // threads))
            count += 1
        return count


def parse_schedule(text: str, source: str = "schedule") -> Schedule:
    if not isinstance(text, str):
        raise TypeError(f"{source} must be a string such as 'dynamic,64', not {text!r}")
    match = _FORM.fullmatch(re.sub(r"\s*([:,])\s*", r"\1", text.strip().lower()))
    chunk = int(match[3]) if match and match[3] else None
    if not match or (chunk is not None and (match[2] == "auto" or not 0 < chunk <= _LARGEST_CHUNK)):
        raise ValueError(f"invalid {source} {text!r}: {_VALID}")
    return Schedule(match[2], chunk or 0, match[1] or "")


def resolve_schedule(text: str | None) -> Schedule:
    """The argument wins, then OMP_SCHEDULE, then static."""
    if text is not None:
        return parse_schedule(text)
    return parse_schedule(os.environ.get("OMP_SCHEDULE") or "static", "OMP_SCHEDULE")


def ambient_schedule() -> str | None:
    """OMP_SCHEDULE in our spelling, or as it stands where another runtime has words of its own."""
    text = os.environ.get("OMP_SCHEDULE", "").strip()
    try:
        return str(parse_schedule(text))
    except ValueError:
        return text or None
