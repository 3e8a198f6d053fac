"""The `nodeyard` command: its table of subcommands, and how a failure becomes a message and an exit status."""

import errno
import gc
import importlib
import os
import sys
from typing import Any

import click

from nodeyard._version import __version__
from nodeyard.util.errors import NodeyardError

# Each command, and the module of `commands` whose `command` it is. A module is imported only when it is needed.
_COMMANDS = {
    "init": "init",
    "plan": "plan",
    "userdata": "userdata",
    "check": "check",
    "explain": "explain",
    "diff": "diff",
    "simulate": "simulate",
    "audit": "audit",
    "prices": "prices",
    "snapshot": "snapshot",
    "apply": "apply",
    "prune": "prune",
    "import": "importing",
    "run": "run",
    "crds": "crds",
    "function": "function",
    "completion": "completion",
}
_SERVERS = ("run", "function")
_INTERRUPTED, _PIPE_CLOSED = 130, 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        if cmd_name not in _SERVERS:
            # What these commands import and build lives to their end or has no cycles, so looking for garbage often
            # only takes time.
            gc.set_threshold(100_000, 50, 100)
        command: click.Command = importlib.import_module(f"nodeyard.cli.commands.{_COMMANDS[cmd_name]}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        # Python leaves a stream that was closed before it started as None.
        for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
            if getattr(sys, name) is None:
                setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115 - it lasts as long as the process
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except NodeyardError as error:
            from nodeyard.cli.output.console import report_error

            report_error(error)
            ctx.exit(error.exit_status)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.ENOSPC):
                raise
            # Python flushes stdout once more as it exits, which would fail again, aloud.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if error.errno == errno.EPIPE:
                ctx.exit(_PIPE_CLOSED)
            click.echo(f"error: the output cannot be written: {error.strerror}", err=True)
            ctx.exit(NodeyardError.exit_status)


@click.group("nodeyard", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="nodeyard", message="%(prog)s %(version)s")
def main() -> None:
    """Plan, review and run Kubernetes nodes on AWS and Azure.

    \b
    Exit status: 0 fine; 1 errors in the manifests, or --fail-on was met;
    2 wrong usage or unreadable input; 3 a cloud or cluster failed or refused.
    """
