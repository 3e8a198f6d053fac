"""Workloads as people have them: changed by admission, scaled, scheduled by the clock or made by other controllers."""

import pytest

import nodeyard
from tests.checks import manifests as checked
from tests.rig.manifests import CAPACITY, ec2_class, node_pool, term, write_yaml
from tests.scheduling import kit

TYPES = term("node.kubernetes.io/instance-type", "In", "m6i.large", "m6i.xlarge")
ON_DEMAND = term(CAPACITY, "In", "on-demand")


@pytest.fixture
def simulate(tmp_path):
    def simulate(*objects, pool=None, **settings):
        file = write_yaml(tmp_path / "a.yaml", pool or node_pool(TYPES, ON_DEMAND), ec2_class(), *objects)
        return nodeyard.simulate(file, **settings)

    return simulate


def thing(api_version, kind, name="web", namespace="default", **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, **fields}


def template(requests=None, limits=None, **spec):
    container = {"name": "main", "resources": {"requests": requests or {}, "limits": limits or {}}}
    return {"spec": {"containers": [container], **spec}}


def deployment(pods=None, **spec):
    return thing("apps/v1", "Deployment", spec={"template": pods or template({"cpu": "1"}), **spec})


def pods_of(simulation):
    return sorted(pod.partition("/")[2] for node in simulation.nodes for pod in node.pods)


def said(simulation):
    return [(finding.severity, finding.rule, finding.object) for finding in simulation.findings]


def test_a_runtime_class_adds_its_overhead_and_tolerations(simulate):
    taint = {"key": "sandbox", "effect": "NoSchedule"}
    runtime_class = thing(
        "node.k8s.io/v1",
        "RuntimeClass",
        "kata",
        overhead={"podFixed": {"cpu": "1"}},
        scheduling={"tolerations": [taint]},
    )
    workload = deployment(template({"cpu": "1"}, runtimeClassName="kata"))
    found = simulate(workload, runtime_class, pool=node_pool(TYPES, ON_DEMAND, taints=[taint]))
    assert ([node.instance_type for node in found.nodes], said(found)) == (["m6i.xlarge"], [])
    assert said(simulate(workload)) == [("warning", "not-modelled", "Deployment/web")]


@pytest.mark.parametrize(
    ("item", "pods", "cpu"),
    [
        ({"defaultRequest": {"cpu": "300m"}, "default": {"cpu": "1"}}, template(), 300),
        ({"max": {"cpu": "1500m"}}, template(), 1500),
        ({"min": {"cpu": "200m"}}, template(), 200),
        ({"defaultRequest": {"cpu": "300m"}}, template(limits={"cpu": "700m"}), 700),
        ({"default": {"cpu": "1"}}, template({"cpu": "100m"}), 100),
        ({"default": {"cpu": "1"}}, template({"cpu": "2"}), None),
        ({"min": {"cpu": "1"}}, template({"cpu": "100m"}), None),
    ],
)
def test_a_limit_range_gives_defaults_and_refuses_pods_in_its_namespace(simulate, item, pods, cpu):
    own = thing("v1", "LimitRange", spec={"limits": [{"type": "Container", **item}]})
    other = thing("v1", "LimitRange", "a", "other", spec={"limits": [{"type": "Container", "max": {"cpu": "1m"}}]})
    found = simulate(deployment(pods), other, own)
    assert [node.requests["cpu"].milli for node in found.nodes] == ([cpu] if cpu else [])
    assert said(found) == ([] if cpu else [("error", "resources-invalid", "Deployment/web")])


def test_a_cron_job_counts_as_one_run(simulate):
    job = {"parallelism": 2, "template": template({"cpu": "1"})}
    cron_job = thing("batch/v1", "CronJob", spec={"schedule": "@daily", "jobTemplate": {"spec": job}})
    assert pods_of(simulate(cron_job)) == ["web-0", "web-1"]
    running = thing("batch/v1", "Job", "run", spec=job)
    running["metadata"]["ownerReferences"] = [{"kind": "CronJob", "name": "web"}]
    assert pods_of(simulate(cron_job, running)) == ["run-0", "run-1"]
    cron_job["spec"]["suspend"] = True
    assert pods_of(simulate(cron_job)) == []


