"""Every obstacle and remedy is given for some loop, and every flag works on real compilers.

OBJBLAS_TEST_COMPILERS may name more C compilers, and OBJBLAS_TEST_SYSROOTS folders with other
versions of glibc, separated by spaces.
"""

import os
import subprocess
from pathlib import Path

import pytest

from objblas.experiments.tuning.flags import flag_settings
from objblas.profiler.binary.elf import binary_at
from objblas.profiler.binary.instruction_sets import instruction_set
from objblas.profiler.diagnose.builds import Build
from objblas.profiler.diagnose.profile import profile_of
from objblas.profiler.diagnose.remedies import KEEP_FREED_MEMORY, VECTORISED_MATH, Compiler, Option
from objblas.report.text.findings import evidence_text
from objblas.report.text.remedies import remedy_text
from objblas.results.evidence import Unoptimised
from objblas.results.findings import Finding, Obstacle, RemedyName
from programs import build, frozen_recording, needs, needs_x86, slowed

pytestmark = needs_x86
COMPILERS = ["gcc", "clang", *os.getenv("OBJBLAS_TEST_COMPILERS", "").split()]


def as_it_is(recording):
    return recording


def on_two_cpus(recording):
    recording.machine.own_cpus = 2
    return recording


def with_all_threads_allowed(recording):
    recording.thread_limits = dict.fromkeys(recording.thread_limits, 2)
    return recording


def with_flags(old, new):
    def change(recording):
        for function in recording.functions:
            function.producer = function.producer and function.producer.replace(old, new)
        return recording

    return change


def with_rate(form, factor, then=as_it_is):
    def change(recording):
        next(x for x in recording.machine.roofs if x.get("form") == form)["gflops"] *= factor
        return then(recording)

    return change


def with_vectors_of(size):
    def change(recording):
        recording.machine.vector_bytes = size
        for roof in recording.machine.roofs:
            if "gflops" in roof and roof.get("form") in (None, "", "unfused"):
                roof["gflops"] *= size / 32
        return recording

    return change


def slower(factor):
    return lambda recording: slowed(recording, factor)


# A recording, a change to it, the function, and what one of its findings must be.
CASES = [
    ("many_sweeps", as_it_is, "", "memory", None),
    ("beyond_l2", as_it_is, "", "cache", "blocking"),
    ("particles", as_it_is, "", "stride", "split_fields"),
    ("transposition", as_it_is, "", "stride", "tiling"),
    ("gram_matrix", as_it_is, "", "stride", "transpose"),
    ("misaligned_unrolled", as_it_is, "", "alignment", "align"),
    ("distant_entries", as_it_is, "", "miss latency", "prefetch"),
    ("random_branch", as_it_is, "", "branches", "select"),
    ("mixed_shapes", as_it_is, "", "branches", "group_by_target"),
    ("tiny_function", as_it_is, "", "calls", "inline"),
    ("same_cell", as_it_is, "", "dependency", "separate_copies"),
    ("lagging_flux", as_it_is, "", "scalar", "split_loop"),
    ("unknown_length", as_it_is, "", "scalar", "count_first"),
    ("row_order", as_it_is, "", "stride", "interchange"),
    ("shuffled_indices", as_it_is, "", "miss latency", "sort_indices"),
    ("linked_list", as_it_is, "", "miss latency", "store_in_order"),
    ("aliased_total", as_it_is, "", "dependency", "local_variable"),
    ("recurrences", as_it_is, "", "dependency", "interleave"),
    ("running_sum", as_it_is, "", "dependency", "simd"),
    ("divisions", as_it_is, "", "division", "reciprocal"),
    ("triangle", as_it_is, "", "division", None),
    ("triangle", as_it_is, "", "imbalance", "schedule"),
    ("one_thread", as_it_is, "", "serial", "more_threads"),
    ("row_order", on_two_cpus, "", "serial", "threads"),
    ("one_at_a_time", as_it_is, "", "scalar", "simd"),
    ("one_at_a_time", with_flags("-O2", "-O0"), "", "scalar", "optimise"),
    ("one_at_a_time", slower(10), "", "unexplained", None),
    ("three_dimensions", as_it_is, "", "short loop", "constant_length"),
    ("exponentials", as_it_is, "", "math calls", "vector_math"),
    ("scratch_vectors", as_it_is, "", "page faults", "keep_memory"),
    ("neighbouring_counters", as_it_is, "", "false sharing", "separate_lines"),
    (
        "fading_signal",
        with_rate("subnormal_multiply", 0.01, slower(30)),
        "",
        "subnormals",
        "flush_subnormals",
    ),
    ("remedies", as_it_is, "roots", "division", "vector_roots"),
    ("remedies", as_it_is, "cube_roots", "math calls", None),
    ("remedies", as_it_is, "sines_and_cosines", "math calls", None),
    ("remedies", as_it_is, "indexed_sum", "dependency", "partial_results"),
    ("remedies", as_it_is, "long_terms", "scalar", "simd"),
    ("remedies", as_it_is, "narrow", "narrow vectors", "wider_vectors"),
    ("remedies", with_vectors_of(16), "narrow", "unfused", "target_with_fma"),
    ("remedies", with_vectors_of(64), "fused", "narrow vectors", "widest_vectors"),
    ("remedies", as_it_is, "unfused", "unfused", "contraction"),
    ("remedies", as_it_is, "fused", "compute", None),
    ("remedies", with_rate("gather_32", 0.5), "gathered", "indirect", "no_gathers"),
    ("remedies", slower(3), "gathered", "indirect", None),
    ("remedies", as_it_is, "updates", "cache", "unroll_and_jam"),
    ("remedies", as_it_is, "integers", "scalar", "simd"),
    ("remedies", as_it_is, "shuffle", "miss latency", "huge_pages"),
    ("remedies", as_it_is, "allocations", "calls", "allocate_once"),
    ("remedies", as_it_is, "qsort", "calls", "inline_callback"),
    ("interpreted_loop", as_it_is, "", "interpreter", "whole_arrays"),
    ("small_calls", as_it_is, "", "small calls", "stack_calls"),
    ("scalar_recurrence", as_it_is, "", "small calls", "compile"),
    ("group_lambda", as_it_is, "ranges", "small calls", "group_methods"),
    ("row_lambda", as_it_is, "areas", "small calls", "whole_columns"),
    ("powers", as_it_is, "", "math calls", "products"),
    ("blas_on_one_thread", with_all_threads_allowed, "", "serial", None),
    ("temporaries", as_it_is, "", "temporaries", "slices"),
    ("python_job", as_it_is, "", "page faults", "reuse_arrays"),
    ("blas_on_one_thread", as_it_is, "", "serial", "blas_threads"),
]


