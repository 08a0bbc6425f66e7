"""Released formats. The files in format_*/ are never regenerated: later releases read them."""

import csv
import json
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from shutil import copy

import pytest

from objblas import Row, load, model, save
from objblas.results.row import COLUMNS

HERE = Path(__file__).parent
FORMATS = sorted(HERE.glob("format_*"))
MISPLACED = ("bytes_llc", "oi_llc", "bandwidth_llc_gbs")  # by format 2's profiles
NAMES = ["results.csv", "results.json"]
NEW = Row(kernel="attn", shape={"b": 1, "s_kv": 8192}, threads_asked=4, gflops=2.5)


def with_l2_in_its_own_columns(cells):
    moved = {name.replace("llc", "l2"): cells[name] for name in MISPLACED}
    return (
        cells
        | dict.fromkeys(MISPLACED, "")
        | moved
        | {"bound": cells["bound"].replace("LLC", "L2")}
    )


def sample(name):
    return load(HERE / "format_1" / name), Path(copy(HERE / "format_1" / name, name))


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_files_open_whole(folder):
    with (folder / "results.csv").open() as file:
        written = list(csv.DictReader(file))
    rows = load(folder / "results.csv")
    assert rows == load(folder / "results.json")
    readers = {
        bool: "true".__eq__,
        str: str,
        dict: lambda cell: {name: int(n) for name, n in (x.split("=") for x in cell.split())},
    }
    for row, cells in zip(rows, written, strict=True):
        if cells.get("counts_source") == "simulated" and cells["format_version"] == "2":
            cells = with_l2_in_its_own_columns(cells)
        for name, cell in cells.items():
            read = readers.get(COLUMNS[name], float)
            assert getattr(row, name) == (read(cell) if cell else None), name


@pytest.mark.parametrize("name", NAMES)
def test_format_1_is_migrated_on_append_and_never_set_aside(name):
    rows, path = sample(name)
    path.chmod(0o640)
    assert save(NEW, path) is save(NEW, path) is None
    assert load(path) == [*rows, NEW, NEW]
    assert list(Path().iterdir()) == [path]
    assert path.stat().st_mode & 0o777 == 0o640
    with path.open() as file:
        entries = json.load(file)["rows"] if name.endswith("json") else list(csv.DictReader(file))
    assert all(list(entry) == list(COLUMNS) for entry in entries)
    assert [int(entry["format_version"]) for entry in entries] == [1] * len(rows) + [
        NEW.format_version
    ] * 2


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_appending_changes_no_earlier_row(folder, name):
    rows, path = load(folder / name), Path(copy(folder / name, name))
    assert save(NEW, path) is None
    assert save(rows, path) is None
    assert load(path) == [*rows, NEW, *rows]


def test_each_level_has_one_meaning_in_a_migrated_file():
    path = Path(copy(HERE / "format_2_levels/results.csv", "results.csv"))
    save(NEW)
    lines = list(csv.DictReader(path.read_text().splitlines()))
    profiled = [line for line in lines if line["counts_source"] == "simulated"]
    assert all(line["bytes_l2"] and not line["bytes_llc"] for line in profiled)
    assert "L2" in {line["bound"] for line in profiled}
    assert [line["bytes_llc"] for line in lines if line["counts_source"] == "counters"] == [
        "7000000"
    ]


def test_a_users_column_and_an_unreadable_line_survive_a_migration():
    rows, path = sample("results.csv")
    header, *lines = path.read_text().splitlines()
    path.write_text(
        "\n".join([f"{header},Note", *(f"{x},n{i}" for i, x in enumerate(lines)), "torn,ro"])
    )
    assert save(NEW) is None
    assert load(path) == [*rows, NEW]
    after = list(csv.DictReader(path.read_text().splitlines()))
    assert [line["Note"] for line in after] == ["n0", "n1", "n2", "n3", "", ""]
    assert after[-2]["variant"] == "ro"


@pytest.mark.parametrize("name", NAMES)
def test_jobs_that_race_to_migrate_lose_no_row(name):
    rows, path = sample(name)
    with ProcessPoolExecutor(4, mp_context=get_context("spawn")) as pool:
        added = [[Row(kernel="job", rank=rank)] * 3 for rank in range(40)]
        assert set(pool.map(save, added, [path.resolve()] * 40)) == {None}
    found = load(path)
    assert found[: len(rows)] == rows
    assert sorted(row.rank for row in found[len(rows) :]) == sorted(list(range(40)) * 3)


@pytest.mark.parametrize("name", NAMES)
def test_a_migration_that_is_killed_leaves_the_file_as_it_was(name):
    rows, path = sample(name)
    code = (
        f"import os, objblas; os.fsync = os._exit; objblas.save(objblas.Row(kernel='a'), '{name}')"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode
    assert load(path) == rows
    assert path.read_bytes() == (HERE / "format_1" / name).read_bytes()


def test_a_file_that_a_spreadsheet_saved_keeps_its_rows_and_its_notes():
    rows, path = sample("results.csv")
    table = [[*line, "note"] for line in csv.reader(path.read_text().splitlines())]
    with path.open("w", encoding="utf-16") as file:
        csv.writer(file, delimiter=";").writerows(table)
    before = path.read_bytes()
    assert save(NEW).read_bytes() == before
    assert load(path) == [*rows, NEW]


def test_files_of_both_formats_joined_by_cat():
    rows, path = sample("results.csv")
    save(NEW, "new.csv")
    Path("both.csv").write_bytes(Path("new.csv").read_bytes() + path.read_bytes())
    assert load("both.csv") == [NEW, *rows]


def test_each_kind_of_file_has_its_own_version(cli):
    assert set(model.roofs(HERE / "format_1/roofs.json", "fp64").bandwidth_gbs) == {
        "L1",
        "LLC",
        "memory",
    }
    mine = {"format_version": 1, "peak_tflops": {"bf16": 1}, "bandwidth_gbs": {"memory": 1}}
    Path("mine.json").write_text(json.dumps(mine))
    answer = cli("model gemm --m 1 --n 1 --k 1 --preset mine.json --json").json
    results = cli("report --json", HERE / "format_1/results.csv").json
    assert answer["format_version"] == 1
    assert results["format_version"] == 3
