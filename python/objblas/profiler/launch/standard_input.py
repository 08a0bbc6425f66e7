"""Gives every run of a program the same standard input, and takes no more than the program read."""

import ctypes
import fcntl
import os
import select
import socket
import stat
import sys
import termios
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PAGE = 4096  # the program's pipe holds one, so it has room again only when it is empty
_OTHER_READERS_SECONDS = 0.05


class ReplayedInput:
    """A file is rewound. A pipe or a terminal is passed on as it arrives, and kept for the next
    run: it may never end, so it cannot be read beforehand."""

    def __init__(self, folder: Path) -> None:
        self._kept, self._mode = folder / "input", os.fstat(0).st_mode
        self._kept.touch()
        self._start = os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(self._mode) else None
        self._is_terminal, self._ended = os.isatty(0), False

    @contextmanager
    def replayed(self) -> Iterator[int]:
        """Yields the descriptor for the program."""
        if self._start is not None:
            os.lseek(0, self._start, os.SEEK_SET)
        if not (self._is_terminal or stat.S_ISFIFO(self._mode) or stat.S_ISSOCK(self._mode)):
            yield 0
            return
        (reader, writer), (stop, stopper) = os.pipe(), os.pipe()
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, _PAGE)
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
            while data := kept.read(_PAGE):
                if _offer(data, writer, stop) < len(data):
                    break
            while not data and (offered := self._peek(stop)):
                taken = _offer(offered, writer, stop)
                kept.write(offered if self._is_terminal else os.read(0, taken))
                data = offered[taken:]
        os.close(writer)

    def _peek(self, stop: int) -> bytes:
        """What comes next, left in place. Only a terminal's line has to be taken at once."""
        while not self._ended and stop not in select.select([stop, 0], [], [])[0]:
            if stat.S_ISFIFO(self._mode):
                return _peek_at_pipe()
            if not self._is_terminal:
                with socket.socket(fileno=os.dup(0)) as source:
                    return source.recv(_PAGE, socket.MSG_PEEK)
            # The line may be meant for the shell, or for the program's own read of /dev/tty.
            time.sleep(_OTHER_READERS_SECONDS)
            if _is_in_foreground() and select.select([0], [], [], 0)[0]:
                line = os.read(0, _PAGE)
                self._ended = not line
                return line
        return b""


def _offer(data: bytes, writer: int, stop: int) -> int:
    """Returns how many of the bytes the program read."""
    os.write(writer, data)
    select.select([stop], [writer], [])
    return len(data) - int.from_bytes(
        fcntl.ioctl(writer, termios.FIONREAD, bytes(4)), sys.byteorder
    )


def _peek_at_pipe() -> bytes:
    reader, writer = os.pipe()
    with open(reader, "rb", buffering=0) as copy, open(writer, "wb"):  # noqa: PTH123
        size = ctypes.CDLL(None).tee(0, writer, ctypes.c_size_t(_PAGE), 0)
        return copy.read(size) if size > 0 else b""


def _is_in_foreground() -> bool:
    with suppress(OSError):  # it need not be our controlling terminal
        return os.tcgetpgrp(0) == os.getpgrp()
    return True
