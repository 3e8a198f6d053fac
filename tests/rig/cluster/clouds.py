"""Wraps each fake cloud for tests: its environment, the operator's flags, a node class, and its instances."""

import math
from contextlib import contextmanager
from dataclasses import dataclass, field

from tests.rig.aws.account import fill
from tests.rig.aws.front import FakeAws
from tests.rig.azure import sample
from tests.rig.azure.server import serve


@dataclass
class Running:
    """An instance, as its own kubelet and the cloud's controller manager would see it."""

    name: str
    provider_id: str
    user_data: str
    image: str
    labels: dict
    cpus: int
    mebibytes: int
    eviction_mebibytes: int
    reserved: dict
    # These are the extended resources that its device plugins would report.
    devices: dict = field(default_factory=dict)


def _placed(instance_type, architecture, region, zone):
    return {
        "node.kubernetes.io/instance-type": instance_type,
        "kubernetes.io/arch": architecture,
        "kubernetes.io/os": "linux",
        "topology.kubernetes.io/region": region,
        "topology.kubernetes.io/zone": zone,
    }


class Aws:
    """`fake` is the `FakeAws`, and `cluster` what `fill` made in it."""

    name, class_kind, class_group = "aws", "EC2NodeClass", "karpenter.k8s.aws"

    def __init__(self, fake, zones="abc"):
        self.fake, self.cluster, self.env = fake, fill(fake, zones=zones), fake.env
        self.flags = ["--cluster-name=demo"]

    def node_class(self, name="default", **spec):
        selector = [{"tags": {"karpenter.sh/discovery": "demo"}}]
        usual = {
            "role": self.cluster.role,
            "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "subnetSelectorTerms": selector,
            "securityGroupSelectorTerms": selector,
        }
        kind = {"apiVersion": f"{self.class_group}/v1", "kind": self.class_kind}
        return kind | {"metadata": {"name": name}, "spec": usual | spec}

    def machine_ids(self):
        return {instance.provider_id for instance in self.fake.fleet.running()}

    def writes(self):
        return self.fake.writes()

    def lose(self, provider_id):
        """Terminates an instance without notice."""
        self.fake.admin("ec2:TerminateInstances", InstanceIds=[provider_id.rpartition("/")[2]])

    def describe(self, provider_id):
        instance = self.fake.fleet.instances[provider_id.rpartition("/")[2]]
        info = self.fake.market.types[instance.instance_type]
        arm = "arm64" in info["ProcessorInfo"]["SupportedArchitectures"]
        cpus, network = info["VCpuInfo"]["DefaultVCpus"], info["NetworkInfo"]
        pods = network["MaximumNetworkInterfaces"] * (network["Ipv4AddressesPerInterface"] - 1) + 2
        millicores = sum((60, 10, 5, 5)[:cpus]) + int(2.5 * max(cpus - 4, 0))
        return Running(
            f"{instance.id}.ec2.internal",
            provider_id,
            instance.user_data,
            instance.image_id,
            _placed(instance.instance_type, "arm64" if arm else "amd64", self.fake.region, instance.zone),
            cpus,
            math.floor((info["MemoryInfo"]["SizeInMiB"] - 64 * arm) * 0.925),
            100,
            {"cpu": f"{millicores}m", "memory": f"{11 * pods + 255}Mi"},
            _gpus(info),
        )


def _gpus(info):
    gpus = info.get("GpuInfo", {}).get("Gpus", ())
    return {f"{gpu['Manufacturer'].lower()}.com/gpu": str(gpu["Count"]) for gpu in gpus if gpu["Count"]}


class Azure:
    """`fake` is the `Arm`."""

    name, class_kind, class_group = "azure", "AKSNodeClass", "karpenter.azure.com"

    def __init__(self, fake):
        self.fake, self.env = fake, fake.environment
        self.flags = [f"--cluster-name={sample.CLUSTER}"]

    def node_class(self, name="default", **spec):
        kind = {"apiVersion": f"{self.class_group}/v1beta1", "kind": self.class_kind}
        return kind | {"metadata": {"name": name}, "spec": spec}

    def machine_ids(self):
        """In the case that Azure's controller manager gives them."""
        running = (each for each in self.fake.machines if each["properties"]["provisioningState"] == "Succeeded")
        return {f"azure://{each['id']}".replace(sample.NODE_GROUP, sample.NODE_GROUP.lower()) for each in running}

    def writes(self):
        return self.fake.writes

    def lose(self, provider_id):
        self.fake.evict(provider_id.rpartition("/")[2])

    def describe(self, provider_id):
        machine = self.fake.get(provider_id.removeprefix("azure://"))
        size = machine["properties"]["hardwareProfile"]["vmSize"]
        sku = next(each for each in self.fake.skus if each["name"] == size)
        facts = {each["name"]: each["value"] for each in sku["capabilities"]}
        zone = f"{sample.REGION}-{machine['zones'][0]}" if machine.get("zones") else "0"
        return Running(
            machine["name"],
            provider_id,
            self.fake.custom_data(machine),
            next(iter(machine["properties"]["storageProfile"]["imageReference"].values())),
            _placed(size, "arm64" if facts["CpuArchitectureType"] == "Arm64" else "amd64", sample.REGION, zone),
            int(facts["vCPUs"]),
            math.ceil(float(facts["MemoryGB"]) * 1024 * 0.925),
            750,
            {},
        )


@contextmanager
def fake_cloud(name="aws", zones="abc", **options):
    """A fresh account. On AWS, `zones` are the letters of its subnets' zones and the options are those of `FakeAws`."""
    with FakeAws(**options) if name == "aws" else serve() as fake:
        yield Aws(fake, zones) if name == "aws" else Azure(fake)
