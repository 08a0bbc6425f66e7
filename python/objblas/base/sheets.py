"""A table in a text file, as an editor or a spreadsheet may have left it."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property

from .documents import LARGEST_FILE
from .notices import warn

_MOST_LINES_IN_A_CELL = 200
_DELIMITERS = ",;\t|"
_EMPTY = {"", "-", "n/a", "na", "#n/a", "nan", "-nan", "null", "none", "\u2013", "\u2014"}
_SPACES = re.compile("[ '\u00a0\u202f\u2009\u2019_](?=\\d{3}(?!\\d))")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
# A number that every locale reads alike, or that only a decimal point explains.
_PLAIN = re.compile(r"\d+(\.\d+)?[eE][+-]?\d{1,2}|0\.\d+|\d+\.(\d\d?|\d{4,})")
_WITH_MARK = {
    mark: re.compile(
        rf"[+-]?(?=\{mark}?\d)(\d*|[1-9]\d{{0,2}}(\{group}\d{{2,3}})*\{group}\d{{3}})"
        rf"(\{mark}\d*)?([eEdD][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}

Record = tuple[int, dict[str, str]]  # a line number, and that line's cells by column


@dataclass
class Sheet:
    path: object
    preamble: list[str]  # the lines above the header
    columns: list[str]  # in lower case
    delimiter: str
    _lines: list[str]
    _evidence: Iterable[str] = ()
    _open_quotes: set[int] = field(default_factory=set)

    def records(self, ragged: bool = False) -> Iterator[Record]:
        """Skips empty rows, comments and repeats of the header. `ragged` allows extra cells."""
        width, index = len(self.columns), 0
        while index < len(self._lines):
            line = len(self.preamble) + 2 + index
            raw, spanned = self._cells(index, line)
            cells, index = list(map(str.strip, raw)), index + spanned
            if not any(cells) or (cells[0].startswith(("#", "==")) and not any(cells[1:])):
                continue
            if len(cells) > width and any(cells[width:]) and not ragged:
                raise self.problem(line, f"{len(cells)} cells under {width} headings")
            if (
                cells[-1][:1].isdigit()
                or list(map(_name, cells[:width])) != self.columns[: len(cells)]
            ):
                yield line, dict(zip(self.columns, cells))

    def _cells(self, index: int, line: int) -> tuple[list[str], int]:
        """The record that starts at a line, and how many lines it spans."""
        cells = split_line(self._lines[index], self.delimiter)
        if not cells[-1].endswith(("\n", "\r")):
            return cells, 1
        # A cell may hold line breaks. But a quote that would take in whole rows was left open.
        following = self._lines[index : index + _MOST_LINES_IN_A_CELL]
        reader = csv.reader(following, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        with suppress(csv.Error):
            joined, least = next(reader), max(1, len(self.columns) - 2)
            if (
                sum(text.count(self.delimiter) >= least for text in following[: reader.line_num])
                < 2
            ):
                return joined, reader.line_num
        if line not in self._open_quotes:
            self._open_quotes.add(line)
            warn(
                f"{self.path}, line {line}: a quote is left open; it is taken to end with the line"
            )
        return cells, 1

    def learn_marks(self, cells: Iterable[str]) -> None:
        """Let numbers that can be read only one way settle those that could be read two. They are
        looked at only when a number needs them."""
        self._evidence = cells

    def number(self, line: int, column: str, cell: str, whole: bool = False) -> float | None:
        """A cell's value, or None if it is empty. `whole` says that it counts something."""
        if cell.isdecimal():
            return int(cell)
        if not cell or _PLAIN.fullmatch(cell):
            return _simplest(float(cell)) if cell else None
        text = _tidy(cell)
        if text.lower() in _EMPTY:
            return None
        either = _EITHER.fullmatch(text)
        marks = [self._mark(line, column, text, either[1], whole)] if either else list(_WITH_MARK)
        for mark in marks:
            if _WITH_MARK[mark].fullmatch(text):
                plain = text.replace("," if mark == "." else ".", "").replace(",", ".")
                value = float(plain.lower().replace("d", "e"))
                if math.isfinite(value):
                    return _simplest(value)
        raise self.problem(line, f"{column} is {cell!r}, which is not a number")

    def problem(self, line: int, cause: str) -> ValueError:
        return ValueError(f"{self.path}, line {line}: {cause}")

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that cells have proved."""
        marks: set[str] = set()
        for cell in self._evidence:
            if ("," in cell and "," not in marks) or ("." in cell and "." not in marks):
                text = _tidy(cell)
                fits = [mark for mark, form in _WITH_MARK.items() if form.fullmatch(text)]
                if len(fits) == 1:
                    marks.add(fits[0])
            elif "," in cell and "." in cell:
                marks.add(max(".,", key=cell.rfind))
        return marks

    def _mark(self, line: int, column: str, text: str, found: str, whole: bool) -> str:
        if len(self._marks) == 1:
            return next(iter(self._marks))
        if not self._marks and self.delimiter == ",":
            return "."
        if whole and not text.endswith("000"):
            return "," if found == "." else "."
        if not self._marks and found == "." and self.delimiter != ";":
            return "."
        raise self.problem(
            line,
            f"{column} is {text}, which is ambiguous: write {text.replace(found, '')}, or"
            f" {text.replace(found, '.')}0 if the mark is a decimal one",
        )


def find_sheet(
    text: str, path: object, is_header: Callable[[set[str]], bool], word: str = ""
) -> Sheet | None:
    """The table under the first line that `is_header` accepts. It sees only lines with `word`."""
    lines = re.findall(r"[^\r\n]*(?:\r*\n|\r)|[^\r\n]+", text)
    for index, line in enumerate(lines):
        for delimiter in _DELIMITERS if word in line.lower() else ():
            if delimiter not in line:
                continue
            columns = [_name(cell) for cell in split_line(line, delimiter)]
            if is_header(set(columns)):
                sheet = Sheet(path, lines[:index], columns, delimiter, lines[index + 1 :])
                if len(set(columns) - {""}) < len(columns) - columns.count(""):
                    twice = next(name for name in columns if name and columns.count(name) > 1)
                    raise sheet.problem(index + 1, f"the column {twice} appears twice")
                return sheet
    return None


def split_line(line: str, delimiter: str) -> list[str]:
    """One line's cells. If a quote is left open, the last ends in a line break."""
    line = line.rstrip("\r\n")
    if '"' not in line:
        return line.split(delimiter)
    reader = csv.reader([line + "\n"], delimiter=delimiter, skipinitialspace=True)
    if len(line) <= csv.field_size_limit():
        return next(reader)
    with _long_cells():
        return next(reader)


@contextmanager
def _long_cells() -> Iterator[None]:
    usual = csv.field_size_limit(LARGEST_FILE)
    try:
        yield
    finally:
        csv.field_size_limit(usual)


def _simplest(value: float) -> float:
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _name(heading: str) -> str:
    return "_".join(heading.lower().lstrip("#").replace("-", " ").split())


def _tidy(cell: str) -> str:
    return _SPACES.sub("", cell.strip("'=\"%").strip().replace("\u2212", "-"))
