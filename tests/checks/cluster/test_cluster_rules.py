"""Rules that compare NodePools with the workloads, add-ons and NodeClaims beside them."""

import pytest

import nodeyard
from tests.checks.manifests import AWS, ec2_class, pool

EVERYTHING = [{"operator": "Exists"}]
UNRESERVED = ["warning interface-not-reserved"]
BLOCKS, MISSING = ["warning pdb-blocks-eviction"], ["warning add-on-missing"]


def workload(name="app", kind="Deployment", replicas=1, image="app:1", annotations=None, limits=None, **spec):
    container = {"name": "main", "image": image, "resources": {"limits": limits or {}}}
    metadata = {"labels": {"app": name}, "annotations": annotations or {}}
    template = {"metadata": metadata, "spec": {"containers": [container], **spec}}
    counted = {} if kind == "DaemonSet" else {"replicas": replicas}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": {"template": template} | counted}


def add_on(image, kind="DaemonSet", args=(), **variables):
    built = workload(image.rpartition("/")[2], kind, image=f"mirror.example/{image}:v1", tolerations=EVERYTHING)
    env = [{"name": name, "value": value} for name, value in variables.items()]
    built["spec"]["template"]["spec"]["containers"][0] |= {"args": list(args), "env": env}
    return built


def pdb(name="keep", **spec):
    spec = {"selector": {"matchLabels": {"app": "app"}}} | spec
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec}


def hpa(least):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "app"}, "minReplicas": least, "maxReplicas": 5}
    return {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "a"}, "spec": spec}


@pytest.fixture
def found(write):
    def found(*objects, types="m6i.large", image="al2023@v20250915", of_class=None, **node):
        name = write("all.yaml", pool(f"type In {types}", node=node), ec2_class(image, **of_class or {}), *objects)
        return sorted(f"{finding.severity} {finding.rule}" for finding in nodeyard.check(name).findings)

    return found


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([workload(), pdb(minAvailable=1)], BLOCKS),
        ([workload(replicas=2), pdb(minAvailable=1)], []),
        ([workload(replicas=3), pdb(minAvailable="80%")], BLOCKS),
        ([workload(replicas=3), pdb(maxUnavailable="10%")], []),
        ([workload(replicas=9), pdb(maxUnavailable=0)], BLOCKS),
        ([workload(replicas=9), pdb(maxUnavailable=1), pdb("other", maxUnavailable=1)], BLOCKS),
        ([workload(), pdb(minAvailable=1), hpa(2)], []),
        ([workload(replicas=3), pdb(minAvailable=1), hpa(1)], BLOCKS),
        ([workload(replicas="${COUNT}"), pdb(minAvailable=1)], []),
        ([workload(nodeSelector={"group": "system"}), pdb(minAvailable=1)], []),
        ([workload(), pdb(minAvailable=[1]), pdb("other", selector=3)], []),
    ],
)
def test_a_pdb_that_allows_no_eviction(found, objects, expected):
    assert found(*objects) == expected


@pytest.mark.parametrize(("kind", "severity"), [("DaemonSet", "warning"), ("Deployment", "note")])
def test_do_not_disrupt_on_pods_that_never_finish(found, kind, severity):
    protected = workload(kind=kind, annotations={"karpenter.sh/do-not-disrupt": "true"})
    assert found(protected) == [f"{severity} pod-blocks-disruption"]


def test_cilium_needs_its_startup_taint(found):
    agent = workload(
        "cilium", "DaemonSet", image="mirror.example:5000/cilium/cilium:v1@sha256:0", tolerations=EVERYTHING
    )
    config = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "cilium-config"}, "data": {}}
    assert found(agent) == ["warning startup-taint-missing"]
    assert found(agent, config) == []
    assert found(agent, startupTaints=[{"key": "node.cilium.io/agent-not-ready", "effect": "NoExecute"}]) == []


def test_something_removes_a_startup_taint(found):
    taints = [{"key": "efs.csi.aws.com/agent-not-ready", "effect": "NoExecute"}]
    proxy = workload("kube-proxy", "DaemonSet")
    driver = {"name": "efs", "kind": "DaemonSet", "image": "amazon/aws-efs-csi-driver:v2"}
    assert found(workload(), startupTaints=taints) == []
    assert found(proxy, startupTaints=taints) == MISSING
    assert found(workload(**driver), startupTaints=taints) == MISSING
    assert found(proxy, workload(**driver, tolerations=EVERYTHING), startupTaints=taints) == []


def test_something_registers_a_requested_device(found):
    user = workload(limits={"nvidia.com/gpu": 1}, tolerations=EVERYTHING)
    plugin = workload("plugin", "DaemonSet", image="nvcr.io/nvidia/k8s-device-plugin:v1", nodeSelector={"later": "yes"})
    taints = [{"key": "team", "effect": "NoSchedule"}]
    assert found(user, plugin, types="g5.xlarge") == []
    assert found(user, plugin, types="g5.xlarge", taints=taints) == MISSING
    assert found(user, plugin, taints=taints) == []
    assert found(user, plugin, types="g5.xlarge", taints=taints, image="bottlerocket@v1.60.0") == []


