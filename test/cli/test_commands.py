import json
import os
import re
import select
import shlex
import subprocess
import sys
import time
from pathlib import Path
from shutil import copytree

import pytest

import objblas
from objblas.cli.main import COMMANDS
from objblas.kernels.extension import team_size
from objblas.measure.runner import warn_of_noise
from programs import needs

CUBE = "gemm --m 4096 --n 4096 --k 4096"
SKILL = Path(".github/skills/roofline-gemm-attn")


KINDS = [f"model {kind}" for kind in ("gemm", "attn", "tile", "block", "llm")]


@pytest.mark.parametrize("command", [*COMMANDS, *KINDS])
def test_each_help_page_has_an_example_that_its_command_accepts(cli, command, capfd, monkeypatch):
    with pytest.raises(SystemExit) as left:
        cli(f"{command} --help")
    page = capfd.readouterr().out
    assert left.value.code == 0
    assert page.startswith(f"usage: objblas {command} [options]")
    [example] = re.findall(r"^example:\n  objblas (.*)", page, re.MULTILINE)
    module = command.split()[0].replace("import", "import_profile")
    monkeypatch.setattr(f"objblas.cli.{module}.run", lambda _: 7)
    assert cli("", *shlex.split(example)).status == 7


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("--peak-tflops 100 --bw-mem-gbs 456", "--peak 100T --bandwidth 456"),
        ("--peak-tflops 100 --bw-mem-gbs 456", "--peak 100000 --bandwidth 456"),
        (
            "--preset h100 --bw-llc-gbs 9 --bw-l1-gbs 8",
            "--preset h100 --bandwidth-llc 9 --bandwidth-l1 8",
        ),
        ("--preset h100 --bytes-mem 1e9", "--preset h100 --bytes 1e9"),
        (
            "--preset h100 --block 64x32x16 --group 2x4",
            "--preset h100 --block 64x32x16 --group 2x4",
        ),
    ],
)
def test_an_old_spelling_gives_the_same_answer(cli, old, new):
    assert (
        cli(f"model {CUBE} {old} --json").json == cli(f"model gemm --size 4096 {new} --json").json
    )


def test_a_page_is_named_by_page_alone(cli):
    objblas.save(objblas.Row(kernel="a", seconds=1))
    assert cli("report results.csv --page a.html").status == 0
    assert cli("compare results.csv results.csv --page b.html").status == 0
    assert cli("report results.csv --output c.html").status == 2
    assert sorted(path.name for path in Path().glob("*.html")) == ["a.html", "b.html"]


@pytest.mark.quiet
def test_machine_and_its_file_as_a_preset(cli, monkeypatch):
    # The figures are not judged here, and on a CPU with a huge L3 the probes take long.
    monkeypatch.setattr("objblas.measure.roofs.probing._SAMPLES", 4)
    document = cli("machine --threads 1 2 --json --output roofs.json").json
    assert json.loads(Path("roofs.json").read_text()) == document
    roofs = document["roofs"]
    assert {(r["dtype"], r["threads"]) for r in roofs if r["kind"] == "compute"} == {
        (d, t) for d in ("fp64", "fp32") for t in (1, 2)
    }
    memory = {
        r["pattern"]: r["gbs"] for r in roofs if r.get("level") == "DRAM" and r["threads"] == 2
    }
    assert list(memory) == ["read", "copy", "triad", "update"]
    found = cli(f"model {CUBE} --dtype fp32 --preset roofs.json --json").json
    assert found["levels"][2]["bandwidth_gbs"] == max(memory.values())
    monkeypatch.setattr("objblas.measure.roofs.capacities._OUTGROW", 2)
    done = cli("machine --threads 1 --plot curve.pdf --output roofs.json")
    assert all(words in done.said for words in ("write-allocate", "--refresh", "roofs.old.json"))
    assert Path("curve.pdf").read_bytes().startswith(b"%PDF")
    assert "host, vector peak" in cli(f"model {CUBE} --dtype fp64 --preset HOST").out


@pytest.mark.thorough
def test_schedules(cli):
    done = cli(
        "schedules --workload triangular gemm --size 90 --schedule static guided,2"
        " --threads 1 2 --reps 8 --plot s.png"
    )
    # Beside another test, its timings may be in doubt.
    verdicts = re.findall(r"OMP_SCHEDULE=(?:static|guided,2)\n|# Nothing is recommended", done.out)
    assert len(verdicts) == 2
    rows = objblas.load("results.csv")
    assert len(rows) == 8
    assert all(
        row.seconds_low <= row.seconds <= row.seconds_high and 1 <= row.imbalance <= 2
        for row in rows
    )
    assert Path("s.png").stat().st_size > 10_000
    assert cli("schedules --schedule dynamic,x").status == 2
    assert "--reps must be at most" in cli("schedules --reps 1e12").said


