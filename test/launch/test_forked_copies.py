"""After `benchmark` and `profile` of a function, only ordinary calls of it have happened."""

import mmap
import os
import socket
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import objblas
from programs import needs_x86

pytestmark = needs_x86
X = np.ones(200_000)


@pytest.fixture(params=["benchmark", "profile", "benchmark with no Landlock"])
def calls_of(request, monkeypatch):
    """Measures a step, and gives the number of its calls in this process."""
    if "Landlock" in request.param:
        monkeypatch.setattr("objblas.launch.files.store.landlock_version", lambda: 0)

    def measure(step):
        calls = []

        def call():
            calls.append(step())
            return X * X

        found = getattr(objblas, request.param.split()[0])(call, threads=1)
        rows = found.rows if request.param == "profile" else [found]
        assert sum(row.flops or 0 for row in rows) == pytest.approx(X.size, rel=0.01)
        return len(calls)

    return measure


@pytest.mark.parametrize(("journal", "commits"), [("wal", False), ("wal", True), ("delete", True)])
@pytest.mark.thorough
def test_an_open_database_stays_whole(calls_of, journal, commits):
    with closing(sqlite3.connect("runs.db")) as database:
        database.executescript(f"""pragma synchronous=off; pragma journal_mode={journal};
            pragma cache_size=5; create table runs(data); create index by_data on runs(data)""")

        def step():
            database.execute("insert into runs values(?)", (os.urandom(1500),))
            if commits:
                database.commit()

        calls = calls_of(step)
        database.commit()
    with closing(sqlite3.connect("runs.db")) as database:
        assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
        assert database.execute("select count(*) from runs").fetchone() == (calls,)


@pytest.mark.thorough
def test_open_files_and_shared_memory_see_only_the_real_calls(calls_of):
    Path("input").write_bytes(bytes(10**6))
    mapped, anonymous = np.memmap("mapped", np.int64, "w+", shape=1), mmap.mmap(-1, 8)
    shared = np.frombuffer(anonymous, np.int64)
    reader, writer = os.pipe()
    with (
        Path("input").open("rb", buffering=0) as source,
        Path("log").open("ab", buffering=0) as log,
    ):

        def step():
            source.read(1)
            log.write(b"x")
            os.write(writer, b"x")
            mapped[0] += 1
            shared[0] += 1
            with Path("by name").open("a") as file:
                file.write("x")

        calls = calls_of(step)
        counts = [source.tell(), len(os.read(reader, 10**6)), mapped[0], shared[0]]
    counts += [Path(name).stat().st_size for name in ("log", "by name")]
    assert counts == [calls] * 6
    os.close(reader)
    os.close(writer)


@pytest.mark.thorough
def test_programs_that_it_starts_have_private_files_too(calls_of):
    calls = calls_of(lambda: subprocess.run(["sh", "-c", "printf x >> log"], check=True))
    assert Path("log").stat().st_size == calls


def test_a_function_that_talks_to_a_server_is_not_counted():
    ours, theirs = socket.socketpair()
    sent = []
    with ours, theirs:
        with pytest.raises(ValueError, match="Pass `flops` and `bytes`"):
            objblas.benchmark(lambda: (sent.append(ours.send(b"x")), theirs.recv(1), X * X))
        assert sent
        with pytest.raises(BlockingIOError):
            theirs.recv(1, socket.MSG_DONTWAIT)
