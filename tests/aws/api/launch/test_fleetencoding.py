from urllib.parse import parse_qsl

import botocore.serialize
import botocore.session

from nodeyard.aws.api.fleetencoding import _add_to_body, _set_aside


def test_a_fleet_has_the_form_fields_that_the_sdk_would_send():
    overrides = [{"InstanceType": "m5.large", "SubnetId": "subnet-1", "Priority": rank} for rank in (0.096, 1e-09)]
    tags = [{"Key": "a b/é", "Value": "c&d=+%"}, {"Key": "empty", "Value": ""}]
    request = {
        "Type": "instant",
        "Context": "a&b",
        "TargetCapacitySpecification": {"TotalTargetCapacity": 1},
        "LaunchTemplateConfigs": [
            {"LaunchTemplateSpecification": {"LaunchTemplateName": name, "Version": "$Latest"}, "Overrides": overrides}
            for name in ("a/1", "b/2")
        ],
        "TagSpecifications": [{"ResourceType": kind, "Tags": tags} for kind in ("instance", "volume")],
    }
    operation = botocore.session.Session().get_service_model("ec2").operation_model("CreateFleet")
    serialize, context = botocore.serialize.create_serializer("ec2").serialize_to_request, {}

    ours = serialize(_set_aside(request, context), operation)
    _add_to_body(ours, context)
    expected = sorted((name, str(value)) for name, value in serialize(request, operation)["body"].items())
    assert sorted(parse_qsl(ours["body"], keep_blank_values=True)) == expected
