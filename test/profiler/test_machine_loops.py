"""Loops and calls in machine code, for both kinds of CPU."""

import subprocess
from pathlib import Path

import pytest

from objblas.profiler.binary.calls import import_called_before
from objblas.profiler.binary.elf import binary_at
from objblas.profiler.binary.instruction_sets import instruction_set
from objblas.profiler.binary.loops import find_loops
from objblas.profiler.binary.source import source_of
from programs import needs, needs_x86

SOURCE = """double cbrt(double);
void nest(int n, double *x) {
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < n; j++) x[j] = x[j] * x[i] + 1;
        x[i] = cbrt(x[i]);
    }
}"""


@pytest.mark.parametrize("compiler", ["gcc", "aarch64-linux-gnu-gcc"])
def test_a_nest_and_its_call_to_a_library(compiler):
    needs(compiler)
    Path("nest.c").write_text(SOURCE)
    subprocess.run(
        [compiler, "-O1", "-g", "-shared", "-fPIC", "nest.c", "-o", "nest.so"], check=True
    )
    binary = binary_at(str(Path("nest.so").resolve()))
    start, end = binary.function_at(dict(binary.symbols())["nest"])
    code = binary.read(start, end - start)
    operations = instruction_set(binary.machine).decode_operations(code, start)
    outer, inner = find_loops(operations, {})
    assert inner.parent is outer
    assert sum(each.work.flops for each in inner.usual_path()) == 2
    [call] = [x for block in outer.own_blocks() for x in block.operations if x.flow == "call"]
    assert import_called_before(binary, call.end) == "cbrt"
    assert {line.line for line in source_of(binary, start, end).lines} >= {3, 4, 5}


@needs_x86
def test_a_snapshots_registers_are_in_the_decoders_order():
    from iced_x86 import Register

    from objblas.profiler.binary.x86.operations import register_number

    names = ("RAX", "RCX", "RDX", "RBX", "RSP", "RBP", "RSI", "RDI", "R8")
    assert [register_number(getattr(Register, name)) for name in names] == list(range(1, 10))
