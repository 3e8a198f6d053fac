"""The rules on an AWSManagedMachinePool. `webhook.py` and `rules.py` report them."""

from nodeyard.rules.rule import Rule
from nodeyard.rules.sources import AWS_DOCS, CLUSTER_API_AWS

WEBHOOK = f"{CLUSTER_API_AWS}/exp/webhooks/awsmanagedmachinepool_webhook.go"
CONTROLLER = f"{CLUSTER_API_AWS}/pkg/cloud/services/eks/nodegroup.go"
TEMPLATES = f"{CLUSTER_API_AWS}/pkg/cloud/services/ec2/launchtemplate.go"
EKS_GUIDE = f"{AWS_DOCS}/eks/latest/userguide"
EKS_API = f"{AWS_DOCS}/eks/latest/APIReference"

NODE_GROUP_SIZE = Rule(
    id="node-group-size",
    severity="error",
    summary="A node group's sizes contradict each other.",
    text=(
        "The webhook refuses a negative bound, and a `maxSize` below `minSize`. EKS refuses a `maxSize` of 0, and "
        "`replicas` outside the bounds, which is a warning where an autoscaler manages the replicas. The controller "
        "crashes on a `scaling` that lacks one bound."
    ),
    fix="Give both bounds, with `replicas` between them.",
    source=WEBHOOK,
)

NODE_GROUP_UPDATE_CONFIG = Rule(
    id="node-group-update-config",
    severity="error",
    summary="An `updateConfig` has both of its limits, or neither.",
    text="The webhook wants exactly one of `maxUnavailable` and `maxUnavailablePercentage`.",
    fix="Keep one, or remove `updateConfig` to replace one node at a time.",
    source=WEBHOOK,
)

NODE_GROUP_REMOTE_ACCESS = Rule(
    id="node-group-remote-access",
    severity="error",
    summary="A node group's `remoteAccess` is refused.",
    text=(
        "The webhook refuses `public` together with `sourceSecurityGroups`. EKS refuses any `remoteAccess` beside a "
        "launch template."
    ),
    fix="Keep one of the two. With a launch template, use its `sshKeyName` and `additionalSecurityGroups`.",
    source=WEBHOOK,
)

NODE_GROUP_TEMPLATE_CONFLICT = Rule(
    id="node-group-template-conflict",
    severity="error",
    summary="A node group has a field that cannot go with its launch template.",
    text="The webhook refuses `instanceType` and `diskSize` beside a template, and an `iamInstanceProfile` in it.",
    fix="Move the instance type and the disk into the template, and name the role in `roleName`.",
    source=WEBHOOK,
)

NODE_GROUP_TAGS = Rule(
    id="node-group-tags",
    severity="error",
    summary="A node group's `additionalTags` are refused.",
    text=(
        "There may be 50. A key has 1 to 128 characters and does not start with `aws:`, and a value has at most 256. "
        "Both hold only ASCII letters, digits, white space and `_.:/=+-@`."
    ),
    fix="Change or remove the tag.",
    source=f"{CLUSTER_API_AWS}/api/v1beta2/tags.go",
)

NODE_GROUP_LIFECYCLE_HOOK = Rule(
    id="node-group-lifecycle-hook",
    severity="error",
    summary="A node group's lifecycle hook is refused.",
    text=(
        "A hook needs a name, has both or neither of `notificationTargetARN` and `roleARN`, and has a "
        "`heartbeatTimeout` from 30 seconds to 48 hours. A valid hook is a note, because the controller creates "
        "hooks only for an `AWSMachinePool`."
    ),
    fix="Correct or remove the hook.",
    source=WEBHOOK,
)

NODE_GROUP_NAME = Rule(
    id="node-group-name",
    severity="error",
    summary="EKS refuses a node group's name.",
    text=(
        "A name has at most 63 letters, digits, `-` and `_`, and starts with a letter or a digit. Two pools of one "
        "cluster that share a name would fight over one node group."
    ),
    fix="Change `eksNodegroupName`.",
    source=f"{EKS_GUIDE}/create-managed-node-group.html",
)

