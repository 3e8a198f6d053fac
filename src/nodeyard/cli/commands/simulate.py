"""`nodeyard simulate`."""

import click

from nodeyard.apis.findings import has_errors
from nodeyard.cli.help import SectionedCommand
from nodeyard.cli.options import request_options
from nodeyard.cli.output.console import write_json
from nodeyard.cli.output.findings import write_findings, write_styled, write_tally
from nodeyard.cli.output.oldprices import write_old_prices_note
from nodeyard.engine.input.clusters import resolve_input
from nodeyard.engine.input.request import Request
from nodeyard.model.schedulers import SCHEDULERS, SchedulerName
from nodeyard.planning.simulate.workloads.kinds import WORKLOAD_KINDS


@click.command("simulate", cls=SectionedCommand)
@click.option("-o", "--output", type=click.Choice(["table", "json"]), default="table", show_default=True)
@click.option(
    "--scheduler",
    type=click.Choice(SCHEDULERS),
    help="Whose nodes to list. Without it the table lists both, and JSON lists nodeyard's.",
)
@click.option("--settle", is_flag=True, help="Go on to bind the pods and to consolidate, until nothing changes.")
@click.option(
    "--suggest/--no-suggest",
    default=None,
    help="Where Karpenter costs much more, look for a NodePool edit that saves. By default only the table does.",
)
@request_options()
def command(
    output: str,
    scheduler: SchedulerName | None,
    settle: bool,
    suggest: bool | None,
    request: Request,
) -> None:
    """Show the nodes that Karpenter and nodeyard launch for workloads, and why any pod is unschedulable.

    Each of PATHS is a file, a folder or - for standard input. They hold NodePools and node classes, workloads, and
    any nodes, volumes and storage classes that exist. Prices are planned: they are not a bill.
    """
    # The solver takes longer to import than `--help` does to run.
    from nodeyard.cli.output.simulatetable import simulation_text
    from nodeyard.engine.simulate import simulate
    from nodeyard.planning.simulate.simulation import simulation_document

    cluster = resolve_input(request, WORKLOAD_KINDS)
    simulation = simulate(
        cluster, scheduler or "nodeyard", settle, suggest=output == "table" if suggest is None else suggest
    )
    if output == "json":
        write_json(simulation_document(simulation))
    else:
        write_styled(simulation_text(simulation, list_both=scheduler is None))
        if simulation.findings:
            write_styled("\n", err=True)
            write_findings(simulation.findings, cluster.manifests.texts, err=True)
        write_tally(simulation.findings, simulation.skipped)
    write_old_prices_note(simulation.assumed, cluster.settings.ignore)
    click.get_current_context().exit(int(has_errors(simulation.findings)))
