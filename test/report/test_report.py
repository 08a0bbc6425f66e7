import os
import shutil
import subprocess
from itertools import combinations
from pathlib import Path

import pytest
from matplotlib.text import Text

import objblas
from objblas.results.row import Row
from objblas.results.scores import with_rates, with_roofs

HOSTILE = ["<script>document.title='run'</script>", r"$x$ $\bad{", "[red]", "=1+1", "_hidden"]


def row(kernel="axpy", seconds=1.0, **more):
    return with_roofs(
        with_rates(Row(kernel=kernel, flops=2e9, bytes=24e9, seconds=seconds, **more)),
        "given",
        844,
        {"memory": 89.6},
    )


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


def test_the_page_in_a_browser(cli, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("chromium is not installed")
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
    assert (dom.count("<img"), dom.count("<tr>")) == (1, 6)


def test_many_kernels_are_numbered_and_each_keeps_one_colour():
    rows = [
        row(f"k{n}", 1 + n, bytes_l1=96e9, bytes_llc=48e9, time_share=0.5 / (1 + n))
        for n in range(12)
    ]
    figure = objblas.plot(rows)
    [axes], [legend] = figure.axes, figure.legends
    assert legend.get_texts()[0].get_text() == "1  k0: 2 GFLOP/s"
    assert {str(n + 1) for n in range(12)} <= {text.get_text() for text in axes.texts}
    marks = [line for line in axes.lines if line.get_marker() != "None"]
    assert [line.get_marker() for line in marks] == ["o", "s", "^"] * 12
    assert len({line.get_color() for line in marks[:3]}) == 1
    assert marks[0].get_markersize() > marks[-1].get_markersize()
    assert "100 GFLOP/s" in {text.get_text() for text in axes.get_yticklabels()}
