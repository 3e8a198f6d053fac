"""One instance's parameters, from which both boot modes and the request bodies are built.

`LaunchContext` holds what all launches of a NodePool share, so that it is computed once. `NodeParameters` adds the VM
size, image and capacity type. Karpenter's Azure provider sets AKS's node labels in `pkg/providers/labels/labels.go`.
Read `azure/vm/bodies.py` next.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from nodeyard.apis.labels import DO_NOT_SYNC_TAINTS, NODEPOOL, kubelet_may_set
from nodeyard.apis.nodeclaim import ResolveConstraints, custom_labels
from nodeyard.apis.nodepool import NodePool
from nodeyard.apis.requirements import Requirements
from nodeyard.apis.taints import Taint
from nodeyard.apis.unknown import UNKNOWN
from nodeyard.azure import labels
from nodeyard.azure.cluster import AksCluster
from nodeyard.azure.facts import SizeFacts
from nodeyard.azure.images import ImageChoice, lacks_local_dns
from nodeyard.azure.instancetype.sizing import max_pods
from nodeyard.azure.nodeclass.aksnodeclass import AKSNodeClass
from nodeyard.azure.nodeclass.localdns import LocalDNS
from nodeyard.azure.settings import AzureSettings
from nodeyard.azure.subnets import Subnet
from nodeyard.azure.tags import NAME_PREFIX, resource_tags
from nodeyard.azure.vm.disks import OsDisk, os_disk
from nodeyard.model.instancetypes import Candidate, Offering
from nodeyard.releases.release import Release

# This text stands for a value that no plan holds, because it is a secret or is chosen at launch.
AT_LAUNCH = "<set at launch>"


@dataclass(frozen=True, eq=False)
class LaunchContext:
    """What all instances of one NodePool and NodeClaim share. It is hashed by identity, so it can key a cache."""

    cluster: AksCluster
    settings: AzureSettings
    node_class: AKSNodeClass
    pool: NodePool
    constraints: ResolveConstraints
    release: Release

    @cached_property
    def name(self) -> str:
        """Returns the name of the instance, its network interface and its disk."""
        return NAME_PREFIX + (self.constraints.name or AT_LAUNCH)

    @property
    def subnet_id(self) -> str:
        return self.node_class.spec.vnet_subnet_id or self.cluster.subnet_id

    @cached_property
    def subnet(self) -> Subnet:
        parsed = Subnet.parse(self.subnet_id)
        return parsed if parsed and parsed.has_valid_names else Subnet(UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN)

    @cached_property
    def security_group_id(self) -> str | None:
        """AKS puts its security group on a subnet that it manages, and elsewhere on each interface."""
        if self.subnet.is_managed(self.cluster.node_resource_group):
            return None
        return self.cluster.resource_id("networkSecurityGroups", self.cluster.security_group)

    @property
    def max_pods(self) -> int:
        return max_pods(self.node_class.spec, self.cluster.network)

    def unless_placeholder(self, value: object, *field: str) -> object:
        """A number or a boolean that is a placeholder is decoded as unset, and its default would be a guess."""
        return UNKNOWN if self.node_class.source.is_unknown(("spec", *field)) else value

    @property
    def local_dns(self) -> LocalDNS | None:
        """Returns what the bootstrapping service is asked for."""
        if self.release.drops_unsupported_local_dns and lacks_local_dns(self.node_class, self.cluster.version):
            return None
        return self.node_class.spec.local_dns

    @property
    def taints(self) -> tuple[Taint, ...]:
        return self.pool.node.taints

    @property
    def startup_taints(self) -> tuple[Taint, ...]:
        return self.constraints.startup_taints(self.pool)

    @cached_property
    def tags(self) -> Mapping[str, str]:
        own, pool = self.node_class.spec.tags, self.labels.get(NODEPOOL)
        return resource_tags(
            self.settings.additional_tags, own, self.cluster.name, pool, standalone=self.constraints.standalone
        )

    @cached_property
    def requirements(self) -> Requirements:
        return self.pool.requirements() & self.constraints.requirements

    @cached_property
    def labels(self) -> Mapping[str, str]:
        """Returns the labels of the NodePool and the NodeClaim."""
        pinned = {each.key: each.only_value for each in self.requirements if each.only_value is not None}
        chosen = custom_labels(self.requirements, labels.LABELS.well_known)
        return {**chosen, **self.pool.own_labels(), **self.constraints.labels, **pinned}

    @cached_property
    def node_labels(self) -> Mapping[str, str]:
        """Returns AKS's labels, and those of the NodePool and the NodeClaim that a kubelet may set."""
        return self.aks_labels() | {key: value for key, value in self.labels.items() if kubelet_may_set(key)}

    def aks_labels(self) -> dict[str, str]:
        """Returns the labels that AKS gives every node of the node class, which no NodeClaim shows before it boots."""
        cluster, spec = self.cluster, self.node_class.spec
        # Only the service's scripts turn these features on, and a node is not labelled with what it lacks.
        is_scripted = not self.settings.is_scriptless
        own = {
            "role": "agent",
            "os-sku-requested": spec.image_family,
            "localdns-state": "enabled" if is_scripted and spec.requires_local_dns else "disabled",
        }
        if is_scripted and spec.streams_artifacts:
            own["artifactstreaming-enabled"] = "true"
        if cluster.network.is_overlay:
            own |= {
                "azure-cni-overlay": "true",
                "podnetwork-type": "overlay",
                "network-subnet": self.subnet.name,
                "nodenetwork-vnetguid": cluster.vnet_guid,
                "network-stateless-cni": "true" if cluster.minor >= (1, 34) else "false",
            }
        found = {DO_NOT_SYNC_TAINTS: "true", labels.KUBELET_IDENTITY: cluster.kubelet_client_id}
        if cluster.network.dataplane == "cilium":
            found[labels.DATAPLANE] = "cilium"
        return found | {f"{labels.AKS}/{name}": value for name, value in own.items()}


class NodeParameters(Struct, frozen=True):
    context: LaunchContext
    vm_size: SizeFacts
    instance_type: Candidate
    choice: ImageChoice
    capacity_type: str
    # The offering is None until a launch has chosen one.
    offering: Offering | None = None

    @property
    def disk(self) -> OsDisk:
        return os_disk(self.vm_size, self.context.node_class)

    def labels(self) -> dict[str, str]:
        """Returns the labels that the kubelet registers. A value that the NodePool pins replaces an unknown one."""
        found = {labels.EFFECTIVE_OS_SKU: self.choice.image.family, **self.context.node_labels}
        chosen = {key: values[0] for key, values in self.instance_type.choices.items()}
        for key, default in self.context.release.labels_only_if_pinned.items():
            chosen[key] = self.context.labels.get(key, default)
        for key, value in {**chosen, **self.instance_type.labels, **self._offering_labels()}.items():
            if value != UNKNOWN or key not in found:
                found[key] = value
        return {key: found[key] for key in sorted(found)}

    def _offering_labels(self) -> dict[str, str]:
        """A label in which the offerings differ, such as the zone, is set by the offering that is launched."""
        offerings = (self.offering,) if self.offering else self.instance_type.offerings
        first, *others = (each.labels for each in offerings if each.capacity_type == self.capacity_type)
        return {**first, **{key: AT_LAUNCH for each in others for key, value in each.items() if value != first[key]}}
