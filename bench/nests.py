"""Random loop nests whose names, lines and trips are known, as C or as Fortran."""

import random
from dataclasses import dataclass, field
from typing import NamedTuple

KERNELS = 10
_WORK = 400_000  # iterations of each kernel, in all
_TRIPS = (3, 5, 12, 17, 40, 64, 101)
_SHARING = (
    "",
    " schedule(dynamic, 4)",
    " schedule(runtime)",
    " schedule(static, 2)",
    " collapse(2)",
)
_STATEMENTS = (
    "a({i}) = 0.5 * a({i}) + b({i})",
    "c({i}) = a({i}) / (2 + b({i}))",
    "s = s + a({i}) * b({i})",
    "if (b({i}) > 0.5) c({i}) = c({i}) + b({i})",
    "c({i}) = c({i}) + b(p({i}))",
    "s = 0.25 * s + b({i})",
)


class TrueLoop(NamedTuple):
    function: str
    line: int
    trips: int
    may_vanish: bool  # the compiler may unroll it whole, or merge it with the loop around it


@dataclass
class Loop:
    trips: int
    is_constant: bool  # the compiler knows its trips
    is_in_helper: bool  # in a function of its own, which is inlined
    is_on_one_line: bool
    body: list["Loop | str"]
    sharing: str | None = None  # the clauses of its OpenMP directive

    @property
    def work(self) -> int:
        return self.trips * sum(x.work if isinstance(x, Loop) else 1 for x in self.body)


def random_loop(chance: random.Random, height: int) -> Loop:
    body: list[Loop | str] = []
    if height > 1:
        body += [random_loop(chance, height - 1) for _ in range(chance.choice((1, 1, 2)))]
    for _ in range(chance.choice((0, 0, 1) if body else (1, 1, 2))):
        body.insert(chance.randint(0, len(body)), chance.choice(_STATEMENTS))
    is_in_helper = height == 1 and chance.random() < 0.2
    is_on_one_line = height == 1 and len(body) == 1 and chance.random() < 0.3
    return Loop(chance.choice(_TRIPS), chance.random() < 0.2, is_in_helper, is_on_one_line, body)


def random_nest(chance: random.Random) -> Loop:
    nest = random_loop(chance, chance.choice((1, 2, 2, 3)))
    nest.is_in_helper = False
    nest.sharing = chance.choice(_SHARING)
    if "collapse" in nest.sharing:
        inner = nest.body[0]
        if len(nest.body) > 1 or isinstance(inner, str) or inner.is_in_helper:
            nest.sharing = ""
    return nest


