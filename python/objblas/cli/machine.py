"""objblas machine"""

import argparse
import json

from ..model.presets import Preset
from ..report.text.cluster import cluster_roofs_text
from ..report.text.machine import machine_text
from .console import add_json, add_plot, print_json, show
from .measuring import ProgressBar, add_team_options, arguments, measuring
from .outputs import add_output, check_outputs, write_document


def configure(parser: argparse.ArgumentParser) -> None:
    add_team_options(parser, "1 and all")
    add_output(parser, "save the roofs as JSON, for use as a --preset")
    add_plot(parser, "bandwidth against working set")
    add_json(parser)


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
            from ..report.charts.bandwidth import plot_bandwidth

            plot_bandwidth(curves, document, options.plot)


def measured_preset(threads: int | None) -> Preset:
    """The roofs behind `--preset host`."""
    from ..experiments.machine import host_preset

    with measuring():
        return host_preset(threads, ProgressBar())
