"""Whole profiles of programs whose counts are known."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

import objblas
from programs import EXAMPLES, IS_X86, LONG, build, by_name, needs_x86, working


@pytest.mark.quiet
@pytest.mark.parametrize("counter", ["auto", "valgrind"])
def test_flops_and_bytes_of_known_kernels(cli, monkeypatch, counter):
    if IS_X86:
        shapes = [(1, 8), (2, 8), (8, 16)]
        monkeypatch.setattr("objblas.profiler.record.native.caches.cache_shapes", lambda *_: shapes)
    small = ((2**15, 8, 64), (2**18, 16, 64))  # so that small arrays stream from memory
    monkeypatch.setattr(
        "objblas.profiler.record.valgrind._geometry", lambda _, ways, line: small[ways > 12]
    )
    program = build("known", EXAMPLES / "known_counts.c", "-O3", "-fopenmp")
    done = cli("profile --json --threads 2 --top 40 --counter", counter, program)
    rows = by_name(done)
    known = [line.split() for line in done.err.splitlines() if line.split()[0] in rows]
    assert len(known) == 7
    for name, flops, moved, _ in known:
        assert rows[name]["flops"] == approx(float(flops), rel=0.002), name
        margin = 0.01 if rows[name]["counter"] == "native" else 0.02
        assert not int(moved) or rows[name]["bytes"] == approx(float(moved), rel=margin), name
        assert rows[name]["location"].split(":")[0].endswith("known_counts.c")
    triad, polynomial = rows["triad"], rows["polynomial"]
    assert triad["bytes_l1"] == approx(12 * triad["flops"], rel=0.01)
    assert polynomial["dtype"] == "fp32"
    assert polynomial["flops_fp64"] == 0
    assert triad["flops_fp32"] == 0
    assert (polynomial["vector_share"], polynomial["fused_share"]) == approx((1, 1), abs=0.07)
    assert {row["counts_source"] for row in rows.values() if row["flops"]} == {"simulated"}


@pytest.mark.quiet
def test_the_table_the_advice_and_the_saved_rows(cli):
    program = working('printf("result %g\\n", work(2 * LONG))')
    done = cli("profile --plot p.svg --threads 1 --", program)
    for words in (
        "runs twice",
        "result 3.19",
        "simulated",
        "--counter none",
        "work (program.c:",
    ):
        assert words in done.said
    [row] = [row for row in objblas.load("results.csv") if row.kernel == "work"]
    assert row.flops == 4 * LONG
    assert row.threads == 1
    assert row.input == "program"
    assert row.obstacle
    assert row.bytes_l2 is not None
    assert row.counter == ("native" if IS_X86 else "valgrind")
    assert row.gflops == approx(row.flops / row.seconds / 1e9)
    assert cli("compare results.csv results.csv").status == cli("report results.csv").status == 0
    assert "<svg" in Path("p.svg").read_text()


def test_fortran_and_cpp_functions_have_their_own_names(cli):
    fortran = """
module m
contains
   subroutine relax(x)
      real(8) :: x(:)
      !$omp parallel do
      do i = 1, size(x); x(i) = 7/x(i) + 1; end do
   end subroutine
end module
subroutine outside(x)
   real(8) :: x(50000)
   x = x*3
end subroutine
program mine
   use m
   real(8), save :: x(50000) = 3
   real(8), volatile :: y = 3
   call relax(x); call outside(x)
   do i = 1, 6000000; y = 7/y + 1; end do
   do i = 1, 5; call relax(x); call outside(x); end do
   print *, x(1)
end program
"""
    rows = by_name(cli("profile --json", build("f.f90", fortran, "-fopenmp", "-fno-inline")))
    assert [rows[name]["flops"] for name in ("relax", "outside", "mine")] == [
        600_000,
        300_000,
        12e6,
    ]
    cpp = """
namespace ns { template <class T> __attribute__((noipa)) T grow(T x) {
    for (int i = 0; i < 90000; i++) x += 1; return x; } }
