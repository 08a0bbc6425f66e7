"""Programs that are not as the profiler would like them."""

import json
import os
import platform
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import objblas
from objblas.measure.roofs.cache import cache_folder
from programs import LONG, by_name, working

PROFILE = [sys.executable, "-m", "objblas", "profile"]


@pytest.mark.parametrize(("ending", "words"), [("return 3", "status 3"), ("abort()", "signal 6")])
def test_a_program_that_fails_keeps_its_times(cli, ending, words):
    done = cli("profile --json", working(f"work(LONG); {ending}"))
    row = by_name(done)["work"]
    assert done.status == 1, done.err
    assert words in done.err
    assert row["flops"] is None
    assert row["seconds"] > 0
    assert row["location"].startswith("program.c:")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("./nothing", "no program ./nothing"),
        ("./here 2", "not run by a shell"),
        ("here", "write ./here"),
        ("./script.py", "put python before it"),
        ("./text", "starts with #!"),
    ],
)
def test_what_cannot_be_run(cli, name, words):
    for file, text, mode in (
        ("here", "#!/bin/sh", 0o755),
        ("script.py", "", 0o644),
        ("text", "ls", 0o755),
    ):
        Path(file).write_text(text)
        Path(file).chmod(mode)
    done = cli("profile --", name)
    assert done.status == 2, done.err
    assert words in done.err
    assert not Path("results.csv").exists()


def test_without_valgrind_the_error_gives_the_command(cli, monkeypatch):
    monkeypatch.setenv("OBJBLAS_VALGRIND", "/nowhere")
    done = cli("profile -- touch ran")
    assert done.status == 2, done.err
    assert "conda install" in done.err
    assert not Path("ran").exists()


def test_a_stripped_program_is_one_row(cli):
    done = cli("profile --json", working("work(LONG)", "-s"))
    assert by_name(done)["program"]["flops"] == 2 * LONG
    assert "without -s" in done.said


def test_a_static_program_is_counted(cli):
    done = cli("profile --json", working("work(LONG / 10)", "-static"))
    row = by_name(done)["work"]
    assert row["flops"] == LONG / 5
    assert row["seconds"] is None
    assert "-static" in done.said


def test_forks_are_counted_once_behind_a_wrapper_and_arguments_are_untouched(cli):
    program = working(
        'work(LONG / 2); if (!fork()) { work(LONG); _exit(0); } wait(0); system("true");'
        "for (int i = 1; i < count; i++) puts(words[i])"
    )
    Path("wrapper").write_text(f'#!/bin/sh\n{program} "$@"\ntrue\n')
    Path("wrapper").chmod(0o755)
    words = ["$(touch hacked)", "a b; *", "--", "--json"]
    done = cli("profile --json -- ./wrapper", *words)
    row = by_name(done)["work"]
    assert row["flops"] == 3 * LONG
    assert row["threads"] == 1
    assert "\n".join(words) in done.err


@pytest.mark.parametrize("source", ["pipe", "open pipe", "file"])
def test_both_runs_get_the_same_input(source):
    program = working('long n = 0; scanf("%ld", &n); work(n)')
    Path("input").write_text("skip 123456\n")
    reader, writer = os.pipe()
    os.write(writer, b"123456\n")
    if source == "pipe":
        os.close(writer)
    with Path("input").open("rb", buffering=0) as file:
        file.seek(5)
        stdin = file if source == "file" else reader
        out = subprocess.check_output([*PROFILE, "--json", program], stdin=stdin, timeout=100)
    assert [r["flops"] for r in json.loads(out)["rows"] if r["kernel"] == "work"] == [246_912]


def test_code_made_at_run_time_is_not_counted_and_never_zero(cli):
    body = """void *made = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(made, moved, 256); __builtin___clear_cache(made, made + 256);
        ((double (*)(long, double))made)(LONG, 7)"""
    before = """#include <sys/mman.h>
        __attribute__((noipa)) double moved(long n, double c) {
            volatile double x = c; while (n--) x = c / x + c; return x; }"""
    done = cli("profile", working(body, before=before))
    row = objblas.load("results.csv")[0]
    assert row.kernel == "(code made at run time)"
    assert row.flops is None
    assert row.bound is None
    assert "no count" in done.out


