"""The rules that only AWS has."""

from nodeyard.rules.rule import Rule
from nodeyard.rules.sources import AWS_DOCS, EKS_AMI, KARPENTER_AWS, KARPENTER_AWS_MAIN, KARPENTER_DOCS, KUBERNETES_DOCS

IMAGE_UNPINNED = Rule(
    id="image-unpinned",
    severity="note",
    summary="An alias follows the latest release.",
    text=(
        "With `@latest`, each release of the image drifts and replaces every node of the node class, with no change "
        "in Git."
    ),
    fix="Pin a version, or give the reason `Drifted` a budget.",
    source=f"{KARPENTER_DOCS}/tasks/managing-amis.md",
)

IMAGE_PREDATES_KUBERNETES = Rule(
    id="image-predates-kubernetes",
    severity="error",
    summary="A pinned release of Amazon's images is older than the Kubernetes version that it is wanted for.",
    text=(
        "An alias looks its release up under the cluster's Kubernetes version, so a pin that outlives a cluster "
        "upgrade finds no image, and the node class is not ready. An alias is checked only where the version is "
        "known; a name or an SSM parameter holds its own. It is a warning if another term may still find an image. A "
        "release that is newer, and still has no such image, shows only with the account's cloud data."
    ),
    fix="Pin a newer release in the same change as the upgrade.",
    source=f"{KARPENTER_DOCS}/tasks/managing-amis.md",
)

IMAGE_ALIAS_VERSION = Rule(
    id="image-alias-version",
    severity="error",
    summary="An alias has a version that no image is published under.",
    text=(
        "The version goes into the path of an SSM parameter. For `al2` and `al2023` it is an EKS release tag, `v` "
        "and eight digits, and not the release of the operating system. For `bottlerocket` it is a release such as "
        "`v1.47.0`."
    ),
    fix="Write the release tag, such as `al2023@v20250915`.",
    source=f"{KARPENTER_DOCS}/concepts/nodeclasses.md#specamiselectorterms",
    rejects_in_any_account=True,
)

IMAGE_FAMILY_UNSUPPORTED = Rule(
    id="image-family-unsupported",
    severity="error",
    summary="The image family is not published for this Kubernetes version.",
    text=(
        "There are no `al2` images from Kubernetes 1.33 on, and no `windows2025` images before 1.35. Where neither a "
        "flag nor the cloud data gives the version, `al2` is a warning."
    ),
    fix="Move to `al2023`, and port the user data.",
    source=f"{KARPENTER_AWS}/pkg/providers/amifamily/ami.go",
)

IMAGE_FAMILY_MISMATCH = Rule(
    id="image-family-mismatch",
    severity="error",
    summary="A term selects an image of another family than `amiFamily`.",
    text=(
        "`amiFamily` decides the format of the user data. An instance that boots another family's image cannot read "
        "it, and never joins. Offline, the family is known from the names and public parameters of Amazon's own "
        "images; with cloud data from an account, from the name of the image that is found."
    ),
    fix="Make `amiFamily` and the image agree.",
    source=f"{KARPENTER_DOCS}/concepts/nodeclasses.md#specamifamily",
)

IMAGE_WILDCARD = Rule(
    id="image-wildcard",
    severity="warning",
    summary="An image's name leaves the Kubernetes version open.",
    text=(
        "Of all images that a name such as `amazon-eks-*` matches, the newest of each architecture wins, whatever "
        "its Kubernetes version or variant. A name whose version is above that of the cluster is reported too."
    ),
    fix="Use an alias, or write out the variant and the version.",
    source=f"{KARPENTER_DOCS}/concepts/nodeclasses.md#specamiselectorterms",
)

IMAGE_OWNER_MISSING = Rule(
    id="image-owner-missing",
    severity="warning",
    summary="An image is selected by tags, from any owner.",
    text=(
        "A term with a `name` searches your own and Amazon's images. One with `tags` alone has no such default, so "
        "any image that the account can see is a candidate."
    ),
    fix="Add `owner: self`, or the id of the account that builds the image.",
    source=f"{KARPENTER_DOCS}/concepts/nodeclasses.md#specamiselectorterms",
)

