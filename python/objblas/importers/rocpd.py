"""rocprofv3's SQLite database, as the table that its CSV output would hold."""

import csv
import io
import os
from contextlib import closing, suppress
from pathlib import Path

from ..base.documents import LARGEST_FILE
from ..base.formatting import format_bytes

_COLUMNS = (
    "dispatch_id",
    "kernel_name",
    "counter_name",
    "counter_value",
    "start_timestamp",
    "end_timestamp",
)
_QUERY = (
    'SELECT dispatch_id, kernel_name, counter_name, value, start, "end" FROM counters_collection'
)


def is_database(path: str | os.PathLike[str]) -> bool:
    if not Path(path).is_file():  # a pipe can be read only once
        return False
    with suppress(OSError), Path(path).open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"
    return False


def counters_as_csv(path: str | os.PathLike[str]) -> str:
    import sqlite3

    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(_COLUMNS)
    try:
        with closing(
            sqlite3.connect(f"{Path(path).resolve().as_uri()}?mode=ro", uri=True)
        ) as database:
            for row in database.execute(_QUERY):
                writer.writerow(row)
                if table.tell() > LARGEST_FILE:
                    raise ValueError(f"{path} has over {format_bytes(LARGEST_FILE)} of counters")
    except sqlite3.Error as error:
        raise ValueError(f"{path} is not a database of rocprofv3's counters: {error}") from None
    return table.getvalue()
