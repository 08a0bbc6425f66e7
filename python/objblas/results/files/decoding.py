"""A user's file as text, in whichever encoding an editor or a spreadsheet saved it."""

import math
import os
from typing import NamedTuple

from ...base.documents import normalized, read_bytes

# Left to choose among all code pages, the library misreads most small Western tables: a few
# accents are too little to go by. Latin-1 is for the five bytes that Windows-1252 leaves undefined.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


class Decoded(NamedTuple):
    text: str
    is_utf8: bool
    has_byte_order_mark: bool


def read_text(path: str | os.PathLike[str]) -> str:
    return decode(read_bytes(path), path).text


def decode_by_line(data: bytes, path: object) -> Decoded:
    """Release 0.3 appended rows in UTF-8 to a file that Excel had saved in Windows-1252."""
    whole = decode(data, path)
    if whole.is_utf8:
        return whole
    lines = data.splitlines(keepends=True)
    text = "".join(x.decode() if x.isascii() else decode(x, path).text for x in lines)
    return whole._replace(text=normalized(text, path))


def decode(data: bytes, path: object) -> Decoded:
    from charset_normalizer import from_bytes  # here, as most commands read no table

    # The library scores samples by how much they look like prose, which a table does not. A sample
    # of one letter makes the scores equal, so the first encoding that fits every byte is taken.
    match = from_bytes(
        data,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    assert match is not None  # Latin-1 fits any bytes
    return Decoded(normalized(str(match), path), match.encoding == "utf_8", match.bom)
