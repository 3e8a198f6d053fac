"""Rules on what AWS's add-ons need of a node class or of the controller. No finding quotes an environment value."""

from collections.abc import Iterator

from nodeyard.apis.findings import Finding
from nodeyard.apis.labels import CAPACITY_TYPE, SPOT
from nodeyard.apis.nodepool import NodePool
from nodeyard.apis.unknown import has_placeholder
from nodeyard.aws.families.table import family_of
from nodeyard.aws.nodeclass.ec2nodeclass import EC2NodeClass
from nodeyard.aws.rules.declarations import (
    INTERFACE_NOT_RESERVED,
    METADATA_UNREACHABLE,
    SPOT_REBALANCE_LOOP,
    TRUNK_LABEL_MISSING,
)
from nodeyard.aws.settings import AwsSettings
from nodeyard.cloudprovider.rules import KARPENTER_IMAGES, Containers
from nodeyard.model.settings import Settings

_TRUNK_LABEL = "vpc.amazonaws.com/has-trunk-attached"
_HOP_LIMIT = ("spec", "metadataOptions", "httpPutResponseHopLimit")
# Each of these variables of the VPC CNI turns on a feature that takes one network interface.
_TAKES_INTERFACE = {
    "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG": "custom networking",
    "ENABLE_POD_ENI": "security groups for pods",
}
_HAS_ADDRESSES_TO_SPARE = ("ENABLE_PREFIX_DELEGATION", "ENABLE_IPv6")


def metadata_unreachable(
    pool: NodePool, node_class: EC2NodeClass, containers: Containers, settings: Settings
) -> Iterator[Finding]:
    options, source = node_class.spec.metadata_options, node_class.source
    if options.http_put_response_hop_limit > 1 or options.http_tokens != "required":
        return
    if any("metadataOptions" in path for path in source.unknown):
        return
    cause = "with a hop limit of 1, pods do not reach the instance metadata service"
    for found in containers.on_nodes("aws-load-balancer-controller"):
        is_told = found.arguments is None or "--aws-vpc-" in found.arguments or has_placeholder(found.arguments)
        if not (found.is_on_host_network or is_told):
            message = f"{cause}, where {found.source.object} looks for its VPC, so it crashes on these nodes"
            fix = "give it --aws-vpc-id, --aws-region and a role of its own, or write httpPutResponseHopLimit: 2"
            yield source.finding(METADATA_UNREACHABLE, _HOP_LIMIT, message, fix)
    for found in containers.on_nodes("aws-ebs-csi-driver"):
        if found.source.kind == "Deployment" and not found.is_on_host_network:
            message = f"{cause}, so {found.source.object} cannot use the node's role to attach volumes"
            fix = "give it a role through EKS Pod Identity or IRSA, if it has none"
            yield source.finding(METADATA_UNREACHABLE, _HOP_LIMIT, message, fix, severity="note")


def interface_not_reserved(
    pool: NodePool, node_class: EC2NodeClass, containers: Containers, settings: Settings
) -> Iterator[Finding]:
    spec, source = node_class.spec, node_class.source
    is_unknown = any("kubelet" in path for path in source.unknown)
    if is_unknown or spec.kubelet.get("maxPods") is not None or spec.ip_prefix_count or family_of(spec).windows_build:
        return
    stated = [found.variables.get("RESERVED_ENIS", "0") for found in containers.anywhere(*KARPENTER_IMAGES)]
    for agent in containers.on_nodes("amazon-k8s-cni"):
        features = [feature for name, feature in _TAKES_INTERFACE.items() if agent.variables.get(name) == "true"]
        too_few = [str(number) for number in range(len(features))]
        is_short = settings.of(AwsSettings).reserved_enis < len(features) and all(each in too_few for each in stated)
        if is_short and all(agent.variables.get(name, "false") == "false" for name in _HAS_ADDRESSES_TO_SPARE):
            message = (
                f"{agent.source.object} keeps a network interface for {' and one for '.join(features)}, and unless "
                "Karpenter is told so, a full node has more pods than addresses"
            )
            fix = f"set RESERVED_ENIS={len(features)} on the controller and pass --reserved-enis here, or set maxPods"
            yield source.finding(INTERFACE_NOT_RESERVED, ("spec", "kubelet", "maxPods"), message, fix)


def trunk_label_missing(
    pool: NodePool, node_class: EC2NodeClass, containers: Containers, settings: Settings
) -> Iterator[Finding]:
    is_on = any(agent.variables.get("ENABLE_POD_ENI") == "true" for agent in containers.on_nodes("amazon-k8s-cni"))
    if is_on and _TRUNK_LABEL not in pool.own_labels():
        message = "pods with their own security groups can wait up to 30 minutes for a new node's trunk interface"
        fix = f'if yours do, add the label {_TRUNK_LABEL}: "false"'
        yield pool.source.finding(TRUNK_LABEL_MISSING, ("spec", "template", "metadata", "labels"), message, fix)


def spot_rebalance_loop(
    pool: NodePool, node_class: EC2NodeClass, containers: Containers, settings: Settings
) -> Iterator[Finding]:
    if not pool.requirements().allows(CAPACITY_TYPE, SPOT):
        return
    for handler in containers.on_nodes("aws-node-termination-handler"):
        if handler.variables.get("ENABLE_REBALANCE_DRAINING") == "true":
            message = (
                f"this drains the spot nodes of NodePool {pool.name} on a rebalance recommendation, and Karpenter may "
                "launch the same instance type again, so nodes keep being replaced, whatever the budgets say"
            )
            path = ("spec", "template", "spec", "containers")
            yield handler.source.finding(SPOT_REBALANCE_LOOP, path, message, "turn ENABLE_REBALANCE_DRAINING off")
