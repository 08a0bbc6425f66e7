"""The temporary folder of one command. It is removed even if objblas is killed."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .processes import kill_all


def memory_folder_of(folder: Path) -> Path:
    """Where private runs keep their part of /dev/shm."""
    return Path("/dev/shm").resolve() / f"{folder.name}-memory"


def exchange_folder_of(folder: Path) -> Path:
    """Where a job's ranks on other hosts find their inputs and leave their results. It is in the
    working folder, which is the one that hosts are sure to share."""
    return Path(f".{folder.name}")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="objblas-")).resolve()
    # The shell waits for a line from us. If our end of the pipe closes first, we were killed.
    cleaning = [sys.executable, "-P", "-m", __name__, str(folder)]
    watchdog = subprocess.Popen(
        ["/bin/sh", "-c", 'read -r line || exec "$@"', "objblas", *cleaning],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield folder
    finally:
        try:
            _remove_all(folder)
            watchdog.communicate(b"\n")
        except KeyboardInterrupt:  # then it finishes the job
            watchdog.communicate()
            raise


def remove_folder(folder: Path) -> None:
    """It follows no symbolic link, so nothing outside the folder is touched."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, names, _ in os.walk(folder):  # a program may have left read-only folders
        for inner in (Path(parent, name) for name in names):
            with suppress(OSError):
                if not inner.is_symlink():
                    inner.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def _remove_all(folder: Path) -> None:
    remove_folder(folder)
    remove_folder(memory_folder_of(folder))
    remove_folder(exchange_folder_of(folder))


if __name__ == "__main__":
    # A run on the real files goes on to its end, as it would have alone.
    kill_all(f"OBJBLAS_FILES=private:{sys.argv[1]}/")
    _remove_all(Path(sys.argv[1]))
