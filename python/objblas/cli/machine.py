"""objblas machine"""

import argparse
import json

from ..model.presets import Preset
from ..report.charts.bandwidth import bandwidth_panel
from ..report.charts.panels import save_panels
from ..report.text.cluster import cluster_roofs_text
from ..report.text.machine import machine_text
from .console import Parser, print_json, show
from .measuring import ProgressBar, add_mpi, add_refresh, add_threads, measuring
from .options import add_outputs, arguments
from .outputs import check_outputs, write_document


def configure(parser: Parser) -> None:
    parser.introduce("", "--output roofs.json --plot bandwidth.png")
    add_threads(parser, "1 and all")
    add_refresh(parser)
    add_mpi(parser)
    add_outputs(
        parser, "bandwidth against working set", "save the roofs as JSON, for use as a --preset"
    )


def run(options: argparse.Namespace) -> None:
    from ..experiments.machine import Curves, measure_roofs

    with measuring(options.mpi) as speaks:
        if options.mpi and options.plot:
            raise ValueError("--plot draws one machine; leave out --mpi")
        if speaks:
            check_outputs(options, rows=False)
        curves: Curves | None = {} if options.plot else None
        chosen = arguments(options, "threads", "refresh", "mpi")
        document = measure_roofs(**chosen, curves=curves, progress=ProgressBar())
        if document is None:
            return
        try:
            if options.output:
                text = json.dumps(document, indent=1) + "\n"
                write_document(options.output, text, options.overwrite)
        finally:
            if options.json:
                print_json(document)
            else:
                show(cluster_roofs_text(document) if options.mpi else machine_text(document))
        if curves:
            save_panels([bandwidth_panel(curves, document)], options.plot)


def measured_preset(threads: int | None) -> Preset:
    """The roofs behind `--preset host`."""
    from ..experiments.machine import host_preset

    with measuring():
        return host_preset(threads, ProgressBar())
