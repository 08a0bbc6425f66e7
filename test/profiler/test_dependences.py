"""Loops whose dependences are known, as real compilers build them. Only the counted run decides."""

import json

import pytest

from objblas.profiler.analyse.nests.source_text import LoopText
from objblas.profiler.diagnose.profile import profile_of
from objblas.profiler.record.command import record_command
from objblas.profiler.recording.conditionals import compiled_lines
from objblas.profiler.recording.statements import LoopStatement
from objblas.report.text.dependences import independence_text
from objblas.report.text.remedies import remedy_text
from programs import build, needs, needs_two_cpus, needs_x86

pytestmark = needs_x86

# The body of a loop over i, and whether its iterations are independent.
BODIES = {
    "plain": ("a[i] = b[i] + 2 * c[i];", True),
    "in_place": ("a[i] = 0.5 * a[i] + b[i];", True),
    "scratch_scalar": ("t = b[i] + c[i]; a[i] = t * t;", True),
    "scratch_array": ("fill(w, b[i]); a[i] = w[0] + w[3];", True),
    "even_from_odd": ("d[2 * i] = d[2 * i - 1] + b[i];", True),
    "indexed_load": ("a[i] = 2 * b[place[i]];", True),
    "recurrence": ("a[i] = 0.5 * a[i - 1] + b[i];", False),
    "forwarded": ("c[i] = a[i - 1] + 1; a[i] = 2 * b[i];", False),
    "reads_ahead": ("a[i] = 0.5 * a[i + 1] + b[i];", False),
    "far_back": ("d[i + 100] = 0.5 * d[i] + b[i];", False),
    "overlapping": ("q[i] = 0.5 * p[i] + 1;", False),
    "lagging_scalar": ("a[i] = b[i] + t; t = b[i];", False),
    "sum": ("t += b[i] * c[i];", False),
    "largest": ("if (b[i] > t) t = b[i];", False),
    "packing": ("if (b[i] > 2) a[k++] = b[i];", False),
    "histogram": ("w[place[i] % 4] += b[i];", False),
    "in_a_callee": ("a[i] = smoothed(b[i]);", False),
}
HEAD = """
enum { N = 600 };
double a[N + 2], b[N], c[N], d[2 * N], w[4], state, sink;
int place[N];
__attribute__((noinline)) void fill(double *v, double x) { v[0] = x; v[3] = 2 * x; }
__attribute__((noinline)) double smoothed(double x) { return state = 0.5 * state + x; }
"""
KERNEL = """__attribute__((noinline)) void {name}(double *p, double *q, int n) {{
    double t = sink;
    int k = 0;
    for (int i = 1; i < n; i++) {{
        {body}
    }}
    if (n < 0) sink = t + k;
    {keep}
}}
"""
MAIN = """volatile int length = N;
int main(void) {
    for (int i = 0; i < N; i++) b[i] = i % 5, place[i] = i * 7 % N;
"""
ROUNDS = {"fast": 150_000, "slow": 30_000}
SLOW = ("scratch_array", "recurrence", "sum", "largest", "packing", "histogram", "in_a_callee")


def program_of_all_bodies():
    kernels = (
        KERNEL.format(name=name, body=body, keep="sink = t / 1e9;" * (name in ("sum", "largest")))
        for name, (body, _) in BODIES.items()
    )
    calls = (
        f"for (int round = 0; round < {ROUNDS['slow' if name in SLOW else 'fast']}; round++)"
        f" {name}(d, d + 3, length);\n"
        for name in BODIES
    )
    return "".join((HEAD, *kernels, MAIN, *calls, "}"))


def loops_of(program):
    recording, failure = record_command([program])
    assert not failure
    return [region for region in profile_of(recording).regions if region.is_loop]


