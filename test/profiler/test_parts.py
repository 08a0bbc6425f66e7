"""The decoder, the names, the timeline and the advice, each on inputs with one right answer."""

from collections import Counter

import numpy as np
import pytest
from pytest import approx

from machines import MB, made_up
from objblas.host.topology import read_topology
from objblas.kernels.extension import active_isa
from objblas.kernels.probes import PATTERNS, Peak
from objblas.measure.host import describe_host
from objblas.measure.roofs.measured import MeasuredRoofs
from objblas.measure.roofs.roof import Roof
from objblas.measure.scorer import Scorer
from objblas.measure.timer import Timer
from objblas.model.levels import Level
from objblas.profiler.analyse.advice import diagnose, program_gain
from objblas.profiler.analyse.matching import _measurement
from objblas.profiler.analyse.timeline import Times, function_times
from objblas.profiler.binary.functions import WAITING, Function, source_name
from objblas.profiler.binary.instructions import work_of
from objblas.profiler.launch.program import ExitStatus
from objblas.profiler.record.callgrind import FunctionCounts
from objblas.profiler.record.sampling import _SAMPLE, Samples
from objblas.profiler.record.valgrind import simulated_caches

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
    work = work_of(machine, bytes.fromhex(code))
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
    table = np.array([(0, 4_000_000 * n + 900 * t, 4000, t) for t, n, _ in ticks], _SAMPLE)
    owners = np.array(["wfg".index(letter) for *_, letter in ticks])
    ending = ExitStatus(0, 0.004 * len(threads[0]), 0, 0)
    found = function_times(Samples(ending, functions, {}, owners, table))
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


@pytest.fixture
def roofs(tmp_path):
    """Four cores, each of 10 scalar GFLOPS; memory that two of them fill."""
    machine = MeasuredRoofs(Timer(), describe_host(made_up(tmp_path, 4), frozenset(range(4))))
    lanes = active_isa().vector_bytes // 8
    for n in (1, 4):
        peaks = {("fp64", ""): lanes, ("fp32", ""): 2 * lanes, ("fp64", "scalar"): 1}
        peaks["fp64", "unfused"] = lanes / 2
        known = {Roof(n, d, None, form): 10 * n * x for (d, form), x in peaks.items()}
        rates = dict(zip(Level, (400 * n, 100 * n, 30 * n, 15 * min(n, 2))))
        known |= {Roof(n, "", level, p): x for level, x in rates.items() for p in PATTERNS}
        known[Roof(n, "", Level.DRAM, "read")] *= 0.5
        machine.cache.rates |= known
    return Scorer(machine)


def advised(
    roofs, gflops, *, vector=True, fused=True, threads=4, imbalance=1, as_timed=True, **more
):
    """A function that runs for a second. Other counts are in billions too."""
    lanes, flops = active_isa().vector_bytes // 8 if vector else 1, int(gflops * 1e9)
    instructions = flops // lanes // (1 + fused)
    counts = FunctionCounts(
        Counter({64: flops}),
        vector_flops=flops * vector,
        vector_bits=Counter({64 * lanes: flops}),
        **{"fused" if fused else "unfused": instructions},
        instructions=10**9,
        as_timed=as_timed,
        fused_flops=flops * fused,
        **{name: int(1e9 * value) for name, value in more.items()},
    )
    function = _measurement("f", None, Times(1, 0.5, threads, imbalance, 999, 999), counts)
    roofs.score([function])
    return {each.obstacle: each for each in diagnose(function, counts, roofs, 4)}


def test_each_obstacle_is_named_with_the_most_that_it_costs(roofs):
    peak = 40 * active_isa().vector_bytes // 8

    def gains(*given, **more):
        return {name: each.gain for name, each in advised(roofs, *given, **more).items()}

    assert gains(0.9 * peak) == {"compute": approx(1 / 0.9)}
    assert gains(2, bytes_memory=28, bytes_beyond_l1=40) == {"memory": approx(10)}
    assert list(gains(2, bytes_memory=18, bytes_fetched=18)) == ["memory"]  # it only reads
    assert gains(36, vector=False) == {"scalar": approx(peak / 36)}
    assert "caps it at 40.0 GFLOPS" in advised(roofs, 36, vector=False)["scalar"].text
    assert gains(0.45 * peak, fused=False) == {"unfused": approx(1 / 0.45)}
    assert list(gains(0.45 * peak, fused=False, as_timed=False)) == ["latency"]
    assert gains(0.05 * peak) == {"latency": approx(20)}
    assert list(gains(0.05 * peak, divisions=1)) == ["division"]
    assert list(gains(2, bytes_beyond_l1=110)) == ["cache"]
    assert list(gains(0, bytes_l1=9)) == ["no arithmetic"]
    assert gains(0.2 * peak, threads=1) == {"compute": approx(1.25), "serial": 4}
    assert gains(1, threads=1, bytes_memory=15)["serial"] == approx(2)  # memory stops it there
    assert gains(0.45 * peak, imbalance=2) == {"compute": approx(1 / 0.9), "imbalance": 2}
    assert program_gain(0.5, 4) == 1.6