__attribute__((noipa)) double twice(double x) { for (int i = 0; i < 70000; i++) x += 2; return x; }
__attribute__((noipa)) float twice(float x) { for (int i = 0; i < 50000; i++) x += 2; return x; }
int main() { return ns::grow(1.0) + twice(1.0) + twice(1.f) < 0; }
"""
    rows = by_name(cli("profile --json", build("c.cpp", cpp)))
    names = ("ns::grow<double>", "twice(double)", "twice(float)")
    assert [rows[name]["flops"] for name in names] == [90_000, 70_000, 50_000]


def test_a_library_that_picks_other_kernels_under_valgrind_is_one_row(cli):
    picking = "DEFINE(wide) double entry(long n) { return COUNTED ? work(n) : wide(n); }"
    working("", "-shared", "-fPIC", name="libpick", before=picking)
    source = "double entry(long); int main() { return entry(LONG) < 0; }"
    program = build("main.c", source, f"-DLONG={LONG}", "./libpick")
    rows = by_name(cli("profile --json --counter valgrind", program))
    assert "other kernels" in rows["libpick"]["doubt"]
    assert rows["libpick"]["flops"] == 2 * LONG
    assert rows["libpick"]["seconds"] > 0
    assert not {"wide", "work"} & set(rows)


@pytest.mark.parametrize(("counter", "steps"), [("auto", 6_000_000), ("valgrind", 150_000)])
@pytest.mark.thorough
def test_python(cli, counter, steps):
    steps = steps if IS_X86 else 150_000
    code = f"x = 3.0\nfor _ in range({steps}): x = 7 / x + 1"
    command = (sys.executable, "-S", "-c", code)
    rows = by_name(cli("profile --json --top 999 --counter", counter, "--", *command))
    assert sum(row["flops"] or 0 for row in rows.values()) == approx(2 * steps, rel=0.02)
    if counter == "auto":
        assert "time is not counted" not in cli("profile --", *command).said


@pytest.mark.parametrize("counter", ["auto", "valgrind"])
@pytest.mark.thorough
def test_plugins_at_one_address_each_get_their_own(cli, counter):
    for name in "ab":
        working("", "-shared", "-fPIC", name=f"lib{name}", before=f"DEFINE(work_{name})")
    before = """#include <dlfcn.h>
        void use(char *file, char *name, long n) { void *library = dlopen(file, RTLD_NOW);
            ((double (*)(long))dlsym(library, name))(n); dlclose(library); }"""
    body = 'use("./liba", "work_a", LONG); use("./libb", "work_b", 3 * LONG)'
    rows = by_name(cli("profile --json --counter", counter, working(body, before=before)))
    assert rows["work_a"]["flops"] == 2 * LONG
    assert rows["work_b"]["flops"] == 6 * LONG
    assert rows["work_b"]["reps"] > rows["work_a"]["reps"] > 0


@pytest.mark.parametrize("counter", ["auto", pytest.param("valgrind", marks=pytest.mark.thorough)])
def test_a_library_that_ctypes_opens(cli, counter):
    working("", "-shared", "-fPIC", name="libwork")
    code = f"import ctypes; ctypes.CDLL('./libwork').work({LONG})"
    done = cli("profile --json --counter", counter, "--", sys.executable, "-S", "-c", code)
    assert by_name(done)["work"]["flops"] == 2 * LONG


@pytest.mark.parametrize("counter", ["auto", "valgrind"])
def test_work_before_an_exec_and_in_c11_threads(cli, counter):
    before = "#include <threads.h>\nDEFINE(other) int run(void *_) { return other(LONG); }"
    body = """thrd_t thread; thrd_create(&thread, run, 0); thrd_join(thread, 0);
        work(LONG); execlp("true", "true", (char *)0)"""
    rows = by_name(cli("profile --json --counter", counter, working(body, before=before)))
    for name in ("work", "other"):
        assert rows[name]["flops"] == 2 * LONG
        assert rows[name]["seconds"] > 0


@pytest.mark.parametrize("counter", ["auto", "valgrind"])
@pytest.mark.thorough
def test_a_large_array_on_the_stack(counter):
    before = """__attribute__((noipa)) double deep(long n) { volatile double x[n]; double sum = 0;
        for (long i = n; i--;) x[i] = 1, sum += x[i]; return sum; }"""
    line = f"profile --json --counter {counter} {working('deep(4000000)', before=before)}"
    shell = f'ulimit -s unlimited; exec "$0" -m objblas {line}'
    rows = json.loads(subprocess.check_output(["sh", "-c", shell, sys.executable]))["rows"]
    assert [row["flops"] for row in rows if row["kernel"] == "deep"] == [4_000_000]


@needs_x86
def test_a_program_with_gigabytes_of_static_data(cli):
    program = working("huge[count] = work(LONG)", before="volatile double huge[250000000];")
    assert by_name(cli("profile --json", program))["work"]["flops"] == 2 * LONG
