"""Rules for a Python function whose time goes to calls: brief lines, callbacks and powers."""

import ast
from collections.abc import Sequence

from ...model.levels import Level
from ...results.evidence import (
    BriefLine,
    Callbacks,
    InterpretedLines,
    InterpreterElsewhere,
    MathCalls,
    SmallCalls,
)
from ...results.findings import Finding, Obstacle, RemedyName, Target
from .. import thresholds
from ..analyse.python_parts import IN_INTERPRETER, PythonPart
from ..analyse.python_rewrites import (
    Power,
    callback_in,
    can_be_stacked,
    carried_variable,
    functions_to_compile,
    small_powers,
)
from ..analyse.python_source import Loop
from ..binary.functions import NUMBA
from ..binary.libraries import is_pure_math, is_system_library
from .python_diagnosis import Explanation, PythonDiagnosis

_CYCLES_A_LINE = 4  # once it is a step of a loop over whole arrays
_BYTES_A_FLOP = 16  # of a ufunc on whole arrays
_BYTES_A_PASS = 24  # for each element, with the read before its store
_BASELINE_LANES = 2  # NumPy's square root has no wider loop
_KNOWN_TO_NUMBA = (
    "_multiarray_umath",
    "_umath_linalg",
    "math.",
    "libscipy_openblas",
    "libopenblas",
)


def calls_for_each_item(diagnosis: PythonDiagnosis) -> Explanation | None:
    return _callbacks(diagnosis) or _brief_lines(diagnosis) or _interpreter_elsewhere(diagnosis)


def _brief_lines(diagnosis: PythonDiagnosis) -> Explanation | None:
    lines = list(filter(_is_brief, diagnosis.function.lines))
    cpu = sum(line.cpu for line in lines)
    if not diagnosis.is_large(cpu):
        return None
    number = lines[0].number or 0
    loop = diagnosis.source.loop_around(number)
    carried = loop and carried_variable(loop)
    # Python comes back to the first lines of a long statement, so the rarest one has its count.
    together = next((x for x in diagnosis.statements().values() if lines[0] in x), lines[:1])
    executions = min(line.executions for line in together if line.executions)
    hottest = BriefLine(number, executions, lines[0].cpu / executions, carried or "")
    interpreting = sum(line.uses[IN_INTERPRETER] for line in lines)
    in_kernels = sum(line.in_kernels for line in lines)
    stacking = _saved_by_stacking(diagnosis, loop) if loop else 0
    functions = [] if stacking else _compilable(diagnosis, number)
    if functions and not _repays_loading_numba(diagnosis, cpu - in_kernels):
        hottest = hottest._replace(is_too_short_for_numba=True)
    is_interpreted = interpreting > thresholds.INTERPRETED_LINES_SHARE * cpu
    finding = Finding(Obstacle.SMALL_CALLS, SmallCalls(diagnosis.share(in_kernels), hottest))
    if is_interpreted:
        evidence = InterpretedLines(diagnosis.share(interpreting), hottest)
        finding = Finding(Obstacle.INTERPRETER, evidence)
    if loop and stacking:
        name = RemedyName.WHOLE_ARRAYS if is_interpreted else RemedyName.STACK_CALLS
        # In a nest, the gain depends on how the new calls go through memory, which is not known.
        is_alone = sum(isinstance(x, Loop) for x in diagnosis.source.enclosing(number)) == 1
        target = Target(lines=(loop.lineno,))
        finding = diagnosis.finding(*finding[:2], name, stacking, target, has_gain=is_alone)
    elif functions and not hottest.is_too_short_for_numba:
        target = Target(names=tuple(functions))
        finding = diagnosis.finding(
            *finding[:2], RemedyName.COMPILE, cpu - in_kernels, target, has_gain=False
        )
    return Explanation(cpu, finding)


def _repays_loading_numba(diagnosis: PythonDiagnosis, saved_seconds: float) -> bool:
    recording = diagnosis.recording
    is_loaded = any(file.name == NUMBA for file in recording.files)
    return is_loaded or not recording.program or saved_seconds >= thresholds.SECONDS_TO_LOAD_NUMBA


def _is_brief(line: PythonPart) -> bool:
    if line.executions < thresholds.MANY_EXECUTIONS:
        return False
    is_mostly_overhead = line.in_kernels < thresholds.KERNEL_SHARE * line.cpu
    return is_mostly_overhead and line.cpu / line.executions < thresholds.BRIEF_LINE_SECONDS


def _saved_by_stacking(diagnosis: PythonDiagnosis, loop: Loop) -> float:
    """CPU seconds; or 0, if that cannot be done or would leave most of the function as it is."""
    own = range(loop.lineno, (loop.end_lineno or 0) + 1)
    lines = [line for line in diagnosis.function.lines if line.number in own]
    cpu = sum(line.cpu for line in lines)
    if diagnosis.share(cpu) < thresholds.STACKED_SHARE or not can_be_stacked(loop):
        return 0
    executions = {line.number: line.executions for line in lines}
    first = loop.body[0]
    is_one_line = first.lineno == first.end_lineno
    if not (is_one_line and {loop.lineno, first.lineno} <= executions.keys()):
        return 0
    starts = executions[loop.lineno] - executions[first.lineno]
    if not 0 < starts * thresholds.LEAST_TRIPS_TO_STACK <= executions[first.lineno]:
        return 0
    operations = sum(isinstance(x, ast.BinOp | ast.Call | ast.Subscript) for x in ast.walk(loop))
    needed = diagnosis.seconds_of_calls(starts * operations)
    needed += _CYCLES_A_LINE * diagnosis.speeds.latency("integer") * sum(executions.values())
    flops = sum(line.part.work.flops.total() for line in lines if line.part.work)
    return max(0, cpu - needed - diagnosis.seconds_at(Level.LLC, _BYTES_A_FLOP * flops))


