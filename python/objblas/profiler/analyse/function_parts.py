"""Joins the timed run's functions with the counted run's."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from ..binary.functions import INTERPRETER, WAITING, Function
from ..record.python.notes import PYTHON_OVERHEADS
from ..record.recording import RecordedFunction, Recording
from .naming import shown_names, source_functions
from .parts import ProgramPart, line_at
from .timeline import Times, times_by_part
from .work import CountedWork

_OTHER_KERNELS = 0.1  # of a library's time, in functions that Valgrind never saw
_LEAST_INSTRUCTIONS = 10_000  # for each sample
_UNSAMPLED = 1e-3  # of all instructions, for a function with no sample to get a row
_UNCOUNTED = 0.05  # of a function's time, in pieces without counts, for it to have none


def function_times(recording: Recording, owners: Sequence[Function]) -> dict[Function, Times]:
    places = [owners[place.function] for place in recording.samples.places]
    return times_by_part(recording.samples, places, recording.timed.seconds)


def function_parts(recording: Recording) -> list[ProgramPart]:
    """The hottest first."""
    owners, heat = source_functions(recording), _heat(recording)
    libraries = _with_other_kernels(recording, owners, heat)
    owners = [Function(x.home) if x.home in libraries else x for x in owners]
    times, pieces, ran = function_times(recording, owners), defaultdict(list), Counter[Function]()
    for number, owner in enumerate(owners):
        pieces[owner].append(number)
        if owner != WAITING:
            ran[owner] += sum(each.times for each in recording.functions[number].executed)
    least = max(1, _UNSAMPLED * ran.total())
    order = {x: (times[x].share if x in times else 0, ran[x]) for x in pieces}
    callers = {
        owners[x.calling_function]
        for x in recording.samples.places
        if x.calling_function is not None
    }
    worth_a_row = (x for x in order if x in times or x in callers or ran[x] >= least)
    shown, parts = sorted(worth_a_row, key=order.__getitem__, reverse=True), []
    for owner, name in zip(shown, shown_names(shown, recording)):
        part = ProgramPart(
            name, _location(recording, pieces[owner]), times.get(owner), owner, pieces[owner]
        )
        if recording.counted and not part.is_waiting and owner.home not in PYTHON_OVERHEADS:
            _add_work(part, recording, {n: heat[n] for n in pieces[owner]}, owner.home in libraries)
        parts.append(part)
    return parts


def why_not_counted(recording: Recording, function: RecordedFunction) -> str:
    """For one that has no counts."""
    if function.code or function.why_not_counted:
        return function.why_not_counted or "it did not run the second time"
    return "its file cannot be read" if recording.files[function.file].path else "it is in no file"


def _heat(recording: Recording) -> Counter[int]:
    samples, found = recording.samples, Counter[int]()
    for place, count in Counter(samples.place).items():
        found[samples.places[place].function] += count
    return found


def _add_work(
    part: ProgramPart, recording: Recording, heat: Mapping[int, int], has_other_kernels: bool
) -> None:
    functions, files = recording.functions, recording.files
    has_stand_in = any(files[functions[n].file].stands_for and functions[n].executed for n in heat)
    work = CountedWork(as_timed=not (has_other_kernels or has_stand_in))
    missing = [n for n in heat if not functions[n].executed or functions[n].why_not_counted]
    if part.function == INTERPRETER and len(missing) < len(heat):
        from ..binary.x86 import has_arithmetic

        # With its lines traced, it does the same in other functions. The linker's stubs only jump.
        refused = (n for n in missing if functions[n].why_not_counted)
        missing = [n for n in refused if has_arithmetic(functions[n].code)]
    missed = sum(heat[n] for n in missing) if work.as_timed else 0
    if len(missing) == len(heat) or missed > _UNCOUNTED * sum(heat.values()):
        part.why_not_counted = why_not_counted(
            recording, functions[max(missing, key=heat.__getitem__)]
        )
        return
    for function in (functions[number] for number in heat):
        work.add(files[function.file].machine, function, function.executed)
    part.work = work


def _with_other_kernels(
    recording: Recording, owners: Sequence[Function], heat: Counter[int]
) -> set[str]:
    """A library that ran other kernels under Valgrind can be matched only as a whole."""
    if recording.counter != "valgrind" or not recording.counted:
        return set()
    unseen, whole, ran = Counter[str](), Counter[str](), Counter[str]()
    for function, owner in zip(recording.functions, owners):
        ran[owner.home] += sum(each.times for each in function.executed)
    for number, count in heat.items():
        function, home = recording.functions[number], owners[number].home
        if home and function.code and not recording.files[function.file].is_program:
            whole[home] += count
            unseen[home] += 0 if function.executed else count
    differing = (home for home in unseen if unseen[home] > _OTHER_KERNELS * whole[home])
    # With far too few instructions for its time, its work was done elsewhere, or was not seen.
    return {home for home in differing if ran[home] > _LEAST_INSTRUCTIONS * whole[home]}


def _location(recording: Recording, pieces: Sequence[int]) -> str | None:
    """Its busiest line: by what ran there, or else by the samples."""
    weights = Counter[tuple[int, int]]()
    for number in pieces:
        if (function := recording.functions[number]).lines:
            weights.update({(number, each.address): each.times for each in function.executed})
    if not weights and any(recording.functions[number].lines for number in pieces):
        places = (recording.samples.places[index] for index in recording.samples.place)
        weights.update((x.function, x.address) for x in places if x.function in pieces)
    lines = Counter[str]()
    for (number, address), weight in weights.items():
        if line := line_at(recording.functions[number], address):
            lines[f"{line.file}:{line.line}"] += weight
    return max(lines, key=lines.__getitem__, default=None)
