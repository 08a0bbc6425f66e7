"""The decoder, the names, the timeline and the caches, each on inputs with one right answer."""

import pytest

from machines import MB, made_up
from objblas.host.topology import read_topology
from objblas.kernels.extension import active_isa
from objblas.kernels.probes import Peak
from objblas.profiler.binary.functions import WAITING, Function, source_name
from objblas.profiler.binary.instruction_sets import instruction_set
from objblas.profiler.record.valgrind import simulated_caches
from objblas.profiler.recording.contents import Samples
from objblas.profiler.recording.timeline import Timeline

X86 = """
c4e2f5b800      8 64 32  vfmadd231pd ymm0, ymm1, [rax]
c4e2719f00      2 32  4  vfnmsub132ss xmm0, xmm1, [rax]
c5f458c2        8 32  0  vaddps ymm0, ymm1, ymm2
660f5900        2 64 16  mulpd xmm0, [rax]
f20f51c1        1 64  0  sqrtsd xmm0, xmm1
c5f55ec2        4 64  0  vdivpd ymm0, ymm1, ymm2
c4e271a6c2      8 32  0  vfmaddsub213ps xmm0, xmm1, xmm2
c5f57cc2        4 64  0  vhaddpd ymm0, ymm1, ymm2
dc08            1 64  8  fmul qword ptr [rax]
c4e27d1900      0  0  8  vbroadcastsd ymm0, [rax]
c5fd1100        0  0 32  vmovupd [rax], ymm0
c4e2ed9204c8    0  0 32  vgatherdpd ymm0, [rax+xmm1*8], ymm2
c4e26d930488    0  0 16  vgatherqps xmm0, [rax+ymm1*4], xmm2
c4e26d900488    0  0 32  vpgatherdd ymm0, [rax+ymm1*4], ymm2
c5f55fc2        0  0  0  vmaxpd ymm0, ymm1, ymm2
c5f5fec2        0  0  0  vpaddd ymm0, ymm1, ymm2
c5f557c2        0  0  0  vxorpd ymm0, ymm1, ymm2
488d4308        0  0  0  lea rax, [rbx+8]
0f1808          0  0  0  prefetcht0 [rax]
0f1f00          0  0  0  nop dword ptr [rax]
50              0  0  8  push rax
f348a5          0  0 16  rep movsq
480108          0  0 16  add [rax], rcx
62f2f548b800   16 64 64  vfmadd231pd zmm0, zmm1, [rax]
62f1f5585800    8 64  8  vaddpd zmm0, zmm1, [rax]{1to8}
62f5744858c2   32 16  0  vaddph zmm0, zmm1, zmm2
62f2fd484ec1    8 64  0  vrsqrt14pd zmm0, zmm1
62f2fd49a204c8  0  0 64  vscatterdpd [rax+ymm1*8]{k1}, zmm0
"""
ARM = """
2018c24f        4 64  0  fmla v0.2d, v1.2d, v2.d[1]
20cca24e        8 32  0  fmls v0.4s, v1.4s, v2.4s
200c421f        2 64  0  fmadd d0, d1, d2, d3
20d4220e        2 32  0  fadd v0.2s, v1.2s, v2.2s
20d8707e        1 64  0  faddp d0, v1.2d
2018221e        1 32  0  fdiv s0, s1, s2
20f8e16e        2 64  0  fsqrt v0.2d, v1.2d
2048621e        0  0  0  fmax d0, d1, d2
2094a24e        0  0  0  mla v0.4s, v1.4s, v2.4s
0068e13c        0  0 16  ldr q0, [x0, x1]
008400fc        0  0  8  str d0, [x0], 8
000441ad        0  0 32  ldp q0, q1, [x0, 32]
fd7fbfa9        0  0 16  stp x29, xzr, [sp, -16]!
00004039        0  0  1  ldrb w0, [x0]
000080b9        0  0  4  ldrsw x0, [x0]
00044069        0  0  8  ldpsw x0, x1, [x0]
002c404c        0  0 64  ld1 {v0.2d-v3.2d}, [x0]
0088c24c        0  0 32  ld2 {v0.4s, v1.4s}, [x0], x2
0084004d        0  0  8  st1 {v0.d}[1], [x0]
00c8404d        0  0  4  ld1r {v0.4s}, [x0]
407c01c8        0  0  8  stxr w1, x0, [x2]
000080f9        0  0  0  prfm pldl1keep, [x0]
"""


