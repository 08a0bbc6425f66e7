"""Calls a notebook's cell by its number, and not by the file name that IPython makes up."""

import sys
from functools import cache

from ...recording.contents import Recording


def name_cells(recording: Recording) -> None:
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    if not shell:
        return

    @cache
    def renamed(file: str) -> str:
        cell = shell.compile.format_code_name(file)
        return str(cell[1]) if cell else file

    for line in recording.python_lines:
        line.function = line.function._replace(file=renamed(line.function.file))
    for function in recording.functions:  # numba's have lines in cells
        function.lines = [x._replace(file=renamed(x.file)) for x in function.lines]
        function.inlinings = [
            x._replace(call_file=renamed(x.call_file)) for x in function.inlinings
        ]
    recording.sources = {renamed(file): x for file, x in recording.sources.items()}
    recording.python_blocks = {renamed(file): x for file, x in recording.python_blocks.items()}
    recording.loop_statements = {renamed(file): x for file, x in recording.loop_statements.items()}
