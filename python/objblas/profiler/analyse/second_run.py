"""Whether the counted run did the same work as the timed one."""

from collections import defaultdict

from ...base.notices import warn
from ...launch.exit_status import ExitStatus
from .. import thresholds
from ..binary.counter_layout import LINE_BYTES
from ..recording.contents import COMPILING, PYTHON_OVERHEADS, Recording, Snapshot
from ..recording.index import RecordingIndex

_DOUBT = "the counted run seems to have done less work than the timed one"


def doubt_of_counts(index: RecordingIndex) -> str | None:
    """It also warns of one."""
    if index.recording.samples.limit:  # both runs were measured for the same calls
        return None
    sign = _too_little_cpu_time(index) or _too_few_clock_reads(index.recording)
    if not sign:
        return None
    warn(f"{_DOUBT}. {sign}. A program must not run for a set time, or reuse results")
    return _DOUBT


def _too_little_cpu_time(index: RecordingIndex) -> str | None:
    recording = index.recording
    is_other_build = any(file.stands_for for file in recording.files)
    if not (recording.counted and recording.counter) or is_other_build:
        return None
    # Python may keep what it compiled in the first run, and a function is counted in fewer calls.
    repeated_share = 1 - _share_of_python_overheads(index) - _contended_share(index)
    user_seconds = recording.timed.cpu_seconds - recording.timed.system_seconds
    repeated_seconds = repeated_share * user_seconds / recording.samples.calls
    least = thresholds.LEAST_SLOWDOWN.get(recording.counter, 0) * repeated_seconds
    if recording.counted.cpu_seconds + thresholds.CPU_TIME_SLACK_SECONDS >= least:
        return None
    return "It used too little CPU time"


def _too_few_clock_reads(recording: Recording) -> str | None:
    """A program that runs for a set time reads the clock less often in the slower run."""
    timed_reads = recording.timed.clock_reads or 0
    counted_reads = recording.counted.clock_reads if recording.counted else None
    if counted_reads is None or any(file.path == COMPILING for file in recording.files):
        return None
    missing_reads = timed_reads - counted_reads
    may_be_pythons = recording.python_lines and timed_reads < thresholds.PYTHONS_OWN_CLOCK_READS
    are_many = (
        missing_reads > thresholds.MISSING_CLOCK_READS_SHARE * timed_reads and not may_be_pythons
    )
    if not are_many and missing_reads < thresholds.FEWEST_MISSING_CLOCK_READS:
        return None
    if recording.counted and recording.timed.clock_gaps:  # which older recordings lack
        missing_seconds = _seconds_of_missing_reads(recording.timed, recording.counted)
        share = thresholds.MISSING_WORK_SHARE if are_many else thresholds.MUCH_MISSING_WORK_SHARE
        if missing_seconds < share * recording.timed.seconds:
            return None
    elif not are_many:
        return None
    return f"It read the clock {counted_reads:,} times, against {timed_reads:,}"


def _seconds_of_missing_reads(timed: ExitStatus, counted: ExitStatus) -> float:
    """The least that the timed run did between the reads that the counted run lacks.

    A program may poll the clock for a moment, to find its resolution. Those reads vary in number,
    but no work lies between them. So reads are compared by how long after the last one they came.
    Counting only lengthens that gap, though noise may halve it."""
    seconds = 0.0
    for power in range(len(timed.clock_gaps)):
        timed_reads = sum(timed.clock_gaps[power:])
        missing = timed_reads - sum(counted.clock_gaps[max(0, power - 1) :])
        if missing > max(
            1, thresholds.MISSING_CLOCK_READS_SHARE * timed_reads
        ):  # one may be a stall
            seconds = max(seconds, missing * 2**power / 1e9)
    return seconds


def _contended_share(index: RecordingIndex) -> float:
    """Of the time, in functions whose threads keep using one cache line. Counting can end that."""
    samples = index.recording.samples
    threads = defaultdict[tuple[int, tuple[int, int]], set[int]](set)
    for snapshot in samples.snapshots:
        function = samples.sites[samples.site[snapshot.sample]].function
        for line in _fixed_lines(snapshot):
            threads[function, line].add(samples.thread[snapshot.sample])
    contended = {function for (function, _), users in threads.items() if len(users) > 1}
    return sum(index.own_seconds[function] for function in contended) / (index.total_seconds or 1)


def _fixed_lines(snapshot: Snapshot) -> list[tuple[int, int]]:
    """Each with its process."""
    accesses = (snapshot.accesses or {}).values()
    return [(snapshot.process, first // LINE_BYTES) for first, step in accesses if step == 0]


def _share_of_python_overheads(index: RecordingIndex) -> float:
    by_function = zip(index.recording.functions, index.own_seconds)
    overheads = sum(own for x, own in by_function if index.file_of(x).path in PYTHON_OVERHEADS)
    return overheads / (index.total_seconds or 1)
