"""Every `python` block of the docs runs, and every objblas command in an `sh` block."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import objblas
from objblas.results.row import COLUMNS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The rest install, build, benchmark or need a cluster or a GPU.
RUNNABLE = re.compile(
    r"(\w+=\S+ )*(\.venv/bin/)?"
    r"(objblas |python -m objblas|python3 \.github|printf |gfortran )(?!.*cuda)"
)
FOREIGN_FLAG = "" if platform.machine() == "x86_64" else "-march=x86-64-v3"


def examples(page):
    for kind, body in re.findall(
        r"^```(python|sh)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE
    ):
        lines = body.replace("\\\n", "").splitlines()
        if kind == "python":
            yield [sys.executable, "-W", "error", "-c", body]
        else:
            yield from (
                ["sh", "-c", line.replace(".venv/bin/", "").replace(FOREIGN_FLAG, "")]
                for line in lines
                if RUNNABLE.match(line)
            )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name
)
def test_examples_run(page):
    shutil.copy(ROOT / "results.csv", ".")
    shutil.copytree(ROOT / "examples", "examples")
    if "objblas profile" in page.read_text():
        # Counting is slow. But with fewer steps, a fast CPU might finish between two samples.
        solver = Path("examples/solver.f90")
        solver.write_text(solver.read_text().replace("step = 1, 80", "step = 1, 48"))
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    for command in examples(page):
        done = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{command[-1]}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_name_and_column_is_documented():
    text = " ".join(page.read_text() for page in PAGES)
    code = set(re.findall(r"\w+", " ".join(re.findall(r"`+([^`]+)`+", text))))
    assert {
        *objblas.__all__,
        *objblas.model.__all__,
        *objblas.tcec.__all__,
        *COLUMNS,
    } - code == set()