IMAGE_ARCHITECTURE_MISMATCH = Rule(
    id="image-architecture-mismatch",
    severity="error",
    summary="The node class has no image for the architecture of a NodePool's instance types.",
    text=(
        "It is an error if none of the NodePool's instance types has an image, and a warning if only some lack one: "
        "those are never launched. Offline, only the names and public parameters of Amazon's own images tell their "
        "architecture."
    ),
    fix="Add a term for that architecture, or require the other one in the NodePool.",
    source=f"{KARPENTER_AWS}/pkg/providers/amifamily/ami.go",
)

IMAGE_VARIANT_MISSING = Rule(
    id="image-variant-missing",
    severity="warning",
    summary="An alias has no image for some of a NodePool's instance types.",
    text=(
        "An alias stands for several images: standard, NVIDIA and Neuron, for each architecture. One of them is not "
        "published for this version, so the instance types that need it are never launched."
    ),
    fix="Use another version, or exclude those instance types.",
    source=f"{KARPENTER_AWS}/pkg/providers/amifamily/al2023.go",
    live=True,
)

IMAGE_DEPRECATED = Rule(
    id="image-deprecated",
    severity="warning",
    summary="A selected image is deprecated.",
    text="Its owner has marked it as out of date. It is used all the same, since the terms find no other.",
    fix="Select a newer image.",
    source=f"{KARPENTER_AWS}/pkg/providers/amifamily/ami.go",
    live=True,
)

USER_DATA_INVALID_MIME = Rule(
    id="user-data-invalid-mime",
    severity="error",
    summary="User data starts as MIME, and cannot be read as MIME.",
    text=(
        "On AL2 and AL2023, text that starts with `MIME-Version:` or `Content-Type:` must be `multipart/*` with a "
        "boundary, start on its first line, have a blank line after its own headers and those of each part, and not "
        "end inside a part. If the boundary never occurs, every part is dropped silently, which is a warning."
    ),
    fix="Add the line that the finding names.",
    source=f"{KARPENTER_AWS}/pkg/providers/amifamily/bootstrap/mime/mime.go",
)

USER_DATA_INVALID_TOML = Rule(
    id="user-data-invalid-toml",
    severity="error",
    summary="Bottlerocket user data is not TOML that Karpenter can read.",
    text=(
        "The text is not TOML, or a key of `settings.kubernetes` has a type that Karpenter rejects even where "
        "Bottlerocket would take it: the two `image-gc-*-threshold-percent` keys and `cluster-dns-ip` must be "
        "strings, and each of `node-taints` a list."
    ),
    fix="Write the form that the finding names.",
    source=f"{KARPENTER_AWS}/pkg/providers/amifamily/bootstrap/bottlerocketsettings.go",
)

USER_DATA_INVALID_NODE_CONFIG = Rule(
    id="user-data-invalid-node-config",
    severity="error",
    summary="Text that is sent as a `NodeConfig` is not one.",
    text=(
        "On AL2023, nodeadm stops at a part of type `application/node.eks.aws` that is not a `node.eks.aws/v1alpha1` "
        "`NodeConfig` with fields of the right types, and the node never joins. Karpenter gives that type to any "
        "text that is not MIME and parses as a YAML mapping, or holds only comments: to `#cloud-config` too, and to "
        "some short scripts. An unknown field is ignored, which is a warning, as is a certificate that is not "
        "base64."
    ),
    fix="Correct the field, or wrap the text in MIME with its true type.",
    source=f"{EKS_AMI}/nodeadm/doc/api.md",
)

USER_DATA_WRONG_FAMILY = Rule(
    id="user-data-wrong-family",
    severity="warning",
    summary="User data is written for another image family.",
    text=(
        "On AL2023, `/etc/eks/bootstrap.sh` is a stub that fails and `/etc/kubernetes/kubelet/kubelet-config.json` "
        "is gone. AL2 reads no `NodeConfig`. Text that is sent as a shell script does not run without `#!`, and a "
        "`NodeConfig` with a mistake in its YAML is sent that way. Windows text is put within `<powershell>` tags, "
        "so it must not have its own."
    ),
    fix="Use `spec.kubelet`, or the family's own format.",
    source=f"{KARPENTER_DOCS}/concepts/nodeclasses.md#specuserdata",
)

