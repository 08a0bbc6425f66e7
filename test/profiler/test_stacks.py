"""Each sample's true callers, and the call tree that is made of them."""

import ctypes
import re
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

from objblas.profiler.diagnose.profile import profile_of
from objblas.profiler.recording.files import load_recording
from programs import LONG, WORK, build, by_name, needs, needs_x86, share_under, working

pytestmark = needs_x86
BROKEN = "(stack breaks off)"
CALLERS = """
volatile double sink;
static inline __attribute__((always_inline)) void inlined(long n) { sink = work(n); }
__attribute__((noipa)) void light(void) { inlined(LONG); }
__attribute__((noipa)) void heavy(int n) {
    volatile char varying[n]; _Alignas(64) volatile char aligned[64];
    varying[0] = aligned[0] = 1; sink = work(3 * LONG) + varying[0];
}"""


def stacks_of(cli, program, options=""):
    done = cli(f"profile --json --counter none {options} --", *program.split())
    assert done.status == 0, done.err
    return done


@pytest.mark.parametrize(
    "flags",
    ["-O0", "-O3", "-O2 -fno-omit-frame-pointer", "-O2 -fno-plt -no-pie"],
)
def test_callers_and_inlined_functions_are_frames(cli, flags):
    done = stacks_of(cli, working("light(); heavy(count)", *flags.split(), before=CALLERS))
    assert share_under(done, "main", "light", "inlined", "work") == approx(0.25, abs=0.15)
    assert share_under(done, "main", "heavy", "work") == approx(0.75, abs=0.15)
    assert {tuple(x["frames"]) for x in done.json["stacks"] if "work" in x["frames"]} == {
        ("main", "light", "inlined", "work"),
        ("main", "heavy", "work"),
    }


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_code_with_no_unwinding_table_is_followed_to_its_return(cli, level):
    flags = (level, "-fno-asynchronous-unwind-tables", "-fstack-protector-all")
    done = stacks_of(cli, working("light(); heavy(count)", *flags, before=CALLERS))
    assert share_under(done, "main", "heavy", "work") > 0.5
    assert share_under(done, BROKEN) == 0


def test_a_kernel_that_moves_its_stack_as_a_blas_does(cli):
    kernel = r"""__asm__(".text\n .type kernel,@function\n kernel: push %rbx\n mov %rsp,%rbx\n"
        "sub $9000,%rsp\n and $-4096,%rsp\n 1: sqrtsd %xmm0,%xmm0\n dec %rdi\n jnz 1b\n"
        "mov %rbx,%rsp\n pop %rbx\n ret\n .size kernel,.-kernel"); void kernel(long);"""
    done = stacks_of(cli, working("kernel(4 * LONG)", before=kernel))
    assert share_under(done, "main", "kernel") > 0.9


def test_a_stack_that_cannot_be_followed_says_so_and_guesses_nothing(cli):
    kernel = r"""__asm__(".text\n .type lost,@function\n lost: pop %rdx\n"
        "1: sqrtsd %xmm0,%xmm0\n dec %rdi\n jnz 1b\n jmp *%rdx\n .size lost,.-lost");
        void lost(long);"""
    program = working("work(1000); lost(4 * LONG)", before=kernel)
    found = {tuple(x["frames"]) for x in stacks_of(cli, program).json["stacks"]}
    assert {frames for frames in found if "lost" in frames} == {(BROKEN, "lost")}
    assert "is in stacks that break off" in cli("profile --counter none", program).said


