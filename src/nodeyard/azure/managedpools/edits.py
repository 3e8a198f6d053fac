"""The tables that say what an edit of either kind does to the nodes of its agent pool.

CAPZ's webhook freezes most fields of an AzureManagedMachinePool. Nothing guards an embedded pool but the name and the
owner, so there AKS refuses the update and the pool stops being ready. Microsoft documents only some of the fields that
AKS freezes. For the others the source is Terraform's provider, which must recreate a pool to change them.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

from nodeyard.apis.unstructured import dig
from nodeyard.azure.managedpools import aso, capz
from nodeyard.azure.managedpools.controlplane import read_control_plane
from nodeyard.azure.managedpools.declared import DeclaredPool
from nodeyard.azure.managedpools.images import operating_system
from nodeyard.azure.managedpools.rules.declarations import AKS_API, AKS_DOCS, ASO, CAPZ
from nodeyard.azure.managedpools.schema import PATCHES
from nodeyard.azure.pools.sizing import pod_limit
from nodeyard.cloudprovider.managedpools import EditEffect, EditRule
from nodeyard.model.managedpools import MachinePoolPair
from nodeyard.util.versions import minor_of, patch_of

_Read: TypeAlias = Callable[[MachinePoolPair], DeclaredPool]
_When: TypeAlias = Callable[[MachinePoolPair, MachinePoolPair], bool]

_WEBHOOK = f"{CAPZ}/internal/webhooks/azuremanagedmachinepool_webhook.go"
_CAPZ_SPEC = f"{CAPZ}/azure/services/agentpools/spec.go"
_RECONCILER = f"{CAPZ}/controllers/resource_reconciler.go"
_TERRAFORM = (
    "https://registry.terraform.io/providers/hashicorp/azurerm/latest/docs/resources/kubernetes_cluster_node_pool"
)
_REIMAGES = f"{AKS_DOCS}/node-disruption-policy"
_UPGRADES = f"{AKS_DOCS}/upgrade-aks-node-pools-rolling"
_OS_VERSIONS = f"{AKS_DOCS}/upgrade-os-version"
_FIPS = f"{AKS_DOCS}/enable-fips-nodes"
_LIMITATIONS = f"{AKS_DOCS}/create-node-pools#limitations"

_FROZEN_BY_CAPZ = "CAPZ's webhook lets it be neither changed, added nor removed"
_FROZEN_BY_AKS = "AKS does not change it on an existing pool"
_SAME = "it means what AKS already has"
_SCALES = "AKS adds or removes nodes, and leaves the others running"
_REIMAGED = "AKS drains and reimages every node"


def _rows(fields: str, effect: EditEffect, reason: str, source: str, when: _When | None = None) -> list[EditRule]:
    return [EditRule(field, effect, reason, source, when) for field in fields.split()]


def _version_change(read: _Read, old: MachinePoolPair, new: MachinePoolPair) -> str:
    """Returns `up`, `down`, `none`, or `unknown` if the running version decides."""
    before, after = read(old).pool.version, read(new).pool.version
    if after is None:
        return "none" if read(new).knows("orchestratorVersion") else "unknown"
    try:
        minors, patches = (minor_of(before or ""), minor_of(after)), (patch_of(before or ""), patch_of(after))
    except ValueError:
        return "unknown"
    if minors[0] != minors[1]:
        return "up" if minors[1] > minors[0] else "down"
    if patches[1] is None or patches[0] == patches[1]:
        return "none"
    return "unknown" if patches[0] is None else "up" if patches[1] > patches[0] else "down"


def _version_rows(read: _Read, field: str, downgrade: EditRule, *, of_machine_pool: bool) -> Iterator[EditRule]:
    def change_is(kind: str) -> _When:
        return lambda old, new: _version_change(read, old, new) == kind

    rows: tuple[tuple[EditEffect, str, str, _When | None], ...] = (
        ("replace", f"{_REIMAGED} to upgrade it", _UPGRADES, change_is("up")),
        (downgrade.effect, downgrade.reason, downgrade.source, change_is("down")),
        ("in-place", "AKS keeps the version that the nodes run", AKS_API, change_is("none")),
        ("may-replace", f"{_REIMAGED}, unless it already runs that version", _UPGRADES, None),
    )
    for effect, reason, source, when in rows:
        yield EditRule(field, effect, reason, source, when, of_machine_pool)


def _machine_pool_rows(read: _Read, downgrade: EditRule) -> list[EditRule]:
    return [
        EditRule("replicas", "in-place", _SCALES, f"{AKS_DOCS}/scale-node-pools", of_machine_pool=True),
        EditRule("failureDomains", "in-place", "CAPZ does not pass it on to AKS", _CAPZ_SPEC, of_machine_pool=True),
        *_version_rows(read, "template.spec.version", downgrade, of_machine_pool=True),
    ]


def _system_of(read: _Read, pair: MachinePoolPair) -> str | None:
    """The operating system's release, if no unknown version decides it."""
    pool = read(pair).pool
    try:
        return operating_system(pool, minor_of(pool.version or read_control_plane(pair.control_plane).version or ""))
    except ValueError:
        return None


