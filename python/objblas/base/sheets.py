"""The one reader of tables in text files, as a program, an editor or a spreadsheet left them."""

from __future__ import annotations

import csv
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from .decimal_marks import ambiguity, is_ambiguous, readings
from .documents import LARGEST_FILE
from .notices import warn

_MOST_LINES_IN_A_CELL = 200
_MOST_EVIDENCE = 50_000  # cells that are looked at to learn a file's decimal mark
_PLAIN = re.compile(r"\d+(\.\d+)?[eE][+-]?\d+|\d+\.(\d\d?|\d{4,})")  # the same in every locale
_DELIMITERS = ",;\t|"
_EMPTY = {"", "-", "n/a", "na", "#n/a", "nan", "-nan", "null", "none", "\u2013", "\u2014"}


@dataclass
class Sheet:
    path: object
    lines: list[str]  # of the whole file
    header_index: int
    delimiter: str
    _proven_marks: set[str] = field(default_factory=set)
    _open_quotes: set[int] = field(default_factory=set)

    @cached_property
    def headings(self) -> list[str]:
        return split_line(self.lines[self.header_index], self.delimiter)

    @cached_property
    def columns(self) -> list[str]:
        return list(map(column_name, self.headings))

    def rows(self, once: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Each line number and its cells, below the header. Empty rows are skipped. With `once`,
        each line is forgotten as it is read, which frees its memory."""
        index = self.header_index + 1
        while index < len(self.lines):
            cells, spanned = self._cells_at(index)
            if once:
                self.lines[index] = ""
            if any(map(str.strip, cells)) or cells == ["\n"]:  # a lone quote starts a torn row
                yield index + 1, cells
            index += spanned

    def records(self, ragged: bool = False) -> Iterator[tuple[int, dict[str, str]]]:
        """As `rows`, by column, without comments and repeats of the header. `ragged` allows more
        cells than headings."""
        width = len(self.columns)
        for line, cells in self.rows():
            if is_comment(cells) or cells == ["\n"]:
                continue
            if not ragged:
                self.check_width(line, cells, width)
            if cells[-1][:1].isdigit() or not self._repeats_header(cells[:width]):
                yield line, dict(zip(self.columns, map(str.strip, cells)))

    def check_width(self, line: int, cells: list[str], width: int) -> None:
        if len(cells) > width and any(map(str.strip, cells[width:])):
            raise self.problem(line, f"{len(cells)} cells under {width} headings")

    def learn_decimal_mark(self, numbers: Iterable[str]) -> None:
        """Let numbers with one reading, such as 0,5, settle those with two, such as 1,234."""
        marked = {cell for cell in islice(numbers, _MOST_EVIDENCE) if "," in cell or "." in cell}
        found = (readings(_without_decoration(cell)) for cell in marked)
        self._proven_marks = {mark for meanings in found if len(meanings) == 1 for mark in meanings}

    def number(self, line: int, column: str, cell: str, whole: bool = False) -> float | None:
        """As `value`, with the file and the line in any error."""
        try:
            return self.value(column, cell, whole)
        except ValueError as error:
            raise self.problem(line, str(error)) from None

    def value(self, column: str, cell: str, whole: bool = False) -> float | None:
        """A cell's number, or None if it is empty. `whole` says that it counts something."""
        if cell.isdecimal():
            return int(cell)
        text = _without_decoration(cell)
        if text.lower() in _EMPTY:
            return None
        found = {".": text} if _PLAIN.fullmatch(text) else readings(text)
        if is_ambiguous(found):
            mark = self._decimal_mark_of(text, whole)
            if mark is None:
                raise ValueError(f"{column} is {text}, which is {ambiguity(found)}")
            found = {mark: found[mark]}
        value = float(next(iter(found.values()), "nan"))
        if not math.isfinite(value):
            raise ValueError(f"{column} is {cell!r}, which is not a number")
        return int(value) if value.is_integer() and abs(value) < 2**53 else value

    def problem(self, line: int, cause: str) -> ValueError:
        return ValueError(f"{self.path}, line {line}: {cause}")

    def _repeats_header(self, cells: list[str]) -> bool:
        return all(column_name(cell) == column for cell, column in zip(cells, self.columns))

    def _cells_at(self, index: int) -> tuple[list[str], int]:
        """The row that starts at a line, and how many lines it spans."""
        cells = split_line(self.lines[index], self.delimiter)
        if not cells[-1].endswith("\n"):
            return cells, 1
        # A cell may hold line breaks. But a quote that would take in whole rows was left open.
        following = [line + "\n" for line in self.lines[index : index + _MOST_LINES_IN_A_CELL]]
        reader = csv.reader(following, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        with suppress(csv.Error):
            row, least = next(reader), max(1, len(self.columns) - 2)
            spanned = following[: reader.line_num]
            whole_rows = sum(line.count(self.delimiter) >= least for line in spanned)
            if whole_rows < 2 and not (whole_rows and any(row[len(self.columns) :])):
                return row, len(spanned)
        if index not in self._open_quotes:
            self._open_quotes.add(index)
            warn(f"{self.path}, line {index + 1}: a quote is left open, and ends with the line")
        return cells, 1

    def _decimal_mark_of(self, text: str, whole: bool) -> str | None:
        """For a number such as 1,234 or 1.234. None if the file does not settle it."""
        if len(self._proven_marks) == 1:
            return next(iter(self._proven_marks))
        if not self._proven_marks and self.delimiter == ",":
            return "."
        if whole and not text.endswith("000"):  # a count has no decimals, so it groups thousands
            return "," if "." in text else "."
        return "." if not self._proven_marks and "." in text and self.delimiter != ";" else None


def find_sheet(
    text: str, path: object, is_header: Callable[[set[str]], bool], word: str = ""
) -> Sheet | None:
    """The table under the first line that holds `word` and that `is_header` accepts."""
    lines = text.split("\n")
    for index, line in enumerate(lines):
        for delimiter in _DELIMITERS if word in line.lower() else ():
            sheet = Sheet(path, lines, index, delimiter)
            if delimiter in line and is_header(set(sheet.columns)):
                for name, times in Counter(sheet.columns).items():
                    if name and times > 1:
                        raise sheet.problem(index + 1, f"the column {name} appears twice")
                return sheet
    return None


def split_line(line: str, delimiter: str) -> list[str]:
    """One line's cells. If a quote is left open, the last ends in a line break."""
    if '"' not in line:
        return line.split(delimiter)
    usual_limit = csv.field_size_limit(LARGEST_FILE)  # a C++ kernel's name can pass it
    try:
        return next(csv.reader([line + "\n"], delimiter=delimiter, skipinitialspace=True))
    finally:
        csv.field_size_limit(usual_limit)


def is_comment(cells: list[str]) -> bool:
    return cells[0].lstrip().startswith(("#", "==")) and not any(map(str.strip, cells[1:]))


def column_name(heading: str) -> str:
    return "_".join(heading.lower().lstrip("#").replace("-", " ").split())


def _without_decoration(cell: str) -> str:
    return cell.strip().strip("'=\"%").strip()
