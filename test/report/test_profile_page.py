"""The profile's page, in a real browser."""

import gzip
import html
import json
import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from objblas.profiler.diagnose.profile import profile_of
from objblas.profiler.recording.files import load_recording, recording_text
from objblas.report.pages.profile import profile_page
from programs import build, frozen_recording, needs, needs_x86, slowed

pytestmark = needs_x86
RECORDING = Path(__file__).parents[1] / "results/recording_4/beyond_l2.json.gz"
# It runs in a frame of ours, since the page's own policy allows no other script.
DRIVER = """<iframe src="page.html" width="WIDTH" height="768"></iframe><pre></pre><script>
onload = async () => {
  const view = frames[0], page = view.document, seen = {};
  const shown = () => [...page.querySelectorAll("section")].filter((x) => x.offsetHeight)
    .map((x) => x.id);
  const chosen = () => [...page.querySelectorAll(".chosen")].map((x) => x.id).sort();
  const isInView = (selector) => {
    const target = page.querySelector(selector), box = target.getBoundingClientRect();
    return target.contains(page.elementFromPoint(box.left + 3, box.top + 6));
  };
  const click = async (selector) => {
    page.querySelector(selector).dispatchEvent(
      new view.MouseEvent("click", {bubbles: true, cancelable: true}));
    await new Promise((done) => setTimeout(done, 200));
  };
  const column = (table, index) => [...page.querySelectorAll(`#${table} tbody tr`)]
    .map((row) => row.cells[index]?.textContent ?? "");
  STEPS
  document.querySelector("pre").textContent = JSON.stringify(seen);
};</script>"""