def _pod_limit_of(read: _Read, pair: MachinePoolPair) -> int | None:
    pool, network = read(pair).pool, read_control_plane(pair.control_plane).network
    return pod_limit(pool, network) if network else pool.max_pods


def _equal(value: Callable[[MachinePoolPair], object]) -> _When:
    return lambda old, new: value(old) is not None and value(old) == value(new)


def _both(value: Callable[[MachinePoolPair], object]) -> _When:
    return lambda old, new: bool(value(old) and value(new))


def _image_rows(read: _Read) -> list[EditRule]:
    def is_windows(old: MachinePoolPair, _: MachinePoolPair) -> bool:
        return read(old).pool.os_type == "Windows"

    def is_migrated(old: MachinePoolPair, new: MachinePoolPair) -> bool:
        """Without a version, only a move between distributions is sure to change the image."""
        was_ubuntu, is_ubuntu = ((read(each).pool.os_sku or "Ubuntu").startswith("Ubuntu") for each in (old, new))
        return read(new).pool.os_sku is not None and (was_ubuntu != is_ubuntu or bool(_system_of(read, new)))

    return [
        *_rows("osSKU", "in-place", "the nodes keep their image", _OS_VERSIONS, _equal(lambda p: _system_of(read, p))),
        *_rows("osSKU", "refused", "AKS does not move a pool to another Windows release", _OS_VERSIONS, is_windows),
        *_rows("osSKU", "replace", _REIMAGED, _OS_VERSIONS, is_migrated),
        *_rows("osSKU", "may-replace", f"{_REIMAGED} if this gives it another image", _OS_VERSIONS),
        *_rows("enableFIPS", "refused", "AKS switches FIPS only on a Linux pool", _FIPS, is_windows),
        *_rows("enableFIPS", "replace", _REIMAGED, _FIPS),
        *_rows("securityProfile.enableVTPM securityProfile.enableSecureBoot", "replace", _REIMAGED, _REIMAGES),
        *_rows("artifactStreamingProfile", "replace", _REIMAGED, _REIMAGES),
        *_rows(
            "creationData", "may-replace", "AKS upgrades the nodes to the snapshot", f"{AKS_DOCS}/node-pool-snapshot"
        ),
    ]