def test_tail_calls_recursion_and_signal_handlers(cli):
    before = """#include <signal.h>
    volatile double sink;
    __attribute__((noipa)) double jumping(long n) { return work(n); }
    __attribute__((noipa)) double deep(int n) { return n ? deep(n - 1) + sink : work(LONG) + sink; }
    void handler(int number) { sink = work(LONG); }"""
    body = "sink = jumping(LONG) + deep(3000); signal(SIGUSR1, handler); raise(SIGUSR1)"
    done = stacks_of(cli, working(body, before=before))
    for frames in (["jumping", "work"], ["deep", "work"], ["raise", "handler", "work"]):
        assert share_under(done, "main", *frames) > 0.1, frames
    assert share_under(done, BROKEN) == 0


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("policy", ["active", "passive"])
def test_a_workers_stack_continues_in_the_code_that_opened_its_region(
    cli, monkeypatch, compiler, policy
):
    needs(compiler)
    monkeypatch.setenv("OMP_WAIT_POLICY", policy)
    source = f"""{WORK}
    #include <omp.h>
    volatile double sink;
    __attribute__((noinline)) void region(long n, int all) {{
        #pragma omp parallel num_threads(2)
        // A thread that only spins may get no CPU beside other tests, and so no sample.
        sink = work(all || omp_get_thread_num() ? n : {LONG // 4 * (policy == "active")});
        sink++;
    }}
    __attribute__((noinline)) void together(void) {{ region({2 * LONG}, 1); sink++; }}
    __attribute__((noinline)) void worker_alone(void) {{ region({2 * LONG}, 0); sink++; }}
    int main(void) {{ together(); worker_alone(); }}"""
    done = stacks_of(cli, build("p.c", source, "-fopenmp", "-w", compiler=compiler))
    shares = [share_under(done, "main", x, "region", "work") for x in ("together", "worker_alone")]
    assert min(shares) > 0.15
    assert sum(shares) == approx(share_under(done, "work"), abs=0.02)


def test_a_stale_return_address_bills_no_one(cli):
    source = """#include <math.h>
#include <stdlib.h>
double x[4000], y[4000]; void *volatile kept;
__attribute__((noipa)) int litter(int n) { n = n ? litter(n - 1) : 0; free(kept); return n; }
__attribute__((noipa)) void powers(void) {
    for (int i = 0; i < 4000; i++) y[i] = pow(x[i] + 2, 1.4);
}
int main(void) { litter(100); for (int r = 0; r < 5000; r++) powers(); }"""
    done = cli("profile --json", build("stale.c", source, "-Ofast", "-lm"))
    assert done.json["rows"][0]["kernel"] == "pow (vector)"
    assert done.json["rows"][0]["location"].endswith("stale.c:6")
    assert share_under(done, "main", "powers", "pow (vector)") > 0.7


def test_a_parallel_copy_that_became_memcpy_has_its_name_and_line(cli):
    source = """double from[1 << 20], to[1 << 20];
int main(void) {
    for (int r = 0; r < 300; r++) {
#pragma omp parallel for
        for (long i = 0; i < 1 << 20; i++) to[i] = from[i];
        from[r] = to[r + 1];
    }
}"""
    done = cli("profile --json --counter none", build("copy.c", source, "-fopenmp"))
    assert by_name(done)["memcpy"]["location"].endswith("copy.c:5")


@pytest.mark.parametrize("linker", ["bfd", "mold"])
def test_a_librarys_time_goes_by_the_name_that_was_called(cli, linker):
    needs(f"ld.{linker}")
    library = """static __attribute__((noipa)) void codelet(long n) {
        volatile double x = 3; while (n--) x = 7 / x + 1; }
    void forward(long n) { codelet(n); } void backward(long n) { codelet(n); }"""
    Path("t.c").write_text(library)
    subprocess.run(["gcc", "-O2", "-s", "-shared", "-fPIC", "t.c", "-o", "libt.so"], check=True)
    source = f"""void forward(long), backward(long);
int main(void) {{
    forward({3 * LONG});
    backward({LONG});
}}"""
    program = build("p.c", source, f"-fuse-ld={linker}", "-L.", "-lt", "-Wl,-rpath,$ORIGIN")
    done = cli("profile --json --record run.json", program)
    rows = by_name(done)
    assert rows["forward"]["location"].endswith("p.c:3")
    assert rows["forward"]["flops"] + rows["backward"]["flops"] == approx(8 * LONG)
    assert rows["forward"]["flops"] == approx(6 * LONG, rel=0.25)
    assert done.json["libraries"][0]["name"] == "libt.so"
    text = cli("report run.json").out
    assert re.search(r"\n forward p.c:3 .*~", text)
    assert "in proportion to its time" in " ".join(text.split())


