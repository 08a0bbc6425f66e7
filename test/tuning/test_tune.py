"""`objblas tune`, on programs that sleep for as long as their settings say."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import objblas
from objblas.experiments.tuning.tuning import warn_of_drift
from programs import EXAMPLES, build, needs, needs_x86, working
from trees import contents

NOTED = 'TELL("%s", getenv("MALLOC_TRIM_THRESHOLD_") ? "set" : "plain")'
FAULTS = (
    "volatile char *block = malloc(1 << 23); for (int i = 0; i < 1 << 23; i += 4096) block[i] = 1"
)
TUNED = f'{FAULTS}; int tuned = !!getenv("MALLOC_TRIM_THRESHOLD_"); usleep(tuned ? 1000 : 60000)'
# -O3 has no macro of its own, so the build passes its flags in as text.
BY_FLAGS = """#include <stdio.h>
#include <string.h>
#include <unistd.h>
int main(void) {
    volatile int is_fast = !!strstr(FLAGS, "-O3"), is_wrong = !!strstr(FLAGS, "unroll");
    usleep(is_wrong ? 0 : is_fast ? 20000 : 70000);
    printf("answer %d\\n", 7 + is_wrong);
}"""
MAKEFILE = """program: program.c
\techo '$(FLAGS)' >> builds
\tcase '$(FLAGS)' in *lto*) echo 'error: no lto here'; exit 1;; esac
\tgcc -O1 -DFLAGS='"$(FLAGS)"' program.c -o program
"""
MAKE = "make -B FLAGS={flags}"


@pytest.fixture
def project():
    Path("program.c").write_text(BY_FLAGS)
    Path("Makefile").write_text(MAKEFILE)
    subprocess.run(["make"], check=True, capture_output=True)
    return Path("program").read_bytes()


@pytest.mark.thorough
def test_a_setting_is_found_confirmed_and_ready_to_paste(cli, told):
    done = cli("tune --", working(f'{TUNED}; puts("7"); {NOTED}'))
    assert "export MALLOC_MMAP_MAX_=0" in done.out.splitlines()[-2:]
    assert "95% range" in done.out and "up to 100 times" in done.err
    runs, rows = told(), objblas.load("results.csv")
    assert len(runs) <= 100 and runs[-20:].count("plain") == 10 and runs[-1] == "plain"
    [winner] = [row for row in rows if row.place == 1]
    assert 1 < winner.gain_low <= winner.gain <= winner.gain_high
    assert not any("OMP" in (row.environment or "") for row in rows)
    assert cli("report results.csv").status == cli("compare results.csv results.csv").status == 0


@pytest.mark.parametrize(
    ("ending", "options", "words"),
    [
        ('fprintf(fopen("out", "w"), "%g", 1.0 + tuned); puts("done")', (), "out has 2"),
        ('if (tuned) fputs("1", fopen("core", "w"))', (), "also wrote core"),
        ('fwrite(&tuned, 4, 1, fopen("out", "w"))', (), "out has other bytes"),
        ('fprintf(fopen("out", "w"), "%d", tuned)', ("--check", "grep 0 out"), "check failed"),
        (
            'fprintf(fopen("out", "w"), "%d", tuned)',
            ("--in-place", "--compare", "out"),
            "out has 1",
        ),
        ('printf("%d\\n", 7 + tuned)', (), "8 for 7"),
        ("return tuned", (), "exited with status 1"),
        ("if (tuned) abort()", (), "signal 6"),
        ("if (tuned) sleep(100)", (), "too slow"),
        ('fprintf(fopen("out", "w"), "%g", 1.0 + tuned)', ("--compare", "out"), "out has 2"),
        ('if (!tuned) fputs("1", fopen("out", "w"))', ("--compare", "out"), "did not write out"),
        ('puts(tuned ? "bad" : "good")', ("--check", "grep good"), "check failed"),
    ],
)
def test_a_faster_wrong_answer_never_wins(cli, ending, options, words):
    found = cli("tune --json --runs 30", *options, "--", working(f"{TUNED}; {ending}")).json
    assert "MALLOC_TRIM_THRESHOLD_" not in found["best"]["environment"]
    assert words in next(
        x["outcome"] for x in found["rows"] if "MALLOC" in (x["environment"] or "")
    )


@pytest.mark.thorough
def test_timings_are_left_out_and_silence_is_mentioned(cli):
    said = 'printf("pid %d, took %.2f s\\n", getpid(), omp_get_wtime() - start)'
    body = f"double start = omp_get_wtime(); {TUNED}; {said}"
    program = working(body, "-fopenmp", before="#include <omp.h>")
    done = cli("tune --json --runs 30 --", program)
    assert done.json["best"]["gain"] > 1.5
    assert "no number to compare" in done.said


def test_only_what_can_matter_is_tried(cli):
    done = cli("tune --json --", working("puts(words[0])"))
    assert done.json["best"] == {"environment": {}, "flags": "", "gain": 1}
    assert len(done.json["rows"]) == 1
    assert "Nothing clearly helps" in cli("tune -- ./program").out
    loop = '_Pragma("omp parallel for schedule(CHOSEN)") for (int i = 0; i < 4; i++) work(9)'
    for schedule in ("static", "runtime") if len(os.sched_getaffinity(0)) > 1 else ():
        rows = cli("tune --json --", working(loop.replace("CHOSEN", schedule), "-fopenmp")).json[
            "rows"
        ]
        tried = " ".join(row["environment"] or "" for row in rows)
        assert all(f"OMP_{name}" in tried for name in ("NUM_THREADS", "PROC_BIND", "WAIT_POLICY"))
        assert ("OMP_SCHEDULE" in tried) == (schedule == "runtime")


@pytest.mark.thorough
def test_another_output_leads_to_the_check(cli):
    done = cli("tune --runs 30 --", working(f'{TUNED}; printf("pool %d", tuned)'))
    text = " ".join(done.out.split())
    assert "has 1 for 0 in 'pool #'" in text and "give a --check" in text


def test_flags_through_make_leave_the_build_tree_as_it_was(cli, project):
    before = contents(".", with_times=True)
    done = cli("tune --json --output /dev/null --build", MAKE, "--", "./program")
    assert done.json["best"]["flags"] == "-O3"
    outcomes = " ".join(row["outcome"] for row in done.json["rows"])
    assert "no lto here" in outcomes and "8 for 7" in outcomes
    assert contents(".", with_times=True) == before


@pytest.mark.thorough
def test_a_program_that_is_not_built_yet_is_tuned(cli, project):
    Path("program").unlink()
    assert (
        cli("tune --json --build", "make FLAGS={flags}", "./program").json["best"]["flags"] == "-O3"
    )
    assert not Path("program").exists()


@pytest.mark.thorough
def test_flags_in_place_end_with_the_users_own_build(cli, project):
    done = cli("tune --json --in-place --build", MAKE, "--", "./program")
    assert done.json["best"]["flags"] == "-O3"
    outcomes = " ".join(row["outcome"] for row in done.json["rows"])
    assert "no lto here" in outcomes and "8 for 7" in outcomes
    builds = Path("builds").read_text().splitlines()
    assert builds[-1] == "" and not any("fast-math" in flags for flags in builds)
    assert Path("program").read_bytes() == project
    assert "left as your own command builds it: make -B FLAGS=" in done.said


@needs_x86
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("rounding", [(), ("--allow-rounding",)])
def test_the_flags_are_the_compilers_and_keep_the_rounding_unless_asked(cli, compiler, rounding):
    needs(compiler)
    Path("a.c").write_text("""#include <stdio.h>
        int main(int count, char **words) {
            double x = count + 0x1p-30; printf("%a", x * x - 1); }""")
    line = f"{compiler} -O2 {{flags}} a.c -o a"
    rows = cli("tune --json", *rounding, "--build", line, "--", "./a").json["rows"]
    tried = " ".join(row["flags"] or "" for row in rows)
    assert ("-ffast-math" in tried) == ("-ffp-contract=off" not in tried) == bool(rounding)
    assert ("-fno-unroll-loops" in tried) == (compiler == "clang")
    assert rounding or not any(row["outcome"].startswith("wrong") for row in rows)
    assert compiler == "clang" or not any("build failed" in row["outcome"] for row in rows)


@pytest.mark.parametrize("search", ["$ORIGIN", "HERE,--disable-new-dtags"])
@pytest.mark.thorough
def test_a_library_that_the_program_loads_is_swapped_too(cli, search):
    Path("lib.c").write_text(BY_FLAGS.replace("main", "compute"))
    line = """gcc -shared -fPIC '-DFLAGS="{flags}"' lib.c -o libcompute.so"""
    subprocess.run(shlex.split(line), check=True)
    program = build(
        "host.c",
        "int compute(void); int main(void) { compute(); }",
        "-L.",
        "-lcompute",
        f"-Wl,-rpath,{search.replace('HERE', str(Path.cwd()))}",
    )
    assert cli("tune --json --build", line, "--", program).json["best"]["flags"] == "-O3"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.thorough
def test_a_signal_leaves_the_users_build_and_no_temporary_file(
    project, number, told, tmp_path_factory
):
    tell = working('TELL("%s", words[count - 1])', name="tell")
    Path("Makefile").write_text(f"{MAKEFILE}\t{tell} '$(FLAGS)'\n")
    temporary = tmp_path_factory.mktemp("temporary")
    before = contents(".", with_times=True)
    command = [sys.executable, "-m", "objblas", "tune", "--build", MAKE, "--", "./program"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(temporary)},
    ) as tuning:
        while "unroll" not in " ".join(told()):
            assert tuning.poll() is None
            time.sleep(0.01)
        tuning.send_signal(number)
        out, err = tuning.communicate(timeout=60)
    if number == signal.SIGINT:
        assert tuning.returncode == 130 and "Traceback" not in err
        assert "stopped before anything was confirmed" in out
        assert any(row.flags == "-O3" and row.seconds for row in objblas.load("results.csv"))
        Path("results.csv").unlink()
    deadline = time.monotonic() + 30
    while any(temporary.iterdir()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert contents(".", with_times=True) == before


@pytest.mark.thorough
def test_it_keeps_to_its_budget(cli, told):
    program = working(f"{FAULTS}; usleep(50000); {NOTED}")
    cli("tune --budget 2.5 --", program)
    assert len(told()) <= 50
    done = cli("tune --budget 0.3 --", program)
    assert done.status == 2 and "too little" in done.said


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (("--build", "make -B"), 2, "must have {flags}"),
        (("--build", "make FLAGS={flags}"), 2, "add -B"),
        (("--build", "make clean && make FLAGS={flags}"), 2, "not run by a shell"),
        (("--build", "nomake {flags}"), 2, "no program nomake"),
        (("--build", "make 'FLAGS={flags}"), 2, "no closing quotation"),
        (
            ("--build", "gcc {flags} -shared -Wl,--no-such program.c -DFLAGS=0 -o program"),
            1,
            "build failed",
        ),
        (("--build", "sh -c 'rm program; false' {flags}"), 1, "build failed"),
        (("--allow-rounding",), 2, "needs --build"),
        (("--runs", "5"), 2, "at least 24"),
        (("--compare", "absent"), 2, "did not write absent"),
        (("--check", "false"), 2, "with your own settings, the check failed"),
    ],
)
def test_bad_input_names_its_cause_and_loses_nothing(cli, project, options, status, words):
    time.sleep(0.05)  # so that the program is older than any build of this run
    done = cli("tune", *options, "--", "./program")
    assert (done.status, words in done.said) == (status, True), done.said
    assert Path("program").read_bytes() == project


def test_a_program_that_fails_is_not_tuned(cli):
    done = cli("tune --", working('fputs("no input", stderr); return 3'))
    assert done.status == 1 and "exited with status 3: no input" in done.said


@needs_x86
@pytest.mark.quiet
def test_a_profile_gives_the_command_that_tests_its_remedy(cli):
    shutil.copy(EXAMPLES / "solver.f90", ".")
    subprocess.run(["gfortran", "-O2", "-g", "solver.f90", "-o", "solver"], check=True)
    said = cli("profile -- ./solver").out.replace("\\\n", "")
    words = shlex.split(said[said.index("objblas tune") :])
    assert words[-4:] == [
        "--build",
        "gfortran -g -O2 {flags} solver.f90 -o solver",
        "--",
        "./solver",
    ]
    assert any(
        "-march" in (row["flags"] or "")
        for row in cli("tune --json --runs 30", *words[2:]).json["rows"]
    )


def test_a_baseline_that_changes_its_pace_gets_a_warning(caplog):
    warn_of_drift([0.16, 0.09, 0.16, 0.15, 0.17, 0.3], pairs=3)
    assert not caplog.text
    warn_of_drift([0.16, 0.09, 0.16, 0.09, 0.09, 0.16], pairs=3)
    assert "160 ms during the search, but 90.0 ms" in caplog.text


@pytest.mark.parametrize("stream", [1, 2])
def test_a_baseline_that_fails_is_quoted(cli, stream):
    done = cli("tune", "--", "sh", "-c", f"echo no mesh >&{stream}; exit 3")
    assert "exited with status 3: no mesh" in done.said