USER_DATA_OVERRIDDEN = Rule(
    id="user-data-overridden",
    severity="warning",
    summary="User data sets something that Karpenter also decides.",
    text=(
        "The pod limit, the taints and the cluster's name, endpoint and certificate are Karpenter's to write, and "
        "the user data's values are lost. Reserved resources and hard eviction thresholds in user data do reach the "
        "node unless `spec.kubelet` sets them, but the scheduler does not see them and overestimates the node. On "
        "AL2, a call of `bootstrap.sh` runs before Karpenter's own."
    ),
    fix="Move the setting to `spec.kubelet`, or to the NodePool's taints.",
    source=f"{KARPENTER_DOCS}/concepts/nodeclasses.md#specuserdata",
)

USER_DATA_ENCODING_LOST = Rule(
    id="user-data-encoding-lost",
    severity="warning",
    summary="A MIME part loses the header that says how it is encoded.",
    text=(
        "On AL2023 Karpenter keeps only the `Content-Type` of each part. A script in base64 then reaches the "
        "instance still encoded, and does not run."
    ),
    fix="Write the part as plain text.",
    source=f"{KARPENTER_AWS}/pkg/providers/amifamily/bootstrap/mime/mime.go",
)

USER_DATA_NOT_ASCII = Rule(
    id="user-data-not-ascii",
    severity="note",
    summary="A script holds characters that will not reach the instance intact.",
    text=(
        "On AL2 and AL2023 all user data is sent as MIME, and cloud-init garbles characters outside ASCII in a part "
        "that is not base64. Comments are not reported."
    ),
    fix="If the characters matter, write them as escapes, or have the script decode them from base64.",
    source=f"{KARPENTER_DOCS}/concepts/nodeclasses.md#specuserdata",
)

BOTTLEROCKET_SETTING_DROPPED = Rule(
    id="bottlerocket-setting-dropped",
    severity="warning",
    summary="A Bottlerocket setting never reaches the node.",
    text=(
        "Karpenter keeps only the table `settings`, and of `settings.kubernetes` only the keys that it knows. "
        "Anything else is dropped silently, some valid Bottlerocket settings included."
    ),
    fix="Correct the key, or remove it.",
    source=f"{KARPENTER_AWS}/pkg/providers/amifamily/bootstrap/bottlerocketsettings.go",
)

USER_DATA_TOO_LARGE = Rule(
    id="user-data-too-large",
    severity="error",
    summary="The merged user data is above the limit of EC2.",
    text=(
        "EC2 takes 16,384 bytes before base64, Karpenter's own part included. Unknown values count as empty, so "
        "while the cluster's certificate is unknown, text within 2,048 bytes of the limit is a warning."
    ),
    fix="Bake the script into the image, or fetch it at boot.",
    source=f"{AWS_DOCS}/AWSEC2/latest/UserGuide/instancedata-add-user-data.html",
)

UNREGISTERED_TAINT_MISSING = Rule(
    id="unregistered-taint-missing",
    severity="warning",
    summary="A `Custom` image does not register with the unregistered taint.",
    text=(
        "With `amiFamily: Custom` nothing is merged into the user data. Unless the kubelet registers with the taint "
        "`karpenter.sh/unregistered`, pods can land on the node before its labels and taints do. The image itself "
        "may add the taint, so this is no error."
    ),
    fix="Register with `karpenter.sh/unregistered:NoExecute`.",
    source=f"{KARPENTER_DOCS}/concepts/nodeclasses.md#specuserdata",
)

KUBELET_LABEL_FORBIDDEN = Rule(
    id="kubelet-label-forbidden",
    severity="error",
    summary="User data gives the kubelet a label that it may not set.",
    text=(
        "A kubelet exits if it is started with a label under `kubernetes.io` or `k8s.io`, as "
        "`node-role.kubernetes.io/worker` is. It allows those under `kubelet.kubernetes.io` and "
        "`node.kubernetes.io`, and the labels of hostname, operating system, architecture, instance type, zone and "
        "region."
    ),
    fix="Move it to the NodePool's labels, which Karpenter sets after the node has joined.",
    source=f"{KUBERNETES_DOCS}/reference/command-line-tools-reference/kubelet/",
)

KUBELET_INVALID = Rule(
    id="kubelet-invalid",
    severity="error",
    summary="`spec.kubelet` has a field or value that Karpenter rejects.",
    text=(
        "The CRD does not check `spec.kubelet`, and the node class never becomes ready if it has an unknown field, a "
        "wrong type, `registerWithTaints`, an unknown signal or resource, a threshold that is neither a quantity nor "
        "a percentage, a negative number, a soft threshold without its grace period or the reverse, or image "
        "collection percentages out of order. An expression in place of a number needs the `NodeClassCEL` feature "
        "gate, and is a warning."
    ),
    fix="Use the field or the form that the finding names.",
    source=f"{KARPENTER_AWS_MAIN}/pkg/apis/v1/kubeletconfiguration_validation.go",
)