@pytest.mark.parametrize(("compiler", "level"), [("gcc", "-O2"), ("gcc", "-O3"), ("clang", "-O2")])
@pytest.mark.thorough
def test_a_dependent_loop_is_never_called_independent(compiler, level):
    program = build("bodies.c", program_of_all_bodies(), level, compiler=needs(compiler))
    loops = {x.row.kernel: x for x in reversed(loops_of(program)) if x.row.kernel in BODIES}
    verdicts = {name: loop.is_independent for name, loop in loops.items() if loop.nest}
    assert len(verdicts) >= 12  # a very fast one may be too cold to be watched
    assert verdicts == {name: BODIES[name][1] for name in verdicts}
    for name in set(verdicts) - {"sum", "largest"}:
        remedies = [each.remedy for each in loops[name].findings if each.remedy]
        own = [x.name for x in remedies if x.target.loop == loops[name].nest.loops[0].name]
        assert verdicts[name] or not {"simd", "threads"}.intersection(own)


NESTS = """module nests
contains
  subroutine gauss_seidel(n, u)
    real(8) :: u(n, n)
    do j = 2, n - 1
      do i = 2, n - 1
        u(i, j) = 0.25 * (u(i - 1, j) + u(i + 1, j) + u(i, j - 1) + u(i, j + 1))
      end do
    end do
  end subroutine
  subroutine by_rows(n, u, v)
    real(8) :: u(n, n), v(n, n)
    do i = 1, n
      do j = 2, n
        v(i, j) = 0.5 * v(i, j - 1) + u(i, j)
      end do
    end do
  end subroutine
  subroutine skewed(n, u, v)
    real(8) :: u(n, n), v(n, n)
    do i = 2, n
      do j = 1, n - 1
        v(i, j) = 0.5 * v(i - 1, j + 1) + u(i, j)
      end do
    end do
  end subroutine
end module
use nests
real(8), save :: u(300, 300) = 1, v(300, 300) = 1
integer, volatile :: n = 300
do k = 1, 600
  if (k <= 200) call gauss_seidel(n, u)
  call by_rows(n, u, v)
  call skewed(n, u, v)
end do
end
"""


@pytest.mark.thorough
def test_each_loop_of_a_nest_has_its_own_dependences_and_steps():
    found = loops_of(build("nests.f90", NESTS, "-fno-inline", "-fno-ipa-cp"))
    loops = {x.row.location.rpartition(":")[2]: x for x in found}
    sweep, by_rows, skewed = loops["6"], loops["14"], loops["22"]

    def verdicts(loop):
        return [level.independence.verdict for level in loop.nest.loops[:2]]

    def remedies(loop):
        return {each.remedy.name for each in loop.findings if each.remedy}

    assert verdicts(sweep) == [False, False]
    assert "Line 7 reads what line 7 wrote to u one iteration before." in independence_text(
        sweep.nest.loops[1].independence
    )
    assert not remedies(sweep)
    assert verdicts(by_rows) == [False, True]
    assert {x.steps[:2] for x in by_rows.nest.accesses if "u" in x.arrays} == {(2400, 8)}
    assert verdicts(skewed) == [True, False]
    assert not remedies(skewed) & {"interchange", "tiling", "unroll_and_jam", "blocking"}


def test_a_store_that_never_ran_leaves_the_verdict_open():
    source = """double a[2000], b[2000];
    __attribute__((noipa)) void mend(int n) {
        for (int i = 1; i < n; i++) {
            b[i] = 0.5 * b[i] + 1;
            if (__builtin_expect(b[i] < 0, 0))
                a[i] = a[i - 1];
        }
    }
    int main(void) { for (int round = 0; round < 100000; round++) mend(2000); }"""
    assert loops_of(build("unrun.c", source))[0].is_independent is None


