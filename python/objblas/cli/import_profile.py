"""objblas import"""

import argparse
from functools import partial

from ..importers.formats import FORMATS
from ..importers.importing import import_rows
from ..model.dtypes import dtype_name
from ..report.text.launches import launches_text
from ..results.files.loading import without_collection
from .console import add_json, add_plot, count, option, real, show, tell
from .model import add_roof_options, find_preset, roof_overrides
from .outputs import RowWriter, add_output, check_outputs

_PASSED_ON = "flops bytes dtype launch kernel sum threads sve_bits"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "file", nargs="+", metavar="FILE", help=", or ".join(known.description for known in FORMATS)
    )
    add(
        "--flops",
        nargs="+",
        type=real("flops"),
        metavar="X",
        help="for the launches that lack a count: one for all those on tensor cores, or one each",
    )
    add(
        "--bytes",
        nargs="+",
        type=real("bytes"),
        metavar="X",
        help="DRAM traffic, for each row without",
    )
    add("--dtype", type=option(dtype_name), help="for the rows that lack one")
    add("--launch", nargs="+", type=int, metavar="ID", help="take only these launches")
    add("--kernel", metavar="PATTERN", help="take only the kernels whose names hold this")
    add("--sum", action="store_true", help="add up each kernel's launches, the hottest first")
    add("--threads", type=count, metavar="N", help="that ran; picks their roofs from measured ones")
    add("--sve-bits", type=count, metavar="N", help="the width of an Arm CPU's SVE vectors")
    add_roof_options(parser)
    add_output(parser, "append rows to this CSV or JSON file")
    add_plot(parser, "the roofline")
    add_json(parser)


@without_collection()
def run(options: argparse.Namespace) -> int:
    check_outputs(options, options.file)
    rows = import_rows(
        options.file,
        preset=options.preset and partial(find_preset, options.preset),
        **{name: getattr(options, name) for name in _PASSED_ON.split()},
        **roof_overrides(options),
    )
    if not (options.json or rows[0].roof_source):
        tell("Give --preset to see which roof binds.")
    writer = RowWriter(options)
    writer.add(rows)
    if not options.json:
        show(launches_text(rows))
    status = writer.close()
    writer.plot()
    return status
