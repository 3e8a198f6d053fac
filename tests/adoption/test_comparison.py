"""The old beside the new, where the two differ."""

from dataclasses import replace

import pytest

import nodeyard
from nodeyard.adoption.comparison import NewPool, compare, differences
from nodeyard.aws.pools.importing.description import describe, planned_disks
from nodeyard.aws.pools.importing.karpenter import to_karpenter
from nodeyard.aws.pools.nodegroup import EksCluster, LaunchTemplate, NodeGroup, Volume
from nodeyard.cloudprovider.adoption.source import KarpenterOptions
from tests.rig.manifests import write_yaml

GROUP = NodeGroup(
    name="web",
    cluster=EksCluster("demo", security_group="sg-1"),
    image_type="AL2023_x86_64_STANDARD",
    release_version="1.34.2-20260101",
    instance_types=("m5.4xlarge",),
    subnets=("subnet-1",),
    role_name="nodes",
    labels={"role": "web"},
    template=LaunchTemplate(volumes=(Volume(device="/dev/xvda", size_gib=50, encrypted=True, kms_key="key/ours"),)),
)


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    documents = to_karpenter(GROUP, "web", KarpenterOptions()).documents
    plan = nodeyard.plan(write_yaml(tmp_path_factory.mktemp("pools") / "web.yaml", *documents)).pools[0]
    return NewPool.of_node_pool(plan, planned_disks(plan))


def test_a_faithful_import_has_no_difference(new):
    old = describe(GROUP, 0.075)
    rows = compare("web", old, new).rows
    assert [row.subject for row in rows if row.old != row.new] == []
    assert rows[1].new.startswith("110 pods, 15890m CPU")
    assert rows[1].new.endswith("44.0Gi storage, $0.768/h")
    assert differences("nodegroup/web", old, new) == []


def test_another_pod_limit_or_key_is_shown_and_warned_of(new):
    volume = replace(GROUP.template.volumes[0], kms_key="key/theirs")
    old = describe(replace(GROUP, image_type="CUSTOM", labels={}, template=LaunchTemplate(volumes=(volume,))), 0.075)
    rows = compare("web", old, new).rows
    assert [row.subject for row in rows if row.old != row.new] == ["m5.4xlarge", "labels", "disks"]
    limit, key = differences("nodegroup/web", old, new)
    assert ("from 234 to 110 on m5.4xlarge" in limit.message, "/dev/xvda" in key.message) == (True, True)


def test_what_is_not_known_is_not_shown_as_the_same(new):
    old = replace(describe(GROUP, 0.075), is_partly_read=True)
    rows = {row.subject: row.new for row in compare("web", old, new._replace(disks=None)).rows}
    assert (rows["disks"], "cannot tell" in rows["user data"]) == ("not planned", True)