KUBELET_NOT_APPLIED = Rule(
    id="kubelet-not-applied",
    severity="error",
    summary="The image family cannot apply a field of `spec.kubelet`.",
    text=(
        "AL2, Bottlerocket and Windows take twelve fields of the kubelet's configuration and one `clusterDNS` "
        "address, and Bottlerocket does not take `podsPerCore`. From Karpenter 1.15, and under nodeyard's operator, a "
        "node class with any other never becomes ready. Earlier releases have only the twelve fields, and launch the "
        "node without the further addresses or `podsPerCore`."
    ),
    fix="Set it in the family's own user data, or move to AL2023.",
    source=f"{KARPENTER_AWS_MAIN}/pkg/controllers/nodeclass/validation.go",
)

MAX_PODS_EXCEEDS_ADDRESSES = Rule(
    id="max-pods-exceeds-addresses",
    severity="warning",
    summary="`maxPods` is above the number of addresses that some instance types have.",
    text=(
        "With the VPC CNI an instance has addresses for interfaces * (addresses per interface - 1) + 2 pods. Further "
        "pods are placed on it, and hang with no address. The rule is silent for IPv6 and with `ipPrefixCount`; "
        "other ways to prefix delegation, and other CNIs, do not show in manifests."
    ),
    fix="Remove `maxPods`, or exclude those instance types.",
    source=f"{KARPENTER_DOCS}/concepts/nodeclasses.md#pod-density",
)

DISK_INVALID = Rule(
    id="disk-invalid",
    severity="error",
    summary="EC2 would reject a block device mapping.",
    text=(
        "A mapping needs `deviceName` and `ebs`, and a device may be mapped once. Only `gp3` takes `throughput`, of "
        "125 to 2,000. Only `gp3`, `io1` and `io2` take `iops`, and the last two need it. `st1` and `sc1` are at "
        "least 125Gi. For each GiB, `gp3` takes 500 IOPS (and 3,000 in any case), `io1` 50 and `io2` 1,000. `gp3` "
        "needs 4 IOPS for each MiB/s. `kmsKeyID` rules out `encrypted: false`."
    ),
    fix="Remove the field, or change the volume's type.",
    source=f"{AWS_DOCS}/AWSCloudFormation/latest/TemplateReference/aws-properties-ec2-launchtemplate-ebs.html",
)

POD_VOLUME_MISPLACED = Rule(
    id="pod-volume-misplaced",
    severity="warning",
    summary="The disk that was sized is not the one that pods use.",
    text=(
        "Images and pods are kept on `/dev/xvda` on Amazon Linux, `/dev/xvdb` on Bottlerocket and `/dev/sda1` on "
        "Windows. If no mapping names that device, it keeps its default size. `rootVolume` on Bottlerocket's "
        "`/dev/xvda` makes the scheduler count on space that pods cannot use. Under `instanceStorePolicy: RAID0` only "
        "instance types with no instance store count."
    ),
    fix="Size the device that pods use.",
    source=f"{KARPENTER_DOCS}/concepts/nodeclasses.md#specblockdevicemappings",
)

INSTANCE_STORE_UNUSED = Rule(
    id="instance-store-unused",
    severity="warning",
    summary="`RAID0` has no effect on Windows.",
    text=(
        "Nothing sets up the instance store there, yet the scheduler counts its size as the ephemeral storage of the "
        "node."
    ),
    fix="Remove `instanceStorePolicy`, and size the disk.",
    source=f"{KARPENTER_AWS}/pkg/providers/instancetype/types.go",
)

INSTANCE_PROFILE_ARN = Rule(
    id="instance-profile-arn",
    severity="error",
    summary="`instanceProfile` is an ARN.",
    text=(
        "It is sent to EC2 as a name, and no launch succeeds. `role` may be an ARN, since only its last segment is "
        "used."
    ),
    fix="Write the part after the last `/`.",
    source=f"{KARPENTER_DOCS}/concepts/nodeclasses.md#specinstanceprofile",
)