LOCAL_SCRATCH = """double a[3000], b[3000];
static inline void halves(double x, double *out) { out[0] = x / 2; out[1] = x * x; }
__attribute__((noipa)) void in_registers(int n) {
    double pair[2];
    for (int i = 0; i < n; i++) {
        pair[0] = b[i] + 1;
        pair[1] = b[i] * b[i];
        a[i] = pair[0] / pair[1];
    }
}
__attribute__((noipa)) void on_the_stack(int n, int m) {
    double row[64];
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < m; j++)
            row[j] = b[i] + j;
        a[i] = row[i % m];
    }
}
__attribute__((noipa)) void passed_on(int n) {
    double pair[2];
    for (int i = 0; i < n; i++) {
        halves(b[i], pair);
        a[i] = pair[0] / pair[1];
    }
}
__attribute__((noipa)) void declared_inside(int n) {
    for (int i = 0; i < n; i++) {
        double pair[2];
        halves(b[i], pair);
        a[i] = pair[0] / pair[1];
    }
}
__attribute__((noipa)) void shifted(int n) {
    double last[2] = {1, 1};
    for (int i = 0; i < n; i++) {
        last[1] = last[0];
        last[0] = b[i];
        a[i] = last[0] / last[1];
    }
}
int main(void) {
    for (int i = 0; i < 3000; i++) b[i] = i + 1;
    for (int round = 0; round < 20000; round++) {
        in_registers(3000), passed_on(3000), declared_inside(3000), shifted(3000);
        on_the_stack(200, 40);
    }
}"""


@pytest.mark.thorough
def test_a_local_array_that_threads_would_share_is_named_or_leaves_the_verdict_open():
    found = {
        level.name.location.rpartition(":")[2]: level.independence
        for loop in loops_of(build("scratch.c", LOCAL_SCRATCH))
        for level in (loop.nest.loops if loop.nest else ())
    }
    assert (found["5"].verdict, found["5"].scratch_arrays) == (True, ("pair",))
    assert (found["13"].verdict, found["13"].scratch_arrays) == (True, ("row",))
    assert found["21"].verdict is None
    assert (found["27"].verdict, found["27"].scratch) == (True, ())
    assert not found["35"].verdict


@pytest.mark.parametrize(
    ("body", "overwritten"),
    [
        ("t[0] = a[i]; a[i] = t[0];", {"t": True}),
        ("best[0] = i;", {"best": False}),
        ("for (k = first[i]; k < first[i + 1]; k++) value[k] = 0;", {}),
        ("double *row = a + n * i; row[0] = 1;", {}),
        ("cells[i].v[0] = 1;", {}),
        ("a[k++] = 1;", {}),
        ("k = next(); a[k] = 1;", {}),
    ],
)
def test_the_arrays_whose_same_elements_each_iteration_sets(body, overwritten):
    lines = {1: "for (i = 0; i < n; i++) {", 2: body, 3: "}"}
    assert LoopText("a.c", lines, LoopStatement(1, 1, 3)).overwritten_arrays() == overwritten


SUMS = """#include <stdio.h>
double x[1000], y[1000];
__attribute__((noipa)) void scale(double *to, const double *from, int n) {
    for (int i = 0; i < n; i++)
        to[i] = ((from[i] * 0.5 + 1) * from[i] + 2) * from[i];
}
int main(void) { for (int round = 0; round < 400000; round++) scale(y, x, 1000); }
"""


def test_the_json_has_the_findings_and_each_loops_verdict(cli):
    document = json.loads(cli("profile --json", build("sums.c", SUMS)).out)
    assert document["loops"][0]["independent"] is True
    assert document["loops"][0]["integer_operations"] > 0
    first = document["findings"][0]
    assert set(first) == {"location", "obstacle", "remedy", "gain", "text"}
    assert first["location"] == document["loops"][0]["location"]
    assert first["obstacle"] == document["loops"][0]["obstacle"]


def test_an_inner_loops_counter_is_private_even_if_nothing_reads_it():
    lines = ["do j = 1, n", "do substep = 1, 8", "u(j) = 2 * u(j)", "end do", "end do"]
    text = LoopText("a.f90", dict(enumerate(lines, 1)), LoopStatement(1, 1, 5))
    assert text.scalars() == (["substep"], [], [])


