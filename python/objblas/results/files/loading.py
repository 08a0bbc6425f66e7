"""Opening a file of results or of roofs, whichever it holds."""

import gc
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...base.documents import LARGEST_FILE, read_document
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
            if _OUR_START.match(file.read(64)):
                limit = 2**62
    return read_document(path, limit)


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """Rows form no cycles, and the collector would walk all of them again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
