"""`nodeyard audit`."""

import click

from nodeyard.apis.findings import has_errors
from nodeyard.cli.help import SectionedCommand
from nodeyard.cli.options import request_options
from nodeyard.cli.output.console import write, write_json
from nodeyard.cli.output.findings import write_findings, write_styled, write_tally
from nodeyard.engine.input.request import Request
from nodeyard.model.schedulers import SCHEDULERS, SchedulerName


@click.command("audit", cls=SectionedCommand)
@click.option("-o", "--output", type=click.Choice(["table", "json", "html"]), default="table", show_default=True)
@click.option("--details", is_flag=True, help="List every saving with its patch and risks, and every node.")
@click.option(
    "--scheduler",
    type=click.Choice(SCHEDULERS),
    default="karpenter",
    show_default=True,
    help="Whose consolidation to predict.",
)
@click.option("--at", metavar="TIME", help="Such as 2026-12-31T09:00:00Z; by default the dump's latest timestamp.")
@click.option(
    "--with",
    "edited",
    multiple=True,
    type=click.Path(readable=False),
    help="Edited or imported manifests that replace the cluster's objects; repeatable.",
)
@request_options()
def command(
    output: str,
    details: bool,
    scheduler: SchedulerName,
    at: str | None,
    edited: tuple[str, ...],
    request: Request,
) -> None:
    """Show what each node of a running cluster costs, why it stays, and which edits save how much.

    Each of PATHS is the output of `kubectl get -o json` or `-o yaml`, plain or gzipped, or - for standard input. With
    --context and no path, the cluster itself is read. Prices are list prices: they are not a bill.
    """
    # The solver takes longer to import than `--help` does to run.
    from nodeyard.cli.output.audittable import audit_text
    from nodeyard.engine.audit import audit

    result = audit(request, scheduler, at, edited)
    if output == "json":
        write_json(result.document())
    elif output == "html":
        from nodeyard.cli.output.html.page import render

        write(render(result.document()))
        write_findings([each for each in result.findings if each.severity == "error"], {}, err=True)
    else:
        write_styled(audit_text(result, details=details))
        # No line of the input is quoted, since a dump holds environment values.
        write_findings([each for each in result.findings if details or each.severity == "error"], {}, err=True)
        write_tally(result.findings, result.skipped)
    click.get_current_context().exit(int(has_errors(result.findings)))
