"""Reading a file's bytes or its JSON, and the versions that our files carry."""

from __future__ import annotations

import gzip
import io
import json
import mmap
import os
import re
import unicodedata
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from .formatting import format_bytes
from .notices import warn

# Each kind of file has a version of its own, so that a change to one leaves the others readable.
VERSIONS = {
    "results": 3,
    "roofs": 1,
    "preset": 1,
    "model": 1,
    "comparison": 1,
    "recording": 4,
    "trend": 1,
}
LARGEST_FILE, LONGEST_LINE = 250 * 10**6, 10**7
_PIECE_BYTES = 2**24
_GZIP_START = b"\x1f\x8b"


class NewerFormatError(ValueError):
    """A later release wrote the file."""


def as_text(file: Any) -> TextIO:
    """A stream of numbers or JSON, in UTF-8 or UTF-16, with every line ending a newline."""
    return io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), "replace")


def has_packed_name(path: str | os.PathLike[str]) -> bool:
    return str(path).lower().endswith(".gz")


def _is_packed(path: str | os.PathLike[str]) -> bool:
    """Release 0.3 wrote plain text under such a name."""
    if has_packed_name(path) and Path(path).is_file():
        with Path(path).open("rb") as file:
            return file.read(len(_GZIP_START)) == _GZIP_START
    return has_packed_name(path)


def _opened(path: str | os.PathLike[str]) -> io.BufferedIOBase:
    return gzip.open(path) if _is_packed(path) else Path(path).open("rb")


def refuse_long_lines(path: str | os.PathLike[str]) -> None:
    """At once: a line of twice the limit covers one of the stretches that are looked at."""
    if (
        has_packed_name(path)
        or not Path(path).is_file()
        or Path(path).stat().st_size <= LONGEST_LINE
    ):
        return
    with suppress(OSError), Path(path).open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        for start in range(0, len(data) - LONGEST_LINE, LONGEST_LINE):
            if all(data.find(end, start, start + LONGEST_LINE) < 0 for end in (b"\n", b"\r")):
                raise ValueError(
                    f"{path} has a line over the limit of {format_bytes(LONGEST_LINE)}"
                )


def read_bytes(path: str | os.PathLike[str], limit: int = LARGEST_FILE) -> bytes:
    """Unpacked, if its name ends in .gz."""
    content = io.BytesIO()
    try:
        size = 0 if _is_packed(path) else Path(path).stat().st_size
        with _opened(path) as file:
            # A pipe or a packed file shows its size only as it is read.
            while size <= limit and (piece := file.read(_PIECE_BYTES)):
                content.write(piece)
                size = content.tell()
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from None
    if size > limit:
        raise ValueError(f"{path} is larger than the limit of {format_bytes(limit)}")
    return content.getvalue()


def normalized(text: str, path: object) -> str:
    """With a newline for every line ending, composed accents, and no byte order marks."""
    if "\0" in text:
        raise ValueError(f"{path} is not a text file; export it as CSV, in UTF-8")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", text.replace("\ufeff", "").rstrip("\x1a"))


def read_document(path: str | os.PathLike[str], limit: int = LARGEST_FILE) -> str:
    """The text of a JSON file, which the standard requires to be Unicode."""
    data = read_bytes(path, limit)
    text = normalized(data.decode(json.detect_encoding(data), "replace"), path)
    if "\ufffd" in text:
        line = text.count("\n", 0, text.index("\ufffd")) + 1
        warn(f"{path}, line {line}: a letter is not UTF-8, and cannot be shown; save it as UTF-8")
    return text


def is_recording(path: str) -> bool:
    """Whether the file is a profile's recording."""
    if not Path(path).is_file():  # a pipe can be read only once
        return False
    with suppress(OSError, EOFError, zlib.error), as_text(_opened(path)) as text:
        return bool(re.match(r'\s*\{\s*"format_version":[^,]*,\s*"recording":', text.read(256)))
    return False


def lower_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key.strip().lower(), value) is not value:
            raise ValueError(f"the key {key!r} appears twice")
    return found


def parse_object(
    text: str, path: object, build_object: Callable[[list[tuple[str, Any]]], Any] = lower_keys
) -> dict[str, Any]:
    try:
        document = json.loads(text, object_pairs_hook=build_object)
    except json.JSONDecodeError as error:
        raise ValueError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: {error}") from None
    if not isinstance(document, dict):
        raise ValueError(f"{path}: expected a JSON object")
    return document


def check_version(kind: str, version: object, place: object) -> None:
    newest = VERSIONS[kind]
    if isinstance(version, (int, float)) and version > newest:
        raise NewerFormatError(
            f"{place}: format_version {version:g} is newer than this objblas reads"
            f" ({newest}); upgrade objblas"
        )
    if version not in range(1, newest + 1):
        raise ValueError(f"{place}: format_version must be from 1 to {newest}, not {version!r}")
