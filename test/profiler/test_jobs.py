"""Whole MPI jobs, under MPICH's launcher."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from objblas.profiler.binary.mpi_names import mpi_name
from objblas.profiler.diagnose.profile import profile_of
from objblas.profiler.record.job.resampling import Sums, resampled
from programs import LONG, by_name, frozen_recording, needs, needs_two_cpus, needs_x86, working

pytestmark = needs_x86
PREFIX = Path(sys.prefix)
MPIEXEC = PREFIX / "bin/mpiexec"
LINKING = (f"-I{PREFIX}/include", f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib", "-lmpi", "-w")
HEAD = """#include <mpi.h>
#include <time.h>
int rank, sum;
double cpu(void) { return clock() / 1e6; }"""


def mpi_program(body, *flags, before="", name="program"):
    needs("mpich", (PREFIX / "include/mpi.h").exists())
    body = f"MPI_Init(0, 0); MPI_Comm_rank(MPI_COMM_WORLD, &rank);\n{body};\nMPI_Finalize()"
    return working(body, *LINKING, *flags, before=f"{HEAD}\n{before}", name=name)


def line_of(text, file="program.c"):
    lines = Path(file).read_text().splitlines()
    return f"{file}:{next(n for n, line in enumerate(lines, 1) if text in line)}"


def longest_call(document):
    return next(x for x in document["mpi_calls"] if x["name"] not in ("MPI_Init", "MPI_Finalize"))


UNEVEN = """double busy = 0, both[2];
for (int step = 0; step < STEPS; step++) {
    busy -= cpu(); work((1 + 2 * rank) * 4 * LONG / STEPS); busy += cpu();
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}
MPI_Gather(&busy, 1, MPI_DOUBLE, both, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
if (!rank) fprintf(fopen("balance", "a"), "%f", (both[0] + both[1]) / 2 / both[1])"""


@pytest.mark.quiet
@needs_two_cpus
def test_a_planted_imbalance_is_measured_and_its_loop_is_named(cli):
    program = mpi_program(UNEVEN, "-DSTEPS=10")
    done = cli("profile --json --record job.json --page job.html --", MPIEXEC, "-n", 2, program)
    document = done.json
    job = document["job"]
    assert (job["ranks"], job["slowest_rank"]) == (2, 1)
    assert job["load_balance"] == approx(float(Path("balance").read_text()), abs=0.03)
    call = longest_call(document)
    assert (call["name"], Path(call["location"]).name) == ("MPI_Allreduce", line_of("Allreduce"))
    assert call["waiting_seconds"] > 0.8 * call["seconds"]
    loop = document["loops"][0]
    assert (loop["kernel"], loop["flops"], loop["threads"]) == ("work", 32 * LONG, 2)
    assert loop["slowest_rank"] == 1
    assert loop["rank_seconds"]["most"] > 2 * loop["rank_seconds"]["least"]
    assert document["findings"][0]["obstacle"] == "imbalance"
    assert document["findings"][0]["location"] == loop["location"]
    assert "Load balance is" in Path("job.html").read_text()
    report = cli("report job.json").said
    assert "program, 2 ranks" in report
    assert "The waiting comes from work" in report


@pytest.mark.quiet
@needs_two_cpus
def test_moving_data_is_not_waiting(cli):
    body = """char *out = calloc(1 << 25, 1), *in = calloc(1 << 25, 1);
    for (int step = 0; step < 40; step++)
        MPI_Sendrecv(out, 1 << 25, MPI_CHAR, !rank, 0, in, 1 << 25, MPI_CHAR, !rank, 0,
            MPI_COMM_WORLD, MPI_STATUS_IGNORE)"""
    document = cli("profile --json --counter none --", MPIEXEC, "-n", 2, mpi_program(body)).json
    call = longest_call(document)
    assert call["name"] == "MPI_Sendrecv"
    assert call["waiting_seconds"] < 0.2 * call["seconds"]
    assert not document["findings"]


def test_a_call_from_mpi4py_has_its_line(cli):
    Path("job.py").write_text(
        "import time\nfrom mpi4py import MPI\n"
        "time.sleep(0.4 * MPI.COMM_WORLD.rank)\nMPI.COMM_WORLD.Barrier()\n"
    )
    command = (MPIEXEC, "-n", 2, sys.executable, "job.py")
    calls = cli("profile --json --counter none --", *command).json["mpi_calls"]
    [barrier] = [call for call in calls if call["name"] == "MPI_Barrier"]
    assert Path(barrier["location"]).name == "job.py:4"


@pytest.mark.parametrize(
    ("symbol", "is_in_a_library", "name"),
    [
        ("PMPI_Allreduce", False, "MPI_Allreduce"),
        ("mpi_allreduce_", True, "MPI_Allreduce"),
        ("pmpi_comm_split__", True, "MPI_Comm_split"),
        ("mpi_waitall_f08_", True, "MPI_Waitall"),
        ("mpi_isend_f08ts_", True, "MPI_Isend"),
        ("ompi_barrier_f", True, "MPI_Barrier"),
        ("MPI_BCAST", True, "MPI_Bcast"),
        ("mpi_exchange_", False, None),
        ("MPIDI_POSIX_progress", True, None),
        ("ompi_request_default_wait", True, None),
    ],
)
def test_each_languages_spelling_gives_one_name(symbol, is_in_a_library, name):
    assert mpi_name(symbol, is_in_a_library) == name


def test_the_ranks_share_their_private_files_with_the_launcher(cli):
    body = """int step = 0;
        FILE *file = fopen("step", "r+");
        if (rank == 0) fscanf(file, "%d", &step), rewind(file), fprintf(file, "%d", step + 100);
        fclose(file); MPI_Barrier(MPI_COMM_WORLD);
        fscanf(fopen("step", "r"), "%d", &step); work(step == 200 ? LONG : 0);
        MPI_File shared; MPI_File_open(MPI_COMM_WORLD, "parts",
            MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR, MPI_INFO_NULL, &shared);
        if (MPI_File_write_at_all(shared, rank, "ab" + rank, 1, MPI_CHAR, MPI_STATUS_IGNORE))
            return 3;
        MPI_File_close(&shared); fputs("x", fopen("log", "a")); printf("%d", COUNTED)"""
    Path("step").write_text("100")
    launch = (MPIEXEC, "-n", 2, "-outfile-pattern", "printed", mpi_program(body))
    assert by_name(cli("profile --json --", *launch))["work"]["flops"] == 4 * LONG
    kept = [Path(name).read_text() for name in ("step", "parts", "log", "printed")]
    assert kept == ["200", "ab", "xx", "00"]


@needs_two_cpus
def test_ranks_on_a_host_share_its_l3(cli, monkeypatch):
    shapes = [(1, 8), (2, 8), (32, 16)]  # an L3 of 2 MiB
    monkeypatch.setattr("objblas.profiler.record.native.caches.cache_shapes", lambda *_: shapes)
    sweep = """double data[180000];
    __attribute__((noipa)) void sweep(void) { for (int i = 0; i < 180000; i++) data[i] += 1; }"""
    body = "for (int step = 0; step < 60; step++) sweep(), MPI_Barrier(MPI_COMM_WORLD)"
    program = mpi_program(body, before=sweep)
    alone, together = (
        by_name(cli("profile --json --", MPIEXEC, "-n", ranks, program))["sweep"]["bytes"]
        for ranks in (1, 2)
    )
    assert together > 20 * alone


def test_a_rank_that_fails_gives_the_times_and_no_second_run(cli):
    program = mpi_program('fputs("x", fopen("runs", "a")); fflush(0); work(LONG); abort()')
    done = cli("profile --json --", MPIEXEC, "-n", 1, program)
    assert done.status == 1
    assert by_name(done)["work"]["seconds"] > 0
    assert Path("runs").read_text() == "x"


def test_under_a_launcher_it_answers_with_the_new_command(cli, monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "4")
    done = cli("profile", working('fopen("ran", "w")'))
    assert done.status == 2
    assert "objblas profile -- mpiexec -n 4 ./program" in done.said
    assert not Path("ran").exists()


# Each host has its own name and its own temporary folder.
REMOTE_SHELL = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
host=$1; shift
exec unshare --uts --mount sh -c "hostname $host; mount -t tmpfs none $TMPDIR; $*"
"""


@pytest.mark.thorough
def test_ranks_on_two_hosts_that_share_only_a_folder(cli, monkeypatch, tmp_path):
    if subprocess.run(["unshare", "--uts", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("namespaces cannot be made here")
    Path("local").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "local"))
    monkeypatch.setattr("tempfile.tempdir", None)
    Path("remote").write_text(REMOTE_SHELL)
    Path("remote").chmod(0o755)
    program = mpi_program('work((1 + rank) * 2 * LONG); fputs("x", fopen("runs", "a"))')
    launch = (MPIEXEC, "-launcher", "ssh", "-launcher-exec", "./remote", "-localhost", "127.0.0.1")
    launch += ("-hosts", "localhost,other", "-n", 2, program)

    once = cli("profile --json --", *launch)
    assert "other hosts" in once.said
    assert (once.json["job"]["ranks"], once.json["job"]["hosts"]) == (2, 2)
    assert Path("runs").read_text() == "xx"

    row = by_name(cli("profile --json --in-place --", *launch))["work"]
    assert (row["flops"], row["threads"]) == (6 * LONG, 1)
    assert not list(Path().glob(".objblas*"))


@pytest.mark.quiet
@needs_two_cpus
def test_compare_names_what_does_not_scale(cli):
    body = """int size; MPI_Comm_size(MPI_COMM_WORLD, &size);
    work(12 * LONG / size); replicated(3 * LONG)"""
    program = mpi_program(body, before="DEFINE(replicated)")
    for ranks in (1, 2):
        cli(f"profile --counter none --record {ranks}.json --", MPIEXEC, "-n", ranks, program)
    scaling = cli("compare --json 1.json 2.json").json["scaling"]
    assert not scaling["weak"]
    assert "replicated" in [part["kernel"] for part in scaling["not_scaling"]]
    assert "From 1 rank to 2 ranks" in cli("compare 1.json 2.json --page scaling.html").said
    assert "Does not scale" in Path("scaling.html").read_text()


@pytest.mark.thorough
def test_tune_gives_its_settings_to_the_ranks_and_keeps_to_their_cpus(cli, told):
    body = """TELL("%s", getenv("OMP_NUM_THREADS") ?: "1");
    #pragma omp parallel num_threads(1)
    work(1000);
    if (!rank) puts("42")"""
    program = mpi_program(body, "-fopenmp")
    ranks = len(os.sched_getaffinity(0))
    done = cli("tune --runs 24 --", MPIEXEC, "-n", min(2, ranks), program)
    assert done.status == 0, done.err
    assert "program, in" in done.said
    assert max(map(int, told())) <= max(1, ranks // 2)


def test_resampling_keeps_the_time_of_each_run_of_neighbours():
    random = np.random.default_rng(1)
    cpu = random.exponential(100, 5000)
    sums = Sums(np.arange(5000), np.zeros(5000, int), cpu, cpu / 2, 0 * cpu, np.ones(5000))
    fewer, _ = resampled(sums, 250, random)
    assert len(fewer.site) <= 250
    for first in range(0, 5000, 500):
        kept = fewer.cpu[(first <= fewer.site) & (fewer.site < first + 500)].sum()
        assert kept == approx(cpu[first : first + 500].sum(), abs=cpu.sum() / 250)


def test_each_rank_is_counted_for_its_first_calls(cli):
    step = """__attribute__((noipa)) void step(void) {
        sum = work((1 + rank) * LONG / 2); MPI_Barrier(MPI_COMM_WORLD);
    }"""
    program = mpi_program("for (int n = 0; n < 5; n++) step(); sleep(99 * COUNTED)", before=step)
    done = cli("profile --json --within step --calls 2 --", MPIEXEC, "-n", 2, program)
    assert by_name(done)["work"]["flops"] == 6 * LONG


def test_a_frozen_job_has_its_ranks_and_calls():
    job = profile_of(frozen_recording("uneven_ranks", 4)).job
    assert (job.ranks, job.calls[0].name) == (2, "MPI_Allreduce")
    assert job.load_balance == approx(2 / 3, abs=0.01)
