"""`nodeyard import`: one subcommand for each managed service whose pools can be read."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nodeyard.cli.options import setting_options
from nodeyard.cli.output.console import printable, write
from nodeyard.util.errors import CloudError

if TYPE_CHECKING:
    from nodeyard.cloudprovider.adoption.source import PoolSource
    from nodeyard.engine.importing import ImportResult

_ONLY_FOR_CLUSTER_API = ("namespace", "machine_pool_version", "provider_version")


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


def _release(_: click.Context, __: click.Parameter, value: str | None) -> tuple[int, int] | None:
    from nodeyard.util.versions import minor_of

    try:
        return None if value is None else minor_of(value)
    except ValueError:
        raise click.BadParameter("write it as 2.11 or v2.11.1") from None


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
        "--pool", "pools", multiple=True, metavar="NAME", help="Import only this pool or pattern; repeatable."
    )
    @click.option(
        "--skip-pool", "skipped", multiple=True, metavar="NAME", help="Leave out this pool or pattern; repeatable."
    )
    @click.option(
        "--widen",
        is_flag=True,
        help="Allow every instance type of the same architecture, category and accelerator that is no older.",
    )
    @click.option(
        "--out",
        type=click.Path(path_type=Path, file_okay=False),
        help="Write a file for each pool, and the warnings, to this folder.",
    )
    @click.option(
        "--report",
        type=click.Choice(["text", "json"]),
        default="text",
        show_default=True,
        help="The form of the comparison and the warnings on stderr.",
    )
    @click.option("--force", is_flag=True, help="With --out, overwrite files that exist.")
    @click.option("--name-prefix", default="", callback=_prefix, help="Put this before the name of each object.")
    @click.option("--namespace", "-n", callback=_namespace, help="The namespace of the Cluster API objects.")
    @click.option(
        "--machine-pool-version",
        type=click.Choice(["v1beta2", "v1beta1"]),
        help="The API version of the MachinePools; v1beta2 by default.",
    )
    @click.option(
        "--provider-version",
        metavar="VERSION",
        callback=_release,
        help="The release of Cluster API's provider that the output is for; by default, every supported one.",
    )
    @setting_options((*source.setting_names, *source.karpenter_setting_names))
    def service(cluster: str, target: str, out: Path | None, force: bool, name_prefix: str, **flags: Any) -> None:
        from nodeyard.adoption.selection import Selection
        from nodeyard.cloudprovider.adoption.source import ClusterAddress, ClusterApiOptions, KarpenterOptions
        from nodeyard.engine.importing import import_pools

        namespace, version, release = (flags.pop(name) for name in _ONLY_FOR_CLUSTER_API)
        selection, widen = Selection(flags.pop("pools"), flags.pop("skipped")), flags.pop("widen")
        as_json = flags.pop("report") == "json"
        address = ClusterAddress(cluster, **flags)
        options: ClusterApiOptions | KarpenterOptions
        if target == "capi":
            if widen:
                raise click.UsageError("--widen goes only with --to karpenter")
            options = ClusterApiOptions(
                "nodeyard", name_prefix, namespace, version or "v1beta2", provider_version=release
            )
        else:
            if namespace or version or release:
                raise click.UsageError(
                    "--namespace, --machine-pool-version and --provider-version go only with --to capi"
                )
            options = KarpenterOptions(name_prefix, widen, address.settings)
        _present(import_pools(source, address, options, selection), out, force, as_json=as_json)

    return service


def _present(result: "ImportResult", out: Path | None, force: bool, *, as_json: bool) -> None:
    from nodeyard.adoption.files import write_pools
    from nodeyard.cli.output.importreport import report_json, report_text
    from nodeyard.manifests.formats.writing import dump_manifests
    from nodeyard.util.wording import count

    report, summary = report_text(result), f"imported {count(len(result.pools), 'pool')}"
    if out is None:
        write(dump_manifests(document for documents in result.pools.values() for document in documents))
    else:
        summary += f" into {out}; this report is in {write_pools(result.pools, report, out, force=force)}"
    click.echo(printable(report_json(result) if as_json else report + summary), err=True)
    if not result.is_whole:
        click.get_current_context().exit(CloudError.exit_status)
