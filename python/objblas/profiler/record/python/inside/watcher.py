"""Gives each of the user's lines a value: a key in the timed run, and a context in the counted."""

from __future__ import annotations

import atexit
import ctypes
import os
import sys
from binascii import crc32

from .code_table import LINES, CodeTable, lines_of
from .imports import ImportWatcher
from .note_files import append_note, read_notes
from .numba_objects import NumbaWatcher
from .owners import Owners, packages_with_script
from .pools import TASK_EVENT, PoolWatcher
from .torch_modules import MODULE_EVENT, TorchWatcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    FunctionName = tuple[str, str, int]  # its file, its name and its first line

# As recording/contents.py names them, which this file cannot import.
IMPORTS = ("", "(imports)", 0)
COMPILING = ("", "(compiling)", 0)
_COMPILERS = {
    "/numba/core/dispatcher.py": ("compile", "_compile_for_args"),
    "/numba/np/ufunc/ufuncbuilder.py": ("compile",),
    "/torch/_dynamo/convert_frame.py": ("_compile",),
}
_PICKLED_WITHOUT_ITS_FILE = "<dynamic-code>"
_PARTS_OF_A_FUNCTION = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")


class Watcher:
    def __init__(self, library: str, folder: str) -> None:
        self._library_path = library
        self._library = ctypes.PyDLL(library)
        self._folder = folder
        self._table = CodeTable(self._library)
        self._owners = Owners(read_notes(folder, "mine"))
        self._torch = TorchWatcher(self._table, self._values_of_module)
        self._noted: set[object] = set()
        self._files_of_pickled: dict[tuple[str, int], str] = {}
        self._awaits_main = False
        self._is_counted = hasattr(self._library, "objblas_trace")
        self._contexts: dict[str, Any] = {}
        if self._is_counted:
            [self._contexts] = read_notes(folder, "contexts") or [{"lines": {}, "modules": {}}]

    def start(self) -> bool:
        """Whether this Python's frames can be read."""
        if not self._table.find_layout():
            self._note("unreadable", sys.version.split()[0])
            return False
        self.add(sys.modules["_frozen_importlib"]._find_and_load.__code__, IMPORTS)
        self._library.objblas_report_events(ctypes.py_object(self._on_event))
        self._imports = ImportWatcher()
        NumbaWatcher(self._folder, self._library, self._owners, self._imports)
        self._imports.after_import("torch.nn.modules.module", self._follow_torch)
        if self._is_counted:
            import threading

            threading.settrace(self._trace)
            self._trace()
        return True

    def follow_script(self) -> None:
        self._pools = PoolWatcher(self._table, self._imports)
        self._note("libraries", (os.getpid(), ""))
        if self._is_counted:
            atexit.register(self.note_thread_limits)

    def note_thread_limits(self) -> None:
        """This Python may lack threadpoolctl, so it runs that of objblas."""
        from runpy import run_path

        for pool in run_path(os.environ["OBJBLAS_THREADPOOLCTL"])["threadpool_info"]():
            self._note("thread-limits", (os.path.basename(pool["filepath"]), pool["num_threads"]))

    def add_with_inner(
        self, code: CodeType, parent: FunctionName | None = None, file: str = ""
    ) -> None:
        if not file:  # before 3.9, a script keeps a relative path
            file = code.co_filename
            file = os.path.abspath(file) if os.path.isfile(file) else file
        own = (file, _name_of(code), code.co_firstlineno)
        own = parent if parent and code.co_name in _PARTS_OF_A_FUNCTION else own
        self.add(code, own)
        for inner in _inner_code(code):
            self.add_with_inner(inner, own, file)

    def add(self, code: CodeType, function: FunctionName) -> None:
        """A function with no file has all its work on line 0."""
        if code in self._table:
            return
        lines = lines_of(code) if function[0] else [0] * (len(code.co_code) // 2)
        if self._is_counted:
            own = self._contexts["lines"].get(function, {0: 0})
            self._table.add(code, LINES, [own.get(line, own[0]) for line in lines])
        else:
            key = crc32(ascii(function).encode())
            self._note("functions", (key, *function))
            self._table.add(code, LINES, [key << 32 | line for line in lines])

    def _follow_torch(self, torch_module: Any) -> None:
        self._torch.follow(torch_module)
        if not self._is_counted:
            self._torch.serve_sampler(self._library_path)

    def _values_of_module(self, path: str, kind: str) -> list[int]:
        """In a counted run, the context that it makes of each line's."""
        if not self._is_counted:
            key = crc32(path.encode())
            self._note("modules", (key, path, kind))
            return [key << 32]
        contexts: dict[int, int] = {}
        while path:  # one that was never sampled counts for the module around it
            contexts = {**self._contexts["modules"].get(path, {}), **contexts}
            path = path.rpartition(".")[0]
        return [contexts.get(line, line) for line in range(max(contexts, default=-1) + 1)]

    def _note(self, name: str, note: object) -> None:
        if (name, note) not in self._noted:
            self._noted.add((name, note))
            append_note(self._folder, name, note)

    def _trace(self, *_: object) -> None:
        self._library.objblas_trace()

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            self._on_exec(arguments[0])
        elif event == "function.__new__":  # as when cloudpickle brings it from another process
            self._on_function(arguments[0])
        elif event == TASK_EVENT:
            self._pools.receive(arguments[0])
        elif event == MODULE_EVENT:
            self._torch.name_modules_under(sys._getframe())
        else:
            self._on_start(event, str(arguments[0]) if arguments else "")

    def _on_function(self, code: CodeType) -> None:
        if self._owners.is_users(code.co_filename):
            self.add_with_inner(code)
        elif code.co_filename == _PICKLED_WITHOUT_ITS_FILE:
            key = _name_of(code), code.co_firstlineno
            if key not in self._files_of_pickled:
                notes = read_notes(self._folder, "functions")
                files = {note[1] for note in notes if note[2:] == key}
                self._files_of_pickled[key] = files.pop() if len(files) == 1 else ""
            if self._files_of_pickled[key]:
                self.add_with_inner(code, file=self._files_of_pickled[key])

    def _on_start(self, event: str, target: str) -> None:
        """What is run is the user's, unless it is a helper that a library in the parent starts."""
        in_parent = self._parents_notes("libraries")
        package = target.partition(".")[0] if event == "cpython.run_module" else None
        own = set()
        if package in in_parent or (in_parent and "from multiprocessing." in target):
            own = self._parents_notes("own")
        elif package:
            own = {package}
        else:
            self._awaits_main = True
            is_a_launcher = any(word.endswith(".py") for word in sys.argv[1:])  # as torchrun is
            if event == "cpython.run_file" and not is_a_launcher:
                own = packages_with_script(target)
        self._owners.own_packages |= own
        for each in own:
            self._note("own", (os.getpid(), each))

    def _parents_notes(self, name: str) -> set[str]:
        return {note for process, note in read_notes(self._folder, name) if process == os.getppid()}

    def _on_exec(self, code: Any) -> None:
        file = getattr(code, "co_filename", "")
        if not file:
            return
        is_main = self._awaits_main and "frozen" not in file and "linecache" not in file
        self._awaits_main &= not is_main
        if is_main or self._owners.is_users(file):
            self.add_with_inner(code)
        elif package := self._owners.package_of(file):
            self._note("libraries", (os.getpid(), package))
        for ending, names in _COMPILERS.items():
            if file.endswith(ending):
                self._add_compilers(code, names)

    def _add_compilers(self, code: CodeType, names: tuple[str, ...]) -> None:
        for inner in _inner_code(code):
            if inner.co_name in names:
                self.add(inner, COMPILING)
            self._add_compilers(inner, names)


def _name_of(code: CodeType) -> str:
    return str(getattr(code, "co_qualname", code.co_name)).replace("<locals>.", "")


def _inner_code(code: CodeType) -> list[CodeType]:
    return [each for each in code.co_consts if isinstance(each, type(code))]
