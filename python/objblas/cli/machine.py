"""objblas machine"""

import argparse
import json
from typing import Any

from ..report.cluster_text import cluster_roofs_text
from ..report.machine_text import machine_text
from .console import add_json, add_plot, print_json, tell, warn
from .measuring import Session, add_team_options, session
from .outputs import add_output, check_outputs, write_document


def configure(parser: argparse.ArgumentParser) -> None:
    add_team_options(parser, "1 and all")
    add_output(parser, "save the roofs as JSON, for use as a --preset")
    add_plot(parser, "bandwidth against working set")
    add_json(parser)


def run(options: argparse.Namespace) -> None:
    with session(options) as current:
        from ..kernels.request import thread_count

        if options.mpi and options.plot:
            raise ValueError("--plot draws one machine; leave out --mpi")
        if current.ranks.rank == 0:
            check_outputs(options)
        usual = [current.threads] if options.mpi else [1, current.threads]
        teams = sorted(set(map(thread_count, options.threads or usual)))
        machine, roofs = current.machine, {}
        for threads in teams:
            with current.step(f"Measuring roofs on {threads} thread{'s' * (threads > 1)}"):
                roofs.update(machine.every_roof([threads]))
            current.ranks.gather(None)
        documents = current.ranks.gather(machine.document(roofs))
        if not documents:
            return

        document = _joined(documents) if options.mpi else documents[0]
        if options.output:
            write_document(options.output, json.dumps(document, indent=1) + "\n", options.overwrite)
        if options.json:
            print_json(document)
        else:
            print(cluster_roofs_text(document) if options.mpi else machine_text(document))
        if not machine.fresh.issuperset(roofs):
            tell("Cached roofs were used; --refresh measures them anew.")
        for caution in (*current.ranks.cautions, *machine.cautions(teams, roofs)):
            warn(caution)
        if options.plot:
            _plot(current, sorted({roof.threads for roof in roofs}), document, options.plot)


def _joined(documents: list[dict[str, Any]]) -> dict[str, Any]:
    roofs = [
        {**roof, "rank": rank, "host": document["host"]["name"]}
        for rank, document in enumerate(documents)
        for roof in document["roofs"]
    ]
    return {**documents[0], "roofs": roofs}


def _plot(current: Session, teams: list[int], document: dict[str, Any], path: str) -> None:
    from ..report.bandwidth_chart import plot_bandwidth

    machine, curves = current.machine, {}
    for threads in dict.fromkeys((teams[0], teams[-1])):
        for pattern in ("read", "update"):
            with current.step(f"Tracing {pattern} on {threads} thread{'s' * (threads > 1)}"):
                curves[pattern, threads] = machine.curve(
                    pattern, threads, machine.levels.beyond_caches()
                )
    plot_bandwidth(curves, document["host"], path)


def host_document() -> dict[str, Any]:
    """The roofs behind `--preset host`."""
    with session(argparse.Namespace(refresh=False)) as current, current.step("Measuring roofs"):
        return current.machine.document(current.machine.every_roof([current.threads]))
