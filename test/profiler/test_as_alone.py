"""A program behaves under `profile` as it does alone."""

import ctypes.util
import json
import os
import select
import subprocess
import sys
import time
from pathlib import Path

import pytest

from objblas.launch.exit_status import error_in
from programs import LONG, build, by_name, needs, needs_x86, working

PROFILE = [sys.executable, "-m", "objblas", "profile", "--json"]


def flops_of_work(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return next(row["flops"] for row in json.loads(done.stdout)["rows"] if "work" in row["kernel"])


def test_fortran_may_send_its_output_to_dev_null(cli):
    source = """real(8) :: v(4000) = 1
        open (unit=6, file='/dev/null', status='unknown')
        do k = 1, 40000; v = 0.5d0*v + k; end do
        print *, v(7)
        end"""
    assert cli("profile --json", build("quiet.f90", source)).json["rows"][0]["flops"] > 0


@pytest.mark.parametrize(
    ("errors", "output", "cause"),
    [
        (
            "At line 4 of file a.f90\nFortran runtime error: Bad unit\n\nError termination."
            " Backtrace:\n#0  0x7f in ???\n#1  0x40 in main\n\tat /src/a.f90:4\n",
            "",
            "Fortran runtime error: Bad unit",
        ),
        (
            "MPI_ABORT was invoked\n",
            "step 1\n%%%%\nError in routine read\nno mesh\n%%%%",
            "Error in routine read no mesh",
        ),
        (
            'Traceback (most recent call last):\n  File "a", line 1\n    error()\nKeyError: 7',
            "",
            "KeyError: 7",
        ),
        ("", "one\ntwo", "one two"),
    ],
)
def test_the_cause_is_quoted_and_not_the_backtrace(errors, output, cause):
    Path("errors").write_text(errors)
    Path("output").write_text(output)
    assert error_in(Path("errors"), Path("output")) == cause


@needs_x86
def test_limits_on_address_space_and_on_locked_memory_are_enough():
    body = """struct rlimit limit = {8 << 20, 8 << 20}; setrlimit(RLIMIT_MEMLOCK, &limit);
        struct __user_cap_header_struct head = {_LINUX_CAPABILITY_VERSION_3};
        struct __user_cap_data_struct rights[2]; syscall(SYS_capget, &head, rights);
        rights[0].effective &= ~(1 << CAP_IPC_LOCK); syscall(SYS_capset, &head, rights);
        work(LONG); void *volatile block = malloc(100 << 20); if (!block) return 3; free(block);
        if (mlockall(MCL_CURRENT | MCL_FUTURE)) return perror("mlockall"), 4"""
    headers = ("sys/mman.h", "sys/resource.h", "sys/syscall.h", "linux/capability.h")
    program = working(body, before="".join(f"#include <{name}>\n" for name in headers))
    assert flops_of_work(*PROFILE, "--", "prlimit", f"--as={120 << 20}", program) == 2 * LONG


@needs_x86
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.thorough
def test_address_sanitizer(compiler):
    needs(compiler)
    source = """#include <stdio.h>
        __attribute__((noinline)) double work(long n) {
            volatile double x = 3; while (n--) x = 7 / x + 1; return x; }
        int main(void) {
            FILE *log = fopen("log", "a"); fprintf(log, "%.0f", work(6000000)); fclose(log); }"""
    program = build("checked.c", source, "-fsanitize=address", compiler=compiler)
    assert flops_of_work(*PROFILE, program) == 12_000_000
    assert Path("log").read_text() == "3"


@pytest.mark.thorough
def test_a_go_program_runs_once_and_has_times(cli, monkeypatch, pytestconfig):
    needs("go")
    Path("main.go").write_text("""package main
        import "C"
        import ("os"; "sync")
        //go:noinline
        func work(x float64) float64 { for i := 0; i < 30000000; i++ { x = 7/x + 1 }; return x }
        func main() {
            var all sync.WaitGroup
            for i := 0; i < 4; i++ { all.Add(1); go func() { work(3); all.Done() }() }
            all.Wait()
            log, _ := os.OpenFile("log", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0644)
            log.WriteString("x")
        }""")
    monkeypatch.setenv("GOCACHE", str(pytestconfig.cache.mkdir("go")))
    subprocess.run(["go", "build", "main.go"], check=True, env=os.environ | {"CC": "gcc"})
    done = cli("profile --json ./main")
    assert done.json["rows"][0]["seconds"] > 0
    assert "Go program" in done.said
    assert Path("log").read_text() == "x"


@pytest.mark.parametrize(
    "wait",
    [
        "if (sigtimedwait(&all, 0, &(struct timespec){0}) > 0) return 3",
        "ualarm(1000, 0); int number; sigwait(&all, &number); if (number != SIGALRM) return 3",
        "sigpending(&all); if (sigismember(&all, SIGURG)) return 3",
        "char cause[128]; if (read(signalfd(-1, &all, SFD_NONBLOCK), cause, 128) > 0) return 3",
        "raise(SIGURG); if (sigwaitinfo(&all, 0) != SIGURG) return 3",
        "sigprocmask(SIG_BLOCK, 0, &all); if (!sigismember(&all, SIGURG)) return 3",
    ],
)
def test_a_program_that_waits_for_any_signal_gets_none_of_ours(cli, wait):
    body = f"sigset_t all; sigfillset(&all); sigprocmask(SIG_BLOCK, &all, 0); work(LONG); {wait}"
    done = cli(
        "profile --json", working(body, before="#include <signal.h>\n#include <sys/signalfd.h>")
    )
    assert done.status == 0, done.err
    assert by_name(done)["work"]["seconds"] > 0


@needs_x86
def test_a_program_that_reads_its_own_code_is_counted(cli):
    body = """unsigned char *volatile code = (void *)work; work(LONG / 10);
        return code[0] == 0xE9 || code[8] == 0xCC"""
    done = cli("profile --json", working(body))
    assert done.status == 0, done.err
    assert by_name(done)["work"]["flops"] == LONG / 5


@pytest.mark.parametrize(
    ("body", "left", "flops"),
    [
        ("usleep(400000); work(LONG)", b"7\n", 2 * LONG),
        ('int n = 0; scanf("%d", &n); work(n * LONG)', b"", 14 * LONG),
        ("poll(&(struct pollfd){0, POLLIN}, 1, -1); work((getchar() - 48) * LONG)", b"", 14 * LONG),
    ],
)
@pytest.mark.thorough
def test_a_typed_line_is_taken_only_if_the_program_wants_it(body, left, flops):
    program = working(body, "-w", before="#include <poll.h>")
    ours, theirs = os.openpty()
    os.write(ours, b"7\n")
    time.sleep(0.05)
    assert flops_of_work(*PROFILE, program, stdin=theirs, timeout=120) == flops
    assert (os.read(theirs, 9) if select.select([theirs], [], [], 0)[0] else b"") == left
    os.close(ours)
    os.close(theirs)


def test_another_allocator_may_be_preloaded():
    allocator = ctypes.util.find_library("jemalloc")
    needs("jemalloc", is_there=bool(allocator))
    source = """__attribute__((noinline)) double work(long n) {
            volatile double x = 3; while (n--) x = 7 / x + 1; return x; }
        int main() { work(6000000); }"""
    environment = os.environ | {"LD_PRELOAD": allocator}
    assert flops_of_work(*PROFILE, build("a.cpp", source), env=environment) == 12_000_000
