"""objblas presets"""

import argparse
from dataclasses import asdict

from ..base.documents import VERSIONS
from ..base.text import facts, paragraph, table
from ..model.presets import UNITS, Preset, load_preset, shipped_documents
from .console import add_json, print_json
from .model import find_preset


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="show this preset, JSON file, or host")
    add_json(parser)


def run(options: argparse.Namespace) -> None:
    one, shipped = find_preset(options.name), map(load_preset, shipped_documents())
    if options.json:
        body = asdict(one) if one else {"presets": [asdict(preset) for preset in shipped]}
        print_json({"format_version": VERSIONS["preset"], **body})
    elif one:
        print(_shown(one))
    else:
        rows = [
            (preset.name, preset.description, _peak(preset, "fp16"), _rate(preset, "memory"))
            for preset in shipped
        ]
        print(table(("Preset", "Device", "fp16 TFLOP/s", "DRAM GB/s"), rows))
        print("\n`objblas presets NAME` shows one, with its sources. `host` is this machine.")


def _peak(preset: Preset, dtype: str, unit: str = "matrix") -> str:
    peak = preset.peak_tflops.get(dtype, {}).get(unit)
    return f"{peak:.5g}" if peak else "-"


def _rate(preset: Preset, level: str) -> str:
    rate = preset.bandwidth_gbs.get(level)
    return f"{rate:.6g}" if rate else "unknown"


def _shown(preset: Preset) -> str:
    levels = {"DRAM GB/s": "memory", "LLC GB/s": "llc", "L1 GB/s": "l1"}
    pairs = [(name, _rate(preset, level)) for name, level in levels.items()]
    pairs += [(f"{unit.title()} clock", f"{mhz:g} MHz") for unit, mhz in preset.clock_mhz.items()]
    pairs.append(("Memory", f"{preset.memory_gib:g} GiB" if preset.memory_gib else "unknown"))
    if units := preset.units:
        each = f"{units.registers_kib} KiB of registers and {units.shared_kib} KiB of shared memory"
        pairs.append(("Units", f"{units.count}, each with {each}"))
    if preset.mma_atom:
        pairs.append(("MMA atom", " x ".join(map(str, preset.mma_atom))))
    peaks = [
        (dtype, *(_peak(preset, dtype, unit) for unit in UNITS)) for dtype in preset.peak_tflops
    ]
    return "\n\n".join(
        [
            paragraph(f"{preset.name}: {preset.description}") + "\n" + facts(pairs),
            table(("Dense TFLOP/s", *map(str.title, UNITS)), peaks),
            "\n".join(["Sources", *(paragraph(source, "  - ") for source in preset.sources)]),
        ]
    )
