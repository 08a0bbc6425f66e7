"""--build checks a remedy of flags on the loop's new code, and leaves the user's build alone."""

from pathlib import Path

import pytest

from objblas.experiments.rebuilding import rebuild_loops
from objblas.profiler.diagnose.profile import profile_of
from objblas.report.text.remedies import remedy_text
from programs import EXAMPLES, frozen_recording, needs_x86

pytestmark = needs_x86


def checked(name, suffix, command):
    """A frozen profile, as if its program were in this folder."""
    recording = frozen_recording(name)
    Path(name + suffix).write_text((EXAMPLES / "obstacles" / (name + suffix)).read_text())
    Path(name).write_text("the user's build")
    next(file for file in recording.files if file.is_program).path = str(Path(name).resolve())
    words = ["sh", "-c", f"{command} {name}{suffix} -o {name}"]
    recording.rebuilds = rebuild_loops(words, recording, profile_of(recording))
    assert Path(name).read_text() == "the user's build"
    return profile_of(recording).regions[0].findings[0]


def test_flags_that_vectorise_the_loop_need_no_directive():
    finding = checked("one_at_a_time", ".c", "gcc -g -O2 {flags}")
    assert finding.build_check.has_worked
    assert remedy_text(finding).startswith("Build with -O3 -march=native. A private build showed")


def test_flags_that_change_nothing_are_withdrawn():
    finding = checked("narrow_vectors", ".F90", "gfortran -g -O3 {flags} -mno-avx")
    assert (finding.remedy, finding.gain) == (None, None)
    assert "-march=native alone did not mend it" in remedy_text(finding)


@pytest.mark.parametrize(
    ("command", "words"),
    [("gcc -g {flags} -no-such-flag", "the build failed"), ("true {flags}", "wrote nothing")],
)
def test_a_build_that_fails_leaves_the_advice_unchecked(caplog, command, words):
    finding = checked("one_at_a_time", ".c", command)
    assert finding.remedy.name == "simd"
    assert not finding.build_check
    assert words in caplog.text


def test_a_build_with_no_place_for_flags_is_refused_before_the_run(cli):
    done = cli("profile --build make -- touch ran")
    assert done.status == 2
    assert "{flags}" in done.err
    assert not Path("ran").exists()
