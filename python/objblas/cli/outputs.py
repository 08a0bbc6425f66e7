"""The files that a command writes: checked before it works, and announced after."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from ..report.style import check_plot_path
from ..results import own_json
from ..results.files import check_writable, is_stream, move_aside, replace_file
from ..results.row import Row
from ..results.saving import entry_of, save
from .console import tell


def add_output(parser: argparse.ArgumentParser, what: str, default: str | None = None) -> None:
    shown = f" (default {default})" if default else ""
    parser.add_argument("--output", metavar="FILE", type=Path, default=default, help=what + shown)
    parser.add_argument("--overwrite", action="store_true", help="replace that file")


def check_outputs(options: argparse.Namespace, inputs: Sequence[str] = ()) -> None:
    if options.plot:
        check_plot_path(options.plot)
    paths = [Path(vars(options)[name]) for name in ("output", "plot") if vars(options).get(name)]
    taken = [Path(name).resolve() for name in inputs]
    for path in paths:
        if path.resolve() in taken:
            raise ValueError(f"{path} is named twice; choose another file to write")
        taken.append(path.resolve())
        check_writable(path, replaced=path.suffix != ".csv" or options.overwrite)


class RowWriter:
    """Saves rows as they finish. With --overwrite, the old file goes only once there are some."""

    def __init__(
        self, options: argparse.Namespace, saver: Callable[..., Path | None] = save
    ) -> None:
        self._path, self._overwrite, self._saver = options.output, options.overwrite, saver
        self._options = options
        self.rows: list[Row] = []

    def add(self, rows: Sequence[Row]) -> None:
        if self._path and rows:
            moved = self._saver(rows, self._path, overwrite=self._overwrite and not self.rows)
            if moved:
                tell(f"{self._path} had another layout, and was moved to {moved}")
        self.rows += rows

    def close(self, **more: object) -> None:
        """`more` are further keys for the JSON."""
        if self._options.json:
            print_rows(self.rows, **more)
        if self._path and self.rows:
            tell(f"Saved to {self._path}")

    def plot(self) -> None:
        if self._options.plot:
            from ..report.roofline import plot

            plot(self.rows, self._options.plot)


def print_rows(rows: Sequence[Row], **more: object) -> None:
    sys.stdout.writelines(map(bytes.decode, own_json.document(map(entry_of, rows), more)))


def write_document(path: Path, text: str, overwrite: bool) -> None:
    if path.exists() and not overwrite and not is_stream(path) and path.stat().st_size:
        tell(f"{path} was there already, and was moved to {move_aside(path)}")
    replace_file(path, text.encode(errors="backslashreplace"))
    tell(f"Saved to {path}")
