"""How right and how quick is the profile of an MPI job?

    python bench/ranks.py planted      load balance and efficiency, against the program's own timers
    python bench/ranks.py merge [RANKS [LAUNCHER ... PROGRAM]]

`merge` makes up a large job from copies of a real one's sample files. MPICC and MPIEXEC name the
MPI to use.
"""

import logging
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from objblas.launch.job_command import job_command
from objblas.launch.job_runner import JobRunner
from objblas.launch.runner import Run
from objblas.launch.scratch import scratch_folder
from objblas.profiler.diagnose.profile import profile_of
from objblas.profiler.record.catalog import Catalog
from objblas.profiler.record.command import record_command
from objblas.profiler.record.job.merging import MOST_SAMPLES_OF_A_RANK, merge_ranks
from objblas.profiler.record.sampling import sample_job
from objblas.profiler.record.sources import SourceReader
from objblas.profiler.recording.contents import Recording
from objblas.profiler.recording.files import recording_text
from objblas.report.text.profile import profile_text
from objblas.results.parts import Configuration, Origin

PLANTED = """#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
__attribute__((noipa)) void work(long n) { volatile double x = 3; while (n--) x = 7 / x + 1; }
int main(int count, char **words) {
    const long steps = atol(words[1]), bytes = atol(words[3]), takes_turns = atol(words[4]);
    char *out = calloc(bytes, 1), *in = calloc(bytes, 1);
    int rank;
    double busy = 0, both[2];
    MPI_Init(0, 0);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const double start = MPI_Wtime();
    for (long step = 0; step < steps; step++) {
        busy -= MPI_Wtime();
        work(((rank + takes_turns * step) % 2 ? atof(words[2]) : 1) * 1e8 / steps);
        busy += MPI_Wtime();
        MPI_Sendrecv(out, bytes, MPI_CHAR, !rank, 0, in, bytes, MPI_CHAR, !rank, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    }
    const double run = MPI_Wtime() - start;
    MPI_Gather(&busy, 1, MPI_DOUBLE, both, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    const double most = both[0] > both[1] ? both[0] : both[1];
    if (!rank) fprintf(fopen("truth", "w"), "%f %f", (both[0] + both[1]) / 2 / most, most / run);
    MPI_Finalize();
}"""
# Steps, the slower rank's work over the other's, a message's bytes, and whether they take turns.
CASES = {
    "even": "100 1 8 0",
    "1.2 times the work": "100 1.2 8 0",
    "3 times the work": "100 3 8 0",
    "3 times, in steps of 0.1 ms": "20000 3 8 0",
    "3 times, by turns": "40 3 8 1",
    "1.5 times, with messages of 16 MB": "100 1.5 16000000 0",
}
LAUNCH = [os.getenv("MPIEXEC", "mpiexec"), "-n", "2"]


def build_planted() -> None:
    Path("planted.c").write_text(PLANTED)
    subprocess.run(
        [os.getenv("MPICC", "mpicc"), "-O2", "-g", "planted.c", "-o", "planted"], check=True
    )


def planted() -> None:
    build_planted()
    print(
        "| case | load balance | true | communication efficiency | true | waiting, of MPI's time |"
    )
    for name, arguments in CASES.items():
        recording, _ = record_command([*LAUNCH, "./planted", *arguments.split()], counter="none")
        job = profile_of(recording).job
        balance, efficiency = map(float, Path("truth").read_text().split())
        call = next((x for x in job.calls if x.name == "MPI_Sendrecv"), None)
        waiting = f"{call.waiting_seconds / call.seconds:.0%}" if call else "-"
        print(
            f"| {name} | {job.load_balance:.3f} | {balance:.3f}"
            f" | {job.communication_efficiency:.3f} | {efficiency:.3f} | {waiting} |",
            flush=True,
        )


def merge(ranks: int, command: list[str]) -> None:
    if not command:
        build_planted()
    job = job_command(command or [*LAUNCH, "./planted", *CASES["3 times the work"].split()])
    with scratch_folder() as folder:
        runner = JobRunner(folder, job)
        run = Run(job.program, streams=runner.hidden_streams())
        ending = sample_job(runner, run, MOST_SAMPLES_OF_A_RANK)
        made_up = []
        for number in range(ranks):
            real = runner.ranks[number % len(runner.ranks)]
            own = folder / f"made-up-{number}"
            own.mkdir()
            shutil.copyfile(real.folder / "samples", own / "samples")
            made_up.append(real._replace(folder=own, number=number, host=f"host{number // 64}"))
        start = time.perf_counter()
        catalog = Catalog(Recording(Configuration(kernel="job", input="job"), Origin(), ending))
        merge_ranks(made_up, folder, catalog)
        merged = time.perf_counter() - start
    sources = SourceReader(catalog)
    sources.add_lines()
    sources.add_text()
    start = time.perf_counter()
    saved = len(recording_text(catalog.recording))
    profile_text(profile_of(catalog.recording), 20)
    samples = sum(catalog.recording.samples.count) / ranks
    print(f"{ranks} ranks of {samples:.0f} samples were merged in {merged:.0f} s.")
    print(f"Saving {saved / 1e6:.0f} MB and reporting took {time.perf_counter() - start:.0f} s.")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB.")


def main(part: str = "", ranks: str = "4096", *command: str) -> None:
    logging.disable()
    os.chdir(tempfile.mkdtemp())
    if part == "planted":
        planted()
    elif part == "merge":
        merge(int(ranks), list(command))
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
