"""What makes a run right: its exit status, and its output and files or the user's own check."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from ...base.formatting import counted
from ...base.text import joined
from .answers import Expected, content_of


class Checker:
    def __init__(
        self, folder: Path, files: Sequence[Path], check: Sequence[str], tolerance: float
    ) -> None:
        self.output, self.errors = folder / "output", folder / "errors"
        self._files, self._check, self._tolerance = files, check, tolerance
        streams = {} if check else {self.output: "its output", self.errors: "its standard error"}
        named = streams | {path: str(path) for path in files}
        self._expected = {path: Expected(name, tolerance) for path, name in named.items()}
        self._written_at: dict[Path, int | None] = {}

    def before_run(self) -> None:
        self._written_at = {path: _written_at(path) for path in self._files}

    def learn(self, seconds: float) -> None:
        """From a run of the baseline."""
        if failure := self._unwritten_file() or self._failed_check():
            raise ValueError(f"with your own settings, {failure}")
        for path, expected in self._expected.items():
            expected.learn(content_of(path), seconds)

    def fault(self) -> str | None:
        """Of a trial's run."""
        differences = (x.difference(content_of(path)) for path, x in self._expected.items())
        return (
            self._unwritten_file() or self._failed_check() or next(filter(None, differences), None)
        )

    @property
    def compares_anything(self) -> bool:
        return bool(self._check or any(x.coverage()[0] for x in self._expected.values()))

    def summary(self) -> str:
        if not self.compares_anything:
            return (
                "Only the exit status was checked, since the program gives nothing that is the same"
                " from run to run. To check its answer, give `compare` or `check`."
            )
        counts = [each.coverage() for each in self._expected.values()]
        compared, left_out = (sum(each[side] for each in counts) for side in (0, 1))
        return joined(
            " ",
            self._check and "Every run was put to your check.",
            compared
            and f"Every run was compared with the baseline on {counted(compared, 'value')},"
            f" to a relative {self._tolerance:g} or the last printed digit.",
            left_out and f"Left out as timings, or as varying anyway: {left_out}.",
        )

    def _unwritten_file(self) -> str | None:
        """An earlier run's file would pass for this one's."""
        stale = (x for x in self._files if _written_at(x) in (None, self._written_at[x]))
        return next((f"it did not write {path}" for path in stale), None)

    def _failed_check(self) -> str | None:
        if not self._check:
            return None
        with self.output.open("rb") as output:
            done = subprocess.run(self._check, stdin=output, capture_output=True, check=False)
        said = (done.stderr or done.stdout).decode(errors="replace").strip().splitlines()[-1:]
        return joined(": ", "the check failed", *said)[:200] if done.returncode else None


def _written_at(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.is_file() else None
