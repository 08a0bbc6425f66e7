"""`python -m objblas.perf` is `objblas perf`."""

import sys

from .cli.main import main

if __name__ == "__main__":
    sys.exit(main(["perf", *sys.argv[1:]]))
