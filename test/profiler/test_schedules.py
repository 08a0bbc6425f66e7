from pathlib import Path

import pytest

import objblas
from programs import working

LOOP = """#include <omp.h>
__attribute__((noipa)) void loop(void) {
    _Pragma(CLAUSE) for (int i = 0; i < 4; i++) work(LONG / 8);
}"""
NOTED = """loop(); omp_sched_t kind; int chunk; omp_get_schedule(&kind, &chunk);
    TELL("%d,%d,%d,%d",
        kind & 7, chunk, omp_get_max_threads(), omp_get_proc_bind())"""


def looping(schedule, body="loop()"):
    return working(
        body, "-fopenmp", f'-DCLAUSE="omp parallel for schedule({schedule})"', before=LOOP
    )


def test_every_setting_reaches_the_program_in_turns(cli, monkeypatch, told):
    monkeypatch.setattr("objblas.launch.runner.seconds_waited", lambda task: 0)
    line = "schedules --schedule static,2 guided,3 --threads 1 2 --bind spread --reps 3"
    done = cli(f"{line} --plot s.png --", looping("runtime", NOTED))
    runs = told()[-15:]
    settings = {f"{kind},{threads},4" for kind in ("1,2", "3,3") for threads in (1, 2)}
    assert [set(runs[first : first + 5]) for first in (0, 5, 10)] == [settings] * 3
    rows = objblas.load("results.csv")
    assert [(row.threads, row.schedule, row.place) for row in rows] == [
        (threads, schedule, 1) for threads in (1, 2) for schedule in ("static,2", "guided,3")
    ]
    assert done.out.splitlines()[-1] == "OMP_PROC_BIND=spread"
    assert Path("s.png").exists()


@pytest.mark.quiet
def test_ranking_by_one_function_leaves_out_the_rest(cli):
    program = looping("runtime", "loop(); usleep(400000)")
    line = "schedules --schedule static --threads 1 --reps 1 --json"
    [whole], [part] = (cli(f"{line} {x} --", program).json["rows"] for x in ("", "--function work"))
    assert part["kernel"] == "work"
    assert whole["seconds"] > 0.4 > part["seconds"] > 0
    done = cli(f"{line} --function wrok --", program)
    assert done.status == 2, done.err
    assert "The most fell in usleep, work" in done.err


@pytest.mark.parametrize(
    ("schedule", "body"),
    [("static", "loop()"), ("dynamic", "loop()"), ("runtime", "if (count > 9) loop()")],
)
def test_a_program_that_never_reads_the_schedule_is_not_ranked(cli, schedule, body):
    done = cli("schedules --", looping(schedule, body))
    assert done.status == 2, done.err
    assert "schedule(runtime)" in done.err
    assert done.out == ""


def test_a_failing_run_is_named(cli):
    done = cli(
        "schedules --schedule guided --", looping("runtime", 'fputs("boom", stderr); return 4')
    )
    assert done.status == 1, done.err
    assert "status 4: boom" in done.err
    assert "with your own settings" in done.err
    fails = 'loop(); if (getenv("OMP_SCHEDULE")) return fputs("boom", stderr), 4'
    done = cli("schedules --schedule guided --", looping("runtime", fails))
    assert done.status == 1, done.err
    assert "With guided on" in done.said and "status 4: boom" in done.said


def test_a_schedule_that_changes_the_answer_is_not_ranked(cli):
    body = """loop(); char *schedule = getenv("OMP_SCHEDULE");
        printf("schedule %s: sum 12345\\n", schedule ? schedule : "unset");
        fprintf(fopen("out", "w"), "%d", schedule && strstr(schedule, "guided"))"""
    line = "schedules --schedule guided static,2 dynamic --reps 2"
    found = cli(f"{line} --json --", looping("runtime", body)).json
    assert [row["schedule"] for row in found["rows"]] == ["static,2", "dynamic"]
    assert [each["outcome"] for each in found["failed"]] == ["out has 1 for 0 in '#'"]
    assert not Path("out").exists()
    assert len(cli(f"{line} --json --check true -- ./program").json["rows"]) == 3


def test_nothing_is_recommended_where_the_program_waited_for_its_cpu(cli, monkeypatch):
    monkeypatch.setattr("objblas.launch.runner.seconds_waited", lambda task: 60)
    body = '_Pragma("omp parallel for schedule(runtime)") for (int i = 0; i < 9; i++) work(99)'
    done = cli("schedules --threads 1 --schedule static guided --", working(body, "-fopenmp"))
    assert "busy machine" in done.said
    assert "Nothing is recommended" in done.said
    assert "OMP_SCHEDULE=" not in done.out
