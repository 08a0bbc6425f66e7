"""Builds the program once with each set of flags."""

import hashlib
import mmap
import os
import shlex
import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path

from ...base.notices import note, warn
from ...base.text import joined
from ...launch.files.layers import Layer
from ...launch.files.store import FileStore, discard
from ...launch.files.views import REAL_FILES, FileView
from ...launch.program import words_of
from ...launch.runner import Run, Runner
from ...profiler.binary.elf import Binary, binary_at

PLACEHOLDER = "{flags}"
_CLOCK_TICK = 0.02  # seconds by which a file's time may lag


class BuildError(ChildProcessError):
    pass


def build_words(command: str) -> list[str]:
    if PLACEHOLDER not in command:
        raise ValueError(f"`build` must have {PLACEHOLDER} where the flags are to go")
    return words_of(command, "build")


def with_flags(words: Iterable[str], flags: str) -> list[str]:
    """By itself the placeholder becomes a word for each flag, and within a word it stays one."""
    pieces = (flags.split() if x == PLACEHOLDER else [x.replace(PLACEHOLDER, flags)] for x in words)
    return [word for piece in pieces for word in piece]


class Builds(ABC):
    def __init__(self, words: list[str], runner: Runner) -> None:
        self.words = words
        self.longest_seconds = 0.0
        self._runner = runner
        self._products: list[str] = []  # that the build writes and the program runs
        self._identities: dict[str, str] = {}

    @abstractmethod
    def select(self, flags: str) -> Layer | None:
        """For a run of that build. Returns the layer that the run must start from, if any."""

    def close(self) -> None:  # noqa: B027 - only a build in place leaves anything to put right
        """After the last run."""

    @abstractmethod
    def _build(self, flags: str) -> None:
        """Raises BuildError."""

    @abstractmethod
    def _written_file(self, flags: str, path: str) -> Path | None:
        """Where that build's version of a file is, if it has just written one."""

    def _keep(self, flags: str) -> None:  # noqa: B027 - a layer keeps its own products
        """After a build whose products are known."""

    def build_baseline(self) -> None:
        self._build("")

    def build_once(self, flags: str, paths: Iterable[str]) -> list[Binary]:
        """Returns what it wrote of those programs and libraries."""
        self._build(flags)
        binaries = list(filter(None, (self._binary(flags, path) for path in paths)))
        if not binaries:
            raise ValueError("`build` wrote nothing that the program runs. If it uses make, add -B")
        return binaries

    def find_products(self, paths: Iterable[str]) -> list[Binary]:
        """Among the files that the program was seen to use, and those that the commands name."""
        binaries = {path: self._binary("", path) for path in sorted({*paths, *self.words})}
        products = {binary: path for path, binary in binaries.items() if binary}
        if not products:
            raise ValueError(
                "`build` wrote no program or library that the command runs. If it uses make, add -B"
            )
        self._products = [self._lasting_name(path) for path in products.values()]
        self._identify("")
        return list(products)

    def identity(self, flags: str) -> str:
        """Equal for flags that give the same code. It builds if need be, or raises BuildError."""
        if flags not in self._identities:
            self._build(flags)
            self._identify(flags)
        return self._identities[flags]

    def _lasting_name(self, path: str) -> str:
        return path

    def _identify(self, flags: str) -> None:
        binaries = list(filter(None, (self._binary(flags, path) for path in self._products)))
        if not any(self._written_file(flags, path) for path in self._products):
            raise ValueError("`build` did not build again for other flags; give make -B")
        if not binaries:
            raise BuildError("the build left no program")
        digest = hashlib.sha256()
        for binary in binaries:
            for start, size in binary.code_ranges:
                digest.update(binary.read(start, size))
        self._identities[flags] = digest.hexdigest()
        self._keep(flags)

    def _binary(self, flags: str, path: str) -> Binary | None:
        file = self._written_file(flags, path)
        return binary_at(str(file.resolve())) if file else None

    def _run(self, flags: str, files: FileView) -> None:
        streams = {0: Path(os.devnull), **self._runner.hidden_streams("build")}
        run = Run(with_flags(self.words, flags), files=files, streams=streams)
        ending = self._runner.run(run)
        self.longest_seconds = max(self.longest_seconds, ending.seconds)
        if ending.status:
            raise BuildError(joined(": ", "the build failed", run.error()[:200]))


