"""A private run sees what a plain one would, and the real files never know of it."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import chdir, closing
from pathlib import Path

import pytest

from objblas.launch.files.protection import UnprotectedError
from objblas.launch.files.store import FileStore
from objblas.launch.reruns import Reruns
from objblas.launch.runner import Run, running
from programs import build, needs_x86, working
from trees import contents, plant

SUBJECTS = Path(__file__).with_name("subjects")


@pytest.fixture(params=["this kernel", "no Landlock"])
def any_kernel(request, monkeypatch):
    if request.param == "no Landlock":
        monkeypatch.setattr("objblas.launch.files.store.landlock_version", lambda: 0)


def output_of(runner, command, files):
    run = Run(command, {"PYTHONDONTWRITEBYTECODE": "1"}, files, streams=runner.hidden_streams())
    assert runner.run(run).status == 0, run.streams[2].read_text()
    return run.streams[1].read_text()


def check_promise(command, prepare=lambda folder: None, top=Path()):
    """Against a plain run: a private one, a kept one, and a repeat of that."""
    plain, real = plant(top / "plain"), plant(top / "real").resolve()
    prepare(plain)
    prepare(real)
    expected = subprocess.check_output(command, cwd=plain, text=True)
    with chdir(real), running() as runner:
        before = contents(real, with_times=True)
        with FileStore(runner.folder).private() as layer:
            assert output_of(runner, command, layer) == expected
        assert contents(real, with_times=True) == before

        reruns = Reruns(runner.folder, in_place=False)
        kept = reruns.first_run(command[0])
        assert output_of(runner, command, kept) == expected
        reruns.check()
        after = contents(real, with_times=True)
        for _ in range(2):
            with reruns.later_run() as layer:
                assert output_of(runner, command, layer) == expected
        assert contents(real, with_times=True) == after
    return contents(plain), contents(real)


def compiled(name, *flags):
    return str(Path(build(name, SUBJECTS / name, *flags)).resolve())


@pytest.mark.parametrize("seed", range(12))
def test_random_operations(seed, any_kernel):
    command = [sys.executable, "-IS", str(SUBJECTS / "shuffle.py"), str(seed), str(20 + 25 * seed)]
    plain, real = check_promise(command)
    assert plain == real


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("libc_calls.c", ("-w", "-pthread")),
        ("libc_calls.c", ("-w", "-pthread", "-D_FILE_OFFSET_BITS=64", "-D_FORTIFY_SOURCE=2")),
        ("restart.f90", ()),
        ("tidy.cpp", ("-std=c++17",)),
        ("tidy.sh", None),
    ],
)
def test_each_language(name, flags, any_kernel):
    plain, real = check_promise([str(SUBJECTS / name) if flags is None else compiled(name, *flags)])
    assert plain == real


@pytest.mark.parametrize("seed", range(3))
def test_landlocks_first_version_which_forbids_moves_between_folders(seed, monkeypatch):
    monkeypatch.setattr("objblas.launch.files.landlock.landlock_version", lambda: 1)
    plain, real = check_promise(
        [sys.executable, "-IS", str(SUBJECTS / "shuffle.py"), str(seed), "200"]
    )
    assert plain == real


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_sqlite(journal, any_kernel):
    def prepare(folder):
        with closing(sqlite3.connect(folder / "runs.db")) as database, database:
            database.execute(f"pragma journal_mode={journal}")
            database.execute("create table runs(data)")
            database.executemany("insert into runs values(?)", [(bytes(900),)] * 50)

    script = """import sqlite3
first, second = sqlite3.connect("runs.db"), sqlite3.connect("runs.db")
print(second.execute("select count(*) from runs").fetchall())
first.execute("insert into runs select * from runs")
first.commit()
print(second.execute("select count(*) from runs").fetchall())
print(second.execute("pragma integrity_check").fetchall())"""
    check_promise([sys.executable, "-c", script], prepare)
    with closing(sqlite3.connect("real/runs.db")) as database:
        assert database.execute("select count(*) from runs").fetchone() == (100,)


def test_hdf5_and_mapped_arrays(any_kernel):
    import h5py
    import numpy as np

    def prepare(folder):
        np.save(folder / "field.npy", np.ones(9000))
        with h5py.File(folder / "state.h5", "w") as file:
            file["u"] = np.ones(9000)

    script = """import h5py, numpy as np
with h5py.File("state.h5", "a") as file:
    file["u"][...] = 2 * file["u"][...]
    file["next"] = 1
    print(file["u"][5], list(file))
