"""Joins the timed run's functions with the counted run's."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from .. import thresholds
from ..binary.functions import INTERPRETER, WAITING, Function
from ..recording.contents import PYTHON_OVERHEADS, RecordedFunction, Recording
from ..recording.index import RecordingIndex
from .frame_names import FrameNames
from .parts import ProgramPart, line_at
from .work import CountedWork


def function_parts(index: RecordingIndex) -> list[ProgramPart]:
    """The hottest first."""
    recording = index.recording
    whole_libraries = _with_other_kernels(index)
    owners, site_owners = (
        [Function(x.file_name) if x.file_name in whole_libraries else x for x in own]
        for own in (index.owners, index.site_owners)
    )
    times = index.times_by(site_owners)
    shares = _shares_of_functions(index, owners, site_owners)
    sites = defaultdict(list)
    for number, owner in enumerate(site_owners):
        sites[owner].append(number)
    ran = Counter[Function]()
    for owner in shares.keys() - {WAITING}:
        ran[owner] = round(sum(x * index.instructions_run[n] for n, x in shares[owner].items()))
    least_run = max(1, thresholds.UNSAMPLED_FUNCTION_SHARE * ran.total())
    calls = filter(None, map(index.call_of, recording.samples.sites))
    callers = {owners[call.function] for call in calls}
    shown = [x for x in shares if x in sites or x in callers or ran[x] >= least_run]
    shown.sort(key=lambda x: (times[x].share if x in times else 0, ran[x]), reverse=True)
    names = FrameNames(index)
    parts = []
    for owner, name in zip(shown, _shown_names(shown, index)):
        numbers = list(shares[owner])
        location = _location(index, numbers) or _calling_line(index, names, sites[owner])
        part = ProgramPart(name, location, times.get(owner), owner, numbers, sites=sites[owner])
        has_no_work = part.is_waiting or part.is_in_mpi or owner.file_name in PYTHON_OVERHEADS
        if recording.counted and not has_no_work:
            _add_work(part, shares[owner], index, owner.file_name in whole_libraries)
        parts.append(part)
    return parts


def _shares_of_functions(
    index: RecordingIndex, owners: Sequence[Function], site_owners: Sequence[Function]
) -> dict[Function, dict[int, float]]:
    """Each owner's share of each recorded function. A library's may serve several calls, and is
    divided among them by its time."""
    shares = defaultdict[Function, dict[int, float]](lambda: defaultdict(float))
    for (site, seconds), owner in zip(index.site_seconds, site_owners):
        shares[owner][site.function] += seconds / (index.own_seconds[site.function] or 1)
    for number, owner in enumerate(owners):
        if not index.own_seconds[number]:
            shares[owner][number] = 1
    return {owner: {n: round(x, 9) for n, x in own.items()} for owner, own in shares.items()}


def why_not_counted(recording: Recording, function: RecordedFunction) -> str:
    """For one that has no counts."""
    if function.code or function.why_not_counted:
        return function.why_not_counted or "it did not run the second time"
    return "its file cannot be read" if recording.files[function.file].path else "it is in no file"


def _shown_names(shown: Sequence[Function], index: RecordingIndex) -> list[str]:
    """As the source spells them, with more where two would be alike."""
    names = [index.name_of(x) for x in shown]
    qualified = [x.qualified or x.file_name for x in shown]
    with_files = [f"{x.qualified} in {x.file_name}" for x in shown]
    for longer_names in (qualified, with_files):
        uses = Counter(names)
        names = [longer if uses[name] > 1 else name for name, longer in zip(names, longer_names)]
    return names


def _add_work(
    part: ProgramPart, shares: Mapping[int, float], index: RecordingIndex, has_other_kernels: bool
) -> None:
    functions = {number: index.recording.functions[number] for number in part.functions}
    has_stand_in = any(index.file_of(x).stands_for and x.executed for x in functions.values())
    work = CountedWork(as_timed=not (has_other_kernels or has_stand_in))
    missing = [n for n, each in functions.items() if not each.executed or each.why_not_counted]
    if part.function == INTERPRETER and len(missing) < len(functions):
        # With its lines traced, it does the same in other functions. The linker's stubs only jump.
        refused = (n for n in missing if functions[n].why_not_counted)
        missing = [n for n in refused if index.has_arithmetic(functions[n])]
    seconds = {number: share * index.own_seconds[number] for number, share in shares.items()}
    missed = sum(seconds[n] for n in missing) if work.as_timed else 0
    allowed = thresholds.UNCOUNTED_SHARE * sum(seconds[n] for n in functions)
    if len(missing) == len(functions) or missed > allowed:
        hottest = max(missing, key=seconds.__getitem__)
        part.why_not_counted = why_not_counted(index.recording, functions[hottest])
        return
    for number, function in functions.items():
        executed = (each.scaled(shares[number]) for each in function.executed)
        work.add(index.file_of(function).machine, function, executed, index.narrow_type(number))
    part.work = work


def _with_other_kernels(index: RecordingIndex) -> set[str]:
    """A library that ran other kernels under Valgrind can be matched only as a whole."""
    recording = index.recording
    if recording.counter != "valgrind" or not recording.counted:
        return set()
    seconds = defaultdict[str, float](float)
    unseen_seconds = defaultdict[str, float](float)
    ran = Counter[str]()
    for number, function in enumerate(recording.functions):
        library = index.owners[number].file_name
        ran[library] += index.instructions_run[number]
        if library and function.code and not index.file_of(function).is_program:
            seconds[library] += index.own_seconds[number]
            if not function.executed:
                unseen_seconds[library] += index.own_seconds[number]
    return {
        library
        for library, unseen in unseen_seconds.items()
        if unseen > thresholds.OTHER_KERNELS_SHARE * seconds[library]
        if ran[library] > thresholds.LEAST_INSTRUCTIONS_A_SECOND * seconds[library]
    }


def _calling_line(index: RecordingIndex, names: FrameNames, sites: Sequence[int]) -> str | None:
    """For a library's function, the line whose calls had the most time."""
    lines = defaultdict[str, float](float)
    for site, seconds in (index.site_seconds[number] for number in sites):
        call = index.call_of(site)
        location = call and names.call_location(call.function, call.return_address)
        if location:
            lines[location] += seconds
    return max(lines, key=lines.__getitem__, default=None)


def _location(index: RecordingIndex, numbers: Sequence[int]) -> str | None:
    """Its busiest line: by what ran there, or else by the samples."""
    functions = index.recording.functions
    with_lines = [number for number in numbers if functions[number].lines]
    if not with_lines:
        return None
    weights: list[tuple[int, int, float]]
    weights = [(n, x.address, x.times) for n in with_lines for x in functions[n].executed]
    if not weights:
        own = ((x, seconds) for x, seconds in index.site_seconds if x.function in with_lines)
        weights = [(site.function, site.address, seconds) for site, seconds in own]
    lines = defaultdict[str, float](float)
    for number, address, weight in weights:
        if line := line_at(functions[number], address):
            lines[f"{line.file}:{line.line}"] += weight
    return max(lines, key=lines.__getitem__, default=None)
