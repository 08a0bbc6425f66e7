"""Puts the work of a pool's processes under the lines that sent it."""

from __future__ import annotations

import operator
import sys

from .code_table import SENT_LINES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .code_table import CodeTable
    from .imports import ImportWatcher

TASK_EVENT = "objblas.task"
# By module, a class and those of its methods whose first argument is a function to send.
_POOLS = {
    "multiprocessing.pool": ("Pool", "apply_async", "_map_async", "imap", "imap_unordered"),
    "concurrent.futures.process": ("ProcessPoolExecutor", "submit"),
    "joblib.externals.loky.process_executor": ("ProcessPoolExecutor", "submit"),
    "loky.process_executor": ("ProcessPoolExecutor", "submit"),
}
_WORKERS_LOOPS = ("worker", "_process_worker")


class _CallWhenUnpickled:
    def __init__(self, function: Any, *arguments: object) -> None:
        self._call = function, arguments

    def __reduce__(self) -> Any:
        return self._call


class PoolWatcher:
    def __init__(self, table: CodeTable, imports: ImportWatcher) -> None:
        self._table = table
        for name in _POOLS:
            imports.after_import(name, self._follow)

    def receive(self, lines: list[int]) -> None:
        """In a worker, while it unpickles a task."""
        frame: Any = sys._getframe()
        while frame and not _is_workers_loop(frame):
            frame = frame.f_back
        if frame:
            self._table.add(frame.f_code, SENT_LINES, lines)

    def _follow(self, module: Any) -> None:
        name, *methods = _POOLS[module.__name__]
        pool = getattr(module, name, None)
        for method in filter(lambda each: hasattr(pool, each), methods):
            setattr(pool, method, self._sending(getattr(pool, method), module))

    def _sending(self, method: Any, module: Any) -> Any:
        from functools import wraps

        @wraps(method)
        def send(pool: object, /, *arguments: object, **options: object) -> Any:
            if not isinstance(pool, getattr(module, "ThreadPool", ())):
                if arguments:
                    arguments = (self._marked(arguments[0]), *arguments[1:])
                elif "func" in options:
                    options["func"] = self._marked(options["func"])
            return method(pool, *arguments, **options)

        return send

    def _marked(self, function: object) -> object:
        """It unpickles as the function itself, so a worker needs nothing of ours to run it."""
        import threading

        lines = self._table.lines_under(sys._getframe())
        if not lines:  # joblib sends most tasks from a thread of its own
            main = sys._current_frames().get(threading.main_thread().ident or 0)
            lines = self._table.lines_under(main)
        mark = _CallWhenUnpickled(sys.audit, TASK_EVENT, lines)
        return _CallWhenUnpickled(operator.getitem, (mark, function), 1)


def _is_workers_loop(frame: Any) -> bool:
    return frame.f_code.co_name in _WORKERS_LOOPS and frame.f_globals.get("__name__") in _POOLS
