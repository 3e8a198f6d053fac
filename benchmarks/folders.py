"""Writes two seeded folders of manifests for `benchmarks.workload`: `python -m benchmarks.folders FOLDER`.

`batch` has large pods on spot instances of either architecture. In `mixed`, half the workloads must spread over zones,
and others have anti-affinity, a zone of their own or a higher priority.
"""

import random
import sys
from pathlib import Path

from tests.rig.cluster.autoscaling import BOUGHT, ZONE, daemon_set, deployment
from tests.rig.manifests import ec2_class, node_pool, term, write_yaml

HOSTNAME = "kubernetes.io/hostname"


def nodes(*requirements):
    selector = [{"tags": {"karpenter.sh/discovery": "demo"}}]
    terms = {"subnetSelectorTerms": selector, "securityGroupSelectorTerms": selector}
    kinds = term("karpenter.k8s.aws/instance-category", "In", "c", "m", "r")
    pool = node_pool(kinds, term("karpenter.k8s.aws/instance-generation", "Gt", "2"), *requirements)
    pool["spec"]["disruption"] = {"consolidateAfter": "10s", "budgets": [{"nodes": "50%"}]}
    return [ec2_class(role="KarpenterNodeRole-demo", **terms), pool, daemon_set("network", "300m")]


def batch(generator):
    yield from nodes(term(BOUGHT, "In", "spot", "on-demand"))
    for number in range(10):
        millicores, replicas = generator.choice([1000, 2000, 3500, 4000, 7000, 8000, 15000]), generator.randint(8, 35)
        mebibytes = int(millicores * generator.choice([1, 2, 4, 7.5]))
        yield deployment(f"job{number}", replicas, f"{millicores}m", f"{mebibytes}Mi")


def mixed(generator):
    yield from nodes(term(BOUGHT, "In", "on-demand"), term("kubernetes.io/arch", "In", "amd64"))
    yield {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 1000}
    intolerant = daemon_set("agent", "200m")
    del intolerant["spec"]["template"]["spec"]["tolerations"]
    yield intolerant
    for number in range(24):
        name, kind, millicores, spec = f"s{number}", number % 6, generator.choice([100, 250, 500, 1000, 2000]), {}
        own = {"labelSelector": {"matchLabels": {"app": name}}}
        if kind in (0, 1, 2):
            spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
            spec["topologySpreadConstraints"] = [own | spread]
        if kind in (2, 3):
            apart = {"requiredDuringSchedulingIgnoredDuringExecution": [own | {"topologyKey": HOSTNAME}]}
            spec["affinity"] = {"podAntiAffinity": apart}
        if kind == 4 and number < 12:
            spec["nodeSelector"] = {ZONE: "us-east-1b"}
        if number % 5 == 0:
            spec["priorityClassName"] = "high"
        replicas = generator.randint(3, 9) if kind in (2, 3) else generator.randint(5, 25)
        yield deployment(name, replicas, f"{millicores}m", f"{millicores * generator.choice([1, 2, 4, 8])}Mi", **spec)


def main(folder):
    generator = random.Random(7)
    for manifests in (batch, mixed):
        own = Path(folder) / manifests.__name__
        own.mkdir(parents=True, exist_ok=True)
        write_yaml(own / "all.yaml", *manifests(generator))


if __name__ == "__main__":
    main(*sys.argv[1:])
