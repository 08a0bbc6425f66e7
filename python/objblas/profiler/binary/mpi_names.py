"""MPI's functions, by name alone, so that no implementation's binary interface matters."""

import re

MPI_FILE = "(MPI)"  # a recording has each call as a function of this file
UNKNOWN_CALL = "(in MPI)"

_LIBRARY = re.compile(r"libp?mpi(ch|fort|cxx|wrapper|trampoline)?[._]")
_IN_C = re.compile(r"P?MPIX?_[A-Z][a-z_]\w*")
_IN_ANY_LANGUAGE = re.compile(
    r"(?:p?mpi(x?)|ompi(?=\w+_f$))_([a-z]\w*?)(?:_f08\w*|_f|_c)?_*", re.IGNORECASE
)
_START_OR_END = re.compile(r"MPI_(Init|Init_thread|Finalize|Session_init|Session_finalize)")


def is_mpi_library(file_name: str) -> bool:
    return bool(_LIBRARY.match(file_name))


def mpi_name(symbol: str, is_in_a_library: bool) -> str | None:
    """As C spells it. A program may have an mpi_exchange of its own, so outside a known library
    only C's spelling counts."""
    found = _IN_ANY_LANGUAGE.fullmatch(symbol)
    if not found or not (is_in_a_library or _IN_C.fullmatch(symbol)):
        return None
    return f"MPI{(found[1] or '').upper()}_{found[2].capitalize()}"


def starts_or_ends_mpi(name: str) -> bool:
    return bool(_START_OR_END.fullmatch(name))
