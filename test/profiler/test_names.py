"""Every loop has its own row, name and line, wherever its debug information is."""

import subprocess
from collections import Counter
from pathlib import Path

import pytest
from pytest import approx

from objblas.profiler.recording.statements import loop_statements
from programs import build, needs, needs_x86

pytestmark = needs_x86
INLINED = """double x[1000], y[1000];
static inline void blend(double s) {
    for (int i = 0; i < 1000; i++) y[i] = s * y[i] + x[i];
}
static inline void damp(double s) {
    for (int i = 0; i < 1000; i++) x[i] = x[i] / s;
}
int main(int count, char **words) {
    for (int r = 0; r < 40000; r++) { blend(0.5 * count); damp(1 + 1e-9 * count); }
}"""
BOTH = {("blend", "p.c:3"), ("damp", "p.c:6")}


def loops_of(cli, program, options=""):
    done = cli(f"profile --json --threads 1 {options}", program)
    return {(x["kernel"], Path(x["location"]).name): x for x in done.json["loops"]}


@pytest.mark.parametrize("compiler", ["gcc", "gfortran", "clang"])
@pytest.mark.thorough
def test_random_nests(compiler, monkeypatch, tmp_path):
    needs(compiler)
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "bench")
    from loop_names import verdicts

    builds = (["-O2"], ["-O3"], ["-O2", "-fopenmp"], ["-O3", "-fopenmp"])
    found = Counter(
        verdict
        for seed, flags in enumerate(builds, 200)
        for verdict, _ in verdicts(seed, compiler, flags, tmp_path)
    )
    assert found["right"] + found["right with no trips"] >= 0.95 * found.total(), found
    assert found["right"] >= 0.8 * found.total()


@pytest.mark.parametrize(("level", "seed"), [("-O3", 100), ("-O3", 104), ("-O2", 102)])
def test_loops_that_were_swapped_or_unevenly_unrolled_show_no_wrong_trips(
    level, seed, monkeypatch, tmp_path
):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "bench")
    from loop_names import verdicts

    assert "wrong trips" not in dict(verdicts(seed, "gfortran", [level], tmp_path))


def test_with_no_lines_and_no_constant_step_a_tile_is_not_taken_for_copies(cli):
    source = """typedef double pair __attribute__((vector_size(16)));
pair a[400], b[400], c[4];
__attribute__((noipa)) void tile(long depth, long step) {
    pair s = {0}, t = {0}, u = {0}, v = {0}, *x = a, *y = b;
    for (; depth--; x += step, y += step)
        s += x[0] * y[0], t += x[0] * y[1], u += x[1] * y[0], v += x[1] * y[1];
    c[0] = s, c[1] = t, c[2] = u, c[3] = v;
}
int main(void) { for (int r = 0; r < 500000; r++) tile(200, 2); }"""
    done = cli("profile --json", build("p.c", source, "-g0"))
    hottest = max(done.json["loops"], key=lambda row: row["flops"] or 0)
    assert hottest["trips"] in (None, 200)


def test_a_short_loop_in_a_parallel_one(cli):
    source = """double p[4000][3], f[4000][3];
__attribute__((noipa)) void kick(int n, int dims) {
#pragma omp parallel for
    for (int i = 0; i < n; i++)
        for (int d = 0; d < dims; d++)
            p[i][d] += 0.5 * f[i][d];
}
int main(void) { for (int r = 0; r < 3000; r++) kick(4000, 3); }"""
    loops = loops_of(cli, build("p.c", source, "-fopenmp"))
    assert [loops["kick", f"p.c:{line}"]["trips"] for line in (4, 5)] == [4000, 3]


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("inlining", ["inline", "__attribute__((noinline))"])
def test_lambdas_and_standard_algorithms_go_by_the_users_lines(cli, compiler, inlining):
    needs(compiler)
    source = f"""#include <algorithm>
#include <functional>
template <class Body> {inlining} void forall(int n, Body body) {{
    for (int i = 0; i < n; i++) body(i);
}}
double a[2000], b[2000];
int main(int count, char **) {{
    for (int step = 0; step < 10000; step++) {{
        forall(1000 * count, [=](int i) {{ a[i] = 2.25 / (a[i] + 1); }});
        forall(2000 * count, [=](int i) {{ b[i] += 3 * a[i]; }});
        std::transform(a, a + 500 * count, a, [](double x) {{ return x * 0.5; }});
        std::transform(a, a + 300 * count, b, b, std::plus<double>());
    }}
}}"""
    loops = loops_of(cli, build("p.cpp", source, compiler=compiler))
    flops = {line: loops["main", f"p.cpp:{line}"]["flops"] for line in (9, 10, 11, 12)}
    assert flops == {9: 2e7, 10: 4e7, 11: 5e6, 12: 3e6}


