"""Running a program with one of our libraries loaded into it."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..launch.program import ExitStatus, Runner


def run_preloaded(
    runner: Runner,
    library: str,
    command: Sequence[str],
    environment: Mapping[str, str],
    **options: Any,
) -> ExitStatus:
    path, reads = Path(__file__).with_name(library), runner.folder / "clock-reads"
    if re.search("[ :]", str(path)):  # LD_PRELOAD has no quoting
        path = Path(shutil.copy(path, runner.folder))
    reads.write_bytes(bytes(8))
    preloaded = f"{os.environ.get('LD_PRELOAD', '')} {path}".strip()
    settings = {**environment, "LD_PRELOAD": preloaded, "OBJBLAS_CLOCK_READS": str(reads)}
    settings["OBJBLAS_LIBRARY"] = str(path)
    ending = runner.run(command, settings, **options)
    return ending._replace(clock_reads=int.from_bytes(reads.read_bytes(), "little"))
