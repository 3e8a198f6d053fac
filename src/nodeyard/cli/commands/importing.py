"""`nodeyard import`: one subcommand for each managed service whose pools can be read."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nodeyard.cli.options import setting_options
from nodeyard.cli.output.console import printable, write

if TYPE_CHECKING:
    from nodeyard.adoption.importing import Imported
    from nodeyard.cloudprovider.adoption.source import PoolSource, Target


class _Services(click.Group):
    """The clouds are imported only once `import` itself is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_sources())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        source = _sources().get(cmd_name)
        return _service_command(source) if source else None


@click.group("import", cls=_Services)
def command() -> None:
    """Print manifests for the pools that a cluster already has."""


def _sources() -> dict[str, "PoolSource"]:
    from nodeyard.adoption.importing import pool_sources

    return {source.service: source for source in pool_sources()}


def _filled(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    if value is not None and not value.strip():
        raise click.BadParameter("it is empty")
    return value


def _prefix(_: click.Context, __: click.Parameter, value: str) -> str:
    from nodeyard.apis.labels import is_subdomain

    if not is_subdomain(f"{value}a"):
        raise click.BadParameter("use lower-case letters, digits and '-', and start with a letter or digit")
    return value


def _namespace(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    from nodeyard.apis.labels import is_label_value, is_subdomain

    if value is not None and ("." in value or not (is_subdomain(value) and is_label_value(value))):
        raise click.BadParameter("a namespace has up to 63 lower-case letters, digits and '-'")
    return value


def _place_option(source: "PoolSource") -> Callable[[Any], Any]:
    if source.needs_resource_group:
        return click.option(
            "--resource-group", "-g", required=True, callback=_filled, help="The cluster's resource group."
        )
    return click.option("--region", callback=_filled, help="The cluster's region; by default, the SDK's.")


def _service_command(source: "PoolSource") -> click.Command:
    @click.command(
        source.service, help=f"Print manifests for the pools of an {source.service.upper()} cluster. Only reads."
    )
    @click.argument("cluster", callback=_filled)
    @_place_option(source)
    @click.option(
        "--to",
        "target",
        type=click.Choice(["capi", "karpenter"]),
        default="capi",
        show_default=True,
        help="Observe-only Cluster API objects, or NodePools and node classes.",
    )
    @click.option(
        "--out", type=click.Path(path_type=Path, file_okay=False), help="Write a file for each pool to this folder."
    )
    @click.option("--force", is_flag=True, help="With --out, overwrite files that exist.")
    @click.option("--name-prefix", default="", callback=_prefix, help="Put this before the name of each object.")
    @click.option("--namespace", "-n", callback=_namespace, help="The namespace of the Cluster API objects.")
    @click.option(
        "--machine-pool-version",
        type=click.Choice(["v1beta2", "v1beta1"]),
        help="The API version of the MachinePools; v1beta2 by default.",
    )
    @setting_options((*source.setting_names, *source.karpenter_setting_names))
    def service(cluster: str, target: "Target", out: Path | None, force: bool, name_prefix: str, **flags: Any) -> None:
        from nodeyard.adoption.importing import import_pools
        from nodeyard.cloudprovider.adoption.source import ClusterAddress, ClusterApiOptions

        namespace, version = flags.pop("namespace"), flags.pop("machine_pool_version")
        if target != "capi" and (namespace or version):
            raise click.UsageError("--namespace and --machine-pool-version go only with --to capi")
        options = ClusterApiOptions("nodeyard", name_prefix, namespace, version or "v1beta2")
        _present(import_pools(source, ClusterAddress(cluster, **flags), target, options), out, force)

    return service


def _present(imported: "Imported", out: Path | None, force: bool) -> None:
    from nodeyard.adoption.files import write_pools
    from nodeyard.manifests.formats.writing import dump_manifests
    from nodeyard.util.wording import count

    if out is None:
        write(dump_manifests(document for documents in imported.pools.values() for document in documents))
    else:
        write_pools(imported.pools, out, force=force)
    for finding in imported.findings:
        subject = f"{finding.object}: " if finding.object else ""
        fix = f"\n  fix: {finding.fix}" if finding.fix else ""
        click.echo(printable(f"{finding.severity}: {subject}{finding.message} [{finding.rule}]{fix}"), err=True)
    click.echo(printable(f"imported {count(len(imported.pools), 'pool')}" + (f" into {out}" if out else "")), err=True)