def test_the_cases_cover_every_obstacle_and_remedy():
    assert {case[3] for case in CASES} == set(Obstacle)
    assert {case[4] for case in CASES} == {*RemedyName, None}


@pytest.mark.parametrize(("name", "change", "function", "obstacle", "remedy"), CASES)
def test_it_is_given_and_worded(name, change, function, obstacle, remedy):
    profile = profile_of(change(frozen_recording(name)))
    part = next(x for x in profile.python or profile.regions if function in ("", x.row.kernel))
    found = {(x.obstacle, x.remedy and x.remedy.name): x for x in part.findings}
    finding = found[obstacle, remedy]
    assert evidence_text(finding).endswith(".")
    assert remedy_text(finding).endswith(".") == bool(remedy)
    assert not remedy or " ".join(finding.remedy.flags) in remedy_text(finding)


@pytest.mark.parametrize("name", RemedyName)
def test_numba_is_never_given_a_flag_or_a_directive(name):
    text = remedy_text(Finding(Obstacle.SCALAR, Unoptimised(), Build(is_numba=True).remedy(name)))
    assert not any(word in text for word in (" -", "omp ", "Build", "schedule(runtime)"))


@pytest.mark.parametrize(
    ("text", "no_gathers", "flush"),
    [
        ("GNU C17 11.4.0 -O2", "-mtune-ctrl=^use_gather", "-ffast-math"),
        ("GCC: (Debian 12.2.0-14) 12.2.0", "^use_gather_4parts", "-ffast-math"),
        ("GNU Fortran2008 13.2.0 -O2", "^use_gather_4parts", "-mdaz-ftz"),
        ("GNU C++17 14.1.0", "-mno-gather", "-mdaz-ftz"),
        ("GCC: (GNU) 14.1.0\0clang version 14.0.6", "None", "-ffast-math"),
        ("clang version 19.1.7", "-mno-gather", "-mdaz-ftz"),
    ],
)
def test_each_version_has_its_own_spelling(text, no_gathers, flush):
    compiler = Compiler.named_in(text)
    assert str(compiler.flag(Option.NO_GATHERS)).endswith(no_gathers)
    assert compiler.flag(Option.FLUSH_SUBNORMALS) == flush


@pytest.fixture(params=COMPILERS)
def compiler(request):
    return needs(request.param)


