"""The scripts that fetch gfortran and Valgrind, for a user who has conda but no root."""

import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[1] / "scripts"

# Like the real one, it refuses a prefix that holds other files.
MICROMAMBA = """#!/bin/sh
while [ "$1" != --prefix ]; do shift; done
prefix=$2
[ -z "$(ls -A "$prefix" 2>/dev/null)" ] || exit 1
while [ "$1" != conda-forge ]; do shift; done
shift
mkdir -p "$prefix/bin"
for package; do
    echo '#!/bin/sh' > "$prefix/bin/$package"
    chmod +x "$prefix/bin/$package"
done
"""


@pytest.fixture
def script(tmp_path):
    tools = tmp_path / "tools"
    tools.mkdir()
    for name in ("awk", "cat", "chmod", "cut", "id", "ln", "ls", "mkdir", "rm"):
        (tools / name).symlink_to(shutil.which(name))
    (tools / "micromamba").write_text(MICROMAMBA)
    (tools / "micromamba").chmod(0o755)
    (tmp_path / ".venv/bin").mkdir(parents=True)

    def run(name):
        command = ["/bin/sh", SCRIPTS / name]
        return subprocess.run(command, env={"PATH": str(tools)}, capture_output=True, text=True)

    return run


def assert_both_are_installed(script):
    compiler = Path.cwd() / ".toolchain/compilers/bin/gfortran"
    assert f"FC='{compiler}'" in script("find-compilers").stdout
    assert compiler.exists()
    assert Path(".venv/bin/valgrind").exists()


@pytest.mark.parametrize("order", [1, -1])
def test_they_install_in_either_order(script, order):
    for name in ["find-valgrind", "find-compilers"][::order]:
        done = script(name)
        assert done.returncode == 0, done.stderr
    assert_both_are_installed(script)


def test_an_install_that_was_cut_short_is_made_again(script):
    for name in ("compilers", "valgrind"):
        Path(".toolchain", name, "lib").mkdir(parents=True)
    script("find-valgrind")
    assert_both_are_installed(script)


def test_without_an_installer_the_command_to_run_is_named(script):
    Path("tools/micromamba").unlink()
    done = script("find-compilers")
    assert done.returncode == 1
    assert "sudo apt-get install gfortran" in done.stderr
