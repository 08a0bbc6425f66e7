"""Opening a file of results or of roofs, whichever it holds."""

import os
import re
from contextlib import suppress
from pathlib import Path

from ...base.documents import LARGEST_FILE, read_document, refuse_long_lines
from ...base.garbage import without_garbage_collection
from ..row import Row
from .csv_rows import read_csv_rows, results_sheet
from .json_rows import parse_with_rows, read_json_rows
from .roof_files import RoofFile, roof_file

# A file that objblas wrote opens whatever its size, since appending has no limit either.
_OUR_START = re.compile(rb'(\xef\xbb\xbf)?(kernel,variant,|\{\s*"format_version":)')


def load(path: str | os.PathLike[str]) -> list[Row]:
    """The rows of a file that objblas wrote, even after a spreadsheet has saved it again."""
    found = load_rows_or_roofs(path)
    if isinstance(found, RoofFile):
        raise ValueError(f"{path} holds a machine's roofs, not results; `objblas report` shows it")
    return found


def load_rows_or_roofs(path: str | os.PathLike[str]) -> list[Row] | RoofFile:
    text = read_results_text(path)
    with without_garbage_collection():
        if re.match(r"\s*\{", text):
            document = parse_with_rows(text, path)
            is_roofs = "roofs" in document and "rows" not in document
            return roof_file(document, path) if is_roofs else read_json_rows(document, path)
        sheet = results_sheet(text, path)
        del text  # the sheet has its lines, and the rows need the memory
        return read_csv_rows(sheet)


def read_results_text(path: str | os.PathLike[str]) -> str:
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
    return read_document(path, limit)
