"""The one table that names the clouds."""

from nodeyard.apis.nodepool import NodePool
from nodeyard.apis.schema import Kind, Object
from nodeyard.aws.cloud import Aws
from nodeyard.azure.cloud import Azure
from nodeyard.cloudprovider.cloud import Cloud
from nodeyard.cloudprovider.kinds import NodeClassKind
from nodeyard.cloudprovider.managedpools import ManagedPoolKind

# The one that has launch templates, and so the one that `apply` and `prune` are for.
TEMPLATE_CLOUD: Cloud = Aws()
CLOUDS: tuple[Cloud, ...] = (TEMPLATE_CLOUD, Azure())
KINDS: tuple[NodeClassKind, ...] = tuple(kind for cloud in CLOUDS for kind in cloud.kinds)
POOL_KINDS: tuple[ManagedPoolKind, ...] = tuple(kind for cloud in CLOUDS for kind in cloud.pool_kinds)
# A pool's objects have a namespace and several versions, so they are loaded as documents and decoded when paired.
INFRASTRUCTURE_KINDS = tuple(Kind(kind.model.GROUP, kind.model.KIND) for kind in POOL_KINDS)


def kind_of(group: str, name: str) -> NodeClassKind | None:
    return next((kind for kind in KINDS if (group, name) == (kind.model.GROUP, kind.model.KIND)), None)


def kind_of_pool(pool: NodePool) -> NodeClassKind | None:
    return kind_of(pool.node.node_class_ref.group, pool.node.node_class_ref.kind)


def kind_of_object(found: Object) -> NodeClassKind | None:
    """The kind of node class that a NodePool names, or that a node class is."""
    return kind_of_pool(found) if isinstance(found, NodePool) else kind_of(found.GROUP, found.KIND)


def cloud_of(kind: NodeClassKind | ManagedPoolKind) -> Cloud:
    return next(cloud for cloud in CLOUDS if cloud.name == kind.cloud)
