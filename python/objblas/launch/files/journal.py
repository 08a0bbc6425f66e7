"""Reads what csrc/files/journal.c wrote of a run."""

import os
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..layouts import constant, structure

Inode = tuple[int, int]  # its device and its number


class Kind(Enum):
    """csrc/files/journal.h says what each means."""

    ABSENT = constant("ABSENT")
    PRESENT = constant("PRESENT")
    MOVED = constant("MOVED")
    SWAPPED = constant("SWAPPED")
    KEPT = constant("KEPT")
    WRITTEN = constant("WRITTEN")
    EMPTIED = constant("EMPTIED")
    COPIED = constant("COPIED")


class Entry(NamedTuple):
    kind: Kind
    mode: int
    inode: Inode
    size: int
    modified: int  # in nanoseconds
    path: str
    data: bytes
    has_other_names: bool = False  # that are hard links


def read_journal(folder: Path) -> Iterator[Entry]:
    if not (folder / "journal").exists():
        return
    with (folder / "journal").open("rb") as file:
        while window := file.read(constant("JOURNAL_WINDOW")):
            yield from _entries_in(window)


def _entries_in(window: bytes) -> Iterator[Entry]:
    layout = structure("journal_entry")
    offset = 0
    while offset + layout.itemsize <= len(window):
        head = dict(zip(layout.names or (), np.frombuffer(window, layout, 1, offset).item()))
        if not head["kind"]:
            return
        path_start = offset + layout.itemsize
        data_start = path_start + head["path_bytes"]
        end = data_start + head["data_bytes"]
        yield Entry(
            Kind(head["kind"]),
            head["mode"],
            (head["device"], head["inode"]),
            head["size"],
            head["modified"],
            os.fsdecode(window[path_start:data_start]),
            window[data_start:end],
            bool(head["has_other_names"]),
        )
        offset = end + -end % 8