def test_instructions_that_valgrind_lacks_and_a_second_build(cli):
    """Only the counting run meets the instruction, so that any CPU can run this."""
    x86 = platform.machine() == "x86_64"
    wide = "vaddpd %zmm0, %zmm0, %zmm0" if x86 else ".inst 0x65c00000"
    handled = (
        "#include <signal.h>\nvoid quit(int signal) { _exit(9); }"  # as gfortran's runtime does
    )
    program = working(
        f'signal(SIGILL, quit); if (COUNTED) asm("{wide}"); work(LONG)', before=handled
    )
    done = cli("profile --json", program)
    assert done.status == 1, done.err
    assert by_name(done)["work"]["seconds"] > 0
    assert all(
        words in done.err for words in ("AVX-512" if x86 else "SVE", "-march=", "--count-with")
    )
    second = working("work(LONG)", "-O1", name="second")
    row = by_name(cli("profile --json --count-with", second, program))["work"]
    assert row["flops"] == 2 * LONG
    assert row["gflops"] > 0
    assert row["input"] == "program"


def test_a_counted_run_that_did_less_is_in_doubt(cli):
    done = cli("profile --json", working("work(COUNTED ? 99999 : 25 * LONG)"))
    assert "less work" in by_name(done)["work"]["doubt"]


@pytest.mark.parametrize("run", ["timed", "counted"])
def test_ctrl_c_leaves_no_process_and_no_file(tmp_path, run):
    hang = """if (!fork()) {
        setsid(); FILE *f = fopen("pid", "w"); fprintf(f, "%d", getpid()); fclose(f); }"""
    program = working(f"work(LONG); if (!COUNTED == {int(run == 'timed')}) {{ {hang} sleep(99); }}")
    (tmp_path / "temporary").mkdir()
    with subprocess.Popen(
        [*PROFILE, program],
        env=os.environ | {"TMPDIR": str(tmp_path / "temporary")},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        while job.poll() is None and not (Path("pid").exists() and Path("pid").read_text()):
            time.sleep(0.05)
        child = os.pidfd_open(int(Path("pid").read_text()))
        job.send_signal(signal.SIGINT)
        said = job.communicate(timeout=30)[1]
    assert job.returncode == 130
    assert b"Traceback" not in said
    assert select.select([child], [], [], 10)[0] == [child]
    assert list(Path("temporary").iterdir()) == []
    assert Path("results.csv").exists() == (run == "counted")


def test_sampling_interrupts_no_sleep_and_sees_every_thread(cli):
    before = "#include <pthread.h>\nDEFINE(other) void *run(void *_) { other(LONG); return 0; }"
    body = """pthread_t thread; pthread_create(&thread, 0, run, 0);
        for (int i = 0; i < 40; i++) { work(LONG / 40); if (usleep(2000)) return 1; }
        pthread_join(thread, 0); return 7"""
    done = cli("profile --json", working(body, "-pthread", before=before))
    assert "status 7" in done.err
    assert {"work", "other"} <= set(by_name(done))


def test_each_rank_of_an_mpi_program_profiles_itself():
    prefix = Path(sys.prefix)
    if not (prefix / "include/mpi.h").exists():
        pytest.skip("mpich is not installed")
    source = """int rank, sum; MPI_Init(0, 0); MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        work((rank + 1) * LONG / 2);
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        MPI_Finalize()"""
    flags = (f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi")
    program = working(source, *flags, before="#include <mpi.h>")
    launch = [prefix / "bin/mpiexec", "-n", "2", *PROFILE, "--threads", "1", "--", program]
    done = subprocess.run(launch, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    rows = [row for row in objblas.load("results.csv") if row.kernel == "work"]
    assert sorted((row.rank, row.flops) for row in rows) == [(0, LONG), (1, 2 * LONG)]


def test_a_launcher_that_allows_one_start_takes_two_launches(cli, monkeypatch):
    monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "0")
    once = 'void MPI_Init(void) { fputs("x", fopen("starts", "a")); }'
    program = working("MPI_Init(); work(LONG)", before=once)
    first = cli("profile --threads 1", program)
    assert first.status == 0
    assert "again" in first.err
    assert Path("starts").read_text() == "x"
    row = by_name(cli("profile --threads 1 --json", program))["work"]
    assert row["rank"] == 0
    assert row["flops"] == 2 * LONG
    assert row["seconds"] > 0
    assert Path("starts").read_text() == "xx"
    assert list(cache_folder().glob("timed-*")) == []
