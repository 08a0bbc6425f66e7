"""`profile -- python job.py`: the user's own functions and lines, and code made at run time."""

import gzip
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

import objblas
from objblas.profiler.diagnose.profile import profile_of
from objblas.report.text.remedies import remedy_text
from objblas.results.advice import advice_of
from programs import frozen_recording, needs, needs_module, needs_x86

pytestmark = needs_x86
ROOT = Path(__file__).parents[2]
JOB = """
import numpy as np
a, u = np.ones((500, 500)), np.ones((600, 600))
def product():
    for _ in range(12):
        a @ a
class Grid:
    def smooth(self):
        for _ in range(60):
            inner = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
            u[1:-1, 1:-1] = 0.25 * inner
product()
Grid().smooth()
"""
SPIN = "def spin(n):\n    x = 3.0\n    for _ in range(n): x = 7 / x + 1\n"
FOR_A_SET_TIME = """
import time, numpy
end = time.perf_counter() + 0.6
while time.perf_counter() < end:
    spin(300_000)
"""


def profiled(cli, source, *options, python=(sys.executable,)):
    Path("job.py").write_text(source)
    done = cli("profile --json", *options, "--", *python, "job.py")
    assert "less work" not in done.err
    return done.json


@pytest.mark.thorough
def test_a_script_that_runs_for_a_set_time_is_in_doubt(cli):
    """Its imports read the clock a hundred times as often as its loop does."""
    Path("job.py").write_text(SPIN + FOR_A_SET_TIME)
    assert "read the clock" in cli("profile --", sys.executable, "job.py").said


def named(rows):
    return {row["kernel"]: row for row in rows}


@pytest.mark.thorough
def test_each_function_and_line_has_the_work_under_it_on_every_thread(cli):
    found = profiled(cli, JOB, "--threads", 2, "--record", "run.json", "--page", "page.html")
    functions = named(found["python"])
    assert functions["product"]["flops"] == approx(24 * 500**3, rel=0.02)
    assert functions["product"]["location"] == f"{Path.cwd()}/job.py:4"
    assert functions["Grid.smooth"]["flops"] == approx(240 * 598**2, rel=0.001)
    lines = {row["location"].rpartition(":")[2]: row for row in found["python_lines"]}
    assert lines["10"]["flops"] == approx(3 * lines["11"]["flops"], rel=0.001)
    assert lines["10"]["bytes_l2"] > lines["11"]["bytes_l2"] > 60 * 16 * 598**2
    assert cli("report run.json --json").json == found
    text = cli("report run.json").out
    assert text.index("Grid.smooth job.py:8") < text.index("(imports)") < text.index("native code")
    assert "10: inner = u[2:" in text
    assert "Grid.smooth job.py:8" in Path("page.html").read_text()


@pytest.mark.parametrize("python", [sys.executable, "python3.8"])
@pytest.mark.thorough
def test_another_python_with_threads_and_child_processes(cli, python):
    python = Path(sys.executable).with_name(python) if "/" not in python else Path(python)
    needs(python)
    source = f"""{SPIN}
import multiprocessing, threading
def in_thread(): return sum(i * 0.5 for i in range(300_000))
if __name__ == "__main__":
    thread = threading.Thread(target=in_thread); thread.start(); thread.join()
    for method in ("fork", "spawn"):
        child = multiprocessing.get_context(method).Process(target=spin, args=(500_000,))
        child.start(); child.join()
"""
    functions = named(profiled(cli, source, python=(python, "-I"))["python"])
    assert functions["spin"]["flops"] == approx(2_000_000, rel=0.001)
    assert functions["spin"]["obstacle"] == "interpreter"
    assert functions["in_thread"]["flops"] == approx(600_000, rel=0.001)


def test_the_program_sees_its_usual_python(cli):
    Path("job.py").write_text("import sys\nprint(sorted(globals()), sys.argv, sys.path)")
    plain = subprocess.check_output([sys.executable, "job.py", "x"], text=True)
    done = cli("profile --json --counter none --", sys.executable, "job.py", "x")
    assert plain in done.err


def test_an_installed_package_that_is_run_is_the_users(cli, monkeypatch):
    (package := Path("site-packages/tool")).mkdir(parents=True)
    (package / "__main__.py").write_text(f"{SPIN}spin(2_000_000)")
    monkeypatch.setenv("PYTHONPATH", str(package.parent.resolve()))
    done = cli("profile --json --counter none --", sys.executable, "-m", "tool")
    assert done.json["python"][0]["kernel"] == "spin"


