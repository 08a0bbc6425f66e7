"""Makes the kept runs and the layers of one command, in its temporary folder."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..libraries import preloadable
from ..scratch import memory_folder_of, remove_folder
from .landlock import landlock_version
from .layers import Layer
from .protection import prepare_run, unprotected
from .views import KeptRun


class FileStore:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self._numbers = itertools.count()

    def new_kept_run(self) -> KeptRun:
        folder = self.scratch / "files" / str(next(self._numbers))
        with self._needing_room():
            self._prepare(folder, None, has_landlock=False)
        return KeptRun(folder)

    def new_layer(self, base: Layer | None = None) -> Layer:
        """It lasts as long as the temporary folder."""
        name = str(next(self._numbers))
        has_landlock = landlock_version() > 0
        layer = Layer(self.scratch / "files" / name, self._new_memory_folder(name), has_landlock)
        with self._needing_room():
            self._prepare(layer.folder, layer.memory_folder, has_landlock)
            if base:
                layer.start_from(base)
        return layer

    @contextmanager
    def private(self, base: Layer | None = None) -> Iterator[Layer]:
        """A layer for one run."""
        layer = self.new_layer(base)
        try:
            yield layer
        finally:
            discard(layer)

    def _new_memory_folder(self, name: str) -> Path | None:
        """Without one, the layer's part of /dev/shm is on the disk too."""
        parent = memory_folder_of(self.scratch)
        with suppress(OSError):
            parent.mkdir(mode=0o700, exist_ok=True)
            if parent.lstat().st_uid == os.getuid():  # anyone can make a name in /dev/shm
                (parent / name / "tree/dev/shm").mkdir(parents=True)
                (parent / name / "copies").mkdir()
                return parent / name
        return None

    def _prepare(self, folder: Path, memory_folder: Path | None, has_landlock: bool) -> None:
        (folder / "tree").mkdir(parents=True)
        (folder / "copies").mkdir()
        library = preloadable("files", self.scratch)
        if not prepare_run(folder, memory_folder, library, has_landlock):
            remove_folder(folder)  # the program itself may need the room
            raise unprotected("room", "its files", self.scratch)

    @contextmanager
    def _needing_room(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            raise unprotected("room", "its files", self.scratch) from None


def discard(layer: Layer) -> None:
    layer.end_processes()
    remove_folder(layer.folder)
    if layer.memory_folder:
        remove_folder(layer.memory_folder)
