"""objblas import"""

import argparse
from functools import partial

from ..base.garbage import without_garbage_collection
from ..importers.formats import FORMATS
from ..importers.importing import import_rows
from ..model.dtypes import STORED_BYTES, dtype_name
from ..report.text.launches import launches_text
from .console import Parser, show, tell
from .model import find_preset
from .options import (
    APPEND_ROWS,
    add_outputs,
    add_roof_options,
    arguments,
    count,
    option,
    real,
    roof_overrides,
)
from .outputs import RowWriter, check_outputs

_PASSED_ON = "flops bytes dtype launch kernel sum threads sve_bits"


def configure(parser: Parser) -> None:
    parser.introduce("FILE...", "ncu.csv --sum --preset h100 --plot roofline.png")
    parser.add_argument(
        "file", nargs="+", metavar="FILE", help=", or ".join(x.description for x in FORMATS)
    )
    add = parser.add_argument_group("choosing rows").add_argument
    add("--kernel", metavar="PATTERN", help="take only the kernels whose names hold this")
    add("--launch", nargs="+", type=int, metavar="ID", help="take only these launches")
    add("--sum", action="store_true", help="add up each kernel's launches, the hottest first")
    add_roof_options(parser, l2=True)
    add = parser.add_argument_group("what the file does not say").add_argument
    flops = "for the launches without a count: one each, or one for all those on tensor cores"
    add("--flops", nargs="+", type=real("flops"), metavar="X", help=flops)
    add(
        "--bytes",
        nargs="+",
        type=real("bytes"),
        metavar="X",
        help="DRAM's bytes, for each row without them",
    )
    add(
        "--dtype",
        type=option(partial(dtype_name, known=STORED_BYTES)),
        help="for the rows without one",
    )
    add("--threads", type=count, metavar="N", help="how many ran; it picks among measured roofs")
    add("--sve-bits", type=count, metavar="N", help="the width of an Arm CPU's SVE vectors")
    add_outputs(parser, "the roofline", APPEND_ROWS)


@without_garbage_collection()
def run(options: argparse.Namespace) -> int:
    check_outputs(options, options.file)
    rows = import_rows(
        options.file,
        preset=options.preset and partial(find_preset, options.preset),
        **arguments(options, *_PASSED_ON.split()),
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
