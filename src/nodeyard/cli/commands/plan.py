"""`nodeyard plan`."""

import click

from nodeyard.apis.findings import Finding, has_errors
from nodeyard.cli.help import SectionedCommand
from nodeyard.cli.options import request_options
from nodeyard.cli.output import plantable
from nodeyard.cli.output.console import write, write_json
from nodeyard.cli.output.findings import write_findings, write_styled, write_tally
from nodeyard.cli.output.oldprices import write_old_prices_note
from nodeyard.engine.input.clusters import ClusterInput, resolve_inputs
from nodeyard.engine.input.request import Request
from nodeyard.engine.plan import PlanStream, plan
from nodeyard.manifests.formats.writing import dump_yaml
from nodeyard.planning.document import plan_document
from nodeyard.rules.manifests import FILE_PASSED_OVER
from nodeyard.rules.nodepool import NODE_CLASS_KIND


@click.command("plan", cls=SectionedCommand)
@click.option("-o", "--output", type=click.Choice(["table", "json", "yaml"]), default="table", show_default=True)
@click.option(
    "--instance-type", "types", multiple=True, metavar="TYPE", help="Plan only this instance type; repeatable."
)
@click.option(
    "--standalone", is_flag=True, help="Plan launch templates for use with no controller, as `apply` makes them."
)
@click.option("--details", is_flag=True, help="In the table, list every instance type, request and user data.")
@request_options()
def command(output: str, types: tuple[str, ...], standalone: bool, details: bool, request: Request) -> None:
    """Show the instances that each NodePool would launch.

    Each of PATHS is a file, a folder or - for standard input. A folder is searched for clusters. With no path, it
    plans every [clusters.NAME] of nodeyard.toml, or else the working folder. JSON, YAML and --details hold the user
    data.
    """
    types = tuple(name.strip() for given in types for name in given.split(","))
    clusters = resolve_inputs(request)
    findings: list[Finding] = []
    if output == "table":
        for cluster in clusters:
            findings += _write_table(cluster, PlanStream(cluster, types, standalone=standalone), details)
    else:
        result = plan(clusters, types, standalone=standalone)
        findings += result.findings
        if output == "json":
            write_json(plan_document(result, iter, result.clusters))
        else:
            write(dump_yaml([plan_document(result, list, result.clusters)]))
    for cluster in clusters:
        write_old_prices_note(cluster.planner.assumed, cluster.settings.ignore)
    click.get_current_context().exit(int(has_errors(findings)))


def _write_table(cluster: ClusterInput, stream: PlanStream, details: bool) -> tuple[Finding, ...]:
    """Write each pool as soon as it is resolved, and return the cluster's findings."""
    planner = stream.planner
    preface = plantable.cluster_title(cluster.name) + plantable.assumptions(
        planner.assumed, has_node_pools=bool(planner.pairs)
    )
    unknown = set[str]()
    for pool in stream.pools:
        write_styled(preface + plantable.pool_text(pool, details=details))
        preface = ""
        unknown.update(pool.unknown)
    for managed in planner.managed_pools:
        write_styled(preface + plantable.managed_pool_text(managed))
        preface = ""
        unknown.update(managed.unknown)
    if not (planner.pairs or planner.managed_pools):
        write_styled(plantable.cluster_title(cluster.name))
    if not (planner.pairs or planner.managed_pools or planner.agent_pools):
        write_styled("No pool is planned.\n")
    write_styled("".join(plantable.agent_pool_texts(planner.agent_pools)) + plantable.unknowns(unknown))
    findings = stream.findings()
    # Notes are for `check`, except those which say that a whole file or NodePool was skipped.
    shown = [f for f in findings if f.severity != "note" or f.rule in (FILE_PASSED_OVER.id, NODE_CLASS_KIND.id)]
    if shown:
        write_styled("\n" if unknown else "", err=True)
        write_findings(shown, cluster.manifests.texts, err=True)
    write_tally(shown, cluster.skipped)
    return findings
