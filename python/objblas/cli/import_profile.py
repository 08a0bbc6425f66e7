"""objblas import"""

import argparse
import hashlib
from dataclasses import replace
from functools import cache

from ..model import Roofs
from ..model.names import dtype_name
from ..report.rows_text import launches_text
from ..results.nsight import METRICS
from ..results.profiles import Profile, read_profile
from ..results.row import Row, with_rates, with_roofs
from ..results.saving import rows_document
from .console import add_json, add_plot, option, print_json, real, tell, warn
from .model import add_roof_options, find_preset, roofs_from
from .outputs import RowWriter, add_output, check_outputs


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", help="from `ncu --csv`, or a table of name, flops, bytes, seconds")
    add(
        "--flops",
        nargs="+",
        type=real("flops"),
        metavar="X",
        help="for the launches that lack a count: one for all of them, or one each",
    )
    add("--dtype", type=option(dtype_name), help="for the rows that lack one")
    add("--launch", nargs="+", type=int, metavar="ID", help="take only these launches")
    add_roof_options(parser)
    add_output(parser, "append rows to this CSV or JSON file")
    add_plot(parser, "the roofline")
    add_json(parser)


def run(options: argparse.Namespace) -> None:
    check_outputs(options, [options.file])
    profile = read_profile(options.file)
    rows = _completed(profile, options)
    # The same profile imported twice is still one run.
    figures = repr([(row.kernel, row.seconds, row.bytes) for row in profile.rows])
    run_id = "p" + hashlib.sha256(figures.encode(errors="replace")).hexdigest()[:11]
    rows = [with_rates(replace(row, run_id=run_id)) for row in rows]
    if options.preset or options.peak_tflops or options.bw_mem_gbs:
        rows = _scored(rows, profile, options)
    elif not options.json:
        tell("Give --preset to see which roof binds.")

    writer = RowWriter(options)
    writer.add(rows)
    if options.json:
        print_json(rows_document(rows))
    else:
        print(launches_text(rows))
    for note in profile.notes:
        warn(note)
    if profile.missing_metrics:
        tell(f"Collect them with:  ncu --csv --metrics {','.join(METRICS)} ./your-program")
    writer.close()
    if options.plot:
        from ..report.roofline import plot

        plot(rows, options.plot)


def _completed(profile: Profile, options: argparse.Namespace) -> list[Row]:
    """The rows asked for, with the flops and the dtype that the user supplied."""
    unknown = set(options.launch or ()) - {row.launch for row in profile.rows}
    if unknown:
        raise ValueError(f"{options.file} has no launch {min(unknown)}")
    rows = [row for row in profile.rows if not options.launch or row.launch in options.launch]
    lacking, given = [row for row in rows if row.flops is None], options.flops or []
    if given and not lacking:
        raise ValueError("--flops is for launches without a count, and every launch here has one")
    if len(given) not in (0, 1, len(lacking)):
        raise ValueError(
            f"--flops has {len(given)} values, but {len(lacking)} launches lack a count"
        )
    if len(given) == 1 and len({row.kernel for row in lacking}) > 1:
        profile.notes.append(
            "one --flops value went to different kernels; give one each, or --launch"
        )
    tensor = [str(row.launch) for row in lacking if row.launch in profile.on_tensor_cores]
    if tensor and not given:
        profile.notes.append(
            f"launch {', '.join(tensor[:10])} ran on tensor cores, which the scalar counters do not"
            " see; give the count with --flops, and the type with --dtype"
        )
    elif lacking and not given:
        profile.notes.append(f"{len(lacking)} rows have no flop count; give it with --flops")
    counts = iter(given * len(lacking) if len(given) == 1 else given)
    return [
        replace(
            row,
            flops=next(counts, None) if row.flops is None else row.flops,
            dtype=row.dtype or options.dtype,
        )
        for row in rows
    ]


def _scored(rows: list[Row], profile: Profile, options: argparse.Namespace) -> list[Row]:
    preset = find_preset(options.preset)

    @cache
    def roofs(dtype: str, scalar: bool) -> Roofs:
        # Scalar counters count the vector units' work, so that is the peak it could have reached.
        vector = scalar and preset and "vector" in preset.peak_tflops.get(dtype, {})
        unit = options.unit or ("vector" if vector else None)
        return roofs_from(argparse.Namespace(**{**vars(options), "unit": unit}), preset, dtype)

    scored, assumed = [], set()
    for row in rows:
        tensor = row.launch in profile.on_tensor_cores
        if row.flops:
            dtype = row.dtype or ("fp16" if tensor else "fp64")
            if not (row.dtype or options.peak_tflops):
                assumed.add(dtype)
            found = roofs(dtype, row.launch is not None and not tensor)
            rates = (found.bandwidth_gbs.get(level) for level in ("memory", "LLC", "L1"))
            row = with_roofs(row, found.name, 1e3 * found.peak_tflops, *rates)
        scored.append(row)
    if assumed:
        profile.notes.append(
            f"rows without a dtype are scored as {', '.join(assumed)}; see --dtype"
        )
    if any((row.percent_of_roofline or 0) > 100 for row in scored):
        profile.notes.append(
            "a row is above its roofline; check the preset, the dtype and the counts"
        )
    return scored
