"""Seeded nodes and pods that exercise each of kube-scheduler's filters and scores."""

import random

from nodeyard.apis.labels import HOSTNAME, ZONE
from tests.scheduling import kit

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def _constraints(app, first):
    in_zone = {"weight": 50, "preference": {"matchExpressions": [kit.expression(ZONE, "In", "b")]}}
    in_other_zone = {"weight": 20, "preference": {"matchExpressions": [kit.expression(ZONE, "In", "c")]}}
    near_first = {"weight": 30, "podAffinityTerm": kit.term(first, ZONE)}
    apart = {"weight": 100, "podAffinityTerm": kit.term(app, HOSTNAME)}
    return [
        {},
        {"topologySpreadConstraints": [kit.spread(app)]},
        {"topologySpreadConstraints": [kit.spread(app, HOSTNAME)]},
        {"topologySpreadConstraints": [kit.spread(app, when="ScheduleAnyway")]},
        {"affinity": kit.apart(kit.term(app, ZONE))},
        {"affinity": kit.near(kit.term(first, HOSTNAME))},
        {"affinity": {"podAntiAffinity": {PREFERRED: [apart]}, "podAffinity": {PREFERRED: [near_first]}}},
        {"affinity": {"nodeAffinity": {PREFERRED: [in_other_zone, in_zone]}}},
        {"tolerations": [{"key": "team", "operator": "Exists"}]},
        {"nodeSelector": {ZONE: "a"}},
    ]


def binding_case(seed):
    """Returns Nodes, ReplicaSets, and pods in the order in which to bind them. Half of the workloads have an owner."""
    generator = random.Random(seed)
    nodes = []
    for number, effect in enumerate([None, None, None, None, "PreferNoSchedule", "NoSchedule"]):
        cpus = generator.choice([2, 4, 8])
        memory = f"{cpus * generator.choice([2, 4, 8])}Gi"
        taints = [{"key": "team", "effect": effect}] if effect else []
        nodes.append(kit.node(f"s{seed}-n{number}", str(cpus), memory, zone="abc"[number % 3], taints=taints))
    owners, pods = [], []
    for number in range(10):
        app = f"s{seed}-app{number}"
        cpu, memory = f"{generator.randint(1, 9) * 100}m", f"{generator.randint(1, 12) * 128}Mi"
        spec = _constraints(app, f"s{seed}-app0")[number]
        replicas = kit.replicas(generator.randint(3, 7), app, cpu, memory, namespace="shop", **spec)
        for pod in replicas if number == 8 else ():
            del pod["spec"]["containers"][0]["resources"]["requests"]["memory" if seed % 2 else "cpu"]
        if (number + seed) % 2:
            owners.append(kit.workload("ReplicaSet", replicas[0], selector={"matchLabels": {"app": app}}))
            name = owners[-1]["metadata"]["name"]
            owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": True}
            for pod in replicas:
                pod["metadata"]["ownerReferences"] = [owner]
        pods += replicas
    generator.shuffle(pods)
    return nodes, owners, pods
