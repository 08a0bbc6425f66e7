"""The folder through which objblas and the watcher talk."""

import ast
import re
import shutil
import zlib
from collections import defaultdict
from collections.abc import Container, Iterable
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ....base.notices import warn
from ....base.system_files import text_or_nothing
from ....launch.layouts import constant
from ...binary.elf import binary_at
from ...binary.functions import NUMBA
from ...recording.contents import PythonFunction, PythonLine, Recording
from ...recording.index import RecordingIndex
from .inside.note_files import append_note
from .inside.owners import Owners

_NUMBERS_THAT_VARY = re.compile(r"0x[0-9a-f]+|B\dv\d+")  # in numba's symbols, from run to run
_MOST_CONTEXTS = 500

Mapping = tuple[int, int, int, str]  # its addresses, its offset in its file, and the file's path


def check_package_names(names: Iterable[str]) -> None:
    for name in names:
        if not (isinstance(name, str) and name.isidentifier()):
            raise ValueError(
                f"`mine` takes the name under which a package is imported, not {name!r}"
            )


def warn_of_unseen_packages(names: Iterable[str], recording: Recording) -> None:
    owners = Owners()
    seen = {owners.package_of(line.function.file) for line in recording.python_lines}
    for name in sorted({*names} - seen):
        warn(f"`mine` names {name}, but no time was seen in an installed package of that name")


class PythonNotes:
    def __init__(self, runs_folder: Path) -> None:
        self.folder = runs_folder / "python"
        with suppress(OSError):  # on a full disk, the watcher does without
            self.folder.mkdir(exist_ok=True)

    def environment(self) -> dict[str, str]:
        thread_pools = find_spec("threadpoolctl")
        return {
            "OBJBLAS_WATCHER": str(Path(__file__).with_name("inside") / "start.py"),
            "OBJBLAS_PYTHON_NOTES": str(self.folder),
            "OBJBLAS_THREADPOOLCTL": str(thread_pools and thread_pools.origin),
        }

    def claim_packages(self, names: Iterable[str]) -> None:
        """Installed ones that the user says are theirs."""
        for name in names:
            append_note(str(self.folder), "mine", name)

    def add_owners(self, recording: Recording) -> None:
        """Marks the native files that a package's metadata decides on."""
        owners = Owners(self._read("mine"))
        for file in recording.files:
            if file.path.startswith("/") and owners.package_of(file.path):
                file.is_users_package = owners.is_users(file.path)

    def add_module_classes(self, recording: Recording) -> None:
        sampled = {f"{line.module}." for line in recording.python_lines if line.module}
        for _, path, name in self._read("modules"):
            if any(each.startswith(f"{path}.") for each in sampled):
                recording.module_classes[path] = name

    def thread_limits(self) -> dict[str, int]:
        """Of several processes, the largest."""
        return dict(sorted(self._read("thread-limits")))

    def unreadable_versions(self) -> list[str]:
        return sorted(set(self._read("unreadable")))

    def line_of(self, value: int) -> tuple[PythonFunction, int] | None:
        """From the value that the sampler noted."""
        function = self._functions.get(value >> 32)
        return (function, value % 2**32) if function else None

    def module_of(self, value: int) -> str | None:
        return self._modules.get(value >> 32)

    def made_objects(self, process: int) -> list[Mapping]:
        """Those of numba, the newest first."""
        return [mapping for owner, mapping in reversed(self._objects) if owner == process]

    def choose_contexts(
        self, recording: Recording, phase: Container[PythonFunction]
    ) -> list[PythonLine]:
        """The lines whose work the counted run keeps apart, as its contexts from 1 on.

        Line 0 of a function stands for all its others, so those come first."""
        lines = recording.python_lines
        seconds = defaultdict[tuple[PythonFunction, int, str], float](float)
        for line, own in zip(lines, RecordingIndex(recording).python_line_seconds):
            for module in {"", line.module}:
                seconds[line.function, line.number, module] += own

        def rank(line: PythonLine) -> tuple[bool, float, str]:
            is_optional = bool(line.number or line.module)
            return is_optional, -seconds[line.function, line.number, line.module], line.module

        chosen = sorted(lines, key=rank)[:_MOST_CONTEXTS]
        of_lines: dict[tuple[str, str, int], dict[int, int]] = {}
        of_modules: dict[str, dict[int, int]] = {}
        flag = 1 << constant("PHASE_LINE_BIT")
        for context, line in enumerate(chosen, 1):
            own_lines = of_lines.setdefault((*line.function,), {})
            if line.module:
                of_modules.setdefault(line.module, {})[own_lines[line.number] % flag] = context
            else:
                own_lines[line.number] = context | flag * (line.function in phase)
        contexts = {"lines": of_lines, "modules": of_modules}
        (self.folder / "contexts").write_text(f"{contexts!a}\n")
        return chosen

    @cached_property
    def _modules(self) -> dict[int, str]:
        return {key: path for key, path, _ in self._read("modules")}

    @cached_property
    def _functions(self) -> dict[int, PythonFunction]:
        return {key: PythonFunction(*facts) for key, *facts in self._read("functions")}

    @cached_property
    def _objects(self) -> list[tuple[int, Mapping]]:
        """Each with its process."""
        found = ((process, self._mapping_of(path)) for process, path in self._read("objects"))
        return [(process, mapping) for process, mapping in found if mapping]

    def _mapping_of(self, saved: str) -> Mapping | None:
        """Under a path that the same code has in both runs, though its addresses differ."""
        binary = binary_at(saved)
        if not binary or len(binary.loaded_code) != 1:
            return None
        [(address, offset, size)] = binary.loaded_code
        names = sorted(_NUMBERS_THAT_VARY.sub("", name) for name, _ in binary.symbols())
        path = self.folder / f"{zlib.crc32(ascii(names).encode()):x}-{size:x}" / NUMBA
        with suppress(OSError):  # it is there already, or the disk is full
            path.parent.mkdir()
            shutil.copyfile(saved, path)
        return address, address + size, offset, str(path)

    def _read(self, name: str) -> list[Any]:
        """Ranks on other hosts have files of their own, with a suffix."""
        text = "".join(map(text_or_nothing, sorted(self.folder.glob(f"{name}*"))))
        return [ast.literal_eval(line) for line in dict.fromkeys(text.splitlines())]
