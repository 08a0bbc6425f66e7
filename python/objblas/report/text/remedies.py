"""A remedy in words."""

import re

from ...base.text import joined
from ...results.dependences import Dependence
from ...results.findings import BuildCheck, Finding, Remedy, RemedyName, Target
from .dependences import listed, loop_name, none_seen

_ROUNDING = "That changes the rounding."
_FORTRAN_LOCATION = re.compile(r"\.f\w*:\d+$", re.IGNORECASE)
_MAYBE = "The last digits may change."
_COPIED = "copied in at the start and out from the last iteration"
_MOST_LINES = 4
_BUILD = ""  # the flags are the whole remedy
_REMEDIES = {
    RemedyName.OPTIMISE: _BUILD,
    RemedyName.WIDER_VECTORS: _BUILD,
    RemedyName.WIDEST_VECTORS: _BUILD,
    RemedyName.TARGET_WITH_FMA: _BUILD,
    RemedyName.CONTRACTION: _BUILD,
    RemedyName.SIMD: "Put omp simd on {loop}{clauses}.",
    RemedyName.SPLIT_LOOP: (
        "Split {loop} in two, with line {first_line} in the first and line {last_line} in the"
        " second, so that each can use vectors."
    ),
    RemedyName.COUNT_FIRST: "Find the length before {loop}, and let the loop count up to it.",
    RemedyName.PARTIAL_RESULTS: "Keep {size} partial results in {loop}, and join them after it.",
    RemedyName.INTERLEAVE: (
        "Advance {size} iterations of {outer_loop} together in this loop, each in variables of its"
        " own."
    ),
    RemedyName.LOCAL_VARIABLE: "Keep it in a local variable, and store it once after {loop}.",
    RemedyName.SEPARATE_COPIES: (
        "Keep {size} copies of {names}, let successive iterations take them in turn, and add them"
        " up after {loop}."
    ),
    RemedyName.VECTOR_ROOTS: "It takes one at a time. Put omp simd on {loop}{clauses}.",
    RemedyName.RECIPROCAL: (
        "The divisor at {lines} is used many times. Take its reciprocal once, and multiply by that."
    ),
    RemedyName.VECTOR_MATH: "The compiler can call glibc's vector versions in {loop}.",
    RemedyName.INLINE: (
        "Have {names} inlined: define it inline where it is called, or build with -flto."
    ),
    RemedyName.INLINE_CALLBACK: (
        "Use a routine that inlines the callback, such as std::sort in place of qsort."
    ),
    RemedyName.ALLOCATE_ONCE: "Allocate before {loop}, and use the same memory again in it.",
    RemedyName.SELECT: (
        "Make the choice at {lines} a select: compute both results, and pick one by a table or by"
        " arithmetic on the condition's 0 or 1. A compiler may turn a plain conditional back into"
        " a branch."
    ),
    RemedyName.GROUP_BY_TARGET: (
        "Group the items of {loop} by the code that they lead to. Do it once, where they are made."
    ),
    RemedyName.FLUSH_SUBNORMALS: (
        "Flush them to zero, by the flag or by a call: _MM_SET_FLUSH_ZERO_MODE, or in Fortran"
        " ieee_set_underflow_mode."
    ),
    RemedyName.CONSTANT_LENGTH: (
        "It always makes {size}. Make that a constant, so that it is unrolled."
    ),
    RemedyName.UNROLL_AND_JAM: (
        "Do {size} iterations of {outer_loop} in each pass of this loop, so that they share its"
        " loads and stores."
    ),
    RemedyName.BLOCKING: (
        "Cut {loop} into blocks of {size:,} iterations, and run all of {outer_loop} on one block"
        " before the next."
    ),
    RemedyName.INTERCHANGE: (
        "Swap {loop} with {outer_loop}. Give any statements between the two a loop of their"
        " own.{arrays}"
    ),
    RemedyName.TILING: "Run {loop} and {outer_loop} in tiles of {size} by {size}.",
    RemedyName.TRANSPOSE: "Make a transposed copy of {names} before {outer_loop}, and read that.",
    RemedyName.SPLIT_FIELDS: "Store the part of {names} that it uses as an array of its own.",
    RemedyName.ALIGN: "Align {names} to {size} bytes, and pad each row to a multiple of that.",
    RemedyName.SORT_INDICES: (
        "Sort the indices once, where they are made, so that {loop} meets {names} in rising order."
    ),
    RemedyName.HUGE_PAGES: (
        "Put the large arrays on huge pages: align each to 2 MiB, and call madvise with"
        " MADV_HUGEPAGE before its first use."
    ),
    RemedyName.PREFETCH: (
        "In {loop}, prefetch what line {first_line} will need {size} iterations later."
    ),
    RemedyName.STORE_IN_ORDER: "Store the nodes in the order that it visits them.",
    RemedyName.NO_GATHERS: "Leave the gathers out.",
    RemedyName.SEPARATE_LINES: (
        "Give each thread a private variable, or put theirs 128 bytes apart."
    ),
    RemedyName.KEEP_MEMORY: "Allocate once, or set {environment}.",
    RemedyName.THREADS: "Share {loop} among threads, by omp parallel for{clauses}.",
    RemedyName.MORE_THREADS: "There is a directive on {loop} already. Set OMP_NUM_THREADS={size}.",
    RemedyName.SCHEDULE: "Give it schedule(runtime), and let objblas tune find a better one.",
    RemedyName.WHOLE_ARRAYS: (
        "Write the loop at {lines} as operations on whole arrays. Its iterations are independent."
    ),
    RemedyName.STACK_CALLS: (
        "The iterations of the loop at {lines} are independent. Remove the loop: put a slice in"
        " place of its counter, and let NumPy broadcast over that axis."
    ),
    RemedyName.COMPILE: (
        "Put @numba.njit(cache=True) on {names}. The first run takes some seconds to compile, and"
        " each run about one to load numba. Integers then have at most 64 bits, and the last digits"
        " may change."
    ),
    RemedyName.GROUP_METHODS: (
        "Take {names} by the groupby's own methods, which do all groups at once, and combine their"
        " results. For a value in each row, give transform the method's name."
    ),
    RemedyName.WHOLE_COLUMNS: "Write the lambda's expression on the whole columns.",
    RemedyName.PRODUCTS: "At {lines}, write {names}, with x computed once.",
    RemedyName.SLICES: (
        "Run each statement at {lines} on one slice of its arrays after another, of about"
        " {kilobytes} kB each. Set {environment}, so that the slices reuse their memory."
    ),
    RemedyName.REUSE_ARRAYS: "Make them once and pass them as out=, or set {environment}.",
    RemedyName.BLAS_THREADS: (
        "Raise OMP_NUM_THREADS, OPENBLAS_NUM_THREADS or MKL_NUM_THREADS, or the limit that the"
        " program sets itself."
    ),
}
_VECTORISE_IN_NUMBA = (
    'Pass error_model="numpy" and fastmath=True, use contiguous arrays, and let its indices be'
    " plain loop variables that start at 0."
)
_IN_NUMBA = {
    RemedyName.SIMD: _VECTORISE_IN_NUMBA,
    RemedyName.VECTOR_ROOTS: _VECTORISE_IN_NUMBA,
    RemedyName.CONTRACTION: 'Pass fastmath={{"contract"}}.',
    RemedyName.THREADS: "Pass parallel=True, and use prange in {loop}.",
    RemedyName.MORE_THREADS: "Set NUMBA_NUM_THREADS={size}.",
    RemedyName.SCHEDULE: "Let threads take small chunks in turn, with set_parallel_chunksize.",
}
_ROUNDING_IN_NUMBA = (RemedyName.SIMD, RemedyName.VECTOR_ROOTS, RemedyName.CONTRACTION)


