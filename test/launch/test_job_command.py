"""Finding the program among a launcher's options."""

from pathlib import Path

import pytest

from objblas.launch.job_command import job_command


@pytest.mark.parametrize(
    "line",
    [
        "mpiexec -n 4 @ ./a.out -n 3 ls",
        "mpirun -np 4 --map-by node --bind-to core -x env --oversubscribe @ ./a.out",
        "mpirun --mca plm_rsh_agent ssh --mca=a=b -n 2 @ ./a.out",
        "mpiexec.hydra -launcher ssh -genv NAME test -env NAME=true -ppn 2 @ a.out",
        "/opt/mpi/bin/mpiexec --unknown 7 --unknown-flag @ env A=1 ./a.out",
        "mpiexec -n 1 @ ./a.out first : -n 3 @ ./a.out second",
        "mpiexec -n 2 -- @ ./still-to-be-built",
        "srun -J test -p debug -N2 -n 8 --cpu-bind=cores --mpi pmix --exclusive -l @ ./a.out",
        "srun -t 10 --kill-on-bad-exit --output out.%t @ ./a.out",
    ],
)
def test_the_wrapper_goes_before_each_program(line):
    Path("a.out").touch(0o755)
    job = job_command([word for word in line.split() if word != "@"])
    assert job.with_prefix(["@"]) == line.split()


def test_the_program_is_named_as_it_can_be_found_from_here():
    Path("run").mkdir()
    Path("a.out").touch(0o755)
    assert job_command(["mpirun", "-n", "2", "a.out", "x", ":", "b"]).program == ["./a.out", "x"]
    assert job_command(["mpirun", "-wdir", "run", "./b"]).program == [str(Path.cwd() / "run/b")]


def test_other_commands_are_no_jobs():
    assert job_command(["./mpiexecutor", "-n", "2"]) is None


@pytest.mark.parametrize("line", ["mpiexec -n 2", "mpirun --app programs", "srun --multi-prog x"])
def test_a_line_with_no_program_is_refused(line):
    with pytest.raises(ValueError, match="program"):
        job_command(line.split())
