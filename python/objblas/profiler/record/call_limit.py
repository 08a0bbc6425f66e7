"""Finds, before the program runs, the function whose calls are to be counted."""

import platform
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..binary.elf import Binary, binary_at
from ..binary.functions import is_outlined
from .phase_names import PhaseName

_MOST_ENTRIES = 64  # as csrc/sampler/calls.c has it
_PART_OF_A_FUNCTION = re.compile(r"\.(cold|part)")


class CallLimit(NamedTuple):
    calls: int
    path: str
    entries: frozenset[int]  # a compiler may have made several versions

    def environment(self) -> dict[str, str]:
        return {
            "OBJBLAS_CALLS": str(self.calls),
            "OBJBLAS_CALLS_FILE": self.path,
            "OBJBLAS_CALLS_AT": " ".join(f"{address:x}" for address in sorted(self.entries)),
        }


def find_call_limit(name: str, calls: int, program: Path) -> CallLimit:
    if platform.machine() != "x86_64":
        raise ValueError("`calls` works only on x86-64")
    for binary in _linked_files(program):
        entries = {
            start
            for symbol, start in PhaseName(name, binary.is_fortran).symbols_in(binary)
            if not (is_outlined(symbol) or _PART_OF_A_FUNCTION.search(symbol))
        }
        if len(entries) > _MOST_ENTRIES:
            raise ValueError(f"{len(entries)} functions are called {name}; give its class too")
        if entries:
            return CallLimit(calls, binary.path, frozenset(entries))
    raise ValueError(
        f"there is no function {name} in {program.name} or in the libraries that it links. `calls`"
        " needs a compiled one that is not inlined, in a program that is started directly"
    )


def _linked_files(program: Path) -> Iterator[Binary]:
    """The program comes first."""
    binary = binary_at(str(program.resolve()))
    if not binary or binary.is_static:
        return
    yield binary
    listed = subprocess.run(["ldd", binary.path], capture_output=True, check=False).stdout
    paths = re.findall(r"=> (/.*) \(0x", listed.decode(errors="surrogateescape"))
    yield from filter(None, (binary_at(str(Path(path).resolve())) for path in paths))
