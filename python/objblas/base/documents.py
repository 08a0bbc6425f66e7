"""Reading a file's text, whatever saved it, and the versions that our files carry."""

from __future__ import annotations

import codecs
import json
import os
import unicodedata
from pathlib import Path
from typing import Any

from .formatting import format_bytes

# Each kind of file has a version of its own, so that a change to one leaves the others readable.
VERSIONS = {"results": 2, "roofs": 1, "preset": 1, "model": 1, "comparison": 1}
LARGEST_FILE = 250 * 10**6

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class NewerFormatError(ValueError):
    """A later release wrote the file."""


def read_document(path: str | os.PathLike[str]) -> str:
    try:
        size = Path(path).stat().st_size
        if size <= LARGEST_FILE:
            with Path(path).open("rb") as file:
                data = file.read(size or LARGEST_FILE + 1)  # a pipe has no size
            size = len(data)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    if size > LARGEST_FILE:
        raise ValueError(f"{path} is larger than the limit of {format_bytes(LARGEST_FILE)}")
    text = decode(data)
    if "\0" in text:
        raise ValueError(f"{path} is not a text file; export it as CSV")
    return text


def decode(data: bytes) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and b"\0" in data[:2]:  # UTF-16 without its mark
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    return unicodedata.normalize("NFC", text.replace("\ufeff", "").rstrip("\x1a"))


def parse_object(text: str, path: object) -> dict[str, Any]:
    try:
        document = json.loads(text, object_pairs_hook=_lower_keys)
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
        known = " or ".join(map(str, range(1, newest + 1)))
        raise ValueError(f"{place}: format_version must be {known}, not {version!r}")


def _lower_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key.strip().lower(), value) is not value:
            raise ValueError(f"the key {key!r} appears twice")
    return found
