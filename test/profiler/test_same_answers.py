"""The native counter changes no answer, and finds the flops that Valgrind finds."""

from collections import Counter
from pathlib import Path

import pytest

from objblas.profiler.analyse.work import CountedWork
from objblas.profiler.record.command import record_command
from programs import SUBJECTS, build, by_name, needs, needs_x86, working

pytestmark = needs_x86
slow = pytest.mark.thorough


def own_flops(program, counter):
    """In place, so that both runs append their answers to one file."""
    recording, failure = record_command([program], counter=counter, in_place=True)
    assert failure is None
    found = Counter()
    for function in recording.functions:
        if recording.files[function.file].name == Path(program).name:
            work = CountedWork()
            work.add("EM_X86_64", function, function.executed)
            found[function.symbol] += work.flops.total()
    return +found


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("g++", "-O2"),
        ("clang++", "-O3 -gdwarf-4"),
        ("gfortran", "-O3 -fopenmp"),
        *(
            pytest.param(compiler, flags + more, marks=slow)
            for compiler, more in (
                ("g++", ""),
                ("clang++", " -gdwarf-4"),
                ("gfortran", " -fopenmp"),
            )
            for flags in ("-O0", "-O1 -no-pie -fno-pic", "-Os", "-Ofast -fno-plt -fcf-protection")
        ),
    ],
)
@pytest.mark.thorough
def test_answers_are_equal_bit_for_bit_and_flops_equal_valgrinds(compiler, flags, monkeypatch):
    needs(compiler)
    source = SUBJECTS / ("awkward.f90" if compiler == "gfortran" else "awkward.cpp")
    program = build("awkward", source, *flags.split(), "-pthread", compiler=compiler)
    native = own_flops(program, "native")
    answers = Path("answers.txt").read_text().splitlines()
    assert len(answers) in (8, 28)
    assert answers[: len(answers) // 2] == answers[len(answers) // 2 :]
    monkeypatch.setenv("WITHOUT_TICKS", "1")  # Valgrind would do little else than deliver them
    assert native.total() > 100_000
    assert native == own_flops(program, "valgrind")


@pytest.mark.parametrize("source", ["awkward.cpp", "awkward.f90"])
def test_answers_are_equal_with_this_cpus_widest_vectors(source):
    flags = ("-Ofast", "-march=native", "-mprefer-vector-width=512", "-fopenmp")
    assert own_flops(build("awkward", SUBJECTS / source, *flags), "native").total() > 100_000
    answers = Path("answers.txt").read_text().splitlines()
    assert answers[: len(answers) // 2] == answers[len(answers) // 2 :]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("jmp 1f; .byte 0xFF, 0xFF; 1:", "holds data"),
        ("mov $39, %%eax; syscall", "system calls"),
        ("mov 1f(%%rip), %%rax; jmp 2f; 1: .fill 8, 1, 0x90; 2:", "its own code"),
    ],
)
def test_what_cannot_be_copied_is_left_alone_with_the_reason(cli, code, reason):
    odd = f"""__attribute__((noipa)) double odd(long n) {{
        asm volatile("{code}" ::: "rax", "rcx", "r11");
        volatile double x = 3; while (n--) x = 7 / x + 1; return x; }}"""
    done = cli("profile --json", working("odd(LONG); work(LONG)", before=odd))
    rows = by_name(done)
    assert done.status == 0
    assert rows["odd"]["flops"] is None
    assert reason in rows["odd"]["outcome"]
    assert reason in done.said
    assert rows["work"]["flops"] > 0