NODE_GROUP_INSTANCE_TYPE = Rule(
    id="node-group-instance-type",
    severity="error",
    summary="A node group's instance type does not exist, or cannot be launched there.",
    text=(
        "EC2 has no such type, does not offer it in the region, or does not sell it as the group's capacity type. "
        "It is a warning where the type is only missing from the catalogue or from an assumed region."
    ),
    fix="Choose another type. For one that is newer than the catalogue, pass `--live`.",
    source=f"{EKS_GUIDE}/choosing-instance-type.html",
)

NODE_GROUP_ZONE = Rule(
    id="node-group-zone",
    severity="error",
    summary="A node group names a zone that it cannot use.",
    text=(
        "The zone is not one of the cluster's region, or does not offer the instance type. Each account has its own "
        "names for a region's zones, so without an account's cloud data a doubtful one is a warning. So is a "
        "subnet that the account lacks."
    ),
    fix="Name zones of the cluster's region that offer the instance type.",
    source=f"{CLUSTER_API_AWS}/pkg/cloud/scope/shared.go",
)

NODE_GROUP_IMAGE = Rule(
    id="node-group-image",
    severity="error",
    summary="A node group's image does not fit its instance type or its Kubernetes version.",
    text=(
        "The image must have the instance type's architecture, and `amiVersion` must be a release of the pool's "
        "version. Amazon Linux 2, which is the default, has no image from Kubernetes 1.33 on. That is a warning if "
        "only the control plane has such a version, since an existing group keeps its own. An accelerator for which "
        "the image has no driver is a warning too."
    ),
    fix="Set `amiType`, or the template's `ami.eksLookupType`, to suit.",
    source=f"{EKS_API}/API_CreateNodegroup.html",
)

NODE_GROUP_LAUNCH_TEMPLATE = Rule(
    id="node-group-launch-template",
    severity="error",
    summary="A node group cannot be created from its launch template, or without one.",
    text=(
        "The controller always writes an image id into the template, so EKS wants `amiType: CUSTOM` or an `ami.id`, "
        "and `CUSTOM` needs a template. The controller needs a version to look the image up by, bootstrap data, and a "
        "reservation for a Capacity Block. EKS refuses spot options in the template. A paused pool is not held to this."
    ),
    fix="Do as the finding says.",
    source=f"{EKS_GUIDE}/launch-templates.html",
)

NODE_GROUP_DISK = Rule(
    id="node-group-disk",
    severity="error",
    summary="EC2 refuses a node group's volume.",
    text="Its size or type does not exist, it has no device, or its type takes no such IOPS or throughput.",
    fix="Do as the finding says.",
    source=f"{AWS_DOCS}/AWSEC2/latest/APIReference/API_LaunchTemplateEbsBlockDeviceRequest.html",
)

NODE_GROUP_LABEL = Rule(
    id="node-group-label",
    severity="error",
    summary="EKS or the kubelet refuses a node group's label.",
    text=(
        "A label must be well formed and have a value. EKS reserves `kubernetes.io/`, `k8s.io/` and "
        "`eks.amazonaws.com/`, and a kubelet does not start with a key such as `node-role.kubernetes.io/worker`. A key "
        "of over 63 characters in all, which is the limit that EKS documents, is a warning. A paused pool is not "
        "held to the errors."
    ),
    fix="Use a key in a domain of your own, and give it a value.",
    source=f"{EKS_API}/API_CreateNodegroup.html",
)

NODE_GROUP_TAINT = Rule(
    id="node-group-taint",
    severity="error",
    summary="EKS refuses a node group's taints.",
    text="There may be 50, each with a key and a value in the form of a label's.",
    fix="Change or remove the taint.",
    source=f"{EKS_GUIDE}/node-taints-managed-node-groups.html",
)

NODE_GROUP_VERSION_SKEW = Rule(
    id="node-group-version-skew",
    severity="error",
    summary="A node group's Kubernetes version does not go with its control plane's.",
    text=(
        "Nodes may not be newer than the control plane, nor more than three minor versions older (two before 1.28). "
        "The control plane's version comes from its manifest, from `--kubernetes-version` or from the account."
    ),
    fix="Upgrade the control plane first, and then the pool.",
    source=f"{EKS_GUIDE}/update-managed-node-group.html",
)
