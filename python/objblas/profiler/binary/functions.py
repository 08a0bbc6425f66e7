"""From a symbol to the function that the user wrote, by which the two runs are matched."""

import ctypes
import re
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from .libraries import is_openmp_runtime

# What OpenMP bodies, clones, cold halves, nested procedures and symbol versions add to a name.
_SUFFIX = re.compile(r"(?<=.)[.@].*")
_INTEL_REGION = re.compile(r"L_(.+)_\d+__par_(?:region|loop)\w*")
_SHARED_BY_ENTRIES = re.compile(r"^(__\w+_MOD_)?master\.\d+\.")
_VECTOR_VERSION = re.compile(r"_ZGV[a-z][NM]\w+?_(\w+)")
_MODULE_PROCEDURES = (
    r"__(\w+?)_MOD_(\w+)",
    r"_QM([a-z0-9_]+)(?:F[a-z0-9_]+)?P(\w+)",
    r"(\w+)_mp_(\w+)_",
)
_WAITS = re.compile(
    r"(__)?sched_yield|blas_thread_server|exec_blas_async_wait|__kmp_.*"
    r"|gomp_(.*wait.*|thread_start|team_(start|end))|GOMP_(parallel.*|barrier)"
)


class Function(NamedTuple):
    file_name: str
    name: str = ""  # empty for a whole file
    qualified: str = ""  # with what tells it from a namesake: its module, or its parameters


WAITING = Function("", "(threads waiting)")
MADE_AT_RUN_TIME = Function("", "(code made at run time)")
INTERPRETER = Function("", "(Python's interpreter)")
PARALLEL_LOOP = "__numba_parfor_gufunc"  # numba names one for no function
NUMBA = "numba"  # the name that each of its object files is saved under


def function_of(file_name: str, symbol: str, is_fortran: bool) -> Function:
    if file_name == NUMBA:
        return Function(file_name, *_numba_name(symbol))
    return (
        WAITING
        if only_waits(file_name, symbol)
        else Function(file_name, *source_name(symbol, is_fortran))
    )


def is_interpreter(file_name: str) -> bool:
    return bool(re.fullmatch(r"(lib)?python[\d.]*[dt]?(\.so[\d.]*)?", file_name))


def _numba_name(symbol: str) -> tuple[str, str]:
    """A kernel's versions for several types, and its wrappers for Python, are all one function."""
    rest = symbol.partition("_ZN")[2]
    parts = []
    while length := re.match(r"\d+", rest):
        end = length.end() + int(length[0])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    parts = [x for x in parts if x not in ("cpython", "cfunc") and not x.startswith("_3c")]
    if PARALLEL_LOOP in symbol:
        return "(parallel loop)", "(parallel loop)"
    return (parts[-1], ".".join(parts)) if parts else (symbol, symbol)


def only_waits(file_name: str, symbol: str | None) -> bool:
    spins = "openblas" in file_name and symbol == "inner_thread"
    return bool(spins or is_openmp_runtime(file_name) or _WAITS.fullmatch(symbol or ""))


def is_outlined(symbol: str) -> bool:
    """Whether it is the body of an OpenMP region or task."""
    return "omp" in symbol.partition(".")[2] or bool(_INTEL_REGION.fullmatch(symbol))


def is_shared_by_entries(symbol: str) -> bool:
    """Whether it is the one body that gfortran gives to a routine and to all its ENTRY points."""
    return bool(_SHARED_BY_ENTRIES.match(symbol))


def library_name(symbol: str) -> tuple[str, str]:
    """As source_name(), for a function of a library, whose language is not known."""
    if vector := _VECTOR_VERSION.match(symbol):
        return f"{vector[1]} (vector)", symbol
    return source_name(symbol, True)


@cache
def source_name(symbol: str, is_fortran: bool) -> tuple[str, str]:
    """Its plain name, and its qualified one."""
    symbol = _SHARED_BY_ENTRIES.sub("", symbol)
    region = _INTEL_REGION.fullmatch(symbol)
    symbol = region[1] if region else _SUFFIX.sub("", symbol)
    if symbol.startswith("_Z"):
        whole = _demangled(symbol)
        return _without_signature(whole), whole
    for form in _MODULE_PROCEDURES:
        if found := re.fullmatch(form, symbol):
            return found[2], f"{found[1]}::{found[2]}"
    external = is_fortran and re.fullmatch(r"[a-z][a-z0-9_]*_", symbol)
    return (symbol[:-1] if external else symbol), symbol


def _demangled(symbol: str) -> str:
    with suppress(OSError):
        library = ctypes.CDLL("libstdc++.so.6")
        demangle = library["__cxa_demangle"]
        demangle.restype = ctypes.c_void_p
        if text := demangle(symbol.encode(), None, None, None):
            name = ctypes.string_at(text).decode(errors="replace")
            # The process's own, since a preloaded allocator may have taken malloc's place.
            ctypes.CDLL(None).free(ctypes.c_void_p(text))
            return name
    return symbol


def _without_signature(name: str) -> str:
    """Drops the parameters, and the return type that a template's name starts with."""
    name = re.sub(r"\(anonymous namespace\)::|\[abi:\w+\]", "", name)
    # Blank what only looks like a bracket or a space.
    masked = re.sub(r"operator(\(\)|[<>=-]+ ?| )", lambda found: "_" * len(found[0]), name)
    depth = 0
    start = 0
    end = len(name)
    for index, letter in enumerate(masked):
        if depth == 0 and letter == "(":
            end = index
        elif depth == 0 and letter == " " and end == len(name):
            start = index + 1
        depth += (letter in "(<{[") - (letter in ")>}]")
    return name[start:end]
