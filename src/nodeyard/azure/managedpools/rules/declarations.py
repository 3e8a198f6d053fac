"""The rules on the agent pools that CAPZ manages."""

from nodeyard.rules.rule import Rule
from nodeyard.rules.sources import AZURE_DOCS

# The sources name the newest release whose webhooks these rules were compared with.
CAPZ = "https://github.com/kubernetes-sigs/cluster-api-provider-azure/blob/v1.24.2"
ASO = "https://github.com/Azure/azure-service-operator/blob/v2.16.0/v2"
AKS_DOCS = f"{AZURE_DOCS}/aks"
AKS_API = "https://learn.microsoft.com/en-us/rest/api/aks/agent-pools/create-or-update"
_VALIDATION = f"{CAPZ}/internal/webhooks/azuremanagedmachinepool_validation.go"

AKS_POOL_NAME = Rule(
    id="aks-pool-name",
    severity="error",
    summary="AKS does not take the agent pool's name.",
    text=(
        "A name has lower-case letters and digits, and starts with a letter. It has at most 12 characters, or 6 on "
        "Windows, and no two pools of a cluster share one. Without `name` or `azureName`, the object's name is used."
    ),
    fix="Set `spec.name`, or the embedded pool's `azureName`.",
    source=_VALIDATION,
)

AKS_VM_SIZE = Rule(
    id="aks-vm-size",
    severity="error",
    summary="The agent pool's VM size does not exist, or cannot do what the pool asks.",
    text=(
        "The embedded catalogue lacks some real VM sizes, so offline a missing one is a warning, unless no VM size "
        "could have its name. With a subscription's SKUs it is an error, as is a size that is closed to the "
        "subscription, or that lacks encryption at host, ultra disks or trusted launch where the pool asks for them. A "
        "user pool with under 2 vCPUs or 2 GiB is a warning, since AKS refuses only some of those."
    ),
    fix="Choose another VM size. To confirm a new one, use `--live`, or `--facts` with `az vm list-skus`.",
    source=f"{AKS_DOCS}/quotas-skus-regions",
)

AKS_ZONES = Rule(
    id="aks-zones",
    severity="error",
    summary="The agent pool names a zone that it cannot use.",
    text=(
        "A zone is a number from 1 to 4, and a subscription's SKUs say which ones each VM size has. Regions gain "
        "zones, so one that only the catalogue lacks is a warning. So is a MachinePool's `failureDomains`, which CAPZ "
        "does not pass on to AKS."
    ),
    fix='List the zones in `availabilityZones`, as `["1", "2", "3"]`.',
    source=f"{AKS_DOCS}/reliability-availability-zones-configure",
)

AKS_NODE_COUNT = Rule(
    id="aks-node-count",
    severity="error",
    summary="The agent pool's size or its autoscaler's bounds are out of range.",
    text=(
        "A pool has from 0 to 1,000 nodes. The autoscaler needs both bounds, and the least may not exceed the "
        "greatest. Bounds without `enableAutoScaling` are a warning."
    ),
    fix="Give both bounds, in order, within that range.",
    source=AKS_API,
)

AKS_MAX_PODS = Rule(
    id="aks-max-pods",
    severity="error",
    summary="`maxPods` is not from 10 to 250.",
    text="AKS and CAPZ's webhook have the same limits, whatever the network plugin.",
    fix="Choose a value in that range, or remove it to get the network plugin's default.",
    source=f"{AKS_DOCS}/concepts-network-ip-address-planning#maximum-pods-per-node",
)

AKS_VERSION_SKEW = Rule(
    id="aks-version-skew",
    severity="error",
    summary="The agent pool's Kubernetes version does not suit its control plane.",
    text=(
        "A pool may not be newer than the control plane, nor more than three minor versions older (two before 1.28). "
        "A newer pool is a warning if the control plane has an upgrade channel, since it may have moved on."
    ),
    fix="Upgrade the control plane first, and its pools before it gets too far ahead.",
    source=f"{AKS_DOCS}/upgrade-aks-control-plane#kubernetes-version-upgrade-rules",
)

