"""The one runner of users' programs, builds and checks."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..base.notices import note
from ..host.contention import seconds_waited
from ..kernels.extension import unpinned
from .descriptors import InheritedDescriptors
from .exit_status import ExitStatus, error_in
from .files.protection import UnprotectedError
from .files.views import REAL_FILES, FileView
from .libraries import preloadable
from .processes import kill_all, wait_for_leftovers
from .program import find_program
from .scratch import scratch_folder
from .standard_input import ReplayedInput
from .terminal import has_ctrl_c_reached_children

_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_SECONDS_TO_WIND_UP = 10  # for an interrupted program, where nobody could press Ctrl-C again


@dataclass(frozen=True)
class Run:
    command: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict)  # added to ours
    files: FileView = REAL_FILES
    libraries: tuple[str, ...] = ()  # of ours, to preload
    streams: Mapping[int, Path] = field(default_factory=dict)  # files for 0, 1 and 2
    output_to_errors: bool = False  # its standard output goes to our standard error
    is_only_run: bool = False  # no later one needs its input
    writable: tuple[Path, ...] = ()  # real folders in which the kernel need not deny writes
    limit: float | None = None  # the seconds after which it is killed
    until: Callable[[], bool] | None = None  # it is killed as soon as this is true
    waiting: Callable[[float], object] | None = None  # called now and then with the seconds so far

    def plus(self, environment: Mapping[str, str], *libraries: str) -> "Run":
        environment = {**self.environment, **environment}
        return replace(self, environment=environment, libraries=(*self.libraries, *libraries))

    def error(self) -> str:
        """What it gave as the cause of its failure, if its output went to files."""
        return error_in(self.streams[2], self.streams[1])


class Runner:
    """Runs commands in turn, with one folder for what they leave and the same input for each."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._input = ReplayedInput(folder)
        self._inherited = InheritedDescriptors()
        self._mark = f"OBJBLAS_RUN={folder}\0"
        self.seconds_without_a_cpu = 0.0  # that the last run's main thread waited

    def hidden_streams(self, name: str = "run") -> dict[int, Path]:
        """Not /dev/null, since gfortran then refuses to open that as unit 6."""
        return {1: self.folder / f"{name}-output", 2: self.folder / f"{name}-errors"}

    def check_repeatable(self, command: Sequence[str]) -> None:
        """Raises UnprotectedError if the next run could not have the first one's input."""
        self._inherited.check_repeatable(command)
        if not self._input.is_whole:
            raise UnprotectedError(f"there is no room in {self.folder.parent} to keep its input")

    def run(self, run: Run) -> ExitStatus:
        """It lasts while any process that it left behind is still working. The program stays in
        our process group, so the terminal and Ctrl-Z reach it as usual.

        Raises UnprotectedError if a private run could not be kept private."""
        program = find_program(run.command[0], run.files)
        if run.files.is_private:
            self.check_repeatable(run.command)
            run.files.admit(program, run.command[0])
        with ExitStack() as stack:
            descriptors = self._descriptors(run, stack)
            ending = self._supervise(run, program, self._environment(run), descriptors)
        if run.files.is_private:
            run.files.finish()
        return ending

    def _descriptors(self, run: Run, stack: ExitStack) -> dict[int, int]:
        """Ours, by the numbers that the program gets them under."""
        found = {}
        if run.files.is_private:
            found = self._inherited.stand_ins(self.folder, stack)
        else:
            self._inherited.rewind()
        if run.output_to_errors:
            found[1] = 2
        for number, path in run.streams.items():
            found[number] = stack.enter_context(path.open("wb" if number else "rb")).fileno()
        if self._input.is_stream and 0 not in found and not run.is_only_run:
            found[0] = stack.enter_context(self._input.replayed())
        return found

    def _environment(self, run: Run) -> dict[str, str]:
        environment = {**os.environ, **run.environment, **run.files.environment()}
        environment["OBJBLAS_RUN"] = str(self.folder)
        libraries = [preloadable(x, self.folder) for x in (*run.libraries, *run.files.libraries)]
        if libraries:
            preloaded = [*environment.get("LD_PRELOAD", "").split(), *libraries]
            environment["LD_PRELOAD"] = " ".join(preloaded)
            # AddressSanitizer refuses to start behind another library, though ours call on to it.
            options = environment.get("ASAN_OPTIONS", "")
            environment["ASAN_OPTIONS"] = f"verify_asan_link_order=0:{options}".rstrip(":")
        return environment

    def _supervise(
        self, run: Run, program: Path, environment: dict[str, str], descriptors: dict[int, int]
    ) -> ExitStatus:
        has_ended = threading.Event()
        with unpinned(), ThreadPoolExecutor(1) as spawner:
            spawned = spawner.submit(_spawn, run, program, environment, descriptors)
            try:
                process, start = spawned.result()
                self._start_watching(run, process, has_ended)
                os.waitid(os.P_PID, process, os.WEXITED | os.WNOWAIT)
                end = time.monotonic()
                has_ended.set()
                self.seconds_without_a_cpu = seconds_waited(Path(f"/proc/{process}"))
                end = wait_for_leftovers(run.files.mark or self._mark) or end
            except BaseException:
                has_ended.set()
                if not spawned.exception():
                    self._stop(run, spawned.result()[0])
                raise
        _, status, usage = os.wait4(process, 0)
        return ExitStatus(
            status=os.waitstatus_to_exitcode(status),
            seconds=end - start,
            cpu_seconds=usage.ru_utime + usage.ru_stime,
            system_seconds=usage.ru_stime,
            started=start,
            page_faults=usage.ru_minflt,
        )

    def _start_watching(self, run: Run, process: int, has_ended: threading.Event) -> None:
        def kill_at_limit() -> None:
            if not has_ended.wait(run.limit):
                kill_all(run.files.mark or self._mark, process)

        def kill_when(is_done: Callable[[], bool]) -> None:
            while not has_ended.wait(0.02):
                if is_done():
                    kill_all(run.files.mark or self._mark, process)

        def remind(waiting: Callable[[float], object]) -> None:
            start = time.perf_counter()
            while not has_ended.wait(0.25):
                waiting(time.perf_counter() - start)

        if run.limit:
            threading.Thread(target=kill_at_limit, daemon=True).start()
        if run.until:
            threading.Thread(target=kill_when, args=(run.until,), daemon=True).start()
        if run.waiting:
            threading.Thread(target=remind, args=(run.waiting,), daemon=True).start()

    def _stop(self, run: Run, process: int) -> None:
        try:
            if not run.files.is_private:
                _let_wind_up(process)
        finally:
            kill_all(run.files.mark or self._mark, process)
            os.waitpid(process, 0)


