import pytest

from nodeyard.aws.pools.replies import node_group_of


@pytest.fixture
def node_group():
    """`data` is the user's launch template, `generated` EKS's; other keywords are fields of the group."""

    def make(data=None, generated=None, scaling=({"AvailabilityZones": ["a"]},), image=None, cluster="demo", **fields):
        group = {
            "nodegroupName": "web",
            "status": "ACTIVE",
            "version": "1.31",
            "releaseVersion": "1.31.7-20250403",
            "amiType": "AL2023_x86_64_STANDARD",
            "instanceTypes": ["m5.large"],
            "subnets": ["subnet-2", "subnet-1"],
            "nodeRole": "arn:aws:iam::111122223333:role/nodes",
            "scalingConfig": {"minSize": 0, "maxSize": 3, "desiredSize": 0},
        }
        template = None if data is None else {"LaunchTemplateName": "t", "VersionNumber": 3, "LaunchTemplateData": data}
        described = {"name": cluster, "version": "1.31", "resourcesVpcConfig": {"clusterSecurityGroupId": "sg-0"}}
        generated = {"ImageId": "ami-9"} if generated is None else generated
        return node_group_of(described, group | fields, list(scaling), template, generated, image or {})

    return make
