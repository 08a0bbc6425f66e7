"""Loops' rows: one for each loop of the source, whatever the compiler made of it."""

import platform
import re
import subprocess
from pathlib import Path

import pytest
from pytest import approx

from programs import LONG, build, needs, needs_x86, working

pytestmark = needs_x86

NEST = """#include <stdio.h>
double a[1003], b[1003];
static inline void scale(int n, double *x, const double *y) {
    for (int i = 0; i < n; i++)
        x[i] = 0.5 * x[i] + y[i];
}
__attribute__((noipa, noinline)) void steps(int rounds, int n, double *x, double *y) {
    for (int round = 0; round < rounds; round++) {
        scale(n, x, y);
        y[round % n] += 1;
    }
}
void shared(int rounds, int n) {
#pragma omp parallel for schedule(dynamic, 7)
    for (int i = 0; i < n; i++) {
        double x = a[i];
        for (int k = 0; k < rounds; k++)
            x = 7 / x + 1;
        b[i] = x * 3;
    }
}
int main(int count, char **words) {
    steps(40000, 1002 + count, a, b);
    shared(4000, 1002 + count);
    printf("%g", b[7]);
}
"""


def by_place(done):
    return {(row["kernel"], Path(row["location"]).name): row for row in done.json["loops"]}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("level", ["-O1", "-O3"])
def test_a_loop_has_one_row_through_inlining_versions_and_outlining(cli, compiler, level):
    needs(compiler)
    program = build("nest.c", NEST, level, "-fopenmp", "-w", compiler=compiler)
    done = cli("profile --json --threads 1", program)
    loops = by_place(done)
    assert len(loops) == len(done.json["loops"])
    assert {row["scope"] for row in loops.values()} == {"loop"}
    inlined, inner = loops["scale", "nest.c:4"], loops["shared", "nest.c:17"]
    assert inlined["flops"] == 2 * 1003 * 40000
    assert inlined["trips"] == approx(1003, rel=0.01)
    assert inner["flops"] == 2 * 1003 * 4000
    assert inner["trips"] == approx(4000, rel=0.01)
    assert loops["steps", "nest.c:8"]["flops"] == 40000
    assert loops["shared", "nest.c:15"]["flops"] == 1003
    if level == "-O3":
        assert inlined["vector_bits"] >= 128


def test_fortrans_loops_and_array_statements(cli):
    source = """module m
contains
   subroutine relax(u, n)
      real(8) :: u(n, n)
      !$omp parallel do
      do j = 1, n
         do i = 1, n
            u(i, j) = 7/u(i, j) + 1
         end do
      end do
   end subroutine
end module
program mine
   use m
   real(8), save :: u(301, 301) = 3
   do step = 1, 200
      call relax(u, 301)
      u = u*1.5d0
   end do
   print *, u(7, 7)
end program
"""
    loops = by_place(
        cli("profile --json --threads 1", build("f.f90", source, "-O3", "-fopenmp", "-w"))
    )
    assert loops["relax", "f.f90:7"]["flops"] == 2 * 301**2 * 200
    assert sum(row["flops"] for place, row in loops.items() if place[0] == "mine") == 301**2 * 200
    assert ("mine", "f.f90:18") in loops


def test_without_debug_information_loops_go_by_their_offsets(cli):
    done = cli("profile --json", working("work(LONG)", "-g0"))
    first = done.json["loops"][0]
    assert first["kernel"] == "work"
    assert re.fullmatch(r"\+0x\w+", first["location"])
    assert first["flops"] == 2 * LONG
    assert "Build with -g" in done.err


def test_a_librarys_time_goes_to_the_loop_that_called_it_by_its_plain_name(cli):
    source = """#include <math.h>
#include <string.h>
char from[1 << 16], to[1 << 16]; volatile double sink; volatile long size = sizeof to;
int main(void) {
    for (int i = 0; i < 4000000; i++)
        sink = cbrt(i + sink);
    for (int i = 0; i < 50000; i++)
        memcpy(to, from, size), sink = to[i];
}"""
    done = cli("profile --record run.json", build("calls.c", source, "-lm"))
    assert re.search(r"main calls.c:5 .*\n  of which cbrt ", done.out)
    assert re.search(r"main calls.c:7 .*\n  of which memcpy ", done.out)
    again = cli("report --json run.json")
    assert {"cbrt", "memcpy"} <= {row["kernel"] for row in again.json["rows"]}
    assert by_place(again)["main", "calls.c:5"]["obstacle"] == "math calls"
    assert by_place(again)["main", "calls.c:7"]["bytes_l1"] == approx(2**17 * 50000, rel=0.1)


@pytest.mark.thorough
def test_compare_matches_loops_whose_lines_have_moved(cli):
    cli("profile --threads 1 --record before.json", build("nest.c", NEST, "-O1", "-w"))
    added = "    for (int i = 0; i < 9000000; i++)\n        a[3] = a[3] / 3 + count;\n"
    edited = "\n\n\n" + NEST.replace("    steps(40000", added + "    steps(40000")
    edited = edited.replace("k < rounds", "k < 4 * rounds")
    cli("profile --threads 1 --record after.json", build("nest.c", edited, "-O1", "-w"))
    places = [
        tuple(side and side["location"].rpartition(":")[2] for side in (x["before"], x["after"]))
        for x in cli("compare before.json after.json --json").json["loops"]
        if (x["before"] or x["after"])["scope"] == "loop"
    ]
    assert {("4", "7"), ("17", "20"), (None, "26")} <= set(places)
    done = cli("compare before.json after.json --fail-slower 50 --page p.html --plot p.svg")
    assert done.status == 1
    assert "shared nest.c:20 takes" in done.err
    assert " new " in done.out
    assert "scale nest.c:7" in Path("p.html").read_text()
    assert "<svg" in Path("p.svg").read_text()
    assert cli("compare before.json results.csv").status == 2


@pytest.mark.skipif(platform.machine() != "x86_64", reason="counts x86's loops")
def test_without_lines_a_register_tile_is_not_taken_for_an_unrolled_loop(cli):
    source = """double a[3000], b[3000];
__attribute__((noinline)) double tile(int depth) {
    double s = 0, t = 0, u = 0, v = 0, w = 0, x = 0;
    for (int p = 0; p < 3 * depth; p += 3) {
        s += a[p] * b[p], t += a[p] * b[p + 1], u += a[p] * b[p + 2];
        v += a[p + 1] * b[p], w += a[p + 1] * b[p + 1], x += a[p + 1] * b[p + 2];
    }
    return s * t * u * v * w * x;
}
int main(int n, char **_) { for (int i = 0; i < 60000; i++) a[0] = tile(999 + n); }"""
    Path("tile.c").write_text(source)
    subprocess.run(["gcc", "-O1", "tile.c", "-o", "tile"], check=True)
    loops = cli("profile --json -- ./tile").json["loops"]
    assert max(loops, key=lambda row: row["flops"] or 0)["trips"] == approx(1000, rel=0.01)
