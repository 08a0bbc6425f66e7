"""The folder through which objblas and watcher.py talk."""

import ast
import re
import shutil
import zlib
from collections.abc import Container
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from ....base.system_files import text_or_nothing
from ....launch.layouts import constant
from ...binary.elf import binary_at
from ...binary.functions import NUMBA
from ...recording.contents import PythonFunction, PythonLine, Recording
from ...recording.index import RecordingIndex

_NUMBERS_THAT_VARY = re.compile(r"0x[0-9a-f]+|B\dv\d+")  # in numba's symbols, from run to run
_MOST_CONTEXTS = 500

Mapping = tuple[int, int, int, str]  # its addresses, its offset in its file, and the file's path


class PythonNotes:
    def __init__(self, runs_folder: Path) -> None:
        self.folder = runs_folder / "python"
        with suppress(OSError):  # on a full disk, the watcher does without
            self.folder.mkdir(exist_ok=True)

    def environment(self) -> dict[str, str]:
        watcher = Path(__file__).with_name("watcher.py")
        return {"OBJBLAS_WATCHER": str(watcher), "OBJBLAS_PYTHON_NOTES": str(self.folder)}

    def unreadable_versions(self) -> list[str]:
        return sorted(set(self._read("unreadable")))

    def line_of(self, value: int) -> tuple[PythonFunction, int] | None:
        """From the value that the sampler noted."""
        function = self._functions.get(value >> 32)
        return (function, value % 2**32) if function else None

    def made_objects(self, process: int) -> list[Mapping]:
        """Those of numba, the newest first."""
        return [mapping for owner, mapping in reversed(self._objects) if owner == process]

    def choose_contexts(
        self, recording: Recording, phase: Container[PythonFunction]
    ) -> list[PythonLine]:
        """The lines whose work the counted run keeps apart, as its contexts from 1 on.

        Line 0 of a function stands for all its others, so those come first."""
        lines = recording.python_lines
        seconds = RecordingIndex(recording).python_line_seconds
        order = sorted(range(len(lines)), key=lambda n: (lines[n].number > 0, -seconds[n]))
        chosen = [lines[number] for number in order[:_MOST_CONTEXTS]]
        contexts: dict[tuple[str, str, int], dict[int, int]] = {}
        for context, line in enumerate(chosen, 1):
            flag = 1 << constant("PHASE_LINE_BIT") if line.function in phase else 0
            contexts.setdefault((*line.function,), {})[line.number] = context | flag
        (self.folder / "contexts").write_text(ascii(contexts))
        return chosen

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