def _spawn(
    run: Run, program: Path, environment: dict[str, str], descriptors: dict[int, int]
) -> tuple[int, float]:
    """In a thread of its own, since the kernel restricts a thread for good. Returns the process,
    and when it was started."""
    run.files.restrict_thread([Path(environment["OBJBLAS_RUN"]), *run.writable])
    actions = [(os.POSIX_SPAWN_DUP2, ours, number) for number, ours in descriptors.items()]
    start = time.monotonic()
    # A script sees the path that it was started by, so ./job stays ./job.
    is_as_typed = "/" in run.command[0] and program == Path(run.command[0])
    process = os.posix_spawn(
        run.command[0] if is_as_typed else program,
        list(run.command),
        environment,
        file_actions=actions,
        setsigdef=_IGNORED_BY_PYTHON,
    )
    return process, start


def _let_wind_up(process: int) -> None:
    """A program on the real files gets the interruption that it would have got alone, and the
    time to save its work. A second Ctrl-C ends the wait."""

    def ends_within(seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not os.waitid(os.P_PID, process, os.WEXITED | os.WNOWAIT | os.WNOHANG):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        return True

    if ends_within(0.5):
        return
    if has_ctrl_c_reached_children():
        note("Waiting for the program to end. Ctrl-C again kills it.")
        ends_within(math.inf)
    else:
        os.kill(process, signal.SIGINT)
        ends_within(_SECONDS_TO_WIND_UP)


@contextmanager
def running() -> Iterator[Runner]:
    with scratch_folder() as folder:
        yield Runner(folder)
