"""Whole profiles of programs whose counts are known. They need Valgrind, and never skip."""

import sys
from pathlib import Path

import pytest
from pytest import approx

import objblas
from programs import EXAMPLES, LONG, build, by_name, working


@pytest.mark.quiet
def test_flops_and_bytes_of_known_kernels(cli, monkeypatch):
    small = ((2**15, 8, 64), (2**18, 16, 64))  # so that small arrays stream from memory
    monkeypatch.setattr(
        "objblas.profiler.record.valgrind._geometry", lambda _, ways, line: small[ways > 12]
    )
    program = build("known", EXAMPLES / "known_counts.c", "-O3", "-fopenmp")
    done = cli("profile --json --threads 2 --top 40", program)
    rows = by_name(done)
    known = [line.split() for line in done.err.splitlines() if line.split()[0] in rows]
    assert len(known) == 7
    for name, flops, moved, _ in known:
        assert rows[name]["flops"] == approx(float(flops), rel=0.002), name
        assert not int(moved) or rows[name]["bytes"] == approx(float(moved), rel=0.02), name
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
        "Rough",
        "work (program.c:",
        "divisions",
    ):
        assert words in done.said
    [row] = [row for row in objblas.load("results.csv") if row.kernel == "work"]
    assert row.flops == 4 * LONG
    assert row.threads == 1
    assert row.input == "program"
    assert row.obstacle == "division"
    assert row.bytes_l2 is not None
    assert row.bytes_llc is None
    assert row.gflops == approx(row.flops / row.seconds / 1e9)
    assert row.gain == approx(100 / row.percent_of_level)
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


def test_a_library_that_picks_other_kernels_is_one_row(cli):
    picking = "DEFINE(wide) double entry(long n) { return COUNTED ? work(n) : wide(n); }"
    working("", "-shared", "-fPIC", name="libpick", before=picking)
    source = "double entry(long); int main() { return entry(LONG) < 0; }"
    rows = by_name(cli("profile --json", build("main.c", source, f"-DLONG={LONG}", "./libpick")))
    assert rows["libpick"]["flops"] == 2 * LONG
    assert rows["libpick"]["seconds"] > 0
    assert not {"wide", "work"} & set(rows)


def test_python(cli):
    code = "x = 3.0\nfor _ in range(150000): x = 7 / x + 1"
    rows = by_name(cli("profile --json --top 999 --", sys.executable, "-S", "-c", code))
    assert sum(row["flops"] or 0 for row in rows.values()) == approx(300_000, rel=0.02)
