"""--within keeps the times and the exact counts of one phase."""

import sys
from pathlib import Path

import pytest

from programs import LONG, WORK, build, by_name, needs, needs_x86, share_under, working

pytestmark = needs_x86
SINK = "volatile double sink;\n"


def flops_within(cli, name, *command):
    done = cli(f"profile --json --within {name}", *command)
    assert done.status == 0, done.err
    return done, {name: row["flops"] for name, row in by_name(done).items() if row["flops"]}


@pytest.mark.parametrize(
    "phase",
    [
        "__attribute__((noipa)) double solve(void) { sink = work(LONG); return 0; }",
        "__attribute__((noipa)) double solve(void) { return work(LONG); }",
        "static inline double solve(void) { return work(LONG); }",
        "__attribute__((noipa)) double again(int n);\n"
        "__attribute__((noipa)) double solve(void) { static int n; if (n++ % 2) return 0;\n"
        "  sink = again(1); sink = work(LONG); return 0; } double again(int n) { return solve(); }",
    ],
    ids=["plain", "tail call", "inlined", "recursive"],
)
def test_a_function_that_other_phases_call_too_has_exact_counts(cli, phase):
    body = "work(2 * LONG); sink = solve(); work(LONG); sink = solve(); work(LONG)"
    done, flops = flops_within(cli, "solve", working(body, before=SINK + phase))
    assert flops == {"work": 4 * LONG}
    assert share_under(done, "solve") == 1
    assert by_name(done)["work"]["time_share"] > 0.9


def test_an_inlined_phase_has_its_own_loops_and_not_its_callers(cli):
    before = f"""{SINK}static inline void solve(long n) {{
        while (n--) sink = 7 / sink + 1; }}"""
    body = "sink = 3; solve(count * LONG);\nfor (long n = LONG; n--;) sink = 5 / sink"
    _, flops = flops_within(cli, "solve", working(body, before=before))
    assert sum(flops.values()) == 2 * LONG


def test_an_exception_ends_a_phase(cli):
    source = f"""{WORK}{SINK}
    namespace physics {{ template <class T> __attribute__((noipa)) void solve(T n) {{
        sink = work(n); throw 1; }} }}
    int main() {{ try {{ physics::solve({LONG}); }} catch (int) {{ sink = work({LONG}); }} }}"""
    _, flops = flops_within(cli, "solve", build("p.cpp", source, "-w"))
    assert flops == {"work": 2 * LONG}


@pytest.mark.parametrize(("name", "calls"), [("solve", 2), ("element", 2)])
def test_threads_within_a_phase_and_a_phase_within_threads(cli, name, calls):
    before = f"""{SINK}__attribute__((noipa)) void element(void) {{ sink = work(LONG); }}
    __attribute__((noipa)) void sweep(int is_solving) {{
        _Pragma("omp parallel num_threads(2)")
        {{ if (is_solving) element(); else sink = work(LONG); }} }}
    __attribute__((noipa)) void solve(void) {{ sweep(1); sink = 0; }}"""
    program = working("sweep(0); solve(); sweep(0)", "-fopenmp", before=before)
    _, flops = flops_within(cli, name, program)
    assert flops == {"work": calls * 2 * LONG}


def test_fortran_in_any_case(cli):
    source = """module m
  real(8), volatile :: x = 3
contains
  subroutine steps(n)
    do i = 1, n
      x = 7 / x + 1
    end do
  end subroutine
  subroutine Conj_Grad(n)
    call steps(n)
  end subroutine
end module
use m
call steps(9000000)
call conj_grad(5000000 + command_argument_count())
end"""
    _, flops = flops_within(cli, "CONJ_GRAD", build("p.f90", source))
    assert sum(flops.values()) == 10**7