def _frozen_rows(read: _Read) -> Iterator[EditRule]:
    """AKS chooses a value for some fields that are absent, so adding or removing one of those is not compared."""

    def size(pair: MachinePoolPair) -> str | None:
        return (read(pair).pool.vm_size or "").lower() or None

    def pods(pair: MachinePoolPair) -> int | None:
        return _pod_limit_of(read, pair)

    def is_set(field: str) -> _When:
        return _both(lambda pair: getattr(read(pair).pool, field))

    for field, value in (("vmSize", size), ("maxPods", pods)):
        yield EditRule(field, "in-place", _SAME, _LIMITATIONS, _equal(value))
        yield EditRule(field, "refused", _FROZEN_BY_AKS, _LIMITATIONS, _both(value))
    yield EditRule("osDiskSizeGB", "refused", _FROZEN_BY_AKS, f"{AKS_DOCS}/concepts-storage", is_set("os_disk_size_gb"))
    yield EditRule("osDiskType", "refused", _FROZEN_BY_AKS, AKS_API, is_set("os_disk_type"))
    yield EditRule("vnetSubnetReference", "refused", _FROZEN_BY_AKS, _TERRAFORM, is_set("vnet_subnet_id"))
    yield EditRule(
        "availabilityZones", "refused", _FROZEN_BY_AKS, f"{AKS_DOCS}/reliability-availability-zones-configure"
    )
    yield EditRule("hostGroupReference", "refused", _FROZEN_BY_AKS, AKS_API)
    yield EditRule("gpuInstanceProfile", "refused", _FROZEN_BY_AKS, f"{AKS_DOCS}/gpu-multi-instance")
    yield from _rows("scaleSetPriority spotMaxPrice", "refused", _FROZEN_BY_AKS, f"{AKS_DOCS}/spot-node-pool")
    yield from _rows(
        "osType scaleSetEvictionPolicy enableEncryptionAtHost enableUltraSSD enableNodePublicIP kubeletConfig "
        "kubeletDiskType linuxOSConfig nodePublicIPPrefixReference podSubnetReference proximityPlacementGroupReference "
        "proximityPlacementGroupID gpuProfile windowsProfile networkProfile.nodePublicIPTags",
        "refused",
        _FROZEN_BY_AKS,
        _TERRAFORM,
    )
    reason = "AKS reimages the nodes to attach a reservation, and may refuse any other change to one"
    yield EditRule("capacityReservationGroupReference", "may-replace", reason, _REIMAGES)


def _in_place_rows(read: _Read) -> list[EditRule]:
    later = "the nodes get it when they are next reimaged"
    no_gateway = _both(lambda pair: read(pair).pool.mode != "Gateway")
    return [
        *_rows("count", "in-place", _SCALES, f"{AKS_DOCS}/scale-node-pools"),
        *_rows("enableAutoScaling minCount maxCount", "in-place", _SCALES, f"{AKS_DOCS}/cluster-autoscaler"),
        *_rows("scaleDownMode", "in-place", "it applies when the pool next shrinks", f"{AKS_DOCS}/scale-down-mode"),
        *_rows("mode", "in-place", "AKS relabels the running nodes", f"{AKS_DOCS}/use-system-pools", no_gateway),
        *_rows("nodeLabels", "in-place", "AKS relabels the running nodes", f"{AKS_DOCS}/use-labels"),
        *_rows("nodeTaints", "in-place", "AKS sets the taints of the running nodes", f"{AKS_DOCS}/use-node-taints"),
        *_rows("nodeInitializationTaints", "in-place", later, f"{AKS_DOCS}/use-node-taints"),
        *_rows("securityProfile.sshAccess", "in-place", later, _REIMAGES),
        *_rows("tags", "in-place", "AKS tags the pool's scale set", f"{AKS_DOCS}/use-tags"),
        *_rows("upgradeSettings", "in-place", "it applies to the next upgrade", _UPGRADES),
        *_rows(
            "networkProfile.allowedHostPorts networkProfile.applicationSecurityGroupsReferences",
            "in-place",
            "AKS updates the pool's security groups",
            f"{AKS_DOCS}/use-node-public-ips",
        ),
        *_rows("operatorSpec", "in-place", "it is not sent to AKS", f"{ASO}/api/containerservice"),
    ]


