"""What protecting the files costs the timed run: python bench/files.py

Each program computes for about a second or more, and uses its files as its row says. Plain runs and
kept ones take turns, with no sampler in either.
"""

import os
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

from objblas.launch.reruns import Reruns
from objblas.launch.runner import Run, running

TURNS = 15
SMALL_FILES, LARGE_BYTES = 10_000, 2 * 10**9
SOURCE = f"""#include <stdio.h>
#include <string.h>
static char block[1000000];
static void use(const char *path, const char *mode, size_t size, int blocks) {{
    FILE *file = fopen(path, mode);
    while (blocks--)
        *mode == 'r' ? fread(block, 1, size, file) : fwrite(block, 1, size, file);
    fclose(file);
}}
int main(int count, char **words) {{
    int is_large = !strcmp(words[1], "large");
    volatile double x = 3;
    for (long n = 150000000; n--;) x = 7 / x + 1;
    for (int number = 0; number < (is_large ? 1 : {SMALL_FILES}); number++) {{
        char path[32];
        sprintf(path, "data/%d", number);
        int blocks = is_large ? {LARGE_BYTES} / sizeof block : 1;
        for (int step = 2; step < count; step++)
            use(path, words[step], is_large ? sizeof block : 1000, blocks);
    }}
}}"""
# The words for the program, and whether its files are there before it starts.
CASES = {
    "reads 10,000 files of 1 kB": ("small r", True),
    "makes 10,000 such files": ("small w", False),
    "replaces them": ("small w", True),
    "reads and then replaces them": ("small r w", True),
    "reads a file of 2 GB": ("large r", True),
    "makes such a file": ("large w", False),
    "replaces it": ("large w", True),
    "reads and then replaces it": ("large r w", True),
}


def prepare(size: str, exists: bool) -> None:
    if not (exists and Path(f"data/{size}").exists()):
        shutil.rmtree("data", ignore_errors=True)
        Path("data").mkdir()
        if exists:
            subprocess.run(["./program", size, "w"], check=True)
            Path(f"data/{size}").touch()
    os.sync()


def seconds_and_bytes(words: str, exists: bool, is_kept: bool) -> tuple[float, int]:
    prepare(words.split()[0], exists)
    with running() as runner:
        reruns = Reruns(runner.folder, in_place=not is_kept)
        files = reruns.first_run("./program")
        ending = runner.run(Run(["./program", *words.split()], files=files))
        reruns.check()
        return ending.seconds, sum(512 * x.lstat().st_blocks for x in runner.folder.rglob("*"))


def main() -> None:
    Path("program.c").write_text(SOURCE)
    subprocess.run(["gcc", "-O2", "-w", "program.c", "-o", "program"], check=True)
    print("| the program | plain | with its files noted | room taken |\n|---|---|---|---|")
    for name, case in CASES.items():
        runs = {False: [], True: []}
        for turn in range(TURNS):
            for is_kept in (False, True)[:: 1 if turn % 2 else -1]:
                runs[is_kept].append(seconds_and_bytes(*case, is_kept))
        plain, kept = (statistics.median(seconds for seconds, _ in own) for own in runs.values())
        room = runs[True][0][1] / 1e6
        print(f"| {name} | {plain:.2f} s | {kept / plain - 1:+.1%} | {room:,.1f} MB |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