@pytest.mark.parametrize("flags", [[], ["-s"]])
def test_a_loops_cold_part_is_in_its_row(cli, flags):
    source = """double x[1000], y[1000]; long noted;
__attribute__((cold, noipa)) void note(void) { noted++; }
__attribute__((noipa)) void sweep(int n) {
    for (int i = 0; i < n; i++) {
        if (x[i] < 0) { note(); y[i] = y[i] / x[i] / x[i] / x[i]; }
        else y[i] = y[i] + x[i];
    }
}
int main(void) {
    for (int i = 0; i < 1000; i++) x[i] = i % 2 ? -1 : 1;
    for (int r = 0; r < 20000; r++) sweep(1000);
}"""
    hottest = cli("profile --json", build("p.c", source, *flags)).json["loops"][0]
    assert hottest["flops"] == 4e7


def test_continuation_lines_and_entry(cli):
    source = """subroutine grow(v, w, n)
  real(8) :: v(n, n), w(n, n)
  !$omp parallel do
  do j = 1, n
    do i = 1, n
      v(i, j) = 0.5d0 * v(i, j) &
     &        + 1
    end do
    do i = 2, n - 1
      w(i, j) = v(i - 1, j) &
     &        + v(i + 1, j)
    end do
  end do
  return
entry shrink(v, w, n)
  do i = 1, n
    v(i, 1) = 2.25d0 / v(i, 1)
  end do
end subroutine
real(8) :: a(100, 100) = 1, b(100, 100)
do k = 1, 3000
  call grow(a, b, 100 + command_argument_count())
  call shrink(a, b, 100 + command_argument_count())
end do
print *, a(1, 1), b(2, 2)
end"""
    loops = loops_of(cli, build("p.f90", source, "-O3", "-fopenmp"))
    assert loops["grow", "p.f90:5"]["trips"] == approx(100)
    assert loops["grow", "p.f90:9"]["trips"] == approx(98)
    assert {name for name, place in loops if place == "p.f90:16"} in ({"grow"}, {"shrink"})


@pytest.mark.parametrize(
    ("flags", "afterwards"),
    [
        ("-gsplit-dwarf", ""),
        ("-gsplit-dwarf -gdwarf-4", ""),
        ("", "objcopy --compress-debug-sections=zstd p"),
        ("", "objcopy --compress-debug-sections=zlib p"),
        ("", "objcopy --only-keep-debug p p.debug; strip p; objcopy --add-gnu-debuglink=p.debug p"),
    ],
)
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_debug_information_in_other_places_and_forms(cli, compiler, flags, afterwards):
    needs(compiler)
    program = build("p.c", INLINED, *flags.split(), compiler=compiler)
    needs("objcopy with zstd", subprocess.run(afterwards, shell=True).returncode == 0)
    assert loops_of(cli, program).keys() >= BOTH


def test_what_is_not_found_is_named(cli):
    program = build("p.c", INLINED, "-gsplit-dwarf", f"-ffile-prefix-map={Path.cwd()}=/gone")
    Path("p.dwo").unlink()
    done = cli("profile --page page.html", program)
    for text in (done.said, Path("page.html").read_text()):
        assert "/gone/p.c" in text
        assert "/gone/p.dwo" in text
    assert "-o p" not in done.out


def test_a_hundred_functions_all_get_their_lines(cli):
    kernels = "".join(
        f"__attribute__((noipa)) void f{n}(void) {{ for (int i = 0; i < 99999; i++) x = 7 / x; }}\n"
        for n in range(100)
    )
    calls = "".join(f"f{n}();" for n in range(100))
    program = build("p.c", f"volatile double x = 3;\n{kernels}int main(void) {{ {calls} }}")
    loops = loops_of(cli, program, "--top 200")
    assert loops.keys() == {(f"f{n}", f"p.c:{n + 2}") for n in range(100)}


@pytest.mark.parametrize(
    ("name", "text", "extents"),
    [
        (
            "a.c",
            'for (;;)\n if (a) b("for (");\n else\n  do { c; }\n  while (d);\n/* for (;;) */ e;',
            [(1, 5), (4, 5)],
        ),
        ("a.cpp", "for (auto x :\n {1, 2}) {\n while (x) f([&] { g(); });\n}", [(1, 4), (3, 3)]),
        (
            "a.f",
            "      DO 10 I = 1,\n     $ N\nC     DO J = 1, 2\n      DO10J=1,N\n   10 CONTINUE",
            [(1, 5), (4, 5)],
        ),
        (
            "a.F90",
            "rows: do while (a)\n done = 1\n do i = 1, 2; x = 'end do'; enddo\nend do rows",
            [(1, 4), (3, 3)],
        ),
        ("a.py", "for i in x:\n\n    while y:\n        z\n    w\nv", [(1, 5), (3, 4)]),
    ],
)
def test_loop_statements_are_found_in_each_language(name, text, extents):
    found = loop_statements(name, dict(enumerate(text.split("\n"), 1)))
    assert [(loop.first, loop.last) for loop in found] == extents