def built(compiler, source, *flags):
    return binary_at(str(Path(build("subject.c", source, *flags, compiler=compiler)).resolve()))


def advised_flags(compiler, name):
    """For a plain build with this compiler. None if it is not offered that remedy."""
    known = Compiler.named_in(built(compiler, "int main(void) {}").compilers)
    remedy = Build(known).remedy(name)
    return remedy and remedy.flags


def mnemonics(binary):
    start, end = binary.function_at(dict(binary.symbols())["kernel"])
    code = binary.read(start, end - start)
    return " ".join(x.text for x in instruction_set(binary.machine).decode_operations(code, start))


def test_every_flag_is_accepted_and_is_one_that_tune_tries(compiler):
    plain = built(compiler, "int main(void) {}")
    settings = flag_settings([compiler, "-std=c99"], [plain], allow_rounding=True)
    tried = {flag for group in settings for setting in group for flag in setting.flags.split()}
    remedies = filter(None, map(Build(Compiler.named_in(plain.compilers)).remedy, RemedyName))
    advised = {flag for remedy in remedies for flag in remedy.flags}
    build("accepted.c", "int main(void) {}", "-Werror", *advised, compiler=compiler)
    assert advised - {"-mprefer-vector-width=512"} <= tried  # which is only for such a CPU


@pytest.mark.parametrize("element", ["float", "double"])
def test_the_gathers_go(compiler, element):
    source = f"""void kernel({element} *restrict y, {element} *x, int *index, int n) {{
        for (int i = 0; i < n; i++) y[i] = 2 * x[index[i]] + y[i]; }} int main(void) {{}}"""
    target = ("-O3", "-march=sapphirerapids")
    assert "gather" in mnemonics(built(compiler, source, *target))
    if flags := advised_flags(compiler, RemedyName.NO_GATHERS):
        assert "gather" not in mnemonics(built(compiler, source, *target, *flags))


def test_subnormals_are_flushed(compiler):
    source = "int main(void) { volatile double x = 1e-300; x *= 1e-10; x *= 1e200; return x > 0; }"
    flags = advised_flags(compiler, RemedyName.FLUSH_SUBNORMALS)
    assert subprocess.call(built(compiler, source).path) == 1
    assert subprocess.call(built(compiler, source, *flags).path) == 0


@pytest.mark.parametrize("name", ["exp", "log", "sin", "cos", "pow", "expf", "powf"])
def test_vector_math_is_called(compiler, name):
    element = "float" if name.endswith("f") else "double"
    arguments = "x[i], y[i]" if "pow" in name else "x[i]"
    source = f"""#include <math.h>
        void kernel({element} *restrict y, {element} *x, int n) {{
            for (int i = 0; i < n; i++) y[i] = {name}({arguments}); }} int main(void) {{}}"""
    flags = advised_flags(compiler, RemedyName.VECTOR_MATH)
    assert VECTORISED_MATH.fullmatch(name)
    imports = built(compiler, source, *flags, "-lm").imports.values()
    assert any(each.startswith("_ZGV") for each in imports)


@pytest.mark.parametrize("sysroot", ["", *os.getenv("OBJBLAS_TEST_SYSROOTS", "").split()])
@pytest.mark.parametrize("size", [300_000, 5_000_000, 50_000_000])
def test_malloc_keeps_freed_memory(sysroot, size):
    source = f"""#include <stdio.h>
        #include <stdlib.h>
        #include <sys/resource.h>
        int main(void) {{
            for (int step = 0; step < 10; step++) {{
                volatile char *arrays[3];
                for (int a = 0; a < 3; a++) arrays[a] = malloc({size});
                for (int a = 0; a < 3; a++)
                    for (long i = 0; i < {size}; i += 4096) arrays[a][i] = 1;
                for (int a = 0; a < 3; a++) free((void *)arrays[a]);
            }}
            struct rusage usage; getrusage(RUSAGE_SELF, &usage); printf("%ld", usage.ru_minflt);
        }}"""
    flags = []
    if sysroot:
        loader = f"{sysroot}/lib64/ld-linux-x86-64.so.2"
        flags = [f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", f"-L{sysroot}/usr/lib64"]
        flags += [f"-Wl,--dynamic-linker={loader},-rpath,{sysroot}/lib64"]
    program = build("churn.c", source, *flags)
    faults = int(subprocess.check_output(program, env=dict(KEEP_FREED_MEMORY)))
    assert faults < 3 * size / 4096 + 1000  # each page once, and the program's start
