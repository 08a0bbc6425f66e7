"""Whether a file is the user's. An installed one is listed in some package's metadata."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

_PACKAGE_FOLDERS = ("/site-packages/", "/dist-packages/")  # where not every installer lists files
_NOT_THE_USERS = ("<", os.path.dirname(os.__file__) + "/", os.path.dirname(__file__) + "/")


class Owners:
    def __init__(self, own_packages: Iterable[str] = ()) -> None:
        """A package goes by the name under which it is imported."""
        self.own_packages = set(own_packages)
        self._listed_files: dict[str, set[str]] = {}

    def is_users(self, file: str) -> bool:
        package = self.package_of(file)
        return package in self.own_packages if package else not file.startswith(_NOT_THE_USERS)

    def package_of(self, file: str) -> str | None:
        """None for a file that is not installed."""
        for folder in _PACKAGE_FOLDERS:
            if folder in file:
                return _package_in(file.rpartition(folder)[2])
        if file.startswith(_NOT_THE_USERS):
            return None
        folder = path = os.path.abspath(file)
        while folder:
            folder = folder.rpartition("/")[0]
            if folder not in self._listed_files:
                self._listed_files[folder] = {x for own in _distributions_in(folder) for x in own}
            within = path[len(folder) + 1 :]
            if within in self._listed_files[folder]:
                return _package_in(within)
        return None


def packages_with_script(script: str) -> set[str]:
    """Those of the distribution that installed it as a command."""
    folder, name = os.path.split(os.path.abspath(script))
    if os.path.basename(folder) != "bin":
        return set()
    for files in (own for place in sys.path for own in _distributions_in(place)):
        if any(file.endswith(f"../bin/{name}") for file in files):
            return {_package_in(file) for file in files if file.endswith((".py", ".so"))} - {""}
    return set()


def _package_in(relative_path: str) -> str:
    return relative_path.partition("/")[0].partition(".")[0]


def _distributions_in(folder: str) -> Iterator[list[str]]:
    """Each as the files that it installed."""
    try:
        names = [name for name in os.listdir(f"{folder}/") if name.endswith(".dist-info")]
    except OSError:
        return
    for name in names:
        try:
            with open(f"{folder}/{name}/RECORD", encoding="utf-8", errors="replace") as record:
                yield [line.rsplit(",", 2)[0].strip('"') for line in record]
        except OSError:
            continue
