"""What is in the way of a Python function, with the evidence, the remedy and the gain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ...base.formatting import counted, format_bytes, format_seconds
from ...measure.scorer import Scorer
from ...model.levels import Level
from ...results.measurement import Measurement
from ...results.profile import Finding
from .advice import lost_to_faults
from .diagnosis import WORTH_SAYING
from .python_parts import FAULTING, IN_INTERPRETER, PythonPart
from .speeds import Speeds
from .work import CountedWork

_LARGE_PART = 0.25  # of a function's time
_OFTEN, _BRIEF_SECONDS = 200, 50e-6  # for a line's calls to be many, and small
_CYCLES_A_LINE = 4  # once it is compiled, or is a step of a loop over whole arrays
_BYTES_A_FLOP = 16  # of a ufunc on whole arrays
_LEAST_FLOPS_FOR_THREADS = 4e6  # in a call, under which a BLAS keeps to one thread
_NEEDED_SWEEPS = 3  # of its arrays' size, to read the inputs and write the result

_Explained = tuple[float, Finding]  # with the CPU seconds that it explains


@dataclass
class PythonAdviser:
    function: PythonPart
    measurement: Measurement
    speeds: Speeds
    cpus: int
    is_whole_program: bool  # or else it is one call of many

    def findings(self) -> list[Finding]:
        """The obstacle that explains the most comes first."""
        rules: Sequence[Callable[[], _Explained | None]] = (
            *(self._brief_lines, self._temporaries, self._page_faults, self._few_threads),
        )
        found = sorted(filter(None, (rule() for rule in rules)), key=lambda x: -x[0])
        return [x for _, x in found if x.gain is None or x.gain >= WORTH_SAYING]

    def _gain(self, saved: float) -> float:
        return self.function.cpu / max(self.function.cpu - saved, self.function.cpu / 200)

    def _share(self, seconds: float) -> str:
        return f"{min(1, seconds / self.function.cpu):.0%}"

    def _seconds_at(self, level: Level, moved: float) -> float:
        """CPU seconds, at that level's roof."""
        bandwidth = Scorer(self.speeds.roofs).bandwidth(self.measurement, level)
        return self.measurement.threads * moved / bandwidth / 1e9 if bandwidth else 0

    def _brief_lines(self) -> _Explained | None:
        function = self.function
        lines = [
            x
            for x in function.lines
            if x.executions >= _OFTEN
            and x.in_kernels < x.cpu / 2 < _BRIEF_SECONDS * x.executions / 2
        ]
        cpu, executions = sum(x.cpu for x in lines), sum(x.executions for x in lines)
        if cpu < _LARGE_PART * function.cpu:
            return self._interpreter_elsewhere()
        interpreting = sum(x.uses[IN_INTERPRETER] for x in lines)
        needed = _CYCLES_A_LINE * self.speeds.latency("integer") * executions
        runs = (
            f"Line {lines[0].number} runs {lines[0].executions:,} times, for"
            f" {format_seconds(lines[0].cpu / lines[0].executions)} each."
        )
        if interpreting > 0.7 * cpu:
            evidence = f"The interpreter has {self._share(interpreting)} of its time. {runs}"
            remedy = "Write the loop as operations on whole arrays, or compile it with numba."
            return cpu, Finding("interpreter", evidence, remedy, self._gain(cpu - needed))
        flops = sum(x.part.work.flops.total() for x in lines if x.part.work)
        in_kernels = sum(x.in_kernels for x in lines)
        needed += min(in_kernels, self._seconds_at(Level.LLC, _BYTES_A_FLOP * flops))
        evidence = f"{runs} Only {self._share(in_kernels)} of the time is in the arithmetic itself."
        remedy = (
            "If the calls are independent, stack their operands, and make one call on them all."
        )
        return cpu, Finding("small calls", evidence, remedy, self._gain(cpu - needed))

    def _interpreter_elsewhere(self) -> _Explained | None:
        seconds = self.function.uses[IN_INTERPRETER]
        if seconds < self.function.cpu / 2:
            return None
        evidence = (
            f"The interpreter has {self._share(seconds)} of its time, in built-in functions or in"
            " a library's own Python."
        )
        return seconds, Finding("interpreter", evidence)

    def _lines_with_fresh_arrays(self, least_bytes: float) -> list[PythonPart]:
        return [x for x in self.function.lines if x.fresh_bytes > least_bytes * x.fresh_blocks]

    def _temporaries(self) -> _Explained | None:
        l2_size = min(self.speeds.roofs.capacities.topology.sizes(2), default=2**20)
        if not (lines := self._lines_with_fresh_arrays(l2_size)):
            return None
        work = sum((x.part.work for x in lines if x.part.work), CountedWork())
        traffic = {Level.LLC: work.bytes_llc, Level.DRAM: work.dram_read + work.dram_written}
        level = max(traffic, key=lambda x: self._seconds_at(x, traffic[x]))
        cpu, size = sum(x.cpu for x in lines), max(x.fresh_bytes / x.fresh_blocks for x in lines)
        running = cpu - sum(x.uses[FAULTING] for x in lines)
        moving = min(running, self._seconds_at(level, traffic[level]))
        needed_share = _NEEDED_SWEEPS * size * lines[0].executions / (traffic[level] or 1)
        is_large = moving >= _LARGE_PART * (self.function.cpu - self.function.uses[FAULTING])
        if not is_large or needed_share > 0.6 or sum(x.in_blas for x in lines) > running / 2:
            return None
        in_cache = max(running - moving, self._seconds_at(Level.L2, work.bytes_l2))
        evidence = (
            f"It makes {counted(sum(x.fresh_blocks for x in lines), 'fresh array')} of up to"
            f" {format_bytes(size)}. Their lines move {format_bytes(traffic[level])} through"
            f" {level.cpu_name}, which needs {self._share(moving)} of its time."
        )
        remedy = (
            "Work on slices of about 32 kB, which stay in the caches and which malloc reuses, or"
            " fuse the expression with numba."
        )
        saved = cpu - in_cache - needed_share * moving
        # Arrays beyond the caches would be slow without their page faults too, so this comes first.
        explained = moving + (cpu - running if level is Level.DRAM else 0)
        return explained, Finding("temporaries", evidence, remedy, self._gain(saved))

    def _page_faults(self) -> _Explained | None:
        function, seconds = self.function, self.function.uses[FAULTING]
        if seconds < _LARGE_PART * function.cpu or not function.fresh_blocks:
            return None
        evidence = f"The kernel spends {self._share(seconds)} of its time on the pages of"
        arrays = (
            f"{counted(function.fresh_blocks, 'fresh array')}, {format_bytes(function.fresh_bytes)}"
        )
        repeats = max((x.executions for x in self._lines_with_fresh_arrays(0)), default=1)
        if repeats < 2 and self.is_whole_program:
            return seconds, Finding(
                "page faults", f"{evidence} {arrays} in all. Each is made once."
            )
        remedy = (
            "Make them once and pass them as out=, or set MALLOC_TRIM_THRESHOLD_ and"
            " MALLOC_MMAP_THRESHOLD_ to 1000000000."
        )
        lost = function.cpu * lost_to_faults(seconds / function.cpu)
        saved = lost * (1 - 1 / repeats if self.is_whole_program else 1)
        return seconds, Finding(
            "page faults", f"{evidence} {arrays} in all.", remedy, self._gain(saved)
        )

    def _few_threads(self) -> _Explained | None:
        function, threads = self.function, self.measurement.threads
        lines = [
            x
            for x in function.lines or [function]
            if x.part.work
            and x.part.work.flops.total() > _LEAST_FLOPS_FOR_THREADS * max(1, x.executions)
            and x.part.times
            and x.part.times.threads < self.cpus
        ]
        seconds = sum(x.in_blas for x in lines)
        team = replace(self.measurement.configuration, threads=self.cpus)
        limit = Scorer(self.speeds.roofs).limit(replace(self.measurement, configuration=team))
        if seconds < _LARGE_PART * function.cpu or not limit:
            return None
        evidence = (
            f"{self._share(seconds)} of its time is in a BLAS on {counted(threads, 'thread')},"
            f" though {self.cpus} CPUs are available."
        )
        remedy = (
            "Raise OMP_NUM_THREADS, OPENBLAS_NUM_THREADS or MKL_NUM_THREADS, or the limit that the"
            " program sets itself."
        )
        gain = self._gain(seconds * (1 - threads / self.cpus))
        most = (self.measurement.timing.seconds or 0) / limit.seconds
        return seconds, Finding("serial", evidence, remedy, min(gain, most))
