"""objblas model. The skill carries this file, so it needs the standard library alone."""

from __future__ import annotations

import argparse
from importlib import import_module
from typing import Any

from .. import model
from ..base.notices import warn
from ..model.llm.study import study
from ..model.presets import Preset, load_preset
from ..report.text.analysis import analysis_text
from ..report.text.llm import llm_text
from .console import Parser, add_json, add_plot, count, print_json, real, run_command, show

_KNOWN = ("block", "group", "tile", "subgroups", "time_ms", "bytes_mem", "bytes_llc", "bytes_l1")
_OVERRIDES = ("peak_tflops", "frequency_mhz", "bw_mem_gbs", "bw_llc_gbs", "bw_l1_gbs", "unit")
_SHAPE: dict[str, Any] = {"nargs": 3, "type": count, "metavar": ("M", "N", "K")}


def configure(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", metavar="KIND", required=True)
    gemm = kinds.add_parser("gemm", help="a whole GEMM")
    for size, meaning in zip("mnk", ("rows of C", "columns of C", "length of each sum")):
        gemm.add_argument(f"--{size}", type=count, required=True, help=meaning)
    gemm.add_argument("--batch", type=count, default=1, help="independent products")
    gemm.add_argument("--accumulate", action="store_true", help="C is read as well as written")

    attention = kinds.add_parser("attn", help="attention's forward pass")
    for size, meaning in zip("bhsd", ("batch", "query heads", "queries", "head size")):
        attention.add_argument(f"--{size}", type=count, required=True, help=meaning)
    attention.add_argument("--s-kv", type=count, help="keys (default --s); decoding is --s 1")
    attention.add_argument("--h-kv", type=count, help="key and value heads (default --h)")
    attention.add_argument("--causal", action="store_true", help="a query sees no later key")
    attention.add_argument("--unfused", action="store_true", help="scores go through memory")

    tile = kinds.add_parser("tile", help="can L1 feed this subgroup's tile?")
    _add_tile(tile, required=True)
    block = kinds.add_parser("block", help="can the last-level cache (LLC) feed this block?")
    block.add_argument("--block", required=True, help="the block's tile", **_SHAPE)
    block.add_argument("--resident", metavar="a|b", help="an operand loaded in the first step only")
    block.add_argument("--attn", action="store_true", help="M queries, N keys a step, head size K")

    _add_language_model(kinds.add_parser("llm", help="a language model's prefill and decoding"))
    for operator in (gemm, attention):
        _add_kernel_facts(operator)
    for kind in (gemm, attention, tile, block):
        kind.add_argument("--dtype", default="bf16", help="of the inputs (default bf16)")
        add_roof_options(kind)
        add_plot(kind, "the roofline")
        add_json(kind)


def _add_language_model(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("config", help="a Hugging Face config.json, or the folder that holds it")
    add("--batch", nargs="+", type=count, default=[1], metavar="N", help="sequences (default 1)")
    add("--prompt", type=count, default=2048, metavar="N", help="its tokens (default 2048)")
    add(
        "--context", type=count, metavar="N", help="tokens cached while decoding (default --prompt)"
    )
    add(
        "--tp", type=count, default=1, metavar="N", help="devices that share each layer (default 1)"
    )
    add("--dtype", default="bf16", help="of the activations and the arithmetic (default bf16)")
    add("--weight-dtype", help="also int4 or fp4 (default --dtype)")
    add("--kv-dtype", help="of the KV cache (default --dtype)")
    add_roof_options(parser, several=True)
    add_plot(parser, "decoding against the batch")
    add_json(parser)


def add_roof_options(parser: argparse.ArgumentParser, several: bool = False) -> None:
    add = parser.add_argument_group("roofs").add_argument
    meaning = "a name from `objblas presets`, a file of roofs, or host"
    add("--preset", nargs="+" if several else None, help=meaning)
    add("--peak-tflops", type=real("TFLOPS"), metavar="X", help="the compute roof")
    add("--frequency-mhz", type=real("MHz"), metavar="X", help="scales the peak and the caches")
    for short, level in (("mem", "DRAM"), ("llc", "LLC"), ("l1", "L1")):
        add(f"--bw-{short}-gbs", type=real("GB/s"), metavar="X", help=f"the {level} roof")
    add("--unit", metavar="matrix|vector", help="which peak (default: matrix, if there is one)")


def roof_overrides(options: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in _OVERRIDES}


def find_preset(name: str | None, threads: int | None = None) -> Preset | None:
    if name is not None and name.strip().lower() == "host" and _in_package():
        found: Preset = import_module(".machine", __package__).measured_preset(threads)
        return found
    return None if name is None else load_preset(name, threads)


def run(options: argparse.Namespace) -> None:
    if options.plot:
        if not _in_package():
            raise ValueError("--plot needs objblas itself: run `objblas model` instead")
        import_module(".outputs", __package__).check_outputs(options)
    if options.kind == "llm":
        _run_language_model(options)
        return
    analysis = _analyse(options, _roofs(options.preset, options))
    if options.json:
        print_json(analysis.as_dict())
    else:
        show(analysis_text(analysis))
    for warning in analysis.warnings:
        warn(warning)
    if options.plot:
        import_module("..report.charts.analysis", __package__).plot_analysis(analysis, options.plot)


def _roofs(preset: str | None, options: argparse.Namespace) -> model.Roofs:
    return model.roofs(find_preset(preset), options.dtype, **roof_overrides(options))


def _run_language_model(options: argparse.Namespace) -> None:
    devices = [_roofs(name, options) for name in dict.fromkeys(options.preset or [None])]
    names = ("batch", "prompt", "context", "tp", "weight_dtype", "kv_dtype")
    found = study(options.config, devices, **{name: getattr(options, name) for name in names})
    if options.json:
        print_json(found.as_dict())
    else:
        show(llm_text(found.as_dict()))
    if options.plot:
        import_module("..report.charts.llm", __package__).plot_study(found, options.plot)


def standalone(words: list[str]) -> int:
    """The skill's roofline.py."""
    parser = Parser(
        prog="roofline.py", description="What binds a GEMM, attention or a whole model."
    )
    configure(parser)
    parser.set_defaults(run=run)
    return run_command(parser, words or ["--help"])


def _in_package() -> bool:
    return __package__ == "objblas.cli"


def _add_tile(parser: argparse.ArgumentParser, required: bool) -> None:
    parser.add_argument("--tile", required=required, help="the tiledMMA shape", **_SHAPE)
    parser.add_argument(
        "--subgroups",
        required=required,
        nargs=2,
        type=count,
        metavar=("SM", "SN"),
        help="subgroups (warps) along M and N",
    )


def _add_kernel_facts(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out-dtype", help="of the output (default --dtype)")
    parser.add_argument("--block", help="the block's tile", **_SHAPE)
    parser.add_argument(
        "--group", nargs=2, type=count, metavar=("GM", "GN"), help="blocks that share operands"
    )
    _add_tile(parser, required=False)
    add = parser.add_argument_group("from a profiler").add_argument
    add("--time-ms", type=real("ms"), metavar="X", help="the kernel's time")
    for short, level in (("mem", "DRAM"), ("llc", "LLC"), ("l1", "L1")):
        add(f"--bytes-{short}", type=real("bytes"), metavar="X", help=f"bytes moved at {level}")


def _analyse(options: argparse.Namespace, roofs: model.Roofs) -> model.Analysis:
    def taken(*names: str) -> dict[str, Any]:
        return {name: getattr(options, name) for name in (*names, "out_dtype", *_KNOWN)}

    if options.kind == "tile":
        return model.tile(options.tile, options.subgroups, roofs)
    if options.kind == "block":
        return model.block(options.block, roofs, resident=options.resident, attention=options.attn)
    if options.kind == "gemm":
        return model.gemm(roofs=roofs, **taken(*"mnk", "batch", "accumulate"))
    return model.attention(roofs=roofs, **taken(*"bhsd", "s_kv", "h_kv", "causal", "unfused"))
