"""The verb `snapshot`: the account's cloud data as a file, so that CI needs no credentials."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from nodeyard.apis.findings import Finding, has_errors
from nodeyard.cloudprovider.identity import Provenance
from nodeyard.cloudprovider.resolver import Facts
from nodeyard.engine.accounts import WrongAccountError, connect_for_writing, differ
from nodeyard.engine.input.clusters import ClusterInput, require_cluster_name
from nodeyard.planning.clouds import CLOUDS
from nodeyard.planning.facts import clouds_in, read_facts
from nodeyard.planning.planner import Planner
from nodeyard.planning.snapshot import read_snapshot, write_snapshot
from nodeyard.util.errors import CloudError, InputError

_KEEP_OR_DELETE = "choose another --out, or delete the file first"


class Snapshot(Struct, frozen=True):
    # The cloud data by cloud. It is None if the manifests have errors.
    facts: Mapping[str, Facts] | None
    findings: tuple[Finding, ...]


def snapshot(cluster: ClusterInput, out: Path | None) -> Snapshot:
    """Read what the cluster's manifests need from the account, and write it to `out` if that is given."""
    require_cluster_name(cluster.settings)
    manifests = cluster.manifests
    # A node class that cannot be read would be missing from the snapshot.
    if has_errors(manifests.findings):
        return Snapshot(None, manifests.findings)
    if not (clouds_in(manifests) or cluster.request.allow_empty):
        message = "the input holds no node class, so there is no cloud data to save"
        raise InputError(message, fix="pass the files of the node classes too")
    # The destination is looked at before the account is read, which is the slow part.
    old = {} if out is None else _snapshot_at(out)
    apis = {cloud: connect_for_writing(cloud, cluster) for cloud in clouds_in(manifests)}
    with cluster.request.progress("Reading the account") as progress:
        facts = {cloud.name: read_facts(cloud, api, manifests, progress) for cloud, api in apis.items()}
    findings = tuple(Planner(manifests, cluster.settings, facts).findings())
    if out is not None:
        _require_replaceable(old, facts, out)
        write_snapshot(facts, out)
    return Snapshot(facts, findings)


def _snapshot_at(out: Path) -> Mapping[str, Facts]:
    """The cloud data that writing to this file would replace. Raises InputError if it holds anything else."""
    if not out.parent.is_dir():
        raise InputError("its folder does not exist", file=str(out), fix="make the folder, or choose another --out")
    if not out.is_file() or out.stat().st_size == 0:
        return {}
    try:
        return read_snapshot(out)
    except InputError as error:
        cause = f"would be overwritten, and is no snapshot that this release can read ({error.cause})"
        raise InputError(cause, file=str(out), fix=_KEEP_OR_DELETE) from None


def _require_replaceable(old: Mapping[str, Facts], new: Mapping[str, Facts], out: Path) -> None:
    """Only a snapshot of the same cluster is replaced, and never by one that lacks what it has."""
    for cloud in CLOUDS:
        if cloud.name not in old:
            continue
        before = cloud.provenance(old[cloud.name])
        if cloud.name not in new:
            cause = f"is a snapshot of {_place(before)}, and these manifests have no node class of that cloud"
            raise InputError(cause, file=str(out), fix=_KEEP_OR_DELETE)
        after = cloud.provenance(new[cloud.name])
        cause = f"is a snapshot of {_place(before)}, and the new one is of {_place(after)}"
        if differ(before.account, after.account):
            raise WrongAccountError(f"{out} {cause}; check the credentials, or {_KEEP_OR_DELETE}")
        if not _is_same_cluster(before, after):
            raise InputError(cause, file=str(out), fix=_KEEP_OR_DELETE)
        if lost := sorted(after.missing - before.missing):
            why = "".join(f"{failure}; " for failure in after.failures)
            raise CloudError(
                f"{out} is kept, because the new snapshot would lack its {' and '.join(lost)}: "
                f"{why}allow the call and run again, or {_KEEP_OR_DELETE}"
            )


def _is_same_cluster(before: Provenance, after: Provenance) -> bool:
    return not (
        differ(before.cluster, after.cluster)
        or differ(before.region, after.region)
        or differ(before.resource_group, after.resource_group)
    )


def _place(provenance: Provenance) -> str:
    group = f", resource group {provenance.resource_group}" if provenance.resource_group else ""
    return f"the cluster {provenance.cluster} in account {provenance.account}{group}, region {provenance.region}"
