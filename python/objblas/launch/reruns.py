"""One real run of a program, and then private ones that start from the files that it found."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .files.protection import UnprotectedError, state_of, unprotected, why_unprotected
from .files.starting_files import show_starting_files
from .files.store import FileStore
from .files.views import REAL_FILES, FileView
from .program import find_program


class Reruns:
    """With `in_place`, every run is on the real files."""

    def __init__(self, scratch: Path, in_place: bool) -> None:
        self._store = FileStore(scratch)
        self.in_place = in_place
        self._kept_folder = scratch / "files/none"
        self.obstacle: UnprotectedError | None = None

    def first_run(self, *programs: str) -> FileView:
        """`programs` name those that it is known to start."""
        if self.in_place:
            return REAL_FILES
        try:
            for name in programs:
                if reason := why_unprotected(find_program(name)):
                    raise unprotected(reason, name, self._store.scratch)
            kept = self._store.new_kept_run()
        except UnprotectedError as error:
            self.obstacle = error
            return REAL_FILES
        self._kept_folder = kept.folder
        return kept

    def check(self) -> None:
        """After the first run. Raises UnprotectedError if there can be no other."""
        if self.obstacle:
            raise self.obstacle
        if self.in_place:
            return
        with state_of(self._kept_folder) as state:
            if refusal := state.refusal():
                raise unprotected(*refusal, self._store.scratch)

    @contextmanager
    def later_run(self) -> Iterator[FileView]:
        """Raises UnprotectedError."""
        if self.in_place:
            yield REAL_FILES
            return
        with self._store.private() as layer:
            try:
                show_starting_files(self._kept_folder, layer)
            except OSError as error:
                is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
                reason = "room" if is_full else "copy"
                raise unprotected(reason, error.filename or "a file", layer.scratch) from None
            yield layer
