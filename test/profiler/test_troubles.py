"""Programs that are not as the profiler would like them."""

import json
import os
import platform
import re
import select
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import objblas
from programs import LONG, by_name, needs_x86, working

PROFILE = [sys.executable, "-m", "objblas", "profile"]


@pytest.mark.parametrize(
    ("ending", "words", "flops"),
    [
        ("return 3", "status 3", 2 * LONG),
        ("return 3 * !COUNTED", "status 0", None),
        ("abort()", "signal 6", None),
    ],
)
def test_a_program_that_fails_keeps_its_times_and_counts_if_both_runs_agree(
    cli, ending, words, flops
):
    done = cli("profile --json", working(f"work(LONG); {ending}"))
    row = by_name(done)["work"]
    assert done.status == 1, done.err
    assert words in done.err
    assert row["flops"] == flops
    assert row["seconds"] > 0
    assert Path(row["location"]).name.startswith("program.c:")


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
    done = cli("profile --counter valgrind -- touch ran")
    assert done.status == 2, done.err
    assert "conda install" in done.err
    assert not Path("ran").exists()


def test_a_stripped_programs_functions_go_by_address(cli):
    done = cli(
        "profile --json", working("work(LONG); other(2 * LONG)", "-s", before="DEFINE(other)")
    )
    first, second, *_ = done.json["rows"]
    assert re.fullmatch(r"program\+0x\w+", first["kernel"])
    assert first["flops"] == 4 * LONG
    assert second["flops"] == 2 * LONG
    assert "without -s" in done.said


def test_a_static_program_is_counted_in_place(cli):
    done = cli("profile --json --in-place", working("work(LONG / 10)", "-static"))
    row = by_name(done)["work"]
    assert row["flops"] == LONG / 5
    assert row["seconds"] is None
    assert row["counter"] == "valgrind"
    assert "-static" in done.said
    assert "Counting with Valgrind" in done.said
    assert cli("profile --counter native ./program").status == 2


def test_with_no_counter_it_runs_once(cli):
    done = cli(
        "profile --json --counter none", working('fputs("x", fopen("runs", "a")); work(LONG)')
    )
    assert Path("runs").read_text() == "x"
    assert by_name(done)["work"]["flops"] is None
    assert by_name(done)["work"]["seconds"] > 0


def test_a_second_run_that_fails_says_so(cli):
    done = cli(
        "profile --json", working('work(LONG); if (COUNTED) return puts("no"), perror("lock"), 4')
    )
    assert done.status == 1
    assert "status 4: lock" in done.said
    assert by_name(done)["work"]["flops"] is None


@needs_x86
def test_what_ran_only_the_first_time_is_not_counted_as_zero(cli):
    done = cli(
        "profile --json",
        working("work(LONG); if (!COUNTED) other(LONG / 2)", before="DEFINE(other)"),
    )
    assert by_name(done)["other"]["flops"] is None
    assert "did not run the second time" in done.said


@needs_x86
def test_a_program_that_runs_for_a_set_time_is_in_doubt(cli):
    body = "for (long end = clock() + 300000; clock() < end;) work(COUNTED ? LONG / 5 : LONG / 20)"
    done = cli("profile --json", working(body, before="#include <time.h>"))
    assert "less work" in by_name(done)["work"]["doubt"]
    assert "read the clock" in done.said


def test_a_child_that_outlives_its_parent_is_waited_for(cli):
    done = cli("profile --json", working("if (fork()) usleep(20000); else work(3 * LONG)"))
    assert by_name(done)["work"]["flops"] == 6 * LONG
    assert 0 < sum(row["time_share"] or 0 for row in done.json["rows"]) <= 1


@pytest.mark.thorough
def test_preemption_is_not_called_sleep():
    program, pinned = (
        working("work(5 * LONG)"),
        ["taskset", "-c", str(min(os.sched_getaffinity(0)))],
    )
    with subprocess.Popen([*pinned, "sh", "-c", "while :; do :; done"]) as rival:
        command = [*PROFILE, "--counter", "none", "--", *pinned, program]
        done = subprocess.run(command, capture_output=True, text=True)
        rival.kill()
    assert "it was preempted" in done.stderr
    assert "waiting for a CPU" in done.stdout


def test_input_that_the_program_does_not_read_is_left():
    program = working("char some[4]; read(0, some, 4); work(some[0] == 'a' ? LONG : 0)")
    script = f'"$@" --json {program} > rows.json; cat'
    left = subprocess.check_output(["sh", "-c", script, "sh", *PROFILE], input=b"abc\ndef\nghi\n")
    assert left == b"def\nghi\n"
    assert json.loads(Path("rows.json").read_text())["rows"][0]["flops"] == 2 * LONG


