"""Whose code it is: installed packages, commands, pools of processes, and notebooks' cells."""

import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

from programs import needs, needs_module, needs_x86

pytestmark = needs_x86
SPIN = "def spin(n):\n    x = 3.0\n    for _ in range(n): x = 7 / x + 1\n"
TIMES = "profile --json --counter none"


def install(folder, **files):
    """As pip does, with each file in the record."""
    record = Path(folder, "tool-1.0.dist-info/RECORD")
    record.parent.mkdir(parents=True)
    record.write_text("".join(f"{name}.py,sha256=0,1\n" for name in files) + "../bin/tool,,\n")
    for name, text in files.items():
        Path(folder, f"{name}.py").write_text(text)


def shares(document):
    total = sum(row["time_share"] for row in document["python"])
    return {row["kernel"]: row["time_share"] / total for row in document["python"]}


@pytest.mark.parametrize("folder", ["deps", "."])
def test_the_metadata_says_what_is_installed_unless_the_user_says_otherwise(
    cli, monkeypatch, folder
):
    install(folder, tool=SPIN)
    monkeypatch.setenv("PYTHONPATH", folder)
    Path("job.py").write_text("import tool\ndef main(): tool.spin(2_000_000)\nmain()")
    assert shares(cli(TIMES, "--", sys.executable, "job.py").json)["main"] > 0.9
    done = cli(TIMES, "--mine", "tool,other", "--", sys.executable, "job.py")
    assert shares(done.json)["spin"] > 0.9
    assert "--mine names other" in done.said and "names tool" not in done.said


def test_mine_takes_the_name_that_is_imported(cli):
    done = cli("profile --mine scikit-learn --", sys.executable, "job.py")
    assert done.status == 2 and "imported, not 'scikit-learn'" in done.said


def test_an_installed_command_is_the_users_unless_it_only_runs_a_script(cli, monkeypatch):
    install("lib", tool=SPIN)
    monkeypatch.setenv("PYTHONPATH", "lib")
    Path("bin").mkdir()
    Path("bin/tool").write_text(f"#!{sys.executable}\nimport tool\ntool.spin(2_000_000)")
    Path("bin/tool").chmod(0o755)
    assert shares(cli(TIMES, "--", "bin/tool").json)["spin"] > 0.9
    assert "spin" not in shares(cli(TIMES, "--", "bin/tool", "train.py").json)


POOLS = {
    "fork": "multiprocessing.get_context('fork').Pool(2)",
    "spawn": "multiprocessing.get_context('spawn').Pool(2)",
    "futures": "concurrent.futures.ProcessPoolExecutor(2)",
}
SENDER = """import concurrent.futures, multiprocessing, numpy as np
a = np.eye(400)
def start(pool, calls):
    if hasattr(pool, "submit"):
        return [pool.submit(np.linalg.matrix_power, a, 2**12).result for _ in range(calls)]
    return [pool.apply_async(np.linalg.matrix_power, (a, 2**12)).get for _ in range(calls)]
def wait(results): return [result() for result in results]
def main(pool): wait(start(pool, 4))
if __name__ == "__main__":
    with POOL as pool: main(pool)
"""


@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.thorough
def test_a_pools_work_goes_to_the_function_that_sent_it_and_not_to_the_one_that_waits(cli, pool):
    Path("job.py").write_text(SENDER.replace("POOL", POOLS[pool]))
    phase = ("--within", "main") if pool == "fork" else ()
    done = cli("profile --json --threads 1", *phase, "--", sys.executable, "job.py")
    rows = {row["kernel"]: row for row in done.json["python"]}
    assert rows["start"]["flops"] == approx(4 * 12 * 2 * 400**3, rel=0.02)
    assert "less work" not in done.err
    in_products = [x["frames"] for x in done.json["stacks"] if "dgemm" in x["frames"][-1]]
    assert in_products and all("main" in x and "start" in x for x in in_products)


@pytest.mark.thorough
def test_joblibs_workers_and_the_functions_that_it_pickles(cli):
    needs_module("joblib")
    Path("job.py").write_text(f"""{SPIN}import numpy as np
from joblib import Parallel, delayed
def stage():
    Parallel(2)(delayed(np.linalg.matrix_power)(np.eye(400), 2**12) for _ in range(8))
stage()
Parallel(2)(delayed(spin)(1_000_000) for _ in range(2))
""")
    done = cli("profile --json --", sys.executable, "job.py")
    rows = {row["kernel"]: row for row in done.json["python"]}
    assert rows.keys() - {"<module>"} == {"stage", "spin"}
    assert rows["stage"]["flops"] == approx(8 * 12 * 2 * 400**3, rel=0.02)
    assert "less work" not in done.err


def test_a_thread_has_its_own_lines_without_the_gil(cli):
    python = needs(Path(sys.executable).with_name("python3.14t"))
    source = (
        "import threading\nfor _ in 'ab': threading.Thread(target=spin, args=[3 * 10**6]).start()"
    )
    Path("job.py").write_text(SPIN + source)
    hottest = cli(TIMES, "--", python, "job.py").json["python_lines"][0]
    assert hottest["location"].endswith("job.py:3")


def test_compare_names_the_users_functions(cli):
    for name, steps in (("before", 4_000_000), ("after", 1_000_000)):
        Path("job.py").write_text(f"{SPIN}spin({steps})")
        cli(TIMES, "--record", f"{name}.json", "--", sys.executable, "job.py")
    assert "spin job.py:1" in cli("compare before.json after.json").out.splitlines()[5]


@pytest.mark.thorough
def test_the_cell_magic_runs_the_cell_once_and_calls_it_by_its_number():
    needs_module("IPython")
    cells = [
        "%load_ext objblas",
        "import numpy as np\na = np.ones((300, 300))\nruns = 0\ndef square(): return a @ a",
        "%%objblas\nruns += 1\nb = square()",
    ]
    code = f"""from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
*_, done = [shell.run_cell(cell, store_history=True) for cell in {cells!r}]
row = done.result.python[0]
assert (shell.user_ns["runs"], shell.user_ns["b"][0, 0]) == (1, 300)
assert (row.kernel, row.location, round(row.flops / 300**3)) == ("square", "In[2]:4", 2), row
assert "return a @ a" in done.result._repr_html_()"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
