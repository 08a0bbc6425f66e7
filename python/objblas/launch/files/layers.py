"""A private run's layer. csrc/files/paths.h describes its folders and its marks."""

import os
import platform
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..layouts import constant
from ..libraries import preloadable
from ..processes import kill_all
from .journal import Kind, read_journal
from .landlock import allow_writes_only_in
from .protection import UnprotectedError, find_in_run, state_of, unprotected, why_unprotected
from .views import FileView

_LEAST_FREE = 2**18  # bytes, under which a disk may have refused one of the program's writes


@dataclass
class Layer(FileView):
    folder: Path
    memory_folder: Path | None  # for its part of /dev/shm
    has_landlock: bool
    has_libraries: bool = False  # that the dynamic linker must be led to

    is_private = True
    libraries = ("files",)

    @property
    def scratch(self) -> Path:
        return self.folder.parents[1]

    @property
    def setting(self) -> str:
        return f"private:{self.folder}"

    @property
    def mark(self) -> str:
        return f"OBJBLAS_FILES={self.setting}\0"

    def environment(self) -> dict[str, str]:
        # A program built with -pg writes gmon.out from inside libc.
        settings = {"OBJBLAS_FILES": self.setting, "GMON_OUT_PREFIX": f"{self.folder}/gmon"}
        if self.has_libraries:
            auditors = (os.getenv("LD_AUDIT"), preloadable("audit", self.scratch))
            settings["LD_AUDIT"] = ":".join(filter(None, auditors))
            if tuple(map(int, platform.libc_ver()[1].split(".")[:2])) < (2, 35):
                settings["LD_BIND_NOW"] = "1"  # or an auditor would slow every call to a library
        return settings

    def find(self, path: str) -> Path | None:
        """A real file keeps the path that was asked for, since a program may go by its name."""
        found = find_in_run(self.setting, path)
        is_as_asked = found and Path(path).exists() and found.samefile(path)
        return Path(path) if is_as_asked else found

    def restrict_thread(self, writable: list[Path]) -> None:
        if self.has_landlock:
            # Named semaphores are made inside libc, in the real /dev/shm.
            allow_writes_only_in([*writable, self.folder, Path("/dev/shm")])

    def admit(self, program: Path, name: str) -> None:
        if reason := why_unprotected(program):
            raise unprotected(reason, name, self.scratch)

    def finish(self) -> None:
        with state_of(self.folder) as state:
            refusal = state.refusal()
        if refusal:
            raise unprotected(*refusal, self.scratch)
        if shutil.disk_usage(self.folder).free < _LEAST_FREE:
            raise unprotected("room", "its output", self.scratch)

    def end_processes(self) -> None:
        """Those that were left asleep, such as a compiler's server."""
        kill_all(self.mark)

    def written_files(self) -> dict[str, Path]:
        """Where each file that the run wrote is, by the path that the run knows it by."""
        return {
            path: Path(entry.path)
            for path, entry in self._entries()
            if entry.is_file(follow_symlinks=False)
        }

    def copied_paths(self) -> list[str]:
        """The real files that the run had to copy before it could change them."""
        return [entry.path for entry in read_journal(self.folder) if entry.kind is Kind.COPIED]

    def start_from(self, base: "Layer") -> None:
        """Shows what the base does, without copying any contents."""
        self.has_libraries = base.has_libraries
        for path, entry in base._entries():
            if entry.is_symlink():
                self.new_entry(path).symlink_to(os.readlink(entry))  # noqa: PTH115
            elif entry.is_dir():
                self.new_entry(path).mkdir(exist_ok=True)
            elif entry.is_file():
                self.show_file(path, entry.path)

    def copy_ahead(self, paths: Iterable[str]) -> None:
        """So that the run's own time does not include the copying."""
        for path in paths:
            source = self.find(path)
            if source and source.is_file():
                if source == Path(path) and source.stat().st_nlink > 1:
                    continue  # the run's own copy is shared by all its names
                if source.stat().st_size > shutil.disk_usage(self.folder).free / 2:
                    raise unprotected("room", path, self.scratch)
                shutil.copy2(source, self.new_entry(path))

    def hide(self, path: str) -> None:
        self.new_entry(path).symlink_to(constant("REMOVED_MARK"))

    def show_file(self, path: str, source: str) -> None:
        self.new_entry(path).symlink_to(constant("SOURCE_MARK") + source)

    def show_folder(self, path: str, source: str) -> None:
        """With an empty source, it holds nothing real."""
        self.new_entry(path).mkdir(exist_ok=True)
        self.show_file(f"{path}/{constant('SOURCE_NAME')}", source)

    def new_entry(self, path: str) -> Path:
        """Where to make it. Nothing is there, and the way there stays inside the layer."""
        is_memory = path.startswith("/dev/shm/") and self.memory_folder
        entry = Path(f"{self.memory_folder if is_memory else self.folder}/tree{path}")
        if entry.parent.resolve() != entry.parent:
            raise UnprotectedError(f"it turns a symbolic link on the way to {path} into a folder")
        entry.parent.mkdir(parents=True, exist_ok=True)
        if entry.is_symlink():
            entry.unlink()
        return entry

    def _entries(self) -> Iterator[tuple[str, os.DirEntry[str]]]:
        """Each folder comes before what it holds."""
        for root in (f"{folder}/tree" for folder in (self.folder, self.memory_folder) if folder):
            waiting = [root]
            while waiting:
                with os.scandir(waiting.pop()) as entries:
                    for entry in entries:
                        yield entry.path.removeprefix(root), entry
                        if entry.is_dir(follow_symlinks=False):
                            waiting.append(entry.path)
