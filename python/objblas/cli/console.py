"""What every command shares: parsing, messages and exit status. Standard library only."""

from __future__ import annotations

import argparse
import json
import logging
import os
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn, TextIO

from ..base.notices import logger
from ..base.text import joined, paragraph, printable
from .options import FLAGS_OF_ARGUMENTS

DONE, FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130
_EXPECTED = (KeyboardInterrupt, ValueError, OSError, MemoryError, ArithmeticError, RuntimeError)
_flags: dict[str, str] = {}  # the running command's, by the argument that each sets


class _HelpLayout(argparse.HelpFormatter):
    def _fill_text(self, text: str, width: int, indent: str) -> str:
        """Wraps each paragraph by itself, and leaves an indented command as it is."""
        fill = super()._fill_text
        return "\n".join(
            x if x.startswith(" ") else fill(x, width, indent) for x in text.split("\n")
        )

    def _format_args(self, action: argparse.Action, default_metavar: str) -> str:
        is_shape = type(action).__name__ == "Joined"
        return str(action.metavar) if is_shape else super()._format_args(action, default_metavar)


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when a later release adds an option.
        super().__init__(**{"allow_abbrev": False, "formatter_class": _HelpLayout, **settings})

    def introduce(self, operands: str, example: str, more: str = "") -> None:
        """A short usage line, and an example above the options."""
        self.usage = f"{self.prog} [options] {operands}".rstrip()
        self.description = (
            f"{joined(' ', self.description, more)}\n\nexample:\n  {self.prog} {example}"
        )

    def print_help(self, file: Any = None) -> None:
        print(self.format_help(), end="", file=file)  # argparse would hide a failure to write

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see `{self.prog} --help`)")


def print_json(document: object) -> None:
    print(json.dumps(document, indent=1, allow_nan=False))


def show(text: str, end: str = "\n") -> None:
    print(with_flags(text), end=end, flush=True)


def tell(message: str) -> None:
    _to_errors(printable(with_flags(message)))


def _to_errors(text: str) -> None:
    """Nobody listening is no reason to stop measuring."""
    with suppress(OSError):
        try:
            print(text, file=sys.stderr)
        finally:
            _flush(sys.stderr)


def with_flags(text: str) -> str:
    """The library names its arguments in backticks. This command may have a flag for them."""
    return re.sub(r"`(\w+)`", lambda name: _flags.get(name[1], name[0]), text)


class _Notices(logging.Handler):
    """Prints what the library has to say, each thing once."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = with_flags(record.getMessage())
        if message not in self._said:
            self._said.add(message)
            is_warning = record.levelno >= logging.WARNING
            _to_errors(paragraph(message, "warning: ") if is_warning else printable(message))


def run_command(parser: Parser, words: Sequence[str]) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # not under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    _open_closed_streams()
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # names from files, in any locale
    notices, level = _Notices(), logger.level
    logger.addHandler(notices)
    logger.setLevel(logging.INFO)
    try:
        try:
            options = parser.parse_args(words)
            _flags["refresh"] = "`objblas machine --refresh`"
            for name in vars(options):
                _flags[name] = FLAGS_OF_ARGUMENTS.get(name, "--" + name.replace("_", "-"))
            return int(options.run(options) or DONE)
        finally:
            _flush(sys.stdout)
    except BrokenPipeError:
        return FAILED
    except _EXPECTED as error:
        return report_failure(error)
    finally:
        logger.removeHandler(notices)
        logger.setLevel(level)
        _flags.clear()


def _open_closed_streams() -> None:
    """Or the next file to be opened would take a closed one's number, and get its text."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), number)
            os.set_inheritable(number, True)
            setattr(sys, name, os.fdopen(number, "w" if number else "r", closefd=False))


def _flush(stream: TextIO) -> None:
    try:
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or the exit would try again
        raise OSError(error.errno, error.strerror, "standard output") from None


def report_failure(error: BaseException, who: str = "objblas") -> int:
    """Print one line, and return the exit status."""
    if isinstance(error, KeyboardInterrupt):
        tell(f"{who}: interrupted")
        return INTERRUPTED
    cause = str(error)
    if isinstance(error, OSError) and error.strerror:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    tell(f"{who}: error: {cause or type(error).__name__}")
    return BAD_INPUT if isinstance(error, (ValueError, OverflowError)) else FAILED
