"""A table in a text file, as an editor or a spreadsheet may have left it."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

_DELIMITERS = ",;\t|"
_EMPTY = {"", "-", "n/a", "na", "#n/a", "nan", "-nan", "null", "none", "\u2013", "\u2014"}
_SPACES = re.compile("[ '\u00a0\u202f\u2009\u2019_](?=\\d{3}(?!\\d))")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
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
    _marks: set[str] = field(default_factory=set)  # the decimal marks that cells have proved

    def records(self, ragged: bool = False) -> Iterator[Record]:
        """Skips empty rows, comments and repeats of the header. `ragged` allows extra cells."""
        reader = csv.reader(self._lines, delimiter=self.delimiter, skipinitialspace=True)
        width, line = len(self.columns), len(self.preamble) + 2
        try:
            for raw in reader:
                cells = [cell.strip() for cell in raw]
                if not any(cells) or (cells[0].startswith(("#", "==")) and not any(cells[1:])):
                    pass
                elif any(cells[width:]) and not ragged:
                    raise self.problem(line, f"{len(cells)} cells under {width} headings")
                elif any(_name(cell) != name for cell, name in zip(cells, self.columns)):
                    yield line, dict(zip(self.columns, cells))
                line = len(self.preamble) + 2 + reader.line_num
        except csv.Error as error:
            raise self.problem(line, f"{error}; is a quote left open?") from None

    def learn_marks(self, cells: Iterable[str]) -> None:
        """Let numbers that can be read only one way settle those that could be read two."""
        for cell in cells:
            if ("," in cell and "," not in self._marks) or ("." in cell and "." not in self._marks):
                text = _tidy(cell)
                fits = [mark for mark, form in _WITH_MARK.items() if form.fullmatch(text)]
                if len(fits) == 1:
                    self._marks.add(fits[0])
            elif "," in cell and "." in cell:
                self._marks.add(max(".,", key=cell.rfind))

    def number(self, line: int, column: str, cell: str, whole: bool = False) -> float | None:
        """A cell's value, or None if it is empty. `whole` says that it counts something."""
        if cell.isdecimal():
            return int(cell)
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
                    return int(value) if value.is_integer() and abs(value) < 2**53 else value
        raise self.problem(line, f"{column} is {cell!r}, which is not a number")

    def problem(self, line: int, cause: str) -> ValueError:
        return ValueError(f"{self.path}, line {line}: {cause}")

    def _mark(self, line: int, column: str, text: str, found: str, whole: bool) -> str:
        if whole and not text.endswith("000"):
            return "," if found == "." else "."
        if len(self._marks) == 1:
            return next(iter(self._marks))
        if not self._marks and (self.delimiter == "," or (found == "." and self.delimiter != ";")):
            return "."
        raise self.problem(
            line,
            f"{column} is {text}, which is ambiguous: write {text.replace(found, '')}, or"
            f" {text.replace(found, '.')}0 if the mark is a decimal one",
        )


def find_sheet(text: str, path: object, is_header: Callable[[set[str]], bool]) -> Sheet | None:
    """The table under the first line that `is_header` accepts."""
    lines = re.findall(r"[^\r\n]*(?:\r*\n|\r)|[^\r\n]+", text)
    for index, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            if delimiter not in line:
                continue
            try:
                cells = next(
                    csv.reader([line.strip("\r\n")], delimiter=delimiter, skipinitialspace=True)
                )
            except csv.Error:
                continue
            columns = [_name(cell) for cell in cells]
            if is_header(set(columns)):
                sheet = Sheet(path, lines[:index], columns, delimiter, lines[index + 1 :])
                if len(set(columns) - {""}) < len(columns) - columns.count(""):
                    twice = next(name for name in columns if name and columns.count(name) > 1)
                    raise sheet.problem(index + 1, f"the column {twice} appears twice")
                return sheet
    return None


def _name(heading: str) -> str:
    return "_".join(heading.lower().lstrip("#").replace("-", " ").split())


def _tidy(cell: str) -> str:
    return _SPACES.sub("", cell.strip("'=\"%").strip().replace("\u2212", "-"))
