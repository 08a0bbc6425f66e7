"""Fills a layer so that it shows the files as they were before a kept run."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from .history import History, ancestors_of
from .journal import Entry, Kind, read_journal
from .layers import Layer
from .protection import RunState, UnprotectedError, state_of, unprotected

_USABLE = 0.9  # of the free room, since other users may need the same disk


def show_starting_files(kept_folder: Path, layer: Layer) -> None:
    """Raises UnprotectedError."""
    history = History(read_journal(kept_folder))
    if _bytes_written(history) > _USABLE * shutil.disk_usage(layer.folder).free:
        raise unprotected("room", "its output", layer.scratch)
    layer.has_libraries = any(".so" in Path(path).suffixes for path in history.paths)
    not_folders = set[str]()
    with state_of(kept_folder) as state:
        _check_hard_links(history, state)
        restorer = _Restorer(history, state, kept_folder, layer)
        for path, entry in sorted(history.originals.items()):
            if not_folders.isdisjoint(ancestors_of(path)):
                restorer.restore(path, entry)
            if not stat.S_ISDIR(entry.mode):
                not_folders.add(path)


def _check_hard_links(history: History, state: RunState) -> None:
    """Files are restored by name. Under another name, a repeat would read the changed contents."""
    changed = {*history.kept, *history.emptied, *history.written}
    for path, entry in history.originals.items():
        is_linked = stat.S_ISREG(entry.mode) and entry.has_other_names
        if is_linked and entry.inode in changed and state.was_read(*entry.inode):
            raise UnprotectedError(f"it reads and changes {path}, which has another hard link")


def _bytes_written(history: History) -> int:
    """That a repeat will write too. A file that only grew starts as a hole."""
    sizes = {entry.inode: entry.size for entry in history.originals.values()}
    total = 0
    for path in history.paths:
        with suppress(OSError):
            status = Path(path).lstat()
            inode = (status.st_dev, status.st_ino)
            is_rewritten = inode in history.kept or inode in history.emptied
            earlier = 0 if is_rewritten else sizes.get(inode, 0)
            total += max(0, min(status.st_size, 512 * status.st_blocks) - earlier)
    return total


class _Restorer:
    def __init__(self, history: History, state: RunState, kept_folder: Path, layer: Layer) -> None:
        self._history = history
        self._state = state
        self._copies = kept_folder / "copies"
        self._layer = layer

    def restore(self, path: str, entry: Entry) -> None:
        present = self._history.present_path(path)
        if entry.kind is Kind.ABSENT:
            self._layer.hide(path)
        elif stat.S_ISREG(entry.mode):
            self._restore_file(path, entry, present)
        elif stat.S_ISLNK(entry.mode):
            self._layer.new_entry(path).symlink_to(os.fsdecode(entry.data))
        elif stat.S_ISDIR(entry.mode):
            if present != path:
                self._layer.show_folder(path, present or "")
        elif present is None and stat.S_ISFIFO(entry.mode):
            os.mkfifo(self._layer.new_entry(path))

    def _restore_file(self, path: str, entry: Entry, present: str | None) -> None:
        history = self._history
        if entry.inode in history.kept:
            self._restore_kept(path, entry, history.kept[entry.inode])
        elif not present or entry.inode in history.emptied:
            self._make_file(path, entry)
        elif _is_as_noted(Path(present), entry):
            if present != path:
                self._layer.show_file(path, present)
        elif entry.inode not in history.written:
            raise UnprotectedError(f"{path} changed in a way that could not be followed")
        elif self._state.was_read(*entry.inode):  # and what it read is still there
            self._make_file(path, entry, source=Path(present))
        else:
            self._make_file(path, entry)

    def _restore_kept(self, path: str, entry: Entry, kept: Entry) -> None:
        copy = self._copies / "{}-{}".format(*entry.inode)
        if not copy.exists():
            self._make_file(path, entry, data=kept.data)
        elif copy.stat().st_mtime_ns != kept.modified and entry.inode not in self._history.written:
            raise UnprotectedError(f"{path} changed in a way that could not be followed")
        elif _is_as_noted(copy, entry):
            self._layer.show_file(path, str(copy))
        else:
            self._make_file(path, entry, source=copy)

    def _make_file(
        self, path: str, entry: Entry, source: Path | None = None, data: bytes = b""
    ) -> None:
        """Contents that the program never read are left as a hole."""
        file = self._layer.new_entry(path)
        if source is None:
            file.write_bytes(data)
        elif source.stat().st_size < shutil.disk_usage(file.parent).free / 2:
            shutil.copyfile(source, file)
        else:
            raise unprotected("room", path, self._layer.scratch)
        os.truncate(file, entry.size)
        file.chmod(stat.S_IMODE(entry.mode))
        os.utime(file, ns=(entry.modified, entry.modified))


def _is_as_noted(file: Path, entry: Entry) -> bool:
    status = file.stat()
    found = (status.st_size, status.st_mtime_ns, status.st_mode)
    return found == (entry.size, entry.modified, entry.mode)