@dataclass
class Writer:
    """Helpers come first in the text, so a loop's line is settled only at the end."""

    is_fortran: bool
    has_openmp: bool
    helpers: list[str] = field(default_factory=list)
    kernels: list[str] = field(default_factory=list)
    loops: list[tuple[list[str], TrueLoop]] = field(default_factory=list)

    def add_kernel(self, name: str, nest: Loop) -> None:
        out = self.kernels
        if self.is_fortran:
            out += [f"subroutine {name}()", "  integer :: i1, i2, i3", "  real(8) :: s", "  s = 0"]
            out.append(f"  !$omp parallel do private(i2, i3) reduction(+:s){nest.sharing}")
        else:
            out += [f"__attribute__((noinline)) void {name}(void) {{", "  double s = 0;"]
            out.append(f"#pragma omp parallel for reduction(+:s){nest.sharing}")
        self._add_loop(nest, out, name, 1, "0", is_merged=False)
        out += (
            ["  total = total + s", "end subroutine"] if self.is_fortran else ["  total += s;", "}"]
        )

    def _add_loop(
        self, loop: Loop, out: list[str], function: str, depth: int, start: str, is_merged: bool
    ) -> None:
        indent = "  " * depth
        variable = f"i{depth}"
        bound = str(loop.trips) if loop.is_constant else f"n{loop.trips}"
        index = f"{start} + {variable}" if loop.work == loop.trips * len(loop.body) else ""
        collapses = self.has_openmp and "collapse" in (loop.sharing or "")
        inner = loop.body[0]
        trips = loop.trips * (inner.trips if collapses and isinstance(inner, Loop) else 1)
        is_shared = self.has_openmp and loop.sharing is not None
        may_vanish = is_merged or (loop.is_constant and loop.trips < 102 and not is_shared)
        self.loops.append((out, TrueLoop(function, len(out), trips, may_vanish)))
        header = f"for (int {variable} = 0; {variable} < {bound}; {variable}++)"
        if self.is_fortran:
            header = f"do {variable} = 0, {bound} - 1"
        if loop.is_on_one_line:
            statement = self._statement(str(inner), index)
            joint = f"; {statement}; end do" if self.is_fortran else f" {statement}"
            out.append(f"{indent}{header}{joint}")
            return
        out.append(f"{indent}{header}{'' if self.is_fortran else ' {'}")
        row = f"({start} + {variable}) * 103"
        for part in loop.body:
            if isinstance(part, str):
                out.append(f"{indent}  {self._statement(part, f'{start} + {variable}')}")
            elif part.is_in_helper:
                out.append(f"{indent}  {self._helper_call(part, row)}")
            else:
                self._add_loop(part, out, function, depth + 1, row, is_merged=collapses)
        out.append(f"{indent}{'end do' if self.is_fortran else '}'}")

    def _helper_call(self, loop: Loop, start: str) -> str:
        out = self.helpers
        name = f"helper{len(out)}"
        if self.is_fortran:
            out += [
                f"real(8) function {name}(start) result(s)",
                "  integer :: start, i1",
                "  s = 0",
            ]
        else:
            out += [f"static inline double {name}(int start) {{", "  double s = 0;"]
        self._add_loop(loop, out, name, 1, "start", is_merged=False)
        out += ["end function"] if self.is_fortran else ["  return s;", "}"]
        return f"s = s + {name}({start}){'' if self.is_fortran else ';'}"

    def _statement(self, form: str, index: str) -> str:
        if self.is_fortran:
            return form.format(i=index)
        for array in "abcp":
            form = form.replace(f"{array}({{i}})", f"{array}[{{i}}]")
        return form.replace("b(p[{i}])", "b[p[{i}]]").format(i=index) + ";"


def random_program(seed: int, is_fortran: bool, has_openmp: bool) -> tuple[str, list[TrueLoop]]:
    """Its kernels are called kernel0 and so on, and their helpers helper and a number."""
    chance = random.Random(seed)
    writer = Writer(is_fortran, has_openmp)
    calls = []
    for number in range(KERNELS):
        nest = random_nest(chance)
        writer.add_kernel(f"kernel{number}", nest)
        calls.append((f"kernel{number}", max(3, _WORK // max(nest.work, 200))))
    head, tail = (_fortran_frame if is_fortran else _c_frame)(calls)
    first_lines = {id(writer.helpers): len(head), id(writer.kernels): len(head + writer.helpers)}
    loops = [x._replace(line=first_lines[id(out)] + x.line + 1) for out, x in writer.loops]
    return "\n".join([*head, *writer.helpers, *writer.kernels, *tail, ""]), loops


def _c_frame(calls: list[tuple[str, int]]) -> tuple[list[str], list[str]]:
    head = ["double a[1200000], b[1200000], c[1200000], total;", "int p[1200000];"]
    head += [f"int n{trips} = {trips};" for trips in _TRIPS]
    tail = ["int main(void) {", "  for (int i = 0; i < 1200000; i++) b[i] = i % 3, p[i] = i / 2;"]
    tail += [f"  for (int r = 0; r < {times}; r++) {name}();" for name, times in calls]
    return head, [*tail, "}"]


def _fortran_frame(calls: list[tuple[str, int]]) -> tuple[list[str], list[str]]:
    head = ["module nests", "real(8) :: a(0:1199999), b(0:1199999), c(0:1199999), total"]
    head += ["integer :: p(0:1199999)", *(f"integer :: n{trips} = {trips}" for trips in _TRIPS)]
    tail = ["end module", "program main", "  use nests"]
    tail.append("  do i = 0, 1199999; b(i) = mod(i, 3); p(i) = i / 2; end do")
    tail += [f"  do i = 1, {times}; call {name}(); end do" for name, times in calls]
    return [*head, "contains"], [*tail, "end program"]