@pytest.mark.thorough
def test_numbas_kernels_are_named_counted_and_split_into_loops(cli):
    source = """
import math, numba, numpy as np
@numba.njit(cache=True)
def twice(x, steps):
    total = 0.0
    for _ in range(steps):
        for i in range(x.size):
            total += x[i] * x[i]
        for i in range(x.size):
            total += math.exp(x[i])
    return total
@numba.njit(parallel=True)
def shared(x):
    for i in numba.prange(x.size):
        for _ in range(2000):
            x[i] = 7 / x[i] + 1
twice(np.ones(5000), 10_000)
shared(np.ones(20_000))
"""
    found = profiled(cli, source, "--threads", 2)
    loops = {(x["kernel"], x["location"].rpartition("/")[2]): x for x in found["loops"]}
    assert loops["twice", "job.py:7"]["flops"] == approx(1e8, rel=0.01)
    assert loops["twice", "job.py:7"]["trips"] == approx(5000, rel=0.01)
    assert loops["twice", "job.py:9"]["obstacle"] == "math calls"
    assert loops["twice", "job.py:9"]["trips"] == approx(5000, rel=0.01)
    assert named(found["rows"])["shared"]["flops"] == 8e7
    assert "(compiling)" in named(found["rows"])


def test_generated_code_is_counted_under_its_caller_though_its_place_is_used_again(cli):
    source = r"""
import ctypes, mmap
libc, page = ctypes.CDLL(None), mmap.mmap(-1, 4096, mmap.MAP_PRIVATE)
address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(page)))
def made(arithmetic):
    libc.mprotect(address, 4096, 3)
    # Repeats it rdi times. Data follow the return.
    code = arithmetic + b"\x48\xff\xcf\x75" + bytes([251 - len(arithmetic)]) + b"\xc3\x06\x06"
    page[: len(code)] = code
    libc.mprotect(address, 4096, 5)
    return ctypes.CFUNCTYPE(None, ctypes.c_long)(address.value)
def scalar(): made(b"\xf2\x0f\x58\xc9")(50_000_000)
def pairs(): made(b"\x66\x0f\x58\xc9" * 2)(30_000_000)
scalar(); pairs()
"""
    functions = named(profiled(cli, source)["python"])
    assert functions["scalar"]["flops"] == approx(5e7, rel=1e-4)
    assert functions["pairs"]["flops"] == approx(12e7, rel=1e-4)


@pytest.mark.thorough
def test_pytorchs_generated_code():
    needs_module("torch")
    Path("job.py").write_text("""
import torch
layer, images = torch.nn.Conv2d(64, 64, 3), torch.randn(4, 64, 58, 58)
@torch.no_grad()
def convolve():
    for _ in range(30): layer(images)
convolve()
""")
    rows = {row.kernel: row for row in objblas.profile([sys.executable, "job.py"]).python}
    assert rows["convolve"].flops == approx(30 * 2 * 4 * 64 * 64 * 9 * 56**2, rel=0.02)


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("test/results/recording_2/*.json.gz")), ids=lambda path: path.name
)
def test_each_examples_obstacle_is_named_with_a_remedy_and_a_gain(path):
    """From frozen recordings, so that this machine's noise cannot decide."""
    example = ROOT / "examples/obstacles" / path.name.replace(".json.gz", ".py")
    best = [
        x
        for x in advice_of(profile_of(frozen_recording(path.name.split(".")[0])))
        if x.finding.gain
    ]
    wanted = example.read_text().splitlines()[0].removeprefix("# obstacle: ")
    assert wanted in [each.finding.obstacle for each in best[:2]]
    assert best[0].region.row.obstacle == wanted
    assert best[0].program_gain > 1.3
    assert not any(word in remedy_text(x.finding) for x in best for word in ("-march", "omp simd"))


def test_a_damaged_line_is_refused(cli):
    frozen = ROOT / "test/results/recording_2/small_calls.json.gz"
    text = gzip.decompress(frozen.read_bytes()).decode()
    Path("run.json").write_text(text.replace('"python_lines":[', '"python_lines":[],"was":['))
    assert "a line of Python that it does not have" in cli("report run.json").err


@pytest.mark.thorough
def test_the_notebook_runs_and_shows_the_page():
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(ROOT / "examples/distances.ipynb", 4)
    Path("distances.py").symlink_to(ROOT / "examples/distances.py")
    NotebookClient(notebook, timeout=300).execute()
    outputs = [each for cell in notebook.cells for each in cell.get("outputs", ())]
    shown = [each["data"] for each in outputs if "data" in each]
    assert any("image/png" in each for each in shown)
    [page] = [each["text/html"] for each in shown if "text/html" in each]
    assert page.startswith("<iframe") and "broadcast distances.py" in page
