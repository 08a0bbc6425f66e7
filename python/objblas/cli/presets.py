"""objblas presets"""

import argparse
from dataclasses import asdict
from typing import Any

from ..base.documents import VERSIONS
from ..model.presets import Preset, load_preset, shipped_documents
from ..report.text.presets import preset_text, presets_text
from .console import Parser, print_json
from .model import find_preset
from .options import PRESET_HELP, add_outputs


def configure(parser: Parser) -> None:
    parser.introduce("[NAME]", "h100")
    parser.add_argument(
        "name", nargs="?", metavar="NAME", help=f"show only this one: {PRESET_HELP}"
    )
    add_outputs(parser)


def run(options: argparse.Namespace) -> None:
    one, shipped = find_preset(options.name), map(load_preset, shipped_documents())
    if options.json:
        body = _entry(one) if one else {"presets": list(map(_entry, shipped))}
        print_json({"format_version": VERSIONS["preset"], **body})
    else:
        print(preset_text(one) if one else presets_text(shipped))


def _entry(preset: Preset) -> dict[str, Any]:
    return asdict(preset) | {
        "bandwidth_gbs": {x.lower(): n for x, n in preset.bandwidth_gbs.items()}
    }