INSTANCE_PROFILE_MISSING = Rule(
    id="instance-profile-missing",
    severity="error",
    summary="The account has no such instance profile.",
    text="`instanceProfile` is used as it is given, and nothing creates it. It is often the name of a role by mistake.",
    fix="Create the profile, or name the role in `role`.",
    source=f"{KARPENTER_DOCS}/concepts/nodeclasses.md#specinstanceprofile",
    live=True,
)

TAGS_INVALID = Rule(
    id="tags-invalid",
    severity="error",
    summary="EC2 would reject the node class's tags.",
    text=(
        "A key has at most 127 characters and does not start with `aws:`, and a value has at most 256. A resource "
        "holds 50 tags, the controller's own included. If the limit is exceeded only by the tags that an instance "
        "gets on top of its launch template's, it is a warning."
    ),
    fix="Shorten, rename or remove tags.",
    source=f"{AWS_DOCS}/cli/latest/reference/ec2/create-launch-template.html",
)

PUBLIC_ADDRESS_REFUSED = Rule(
    id="public-address-refused",
    severity="error",
    summary="An instance with several interfaces asks for a public address.",
    text="EC2 rejects `associatePublicIPAddress: true` in a launch that has more than one network interface.",
    fix="Remove the field, or keep one interface.",
    source=f"{KARPENTER_DOCS}/concepts/nodeclasses.md#specassociatepublicipaddress",
)

VPC_MISMATCH = Rule(
    id="vpc-mismatch",
    severity="error",
    summary="A node class selects subnets and security groups of different VPCs.",
    text=(
        "A launch attaches every selected group, and fails unless they all belong to the VPC of its subnet. It is a "
        "warning if some of the subnets still work."
    ),
    fix="Narrow the terms to the cluster's VPC.",
    source=f"{KARPENTER_DOCS}/concepts/nodeclasses.md#specsecuritygroupselectorterms",
    live=True,
)

LABEL_NOT_APPLIED = Rule(
    id="label-not-applied",
    severity="warning",
    summary="A standalone launch template cannot give its nodes one of the NodePool's labels.",
    text=(
        "A kubelet may not set most labels under `kubernetes.io` and `k8s.io`. A controller adds them after the node "
        "has joined, and a template of `plan --standalone` or `apply` has no controller."
    ),
    fix="Use a key in a domain of your own.",
    source=f"{KUBERNETES_DOCS}/reference/command-line-tools-reference/kubelet/",
)

BOTTLEROCKET_SETTING_INVALID = Rule(
    id="bottlerocket-setting-invalid",
    severity="error",
    summary="A Bottlerocket setting has a value of the wrong type, or does not exist.",
    text=(
        "Karpenter passes on everything outside `settings.kubernetes` unread. Bottlerocket then rejects the whole user "
        "data and stops booting. The usual cause is a sysctl whose value, or whose dotted key, has no quotes. The "
        "common settings are checked, and others pass. It is a warning for a key that is nearly a known one, and for "
        "NVIDIA's settings in a node class that also serves instance types without such a GPU."
    ),
    fix="Write the value in the type that Bottlerocket documents.",
    source=f"{KARPENTER_AWS}/pkg/providers/amifamily/bootstrap/bottlerocketsettings.go",
)

BOTTLEROCKET_TOO_OLD = Rule(
    id="bottlerocket-too-old",
    severity="warning",
    summary="The pinned Bottlerocket release is older than a feature that the node class uses.",
    text=(
        "Bootstrap commands, which Karpenter also adds for `RAID0`, came in 1.22.0; NVIDIA's settings in 1.23.0, its "
        "time slicing in 1.25.0 and MIG in 1.33.0; and the choice of snapshotter in 1.44.0. A bootstrap container "
        "without a `source` needs the default image, which no release before 1.33.0 has. Only an alias is checked."
    ),
    fix="Pin a newer release, or give the container a `source`.",
    source="https://github.com/bottlerocket-os/bottlerocket/blob/v1.26.1/CHANGELOG.md",
)

INSTANCE_STORE_SET_UP_TWICE = Rule(
    id="instance-store-set-up-twice",
    severity="warning",
    summary="The user data sets up the local disks that `instanceStorePolicy` sets up too.",
    text=(
        "With `RAID0`, Karpenter 1.1 and later add a bootstrap command to Bottlerocket, and one of your own that runs "
        "`ephemeral-storage init` then keeps instances with local disks from booting. On AL2 and AL2023, a script that "
        "creates an array with `mdadm` is reported, though it may be meant for other disks."
    ),
    fix="Remove your own set-up.",
    source=f"{KARPENTER_AWS}/pkg/providers/amifamily/bootstrap/bottlerocket.go",
)