def test_a_function_that_a_library_calls_back_keeps_its_own_row(cli):
    before = "int compare(const void *a, const void *b) { return work(20000) > 9; }"
    done = stacks_of(cli, working("int a[100] = {}; qsort(a, 100, 4, compare)", before=before))
    assert done.json["rows"][0]["kernel"] == "work"
    assert share_under(done, "main", "qsort", "compare", "work") > 0.8


@pytest.mark.parametrize(("name", "is_named"), [("libblas.so", True), ("libopenblas.so", False)])
def test_a_blas_that_does_its_own_loops_is_called_unoptimised(cli, name, is_named):
    Path("b.c").write_text(f"{WORK}\nDEFINE(dgemm_)")
    subprocess.run(["gcc", "-O2", "-shared", "-fPIC", "b.c", "-o", name], check=True)
    source = f"double dgemm_(long); int main(void) {{ dgemm_({LONG}); }}"
    said = cli("profile --counter none", build("p.c", source, f"./{name}")).said
    assert "dgemm p.c:1" in said
    assert ("unoptimised BLAS: dgemm in libblas.so" in " ".join(said.split())) == is_named


def test_the_trees_counts_are_exact_above_all_of_a_functions_callers(cli):
    cli("profile --record run.json", working("light(); heavy(count)", before=CALLERS))
    nodes = {x.name: x for x in profile_of(load_recording("run.json")).call_tree.walk()}
    assert nodes["main"].counts.flops == approx(8 * LONG, abs=2)
    assert not nodes["main"].has_shared_counts
    assert nodes["heavy"].counts.flops == approx(6 * LONG, rel=0.25)
    assert nodes["heavy"].has_shared_counts


def test_folded_stacks_are_the_jsons_in_microseconds(cli):
    program = working("light(); heavy(count)", before=CALLERS)
    done = stacks_of(cli, program, "--stacks live.txt --record run.json")
    lines = dict(line.rsplit(" ", 1) for line in Path("live.txt").read_text().splitlines())
    assert {frames: int(x) for frames, x in lines.items()} == {
        ";".join(x["frames"]): approx(1e6 * x["seconds"], abs=1) for x in done.json["stacks"]
    }
    cli("report run.json --stacks later.txt")
    assert Path("later.txt").read_text() == Path("live.txt").read_text()
    assert cli("profile --stacks program", program).status == 2


def test_pythons_frames_join_the_native_ones(cli):
    library = f"{WORK}\ndouble calling(double (*f)(void)) {{ return f() + 1; }}"
    build("lib.c", library, "-shared", "-fPIC")
    Path("job.py").write_text(f"""import ctypes
lib = ctypes.CDLL("./lib")
def inner():
    lib.work({4 * LONG})
    return 0
def outer():
    lib.calling(ctypes.CFUNCTYPE(ctypes.c_double)(inner))
outer()""")
    done = stacks_of(cli, f"{sys.executable} job.py")
    assert share_under(done, "<module>", "outer", "calling", "inner", "work") > 0.4


def test_the_unwinders_decoder_agrees_with_a_full_one():
    from iced_x86 import Decoder

    from objblas.profiler.binary.elf import binary_at

    csrc = Path(__file__).parents[2] / "csrc"
    source = f"""#include "{csrc}/unwinder/x86_decoding.c"
    int read_bytes(struct reader *unused, uint64_t at, void *bytes, size_t count) {{
        return !!memcpy(bytes, (void *)at, count); }}
    long length(uint64_t at) {{ struct instruction x; return decode(0, at, &x) ? x.next - at : 0; }}
    """
    length = ctypes.CDLL(build("decoder.c", source, "-shared", "-fPIC")).length
    paths = set(re.findall(r"/\S*/(?:libc|libm)\.so\S*", Path("/proc/self/maps").read_text()))
    checked = 0
    for binary in map(binary_at, paths):
        for start in binary.function_starts.tolist()[::3]:
            code = binary.read(start, (binary.function_at(start) or (0, start))[1] - start)
            memory = ctypes.create_string_buffer(code, len(code) + 16)
            for each in Decoder(64, code):
                if not each.is_invalid and code[each.ip] != 0x9B and "ud" not in str(each):
                    assert length(ctypes.byref(memory, each.ip)) == each.len, str(each)
                    checked += 1
    assert checked > 50_000
