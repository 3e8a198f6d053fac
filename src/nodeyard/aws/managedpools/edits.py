"""What each edit of an AWSManagedMachinePool, or of its MachinePool, does to the node group.

The webhook refuses some edits. The controller accepts others and never applies them, because EKS has no call for them;
those count as refused too. Each new version of a launch template makes EKS replace every node.
"""

import re
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from nodeyard.aws.managedpools.declarations import CONTROLLER, EKS_API, TEMPLATES, WEBHOOK
from nodeyard.aws.managedpools.pool import LOOKUP_FIELDS, CapaPool
from nodeyard.cloudprovider.managedpools import Compared, EditEffect, EditRule
from nodeyard.model.managedpools import VERSION, MachinePoolPair
from nodeyard.rules.sources import CLUSTER_API_AWS

_Test = Callable[[CapaPool, CapaPool], bool]
_ROLES = f"{CLUSTER_API_AWS}/pkg/cloud/services/eks/roles.go"
_TAGS = f"{CLUSTER_API_AWS}/pkg/cloud/services/eks/tags.go"
_PLACEMENT = f"{CLUSTER_API_AWS}/pkg/cloud/scope/shared.go"
_RECONCILER = f"{CLUSTER_API_AWS}/exp/controllers/awsmanagedmachinepool_controller.go"
_CONTROL_PLANE = f"{CLUSTER_API_AWS}/controlplane/eks/webhooks/awsmanagedcontrolplane_webhook.go"
_UPDATE_VERSION = f"{EKS_API}/API_UpdateNodegroupVersion.html"
_IMMUTABLE = "the webhook holds this field to be immutable"
_NEW_VERSION = "the launch template gets a new version, so EKS replaces every node"
_CONFIG = "EKS updates the node group's configuration"
_ANOTHER_IMAGE = "the nodes are replaced if the lookup finds another image"
_NO_ROLLBACK = "EKS cannot take a node group back to an earlier version"
_RELEASE_DATE = re.compile(r"-([0-9]{8})$")


def compared(pair: MachinePoolPair) -> Compared:
    pool = CapaPool(pair)
    values: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(pool.spec))
    values |= {"eksNodegroupName": pool.name, "providerIDList": None}
    if pool.template is None:
        values["instanceType"] = pool.instance_type or pool.spec.instance_type
    values["taints"].sort(key=lambda taint: (taint["key"], taint["effect"]))
    return Compared(_without_unset(values))


def _without_unset(block: dict[str, Any]) -> dict[str, Any]:
    """An empty text or list is the same as none, except as the value of a label or a tag."""
    return {
        name: _without_unset(value) if isinstance(value, dict) and name not in ("labels", "additionalTags") else value
        for name, value in block.items()
        if value not in (None, "", [])
    }


def _row(field: str, effect: EditEffect, reason: str, source: str, when: _Test | None = None) -> EditRule:
    def holds(old: MachinePoolPair, new: MachinePoolPair) -> bool:
        return when is not None and when(CapaPool(old), CapaPool(new))

    of_machine_pool = field.startswith(("template.", "replicas", "failureDomains"))
    return EditRule(field, effect, reason, source, holds if when else None, of_machine_pool)


def _has_template(old: CapaPool, new: CapaPool) -> bool:
    return new.template is not None


def _has_image_id(old: CapaPool, new: CapaPool) -> bool:
    return new.node_group.own.image_id is not None


def _keeps_image_id(old: CapaPool, new: CapaPool) -> bool:
    return _has_image_id(old, new) and old.node_group.own.image_id == new.node_group.own.image_id


def _lacks_a_version(old: CapaPool, new: CapaPool) -> bool:
    return old.minor is None or new.minor is None


def _drops_version(old: CapaPool, new: CapaPool) -> bool:
    return new.machine_pool.version is None and not new.machine_pool.source.is_unknown(VERSION)


def _lowers_version(old: CapaPool, new: CapaPool) -> bool:
    return (new.minor or ()) < (old.minor or ()) and not new.looks_up_image


def _lowers_release(old: CapaPool, new: CapaPool) -> bool:
    was, now = (_RELEASE_DATE.search(pool.spec.ami_version or "") for pool in (old, new))
    return bool(was and now and now[1] < was[1])


def _is_placed_otherwise(old: CapaPool, new: CapaPool) -> bool:
    return new.placement[0] is new.source or sorted(old.placement[2]) == sorted(new.placement[2])