def _compilable(diagnosis: PythonDiagnosis, line: int) -> list[str]:
    """Its arguments' types are not known, but the libraries that worked on them are."""
    libraries = {owner.file_name for owner in diagnosis.function.native}
    if not all(x.startswith(_KNOWN_TO_NUMBA) or is_system_library(x) for x in libraries):
        return []
    definition = diagnosis.source.definition_around(line)
    has_a_loop = definition and any(isinstance(node, Loop) for node in ast.walk(definition))
    return functions_to_compile(definition, diagnosis.source) if definition and has_a_loop else []


def _interpreter_elsewhere(diagnosis: PythonDiagnosis) -> Explanation | None:
    seconds = diagnosis.function.uses[IN_INTERPRETER]
    if seconds < thresholds.INTERPRETED_FUNCTION_SHARE * diagnosis.function.cpu:
        return None
    evidence = InterpreterElsewhere(diagnosis.share(seconds))
    return Explanation(seconds, Finding(Obstacle.INTERPRETER, evidence))


def _callbacks(diagnosis: PythonDiagnosis) -> Explanation | None:
    """The lambda and the function around it get the same finding."""
    for statement, lines in diagnosis.statements().items():
        callback = callback_in(statement)
        cpu = sum(line.cpu for line in lines)
        if not (callback and diagnosis.is_large(cpu)):
            continue
        lambdas = _lambda_lines(diagnosis, statement)
        calls = max((line.executions for line in lambdas), default=0)
        in_kernels = sum(line.in_kernels for line in lines)
        if calls < thresholds.MANY_EXECUTIONS or in_kernels > thresholds.KERNEL_SHARE * cpu:
            continue
        evidence = Callbacks(callback.method, statement.lineno, calls, callback.is_for_groups)
        methods = callback.methods_used
        if methods is None or callback.is_for_groups != bool(methods):
            return Explanation(cpu, Finding(Obstacle.SMALL_CALLS, evidence))
        name = RemedyName.GROUP_METHODS if methods else RemedyName.WHOLE_COLUMNS
        target = Target(lines=(statement.lineno,), names=methods)
        finding = diagnosis.finding(
            Obstacle.SMALL_CALLS, evidence, name, cpu - in_kernels, target, has_gain=False
        )
        return Explanation(cpu, finding)
    return None


def _lambda_lines(diagnosis: PythonDiagnosis, statement: ast.stmt) -> list[PythonPart]:
    own = range(statement.lineno, (statement.end_lineno or 0) + 1)
    return [
        line
        for each in diagnosis.all_functions
        if each.function.file == diagnosis.function.function.file
        if each.function.name.endswith("<lambda>") and each.function.first_line in own
        for line in each.lines
    ]


def math_calls(diagnosis: PythonDiagnosis) -> Explanation | None:
    in_math = {
        owner.name: seconds
        for owner, seconds in diagnosis.function.native.items()
        if is_system_library(owner.file_name) and is_pure_math(owner.name)
    }
    cpu = sum(in_math.values())
    if not diagnosis.is_large(cpu):
        return None
    names = sorted(in_math, key=lambda name: -in_math[name])
    evidence = MathCalls(diagnosis.share(cpu), tuple(names[:3]))
    rewritten: dict[Power, None] = {}
    numbers = []
    saved = 0.0
    for statement, lines in diagnosis.statements().items():
        powers = small_powers(statement)
        if powers and (own := _saved_by_products(diagnosis, powers, lines)) > 0:
            saved += own
            numbers.append(statement.lineno)
            rewritten |= dict.fromkeys(powers)
    if diagnosis.gain(saved) < thresholds.WORTHWHILE_GAIN:
        return Explanation(cpu, Finding(Obstacle.MATH_CALLS, evidence))
    forms = tuple(f"x ** {each.exponent:g} as {each.rewritten}" for each in rewritten)
    target = Target(lines=tuple(numbers), names=forms)
    finding = diagnosis.finding(Obstacle.MATH_CALLS, evidence, RemedyName.PRODUCTS, saved, target)
    return Explanation(cpu, finding)


def _saved_by_products(
    diagnosis: PythonDiagnosis, powers: Sequence[Power], lines: Sequence[PythonPart]
) -> float:
    """Only libm's pow is slow enough for this to be sure. A vector version may be quicker."""
    speeds = diagnosis.speeds
    calls = sum(line.calls_of_pow for line in lines)
    executions = min(line.executions for line in lines)
    if calls < thresholds.LEAST_ELEMENTS_FOR_PRODUCTS * executions * len(powers):
        return 0
    root = speeds.divider("root", 64, 8 * _BASELINE_LANES) / _BASELINE_LANES
    division = speeds.divider("divide", 64, speeds.vector_bytes) / (speeds.vector_bytes / 8)
    array_bytes = 8 * calls / len(powers) / max(1, executions)
    a_pass = diagnosis.seconds_at(
        speeds.roofs.capacities.holding(3 * array_bytes, 1), _BYTES_A_PASS
    )
    needed = 0.0
    for power in powers:
        steps = [a_pass] * (len(power.factors) - 1)
        steps += [max(a_pass, root)] * (not power.exponent.is_integer())
        steps += [max(a_pass, division)] * (power.exponent < 0)
        needed += sum(steps) * calls / len(powers)
        needed += diagnosis.seconds_of_calls(executions * (len(steps) - 1))
    return sum(line.in_pow for line in lines) - needed
