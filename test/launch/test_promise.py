"""`profile` leaves the files of one plain run. `tune` and `schedules` leave them as they were."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import objblas
from programs import LONG, by_name, working
from trees import contents, plant

OBJBLAS = [sys.executable, "-m", "objblas"]
# It does its work only if it finds the files as they were first.
STATEFUL = """
    int step = 0; FILE *file = fopen("step", "r"); fscanf(file, "%d", &step); fclose(file);
    if (step != 100 || unlink("c/a") || !(file = fopen("out", "wx"))) return 3;
    _Pragma("omp parallel for schedule(runtime)") for (int i = 0; i < 2; i++) work(LONG / 2);
    fputs("done", file);
    fprintf(fopen("step", "w"), "%d", step + 100);
    fputs("logged", fopen("a", "a"))"""


def stateful(*flags, more=""):
    return str(Path(working(f"{STATEFUL}; {more}", "-w", "-fopenmp", *flags)).resolve())


def after_a_plain_run(program):
    subprocess.run([program], cwd=plant("plain"), check=True)
    return contents("plain")


def test_profile_leaves_what_one_plain_run_does(cli, monkeypatch):
    expected = after_a_plain_run(program := stateful())
    monkeypatch.chdir(plant("real"))
    done = cli("profile --json --output ../results.csv", program)
    assert by_name(done)["work"]["flops"] == 2 * LONG
    assert contents(".") == expected


@pytest.mark.parametrize(("reader", "is_repeated"), [("cat other", False), ("true", True)])
def test_a_repeat_never_reads_changed_contents_through_a_hard_link(cli, reader, is_repeated):
    Path("log").write_text("first\n")
    os.link("log", "other")
    done = cli("profile -- sh -c", f"{reader}; echo more >> log")
    assert ("another hard link" not in done.said) == is_repeated
    assert Path("other").read_text() == "first\nmore\n"


@pytest.mark.parametrize("command", ["tune --runs 24", "schedules --schedule guided --reps 2"])
def test_racing_leaves_the_files_as_they_were(cli, monkeypatch, command):
    program = stateful()
    monkeypatch.chdir(plant("real"))
    before = contents(".", with_times=True)
    rows = cli(f"{command} --json --output ../results.csv", program).json["rows"]
    assert not any("wrong" in (row["outcome"] or "") for row in rows)
    assert contents(".", with_times=True) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_during_the_counted_run_changes_nothing(number, told):
    program = stateful(
        more='fflush(0); if (getenv("OBJBLAS_RUN") && COUNTED) { TELL("%d", getpid()); pause(); }'
    )
    expected = after_a_plain_run(program)
    command = [*OBJBLAS, "profile", "--output", os.devnull, program]
    with subprocess.Popen(command, cwd=plant("real")) as job:
        while not told():
            assert job.poll() is None
            time.sleep(0.02)
        job.send_signal(number)
    deadline = time.monotonic() + 30
    while Path(f"/proc/{told()[0]}/exe").exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert contents("real") == expected


@pytest.mark.thorough
def test_an_interrupted_program_may_save_its_work(told):
    before = """#include <signal.h>
        void save(int number) { usleep(700000); fputs("saved", fopen("out", "w")); exit(0); }"""
    program = working('signal(SIGINT, save); TELL("ready"); pause()', before=before)
    with subprocess.Popen([*OBJBLAS, "profile", program], start_new_session=True) as job:
        while not told():
            time.sleep(0.02)
        job.send_signal(signal.SIGINT)
    assert (job.returncode, Path("out").read_text()) == (130, "saved")


@pytest.mark.parametrize("wrapper", [(), ("sh", "-c")])
def test_a_static_program_runs_once_or_not_at_all(cli, wrapper):
    program = working('fputs("x", fopen("runs", "a"))', "-static")
    done = cli("profile --", *wrapper, program)
    assert done.status == 0
    assert "./program is linked statically" in done.said and "--in-place" in done.said
    for command in ("tune", "schedules"):
        done = cli(f"{command} --", *wrapper, program)
        assert done.status == 2
        assert "./program is linked statically" in done.said and "--in-place" in done.said
    assert Path("runs").read_text() == "x"


def test_in_place_runs_again_on_the_real_files(cli):
    done = cli("profile --json --in-place", working('fputs("x", fopen("runs", "a")); work(LONG)'))
    assert by_name(done)["work"]["flops"] == 2 * LONG
    assert Path("runs").read_text() == "xx"


def with_small_temporary_folder(kilobytes, *command, **options):
    Path("small").mkdir(exist_ok=True)
    script = f'mount -t tmpfs -o size={kilobytes}k none small && TMPDIR="$PWD/small" exec "$@"'
    inside = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    if subprocess.run([*inside, "true"]).returncode:
        pytest.skip("a small file system cannot be mounted here")
    return subprocess.run([*inside, *command], capture_output=True, **options)


@pytest.mark.parametrize("kilobytes", [8, 64, 600, 4000])
def test_with_no_room_the_program_runs_once_and_well(kilobytes):
    body = """static char data[6000000]; long size = fread(data, 1, sizeof data, stdin);
        FILE *file = fopen("state", "r"); fread(data, 1, sizeof data, file); work(9 * LONG);
        data[0]++; fwrite(data, 1, sizeof data, fopen("state", "w")); printf("read %ld", size)"""
    program = working(body, "-w")
    Path("state").write_bytes(bytes(6_000_000))
    done = with_small_temporary_folder(kilobytes, *OBJBLAS, "profile", program, input=bytes(10**5))
    said = " ".join(done.stderr.decode().split())
    assert done.returncode == 0, said
    assert b"read 100000" in done.stdout
    assert "no room" in said and "--in-place" in said
    assert Path("state").read_bytes() == b"\1".ljust(6_000_000, b"\0")


def test_with_no_room_for_its_output_tune_stops():
    program = working('static char data[6000000]; fwrite(data, 1, sizeof data, fopen("out", "w"))')
    done = with_small_temporary_folder(4000, *OBJBLAS, "tune", program, text=True)
    assert done.returncode == 2
    assert "no room" in done.stderr and "--in-place" in done.stderr
    assert not Path("out").exists()


def test_files_that_the_shell_opened_get_one_runs_use():
    body = """char digit; read(4, &digit, 1); work(digit == '1' ? LONG : 0); write(3, "x", 1);
        fputs("y", fopen("/dev/fd/3", "a"))"""
    Path("input").write_text("123")
    command = shlex.join([*OBJBLAS, "profile", "--json", working(body, "-w")])
    subprocess.run(f"{{ {command} > rows.json; cat <&4 > left; }} 3>>log 4<input", shell=True)
    assert json.loads(Path("rows.json").read_text())["rows"][0]["flops"] == 2 * LONG
    assert (Path("log").read_text(), Path("left").read_text()) == ("xy", "23")


def test_an_input_that_can_be_read_only_once_is_not_run_again():
    program = working('fgetc(fopen(words[1], "r")); work(LONG)')
    command = shlex.join([*OBJBLAS, "profile", program])
    done = subprocess.run(["bash", "-c", f"{command} <(echo 1)"], capture_output=True, text=True)
    assert "is a pipe" in " ".join(done.stderr.split())
    assert objblas.load("results.csv")[0].flops is None