def test_a_rollout_counts_once_with_its_own_template_or_a_deployment_s(simulate):
    own = thing("argoproj.io/v1alpha1", "Rollout", spec={"replicas": 3, "template": template({"cpu": "1"})})
    pod = kit.pod("web-abc-x", "1")
    pod["metadata"] |= {"labels": {"rollouts-pod-template-hash": "abc"}}
    pod["metadata"] |= {"ownerReferences": [{"kind": "ReplicaSet", "name": "web-abc"}]}
    assert pods_of(simulate(own, pod)) == ["web-0", "web-1", "web-abc-x"]
    reference = {"kind": "Deployment", "name": "web", "scaleDown": "onsuccess"}
    borrowing = thing("argoproj.io/v1alpha1", "Rollout", "next", spec={"replicas": 2, "workloadRef": reference})
    assert pods_of(simulate(borrowing, deployment(replicas=5), settle=True)) == ["next-0", "next-1"]
    assert said(simulate(borrowing)) == [("warning", "not-modelled", "Rollout/next")]


def test_an_autoscaled_workload_is_simulated_at_both_bounds(simulate):
    target = {"kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "minReplicas": 3, "maxReplicas": 9}
    hpa = thing("autoscaling/v2", "HorizontalPodAutoscaler", spec=spec)
    keda = thing("keda.sh/v1alpha1", "ScaledObject", spec={"scaleTargetRef": {"name": "web"}, "maxReplicaCount": 6})

    def counts(found):
        outcomes = (found.autoscaled["minimum"].nodeyard, found.nodeyard, found.autoscaled["maximum"].karpenter)
        return [sum(len(node.pods) for node in outcome.planned) for outcome in outcomes]

    assert counts(simulate(deployment(), hpa)) == [3, 3, 9]
    assert counts(simulate(deployment(replicas=4), keda)) == [0, 4, 6]
    assert said(simulate(hpa)) == [("warning", "not-modelled", "HorizontalPodAutoscaler/web")]
    spec["maxReplicas"] = 10**8
    found = simulate(deployment(), hpa)
    assert (list(found.autoscaled), len(pods_of(found))) == (["minimum"], 3)
    assert said(found) == [("warning", "not-modelled", "HorizontalPodAutoscaler/web")]


def test_a_static_pool_has_its_nodes_whatever_the_pods_need(simulate):
    static = node_pool(TYPES, ON_DEMAND)
    static["spec"]["replicas"] = 3
    found = simulate(deployment(replicas=2), pool=static, feature_gates={"StaticCapacity": True}, settle=True)
    for settled in (found.karpenter.settled, found.nodeyard.settled):
        assert ([node.name for node in settled.nodes], settled.price, settled.pending) == ([None] * 3, found.price, {})
    assert [node.instance_type for node in found.nodes] == ["m6i.large"] * 3
    assert (pods_of(found), found.existing) == (["web-0", "web-1"], {})
    assert found.price == found.karpenter.price == found.lower_bound == pytest.approx(3 * found.nodes[0].price)
    without_gate = simulate(deployment(replicas=2), pool=static)
    assert not without_gate.nodes and "StaticCapacity" in without_gate.findings[0].message


def test_whatever_else_makes_pods_is_named(simulate):
    makers = [
        thing("helm.toolkit.fluxcd.io/v2", "HelmRelease", spec={"chart": {"spec": {"chart": "shop"}}}),
        thing("postgresql.cnpg.io/v1", "Cluster", spec={"instances": 3}),
        thing("keda.sh/v1alpha1", "ScaledJob", spec={"jobTargetRef": {"template": template()}}),
    ]
    found = simulate(*makers, thing("v1", "Service", spec={"ports": []}), thing("v1", "ConfigMap"))
    assert said(found) == [("warning", "not-modelled", f"{maker['kind']}/web") for maker in makers]


@pytest.mark.parametrize("is_stated", [False, True])
def test_a_daemonset_on_a_label_that_comes_at_boot_is_named(tmp_path, is_stated):
    label = {"kubernetes.azure.com/ebpf-dataplane": "cilium"}
    pool = checked.pool("sku-series In Ds_v5", reference=checked.AZURE, labels=label if is_stated else None)
    daemon = thing("apps/v1", "DaemonSet", spec={"template": template({"cpu": "300m"}, nodeSelector=label)})
    found = nodeyard.simulate(write_yaml(tmp_path / "a.yaml", pool, checked.aks_class(), daemon))
    named = [finding.object for finding in found.findings if finding.rule == "not-modelled"]
    assert named == ([] if is_stated else ["DaemonSet/web"])


@pytest.mark.parametrize(
    "label", [{"kubernetes.azure.com/ebpf-dataplane": "cilium"}, {"kubernetes.azure.com/role": "agent"}]
)
def test_a_pod_whose_room_goes_to_such_a_daemonset_stays_pending_under_karpenter(tmp_path, label):
    pool = checked.pool("sku-name In Standard_D2s_v5 Standard_D4s_v5", reference=checked.AZURE)
    daemon = thing("apps/v1", "DaemonSet", spec={"template": template({"cpu": "400m"}, nodeSelector=label)})
    file = write_yaml(tmp_path / "a.yaml", pool, checked.aks_class(), daemon, deployment(template({"cpu": "1600m"})))
    found = nodeyard.simulate(file, scheduler="karpenter", settle=True)
    assert [(node.instance_type, node.pods) for node in found.nodes] == [("Standard_D2s_v5", ())]
    assert [each.pod for each in found.unschedulable] == list(found.settled.pending) == ["default/web-0"]
    assert "label set at boot" in found.unschedulable[0].reason
    assert {
        ("warning", "not-modelled", "DaemonSet/web"),
        ("warning", "karpenter-leaves-pending", "Deployment/web"),
    } <= set(said(found))
    ours = found.nodeyard
    assert [(node.instance_type, node.pods) for node in (*ours.planned, *ours.settled.nodes)] == [
        ("Standard_D4s_v5", ("default/web-0",))
    ] * 2


def dumped(image="amazon-eks-node-al2023-x86_64-standard-1.35-v20260101", alias="al2023@latest"):
    amd64 = [{"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64"]}]
    status = {
        "subnets": [{"id": "subnet-1", "zone": "eu-west-1b", "zoneID": "euw1-az2"}],
        "amis": [{"id": "ami-1", "name": image, "requirements": amd64}],
    }
    return ec2_class(alias) | {"status": status}


