"""The `objblas tune` command that would test a profile's remedies."""

import re
from collections.abc import Iterable
from pathlib import PurePath

from ...results.findings import Finding
from ...results.profile import GuessedBuild, TuneCommand
from ..recording.contents import Recording
from .remedies import REMEDIES

_COMPILERS = {"GNU Fortran": "gfortran", "GNU C++": "g++", "GNU C": "gcc"}
_KEPT_FLAGS = re.compile(r"-(O\w*|g|fopenmp|ffast-math|std=.*|march=(?!x86-64$).*)")
_SOURCE = re.compile(r"\.(c|cc|cpp|cxx|f|f\d\d)$", re.IGNORECASE)


def tune_command(findings: Iterable[Finding], recording: Recording) -> TuneCommand | None:
    remedies = [x.remedy for x in findings if x.remedy]
    tries_flags = any(remedy.flags for remedy in remedies)
    # numba reads none of OpenMP's settings, but its arrays come from malloc.
    settings = (x for x in remedies if x.environment or not x.is_for_numba)
    tries_settings = any(REMEDIES[remedy.name].is_a_setting for remedy in settings)
    if not recording.program or not (tries_flags or tries_settings):
        return None
    launcher = recording.launcher
    return TuneCommand(
        recording.program,
        recording.has_arguments,
        tries_flags,
        changes_rounding=any(remedy.changes_rounding for remedy in remedies),
        build=_guessed_build(recording, PurePath(recording.program)) if tries_flags else None,
        launcher=(launcher.name, "-n", str(launcher.ranks)) if launcher else (),
    )


def _guessed_build(recording: Recording, typed: PurePath) -> GuessedBuild | None:
    """Only where all the program's code that was seen is from one file, which GCC compiled."""
    own = [x for x in recording.functions if recording.files[x.file].is_program and x.producer]
    sources = {line.file for each in own for line in each.lines if _SOURCE.search(line.file)}
    if recording.launcher:  # its compiler was a wrapper, which the debug information does not name
        return None
    if len(sources) != 1 or not any(each.symbol in ("main", "MAIN__") for each in own):
        return None
    producer = own[0].producer or ""
    program = recording.files[own[0].file]
    compilers = [name for start, name in _COMPILERS.items() if producer.startswith(start)]
    if not compilers or program.name != typed.name:  # a wrapper may have started it
        return None
    source = PurePath(sources.pop())
    if str(source) not in recording.sources:  # it is not where the debug information says
        return None
    if source.parent == PurePath(program.path).parent:
        source = typed.parent / source.name
    flags = [word for word in producer.split() if _KEPT_FLAGS.fullmatch(word)]
    libraries = ["-lm"] if compilers[0] == "gcc" else []
    return GuessedBuild([compilers[0], *flags], [str(source), "-o", str(typed), *libraries])
