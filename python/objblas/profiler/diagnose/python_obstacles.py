"""What is in the way of a Python function: the list of rules, and the one for threads."""

from dataclasses import replace

from ...measure.scorer import Scorer
from ...results.evidence import SerialBlas
from ...results.findings import Finding, Obstacle, RemedyName
from .. import thresholds
from ..analyse.python_parts import PythonPart
from ..binary.libraries import is_openmp_runtime
from .python_array_obstacles import page_faults, temporaries
from .python_call_obstacles import calls_for_each_item, math_calls
from .python_diagnosis import Explanation, PythonDiagnosis


def python_findings(diagnosis: PythonDiagnosis) -> list[Finding]:
    """The obstacle that explains the most comes first."""
    rules = (calls_for_each_item, math_calls, temporaries, page_faults, _few_threads)
    explanations = filter(None, (rule(diagnosis) for rule in rules))
    found = (each.finding for each in sorted(explanations, key=lambda x: -x.cpu_seconds))
    return [x for x in found if x.gain is None or x.gain >= thresholds.WORTHWHILE_GAIN]


def _few_threads(diagnosis: PythonDiagnosis) -> Explanation | None:
    function = diagnosis.function
    measurement = diagnosis.measurement
    cpus = diagnosis.cpus
    lines = [x for x in function.lines or [function] if _is_large_and_on_few_threads(x, cpus)]
    seconds = sum(sum(line.in_blas.values()) for line in lines)
    team = replace(measurement.configuration, threads=cpus)
    limit = Scorer(diagnosis.speeds.roofs).limit(replace(measurement, configuration=team))
    if not diagnosis.is_large(seconds) or not limit:
        return None
    allowed = _threads_allowed(diagnosis)
    threads = measurement.threads
    evidence = SerialBlas(diagnosis.share(seconds), threads, cpus, allowed)
    if not 0 < allowed < cpus:
        return Explanation(seconds, Finding(Obstacle.SERIAL, evidence))
    saved = seconds * (1 - threads / cpus)
    finding = diagnosis.finding(Obstacle.SERIAL, evidence, RemedyName.BLAS_THREADS, saved)
    up_to_the_roof = (measurement.timing.seconds or 0) / limit.seconds
    return Explanation(seconds, finding._replace(gain=min(diagnosis.gain(saved), up_to_the_roof)))


def _is_large_and_on_few_threads(line: PythonPart, cpus: int) -> bool:
    if not (line.part.work and line.part.times):
        return False
    flops_a_call = line.part.work.flops.total() / max(1, line.executions)
    return flops_a_call > thresholds.LEAST_FLOPS_FOR_THREADS and line.part.times.threads < cpus


def _threads_allowed(diagnosis: PythonDiagnosis) -> int:
    """As the library itself says, or 0. A BLAS that is linked into another library, as PyTorch's
    is, goes by OpenMP's limit."""
    in_blas = diagnosis.function.in_blas
    limits = diagnosis.recording.thread_limits
    of_openmp = max((limits[name] for name in limits if is_openmp_runtime(name)), default=0)
    return limits.get(max(in_blas, key=in_blas.__getitem__), of_openmp)
