"""Audits generated dumps of three sizes, and prints the CPU time and peak memory of each.

`python -m benchmarks.audit NODES [json|yaml] [audit|simulate]` measures one size, form and command.

Each node is an m6i.2xlarge with 20 pods, of about the size that kubectl prints. Each workload has 20 replicas, every
tenth has a PodDisruptionBudget, and one in twenty of those allows no eviction. The dump is piped, and never on disk.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

SIZES = (1250, 2500, 5000)
MOST_SECONDS, MOST_MEGABYTES = 60, 1500
PODS_A_NODE = 20
THEN = "2026-12-01T10:00:00Z"
IMAGE = "registry.example/shop/service"
CLASS = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "bottlerocket"}


def conditions(*names):
    return [{"type": name, "status": "True", "lastProbeTime": None, "lastTransitionTime": THEN} for name in names]


def node_and_claim():
    labels = {
        "karpenter.sh/nodepool": "web",
        "karpenter.sh/capacity-type": "on-demand",
        "karpenter.sh/initialized": "true",
        "karpenter.k8s.aws/instance-family": "m6i",
        "karpenter.k8s.aws/instance-cpu": "8",
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "example.com/team": "web",
        "node.kubernetes.io/instance-type": "m6i.2xlarge",
        "topology.kubernetes.io/zone": "us-east-1@zone@",
    }
    room = {"cpu": "7910m", "memory": "28Gi", "pods": "58", "ephemeral-storage": "17Gi"}
    size = {"allocatable": room, "capacity": room | {"cpu": "8"}}
    provider = {"providerID": "aws:///us-east-1@zone@/i-@node@"}
    images = [{"names": [f"{IMAGE}-{n}@sha256:{'0' * 64}", f"{IMAGE}-{n}:1"], "sizeBytes": 10**8} for n in range(15)]
    node = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": "node-@node@", "labels": labels | {"kubernetes.io/hostname": "node-@node@"}},
        "spec": provider,
        "status": size | {"conditions": conditions("Ready"), "images": images},
    }
    claim = {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodeClaim",
        "metadata": {"name": "web-@node@", "creationTimestamp": THEN, "labels": labels},
        "spec": {"nodeClassRef": CLASS, "requirements": []},
        "status": size | provider | {"conditions": conditions("Launched", "Registered", "Initialized", "Ready")},
    }
    return node, claim


def pod():
    probe = {"httpGet": {"path": "/ready", "port": 80, "scheme": "HTTP"}, "periodSeconds": 5, "timeoutSeconds": 1}
    container = {
        "name": "main",
        "image": f"{IMAGE}:1",
        "resources": {"requests": {"cpu": "@cpu@m", "memory": "512Mi"}},
        "env": [{"name": f"OPTION_{n}", "value": "a value of some length"} for n in range(10)],
        "ports": [{"containerPort": 80, "protocol": "TCP"}],
        "readinessProbe": probe,
        "livenessProbe": probe,
        "volumeMounts": [{"name": "token", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}],
    }
    token = {"sources": [{"serviceAccountToken": {"path": "token"}}, {"configMap": {"name": "kube-root-ca.crt"}}]}
    state = {"name": "main", "imageID": f"{IMAGE}@sha256:{'0' * 64}", "state": {"running": {"startedAt": THEN}}}
    taints = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": "app-@app@-5f7c9-@pod@",
            "namespace": "default",
            "uid": "uid-@pod@",
            "creationTimestamp": THEN,
            "labels": {"app": "app-@app@", "pod-template-hash": "5f7c9"},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "app-@app@-5f7c9"}],
        },
        "spec": {
            "nodeName": "node-@node@",
            "containers": [container],
            "tolerations": [{"key": key, "operator": "Exists", "effect": "NoExecute"} for key in taints],
            "volumes": [{"name": "token", "projected": token}],
        },
        "status": {
            "phase": "Running",
            "startTime": THEN,
            "conditions": conditions("PodReadyToStartContainers", "Initialized", "Ready", "PodScheduled"),
            "containerStatuses": [state],
        },
    }


def pdb(app):
    allowed = 1 if app % 200 else 0
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": f"app-{app}", "namespace": "default"},
        "spec": {"maxUnavailable": allowed, "selector": {"matchLabels": {"app": f"app-{app}"}}},
        "status": {"disruptionsAllowed": allowed, "expectedPods": PODS_A_NODE},
    }


def filled(template, **values):
    for name, value in values.items():
        template = template.replace(f"@{name}@", str(value))
    return template


def items(nodes, text):
    pool, node_class = yaml.safe_load_all((Path(__file__).parents[1] / "examples/aws/nodes.yaml").read_text())
    del pool["spec"]["limits"]
    yield from map(text, (pool, node_class, *map(pdb, range(0, nodes, 10))))
    templates, one_pod = [text(each) for each in node_and_claim()], text(pod())
    for node in range(nodes):
        yield from (filled(each, node=node, zone="abc"[node % 3]) for each in templates)
    for number in range(nodes * PODS_A_NODE):
        app = number % nodes
        yield filled(one_pod, app=app, pod=number, node=number // PODS_A_NODE, cpu=100 + app % 9 * 50)


def dump(nodes, form):
    if form == "yaml":
        yield "apiVersion: v1\nitems:\n"
        yield from items(nodes, lambda item: yaml.safe_dump([json.loads(json.dumps(item))]))
        yield "kind: List\n"
        return
    yield '{"apiVersion": "v1", "items": [\n'
    for index, item in enumerate(items(nodes, lambda item: json.dumps(item, indent=4).replace("\n", "\n" + " " * 8))):
        yield ",\n" + item if index else item
    yield '], "kind": "List"}\n'


def measure(nodes, form="json", verb="audit"):
    """Returns the CPU seconds and the peak in megabytes."""
    with tempfile.TemporaryFile() as output:
        command = [sys.executable, "-m", "nodeyard", verb, "-", "-o", "json"]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, text=True)
        with process.stdin as pipe:
            size = sum(map(pipe.write, dump(nodes, form)))
        _, _, usage = os.wait4(process.pid, 0)
        output.seek(0)
        result = json.load(output)
    seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
    print(f"{verb}: {nodes:,} nodes, {nodes * PODS_A_NODE:,} pods, {size / 1e6:,.0f} MB of {form}")
    print(f"  {seconds:.1f} s of CPU, {megabytes:,.0f} MB at the peak", flush=True)
    if verb == "audit":
        print(f"  price {result['price']}, settled {result['settledPrice']}, {len(result['savings'])} savings")
        print(*(f"  {caveat}" for caveat in result["caveats"]), sep="\n")
    return seconds, megabytes


def main():
    if sys.argv[1:]:
        measure(int(sys.argv[1]), *sys.argv[2:])
        return 0
    seconds, megabytes = zip(*map(measure, SIZES), strict=True)
    is_linear = all(took / nodes <= seconds[0] / SIZES[0] for took, nodes in zip(seconds, SIZES, strict=True))
    return 0 if is_linear and seconds[-1] < MOST_SECONDS and megabytes[-1] < MOST_MEGABYTES else 1


if __name__ == "__main__":
    sys.exit(main())