def remedy_text(finding: Finding) -> str:
    remedy = finding.remedy
    if not remedy:
        return _check(finding.build_check)
    flags = " ".join((*remedy.flags, *remedy.directive_flags))
    independence = remedy.target.independence
    rounds_in_numba = remedy.is_for_numba and remedy.name in _ROUNDING_IN_NUMBA
    return joined(
        " ",
        not remedy.needs_only_flags and _change(remedy),
        _keeping_vectors(remedy),
        flags and f"Build with {flags}.",
        remedy.target.condition and f"Its directive also needs {remedy.target.condition} to hold.",
        _check(finding.build_check),
        independence and independence.is_complete and none_seen(independence),
        _ROUNDING
        if remedy.changes_rounding or rounds_in_numba
        else remedy.may_change_rounding and _MAYBE,
    )


def _keeping_vectors(remedy: Remedy) -> str:
    inner = remedy.target.vector_loop
    if not inner or remedy.is_for_numba:
        return ""
    if inner.name == remedy.target.loop:
        return "Add simd to its directive, or it may lose its vectors."
    clauses = _clauses(RemedyName.SIMD, Target(independence=inner.independence))
    return f"Put omp simd on {loop_name(inner.name)}{clauses}, or it may lose its vectors."


def _check(check: BuildCheck | None) -> str:
    if not check:
        return ""
    if check.has_worked:
        return "A private build showed that this mends its code."
    remark = check.remark and f'The compiler says "{check.remark}".'
    return joined(
        " ", f"In a private build, {' '.join(check.flags)} alone did not mend it.", remark
    )