AKS_SYSTEM_POOL = Rule(
    id="aks-system-pool",
    severity="error",
    summary="A system pool has a setting that only a user pool may have.",
    text=(
        "A system pool runs Linux, is not spot and is never stopped. It has at least one node, of at least 2 vCPUs "
        "and 4 GiB, and room for 30 pods in all. Its only taints are `CriticalAddonsOnly` and those with the effect "
        "`PreferNoSchedule`. A B-series size is a warning: Microsoft does not support it, but AKS creates it."
    ),
    fix="Change the setting, or make it a `User` pool beside a system pool.",
    source=f"{AKS_DOCS}/use-system-pools",
)

AKS_NO_SYSTEM_POOL = Rule(
    id="aks-no-system-pool",
    severity="error",
    summary="None of a cluster's agent pools is a system pool.",
    text=(
        "AKS creates no cluster without one, and neither AKS nor CAPZ lets the last one go or become a user pool. "
        "This is checked only if the input holds the control plane, and is then taken to hold all its pools."
    ),
    fix="Give one pool `mode: System`, or add the system pool's manifest to the input.",
    source=_VALIDATION,
)

AKS_OS_DISK = Rule(
    id="aks-os-disk",
    severity="error",
    summary="The agent pool's OS disk is too small, or does not fit its VM size.",
    text=(
        "An OS disk has at least 30 GiB. An ephemeral one must fit the VM's local disk. Offline, only a name without "
        "`d` in a newer series shows that there is none; a subscription's SKUs give each disk's size."
    ),
    fix="Change `osDiskSizeGB`, use `osDiskType: Managed`, or choose a VM size with a larger local disk.",
    source=f"{AKS_DOCS}/concepts-storage#ephemeral-os-disks-in-aks",
)

AKS_SPOT = Rule(
    id="aks-spot",
    severity="error",
    summary="The agent pool's spot settings do not hold together.",
    text=(
        "`spotMaxPrice` is -1, or above 0 with at most five decimals. A spot pool is a scale set of a VM size that is "
        "sold as spot, and sets neither `maxSurge` nor `maxUnavailable`. A spot setting on a regular pool is a "
        "warning."
    ),
    fix="Correct the setting, or remove it.",
    source=f"{AKS_DOCS}/spot-node-pool",
)

AKS_NODE_LABEL = Rule(
    id="aks-node-label",
    severity="error",
    summary="A node label of the agent pool is reserved or malformed.",
    text=(
        "AKS reserves `kubernetes.azure.com` and the labels that it sets itself, and a kubelet may set few labels "
        "under `kubernetes.io` and `k8s.io`. AKS lets a spot pool repeat its `scalesetpriority` label, but CAPZ's "
        "webhook for an `AzureManagedMachinePool` does not."
    ),
    fix="Use a prefix of your own.",
    source=f"{AKS_DOCS}/use-labels#reserved-system-labels",
)

AKS_NODE_TAINT = Rule(
    id="aks-node-taint",
    severity="error",
    summary="A taint of the agent pool is malformed.",
    text="A taint is `key=value:Effect`, with the key and the value of a label, and one of Kubernetes' three effects.",
    fix="Write it as `dedicated=gpu:NoSchedule`.",
    source=f"{AKS_DOCS}/use-node-taints",
)

AKS_NODE_CONFIG = Rule(
    id="aks-node-config",
    severity="error",
    summary="A kubelet setting or a sysctl is outside what AKS allows.",
    text=(
        "Microsoft documents the values of `kubeletConfig` and `linuxOSConfig`, and CAPZ's webhook checks some. A swap "
        "file needs `failSwapOn: false`. Where Microsoft's range has changed over time, a value beyond it is a warning."
    ),
    fix="Choose a value in the range that the finding gives.",
    source=f"{AKS_DOCS}/custom-node-configuration-reference",
)

