"""Files that are untidy, enormous, or left behind."""

import subprocess
import sys
from pathlib import Path

import pytest

import objblas
from objblas.results.kernel_names import short_names
from objblas.results.row import Row

HERE = Path(__file__).parent


@pytest.mark.parametrize("ending", ["1,", "1 ", "1.0"])
def test_a_whole_row_is_not_taken_for_a_torn_one(ending):
    header, *lines = (HERE / "format_1/results.csv").read_text().splitlines()
    Path("a.csv").write_text("\n".join([header, *(line[:-1] + ending for line in lines)]))
    assert objblas.load("a.csv") == objblas.load(HERE / "format_1/results.csv")


def test_an_enormous_line_is_refused_unread(monkeypatch):
    with Path("results.csv").open("wb") as file:
        file.write((HERE / "format_2/results.csv").read_bytes())
        file.truncate(10**9)
    monkeypatch.setattr("objblas.results.files.loading.read_bytes", None)
    with pytest.raises(ValueError, match="a line over the limit of 10 MB"):
        objblas.load("results.csv")


def test_a_deeply_nested_name():
    name = f"void space::kernel{'<' * 200_000}int{'>' * 200_000}(float)"
    assert short_names([name]) == {name: "space::kernel"}


@pytest.mark.parametrize("name", ["results.csv", "results.json"])
def test_a_killed_saves_draft_is_removed_and_a_live_one_is_not(name):
    code = (
        "import pathlib, sys; from objblas.results.files.writing import replace_file\n"
        "def pieces(): yield b'x'; print(flush=True); sys.stdin.read()\n"
        "replace_file(pathlib.Path('other.json'), pieces())"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as writer:
        writer.stdout.readline()
        objblas.save(Row(kernel="k"), name)
        assert len(list(Path().glob(".objblas-*"))) == 1
        writer.kill()
    objblas.save(Row(kernel="k"), name)
    assert list(Path().iterdir()) == [Path(name)]