@pytest.mark.quiet
def test_binding_and_waiting_reach_the_runtime_and_have_their_own_roofs(cli, monkeypatch, tmp_path):
    team_size(2)  # this process has read its environment, and will display nothing
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("OMP_DISPLAY_ENV", "true")
    line = "schedules --workload uniform --size 2000 --schedule static --threads 2 --reps 1 --json"
    done = cli(f"{line} --bind close false --wait active")
    assert re.findall(r"OMP_PROC_BIND ?= ?'(\w+)'", done.err) == ["CLOSE", "FALSE"]
    assert re.findall(r"OMP_WAIT_POLICY ?= ?'(\w+)'", done.err) == ["ACTIVE"] * 2
    rows = done.json["rows"]
    assert [(row["bind"], row["wait"], row["threads"]) for row in rows] == [
        ("close", "active", 2),
        ("false", "active", 2),
    ]
    assert rows[0]["run_id"] == rows[1]["run_id"]
    assert rows[0]["peak_gflops"] != rows[1]["peak_gflops"]
    assert len(list(tmp_path.glob("cache/objblas/*"))) == 2


def test_a_fresh_process_ends_with_its_parent():
    code = "from objblas.measure.fresh_process import call_fresh; call_fresh({}, exec, %r)"
    child = "import os, time; open('pid', 'w').write(str(os.getpid())); time.sleep(99)"
    with subprocess.Popen([sys.executable, "-c", code % child]) as parent:
        while not (Path("pid").exists() and Path("pid").read_text()):
            time.sleep(0.05)
        ended = os.pidfd_open(int(Path("pid").read_text()))
        parent.kill()
    assert select.select([ended], [], [], 30)[0]


def test_the_model_report(cli):
    done = cli(
        f"model {CUBE} --preset bmg580 --block 256x256x32"
        " --tile 128x64x32 --subgroups 16x1 --plot m.png"
    )
    for words in (
        "Global -> Block -> Tile -> MMA atom",
        "L1 103.8 <- tightest",
        "depends on LLC reuse",
        "2 x 3",
    ):
        assert words in done.said
    assert "above the peak" in cli(f"model {CUBE} --preset bmg580 --time-ms 0.5").said
    assert "Give --bandwidth-llc" in cli("model block --block 8x8x8 --preset b200").said
    assert "not confirmed" in cli("presets BMG580").said
    assert len(cli("presets --json").json["presets"]) == 16


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("gemm --m 0 --n 1 --k 1 --preset h100", "--m"),
        (f"{CUBE} --peak-tflops inf", "--peak-tflops"),
        (f"{CUBE}", "--preset"),
        (f"{CUBE} --preset bmg58", "Did you mean bmg580"),
        (f"{CUBE} --preset a100", "a100-40 or a100-80"),
        (f"{CUBE} --preset h100 --dtype bf61", "Did you mean bf16"),
        (f"{CUBE} --preset v100", "--peak"),
        ("gemm --m 4 --preset h100", "--size MxNxK"),
        (f"{CUBE} --size 4 --preset h100", "not both"),
        (f"{CUBE} --preset h100 --block 8x8", "MxNxK"),
        (f"{CUBE} --preset h100 --unit vector", "--peak"),
        (f"{CUBE} --preset h100 --group 2x2", "--block"),
        (f"{CUBE} --preset h100 --time-ms 1e-320 --json", "achieved rate comes out as inf"),
        (f"{CUBE} --preset h100 --bytes-mem 1e-320", "intensity at memory"),
        (f"{CUBE} --peak-tflops 1e308 --bw-mem-gbs 1 --json", "the peak"),
        (f"{CUBE} --preset h100 --bw-l1-gbs 1e-320 --json", "balance point of L1"),
        (f"{CUBE} --preset nowhere.json", "cannot read"),
        ("tile --tile 128x64x32 --subgroups 3x1 --preset h100", "do not divide"),
        ("attn --b 1 --h 32 --h-kv 5 --s 8 --d 8 --preset h100", "--h-kv"),
        ("attn --b 1 --h 1 --s 9 --s-kv 8 --d 8 --causal --preset h100", "s <= s_kv"),
    ],
)
def test_bad_model_input(cli, line, words):
    done = cli(f"model {line}")
    assert done.status == 2, done.err
    assert words in done.err
    assert done.out == ""


