"""Opening a file of results or of roofs, whichever it holds."""

import os
import re
from contextlib import suppress
from pathlib import Path

from ...base.documents import LARGEST_FILE, read_bytes, refuse_long_lines
from ...base.garbage import without_garbage_collection
from ..row import Row
from .csv_rows import read_csv_rows, results_sheet
from .decoding import Decoded, decode, decode_by_line
from .json_rows import parse_with_rows, read_json_rows
from .roof_files import RoofFile, roof_file

# A file that objblas wrote opens whatever its size, since appending has no limit either.
_OUR_START = re.compile(rb'(\xef\xbb\xbf)?(kernel,variant,|\{\s*"format_version":)')
_OUR_COLUMNS = re.compile(rb"(\xef\xbb\xbf)?kernel,[^\r\n]*,format_version")
_NOT_ASCII = bytes(range(128, 256))


def load(path: str | os.PathLike[str]) -> list[Row]:
    """The rows of a file that objblas wrote, even after a spreadsheet has saved it again."""
    found = load_rows_or_roofs(path)
    if isinstance(found, RoofFile):
        raise ValueError(f"{path} holds a machine's roofs, not results; `objblas report` shows it")
    return found


def load_rows_or_roofs(path: str | os.PathLike[str]) -> list[Row] | RoofFile:
    text = read_results(path).text
    with without_garbage_collection():
        if re.match(r"\s*\{", text):
            document = parse_with_rows(text, path)
            is_roofs = "roofs" in document and "rows" not in document
            return roof_file(document, path) if is_roofs else read_json_rows(document, path)
        sheet = results_sheet(text, path)
        del text  # the sheet has its lines, and the rows need the memory
        return read_csv_rows(sheet)


def read_results(path: str | os.PathLike[str]) -> Decoded:
    limit = LARGEST_FILE
    if Path(path).is_file():  # a pipe can be read only once
        with suppress(OSError), Path(path).open("rb") as file:
            start = file.read(64)
            if _OUR_START.match(start):
                limit = 2**62
            is_large = Path(path).stat().st_size > LARGEST_FILE
            # Another program may have put all of a smaller JSON file on one line.
            if limit > LARGEST_FILE if is_large else b"{" not in start[:8]:
                refuse_long_lines(path)
    data = read_bytes(path, limit)
    if _OUR_COLUMNS.match(data):
        return decode_by_line(_without_torn_letter(data), path)
    return decode(data, path)


def _without_torn_letter(data: bytes) -> bytes:
    """A job that is killed while it writes may leave half a letter at the end of its torn row.
    The rest of the file is UTF-8 all the same."""
    header = _OUR_COLUMNS.match(data)
    if not header or data[-1:].isascii():
        return data
    last_line = data[max(data.rfind(b"\n"), data.rfind(b"\r")) + 1 :]
    is_torn = last_line.count(b",") < header[0].count(b",")
    return data.rstrip(_NOT_ASCII) if is_torn else data