def _change(remedy: Remedy) -> str:
    target = remedy.target
    wording = _REMEDIES | _IN_NUMBA if remedy.is_for_numba else _REMEDIES
    lines = target.lines or (0,)
    text = wording[remedy.name].format(
        loop=loop_name(target.loop),
        outer_loop=loop_name(target.outer_loop),
        lines=_lines(lines, lists_all=remedy.name is RemedyName.SLICES),
        first_line=lines[0],
        last_line=lines[-1],
        names=listed(target.names) or "the data",
        size=target.size,
        kilobytes=target.size // 1024,
        arrays=_scalars_to_expand(target),
        clauses=_clauses(remedy.name, target),
        environment=" and ".join(f"{name}={value}" for name, value in remedy.environment),
    )
    is_fortran = target.loop and _FORTRAN_LOCATION.search(target.loop.location)
    return text.replace("parallel for", "parallel do") if is_fortran else text


def _lines(lines: tuple[int, ...], lists_all: bool) -> str:
    if len(lines) > _MOST_LINES and not lists_all:
        return f"lines {min(lines)} to {max(lines)}"
    return f"line{'s' * (len(lines) > 1)} {listed(sorted(lines))}" if lines[0] else "that place"


def _scalars_to_expand(target: Target) -> str:
    counters = [loop.counter for loop in (target.loop, target.outer_loop) if loop]
    private = (
        [x for x in target.independence.scratch if x not in counters] if target.independence else []
    )
    return (
        f" Each iteration of the outer one then needs its own {listed(private)}." if private else ""
    )


def _reduced(reduction: Dependence) -> str:
    name = reduction.name or f"the result of line {reduction.earlier_line}"
    return f"a local copy of {name}'s element" if reduction.is_element else name


def _clauses(name: RemedyName, target: Target) -> str:
    independence = target.independence
    if not independence:
        return ""
    reductions = list(dict.fromkeys(map(_reduced, independence.reductions)))
    clauses = (
        reductions and f"a reduction on {listed(reductions)}",
        independence.private and f"{listed(independence.private)} lastprivate",
        independence.scratch_arrays
        and f"an array of each thread's own for {listed(independence.scratch_arrays)}, {_COPIED}",
        name is RemedyName.THREADS and target.is_uneven and "schedule(dynamic, 8)",
    )
    present = [each for each in clauses if each]
    return f", with {'; '.join(map(str, present))}" if present else ""
