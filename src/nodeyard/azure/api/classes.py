"""Implements the operator's node class provider on Azure, where a node class is only read.

No launch needs a resource to be created beforehand, so `ensure`, `remove` and `expire` do nothing.
"""

from collections.abc import Callable, Sequence
from datetime import datetime

from msgspec.structs import replace

from nodeyard.apis.schema import Object
from nodeyard.azure.api.context import Context
from nodeyard.azure.api.facts.cluster import is_auto_provisioned
from nodeyard.azure.api.launch.unavailableofferings import FamilySize
from nodeyard.azure.facts import AzureFacts
from nodeyard.azure.nodeclass.aksnodeclass import AKSNodeClass
from nodeyard.azure.status import class_state
from nodeyard.cloudprovider.drift import Running
from nodeyard.cloudprovider.instances import ClusterAccess, NodeClassState
from nodeyard.cloudprovider.resolver import Facts
from nodeyard.model.plan import PoolPlan
from nodeyard.util.errors import CloudError

_NO_SPOT_NOTICE = (
    "Azure warns only the VM itself of an eviction, so a spot node is replaced after it has gone; "
    "to drain it first, run a DaemonSet that reads Azure's scheduled events"
)
_WINDOWS = "upcoming-maintenance-window"
_EDGES = ("aksManagedNodeOSUpgradeSchedule-start", "aksManagedNodeOSUpgradeSchedule-end")


class AzureNodeClassProvider:
    def __init__(self, context: Context) -> None:
        self._context = context

    def other_provisioner(self) -> str | None:
        return "AKS node auto-provisioning" if is_auto_provisioned(self._context.reader.managed_cluster()) else None

    def start(self, cluster: ClusterAccess, may_write: Callable[[], None]) -> None:
        self._context.attach(cluster, may_write)

    def refresh(self, node_class: Object) -> NodeClassState:
        assert isinstance(node_class, AKSNodeClass)
        context = self._context
        facts = context.reader.read([node_class])
        context.unavailable_offerings.family_sizes = {
            vm_size.name: FamilySize(vm_size.family or vm_size.name, vm_size.vcpus) for vm_size in facts.sizes
        }
        # Running nodes use quota up, and need their offerings and prices to be consolidated. So the operator plans
        # without quotas, and treats a lack of quota as a lack of capacity.
        context.unavailable_offerings.quotas = facts.quotas
        unlimited = replace(facts, quotas={})
        state = class_state(node_class, unlimited, context.settings, context.now(), self._is_maintenance_time)
        return replace(state, price_failures=facts.price_failures, spot_problem=_NO_SPOT_NOTICE)

    def forget_lists(self) -> None:
        self._context.reader.forget_lists()

    def omitted(self, node_class: Object, facts: Facts, node: Running) -> str | None:
        """Only a community gallery's versions can be read by name. VM sizes and the shared gallery are only listed."""
        assert isinstance(facts, AzureFacts)
        unlisted = (image for image in node.image or () if self._context.reader.lacks_version(facts, image))
        return next((f"the image {image}" for image in unlisted), None)

    def ensure(self, node_class: Object) -> None:
        pass

    def remove(self, node_class: Object) -> None:
        pass

    def expire(self, wanted: Sequence[PoolPlan]) -> None:
        pass

    def _is_maintenance_time(self) -> bool:
        """Says whether the maintenance window is open. A cluster without a window is always open to maintenance."""
        cluster = self._context.cluster.started
        window = cluster.config_map(_WINDOWS) or {}
        edges = [window.get(key, "").strip() for key in _EDGES]
        if not any(edges):
            return True
        try:
            start, end = map(datetime.fromisoformat, edges)
            return start < cluster.now() < end
        except (ValueError, TypeError):
            needs = f"both {' and '.join(_EDGES)}, as times such as 2027-01-31T02:00:00Z"
            raise CloudError(f"the ConfigMap {_WINDOWS} needs {needs}") from None
