"""objblas presets"""

import argparse
import json
from pathlib import Path

from ..base.documents import VERSIONS
from ..model.presets import Preset, document_of, load_preset, shipped_documents
from ..report.text.presets import fit_text, preset_text, presets_text
from .console import Parser, print_json
from .model import find_preset
from .options import PRESET_HELP, add_outputs


def configure(parser: Parser) -> None:
    parser.introduce("[NAME]", "h100")
    parser.add_argument(
        "name", nargs="?", metavar="NAME", help=f"show only this one: {PRESET_HELP}"
    )
    meaning = "fit its expected times to these tables of measured ones"
    parser.add_argument("--fit", nargs="+", metavar="FILE", help=meaning)
    add_outputs(parser, save="write the fitted preset to this file")


def run(options: argparse.Namespace) -> None:
    if bool(options.fit) != bool(options.output) or (options.fit and not options.name):
        raise ValueError("to fit a device: objblas presets NAME --fit times.csv --output mine.json")
    one, shipped = find_preset(options.name), map(load_preset, shipped_documents())
    if one and options.fit:
        _fit(one, options)
    elif options.json:
        body = document_of(one) if one else {"presets": list(map(document_of, shipped))}
        print_json({"format_version": VERSIONS["preset"], **body})
    else:
        print(preset_text(one) if one else presets_text(shipped))


def _fit(preset: Preset, options: argparse.Namespace) -> None:
    from ..experiments.calibrating import calibrate
    from ..importers.kernel_times import read_kernel_times
    from .outputs import check_outputs, write_document

    check_outputs(options, options.fit, rows=False)
    source = f"It is fitted to the times in {', '.join(Path(x).name for x in options.fit)}."
    fitted, held_out = calibrate(preset, read_kernel_times(options.fit, preset.name), source)
    document = {"format_version": VERSIONS["preset"], **document_of(fitted)}
    write_document(options.output, json.dumps(document, indent=1) + "\n", options.overwrite)
    if options.json:
        print_json(document | {"held_out": {kind: x._asdict() for kind, x in held_out.items()}})
    else:
        print(fit_text(held_out))
