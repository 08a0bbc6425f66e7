"""`%%objblas`, which profiles a notebook's cell."""

from types import FunctionType
from typing import Any

from .profiles import Profile, profile_after_one_call


def add_cell_magic(shell: Any) -> None:
    def objblas(line: str, cell: str) -> Profile:
        """Run the cell, and show its profile. It is repeated only in forked processes."""
        if line.strip():
            raise ValueError("%%objblas takes no options; objblas.profile(fn) has them")
        source = "\n" + shell.transform_cell(cell)  # the magic itself is on line 1
        number = len(shell.history_manager.input_hist_raw) - 1
        code = compile(source, shell.compile.cache(source, number), "exec")
        run = FunctionType(code.replace(co_name="cell", co_qualname="cell"), shell.user_ns)
        return profile_after_one_call(run)

    shell.register_magic_function(objblas, "cell")