def _agent_pool_rows(read: _Read, prefix: str) -> list[EditRule]:
    """The rows for the spec of a ManagedClustersAgentPool, which stands under `prefix`."""

    def is_stopped(_: MachinePoolPair, new: MachinePoolPair) -> bool:
        return read(new).pool.power_state.get("code") == "Stopped"

    def keeps_sizes(old: MachinePoolPair, new: MachinePoolPair) -> bool:
        return set(read(old).pool.sizes) <= set(read(new).pool.sizes)

    power, machines = f"{AKS_DOCS}/start-stop-nodepools", f"{AKS_DOCS}/virtual-machines-node-pools"
    write_once = "Azure Service Operator's webhook freezes it once the pool exists"
    rows = [
        *_rows("azureName owner", "refused", write_once, f"{ASO}/pkg/genruntime/admissions.go"),
        *_version_rows(read, "orchestratorVersion", _REFUSED_DOWNGRADE, of_machine_pool=False),
        *_rows("powerState", "replace", "AKS stops all of the pool's VMs", power, is_stopped),
        *_rows("powerState", "in-place", "AKS starts the pool's VMs", power),
        *_rows("virtualMachinesProfile", "in-place", _SCALES, machines, keeps_sizes),
        *_rows("virtualMachinesProfile", "replace", "AKS removes the nodes of a VM size that is not listed", machines),
        *_image_rows(read),
        *_frozen_rows(read),
        *_in_place_rows(read),
    ]
    return [EditRule(f"{prefix}.{row.field}", row.effect, row.reason, row.source, row.when) for row in rows]


_REFUSED_DOWNGRADE = EditRule(
    "", "refused", "AKS does not downgrade a pool", f"{AKS_DOCS}/supported-kubernetes-versions"
)
_IGNORED_DOWNGRADE = EditRule("", "in-place", "CAPZ ignores a downgrade, and keeps the higher version", _CAPZ_SPEC)


def _was_set(field: str) -> _When:
    return lambda old, _: dig(old.infrastructure.source.data, "spec", field) is not None


def _is_off(field: str) -> _When:
    return lambda _, new: dig(new.infrastructure.source.data, "spec", field) is False


def managed_pool_rows() -> list[EditRule]:
    frozen = (
        "name osType sku osDiskSizeGB osDiskType maxPods availabilityZones scaleSetPriority enableUltraSSD "
        "enableNodePublicIP nodePublicIPPrefixID kubeletConfig kubeletDiskType linuxOSConfig"
    )
    rows = _rows(frozen, "refused", _FROZEN_BY_CAPZ, _WEBHOOK)
    for field in ("subnetName", "enableFIPS", "enableEncryptionAtHost"):
        rows.append(EditRule(field, "refused", "CAPZ's webhook freezes it once it is set", _WEBHOOK, _was_set(field)))
    for field in ("enableFIPS", "enableEncryptionAtHost"):
        rows.append(EditRule(field, "in-place", _SAME, _WEBHOOK, _is_off(field)))
    # CAPZ has filled in an absent `subnetName`, so whether adding one changes it is not compared.
    of_aks = {row.field: row for row in (*_in_place_rows(capz.read_pool), *_frozen_rows(capz.read_pool))}
    same_names = ("mode", "nodeLabels", "scaleDownMode", "spotMaxPrice", "enableEncryptionAtHost")
    names = {name: name for name in same_names} | {
        "taints": "nodeTaints",
        "additionalTags": "tags",
        "scaling": "minCount",
    }
    return [
        *rows,
        *(EditRule(own, of_aks[name].effect, of_aks[name].reason, of_aks[name].source) for own, name in names.items()),
        EditRule(
            "enableFIPS", "may-replace", f"CAPZ's webhook lets it be added, and then {_REIMAGED} or refuses", _FIPS
        ),
        EditRule("providerIDList", "in-place", "CAPZ writes it, and never reads it", _CAPZ_SPEC),
        *_agent_pool_rows(capz.read_pool, PATCHES),
        *_machine_pool_rows(capz.read_pool, _IGNORED_DOWNGRADE),
    ]


def _is_renamed(old: MachinePoolPair, new: MachinePoolPair) -> bool:
    names = [
        [dig(resource, "metadata", "name") for _, resource in aso.embedded_pools(each.infrastructure.source)[:1]]
        for each in (old, new)
    ]
    return names[0] != names[1]


def aso_pool_rows() -> list[EditRule]:
    recreated = "CAPZ deletes the agent pool of the old name, and creates another"
    return [
        *_rows("metadata.name spec", "replace", recreated, _RECONCILER, _is_renamed),
        *_rows("metadata apiVersion", "in-place", "it changes the Kubernetes object, and not the pool", _RECONCILER),
        *_agent_pool_rows(aso.read_pool, "spec"),
        *_machine_pool_rows(aso.read_pool, _REFUSED_DOWNGRADE),
    ]
