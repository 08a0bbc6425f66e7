"""`objblas.profile`: the command as a function, with a result that a notebook shows as the page."""

import html
import os
import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext

from .base.names import choose
from .base.notices import warn
from .base.quantities import whole
from .kernels.request import thread_count
from .measure.session import Session
from .measure.thread_pools import limited
from .profiler.diagnose.profile import TOP, profile_of
from .profiler.record.command import COUNTERS, record_command
from .profiler.record.counted_run import CountingError
from .profiler.record.function import record_function
from .profiler.record.pipeline import Recorded
from .profiler.record.python.notes import check_package_names
from .report.pages.profile import profile_page
from .report.text.profile import profile_text
from .results.profile import ProgramProfile


class Profile:
    """`rows` has the native functions, `loops` their loops, `python` the user's Python functions
    and `python_lines` their lines. `modules` and `operators` are PyTorch's. `print` shows the
    tables, and a notebook the page."""

    def __init__(self, found: ProgramProfile, top: int) -> None:
        self._found = found
        self._top = top
        self.rows = found.rows
        self.loops = found.loops(top)
        self.python = found.python_rows(top)
        self.python_lines = found.line_rows(top)
        self.modules = [each.row for each in found.modules]
        self.operators = [each.row for each in found.operators]

    def page(self) -> str:
        """As one HTML document."""
        return profile_page(self._found)

    def __repr__(self) -> str:
        return profile_text(self._found, self._top)

    def _repr_html_(self) -> str:
        # A frame keeps its style apart from the notebook's. Without the base, a link would load
        # the notebook itself into the frame.
        page = self.page().replace("<head>", '<head><base href="about:srcdoc">', 1)
        style = "width:100%;height:52rem;border:0;background:white"
        return f'<iframe title="Profile" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


def profile(
    fn_or_command: Callable[[], object] | str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    threads: int | None = None,
    top: int = TOP,
    mine: str | Sequence[str] = (),
    counter: str = "auto",
    in_place: bool = False,
    refresh: bool = False,
) -> Profile:
    """Profile a function that takes no arguments, or a command.

    A command is a list of words, or a string that is split as a shell would; no shell runs it. It
    runs twice, the second time on private files unless `in_place`. A function is called many
    times, and its figures are those of one call. `mine` names installed packages whose functions
    get rows, as the user's own do.
    """
    top = whole("top", top)
    counter = choose("counter", counter, COUNTERS)
    threads = None if threads is None else thread_count(threads)
    mine = [mine] if isinstance(mine, str) else list(mine)
    check_package_names(mine)
    if callable(fn_or_command):
        return _profile_from(_record_function(fn_or_command, threads, mine, counter, refresh), top)
    recorded = record_command(
        _words_of(fn_or_command),
        threads=threads,
        top=top,
        mine=mine,
        counter=counter,
        in_place=in_place,
        refresh=refresh,
    )
    return _profile_from(recorded, top)


def profile_after_one_call(fn: Callable[[], object]) -> Profile:
    """This process sees that one call alone."""
    session = Session(False)
    seconds = _seconds_of(fn)
    recorded = record_function(fn, seconds, session.host.allowed_threads, True, session)
    return _profile_from(recorded, TOP)


def _profile_from(recorded: Recorded, top: int) -> Profile:
    if isinstance(recorded.failure, CountingError):
        warn(f"there are times but no counts: {recorded.failure}")
    elif recorded.failure:
        raise recorded.failure
    return Profile(profile_of(recorded.recording, top), top)


def _record_function(
    fn: Callable[[], object], threads: int | None, mine: list[str], counter: str, refresh: bool
) -> Recorded:
    if counter == "valgrind":
        raise ValueError("Valgrind cannot join a running process; profile a command instead")
    fn()  # a pool that it loads on first use must be there to be limited
    session = Session(refresh)
    with limited(threads) if threads else nullcontext():
        cpus = threads or session.host.allowed_threads
        return record_function(fn, _seconds_of(fn), cpus, counter != "none", session, mine)


def _seconds_of(fn: Callable[[], object]) -> float:
    start = time.perf_counter()
    fn()
    return time.perf_counter() - start


def _words_of(command: object) -> list[str]:
    if isinstance(command, os.PathLike):
        command = [os.path.join(os.curdir, command)]  # noqa: PTH118 - Path would drop the ./
    words = shlex.split(command) if isinstance(command, str) else command
    if not isinstance(words, (list, tuple)):
        raise TypeError(
            f"give a function or a command, not {type(command).__name__}; pass `lambda: f(x)`"
        )
    if not words:
        raise ValueError("the command is empty")
    return [os.fspath(word) if isinstance(word, os.PathLike) else str(word) for word in words]
