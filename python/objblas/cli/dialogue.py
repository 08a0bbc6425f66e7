"""The four questions that `perf` asks when it is given no options."""

import argparse
import sys
from collections.abc import Callable
from functools import cache
from typing import TypeVar

from ..base.documents import as_text
from ..base.quantities import parse_count, parse_real
from .console import tell

Answer = TypeVar("Answer")
_answers = cache(as_text)  # not before the first question, since it waits for input


def ask_for_options(options: argparse.Namespace) -> None:
    from ..kernels.axpy import KERNEL
    from ..kernels.description import KernelInput
    from ..measure.problems import require_room

    def parse_size(text: str) -> list[str]:
        require_room(KERNEL, KernelInput(KERNEL.shapes_from(text)[-1]), "fp64")
        return [text]

    usual = f"n = {KERNEL.sizes[0]} and {KERNEL.reps} repetitions"
    print(f"An empty answer measures that roof, or takes {usual}.")
    options.bandwidth = _ask("Enter memory bandwidth in GB/s:", lambda t: parse_real(t, "GB/s"))
    options.peak = _ask("Enter peak performance in GFLOPS:", lambda t: parse_real(t, "GFLOPS"))
    options.size = _ask("Enter problem size (n):", parse_size)
    options.reps = _ask("Enter number of repetitions:", parse_count)
    print()


def _ask(question: str, parse: Callable[[str], Answer]) -> Answer | None:
    at_terminal = sys.stdin.isatty()
    while True:
        print(question, end=" ", flush=True)
        line = _answers(sys.stdin.buffer).readline(4096)
        text = line.strip()
        if not at_terminal or not line:
            print(flush=True)
        if not line:
            raise ValueError(f"the input ended before an answer to {question!r}")
        try:
            return parse(text) if text else None
        except ValueError as error:
            reason = f"{question.removeprefix('Enter ')} {error}"
            if not at_terminal:
                raise ValueError(reason) from None
            tell(reason)