@pytest.mark.parametrize(("reason", "is_reported"), [("ResourceNotRegistered", True), ("NodeNotFound", False)])
def test_a_node_that_waits(found, reason, is_reported):
    claim = {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodeClaim",
        "metadata": {"name": "web-1"},
        "spec": {"nodeClassRef": AWS, "requirements": []},
        "status": {"conditions": [{"type": "Initialized", "status": "Unknown", "reason": reason}]},
    }
    assert ("warning node-not-initialized" in found(claim)) == is_reported


def test_feature_discovery_reaches_the_nodes_that_a_plugin_selects(found):
    selector = {"feature.node.kubernetes.io/pci-10de.present": "true"}
    plugin = workload(
        "plugin", "DaemonSet", image="nvidia/k8s-device-plugin", nodeSelector=selector, tolerations=EVERYTHING
    )
    worker = {"name": "nfd", "kind": "DaemonSet", "image": "nfd/node-feature-discovery:v1"}
    gpus = {"types": "g5.xlarge", "taints": [{"key": "nvidia.com/gpu", "value": "true", "effect": "NoSchedule"}]}
    assert (
        found(plugin, workload(**worker, tolerations=[{"key": "nvidia.com/gpu", "value": "present"}]), **gpus)
        == MISSING
    )
    assert found(plugin, workload(**worker, tolerations=EVERYTHING), **gpus) == []


@pytest.mark.parametrize(
    ("value", "expected"), [("false", MISSING), ("true", ["note trunk-label-missing", *UNRESERVED])]
)
def test_the_vpc_cni_enables_the_interfaces_that_pods_request(found, value, expected):
    agent = add_on("amazon-k8s-cni", ENABLE_POD_ENI=value)
    assert found(agent, workload(limits={"vpc.amazonaws.com/pod-eni": 1})) == expected


def test_an_interface_that_the_vpc_cni_takes_is_reserved(found):
    custom = {"AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG": "true"}
    agent = add_on("amazon-k8s-cni", **custom)
    assert found(agent) == UNRESERVED
    assert found(agent, of_class={"kubelet": {"maxPods": 20}}) == []
    assert found(add_on("amazon-k8s-cni", **custom, ENABLE_PREFIX_DELEGATION="true")) == []
    assert found(agent, add_on("karpenter/controller", "Deployment", RESERVED_ENIS="1")) == [
        "note controller-on-own-nodes"
    ]


def test_the_load_balancer_controller_finds_its_vpc(found):
    image = "aws-load-balancer-controller"
    assert found(add_on(image, "Deployment")) == ["warning metadata-unreachable"]
    assert found(add_on(image, "Deployment", ["--aws-vpc-id=vpc-1"])) == []
    assert found(add_on(image, "Deployment"), of_class={"metadataOptions": {"httpPutResponseHopLimit": 2}}) == []


@pytest.mark.parametrize(("value", "expected"), [("true", ["warning spot-rebalance-loop"]), ("false", [])])
def test_the_termination_handler_leaves_rebalancing_alone(found, value, expected):
    assert found(add_on("aws-node-termination-handler", ENABLE_REBALANCE_DRAINING=value)) == expected


def test_a_storage_driver_is_advised_its_startup_taint(found):
    assert found(add_on("aws-ebs-csi-driver")) == ["note startup-taint-missing"]


def test_to_tolerate_a_startup_taint_does_not_remove_it(found):
    taints = [{"key": "example.com/warm", "effect": "NoSchedule"}]
    agent = workload(kind="DaemonSet", tolerations=[{"key": "example.com/warm", "operator": "Exists"}])
    assert found(agent, startupTaints=taints) == ["note add-on-missing"]
    assert found(agent, add_on("remover", args=["--taint=example.com/warm"]), startupTaints=taints) == []


@pytest.mark.parametrize(("pods", "expected"), [(None, ["note"]), (20, ["warning"]), (14, [])])
def test_ciliums_range_holds_a_nodes_pods(found, pods, expected):
    data = {"ipam": "cluster-pool", "cluster-pool-ipv4-mask-size": "28"}
    config = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "cilium-config"}, "data": data}
    findings = found(add_on("cilium"), config, of_class=pods and {"kubelet": {"maxPods": pods}})
    assert findings == [f"{severity} pod-range-too-small" for severity in expected]


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        ({"karpenter.sh/do-not-disrupt": "yes"}, ["warning"]),
        ({"karpenter.sh/do-not-disrupt": "30m"}, []),
        ({"karpenter.sh/do-not-evict": "true"}, ["warning"]),
        ({"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}, ["note"]),
    ],
)
def test_an_annotation_that_karpenter_does_not_read(found, annotations, expected):
    assert found(workload(annotations=annotations)) == [f"{severity} annotation-ignored" for severity in expected]


def test_do_not_disrupt_belongs_in_the_pod_template(found):
    misplaced = workload()
    misplaced["metadata"]["annotations"] = {"karpenter.sh/do-not-disrupt": "true"}
    assert found(misplaced) == ["warning annotation-ignored"]


def test_a_grace_period_ends_the_protection_of_a_job(found):
    job = workload(kind="Job", annotations={"karpenter.sh/do-not-disrupt": "true"}) | {"apiVersion": "batch/v1"}
    assert found(job) == []
    assert found(job, terminationGracePeriod="1h") == ["note annotation-ignored"]
