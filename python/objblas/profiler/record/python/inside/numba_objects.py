"""Saves the object files that LLVM makes for numba, which it lists for debuggers."""

from __future__ import annotations

import ctypes
import os

from .note_files import append_note

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .imports import ImportWatcher
    from .owners import Owners


class NumbaWatcher:
    def __init__(
        self, folder: str, own_library: Any, owners: Owners, imports: ImportWatcher
    ) -> None:
        self._folder = folder
        self._own_library = own_library
        self._listed: set[tuple[int, int]] = set()  # each process's entries
        self._list_head: Any = None
        imports.after_import("llvmlite.binding.executionengine", self._follow_llvm)
        imports.after_import(
            "numba.core.debuginfo", lambda module: _have_numba_write_lines(vars(module), owners)
        )

    def _follow_llvm(self, module: Any) -> None:
        engine = module.ExecutionEngine
        address = _debugger_list(self._own_library)
        finalize = engine.finalize_object
        self._list_head = ctypes.c_uint64.from_address(address + 16) if address else False

        def finalize_and_save(*arguments: object) -> None:
            finalize(*arguments)
            self._save_new_objects()

        if address:
            engine.finalize_object = finalize_and_save
            os.register_at_fork(after_in_child=self._save_new_objects)
            self._save_new_objects()

    def _save_new_objects(self) -> None:
        entry = self._list_head.value
        while entry and (os.getpid(), entry) not in self._listed:  # the newest comes first
            self._listed.add((os.getpid(), entry))
            entry, _, start, size = (ctypes.c_uint64 * 4).from_address(entry)
            if os.path.isdir(self._folder):  # a process may outlive its profile
                self._save(ctypes.string_at(start, size))

    def _save(self, elf: bytes) -> None:
        import zlib

        path = f"{self._folder}/object-{zlib.crc32(elf):x}-{len(elf):x}"
        if not os.path.exists(path):  # a forked child has its parent's
            with open(f"{path}.{os.getpid()}", "wb") as file:
                file.write(elf)
            os.replace(file.name, path)
        append_note(self._folder, "objects", (os.getpid(), path))


def _have_numba_write_lines(builders: dict[str, Any], owners: Owners) -> None:
    """numba's own switch for debug information also changes the code, with bounds checks."""
    full = builders["DIBuilder"]
    users_file = ["<string>"]

    def start(self: object, filepath: str, **facts: object) -> None:
        # A parallel loop is compiled from a string, but keeps the lines of the function around it.
        if owners.is_users(filepath):
            users_file[0] = filepath
        full.__init__(self, filepath=users_file[0] if filepath == "<string>" else filepath, **facts)

    def mark_subprogram(self: object, **facts: object) -> None:
        full.mark_subprogram(self, **{**facts, "argnames": (), "argtypes": ()})

    methods = {"__init__": start, "mark_subprogram": mark_subprogram}
    methods["mark_variable"] = builders["DummyDIBuilder"].mark_variable
    builders["DummyDIBuilder"] = type("LinesOnly", (full,), methods)


def _debugger_list(own_library: Any) -> int:
    """The address of LLVM's `__jit_debug_descriptor`, or 0. llvmlite's wheels do not export it."""
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        mapping = next((x for x in maps if x.endswith("/libllvmlite.so\n")), "")
    if not mapping:
        return 0
    name = "__jit_debug_descriptor"
    llvm = ctypes.CDLL(mapping[mapping.index("/") : -1])
    try:
        return ctypes.addressof(ctypes.c_char.in_dll(llvm, name))
    except ValueError:
        find = own_library.objblas_find_local_symbol
        find.restype = ctypes.c_uint64
        return int(find(ctypes.c_void_p(llvm._handle), name.encode()))