def test_the_terminal_and_ctrl_z_reach_the_program():
    body = """FILE *file = fopen("pid", "w"); fprintf(file, "%d", getpid()); fclose(file);
        int typed = 0; fscanf(fopen("/dev/tty", "r"), "%d", &typed);
        printf("got %d\\n", 2 * typed)"""
    command, shown = shlex.join([*PROFILE, "--counter", "none", working(body)]), b""
    ours, theirs = os.openpty()

    def wait_until(holds):
        nonlocal shown
        deadline = time.monotonic() + 60
        while not holds():
            assert time.monotonic() < deadline, shown
            shown += os.read(ours, 4096) if select.select([ours], [], [], 0.05)[0] else b""

    def state():
        return Path(f"/proc/{Path('pid').read_text()}/stat").read_text().split()[2]

    shell = subprocess.Popen(["sh", "-i"], preexec_fn=lambda: os.login_tty(theirs))
    try:
        os.write(ours, f"{command}\n".encode())
        wait_until(lambda: Path("pid").exists() and Path("pid").read_text())
        os.write(ours, b"\x1a")
        wait_until(lambda: state() == "T" and b"Stopped" in shown)
        os.write(ours, b"fg\n")
        wait_until(lambda: state() != "T")
        os.write(ours, b"21\n")
        wait_until(lambda: b"got 42" in shown)
    finally:
        shell.kill()
        shell.wait()
        os.close(ours)
        os.close(theirs)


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
        if (!COUNTED) ((double (*)(long, double))made)(LONG, 7)"""
    before = """#include <sys/mman.h>
        __attribute__((noipa)) double moved(long n, double c) {
            volatile double x = c; while (n--) x = c / x + c; return x; }"""
    done = cli("profile", working(body, before=before))
    row = objblas.load("results.csv")[0]
    assert row.kernel == "(code made at run time)"
    assert row.flops is None
    assert row.bound is None
    assert "in no file" in row.outcome
    assert "no count" in done.out


def test_instructions_that_valgrind_lacks(cli):
    """Only the counting run meets the instruction, so that any CPU can run this."""
    x86 = platform.machine() == "x86_64"
    wide = "vaddpd %zmm0, %zmm0, %zmm0" if x86 else ".inst 0x65c00000"
    handled = (
        "#include <signal.h>\nvoid quit(int signal) { _exit(9); }"  # as gfortran's runtime does
    )
    program = working(
        f'signal(SIGILL, quit); if (COUNTED) asm("{wide}"); work(LONG)', before=handled
    )
    done = cli("profile --json --counter valgrind", program)
    assert done.status == 1, done.err
    assert by_name(done)["work"]["seconds"] > 0
    assert all(words in done.err for words in ("AVX-512" if x86 else "SVE", "-march="))


@pytest.mark.thorough
def test_a_counted_run_that_did_less_is_in_doubt(cli):
    done = cli("profile --json", working("work(COUNTED ? 99999 : 25 * LONG)"))
    assert "less work" in by_name(done)["work"]["doubt"]


@pytest.mark.parametrize("run", ["timed", "counted"])
def test_ctrl_c_leaves_no_process_and_no_file(tmp_path, run, told):
    hang = 'if (!fork()) { setsid(); TELL("%d", getpid()); }'
    program = working(f"work(LONG); if (!COUNTED == {int(run == 'timed')}) {{ {hang} sleep(99); }}")
    (tmp_path / "temporary").mkdir()
    with subprocess.Popen(
        [*PROFILE, program],
        env=os.environ | {"TMPDIR": str(tmp_path / "temporary")},
        stderr=subprocess.PIPE,
    ) as job:
        while job.poll() is None and not told():
            time.sleep(0.05)
        child = os.pidfd_open(int(told()[0]))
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


def test_a_programs_own_handler_gets_none_of_the_samplers_signals(cli):
    before = "#include <signal.h>\nvolatile int met; void meet(int number) { met++; }"
    body = "signal(SIGURG, meet); work(LONG); raise(SIGURG); return met != 1"
    assert by_name(cli("profile --json", working(body, before=before)))["work"]["flops"] > 0


def test_where_perf_events_are_forbidden_the_kernels_tick_samples(cli):
    before = """#include <errno.h>
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        struct sock_filter rules[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
        struct sock_fprog filter = {4, rules};"""
    body = """prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); prctl(PR_SET_SECCOMP, 2, &filter);
        execv(words[1], words + 1)"""
    container = working(body, name="container", before=before)
    row = by_name(cli("profile --json --counter none", container, working("work(6 * LONG)")))[
        "work"
    ]
    assert row["time_share"] > 0.2
    assert row["seconds"] / row["reps"] > 0.00095
