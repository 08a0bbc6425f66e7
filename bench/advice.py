"""Does the advice come true? python bench/advice.py [NAME ...]

Each program in examples/obstacles is profiled, and then raced against its mended twin. Its first
lines say what its obstacle is, and how the two are built and run.
"""

import logging
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from objblas.base.formatting import figure
from objblas.launch.program import team_settings
from objblas.launch.runner import Run, running
from objblas.profiler.diagnose.profile import profile_of
from objblas.profiler.record.command import record_command
from objblas.results.advice import advice_of

FOLDER = Path(__file__).parents[1] / "examples/obstacles"
COMPILERS = {".c": "gcc", ".cpp": "g++", ".F90": "gfortran"}
ROUNDS = 5


def settings_of(source: Path) -> dict[str, str]:
    return dict(
        re.findall(
            r"^(?://|!|#) (obstacle|build|mended|threads): (.*)", source.read_text(), re.MULTILINE
        )
    )


def built(source: Path, flags: str, name: str) -> list[str]:
    """Words such as NAME=VALUE are for the environment."""
    environment = [word for word in flags.split() if re.match(r"\w+=", word)]
    options = [word for word in flags.split() if word not in environment]
    if source.suffix == ".py":
        return ["env", *environment, sys.executable, str(source), *options]
    subprocess.run([COMPILERS[source.suffix], "-g", source, *options, "-o", name], check=True)
    return ["env", *environment, f"./{name}"]


def measured_gain(slow: list[str], mended: list[str], threads: int) -> float:
    times: tuple[list[float], list[float]] = [], []
    with running() as runner:
        for _ in range(ROUNDS):
            for command, own in zip((slow, mended), times):
                ending = runner.run(
                    Run(command, team_settings(threads), streams=runner.hidden_streams())
                )
                assert not ending.status
                own.append(ending.seconds)
    return statistics.median(times[0]) / statistics.median(times[1])


def main(*names: str) -> None:
    logging.disable()
    os.chdir(tempfile.mkdtemp())
    sources = [
        x
        for x in sorted(FOLDER.iterdir())
        if x.suffix in (*COMPILERS, ".py") and (not names or x.stem in names)
    ]
    right = slower = near = with_gain = 0
    print("| program | its obstacle | named first | stated gain | measured gain |")
    print("|---|---|---|---|---|")
    for source in sources:
        settings = settings_of(source)
        slow, mended = (built(source, settings.get(name, ""), name) for name in ("build", "mended"))
        threads = int(settings.get("threads", 1))
        recording, failure = record_command(slow, threads=threads, output_to_errors=True)
        assert not failure, failure
        profile = profile_of(recording)
        advised = [x for x in (*profile.python, *profile.regions) if x.findings and x.is_users]
        hottest = max(advised, key=lambda x: x.row.time_share, default=None)
        hottest = hottest if profile.python else profile.regions[0]
        obstacle = hottest.findings[0].obstacle if hottest and hottest.findings else "nothing"
        # The remedy is followed everywhere, so the loops with that obstacle gain together.
        own = [x for x in advice_of(profile) if x.finding.obstacle == obstacle]
        stakes = [each.stake for each in own if each.finding.gain]
        stated = 1 / (1 - sum(stakes)) if stakes else None
        measured = measured_gain(slow, mended, threads)
        right += obstacle == settings["obstacle"]
        slower += measured < 1
        near += bool(stated and 1 / 1.5 <= measured / stated <= 1.5)
        with_gain += bool(stated)
        cells = (
            source.name,
            settings["obstacle"],
            obstacle,
            figure(stated, 2),
            f"{measured:.1f}",
        )
        print("|", " | ".join(cells), "|", flush=True)
    print(
        f"\nOf {len(sources)}: {right} named rightly, and {slower} slower."
        f" Of {with_gain} stated gains, {near} are within 1.5 times."
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
