"""Time asleep, in I/O or waiting for a child goes to the line that waited."""

import sys
from pathlib import Path

import pytest
from pytest import approx

from programs import build, by_name, needs_x86, share_under, working

pytestmark = needs_x86
HEAD = """#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
void *napping(void *unused) { usleep(300000); return 0; }
__attribute__((noipa)) int waiting(int n) {"""


def profiled(cli, statement, *flags):
    source = f"{HEAD}\n{statement};\nreturn n; }}\nint main(int n) {{ return waiting(n) - n; }}"
    done = cli("profile --json --counter none", build("w.c", source, "-w", "-pthread", *flags))
    assert done.status == 0, done.err
    return done


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("usleep(300000)", "usleep"),
        ("poll(0, 0, 300)", "poll"),
        ('system("sleep 0.3")', "system"),
        ('char line[9]; fgets(line, 9, popen("sleep 0.3; echo", "r"))', "fgets"),
        ("for (int i = 0; i < 1000; i++) usleep(250)", "usleep"),
    ],
)
def test_each_kind_of_wait_has_its_line(cli, statement, name):
    done = profiled(cli, statement)
    assert by_name(done)[name]["location"].endswith("w.c:9")
    assert by_name(done)[name]["seconds"] > 0.2
    assert share_under(done, "main", "waiting", name) > 0.9


@pytest.mark.parametrize("flags", ["-O0", "-O2"])
@pytest.mark.parametrize("local", ["char a[99]", "_Alignas(64) char a[99]", "char a[900 * n]"])
def test_a_sleepers_frame_pointer_is_found_again(cli, flags, local):
    done = profiled(cli, f"{local}; usleep(100000); read(-1, a, 1)", flags)
    assert share_under(done, "main", "waiting", "usleep") > 0.9


def test_a_thread_that_sleeps_has_the_time_and_not_the_one_that_joins_it(cli):
    done = profiled(cli, "pthread_t t; pthread_create(&t, 0, napping, 0); pthread_join(t, 0)")
    assert share_under(done, "napping", "usleep") > 0.9


def test_a_sleep_beside_work_costs_the_run_nothing(cli):
    before = "#include <pthread.h>\nvoid *napping(void *x) { sleep(9); }"
    body = "pthread_t t; pthread_create(&t, 0, napping, 0); work(3 * LONG)"
    done = cli("profile --json --counter none", working(body, "-w", "-pthread", before=before))
    assert share_under(done, "main", "work") > 0.9


def test_a_childs_work_is_under_the_line_that_waits_for_it(cli):
    working("work(3 * LONG)", name="child")
    done = profiled(cli, 'system("./child")')
    assert done.json["rows"][0]["kernel"] == "work"
    assert share_under(done, "waiting", "system", "(child process)", "main", "work") > 0.7


def test_no_system_call_is_cut_short(cli):
    statement = """struct timespec brief = {0, 200000};
    for (int i = 0; i < 600; i++) {
        for (volatile int k = 0; k < 50000; k++);
        if (nanosleep(&brief, 0) || poll(0, 0, i % 50 == 0)) exit(3); }"""
    assert share_under(profiled(cli, statement), "nanosleep") > 0.2


@pytest.mark.thorough
def test_a_python_function_that_sleeps_has_its_row(cli):
    Path("job.py").write_text("""import threading, time
def nap():
    time.sleep(0.5)
def in_thread():
    time.sleep(0.25)
nap()
thread = threading.Thread(target=in_thread)
thread.start()
thread.join()""")
    done = cli("profile --json --", sys.executable, "job.py")
    rows = {row["kernel"]: row for row in done.json["python"]}
    assert rows["nap"]["seconds"] == approx(0.5, abs=0.08)
    assert rows["in_thread"]["seconds"] == approx(0.25, abs=0.08)
    assert rows["nap"]["obstacle"] is None
    assert done.json["python_lines"][0]["location"].endswith("job.py:3")
    assert "is not counted" not in done.said
