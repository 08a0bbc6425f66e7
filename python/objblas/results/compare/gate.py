"""Whether a comparison passes the limits that were set for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from .changes import Change


@dataclass(frozen=True)
class Gate:
    changes: Sequence[Change]
    fail_slower: float | None = None  # in percent
    fail_missing: bool = False

    @cached_property
    def judged(self) -> list[Change]:
        return [change for change in self.changes if change.ratio]

    def with_verdict(self, verdict: str) -> list[Change]:
        """The most slowed first."""
        found = (change for change in self.changes if change.verdict == verdict)
        return sorted(found, key=lambda change: -(change.ratio or 1))

    def fault_of(self, change: Change) -> str | None:
        limit = self.fail_slower
        if limit is not None and change.verdict == "slower":
            beyond = (change.ratio or 1) > 1 + limit / 100
            return f"clearly slower by more than {limit:g}%" if beyond else None
        return "missing" if self.fail_missing and change.verdict == "missing" else None

    @cached_property
    def faults(self) -> dict[str, list[Change]]:
        """What fails it, by the words for each fault."""
        found: dict[str, list[Change]] = {}
        for change in (*self.with_verdict("slower"), *self.with_verdict("missing")):
            if fault := self.fault_of(change):
                found.setdefault(fault, []).append(change)
        return found