@pytest.mark.parametrize(
    ("machine", "line"),
    [
        (m, line)
        for m, table in (("EM_X86_64", X86), ("EM_AARCH64", ARM))
        for line in table.split("\n")[1:-1]
    ],
)
def test_what_an_instruction_does(machine, line):
    """Each line is the code, its flops, the bits of a lane, its bytes, and the assembly."""
    code, *expected, _ = line.split(maxsplit=4)
    if machine == "EM_X86_64":
        pytest.importorskip("iced_x86")
    work = instruction_set(machine).work_of(bytes.fromhex(code))
    assert [work.flops, work.bits, work.bytes] == list(map(int, expected))


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("__heat_MOD_step._omp_fn.0", "step"),
        ("solve_.constprop.0.isra.0", "solve"),
        ("inner.3", "inner"),
        ("work.omp_outlined", "work"),
        ("heat_mp_step_", "step"),
        ("_QMheatPstep", "step"),
        ("L_work_12__par_region0_2_0", "work"),
        ("memcpy@@GLIBC_2.14", "memcpy"),
        ("_ZN2ns4growIdEET_S1_.cold", "ns::grow<double>"),
        ("_ZNK6MatrixclEii", "Matrix::operator()"),
        ("_ZN12_GLOBAL__N_14stepEv", "step"),
        ("_ZlsR1AS0_", "operator<<"),
        ("_ZZ4mainENKUliE_clEi", "main::{lambda(int)#1}::operator()"),
    ],
)
def test_names_as_the_source_spells_them(symbol, name):
    assert source_name(symbol, True)[0] == name


def timed(*threads):
    """Each thread is a string, a letter a 4 ms tick: w waits, and a dot sleeps."""
    functions = [WAITING, Function("", "f"), Function("", "g")]
    ticks = [(t, n, x) for t, text in enumerate(threads) for n, x in enumerate(text) if x != "."]
    samples = Samples(
        site=["wfg".index(letter) for *_, letter in ticks],
        thread=[t for t, *_ in ticks],
        end_microseconds=[4000 * n + t for t, n, _ in ticks],
        cpu_microseconds=[4000] * len(ticks),
    )
    found = Timeline(samples, [x == WAITING for x in functions], 0.004 * len(threads[0])).times_by(
        functions
    )
    return {
        f.name: (round(t.seconds / 0.004), t.threads, round(t.imbalance, 1))
        for f, t in found.items()
    }


@pytest.mark.parametrize(
    ("threads", "f", "g"),
    [
        (("ffffgg", "ffffww"), (4, 2, 1), (2, 1, 1)),  # parallel, then serial
        (("ffffgg", "f...gg"), (4, 2, 1.6), (2, 2, 1)),  # imbalanced
        (("fgfgfgfg", "gfgfgfgf"), (4, 2, 1), (4, 2, 1)),  # a parallel loop that calls a helper
        (("ffffff", "gggggg"), (6, 1, 1), (6, 1, 1)),  # two tasks side by side
        (("ff....g", "..ff...", "....ff."), (6, 1, 1), (1, 1, 1)),  # threads that come and go
    ],
)
def test_elapsed_time_team_and_imbalance(threads, f, g):
    found = timed(*threads)
    assert found["f"] == f
    assert found["g"] == g


def test_waiting_gets_only_the_moments_when_nobody_works():
    assert timed("ffwwg", "wwww.")[WAITING.name][0] == 2


def test_the_caches_that_are_simulated(tmp_path):
    topology = read_topology(made_up(tmp_path, 8, l3=30 * MB, l3_cpus=4), frozenset(range(8)))
    for threads, last in ((1, 30 * MB), (8, 60 * MB)):
        caches = simulated_caches(topology, threads)
        assert caches.first[0] == 48 * 1024
        assert caches.last[0] == last
        assert all((size // ways // line).bit_count() == 1 for size, ways, line in caches)


def test_the_ceilings_count_their_own_flops(every_isa):
    lanes = active_isa().vector_bytes // 8
    flops = [Peak("fp64", 2, form).flops / (2 * 2**16) for form in ("scalar", "unfused")]
    assert flops == [2 * 12, 12 * lanes]
