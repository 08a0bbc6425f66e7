"""Which counter a program gets."""

import platform

from ...base.notices import note
from ..binary.elf import Binary
from .counted_run import WorkCounter
from .valgrind import find_valgrind


def choose_counter(name: str, program: Binary | None) -> WorkCounter | None:
    if name == "none":
        return None
    if name == "valgrind":
        return find_valgrind()
    if reason := _why_not_native(program):
        if name == "native":
            raise ValueError(f"{reason}; use `counter` valgrind")
        note(f"Counting with Valgrind, which is far slower, since {reason}.")
        return find_valgrind()
    from .native.counting import NativeCounter

    return NativeCounter()


def _why_not_native(program: Binary | None) -> str | None:
    if platform.machine() != "x86_64":
        return "the native counter is for x86-64"
    if program and program.is_static:
        return f"the native counter cannot be loaded into {program.name}, a static program"
    return None