DISK_SMALLER_THAN_IMAGE = Rule(
    id="disk-smaller-than-image",
    severity="warning",
    summary="A volume is smaller than the image's snapshot.",
    text=(
        "EC2 refuses the launch. `/dev/xvda` needs 20 GiB on AL2023, and 4 GiB on AL2 and Bottlerocket's NVIDIA "
        "images, which Karpenter may use to validate the node class. Only an alias is checked, against the usual sizes "
        "of Amazon's images."
    ),
    fix="Raise `volumeSize`.",
    source=f"{EKS_AMI}/templates/al2023/variables-default.json",
)

WINDOWS_UNSUPPORTED_TYPE = Rule(
    id="windows-unsupported-type",
    severity="warning",
    summary="A Windows NodePool asks for instance types on which EC2 does not run Windows.",
    text=(
        "Karpenter leaves out only Arm types, so launches of such types as p4d, inf2 and trn1 fail. A NodePool that "
        "has other types too is reported only if it lists types, families or categories."
    ),
    fix="Allow only instance types that run Windows.",
    source=f"{KARPENTER_AWS}/pkg/providers/instancetype/types.go",
)

INSTANCE_TYPE_HAS_SWAP = Rule(
    id="instance-type-has-swap",
    severity="warning",
    summary="A NodePool names an instance type on which the kubelet does not start.",
    text="EC2 gives `c1.medium` and `m1.small` a swap volume, and by default the kubelet refuses to run with swap.",
    fix="Allow only newer instance types.",
    source=f"{KARPENTER_DOCS}/troubleshooting.md",
)

METADATA_UNREACHABLE = Rule(
    id="metadata-unreachable",
    severity="warning",
    summary="The node, or an add-on that may run on it, cannot reach the instance metadata service.",
    text=(
        "With `httpEndpoint: disabled` an instance gets no user data. With the default hop limit of 1, only pods on "
        "the host's network get a token. The AWS Load Balancer Controller then crashes unless it is told its VPC. It "
        "is a note for the EBS CSI driver's controller, which works if it has a role of its own."
    ),
    fix="Give the add-on its VPC and a role of its own, or write `httpPutResponseHopLimit: 2`.",
    source=f"{KARPENTER_DOCS}/concepts/nodeclasses.md#specmetadataoptions",
)

INTERFACE_NOT_RESERVED = Rule(
    id="interface-not-reserved",
    severity="warning",
    summary="The VPC CNI keeps a network interface from pods, and Karpenter still counts its addresses.",
    text=(
        "Custom networking and security groups for pods each take one interface. A full node then has more pods than "
        "addresses, and the last ones hang in `ContainerCreating`. The rule is silent with `maxPods`, with prefix "
        "delegation, and where `--reserved-enis` or the controller's Deployment reserves enough."
    ),
    fix="Set `RESERVED_ENIS` on the controller and pass `--reserved-enis` here, or set `maxPods`.",
    source=f"{KARPENTER_DOCS}/troubleshooting.md#cni-is-unable-to-allocate-ips-to-pods",
)

SPOT_REBALANCE_LOOP = Rule(
    id="spot-rebalance-loop",
    severity="warning",
    summary="The Node Termination Handler drains spot nodes that Karpenter then launches again.",
    text=(
        "With `ENABLE_REBALANCE_DRAINING`, the handler drains a node on a rebalance recommendation. Karpenter is not "
        "told why, and may launch the same instance type in the same zone, which gets the same recommendation. No "
        "disruption budget limits this."
    ),
    fix="Turn `enableRebalanceDraining` off, or remove the handler and use Karpenter's interruption queue.",
    source=f"{KARPENTER_DOCS}/troubleshooting.md#aws-node-termination-handler-nth-interactions",
)

TRUNK_LABEL_MISSING = Rule(
    id="trunk-label-missing",
    severity="note",
    summary="Security groups for pods are on, and a NodePool lacks the label that hastens its trunk interface.",
    text="On a new node, pods with their own security groups can otherwise wait in `ContainerCreating` for 30 minutes.",
    fix='Give the NodePool the label `vpc.amazonaws.com/has-trunk-attached: "false"`.',
    source=f"{KARPENTER_DOCS}/troubleshooting.md",
)
