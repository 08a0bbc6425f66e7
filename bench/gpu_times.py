"""Fits the presets to measured GPU times: python bench/gpu_times.py FOLDER [--write]

FOLDER has gemm.csv, prefill.csv, decode.csv and collectives.csv; docs/model.md gives their columns.
It prints the errors on shapes that were not fitted, and those of borrowing another's numbers.
With --write, it puts the numbers into the presets' files.
"""

import json
import re
import statistics
import sys
from dataclasses import asdict, replace
from pathlib import Path

from objblas.experiments.calibrating import calibrate, errors_of
from objblas.importers.kernel_times import read_kernel_times
from objblas.model.presets import load_preset

PRESETS = Path(__file__).parents[1] / "python/objblas/model/preset_files"
LIBRARIES = {
    "a100-80": "TensorRT-LLM 1.0",
    **dict.fromkeys(("h100", "h200", "b200", "l40s"), "TensorRT-LLM 1.3"),
    "b60": "vLLM 0.20",
}
KINDS = ("gemm", "fp8", "prefill", "decode")


def times_of(folder, name):
    times = read_kernel_times(map(str, sorted(Path(folder).glob("*.csv"))), name)
    for kind in ("all_reduce", "all_to_all") if name == "l40s" else ():
        times[kind] = times[kind][times[kind][:, 1] == 2]  # on more, its node ran at 1 to 6 GB/s
    return times


def write(preset):
    path = PRESETS / f"{preset.name}.json"
    text = re.sub(r'  "(link|calibration)": \{.*?\},\n', "", path.read_text(), flags=re.DOTALL)
    numbers = {name: value for name, value in asdict(preset.calibration).items() if value}
    calibration = json.dumps(numbers, indent=2).replace("\n", "\n  ")
    added = f'  "link": {json.dumps(asdict(preset.link))},\n  "calibration": {calibration},\n'
    path.write_text(text.replace('  "sources"', f'{added}  "sources"'))


def line(name, errors, kinds):
    cells = (f"{errors[x].error:.1%}" if x in errors else "-" for x in kinds)
    return f"| {name} | {' | '.join(cells)} |"


def main(folder, *options):
    times, fits = {name: times_of(folder, name) for name in LIBRARIES}, {}
    print("| device | GEMM, bf16 | GEMM, fp8 | prefill | decoding | collectives |")
    print("|---|---|---|---|---|---|")
    for name, library in LIBRARIES.items():
        source = f"It is fitted to {library}'s kernels, as measured by NVIDIA's aiconfigurator."
        fits[name] = calibrate(load_preset(name), times[name], source)
        print(line(name, fits[name].held_out, (*KINDS, "collectives")), flush=True)
        if "--write" in options:
            write(fits[name].preset)
    for title, field in (("mean", "error"), ("in the range", "in_range")):
        own = (
            [getattr(x.held_out[kind], field) for x in fits.values() if kind in x.held_out]
            for kind in KINDS
        )
        print(f"| {title} | {' | '.join(f'{statistics.mean(x):.1%}' for x in own)} | |")

    print("\n| left out, and its kin | GEMM, bf16 | GEMM, fp8 | prefill | decoding |")
    print("|---|---|---|---|---|")
    pairs = ("h100 h200", "h200 h100", "b200 h200", "a100-80 l40s", "l40s a100-80", "b60 l40s")
    for name, kin in map(str.split, pairs):
        borrowed = replace(load_preset(name), calibration=fits[kin].preset.calibration)
        print(line(f"{name} from {kin}", errors_of(borrowed, times[name]), KINDS))


if __name__ == "__main__":
    main(*sys.argv[1:])
