"""Builds the program with each set of flags once, and swaps the builds in place between runs."""

import hashlib
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path

from ...base.notices import note, warn
from ...base.text import joined
from ...host.topology import read_text
from ...profiler.binary.elf import Binary, binary_at
from ...profiler.launch.processes import kill_all
from ...profiler.launch.program import find_program

PLACEHOLDER = "{flags}"
_OF_A_SHELL = ("&&", "||", ";", "|", ">", "2>", "2>&1")


class BuildError(ChildProcessError):
    pass


def words_of(command: str, argument: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise ValueError(f"`{argument}`: {str(error).lower()}") from None
    if not words:
        raise ValueError(f"`{argument}` is empty")
    if operator := next((word for word in words if word in _OF_A_SHELL), None):
        raise ValueError(
            f"`{argument}` is not run by a shell, so {operator} cannot work; use a script"
        )
    find_program(words[0])
    return words


def build_words(command: str) -> list[str]:
    if PLACEHOLDER not in command:
        raise ValueError(f"`build` must have {PLACEHOLDER} where the flags are to go")
    return words_of(command, "build")


def with_flags(words: Iterable[str], flags: str) -> list[str]:
    """By itself the placeholder becomes a word for each flag, and within a word it stays one."""
    pieces = (flags.split() if x == PLACEHOLDER else [x.replace(PLACEHOLDER, flags)] for x in words)
    return [word for piece in pieces for word in piece]


class Builds:
    def __init__(self, words: list[str], folder: Path) -> None:
        self.words, self._folder = words, folder / "builds"
        self._folder.mkdir()
        self.products: list[Path] = []  # that the build writes and the program runs
        self.longest_seconds = self._started = 0.0
        self._kept: dict[str, Path] = {}  # a folder with the products, by their flags
        self._identities: dict[str, str] = {}
        self._in_place: str | None = ""
        self._is_disturbed = False  # the build's other files are from some flags of ours

    def build_baseline(self, program: str) -> None:
        """If it fails, the earlier program is put back, since a linker deletes its output."""
        earlier = shutil.which(program)
        spare = shutil.copy2(earlier, self._folder / "earlier") if earlier else None
        self._started = time.time()
        try:
            self._run("")
        except BaseException:
            if earlier and spare and not Path(earlier).exists():
                shutil.copy2(spare, earlier)
            raise

    def find_products(self, files: Iterable[str]) -> list[Binary]:
        """Among the files that the program was seen to use, and those that the commands name."""
        binaries = filter(None, (binary_at(str(Path(x).resolve())) for x in (*files, *self.words)))
        # A file's clock may lag by a tick.
        fresh = {x.path: x for x in binaries if Path(x.path).stat().st_mtime > self._started - 0.02}
        if not fresh:
            raise ValueError(
                "`build` wrote no program or library that the command runs. If it uses make, add -B"
            )
        self.products = [Path(path) for path in sorted(fresh)]
        self._keep("")
        return list(fresh.values())

    def identity(self, flags: str) -> str:
        """Equal for flags that give the same code. It builds if need be, or raises BuildError."""
        if flags not in self._identities:
            self._is_disturbed, self._in_place = True, None
            before = [path.stat().st_mtime_ns if path.exists() else 0 for path in self.products]
            self._run(flags)
            if not all(binary_at(str(path)) for path in self.products):
                raise BuildError("the build left no program")
            if before == [path.stat().st_mtime_ns for path in self.products]:
                raise ValueError("`build` did not build again for other flags; give make -B")
            self._keep(flags)
        return self._identities[flags]

    def put_in_place(self, flags: str) -> None:
        if flags != self._in_place:
            self._in_place = None
            for number, path in enumerate(self.products):
                path.unlink(missing_ok=True)  # a process may still have it mapped
                shutil.copy2(self._kept[flags] / str(number), path)
            self._in_place = flags

    def restore(self) -> None:
        if not self._is_disturbed:
            return
        command = shlex.join(with_flags(self.words, ""))
        try:
            self._in_place = None
            self._run("")
            self._in_place = ""
        except (BuildError, KeyboardInterrupt):
            warn(f"the last build did not finish, so other files may be stale; run {command}")
        self.put_in_place("")
        note(f"The program is left as your own command builds it: {command}")

    def _keep(self, flags: str) -> None:
        folder, digest = self._folder / str(len(self._kept)), hashlib.sha256()
        folder.mkdir()
        for number, path in enumerate(self.products):
            binary = binary_at(str(shutil.copy2(path, folder / str(number))))
            for start, size in binary.code_ranges if binary else ():
                digest.update(binary.read(start, size) if binary else b"")
        self._kept[flags], self._identities[flags], self._in_place = (
            folder,
            digest.hexdigest(),
            flags,
        )

    def _run(self, flags: str) -> None:
        log, start = self._folder / "log", time.monotonic()
        with log.open("wb") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            build = subprocess.Popen(with_flags(self.words, flags), **streams)  # type: ignore[call-overload]
            try:
                status = build.wait()
            except BaseException:
                kill_all(self._folder, build.pid)
                build.wait()
                raise
        self.longest_seconds = max(self.longest_seconds, time.monotonic() - start)
        if status:
            lines = read_text(log).splitlines()
            said = next((line for line in lines if "error" in line.lower()), "".join(lines[-1:]))
            raise BuildError(joined(": ", "the build failed", said[:200]))
