"""Files with one Python literal on each line."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def append_note(folder: str, name: str, note: object) -> None:
    try:
        with open(f"{folder}/{name}", "a", encoding="ascii") as file:
            file.write(f"{note!a}\n")
    except OSError:  # a process may outlive its profile
        pass


def read_notes(folder: str, name: str) -> list[Any]:
    try:
        with open(f"{folder}/{name}", encoding="ascii") as file:
            return [eval(line, {}) for line in file if line.endswith("\n")]
    except OSError:
        return []
