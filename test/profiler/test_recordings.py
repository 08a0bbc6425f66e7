"""Recordings: saved, moved, damaged, and analysed with the program gone."""

import base64
import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

from objblas.profiler.recording.files import load_recording, recording_text
from programs import by_name, needs_x86, working

FROZEN = Path(__file__).parents[1] / "results"


def test_a_recording_gives_the_same_rows_with_the_program_gone(cli, monkeypatch):
    program = working("work(2 * LONG); other(LONG)", before="DEFINE(other)")
    live = cli("profile --json --record run.json", program).json
    Path(program).unlink()
    Path("program.c").unlink()
    monkeypatch.setattr(subprocess, "Popen", None)
    monkeypatch.setattr("objblas.measure.timer.Timer.measure", None)
    assert cli("report run.json --json").json == live
    assert list(by_name(cli("report run.json --json --top 1"))) == ["work"]
    assert "other" in cli("report run.json --plot run.svg").out
    assert "<svg" in Path("run.svg").read_text()


def test_a_name_that_ends_in_gz_never_makes_a_file_unreadable(cli):
    program = working("work(LONG)")
    live = cli("profile --json --counter none --record run.json.gz", program).json
    Path("plain.json.gz").write_bytes(gzip.decompress(Path("run.json.gz").read_bytes()))
    assert cli("report run.json.gz --json").json == cli("report plain.json.gz --json").json == live
    assert "without .gz" in cli("profile --output rows.csv.gz", program).err
    assert not Path("rows.csv.gz").exists()


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[: len(text) // 2], "not valid JSON"),
        (lambda text: text.replace('"format_version":4', '"format_version":9'), "newer"),
        (lambda text: text.replace('"file":0', '"file":"x"'), "damaged recording"),
        (lambda text: text.replace('"file":0', '"file":99'), "a file that it does not have"),
        (lambda text: text.replace('"thread":[', '"thread":[1,'), "differ in length"),
    ],
)
def test_a_damaged_recording_is_refused_with_the_cause(cli, damage, words):
    cli("profile --counter none --record run.json", working("work(LONG)"))
    Path("run.json").write_text(damage(Path("run.json").read_text()))
    done = cli("report run.json")
    assert done.status == 2
    assert words in done.err


@needs_x86
@pytest.mark.parametrize("wrong", ['"gflop":', '"gflops":-', '"gflops":"fast","was":'])
def test_damaged_roofs_are_refused(cli, wrong):
    frozen = FROZEN / "recording_1/divisions.json.gz"
    Path("run.json").write_text(
        gzip.decompress(frozen.read_bytes()).decode().replace('"gflops":', wrong)
    )
    assert cli("report", frozen).status == 0
    assert "damaged recording" in cli("report run.json").err


@needs_x86
@pytest.mark.parametrize("path", sorted(FROZEN.glob("recording_*/*.gz")), ids=lambda x: x.stem)
def test_every_frozen_recording_opens_whole_and_is_saved_again_without_loss(path):
    stored = json.loads(gzip.decompress(path.read_bytes()))["recording"]
    recording = load_recording(str(path))
    assert len(recording.functions) == len(stored["functions"])
    assert recording.samples.cpu_microseconds == stored["samples"]["cpu_microseconds"]
    Path("again.json").write_text(recording_text(recording))
    assert load_recording("again.json") == recording


@pytest.mark.thorough
def test_a_python_programs_recording_from_arm_needs_no_x86_decoder():
    document = json.loads(gzip.decompress((FROZEN / "recording_3/python_job.json.gz").read_bytes()))
    fmla = base64.b64encode(bytes.fromhex("2018c24f") * 4).decode()
    for file in document["recording"]["files"]:
        file["machine"] = file["machine"] and "EM_AARCH64"
    for function in document["recording"]["functions"]:
        function["code"] = function["code"] and fmla
    Path("arm.json").write_text(json.dumps(document))
    code = "import sys; sys.modules['iced_x86'] = None; import objblas.__main__"
    shown = subprocess.check_output([sys.executable, "-c", code, "report", "arm.json"], text=True)
    assert "weights job.py" in shown
