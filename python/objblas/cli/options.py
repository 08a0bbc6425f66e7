"""The flags that several commands share, so that one idea has one spelling in all of them."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..base.quantities import parse_count, parse_range, parse_real, parse_sizes
from ..base.text import joined
from ..model.hardware import BANDWIDTH_ARGUMENTS
from ..model.levels import GPU_LEVELS, Level

Value = TypeVar("Value")
Group = argparse._ActionsContainer  # a parser, or a group of its options

PRESET_HELP = "a device from `objblas presets`, a file of roofs, or host for this machine"
PEAK_HELP = "the compute roof; 989T means 989 TFLOPS"
APPEND_ROWS = "append the rows to this CSV or JSON file"
# The library's arguments whose flags have other names.
FLAGS_OF_ARGUMENTS = {
    "peak_tflops": "--peak",
    "bw_mem_gbs": "--bandwidth",
    "bytes_mem": "--bytes",
    **{f"bw_{level}_gbs": f"--bandwidth-{level}" for level in ("l1", "l2", "llc")},
}


def option(parse: Callable[[str], Value]) -> Callable[[str], Value]:
    """Let a parser's own reason through argparse."""

    def convert(text: str) -> Value:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


count = option(parse_count)


@option
def count_or_range(text: str) -> int | str:
    """A range is checked here, and expanded by the library."""
    first, *more = parse_range(text)
    return text if more else first


def real(unit: str = "") -> Callable[[str], float]:
    return option(lambda text: parse_real(text, unit))


def add_outputs(
    parser: argparse.ArgumentParser,
    plot: str = "",
    save: str = "",
    default: str | None = None,
    page: str = "",
) -> Group:
    """Each argument says what its flag writes, and an empty one leaves the flag out."""
    group = parser.add_argument_group("output")
    if save:
        meaning = joined(" ", save, default and f"(default {default})")
        group.add_argument("--output", metavar="FILE", type=Path, default=default, help=meaning)
    if page:
        group.add_argument(
            "--page", metavar="FILE", type=Path, help=f"write {page} as one HTML page"
        )
    if save or page:
        group.add_argument("--overwrite", action="store_true", help="replace that file")
    if plot:
        group.add_argument("--plot", metavar="FILE", help=f"draw {plot} as PNG, SVG or PDF")
    group.add_argument("--json", action="store_true", help="print one JSON object instead of text")
    return group


def add_stacks(group: Group) -> None:
    meaning = "write a profile's call stacks, folded, for speedscope and flame graphs"
    group.add_argument("--stacks", metavar="FILE", type=Path, help=meaning)


def add_gate(parser: argparse.ArgumentParser, slower: str, missing: str) -> None:
    """Each argument says when its flag makes the command fail."""
    parser.add_argument(
        "--fail-slower",
        type=lambda text: 0.0 if text.strip() == "0" else real("%")(text),
        metavar="PERCENT",
        help=f"exit 1 if {slower}",
    )
    parser.add_argument("--fail-missing", action="store_true", help=f"exit 1 if {missing}")


def add_roof_options(
    parser: argparse.ArgumentParser, several: bool = False, l2: bool = False
) -> None:
    """Those that `model.roofs` takes. `several` allows more than one preset."""
    add = parser.add_argument_group("roofs").add_argument
    add("--preset", nargs="+" if several else None, metavar="NAME", help=PRESET_HELP)
    in_tflops = option(lambda text: parse_real(text, "GFLOPS") / 1e3)
    add("--peak", dest="peak_tflops", type=in_tflops, metavar="GFLOPS", help=PEAK_HELP)
    add("--peak-tflops", type=real("TFLOPS"), metavar="TFLOPS", help="the same, in TFLOPS")
    for level in reversed(Level if l2 else GPU_LEVELS):
        argument = BANDWIDTH_ARGUMENTS[level].strip("`")
        flags = [FLAGS_OF_ARGUMENTS[argument]]
        if level in GPU_LEVELS:
            flags.append("--" + argument.replace("_", "-"))
        add(*flags, dest=argument, type=real("GB/s"), metavar="GB/s", help=f"the {level.name} roof")
    add(
        "--frequency-mhz",
        type=real("MHz"),
        metavar="MHZ",
        help="scale the peak and the caches to this clock",
    )
    add("--unit", metavar="matrix|vector", help="which peak (default: matrix, if there is one)")


def roof_overrides(options: argparse.Namespace) -> dict[str, Any]:
    names = (
        "peak_tflops",
        "frequency_mhz",
        "unit",
        *(x.strip("`") for x in BANDWIDTH_ARGUMENTS.values()),
    )
    return {name: vars(options).get(name) for name in names}


def add_product_size(group: Group, default: str = "") -> None:
    meaning = joined(" ", "of the product; one number serves for all three", default)
    sizes = option(lambda text: dict(zip("mnk", parse_sizes(text, "mnk"))))
    group.add_argument("--size", type=sizes, metavar="MxNxK", help=meaning)
    for name, words in zip("mnk", ("rows of C", "columns of C", "length of each sum")):
        group.add_argument(f"--{name}", type=count, help=f"in place of --size: the {words}")


def product_size(options: argparse.Namespace) -> dict[str, int]:
    """Those of m, n and k that were given."""
    named = {name: size for name, size in arguments(options, *"mnk").items() if size}
    if named and options.size:
        raise ValueError(f"give --size or --{next(iter(named))}, not both")
    return options.size or named


def add_shape(group: Group, flag: str, names: Sequence[str], **settings: Any) -> None:
    """As 128x64x32."""
    sizes = option(lambda text: parse_sizes(text, names))
    group.add_argument(flag, type=sizes, metavar="x".join(names), **settings)


def arguments(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    """A flag has the name of the argument that it sets."""
    return {name: getattr(options, name) for name in names}
