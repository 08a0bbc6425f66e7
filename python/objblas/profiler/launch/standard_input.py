"""Gives every run of a program the same standard input."""

import os
import select
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class ReplayedInput:
    """A file is rewound. A pipe or a terminal is passed on as it arrives, and kept for the next
    run: it may never end, so it cannot be read beforehand."""

    def __init__(self, folder: Path) -> None:
        self._kept, self._ended = folder / "input", False
        self._kept.touch()
        self._start = os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(os.fstat(0).st_mode) else None

    @contextmanager
    def replayed(self) -> Iterator[int]:
        """Yields the descriptor for the program."""
        if self._start is not None:
            os.lseek(0, self._start, os.SEEK_SET)
            yield 0
            return
        (reader, writer), (stop, stopper) = os.pipe(), os.pipe()
        os.set_blocking(writer, False)
        feeder = threading.Thread(target=self._feed, args=(writer, stop), daemon=True)
        feeder.start()
        try:
            yield reader
        finally:
            os.close(stopper)
            feeder.join()
            os.close(reader)
            os.close(stop)

    def _feed(self, writer: int, stop: int) -> None:
        with suppress(OSError), self._kept.open("r+b", buffering=0) as kept:
            while data := kept.read(2**16) or self._more(stop, kept.fileno()):
                while data and not select.select([stop], [writer], [])[0]:
                    data = data[os.write(writer, data) :]
                if data:
                    break
        os.close(writer)

    def _more(self, stop: int, kept: int) -> bytes:
        if self._ended or stop in select.select([stop, 0], [], [])[0]:
            return b""
        data = os.read(0, 2**16)
        os.write(kept, data)
        self._ended = not data
        return data
