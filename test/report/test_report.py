import os
import random
import subprocess
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest
from matplotlib.text import Text

import objblas
from measurements import rated, scored
from objblas.model.levels import Level
from objblas.report.charts.panels import figure_of
from objblas.report.charts.schedules import workload_panels
from objblas.results.row import Row
from programs import needs

HOSTILE = ["<script>document.title='run'</script>", r"$x$ $\bad{", "[red]", "=1+1", "_hidden"]


def row(kernel="axpy", seconds=1.0, **more):
    work = {"flops": 2e9, "bytes": 24e9, "seconds": seconds}
    return scored(844, {Level.DRAM: 89.6}, kernel=kernel, **work, **more)


@pytest.mark.parametrize("gap", [0, 0.02, 0.3])
def test_labels_do_not_collide_at_one_intensity(gap):
    variants = ("blas", "omp", "simd", "schedule")
    figure = objblas.plot(
        [row(variant=name, seconds=0.3 + gap * i) for i, name in enumerate(variants)]
    )
    figure.canvas.draw()
    [axes] = figure.axes
    boxes = [Text.get_window_extent(text) for text in axes.texts]
    assert len(boxes) == 6  # four points and two roofs
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(axes.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_names_stay_text_in_charts():
    texts = objblas.plot([row(name) for name in HOSTILE], "chart.png").axes[0].texts
    assert any(text.get_text().startswith(r"\$x\$") for text in texts)


def test_nothing_to_draw_is_said():
    with pytest.raises(ValueError, match="nothing to draw"):
        objblas.plot(Row(kernel="a"))


def test_the_page_is_self_contained_and_keeps_other_files(cli):
    objblas.save([row(name, host="<b>node") for name in HOSTILE])
    Path("report.html").write_text("mine")
    assert cli("report results.csv").status == cli("report results.csv results.csv").status == 0
    assert sorted(path.name for path in Path().glob("*.html")) == ["report.html", "report.old.html"]
    page = Path("report.html").read_text()
    assert not any(text in page for text in ("<script", "<b>", "http://", "https://"))
    assert "10 rows" in page


@pytest.mark.thorough
def test_the_page_in_a_browser(cli, tmp_path):
    browser = needs("chromium")
    objblas.save([row(name) for name in HOSTILE])
    cli("report results.csv")
    flags = "headless disable-gpu disable-quic no-first-run dump-dom"
    flags += " disable-background-networking disable-component-update disable-sync"
    command = [
        browser,
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path}/profile",
    ]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    dom = subprocess.run(
        [*command, (tmp_path / "report.html").as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    assert "<title>objblas report</title>" in dom
    assert "<td>&lt;script&gt;document.title='run'&lt;/script&gt;</td>" in dom
    assert dom.count("<img") == 1
    assert dom.count("<tr>") == 6


def test_many_kernels_are_numbered_and_each_keeps_one_colour():
    rows = [
        row(f"k{n}", 1 + n, bytes_l1=96e9, bytes_llc=48e9, time_share=0.5 / (1 + n))
        for n in range(12)
    ]
    figure = objblas.plot(rows)
    [axes] = figure.axes
    assert axes.get_legend().get_texts()[0].get_text() == "1  k0: 2 GFLOP/s"
    assert {str(n + 1) for n in range(12)} <= {text.get_text() for text in axes.texts}
    marks = [line for line in axes.lines if line.get_marker() != "None"]
    assert [line.get_marker() for line in marks] == ["o", "s", "^"] * 12
    assert len({line.get_color() for line in marks[:3]}) == 1
    assert marks[0].get_markersize() > marks[-1].get_markersize()
    assert "100 GFLOP/s" in {text.get_text() for text in axes.get_yticklabels()}


def test_fifty_kernels_have_numbers_that_do_not_collide():
    chance = random.Random(0)
    sizes = [(10 ** chance.uniform(8, 11), chance.uniform(1, 9)) for _ in range(50)]
    rows = [rated(kernel=f"k{n}", flops=2e9, bytes=b, seconds=s) for n, (b, s) in enumerate(sizes)]
    [axes] = objblas.plot(rows).axes
    axes.figure.canvas.draw()
    boxes = [Text.get_window_extent(text) for text in axes.texts]
    assert len(boxes) == len(axes.get_legend().get_texts()) == 50
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_an_exported_profile_has_a_colour_a_kernel_and_labels_along_its_roofs(data):
    rows = objblas.import_rows(data / "ncu/a100_tensor_gemm.csv", preset="a100-40", flops=1.718e13)
    [axes] = objblas.plot(rows).axes
    marks = [line for line in axes.lines if line.get_marker() != "None"]
    assert [line.get_marker() for line in marks] == ["o", "s", "^"] * 2
    assert len({line.get_color() for line in marks}) == 2
    places = {text.get_text(): text.get_position() for text in axes.texts}
    for name, gbs in (("DRAM: 1.55 TB/s", 1555), ("LLC: 7.22 TB/s", 7220)):
        x, y = places[name]
        assert y / x == pytest.approx(gbs, rel=0.01)


def test_roofs_of_different_teams_look_different():
    [axes] = objblas.plot([row(threads=1), row("other", threads=2)]).axes
    roofs = [line for line in axes.lines if line.get_color() == "black"]
    assert {line.get_linestyle() for line in roofs} == {"-", "--"}


@pytest.mark.parametrize("seconds", [0.3, 1, 8])
def test_no_label_is_struck_through_by_a_kernels_line(seconds):
    levels = {"bytes_l1": 4800e9, "bytes_l2": 480e9}
    rows = [row(f"k{n}", seconds * 1.05**n, **levels) for n in range(3)]
    work = {"kernel": "gemm", "flops": 2e9, "seconds": seconds}
    sizes = [scored(844, {Level.DRAM: 89.6}, n=n, bytes=1e9 / n, **work) for n in (1, 8, 64)]
    [axes] = objblas.plot([*rows, *sizes], chart="roofline").axes
    axes.figure.canvas.draw()
    links = [x for x in axes.lines if x.get_linewidth() == 0.8 and x.get_marker() == "None"]
    names = [text for text in axes.texts if text.get_text().startswith(("k", "gemm"))]
    assert len(links) == 5
    assert len(names) == 4
    for name, link in product(names, links):
        path = link.get_path().transformed(link.get_transform())
        assert not path.intersects_bbox(Text.get_window_extent(name), filled=False), name


@pytest.mark.parametrize(("cpu", "last"), [("Zen", "at L3"), (None, "at LLC")])
def test_each_level_has_its_own_marker_and_name(cpu, last):
    [axes] = objblas.plot(row(bytes_l1=96e9, bytes_l2=72e9, bytes_llc=48e9, cpu=cpu)).axes
    [key] = axes.artists
    assert [text.get_text() for text in key.get_texts()] == ["at DRAM", last, "at L2", "at L1"]


def test_one_error_bar_does_not_flatten_a_panel():
    rows = [
        Row(kernel="loop", schedule=f"dynamic,{chunk}", threads=2, seconds=1, seconds_high=high)
        for chunk, high in ((1, 1.1), (8, 400))
    ]
    figure = figure_of(workload_panels([(row, np.array([[0, 0, 1.0]])) for row in rows]))
    assert figure.axes[1].get_ylim()[1] < 1.5
