"""What every command shares: parsing, messages and exit status. Standard library only."""

from __future__ import annotations

import argparse
import json
import logging
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from ..model.notices import logger
from ..model.quantities import parse_count, parse_real
from ..model.text import paragraph, printable

Value = TypeVar("Value")
DONE, FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130
_EXPECTED = (KeyboardInterrupt, ValueError, OSError, MemoryError, ArithmeticError, RuntimeError)
_flags: dict[str, str] = {}  # the running command's, by the argument that each sets


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when a later release adds an option.
        super().__init__(**{"allow_abbrev": False, **settings})

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see `{self.prog} --help`)")


def option(parse: Callable[[str], Value]) -> Callable[[str], Value]:
    """Let a parser's own reason through argparse."""

    def convert(text: str) -> Value:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


count = option(parse_count)


def real(unit: str = "") -> Callable[[str], float]:
    return option(lambda text: parse_real(text, unit))


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of text")


def add_plot(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("--plot", metavar="FILE", help=f"draw {what} as PNG, SVG or PDF")


def print_json(document: object) -> None:
    print(json.dumps(document, indent=1, allow_nan=False))


def show(text: str, end: str = "\n") -> None:
    print(with_flags(text), end=end, flush=True)


def tell(message: str) -> None:
    print(printable(with_flags(message)), file=sys.stderr)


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
            print(
                paragraph(message, "warning: ") if is_warning else printable(message),
                file=sys.stderr,
            )


def run_command(parser: Parser, words: Sequence[str]) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # names from files, in any locale
    notices, level = _Notices(), logger.level
    logger.addHandler(notices)
    logger.setLevel(logging.INFO)
    try:
        options = parser.parse_args(words)
        _flags["refresh"] = "`objblas machine --refresh`"
        _flags.update({name: "--" + name.replace("_", "-") for name in vars(options)})
        status = int(options.run(options) or DONE)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit flushes again
        return FAILED
    except _EXPECTED as error:
        return report_failure(error)
    finally:
        logger.removeHandler(notices)
        logger.setLevel(level)
        _flags.clear()


def report_failure(error: BaseException, who: str = "objblas") -> int:
    """Print one line, and return the exit status."""
    if isinstance(error, KeyboardInterrupt):
        tell(f"{who}: interrupted")
        return INTERRUPTED
    named = isinstance(error, OSError) and error.filename
    cause = f"{error.filename}: {error.strerror}" if named else str(error)  # type: ignore[attr-defined]
    tell(f"{who}: error: {cause or type(error).__name__}")
    return BAD_INPUT if isinstance(error, (ValueError, OverflowError)) else FAILED