class PrivateBuilds(Builds):
    """Each starts from the user's files, and stays in a layer of its own."""

    def __init__(self, words: list[str], runner: Runner, store: FileStore) -> None:
        super().__init__(words, runner)
        if os.statvfs(runner.folder).f_flag & os.ST_NOEXEC:
            raise ValueError(f"no program can run in {runner.folder.parent}; set TMPDIR elsewhere")
        self._store = store
        self._layers: dict[str, Layer] = {}

    def select(self, flags: str) -> Layer:
        return self._layers[flags]

    def _build(self, flags: str) -> None:
        layer = self._store.new_layer()
        layer.has_libraries = True  # a build may run what it has built
        try:
            self._run(flags, layer)
        except BuildError:
            discard(layer)
            raise
        layer.end_processes()
        layer.has_libraries = any(map(_concerns_the_loader, layer.written_files().values()))
        self._layers[flags] = layer

    def _written_file(self, flags: str, path: str) -> Path | None:
        layer = self._layers[flags]
        found = layer.find(path)
        is_own = found and found.is_file() and found.is_relative_to(layer.folder)
        return found if is_own else None


def _concerns_the_loader(file: Path) -> bool:
    """A library, or a program that finds libraries by its own place."""
    with file.open("rb") as opened:
        if opened.read(4) != b"\x7fELF" or file.suffix == ".o":
            return False
        with mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as contents:
            has_origin = any(contents.find(word) >= 0 for word in (b"$ORIGIN", b"${ORIGIN}"))
    return has_origin or ".so" in file.suffixes


class BuildsInPlace(Builds):
    """Each is made in the user's tree. Its products are kept, and swapped in for its runs."""

    def __init__(self, words: list[str], runner: Runner) -> None:
        super().__init__(words, runner)
        self._kept: dict[str, Path] = {}  # a folder with the products, by their flags
        self._in_place: str | None = ""
        self._started = 0.0

    def select(self, flags: str) -> None:
        if flags != self._in_place:
            self._in_place = None
            for number, path in enumerate(map(Path, self._products)):
                path.unlink(missing_ok=True)  # a process may still have it mapped
                shutil.copy2(self._kept[flags] / str(number), path)
            self._in_place = flags

    def close(self) -> None:
        if self._identities.keys() <= {""} and self._in_place == "":
            return
        command = shlex.join(with_flags(self.words, ""))
        try:
            self._build("")
        except (BuildError, KeyboardInterrupt):
            warn(f"the last build did not finish, so other files may be stale; run {command}")
        self.select("")
        note(f"The program is left as your own command builds it: {command}")

    def _build(self, flags: str) -> None:
        self._in_place = None if self._kept else ""
        time.sleep(2 * _CLOCK_TICK)  # or the last build's files would pass for this one's
        self._started = time.time() - _CLOCK_TICK
        self._run(flags, REAL_FILES)
        self._in_place = flags

    def _written_file(self, flags: str, path: str) -> Path | None:
        file = Path(path)
        return file if file.is_file() and file.stat().st_mtime > self._started else None

    def _lasting_name(self, path: str) -> str:
        return str(Path(path).resolve())

    def _keep(self, flags: str) -> None:
        self._kept[flags] = self._runner.folder / f"build-{len(self._kept)}"
        self._kept[flags].mkdir()
        for number, path in enumerate(self._products):
            shutil.copy2(path, self._kept[flags] / str(number))
