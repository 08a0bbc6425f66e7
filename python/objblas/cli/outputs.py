"""The files that a command writes: checked before it works, and announced after."""

import argparse
import gzip
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ..base.documents import has_packed_name
from ..report.charts.plotting import CHARTS, plot
from ..report.charts.style import PLOT_FORMATS, check_plot_path
from ..report.pages.rendering import is_our_page
from ..results.files.cells import checked_values
from ..results.files.json_rows import json_document
from ..results.files.saving import refuse_newer, refuse_packed, save
from ..results.files.writing import check_writable, is_stream, move_aside, replace_file
from ..results.row import Row
from .console import DONE, report_failure, tell
from .options import Group


def add_chart_kind(group: Group) -> None:
    group.add_argument(
        "--chart", choices=CHARTS, default="auto", help="draw only this kind of chart"
    )


def check_outputs(
    options: argparse.Namespace, inputs: Sequence[str] = (), rows: bool = True
) -> None:
    """`rows` says that --output is a file to append rows to."""
    if vars(options).get("page"):
        _check_page_name(options.page)
    if vars(options).get("plot"):
        check_plot_path(options.plot)
    paths = [
        Path(vars(options)[name])
        for name in ("output", "page", "plot", "record", "stacks")
        if vars(options).get(name)
    ]
    taken = [Path(name).resolve() for name in inputs]
    for path in paths:
        if path.resolve() in taken:
            raise ValueError(f"{path} is named twice; choose another file to write")
        taken.append(path.resolve())
        check_writable(path, replaced=path.suffix != ".csv" or options.overwrite)
    if rows and vars(options).get("output"):
        refuse_packed(options.output)
        if not options.overwrite:
            refuse_newer(options.output)


def _check_page_name(page: Path) -> None:
    kind = page.suffix.lower()[1:]
    if kind in ("csv", "json", *PLOT_FORMATS):
        hint = "; a picture goes to --plot" if kind in PLOT_FORMATS else ""
        raise ValueError(f"the page is HTML, so {page} is no name for it{hint}")


class RowWriter:
    """Saves rows as they finish. With --overwrite, the old file goes only once there are some."""

    def __init__(
        self, options: argparse.Namespace, saver: Callable[..., Path | None] = save
    ) -> None:
        self._options, self._path, self._saver = options, options.output, saver
        self._spare: Path | None = None  # where rows go once a save has failed
        self._saved = False
        self._failure: Exception | None = None
        self.rows: list[Row] = []

    def add(self, rows: Sequence[Row]) -> None:
        self.rows += rows
        if not (self._path and rows):
            return
        if not self._failure:
            try:
                overwrite = self._options.overwrite and not self._saved
                if moved := self._saver(rows, self._path, overwrite=overwrite):
                    tell(f"{self._path} had another layout; the file as it was is moved to {moved}")
                self._saved = True
                return
            except (OSError, ValueError) as error:
                self._failure = error
        self._rescue(rows)

    def _rescue(self, rows: Sequence[Row]) -> None:
        try:
            spare = self._spare or _spare_file(self._path)
            save(rows, spare)
            if not self._spare:
                tell(f"Could not save to {self._path}; rows go to {spare} instead")
            self._spare = spare
        except (OSError, ValueError):
            tell(f"Could not save to {self._path}, nor anywhere else. The rows are:")
            sys.stderr.writelines(map(bytes.decode, json_document(map(Row.as_dict, rows))))

    def close(self, **more: object) -> int:
        """Returns the exit status. `more` are further keys for the JSON."""
        if self._options.json:
            print_rows(self.rows, **more)
        if self._saved and not self._failure:
            tell(f"Saved to {self._path}")
        return report_failure(self._failure) if self._failure else DONE

    def plot(self) -> None:
        if self._options.plot:
            plot(self.rows, self._options.plot, chart=vars(self._options).get("chart", "auto"))
            tell(f"Saved to {self._options.plot}")


def print_rows(rows: Sequence[Row], **more: object) -> None:
    sys.stdout.writelines(map(bytes.decode, json_document(map(checked_values, rows), more)))


def write_page(options: argparse.Namespace, page: str) -> None:
    """An earlier page of ours is replaced, since its rows can make it again."""
    write_document(options.page, page, options.overwrite or is_our_page(options.page))


def write_document(path: Path, text: str, overwrite: bool) -> None:
    data = text.encode(errors="backslashreplace")
    if has_packed_name(path):
        data = gzip.compress(data)
    try:
        if path.exists() and not overwrite and not is_stream(path) and path.stat().st_size:
            tell(f"{path} was there already, and was moved to {move_aside(path)}")
        replace_file(path, data)
    except OSError:
        with suppress(OSError):
            (spare := _spare_file(path)).write_bytes(data)
            tell(f"Could not save to {path}; it went to {spare} instead")
        raise
    tell(f"Saved to {path}")


def _spare_file(path: Path) -> Path:
    handle, name = tempfile.mkstemp(path.suffix, "objblas-unsaved-")
    os.close(handle)
    return Path(name)
