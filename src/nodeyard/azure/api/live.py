"""Azure as a `CloudApi`: one session, and the parts that share it."""

from collections.abc import Sequence

from nodeyard.apis.schema import Object
from nodeyard.azure.api.classes import AzureNodeClassProvider
from nodeyard.azure.api.context import Context
from nodeyard.azure.api.facts.cluster import control_plane
from nodeyard.azure.api.instanceprovider import AzureInstanceProvider
from nodeyard.azure.nodeclass.aksnodeclass import AKSNodeClass
from nodeyard.cloudprovider.api import Identity, Progress
from nodeyard.cloudprovider.identity import ControlPlane
from nodeyard.cloudprovider.resolver import Facts
from nodeyard.model.managedpools import MachinePoolPair
from nodeyard.model.settings import Settings


class LiveAzure:
    """Given a region, `identity` and `read_facts` can do without the cluster's name."""

    templates = None

    def __init__(self, settings: Settings) -> None:
        context = Context(settings)
        self._reader, self._cluster_name = context.reader, settings.cluster_name
        self.node_classes, self.instances = AzureNodeClassProvider(context), AzureInstanceProvider(context)

    def identity(self) -> Identity:
        return Identity(self._reader.subscription(), self._reader.region(), self._cluster_name)

    def control_plane(self) -> ControlPlane:
        return control_plane(self._reader.managed_cluster())

    def read_facts(
        self, node_classes: Sequence[Object], progress: Progress | None = None, pools: Sequence[MachinePoolPair] = ()
    ) -> Facts:
        return self._reader.read([one for one in node_classes if isinstance(one, AKSNodeClass)], progress)
