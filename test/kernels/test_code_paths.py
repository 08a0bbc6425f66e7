"""What the compiler made of each row of the ISA table, and CPUs other than this one."""

import ast
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest

from objblas.kernels.extension import build, library
from programs import needs

pytestmark = pytest.mark.release_build
SOURCES = Path(__file__).parents[2] / "fsrc"
VECTOR_FMA = {"avx512": r"vfmadd\d+p[sd].*zmm", "avx2": r"vfmadd\d+p[sd].*ymm", "neon": r"fmla\s+v"}


def need(*programs):
    for program in programs:
        needs(program)


def output(*command, **environment):
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def loops(disassembly, module):
    """The instructions of each loop in a module's routines."""
    for routine in re.findall(
        rf"<__{module}_MOD_[^>\n]*>:\n(.*?)(?:\n\n|\Z)", disassembly, re.DOTALL
    ):
        lines = {
            int(at, 16): text for at, text in re.findall(r"^ *(\w+):\t(.*)", routine, re.MULTILINE)
        }
        for end, text in lines.items():
            jump = re.match(r"(?:j\w+|b\.\w+)\s+([0-9a-f]+) ", text)
            if jump and (start := int(jump[1], 16)) < end:
                yield [line for at, line in lines.items() if start <= at <= end]


def has_clean_tile_loop(disassembly, tag, fma, sums, module="gemm_tile", also=""):
    return any(
        sum(bool(re.match(fma, line)) for line in loop) in (sums, 2 * sums, 4 * sums)
        and any(line.startswith(also) for line in loop)
        and not any(re.search(r"[yz]mm.*\(%rsp|\(%rsp.*[yz]mm|\bq\d+, \[sp", line) for line in loop)
        and not any(re.match(r"vmovap[sd]\s.*\)|st[rp]\s+q", line) for line in loop)
        for loop in loops(disassembly, f"{module}_{tag}")
    )


@pytest.fixture(scope="module")
def disassembly():
    need("objdump")
    return output("objdump", "-d", "--no-show-raw-insn", library().__file__)


@pytest.mark.parametrize("bits", [64, 32])
@pytest.mark.parametrize(
    "isa", [isa for isa in build().isas if isa.name in VECTOR_FMA], ids=lambda isa: isa.name
)
def test_inner_loops_are_vector_fmas(disassembly, isa, bits):
    tag, fma = f"{isa.name}_fp{bits}", VECTOR_FMA[isa.name]
    prefetch = "prfm" if isa.name == "neon" else "prefetch"
    sums = isa.tile_vectors * isa.tile_columns
    assert has_clean_tile_loop(disassembly, tag, fma, sums, also=prefetch)
    dots = {"avx512": 24, "avx2": 12, "neon": 16}[isa.name]
    assert has_clean_tile_loop(disassembly, tag, fma, dots, "gemm_dot_tile")
    exponential = 12 if bits == 64 else 6  # multiply-adds
    weighing = loops(disassembly, f"softmax_{tag}")
    assert any(sum(bool(re.match(fma, line)) for line in loop) >= exponential for loop in weighing)
    for routine in ("omp_loop", "simd_loop", "schedule_loop", "contiguous_loop"):
        bodies = re.findall(
            rf"<__axpy_{tag}_MOD_{routine}[^>\n]*>:\n(.*?)\n\n", disassembly, re.DOTALL
        )
        assert re.search(fma, "".join(bodies)), routine


@pytest.mark.parametrize("module", ["gemm_vector", "matrices"])
@pytest.mark.parametrize(
    "isa", [isa for isa in build().isas if isa.name in ("avx512", "avx2")], ids=lambda isa: isa.name
)
def test_contiguous_columns_are_stored_as_whole_vectors(disassembly, isa, module):
    """Through a pointer component, gfortran computes a vector and then stores it lane by lane."""
    lines = [line for loop in loops(disassembly, f"{module}_{isa.name}_fp32") for line in loop]
    assert any(re.match(r"vmovups\s+%[yz]mm.*\)", line) for line in lines)
    assert not [line for line in lines if re.match(r"vextractps.*\)", line)]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="emulates an x86-64 CPU")
