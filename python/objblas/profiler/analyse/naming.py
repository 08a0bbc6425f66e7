"""Which function of the source each recorded one belongs to, and what to call it."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from ..binary.functions import (
    INTERPRETER,
    MADE_AT_RUN_TIME,
    WAITING,
    Function,
    function_of,
    is_interpreter,
    only_waits,
)
from ..binary.source import UNNAMED_REGION
from ..record.recording import Place, Recording


def source_functions(recording: Recording) -> list[Function]:
    """One for each recorded function. Clones and OpenMP bodies get that of their origin."""
    called_as, found = _names_by_callers(recording), []
    for number, function in enumerate(recording.functions):
        file = recording.files[function.file]
        if not file.path:
            found.append(MADE_AT_RUN_TIME)
        elif recording.python_lines and is_interpreter(file.name):
            found.append(INTERPRETER)
        elif symbol := called_as.get(number) or function.symbol:
            if symbol.startswith(UNNAMED_REGION):
                symbol = function.source_name or symbol
            found.append(function_of(file.name, symbol, file.is_fortran))
        elif only_waits(file.name, None):
            found.append(WAITING)
        elif function.code:
            name = f"{file.name}+{function.start:#x}"
            found.append(Function(file.name, name, name))
        else:
            found.append(Function(file.name))
    return found


def _names_by_callers(recording: Recording) -> dict[int, str]:
    """libc's own name for a function is often hidden, or is one of several aliases."""
    samples, names = recording.samples, defaultdict[int, Counter[str]](Counter)
    for index, count in Counter(samples.place).items():
        place = samples.places[index]
        if name := called_name(recording, place):
            names[place.function][name] += count
    return {number: found.most_common(1)[0][0] for number, found in names.items()}


def called_name(recording: Recording, place: Place) -> str | None:
    """For a place in a system library, the function that the user's code called."""
    if place.calling_function is None or place.return_address is None:
        return None
    return recording.functions[place.calling_function].imports.get(place.return_address)


def shown_names(shown: Sequence[Function], recording: Recording) -> list[str]:
    """As the source spells them, with more where two would be alike."""
    main = next((x.source_name for x in recording.functions if x.symbol == "MAIN__"), None)
    names = [main or "main program" if f.name == "MAIN__" else f.name or f.home for f in shown]
    for longer in (lambda f: f.qualified or f.home, lambda f: f"{f.qualified} in {f.home}"):
        uses = Counter(names)
        names = [longer(f) if uses[name] > 1 else name for f, name in zip(shown, names)]
    return names
