import json
import random

import pytest

from nodeyard.manifests.files import Text
from nodeyard.manifests.loading import load_texts
from nodeyard.model.settings import Settings
from nodeyard.planning.simulate.workloads.kinds import WORKLOAD_KINDS
from nodeyard.planning.simulate.workloads.reading import read_workloads
from tests.rig.kubernetes.api import Refused
from tests.rig.kubernetes.control_plane import ControlPlane

GPU, PAGES = "nvidia.com/gpu", "hugepages-2Mi"
# Each case is the requests, the limits, and whether Kubernetes accepts them.
CASES = [
    ({"cpu": 2}, {"cpu": 1}, False),
    ({"memory": "1Gi"}, {"memory": "1G"}, False),
    ({"memory": "1G"}, {"memory": "1Gi"}, True),
    ({"cpu": "1000m"}, {"cpu": 1}, True),
    ({"cpu": "0.0009"}, {"cpu": "0.0001"}, True),
    ({"cpu": 1}, {"cpu": 0}, False),
    ({}, {GPU: 0.5}, False),
    ({GPU: "250m"}, {GPU: "250m"}, False),
    ({}, {GPU: "2000m"}, True),
    ({GPU: 1}, {}, False),
    ({GPU: 0}, {}, False),
    ({GPU: 1}, {GPU: 2}, False),
    ({GPU: 1}, {GPU: "1"}, True),
    ({"kubernetes.io/thing": "500m"}, {}, True),
    ({"cpu": 1, PAGES: "4Mi"}, {}, False),
    ({"cpu": 1, PAGES: "4Mi"}, {PAGES: "4Mi"}, True),
    ({}, {"gpu": 1}, False),
    ({"Memory": "1Gi"}, {}, False),
    ({"memory": "512m"}, {}, True),
]


def workload(requests, limits, kind="Deployment", place="containers"):
    pod = {"containers": [{"name": "main", "image": "app"}]}
    pod[place] = [{"name": "app", "image": "app", "resources": {"requests": requests, "limits": limits}}]
    head = {"kind": kind, "metadata": {"name": "app", "namespace": "default"}}
    if kind == "Pod":
        return head | {"apiVersion": "v1", "spec": pod}
    template = {"metadata": {"labels": {"app": "a"}}, "spec": pod}
    return head | {"apiVersion": "apps/v1", "spec": {"selector": {"matchLabels": {"app": "a"}}, "template": template}}


def read(*objects):
    texts = [Text(f"{number}.yaml", json.dumps(each)) for number, each in enumerate(objects)]
    return read_workloads(load_texts(texts, WORKLOAD_KINDS, {}), Settings())


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane")) as plane:
        yield plane


@pytest.mark.parametrize(("kind", "place"), [("Deployment", "containers"), ("Pod", "initContainers")])
@pytest.mark.parametrize(("requests", "limits", "accepted"), CASES)
def test_a_workload_that_would_be_rejected_is_an_error_and_gets_no_pod(requests, limits, accepted, kind, place):
    found = read(workload(requests, limits, kind, place))
    errors = {finding.rule for finding in found.findings if finding.severity == "error"}
    assert (errors, len(found.pending)) == ((set(), 1) if accepted else ({"resources-invalid"}, 0))


def test_a_real_api_server_agrees(plane):
    def accepts(requests, limits):
        try:
            plane.api.create(workload(requests, limits), dry_run=True)
        except Refused as refusal:
            assert "resources" in str(refusal)
            return False
        return True

    assert [(requests, limits, accepts(requests, limits)) for requests, limits, _ in CASES] == CASES


def test_memory_in_thousandths_is_a_warning_unless_kubernetes_would_print_it_so():
    (finding,) = read(workload({"memory": "512m"}, {})).findings
    assert (finding.rule, finding.severity, finding.fix) == (
        "quantity-in-thousandths",
        "warning",
        "did you mean 512Mi?",
    )
    assert read(workload({"memory": "1288490188800m"}, {})).findings == []


LIMIT_RANGES = [
    [{"type": "Pod", "max": {"cpu": "2"}}],
    [{"type": "Pod", "min": {"cpu": "1"}}],
    [{"type": "Pod", "maxLimitRequestRatio": {"cpu": "1.5"}}],
    [{"type": "Container", "maxLimitRequestRatio": {"cpu": "2"}}],
    [{"type": "Container", "min": {"cpu": "500m"}, "max": {"cpu": "1500m"}}],
    [{"type": "Pod", "max": {"cpu": "3"}}, {"type": "Container", "default": {"cpu": "1"}}],
]


def random_pod(chance, namespace):
    def container(name, **more):
        request, limit = sorted(chance.choices([250, 500, 1000, 2000], k=2))
        parts = {"requests": {"cpu": f"{request}m"}, "limits": {"cpu": f"{limit}m"}}
        resources = {part: value for part, value in parts.items() if chance.random() < 0.75}
        return {"name": name, "image": "app", "resources": resources, **more}

    first = chance.choice([[], [], [container("init")], [container("side", restartPolicy="Always")]])
    spec = {"initContainers": first, "containers": [container(name) for name in "ab"[: chance.randint(1, 2)]]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app", "namespace": namespace}, "spec": spec}


@pytest.mark.parametrize("number", range(len(LIMIT_RANGES)))
def test_a_limit_range_refuses_the_pods_that_a_real_api_server_refuses(plane, number):
    chance, metadata = random.Random(number), {"name": "bounds", "namespace": f"limited-{number}"}
    limits = {"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": LIMIT_RANGES[number]}}
    plane.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": metadata["namespace"]}})
    plane.api.create(limits)
    answers = set()
    for pod in (random_pod(chance, metadata["namespace"]) for _ in range(20)):
        try:
            plane.api.create(pod, dry_run=True)
            accepted = True
        except Refused:
            accepted = False
        found = read(pod, limits)
        assert (len(found.pending), bool(found.findings)) == ((1, False) if accepted else (0, True)), pod
        answers.add(accepted)
    assert answers == {True, False}