def test_a_variable_that_is_never_read_is_private_only_if_it_is_always_set():
    lines = ["do j = 1, n", "width = 2 * u(j)", "if (u(j) > 0) found = j", "end do"]
    text = LoopText("a.f90", dict(enumerate(lines, 1)), LoopStatement(1, 1, 4))
    assert text.scalars() == (["width"], [], ["found"])


STREAMS = """#include <stdlib.h>
enum { N = 12000000 };
int main(void) {
    double *x = malloc(8L * N), sum = 0;
    int *column = malloc(4L * N);
    for (int i = 0; i < N; i++) x[i] = 1, column[i] = PLACE;
    for (int round = 0; round < 2; round++)
        for (int i = 0; i < N; i++)
            sum += x[column[i]];
    return sum < 0;
}"""


@pytest.mark.parametrize(
    ("place", "is_lone"), [("i % 5 * (N / 5) + i / 5", False), ("i * 2654435761u % N", True)]
)
def test_indices_that_jump_among_a_few_streams_can_be_prefetched(place, is_lone):
    recording, _ = record_command([build("streams.c", STREAMS, f"-DPLACE={place}")])
    jumping = max(recording.observations.accesses, key=lambda each: each.jumps)
    assert jumping.lone_share > 0.9 if is_lone else jumping.lone_share < 0.1


def test_only_the_branch_that_was_compiled_is_read():
    lines = dict(enumerate(["#if A", "a;", "#elif B", "b;", "#else", "c;", "#endif"], 1))
    assert [x for x in compiled_lines(lines, {4}).values() if x.endswith(";")] == ["b;"]
    assert compiled_lines(lines, set()) == lines


def test_a_store_that_was_moved_behind_the_loops_start_is_no_dependence():
    cases = (f"case {n}:\n a[i] += {x}[i] * {x}[i];\n break;" for n, x in enumerate("bcde"))
    source = f"""float a[4000], b[4000], c[4000], d[4000], e[4000]; int kind[4000];
    __attribute__((noipa)) void update(void) {{
        for (int i = 0; i < 4000; i++)
            switch (kind[i]) {{ default: {" ".join(cases)} }}
    }}
    int main(void) {{
        for (int i = 0; i < 4000; i++) kind[i] = i % 4;
        for (int round = 0; round < 20000; round++) update();
    }}"""
    assert loops_of(build("switched.c", source, "-O3"))[0].is_independent is not False


DIRECTIVES = """double a[200000], b[200000], u[400][400], v[400][400];
__attribute__((noipa)) void guarded(int n) {
#ifdef WITH_THREADS
#pragma omp parallel for
#endif
    for (int i = 0; i < n; i++)
        a[i] = 1 / (b[i] + 2) + 1 / (b[i] + 3);
}
__attribute__((noipa)) void out_of_date(int n) {
#pragma omp parallel for
    for (int i = 2; i < n; i++)
        a[i] = 1 / (a[i - 2] + 2);
}
__attribute__((noipa)) void with_vectors(int n) {
    for (int j = 0; j < n; j++)
        for (int i = 0; i < n; i++)
            u[j][i] = 1 / (v[j][i] + 2) + 1 / (v[j][i] + 3);
}
int main(void) {
    for (int round = 0; round < 300; round++) guarded(200000), with_vectors(400);
    for (int round = 0; round < 100; round++) out_of_date(200000);
}"""


@needs_two_cpus
def test_advice_on_threads_keeps_vectors_and_trusts_no_directive_that_is_switched_off():
    recording, _ = record_command([build("directives.c", DIRECTIVES, "-O3")], threads=2)
    recording.samples.preempted_seconds = 0
    serial = {
        region.row.kernel: remedy_text(finding)
        for region in profile_of(recording).regions
        for finding in region.findings
        if finding.obstacle == "serial"
    }
    assert "also needs #ifdef WITH_THREADS" in serial["guarded"]
    assert "out_of_date" not in serial
    assert "Put omp simd on the i loop at directives.c:16" in serial["with_vectors"]
