"""A launcher starts this in place of each rank's program. It runs the program with the sampler or a
counter loaded, and reports how that ended. job_runner.py is the other side.

Thousands may start at once from one file system, so it imports only a little of the standard
library, and nothing of objblas.
"""

from __future__ import annotations

import binascii
import json
import os
import resource
import signal
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# A launcher signals all of a rank's processes, so the program gets these without our help.
_LEFT_TO_THE_PROGRAM = (
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGALRM),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU, signal.SIGABRT),
)
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_CANNOT_START = 127


def host_identity() -> str:
    """Containers on one machine share its boot, and clones of one image may share its name."""
    with open("/proc/sys/kernel/random/boot_id", encoding="ascii") as boot:
        return f"{os.uname().nodename} {boot.read().strip()}"


def cpu_model() -> str:
    with open("/proc/cpuinfo", encoding="ascii", errors="replace") as lines:
        return next((line for line in lines if line.startswith(("model name", "CPU part"))), "")


class Rank:
    def __init__(self, orders: dict[str, Any]) -> None:
        self._orders = orders
        self._number = _first_number(orders["rank_variables"])
        self._is_local = host_identity() == orders["host"] and os.path.isdir(orders["folder"])
        self._folder = orders["folder"] if self._is_local else self._folder_with_inputs()
        self._name = f"{self._number}-{os.getpid()}"
        self._own_folder = f"{self._folder}/{orders['ranks_folder']}/{self._name}"
        os.makedirs(self._own_folder)

    def run(self, command: list[str]) -> int:
        """Returns the program's status, which is negative for a signal."""
        environment = self._environment()
        stop_watching = self._start_watching(environment)
        report: dict[str, Any] = {
            "number": self._number,
            "job_size": _first_number(self._orders["size_variables"]),
            "host": os.uname().nodename,
            "is_local": self._is_local,
            "cpu": cpu_model(),
            "clock_offset": time.time() - time.monotonic(),
            "started": time.monotonic(),
        }
        self._write(report)  # in case the launcher kills us
        words = [*map(self._moved, self._orders["prefix"]), _as_found(command[0]), *command[1:]]
        process = os.posix_spawnp(
            words[0], words, environment, setsigmask=(), setsigdef=_IGNORED_BY_PYTHON
        )
        _, status, usage = os.wait4(process, 0)
        report["seconds"] = time.monotonic() - report["started"]
        report["cpu_seconds"] = usage.ru_utime + usage.ru_stime
        report["system_seconds"] = usage.ru_stime
        report["page_faults"] = usage.ru_minflt
        stop_watching()
        self._write(report)
        return os.waitstatus_to_exitcode(status)

    def hand_over(self) -> None:
        """On another host, it copies what it wrote to the folder that the hosts share."""
        if self._is_local:
            return
        import shutil

        def unchanged(folder: str, names: list[str]) -> list[str]:
            paths = {name: os.path.join(folder, name) for name in names}
            return [x for x, path in paths.items() if not os.stat(path).st_mtime]

        exchange = self._orders["exchange"]
        try:
            os.stat(os.path.dirname(exchange))  # so that no folder is made on the way to it
            os.makedirs(exchange, 0o700, exist_ok=True)
            target = f"{exchange}/out/{self._name}"
            shutil.copytree(self._folder, target, ignore=unchanged)
        except OSError as error:
            print(f"objblas: rank {self._number} has no results: {error}", file=sys.stderr)
        finally:
            shutil.rmtree(self._hosts_folder(), ignore_errors=True)
            shutil.rmtree(self._folder, ignore_errors=True)

    def _folder_with_inputs(self) -> str:
        """Their times are set to 0, which shows later which ones have changed."""
        import shutil
        import tempfile

        def copy(source: str, target: str) -> None:
            os.utime(shutil.copyfile(source, target), (0, 0))

        folder = tempfile.mkdtemp(prefix="objblas-")
        os.mkdir(f"{folder}/python")
        inputs = f"{self._orders['exchange']}/in"
        if os.path.isdir(inputs):
            shutil.copytree(inputs, folder, copy_function=copy, dirs_exist_ok=True)
        return folder

    def _moved(self, setting: str) -> str:
        return setting.replace(self._orders["folder"], self._folder)

    def _environment(self) -> dict[str, str]:
        orders = self._orders
        environment = dict(os.environ)
        environment |= {name: self._moved(value) for name, value in orders["environment"].items()}
        if orders["libraries"]:
            preloaded = [*environment.get("LD_PRELOAD", "").split(), *orders["libraries"]]
            environment["LD_PRELOAD"] = " ".join(preloaded)
        if self._number != orders["tracing_rank"]:
            environment["OBJBLAS_NO_TRACING"] = "1"
        environment["OBJBLAS_SHARED_L3"] = self._folder
        if not self._is_local:
            environment["OBJBLAS_OTHER_HOST"] = "1"
            environment["OBJBLAS_SHARED_L3"] = self._hosts_folder()
            environment.pop("OBJBLAS_FILES", None)
        return environment

    def _hosts_folder(self) -> str:
        """For what the ranks of another host share. Anyone can make a name there, so one that is
        not ours is not used."""
        path = f"{os.path.dirname(self._folder)}/{os.path.basename(self._orders['folder'])}-host"
        try:
            os.makedirs(path, 0o700, exist_ok=True)
            return path if os.lstat(path).st_uid == os.getuid() else self._folder
        except OSError:
            return self._folder

    def _start_watching(self, environment: dict[str, str]) -> Callable[[], None]:
        """Gives a sampled rank a file of its own, and looks at its sleeping threads."""
        if not self._orders["samples"]:
            return lambda: None
        import ctypes
        import threading

        header, size, sleepers = self._orders["samples"]
        environment["OBJBLAS_SAMPLES"] = f"{self._own_folder}/samples"
        with open(environment["OBJBLAS_SAMPLES"], "wb") as file:
            file.write(bytes.fromhex(header).ljust(size, b"\0"))
        library = ctypes.CDLL(sleepers)
        library.objblas_open_samples.restype = ctypes.c_void_p
        path = ctypes.create_string_buffer(os.fsencode(environment["OBJBLAS_SAMPLES"]))
        ending, ender = os.pipe()
        arguments = path, ctypes.c_void_p(library.objblas_open_samples(path)), ending
        watcher = threading.Thread(target=library.objblas_watch_sleepers, args=arguments)
        watcher.daemon = True
        watcher.start()

        def stop() -> None:
            os.write(ender, b".")
            watcher.join()

        return stop

    def _write(self, report: dict[str, Any]) -> None:
        with open(f"{self._own_folder}/report.new", "w", encoding="ascii") as file:
            json.dump(report, file)
        os.replace(file.name, f"{self._own_folder}/report")


def _first_number(variables: list[str]) -> int:
    values = (os.getenv(name, "") for name in variables)
    return next((int(value) for value in values if value.isdecimal()), 0)


def _as_found(name: str) -> str:
    """Unlike a shell, a launcher looks in the working folder too."""
    is_on_path = any(os.access(f"{folder}/{name}", os.X_OK) for folder in os.get_exec_path())
    return name if "/" in name or is_on_path else f"./{name}"


def _end_as(status: int) -> None:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # or ours would replace the program's
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, set(_LEFT_TO_THE_PROGRAM) - {-status})
        os.kill(os.getpid(), -status)
    os._exit(status)


def main() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, _LEFT_TO_THE_PROGRAM)
    orders, *command = sys.argv[1:]
    rank = Rank(json.loads(binascii.a2b_base64(orders)))
    try:
        status = rank.run(command)
    except OSError as error:
        print(f"objblas: {command[0]} could not start: {error}", file=sys.stderr)
        status = _CANNOT_START
    rank.hand_over()
    _end_as(status)


if __name__ == "__main__":
    main()