@pytest.mark.parametrize(("cpu", "path"), [("Nehalem", "baseline"), ("Haswell", "avx2")])
@pytest.mark.thorough
def test_an_older_cpu_gets_its_own_path(cpu, path):
    need("qemu-x86_64")
    code = """
import numpy as np, objblas, objblas.tcec
from objblas.kernels.extension import active_isa
a = np.ones((37, 37), "f")
right = [objblas.gemm(a, a, variant=v)[-1, -1] == 37 for v in ("auto", "packed", "tiled")]
right += [objblas.attention(*[a[None, None]] * 3)[0, 0, 0, 0] > 0.999]
right += [objblas.axpy(2, a[0], a[1].copy(), variant=v)[-1] == 3 for v in ("auto", "simd")]
print(active_isa().name, all(right), objblas.tcec.matmul(a, a)[0, 0])
"""
    emulated = ("qemu-x86_64", "-cpu", cpu, sys.executable, "-c")
    # A forced OpenBLAS kernel would be one that the emulated CPU may lack.
    assert output(*emulated, code, OPENBLAS_CORETYPE=cpu).split() == [path, "True", "37.0"]
    refused = subprocess.run(
        [*emulated, code],
        env=os.environ | {"OBJBLAS_ISA": "avx512", "OPENBLAS_CORETYPE": cpu},
        capture_output=True,
        text=True,
    )
    assert "this CPU runs only" in refused.stderr


def listed(folder, name):
    """A variable of a folder's meson.build, whose assignments are Python's too."""
    variables = {"true": True, "files": lambda *names: names}
    exec((folder / "meson.build").read_text(), variables)
    return variables.get(name, [])


@pytest.mark.parametrize("bits", [64, 32])
@pytest.mark.thorough
def test_neon_under_emulation(bits):
    cross = "aarch64-linux-gnu-"
    need(f"{cross}gfortran", "qemu-aarch64")
    table = (SOURCES / "meson.build").read_text()
    sizes = ast.literal_eval(re.search(r"(?s)'name': 'neon'.*?'sizes': ({.*?})", table)[1])
    vectors, columns = sizes["vectors"], sizes["columns"]
    values = {"tag": '"neon"', "bits": bits, "can_prefetch": 0, **sizes}
    definitions = [f"-D{name}={value}" for name, value in values.items()]
    fortran = (f"{cross}gfortran", "-O3", "-fopenmp", "-ffree-line-length-none")
    output(*fortran, "-c", *(SOURCES / f"core/{x}.c" for x in ("workspace", "pool", "transpose")))
    for folder in (SOURCES / name for name in ("core", "probes", "axpy", "gemm", "attention")):
        for name in listed(folder, "plain"):
            output(*fortran, "-c", folder / name)
        for name, module in dict(listed(folder, "modules")).items():
            if str(bits) in module.get("bits", [str(bits)]):
                template = (folder / f"{name}.fypp", f"{name}.f90")
                output(sys.executable, "-m", "fypp", "-l1000", *definitions, *template)
                output(*fortran, *module.get("flags", []), "-c", f"{name}.f90")
    output(*fortran, "-static", Path(__file__).with_name("neon_check.f90"), *Path().glob("*.o"))
    assert output("qemu-aarch64", "a.out").split() == ["wrong:", "0"]
    disassembly = output(f"{cross}objdump", "-d", "--no-show-raw-insn", "gemm_tile.o")
    assert has_clean_tile_loop(disassembly, "neon", VECTOR_FMA["neon"], vectors * columns)
    if bits == 64:
        probes = output(f"{cross}objdump", "-d", "--no-show-raw-insn", "probes.o")
        chains = [
            [line for line in loop if re.match(r"f\w+\s|\w+\s+v\d|st", line)]
            for loop in loops(probes, "probes_neon")
        ]
        for lanes in ("2d", "4s"):  # nothing but multiply-adds: no move, no store, no lone add
            assert any(
                len(loop) == vectors * columns
                and all(re.match(rf"fmla\s+v\d+\.{lanes}", line) for line in loop)
                for loop in chains
            )
