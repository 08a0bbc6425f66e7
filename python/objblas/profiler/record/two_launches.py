"""Some launchers let a rank start MPI only once. The first launch then keeps its samples, and a
second one of the same command counts."""

import hashlib
import json
import os
import re
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ...host import launchers
from ...measure.roofs.cache import cache_folder
from ..binary.elf import Binary
from ..launch.program import ExitStatus, Runner
from .sampling import ObjectNamer, Samples, copy_samples, read_samples

_MPI = re.compile(r"lib(mpi|pmix?|open-pal|open-rte)\b")
_KEPT_SECONDS = 7 * 86400  # a job may wait long in a queue


def are_needed(samples: Samples, program: Binary | None) -> bool:
    if launchers.rank() is None or launchers.can_be_relayed():
        return False
    started = program and (program.names(b"MPI_Init") or program.names(b"mpi_init"))
    return bool(started) or any(_MPI.match(function.home) for function in samples.functions)


def folder_for(command: Sequence[str], program: Path, threads: int) -> Path:
    key = [str(Path.cwd()), list(command), program.stat().st_mtime, threads, launchers.rank()]
    return cache_folder() / f"timed-{hashlib.sha256(os.fsencode(repr(key))).hexdigest()[:16]}"


def keep(folder: Path, runner: Runner, samples: Samples) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    copy_samples(runner, folder)
    (folder / "ending").write_text(json.dumps(samples.ending))


def take(folder: Path, home: ObjectNamer) -> Samples | None:
    """The first launch's samples, which are then kept no longer."""
    try:
        with suppress(OSError, ValueError, TypeError):
            if time.time() - (folder / "ending").stat().st_mtime < _KEPT_SECONDS:
                return read_samples(
                    folder, ExitStatus(*json.loads((folder / "ending").read_text())), home
                )
        return None
    finally:
        shutil.rmtree(folder, ignore_errors=True)
