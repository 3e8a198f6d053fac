"""`nodeyard run`: the operator."""

import click

from nodeyard.cli.help import SectionedCommand
from nodeyard.cli.options import group_options, request_options
from nodeyard.engine.input.clusters import require_cluster_name
from nodeyard.engine.input.request import Request
from nodeyard.engine.input.selection import settings_without_manifests
from nodeyard.model.settings import Settings
from nodeyard.operator.options import Options
from nodeyard.util.errors import needs_extra


@click.command("run", cls=SectionedCommand, short_help="Run the operator.")
@group_options(Options, "options")
@click.option(
    "--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info", show_default=True
)
@request_options(
    without=(
        *("live", "context", "allow-empty", "facts", "var", "paths", "cluster"),
        *("exclude", "values", "set", "allow-remote"),
    ),
    operator=True,
)
def command(request: Request, options: Options, log_level: str) -> None:
    """Launch, join and remove the instances that a cluster's NodePools and NodeClaims ask for.

    The cluster is the one of KUBECONFIG, or else the pod's own. Logs go to stderr, one JSON object a line.
    """
    settings = settings_without_manifests(request)
    if options.manages_nodes:
        require_cluster_name(settings)
    _serve(settings, options, log_level)


def _serve(settings: Settings, options: Options, log_level: str) -> None:
    import asyncio
    import gc
    import signal
    import sys

    with needs_extra("operator", "The operator"):
        from nodeyard.kube.config import load_config
        from nodeyard.operator.app import Operator
        from nodeyard.operator.runtime import logs

    async def run_until_signalled() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await Operator(load_config(), settings, options).run(stop)

    logs.configure(log_level)
    # A request waits for the interpreter dozens of times, each behind every thread that is building a cloud call.
    sys.setswitchinterval(0.001)
    # A launch makes thousands of objects that soon go. Collecting among them would walk the caches again and again.
    gc.set_threshold(20_000)
    asyncio.run(run_until_signalled())
