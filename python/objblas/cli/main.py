"""Picks the command, and imports only that one."""

import sys
from collections.abc import Sequence
from importlib import import_module

from .console import Parser, run_command

COMMANDS = {
    "profile": "find your program's hot loops, and what is in their way",
    "tune": "try settings and compiler flags on your program, and keep what helps",
    "perf": "time a kernel's variants against the roofline",
    "machine": "measure this machine's roofs",
    "schedules": "compare OpenMP schedules",
    "model": "calculate what limits a GEMM, attention or a language model on a GPU",
    "presets": "list or show the devices that the model knows",
    "skill": "write the roofline-gemm-attn skill for an editor",
    "tcec": "compare the accuracy and top speed of tensor-core methods",
    "import": "put another profiler's counters on the roofline",
    "report": "show saved results or roofs as charts, or as an HTML page",
    "compare": "show what got faster or slower",
    "trend": "find the nodes that slowed or went missing over many nights",
}
_RUN_PROGRAMS = ("profile", "schedules", "tune")
_MODULES = {"import": "import_profile"}


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    parser = Parser(
        prog="objblas", description="How close is a kernel to what the hardware allows?"
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(
        title="commands", metavar="COMMAND", required=words != ["--version"]
    )
    parser.set_defaults(run=lambda _: print("objblas", import_module("objblas").__version__))
    for name, summary in COMMANDS.items():
        sentence = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(name, help=summary, description=sentence)
        if words[:1] == [name]:
            module = import_module(f".{_MODULES.get(name, name)}", __package__)
            module.configure(command)
            command.set_defaults(run=module.run, bare=len(words) == 1)
            if name in _RUN_PROGRAMS and "--" in words:  # argparse would drop a later --
                command.set_defaults(after_dashes=words[words.index("--") :])
                words = words[: words.index("--")]
    return run_command(parser, words or ["--help"])