def test_a_dump_gives_the_region_the_zones_and_the_images(tmp_path):
    def placed(node_class, **selector):
        pool = node_pool(term("karpenter.k8s.aws/instance-family", "In", "m6i", "m6g"), ON_DEMAND)
        file = write_yaml(tmp_path / "a.yaml", pool, node_class, kit.pod("web", "1", nodeSelector=selector))
        return [(node.instance_type, node.zone) for node in nodeyard.simulate(file).nodes]

    assert placed(dumped()) == [("m6i.large", "eu-west-1b")]
    assert placed(dumped(), **{"topology.kubernetes.io/zone": "eu-west-1c"}) == []
    # The status is of another release than the spec now asks for, so it does not rule out arm64.
    assert placed(dumped(alias="al2023@v20260201")) == [("m6g.large", "eu-west-1b")]


def test_an_aks_node_class_s_status_gives_the_version_and_the_images(tmp_path):
    def simulated(*images, **settings):
        ids = [{"id": f"/CommunityGalleries/AKSUbuntu-1/images/{name}/versions/202601.01.0"} for name in images]
        node_class = checked.aks_class(imageFamily="Ubuntu") | {
            "status": {"kubernetesVersion": "1.33.2", "images": ids}
        }
        pool = checked.pool("sku-name In Standard_D2s_v5 Standard_D2ps_v5", reference=checked.AZURE)
        found = nodeyard.simulate(write_yaml(tmp_path / "a.yaml", pool, node_class, deployment()), **settings)
        return found.assumed["azure"]["kubernetesVersion"], found.nodes[0].instance_type

    assert simulated("2204gen2containerd") == ("1.33", "Standard_D2s_v5")
    assert simulated("2204gen2containerd", "2204gen2arm64containerd") == ("1.33", "Standard_D2ps_v5")
    # From 1.34 the family means another release of Ubuntu, of which the status says nothing.
    assert simulated("2204gen2containerd", kubernetes_version="1.34") == ("1.34", "Standard_D2ps_v5")


def test_a_status_hides_no_edit_from_a_diff(tmp_path):
    old, new = (
        write_yaml(tmp_path / f"{name}.yaml", node_pool(TYPES), dumped(alias=alias))
        for name, alias in (("old", "al2023@v20260101"), ("new", "al2023@v20260201"))
    )
    assert [pool.action for pool in nodeyard.diff(old, new).pools] == ["replace"]
