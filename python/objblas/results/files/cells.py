"""What a cell may hold, and how text and shapes are written in CSV."""

import json
import math
import numbers
import re
import sys
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ...base.documents import check_version
from ..row import COLUMNS, Row

CLASSIC = {
    "blas": "GFLOPS_BLAS",
    "omp": "GFLOPS_OMP",
    "simd": "GFLOPS_OMP_SIMD",
    "schedule": "GFLOPS_OMP_SCHEDULE",
}
_FORMULA_STARTS = ("=", "+", "-", "@")
_SHAPE = re.compile(r"[a-z_]\w*=\d+( [a-z_]\w*=\d+)*", re.ASCII)


class ImpossibleFigureError(ValueError):
    """A number that no measurement gives. Format 1 was written without this check."""

    def __init__(self, column: str, value: object) -> None:
        super().__init__(f"{column} must be finite and not negative, but is {value}")
        self.column = column


def checked(name: str, value: Any) -> Any:
    """A value that is not None, as its column holds it. NaN says that it is unknown."""
    kind = COLUMNS[name]
    if kind is float is type(value) and 0 <= value < math.inf:
        return value
    if kind is str and isinstance(value, str):
        return sys.intern(str(value))
    if kind is bool and value in (True, False):
        return bool(value)
    if kind is dict and isinstance(value, Mapping):
        sizes = {
            key: int(n) if isinstance(n, float) and n % 1 == 0 else n for key, n in value.items()
        }
        if _SHAPE.fullmatch(shape_cell(sizes)):
            return {key: int(size) for key, size in sizes.items()}
    if kind in (int, float) and isinstance(value, (float, int, numbers.Real)):
        return _figure(name, kind, value)
    wanted = {str: "text", bool: "true or false", dict: "whole sizes by name"}
    raise ValueError(f"{name} must be {wanted.get(kind, 'a number')}, not {value!r}")


def _figure(name: str, kind: type, value: Any) -> float | None:
    if value != value:
        return None
    if not 0 <= value < math.inf or (type(value) is int and value > sys.float_info.max):
        raise ImpossibleFigureError(name, value)
    if kind is int and value != int(value):
        raise ValueError(f"{name} must be a whole number, not {value}")
    if kind is float and (isinstance(value, float) or not isinstance(value, numbers.Integral)):
        return float(value)
    return int(value)


def checked_values(row: Row) -> dict[str, Any]:
    """What `load` would refuse is refused before anything is written."""
    place = f"cannot save the row of {row.kernel!r:.60}"
    check_version("results", row.format_version, place)
    try:
        if row.kernel is None:
            raise ValueError("kernel is empty")
        return {
            name: value if value is None else checked(name, _converted(name, value))
            for name, value in row.as_dict().items()
        }
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def _converted(name: str, value: Any) -> Any:
    """A row checks no types, so a date may stand for a text, or a text for a number."""
    if COLUMNS[name] is str:
        return str(value)
    if COLUMNS[name] in (int, float) and not isinstance(value, (float, int, numbers.Real)):
        with suppress(ValueError, TypeError):
            return float(value)
    return value


def cell_of(value: object) -> str:
    if isinstance(value, str):
        return guard(value)
    if isinstance(value, dict):
        return shape_cell(value)
    return "" if value is None else str(value).lower()


def shape_cell(shape: Mapping[str, int]) -> str:
    return " ".join(f"{name}={size}" for name, size in shape.items())


def shape_from(cell: str) -> dict[str, int]:
    if not _SHAPE.fullmatch(cell):
        raise ValueError(f"shape must be sizes by name, such as 'm=8 n=64', not {cell!r}")
    words = cell.replace("=", " ").split()
    return dict(zip(map(sys.intern, words[::2]), map(int, words[1::2])))


def guard(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula. Text that would not come
    back from a cell as it is, such as a line break, also becomes a JSON string."""
    intact = text == text.strip() and text.isprintable() and unicodedata.is_normalized("NFC", text)
    if not text or not intact or text.startswith("'\""):
        return "'" + json.dumps(text)
    return "'" + text if _is_formula(text) else text


def unguard(cell: str) -> str:
    if cell.startswith("'\""):
        with suppress(ValueError):
            if guard(text := json.loads(cell[1:])) == cell:
                return str(text)
    return cell[1:] if cell.startswith("'") and _is_formula(cell) else cell


def _is_formula(text: str) -> bool:
    return text.lstrip("'").lstrip().startswith(_FORMULA_STARTS)