def test_a_python_function(cli):
    build("lib.c", WORK, "-shared", "-fPIC")
    Path("job.py").write_text(f"""import ctypes, time
lib = ctypes.CDLL("./lib")
def helper(n):
    lib.work(n)
def solve():
    helper({LONG})
    time.sleep(0.1)
helper({2 * LONG})
solve()
helper({LONG})""")
    done, flops = flops_within(cli, "solve", "--", sys.executable, "job.py")
    assert flops["work"] == 2 * LONG
    assert {row["kernel"] for row in done.json["python"]} == {"helper", "solve"}


def test_valgrind_counts_a_plain_phase(cli):
    needs("valgrind")
    before = f"{SINK}__attribute__((noipa)) void solve(void) {{ sink = work(LONG / 4); }}"
    program = working("work(LONG / 8); solve()", before=before)
    _, flops = flops_within(cli, "solve", "--counter", "valgrind", program)
    assert flops == {"work": LONG // 2}


def test_a_misspelt_name_is_refused_and_the_times_are_kept(cli):
    done = cli("profile --within wrok", working("work(LONG)"))
    assert done.status == 2
    assert "Did you mean work?" in " ".join(done.err.split())
    assert "work" in done.out


STEP = SINK + "__attribute__((noipa)) void step(int n) { sink = work(n < 3 ? LONG : LONG / 2); }"


def test_both_runs_measure_the_first_calls_and_only_the_counted_one_stops(cli, told):
    body = """work(LONG);
    for (int n = 0; n < 6; n++) step(n), work(1000);
    if (COUNTED) sleep(100);
    TELL("%d", COUNTED); fputs("x", fopen("ended", "a"))"""
    done, flops = flops_within(cli, "step --calls 3", working(body, before=STEP))
    assert flops == {"work": 6 * LONG}
    assert told() == ["0"]
    assert Path("ended").read_text() == "x"
    assert "not sampled" not in done.said
    assert "less work" not in done.said


def test_only_the_first_calls_are_sampled(cli):
    before = SINK + "DEFINE(later)\n__attribute__((noipa)) void step(int n) {"
    before += " sink = n < 2 ? work(LONG) : later(LONG); }"
    program = working("for (int n = 0; n < 5; n++) step(n)", before=before)
    said = cli("profile --counter none --within step --calls 2", program).said
    assert "within 2 calls of step" in said
    assert "later" not in said


def test_a_run_with_fewer_calls_is_measured_whole(cli):
    program = working("step(0); step(1)", before=STEP)
    assert flops_within(cli, "step --calls 9", program)[1] == {"work": 4 * LONG}


def test_a_counted_run_on_the_real_files_is_not_cut_short(cli):
    body = 'for (int n = 0; n < 4; n++) step(n); fputs("x", fopen("ended", "a"))'
    _, flops = flops_within(cli, "step --calls 1 --in-place", working(body, before=STEP))
    assert flops == {"work": 2 * LONG}
    assert Path("ended").read_text() == "xx"


@pytest.mark.parametrize("options", ["--calls 2", "--within absent --calls 2"])
def test_calls_of_no_function_are_refused_before_the_run(cli, options):
    done = cli(f"profile {options}", working('fopen("ran", "w")'))
    assert done.status == 2
    assert not Path("ran").exists()


def test_calls_that_were_inlined_are_not_counted(cli):
    before = SINK + "__attribute__((always_inline)) extern inline void step(void);\n"
    before += "void step(void) { sink = work(LONG); }"
    done = cli("profile --within step --calls 1", working("step(); step()", "-w", before=before))
    assert done.status == 1
    assert "is inlined" in done.said


def test_before_a_long_count_come_the_times_and_a_function_for_calls(cli, monkeypatch):
    estimate = "objblas.profiler.record.native.counting.NativeCounter.expected_seconds"
    monkeypatch.setattr(estimate, lambda *_: 1000)
    program = working("for (int n = 0; n < count + 3; n++) step(n)", before=STEP)
    errors = " ".join(cli("profile", program).err.split())
    assert errors.index("work program.c") < errors.index("Counting will take")
    assert "--within step --calls 10" in errors
