"""Looking up what a person typed among the names we know."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


def choose(kind: str, name: object, known: Iterable[str]) -> str:
    """The known name that `name` spells, in any letter case; else an error with the nearest."""
    names = {entry.lower(): entry for entry in known}
    typed = str(name).strip().lower()
    if typed in names:
        return names[typed]
    near = [entry for entry in names if typed and entry.startswith(typed)]
    near = near or difflib.get_close_matches(typed, names, n=1, cutoff=0.5)
    hint = f" Did you mean {' or '.join(names[entry] for entry in near)}?" if near else ""
    raise ValueError(f"unknown {kind} {name!r}.{hint} Choose from {', '.join(names.values())}")