def in_browser(steps, width=1400):
    """What the steps have put in `seen`, on page.html."""
    needs("chromium")
    driver = Path("driver.html").resolve()
    driver.write_text(DRIVER.replace("WIDTH", str(width)).replace("STEPS", steps))
    quiet = ("background-networking", "component-update", "sync", "gpu", "quic")
    command = ["chromium", "--headless", "--no-first-run", *(f"--disable-{x}" for x in quiet)]
    command += ["--allow-file-access-from-files", f"--user-data-dir={Path.cwd()}/browser"]
    command += ["--no-sandbox"] if os.geteuid() == 0 else []
    command += ["--virtual-time-budget=20000", "--dump-dom", driver.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", shown)[1]))


@pytest.fixture
def page():
    """Of 2,000 loops, whose names and source would be markup if they were not escaped."""
    Path("run.json").write_bytes(gzip.decompress(RECORDING.read_bytes()))
    profile = profile_of(load_recording("run.json"))
    hottest, markup = profile.regions[0], "<img src=x onerror=alert(1)>"
    source = [line._replace(text=line.text + markup) for line in hottest.source]
    profile.regions = [hottest] + [
        replace(
            hottest,
            row=replace(hottest.row, kernel=f"{markup}{n}", time_share=0.01 / n),
            source=source,
            findings=[],
            instructions=[],
        )
        for n in range(1, 2000)
    ]
    Path("page.html").write_text(profile_page(profile))
    return Path("page.html").read_text()


def test_it_opens_with_the_advice_and_needs_no_network(page):
    assert page.index("What to change first") < page.index("of the L3 roof") < page.index("<svg")
    assert all(f">{level} " in page for level in ("L1", "L2", "L3", "DRAM"))
    assert not re.search(r"https?:|<img", page)


@pytest.mark.thorough
def test_choosing_a_loop_and_sorting(page):
    seen = in_browser("""seen.first = shown();
        await click("#row-2 a"); seen.from_table = [shown(), chosen()];
        await click("#point-3"); seen.from_chart = [shown(), chosen()];
        await click("th:nth-child(2) button"); await click("th:nth-child(2) button");
        seen.shortest = page.querySelector("#loops tbody tr").id;
        seen.injected = page.querySelectorAll("img").length;""")
    assert seen["first"] == ["loop-1"]
    assert seen["from_table"] == [["loop-2"], ["point-2", "row-2"]]
    assert seen["from_chart"] == [["loop-3"], ["point-3", "row-3"]]
    assert seen["shortest"] in ("row-1999", "row-2000")
    assert seen["injected"] == 0


@pytest.mark.parametrize("width", [1024, 1920])
@pytest.mark.thorough
def test_a_chosen_loop_is_in_view_and_the_place_in_the_table_is_kept(page, width):
    steps = """page.querySelector("#row-40").scrollIntoView({block: "end"});
        await click("#row-40 a");
        seen.open = [isInView("#loop-40 h2"), isInView("#row-40 a")];
        await click("#loop-40 .back");
        seen.back = [isInView("#row-40 a"), shown(), page.activeElement.closest("tr").id];"""
    seen = in_browser(steps, width)
    assert seen == {"open": [True, True], "back": [True, ["loop-40"], "row-40"]}


@pytest.mark.thorough
def test_tables_sort_by_what_they_show_and_chance_rates_are_not_drawn():
    profile = profile_of(frozen_recording("python_job"))
    Path("page.html").write_text(profile_page(profile))
    seen = in_browser("""await click("#loops th:nth-child(6) button");
        seen.rates = column("loops", 5);
        await click("#python th:nth-child(2) button");
        await click("#python th:nth-child(2) button");
        seen.shares = column("python", 1);
        seen.points = [...page.querySelectorAll("svg a")].map((point) =>
            [...page.getElementById(point.id.replace("point", "row")).cells].at(-4).innerText);""")
    numbers = [float(x.strip("<")) for x in seen["rates"] if x not in ("-", "no count")]
    assert numbers == sorted(numbers, reverse=True)
    assert "-" not in seen["rates"][: len(numbers)]
    assert "-" in seen["rates"]
    shares = [float(x.strip("~%")) for x in seen["shares"]]
    assert shares == sorted(shares)
    assert seen["points"]
    assert "-" not in seen["points"]


def test_the_flame_graph_leads_to_the_loops():
    profile = profile_of(frozen_recording("stacks"))
    Path("page.html").write_text(profile_page(profile))
    seen = in_browser("""await click(".flames a[title^=react]");
        seen.heading = page.querySelector("section.shown h2").textContent;""")
    assert seen["heading"].startswith("react solver.f90:")


def test_long_names_keep_the_functions_own(cli):
    source = """namespace a_very_long_library_name::with_its_inner_details {
    template <class T, int N> struct SomeLongContainerOfThings {
        __attribute__((noipa)) void first() { for (int i = 0; i < 6e6; i++) x = 7 / x; }
        __attribute__((noipa)) void second() { for (int i = 0; i < 6e6; i++) x = 5 / x; }
        volatile T x = 3; }; }
    using namespace a_very_long_library_name::with_its_inner_details;
    int main() { SomeLongContainerOfThings<double, 1> a; SomeLongContainerOfThings<double, 2> b;
        a.first(); a.second(); b.second(); }"""
    cli("profile --counter none --page page.html", build("p.cpp", source))
    labels = re.findall(r'<tr id="row-\d+"><td><a [^>]*>(.*?) p.cpp', Path("page.html").read_text())
    assert sorted(html.unescape(x).rpartition("::")[2] for x in labels) == [
        "first",
        "second<1>",
        "second<2>",
    ]


def header_of(recording):
    return re.search("<header.*?</header>", profile_page(profile_of(recording)), re.DOTALL)[0]


def test_with_no_counts_it_gives_no_verdict():
    recording = frozen_recording("many_sweeps")
    recording.counted = recording.counter = recording.machine = None
    header = header_of(recording)
    assert 'class="unsure"' in header
    assert "was not counted" in header
    assert "No change" not in header


def test_with_counts_in_doubt_it_gives_no_verdict_and_shows_the_warning():
    recording = frozen_recording("many_sweeps")
    recording.counted = recording.counted._replace(cpu_seconds=0)
    header = header_of(recording)
    assert "There is no verdict" in header
    assert "done less work" in header


def test_the_warnings_of_a_run_stay_with_its_recording(cli):
    os.mkfifo("pipe")
    Path("script").write_text("#!/bin/sh\necho > pipe & cat pipe")
    Path("script").chmod(0o755)
    cli("profile --record run.json --page live.html ./script")
    assert "named pipe" in cli("report run.json --page later.html").said
    assert "--in-place" in Path("live.html").read_text()
    assert "named pipe" in Path("later.html").read_text()


@pytest.mark.parametrize("status", [-11, 1])
def test_a_run_that_crashed_is_no_speed_up(cli, status):
    crashed = slowed(frozen_recording("many_sweeps"), 0.1)
    crashed.timed = crashed.timed._replace(status=status)
    Path("after.json").write_text(recording_text(crashed))
    done = cli("compare --page change.html", RECORDING, "after.json")
    assert done.status == 1
    assert "speed-up" not in done.out + Path("change.html").read_text()
    assert str(crashed.timed) in done.said
    assert 'class="bad"' in header_of(crashed)
