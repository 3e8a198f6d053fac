"""Rules on what an image needs in order to boot."""

import pytest

from tests.checks.manifests import ec2_class, found, pool

INVALID = ["error bottlerocket-setting-invalid"]
DOUBTFUL = ["warning bottlerocket-setting-invalid"]
COMMAND = """[settings.bootstrap-commands.NAME]
mode = "always"
essential = true
commands = [["apiclient", "ephemeral-storage", "init"]]
"""
CONTAINER = '[settings.bootstrap-containers.prepare]\nmode = "once"\n'


def on_class(image, **spec):
    return found(pool("type In m6id.large"), ec2_class(image, **spec))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('[settings.kernel.sysctl]\n"vm.max_map_count" = 1\n', INVALID),
        ('[settings.kernel.sysctl]\nvm.max_map_count = "1"\n', INVALID),
        ('[settings.kernel.sysctl]\n"vm.max_map_count" = "1"\n', []),
        ('[settings.host-containers.admin]\nenabled = "true"\n', INVALID),
        (CONTAINER + 'user-data = "#!/bin/sh"\n', INVALID),
        ('[settings.ntp.time-servers.local]\naddress = "time.example.com"\n', []),
        ('[settings.ntp]\ntime-servers = "time.example.com"\n', INVALID),
        ('[settings.container-registry.credentials]\nregistry = "docker.io"\n', INVALID),
        ('[settings.kernel.sysctls]\n"vm.max_map_count" = "1"\n', DOUBTFUL),
        ("[settings.host_containers.admin]\nenabled = true\n", DOUBTFUL),
        ("[settings.kubelet-device-plugins.nvidia]\npass-device-specs = true\n", DOUBTFUL),
        ("[settings.something-newer]\nvalue = 1\n", []),
    ],
)
def test_the_types_of_bottlerockets_settings(text, expected):
    assert on_class("bottlerocket@v1.60.0", userData=text) == expected


def test_local_disks_are_set_up_once():
    twice, raid = ["warning instance-store-set-up-twice"], {"instanceStorePolicy": "RAID0"}
    assert on_class("bottlerocket@v1.60.0", userData=COMMAND, **raid) == twice
    assert on_class("bottlerocket@v1.60.0", userData=COMMAND) == []
    assert (
        on_class("bottlerocket@v1.60.0", userData=COMMAND.replace("NAME", "000-mount-instance-storage"), **raid) == []
    )
    assert on_class("al2023@v20250915", userData="#!/bin/sh\nmdadm --create /dev/md0\n", **raid) == twice
    assert on_class("al2023@v20250915", userData="#!/bin/sh\n# mdadm --create /dev/md0\ntrue\n", **raid) == []


def test_a_pinned_bottlerocket_has_what_is_used():
    old = ["warning bottlerocket-too-old"]
    assert on_class("bottlerocket@v1.29.0", userData=CONTAINER) == old
    assert on_class("bottlerocket@v1.29.0", userData=CONTAINER + 'source = "example.com/a:1"\n') == []
    assert on_class("bottlerocket@v1.34.0", userData=CONTAINER) == []
    assert on_class("bottlerocket@v1.21.0", instanceStorePolicy="RAID0") == old
    soci = '[settings.container-runtime]\nsnapshotter = "soci"\n'
    assert [on_class(f"bottlerocket@v1.{minor}.0", userData=soci) for minor in (43, 44)] == [old, []]


def test_nvidias_settings_suit_instance_types_with_its_gpus():
    slicing = '[settings.kubelet-device-plugins.nvidia]\ndevice-sharing-strategy = "time-slicing"\n'
    assert found(pool("type In g5.xlarge"), ec2_class("bottlerocket@v1.60.0", userData=slicing)) == []


def test_an_instance_needs_its_metadata_and_no_swap():
    assert on_class("al2023@v20250915", metadataOptions={"httpEndpoint": "disabled"}) == [
        "warning metadata-unreachable"
    ]
    assert found(pool("type In c1.medium c5.large"), ec2_class()) == ["warning instance-type-has-swap"]


@pytest.mark.parametrize(
    ("ebs", "is_refused"),
    [
        ({"volumeType": "gp3", "iops": 10_000}, False),
        ({"volumeType": "gp3", "iops": 10_001}, True),
        ({"volumeType": "gp3", "volumeSize": "4Gi", "iops": 3000}, False),
        ({"volumeType": "io1", "iops": 1001}, True),
        ({"volumeType": "gp3", "throughput": 750}, False),
        ({"volumeType": "gp3", "throughput": 1000}, True),
        ({"volumeType": "gp3", "throughput": 1000, "iops": 4000}, False),
        ({"volumeType": "gp3", "throughput": 1000, "iops": "${IOPS}"}, False),
        ({"kmsKeyID": "alias/disks", "encrypted": False}, True),
    ],
)
def test_ec2_takes_the_volume(ebs, is_refused):
    mappings = [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "20Gi"} | ebs}]
    assert ("error disk-invalid" in on_class("al2023@v20250915", blockDeviceMappings=mappings)) == is_refused


@pytest.mark.parametrize(("size", "expected"), [("19Gi", ["warning disk-smaller-than-image"]), ("20Gi", [])])
def test_a_volume_holds_its_image(size, expected):
    mappings = [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": size}}]
    assert on_class("al2023@v20250915", blockDeviceMappings=mappings) == expected
    assert "warning disk-smaller-than-image" not in on_class("al2@v20250915", blockDeviceMappings=mappings)


@pytest.mark.parametrize(("name", "is_refused"), [("inf2.xlarge", True), ("g5.xlarge", False)])
def test_windows_runs_on_the_instance_type(name, is_refused):
    findings = found(pool(f"type In {name}"), ec2_class("windows2022@latest"))
    assert ("warning windows-unsupported-type" in findings) == is_refused