h5py.File("out.h5", "w-").close()
field = np.load("field.npy", "r+")
field += 1
print(field[5], np.load("field.npy")[5])"""
    check_promise([sys.executable, "-c", script], prepare)
    with h5py.File("real/state.h5") as file:
        assert file["u"][5] == np.load("real/field.npy")[5] == 2


def test_files_in_memory_are_protected_too(any_kernel):
    top = Path(f"/dev/shm/objblas-test-{os.getpid()}")
    try:
        plain, real = check_promise([str(SUBJECTS / "tidy.sh")], top=top)
    finally:
        shutil.rmtree(top)
    assert plain == real


def test_a_library_that_the_run_makes_is_loaded(any_kernel):
    script = """import ctypes, subprocess
open("made.c", "w").write("int step(void) { return %s; }" % open("step").read())
open("step", "w").write("7")
subprocess.run("gcc -shared -fPIC made.c -o made.so".split(), check=True)
print(ctypes.CDLL("./made.so").step())"""
    plain, real = check_promise([sys.executable, "-c", script])
    assert plain == real


def bytes_held(folder):
    return sum(512 * path.lstat().st_blocks for path in folder.rglob("*"))


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("read.f90", 'character :: x\nopen(9, file="big", access="stream")\nread(9) x\nend'),
        ("read.cpp", '#include <fstream>\nint main() { return std::fstream("big").get(); }'),
        ("rewrite.f90", 'open(9, file="big")\nwrite(9, *) 1\nend'),
        ("replace.c", '#include <stdio.h>\nint main() { return !fopen("big", "w"); }'),
        (
            "append.c",
            '#include <stdio.h>\nint main() { return fputs("x", fopen("big", "a")) < 0; }',
        ),
        ("move.c", '#include <stdio.h>\nint main() { return rename("big", "old"); }'),
        ("remove.c", '#include <stdio.h>\nint main() { return remove("big"); }'),
    ],
)
def test_contents_that_are_only_read_or_never_read_are_not_copied(name, source):
    program = build(name, source)
    Path("big").write_bytes(bytes(2**25))
    with running() as runner:
        reruns = Reruns(runner.folder, in_place=False)
        output_of(runner, [program], reruns.first_run(program))
        assert bytes_held(runner.folder) < 2**22
        with reruns.later_run() as layer:
            assert layer.find("big").stat().st_size == 2**25
            output_of(runner, [program], layer)
            assert bytes_held(runner.folder) < 2**22


@pytest.mark.thorough
def test_ten_thousand_files():
    body = """for (int i = 0; i < 10000; i++) {
        char name[20]; int runs = 0; sprintf(name, "c/%d", i);
        FILE *file = fopen(name, "r");
        if (file) fscanf(file, "%d", &runs), fclose(file);
        file = fopen(name, "w"); fprintf(file, "%d", runs + 1); fclose(file);
        printf("%d", runs); }"""

    def prepare(folder):
        for number in range(0, 10000, 2):
            (folder / f"c/{number}").write_text("4")

    plain, real = check_promise([str(Path(working(body, "-w")).resolve())], prepare)
    assert plain == real


@needs_x86
def test_a_write_that_bypasses_libc_is_denied(any_kernel):
    body = """long result = 87; asm volatile("syscall" : "+a"(result) : "D"("a") : "rcx", "r11");
        long file = 2; asm volatile("syscall" : "+a"(file) : "D"("b"), "S"(01001) : "rcx", "r11");
        printf("%ld %ld", result, file)"""
    program = working(body)
    before = contents(plant("."), with_times=True)
    with running() as runner, FileStore(runner.folder).private() as layer:
        assert output_of(runner, [program], layer) == "-13 -13"
    assert contents(".", with_times=True) == before


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("./static", "./static is linked statically"),
        ("env -i sh -c ./static || true", "./static is linked statically"),
        ("echo > pipe", "the named pipe"),
        ("PATH=. ssh node07 true", "through .*ssh"),
    ],
)
def test_what_cannot_be_kept_private_is_stopped(script, reason, any_kernel):
    working('fputs("x", fopen("harm", "w"))', "-static", name="static")
    shutil.copy(working('fputs("x", fopen("harm", "w"))'), "ssh")
    os.mkfifo("pipe")
    with running() as runner, FileStore(runner.folder).private() as layer:
        run = Run(["sh", "-c", script], files=layer, streams=runner.hidden_streams())
        with pytest.raises(UnprotectedError, match=reason):
            runner.run(run)
    assert not Path("harm").exists()
