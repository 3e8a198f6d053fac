"""AWS as a `CloudApi`: one session, and the parts that share it."""

from collections.abc import Sequence

from nodeyard.apis.schema import Object
from nodeyard.aws.api.classes import Ec2NodeClassProvider
from nodeyard.aws.api.facts.cluster import control_plane
from nodeyard.aws.api.facts.reader import FactReader
from nodeyard.aws.api.instanceprovider import Ec2InstanceProvider
from nodeyard.aws.api.instances import Instances
from nodeyard.aws.api.interruptions import Queue
from nodeyard.aws.api.launch.choice import Chooser
from nodeyard.aws.api.launch.launcher import LaunchContext
from nodeyard.aws.api.launch.unavailableofferings import UnavailableOfferings
from nodeyard.aws.api.session import Session
from nodeyard.aws.api.templates.profiles import Profiles
from nodeyard.aws.api.templates.standalone import StandaloneTemplates
from nodeyard.aws.api.templates.store import TemplateStore
from nodeyard.aws.automode.nodeclass import NodeClass
from nodeyard.aws.managedpools.pool import CapaPool
from nodeyard.aws.nodeclass.ec2nodeclass import EC2NodeClass
from nodeyard.aws.settings import AwsSettings
from nodeyard.cloudprovider.api import Identity, Progress
from nodeyard.cloudprovider.identity import ControlPlane
from nodeyard.cloudprovider.instances import AttachedCluster
from nodeyard.cloudprovider.resolver import Facts
from nodeyard.model.managedpools import MachinePoolPair
from nodeyard.model.settings import Settings


class LiveAws:
    """Only `read_facts` can do without the cluster's name."""

    def __init__(self, settings: Settings) -> None:
        session, cluster, name = Session(settings.region), AttachedCluster(), settings.cluster_name or ""
        store, profiles = TemplateStore(session, name, cluster.now), Profiles(session, name)
        context = LaunchContext(
            session, name, cluster, store, Instances(session, name), UnavailableOfferings(cluster.now), {}, Chooser()
        )
        queue = settings.of(AwsSettings).interruption_queue
        self._session, self._cluster_name = session, settings.cluster_name
        self._reader = FactReader(session, settings, cluster.now)
        self.templates = StandaloneTemplates(session, store, profiles)
        self.node_classes = Ec2NodeClassProvider(context, self._reader, profiles, settings)
        self.instances = Ec2InstanceProvider(context, Queue(session, queue) if queue else None)

    def identity(self) -> Identity:
        return Identity(self._reader.account(), self._session.region, self._cluster_name)

    def control_plane(self) -> ControlPlane:
        return control_plane(self._session, self._cluster_name or "")

    def read_facts(
        self, node_classes: Sequence[Object], progress: Progress | None = None, pools: Sequence[MachinePoolPair] = ()
    ) -> Facts:
        as_ec2 = (one.as_ec2() if isinstance(one, NodeClass) else one for one in node_classes)
        classes = [one for one in as_ec2 if isinstance(one, EC2NodeClass)]
        return self._reader.read(classes, progress, pools=[CapaPool(pair) for pair in pools])