AKS_OPERATING_SYSTEM = Rule(
    id="aks-operating-system",
    severity="error",
    summary="AKS cannot run the agent pool's operating system with its other settings.",
    text=(
        "`osSKU` must suit `osType` and the Kubernetes version, and AKS must have an image for the VM size with the "
        "pool's FIPS and trusted launch. Windows runs with neither kubenet nor Cilium, and takes no Linux setting. An "
        "operating system that AKS has retired is a warning."
    ),
    fix="Change the setting that the finding names.",
    source=f"{AKS_DOCS}/node-images",
)

AKS_POOL_SETTING = Rule(
    id="aks-pool-setting",
    severity="error",
    summary="A setting of the agent pool needs another one, or has a form that AKS does not take.",
    text=(
        "A public IP prefix needs `enableNodePublicIP`, `podIPAllocationMode` a pod subnet, `gatewayProfile` the mode "
        "`Gateway`, and `virtualMachinesProfile` the type `VirtualMachines`. `maxSurge` and `maxUnavailable` are whole "
        "numbers or percentages. Tags have Azure's limits."
    ),
    fix="Add the other setting, or correct this one.",
    source=AKS_API,
)

CAPZ_WEBHOOK = Rule(
    id="capz-webhook",
    severity="error",
    summary="CAPZ's webhook refuses a value of an `AzureManagedMachinePool`.",
    text=(
        "It checks the forms of `subnetName` and `nodePublicIPPrefixID`, and ends the local port range at 65000. What "
        "it refuses on behalf of AKS is reported under the `aks-` rules."
    ),
    fix="Write the value in the form that the finding gives.",
    source=_VALIDATION,
)

CAPZ_PATCH = Rule(
    id="capz-patch",
    severity="error",
    summary="An entry of `asoManagedClustersAgentPoolPatches` cannot be applied.",
    text=(
        "Each entry is a JSON merge patch of the `ManagedClustersAgentPool` that CAPZ writes. A field that this "
        "object lacks is dropped in silence, which is a warning."
    ),
    fix="Write a mapping with the fields under `spec`.",
    source=f"{CAPZ}/azure/services/aso/aso.go",
)

CAPZ_AGENT_POOL_REFUSED = Rule(
    id="capz-agent-pool-refused",
    severity="error",
    summary="An `AzureManagedMachinePool` is accepted, and the object that CAPZ makes of it is not.",
    text=(
        "Azure Service Operator's CRD has limits that CAPZ's lacks, such as an OS disk of at most 2,048 GiB. It also "
        "judges what the pool's patches set. The pool then never becomes ready."
    ),
    fix="Change the value that the finding names.",
    source=f"{CAPZ}/azure/services/agentpools/spec.go",
)

ASO_REFERENCE = Rule(
    id="aso-reference",
    severity="error",
    summary="Azure Service Operator's webhook refuses a reference of an embedded agent pool.",
    text=(
        "A reference has either `armId`, or all of `group`, `kind` and `name`. `owner` has either `name`, or the "
        "`armId` of an AKS cluster."
    ),
    fix="Refer to the resource in one of the two ways.",
    source=f"{ASO}/pkg/genruntime/resource_reference.go",
)

ASO_API_VERSION = Rule(
    id="aso-api-version",
    severity="warning",
    summary="An embedded agent pool has an API version that is going away, or that nodeyard does not know.",
    text=(
        "CAPZ 1.24 dropped `v1api20210501` and `v1api20231102preview`. A storage version, or one newer than "
        "`v1api20250801`, is planned from the fields that nodeyard knows, and is not validated."
    ),
    fix="Use `v1api20240901`, or `v1api20250801` from CAPZ 1.24.",
    source=f"{CAPZ}/config/aso/crds.yaml",
)
