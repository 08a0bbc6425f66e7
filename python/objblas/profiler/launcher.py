"""Running under an MPI launcher, which expects each rank to start MPI once."""

import fcntl
import os
import select
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_RANK = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PALS_RANKID")
_NODE_RANKS = ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE", "PALS_LOCAL_SIZE")
_GOODBYE = b"cmd=finalize"


def rank() -> int | None:
    # A batch script has SLURM_PROCID too, but only a step has a number of tasks.
    in_step = ("SLURM_PROCID",) if int(os.environ.get("SLURM_STEP_NUM_TASKS") or 1) > 1 else ()
    return _first_number((*_RANK, *in_step))


def ranks_on_node() -> int:
    return _first_number((*_NODE_RANKS, "SLURM_NTASKS_PER_NODE")) or 1


def can_be_relayed() -> bool:
    """Slurm's PMI-2 has such a connection too, but another goodbye."""
    return "PMI_FD" in os.environ and "MPI_LOCALNRANKS" in os.environ


def _first_number(names: tuple[str, ...]) -> int | None:
    return next((int(text) for name in names if (text := os.getenv(name, "")).isdecimal()), None)


class Connection:
    """MPICH's launcher and its kin hang up when a program finalises MPI. So each run talks to
    the launcher through us, and only the last goodbye is passed on."""

    def __init__(self) -> None:
        self._launcher = _first_number(("PMI_FD",)) if can_be_relayed() else None
        self._said_goodbye = False

    @contextmanager
    def for_one_run(self) -> Iterator[dict[str, str]]:
        """Yields what to add to the program's environment."""
        if self._launcher is None:
            yield {}
            return
        ours, theirs = socket.socketpair()
        theirs.set_inheritable(True)
        relay = threading.Thread(target=self._relay, args=(ours, self._launcher), daemon=True)
        relay.start()
        with ours, theirs:
            try:
                yield {"PMI_FD": str(theirs.fileno())}
            finally:
                theirs.shutdown(socket.SHUT_RDWR)
                relay.join()

    def close(self) -> None:
        if self._launcher is not None and self._said_goodbye:
            with suppress(OSError):
                os.write(self._launcher, _GOODBYE + b"\n")
                if select.select([self._launcher], [], [], 10)[0]:
                    os.read(self._launcher, 2**10)

    def _relay(self, program: socket.socket, launcher: int) -> None:
        with suppress(OSError):
            while True:
                from_program = (
                    program.fileno() in select.select([program.fileno(), launcher], [], [])[0]
                )
                data = program.recv(2**16) if from_program else os.read(launcher, 2**16)
                if not data:
                    return
                if not from_program:
                    program.sendall(data)
                elif data.startswith(_GOODBYE):
                    self._said_goodbye = True
                    program.sendall(_GOODBYE + b"_ack rc=0\n")
                else:
                    os.write(launcher, data)


@contextmanager
def taking_turns(folder: Path) -> Iterator[None]:
    """One of this node's ranks at a time, where locks can be had. All leave together."""
    with ExitStack() as stack:
        files = []
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            for name, kind in (("waiting", fcntl.LOCK_SH), ("turn", fcntl.LOCK_EX)):
                files.append(
                    stack.enter_context((folder / f".{socket.gethostname()}-{name}").open("a+"))
                )
                fcntl.flock(files[-1], kind)
        yield
        with suppress(OSError, IndexError):
            fcntl.flock(files[1], fcntl.LOCK_UN)
            fcntl.flock(files[0], fcntl.LOCK_UN)
            fcntl.flock(files[0], fcntl.LOCK_EX)
