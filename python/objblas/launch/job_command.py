"""A launcher's command line, and where in it the ranks' programs start."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_LAUNCHER = re.compile(r"(mpiexec|mpirun|orterun|prterun)([._-][\w.-]+)?|srun")
# Options whose value is a word of its own. One that is missing here is still understood, unless its
# value happens to be the name of a program.
_MPIEXEC_OPTIONS = (
    "n np c N H x f ppn npernode npersocket host hosts hostfile machinefile rankfile rf wd wdir"
    " path prefix map-by rank-by bind-to membind cpu-set cpu-list pe-list tune am timeout iface"
    " soft arch launcher launcher-exec bootstrap bootstrap-exec rmk demux envlist genvlist"
    " nameserver stdin output output-filename outfile-pattern errfile-pattern prepend-pattern"
    " launch-agent display report-pid report-uri tmpdir preload-files perhost depth d cpu-bind"
    " runtime-options"
)
_SRUN_OPTIONS = (
    "F accel-bind bcast-exclude gid power uid"
    " A b B c C d D e G i J L m M n N o p q r S t T w W x account acctg-freq bb bbf begin chdir"
    " cluster-constraint clusters comment constraint container core-spec cores-per-socket cpu-bind"
    " cpu-freq cpus-per-gpu cpus-per-task deadline delay-boot dependency distribution epilog error"
    " exclude export extra extra-node-info gpu-bind gpu-freq gpus gpus-per-node gpus-per-socket"
    " gpus-per-task gres gres-flags het-group hint input job-name jobid licenses mail-type"
    " mail-user mcs-label mem mem-bind mem-per-cpu mem-per-gpu mincpus mpi msg-timeout network"
    " nodefile nodelist nodes ntasks ntasks-per-core ntasks-per-gpu ntasks-per-node"
    " ntasks-per-socket open-mode output partition prefer priority profile prolog qos relative"
    " reservation signal slurmd-debug sockets-per-node switches task-epilog task-prolog"
    " thread-spec threads threads-per-core time time-min tmp tres-bind tres-per-task wait wckey"
)
_WITH_TWO_VALUES = re.compile(r"g?env|g?(o|prte|pmix)?mca")
_WORKING_FOLDER = ("wd", "wdir", "chdir", "D")
_PROGRAMS_IN_A_FILE = ("app", "configfile", "multi-prog")


class JobCommand(NamedTuple):
    words: Sequence[str]
    starts: Sequence[int]  # of each program. Several are separated by a colon
    working_folder: str

    @property
    def is_slurms(self) -> bool:
        return Path(self.words[0]).name == "srun"

    @property
    def program(self) -> list[str]:
        """The first one's words. Its name is as it can be found from here."""
        name, *arguments = self.words[self.starts[0] :]
        if ":" in arguments:
            arguments = arguments[: arguments.index(":")]
        return [_as_found(name, self.working_folder), *arguments]

    def with_prefix(self, prefix: Sequence[str]) -> list[str]:
        """With those words before each program."""
        words = list(self.words)
        for start in reversed(self.starts):
            words[start:start] = prefix
        return words


def job_command(words: Sequence[str]) -> JobCommand | None:
    """None if its first word is no launcher."""
    launcher = Path(words[0]).name
    if not _LAUNCHER.fullmatch(launcher):
        return None
    with_a_value = (_SRUN_OPTIONS if launcher == "srun" else _MPIEXEC_OPTIONS).split()
    starts: list[int] = []
    folder = ""
    position = 1
    may_be_a_value = False  # of an option that is not known
    while position < len(words):
        word = words[position]
        option, equals, value = word.lstrip("-").partition("=")
        if not word.startswith("-"):
            if not may_be_a_value or _is_a_program(word, folder):
                starts.append(position)
                position = [*words, ":"].index(":", position)
            may_be_a_value = False
        elif option in _PROGRAMS_IN_A_FILE:
            raise ValueError(f"give the programs on {launcher}'s command line, not with {word}")
        else:
            following = words[position + 1] if position + 1 < len(words) else ""
            if option in _WORKING_FOLDER and not starts:
                folder = value or following
            values = _values_of(option, following, with_a_value) if not equals else 0
            may_be_a_value = not (equals or values) and word != "--"
            position += values
        position += 1
    if not starts:
        raise ValueError(f"there is no program after {launcher}'s options")
    return JobCommand(words, starts, folder)


def _values_of(option: str, following: str, with_a_value: Sequence[str]) -> int:
    if _WITH_TWO_VALUES.fullmatch(option):
        return 1 if "=" in following else 2
    return int(option in with_a_value)


def _is_a_program(word: str, folder: str) -> bool:
    """A path with nothing there yet may be that of a program still to be built."""
    path = _as_found(word, folder)
    return bool(shutil.which(path)) or ("/" in word and not Path(path).exists())


def _as_found(name: str, folder: str) -> str:
    """Unlike a shell, a launcher looks in the working folder too."""
    if name.startswith("/") or ("/" not in name and shutil.which(name)):
        return name
    if folder:
        return str(Path(folder, name).absolute())
    return name if "/" in name or not Path(name).exists() else f"./{name}"