_VERSION = "template.spec.version"
_OF_MACHINE_POOL = (
    _row("replicas", "in-place", "EKS adds nodes, or drains and removes some", CONTROLLER),
    _row(_VERSION, "in-place", "the node group keeps the version that it has", CONTROLLER, _drops_version),
    _row(_VERSION, "may-replace", "the nodes are replaced if they run an older version", CONTROLLER, _lacks_a_version),
    _row(
        _VERSION,
        "may-replace",
        _ANOTHER_IMAGE,
        TEMPLATES,
        lambda old, new: old.minor == new.minor and new.looks_up_image and new.image_lookup is not None,
    ),
    _row(_VERSION, "in-place", "only the minor version counts", CONTROLLER, lambda old, new: old.minor == new.minor),
    _row(_VERSION, "refused", f"{_NO_ROLLBACK}, and the controller ignores the edit", _UPDATE_VERSION, _lowers_version),
    _row(_VERSION, "refused", "EKS upgrades a custom image only by a new ami.id", _UPDATE_VERSION, _keeps_image_id),
    _row(_VERSION, "replace", "EKS replaces every node, once for each minor version", CONTROLLER),
    _row("template.spec.bootstrap", "replace", f"the user data changes: {_NEW_VERSION}", TEMPLATES, _has_template),
    _row("failureDomains", "in-place", "the node group's subnets stay the same", _PLACEMENT, _is_placed_otherwise),
    _row("failureDomains", "refused", "EKS cannot change a node group's subnets, so it is never applied", CONTROLLER),
)
_OF_LAUNCH_TEMPLATE = (
    _row(
        "awsLaunchTemplate",
        "refused",
        "the webhook lets no pool gain or lose its launch template",
        WEBHOOK,
        lambda old, new: (old.template is None) != (new.template is None),
    ),
    _row("awsLaunchTemplate.name", "refused", _IMMUTABLE, WEBHOOK),
    _row("awsLaunchTemplate.iamInstanceProfile", "refused", "the webhook refuses any instance profile", WEBHOOK),
    *(
        _row(f"awsLaunchTemplate.{name}", "in-place", "ami.id decides the image", TEMPLATES, _has_image_id)
        for name in ("ami.eksLookupType", *LOOKUP_FIELDS)
    ),
    *(_row(f"awsLaunchTemplate.{name}", "may-replace", _ANOTHER_IMAGE, TEMPLATES) for name in LOOKUP_FIELDS),
    *(
        _row(f"awsLaunchTemplate.{name}", "replace", _NEW_VERSION, TEMPLATES)
        for name in (
            *("instanceType", "ami", "sshKeyName", "additionalSecurityGroups", "instanceMetadataOptions"),
            *("privateDnsName", "enclaveOptions", "spotMarketOptions", "capacityReservationId"),
        )
    ),
    *(
        _row(
            f"awsLaunchTemplate.{name}",
            "may-replace",
            "the controller does not notice this edit, so it waits for the launch template's next version",
            TEMPLATES,
        )
        for name in ("rootVolume", "nonRootVolumes", "marketType", "capacityReservationPreference")
    ),
    _row("awsLaunchTemplate.versionNumber", "in-place", "the controller always uses the latest version", TEMPLATES),
)
_OF_CONTROL_PLANE = (
    _row("region", "refused", _IMMUTABLE, _CONTROL_PLANE),
    _row("additionalTags", "replace", _NEW_VERSION, TEMPLATES, _has_template),
    *(
        _row(name, "may-replace", _ANOTHER_IMAGE, TEMPLATES, lambda _, new: new.looks_up_image)
        for name in LOOKUP_FIELDS
    ),
)
EDIT_RULES = (
    *(replace(rule, of_control_plane=True) for rule in _OF_CONTROL_PLANE),
    *_OF_MACHINE_POOL,
    *_OF_LAUNCH_TEMPLATE,
    _row(
        "eksNodegroupName",
        "may-replace",
        "the webhook refuses it unless it is the name that the controller generated",
        WEBHOOK,
        lambda old, new: old.name is None or new.name is None,
    ),
    _row(
        "roleName",
        "may-replace",
        "the webhook refuses it unless it is the role that the controller chose",
        _ROLES,
        lambda old, new: not old.spec.role_name,
    ),
    *(
        _row(name, "refused", _IMMUTABLE, WEBHOOK)
        for name in (
            *("eksNodegroupName", "roleName", "amiType", "capacityType", "diskSize", "remoteAccess"),
            *("subnetIDs", "availabilityZones", "availabilityZoneSubnetType"),
        )
    ),
    _row(
        "instanceType", "refused", "EKS cannot change a node group's instance type, so it is never applied", CONTROLLER
    ),
    _row("amiVersion", "in-place", "the nodes keep their release", CONTROLLER, lambda _, new: not new.spec.ami_version),
    _row(
        "amiVersion",
        "may-replace",
        "the nodes are replaced unless they run this release",
        CONTROLLER,
        lambda old, _: not old.spec.ami_version,
    ),
    _row("amiVersion", "refused", _NO_ROLLBACK, _UPDATE_VERSION, _lowers_release),
    _row("amiVersion", "replace", "EKS replaces every node with one of this release", CONTROLLER),
    _row("labels", "in-place", "EKS changes the labels of the running nodes", CONTROLLER),
    _row("taints", "in-place", "EKS changes the taints of the running nodes", CONTROLLER),
    *(_row(name, "in-place", _CONFIG, CONTROLLER) for name in ("scaling", "updateConfig", "nodeRepairConfig")),
    _row("additionalTags", "replace", _NEW_VERSION, TEMPLATES, _has_template),
    _row("additionalTags", "in-place", "the controller tags the node group and its Auto Scaling group", _TAGS),
    _row("roleAdditionalPolicies", "in-place", "the controller changes the policies of a role that it made", _ROLES),
    *(
        _row(name, "in-place", "it counts only when the controller creates the role", _ROLES)
        for name in ("rolePath", "rolePermissionsBoundary")
    ),
    _row("lifecycleHooks", "in-place", "the controller creates no lifecycle hook for a node group", _RECONCILER),
)