@pytest.fixture(params=["this", "3.8"])
def bare_python(request):
    """`make test` finds or installs the oldest Python that the skill promises."""
    if request.param == "this":
        return sys.executable
    return needs(Path(sys.executable).with_name("python3.8"))


@pytest.mark.thorough
def test_the_skill_runs_anywhere_on_a_bare_python(cli, bare_python):
    assert cli("skill install repository").status == 0
    script = copytree("repository" / SKILL, "elsewhere") + "/scripts/roofline.py"
    lines = [
        line
        for line in Path("elsewhere/SKILL.md").read_text().splitlines()
        if line.startswith("python3 ")
    ]
    assert len(lines) >= 4
    Path("MODEL").mkdir()
    Path("MODEL/config.json").write_text(
        '{"model_type": "gpt2", "n_embd": 64, "n_layer": 2, "n_head": 4, "n_positions": 4096,'
        ' "vocab_size": 100}'
    )
    for line in lines:
        words = [*line.split()[2:], "--json"]
        bare = subprocess.run(
            [bare_python, "-S", "-I", script, *words], capture_output=True, check=True
        )
        assert json.loads(bare.stdout) == cli(" ".join(["model", *words])).json
        text = subprocess.check_output([bare_python, "-S", "-I", script, *words[:-1]], text=True)
        assert text == cli(" ".join(["model", *words[:-1]])).out
    subprocess.run([bare_python, "-m", "compileall", "-q", "elsewhere"], check=True)
    for option in ("--preset host", "--preset h100 --plot x.png"):
        refused = subprocess.run(
            [bare_python, "-S", script, *CUBE.split(), *option.split()], capture_output=True
        )
        assert refused.returncode == 2
        assert refused.stderr.count(b"\n") == 1


def test_the_skill_keeps_edits_and_updates_the_rest(cli, monkeypatch):
    cli("skill install")
    (SKILL / "SKILL.md").write_text("mine")
    monkeypatch.setattr("objblas.cli.skill._LAUNCHER", "a later release")
    assert "kept your edited SKILL.md" in cli("skill install").err
    assert (SKILL / "SKILL.md").read_text() == "mine"
    assert (SKILL / "scripts/roofline.py").read_text() == "a later release"
    cli("skill install --overwrite")
    assert (SKILL / "SKILL.md").read_text().startswith("---\nname: roofline-gemm-attn")


def test_the_skill_removes_what_an_older_release_wrote(cli, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr("objblas.cli.skill._files", lambda: {"moved.py": b"1", "edited.py": b"2"})
        cli("skill install")
    (SKILL / "edited.py").write_text("mine")
    cli("skill install")
    assert [path.name for path in SKILL.glob("*.py")] == ["edited.py"]


def test_noisy_rows_are_named(caplog):
    rows = [
        objblas.Row(kernel=name, spread=spread) for name, spread in (("calm", 0.05), ("busy", 0.4))
    ]
    warn_of_noise(rows, ("kernel",))
    assert "up to 40%) for busy;" in caplog.text


@pytest.mark.parametrize("words", ["--version", "--help", "presets", "presets nothing"])
@pytest.mark.parametrize("streams", [">&-", "<&- 2>&-", ">/dev/full", "2>/dev/full", "broken"])
def test_streams_that_are_closed_full_or_broken(words, streams):
    reader, writer = os.pipe()
    os.close(reader)
    line = f"exec {sys.executable} -m objblas {words} {streams.replace('broken', '')}"
    done = subprocess.run(
        ["sh", "-c", line],
        stdout=writer if streams == "broken" else subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    os.close(writer)
    assert done.returncode == (
        2 if "nothing" in words else int(streams in (">/dev/full", "broken"))
    )
    assert not re.search("Traceback|Exception|Errno", done.stderr + (done.stdout or ""))


def test_a_size_beyond_ulimit_is_refused():
    line = f"ulimit -v 3000000; exec {sys.executable} -m objblas perf --size 190M"
    done = subprocess.run(
        ["sh", "-c", line],
        capture_output=True,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    assert done.returncode == 2
    assert "needs 3.04 GB" in done.stderr


def test_the_calculators_help_shows_all_its_flags(cli, capfd):
    with pytest.raises(SystemExit):
        cli("model gemm --help")
    shown = capfd.readouterr().out
    for flag in ("--peak-tflops", "--bw-mem-gbs", "--bw-llc-gbs", "--bw-l1-gbs", "--bytes-mem"):
        assert flag in shown


def test_a_picture_is_no_page(cli):
    done = cli("report results.csv --page chart.png")
    assert done.status == 2
    assert "--plot" in done.said
