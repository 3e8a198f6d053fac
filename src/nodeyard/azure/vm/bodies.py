"""Builds the ARM request bodies of one instance: its network interface, its virtual machine and its extensions.

The bodies are plain JSON without secrets, so `plan` can show exactly what a launch sends. Karpenter's Azure provider
builds them in `pkg/providers/instance/vminstance.go`. Read `deferred.py` next, which adds the secrets.
"""

from collections.abc import Mapping

from msgspec import Struct

from nodeyard.apis.labels import SPOT, ZONE
from nodeyard.apis.unknown import UNKNOWN
from nodeyard.apis.unstructured import Json
from nodeyard.azure import labels
from nodeyard.azure.bootstrap.node import AT_LAUNCH, LaunchContext, NodeParameters
from nodeyard.azure.bootstrap.scriptless import custom_data
from nodeyard.azure.bootstrap.service import bootstrap_request
from nodeyard.azure.bootstrap.variables import encoded
from nodeyard.azure.vm.disks import MANAGED

SCRIPT_EXTENSION = "cse-agent-karpenter"
_BILLING_EXTENSION = "computeAksLinuxBilling"


class Bodies(Struct, frozen=True, kw_only=True):
    name: str
    labels: Mapping[str, str]
    # The custom data is plain text here, not base64.
    custom_data: str
    network_interface: Json
    virtual_machine: Json
    # The extensions are keyed by name, in the order in which they are added.
    extensions: dict[str, Json]
    bootstrap_request: Json | None

    def __repr__(self) -> str:
        """Shows only the name, because the bodies may hold a token that must not reach a log."""
        return f"Bodies({self.name})"


def bodies_of(node: NodeParameters) -> Bodies:
    context, node_labels = node.context, node.labels()
    script = custom_data(node, node_labels) if context.settings.is_scriptless else None
    extensions = {}
    if script is None:
        command = {"protectedSettings": {"commandToExecute": AT_LAUNCH}}
        extensions[SCRIPT_EXTENSION] = _extension(context, "Microsoft.Azure.Extensions", "CustomScript", "2.0", command)
    extensions[_BILLING_EXTENSION] = _extension(context, "Microsoft.AKS", "Compute.AKS.Linux.Billing", "1.0", {})
    return Bodies(
        name=context.name,
        labels=node_labels,
        custom_data=script or AT_LAUNCH,
        network_interface=_network_interface(node),
        virtual_machine=_virtual_machine(node, node_labels, encoded(script) if script else AT_LAUNCH),
        extensions=extensions,
        bootstrap_request=None if script else bootstrap_request(node, node_labels),
    )


def _resource(context: LaunchContext, properties: Json, **more: object) -> Json:
    return {"location": context.cluster.region, "tags": dict(context.tags), **more, "properties": properties}


def _extension(context: LaunchContext, publisher: str, kind: str, version: str, more: Json) -> Json:
    identity = {"publisher": publisher, "type": kind, "typeHandlerVersion": version}
    return _resource(context, {**identity, "autoUpgradeMinorVersion": True, "settings": {}, **more})


def _address(context: LaunchContext, name: str, *, primary: bool, **more: object) -> Json:
    allocation = {"privateIPAllocationMethod": "Dynamic", "subnet": {"id": context.subnet_id}}
    return {"name": name, "properties": {"primary": primary, **allocation, **more}}


def _network_interface(node: NodeParameters) -> Json:
    context, cluster, details = node.context, node.context.cluster, node.vm_size.details
    pools = [{"id": pool} for pool in cluster.backend_pools]
    addresses = [_address(context, context.name, primary=True, loadBalancerBackendAddressPools=pools)]
    if cluster.network.uses_node_subnet:
        addresses += [_address(context, f"ipconfig{number}", primary=False) for number in range(1, context.max_pods)]
    properties: Json = {
        "enableAcceleratedNetworking": details.accelerated_networking if details else UNKNOWN,
        "enableIPForwarding": False,
        "ipConfigurations": addresses,
    }
    if context.security_group_id:
        properties["networkSecurityGroup"] = {"id": context.security_group_id}
    return _resource(context, properties)


def _virtual_machine(node: NodeParameters, node_labels: Mapping[str, str], encoded_data: str) -> Json:
    context, cluster = node.context, node.context.cluster
    interface = cluster.resource_id("networkInterfaces", context.name)
    image_field = "id" if context.settings.uses_shared_gallery else "communityGalleryImageId"
    key = {"path": f"/home/{cluster.admin_username}/.ssh/authorized_keys", "keyData": cluster.ssh_key}
    properties: Json = {
        "hardwareProfile": {"vmSize": node.vm_size.name},
        "priority": "Regular",
        "storageProfile": {"imageReference": {image_field: node.choice.image.id}, "osDisk": _os_disk(node)},
        "networkProfile": {
            "networkInterfaces": [{"id": interface, "properties": {"primary": True, "deleteOption": "Delete"}}]
        },
        "osProfile": {
            "computerName": context.name,
            "adminUsername": cluster.admin_username,
            "linuxConfiguration": {"disablePasswordAuthentication": True, "ssh": {"publicKeys": [key]}},
            "customData": encoded_data,
        },
    }
    if node.capacity_type == SPOT:
        properties |= {"priority": "Spot", "evictionPolicy": "Delete", "billingProfile": {"maxPrice": -1}}
    if security := _security_profile(context):
        properties["securityProfile"] = security
    if node_labels[labels.ULTRA_SSD] != "false":
        properties["additionalCapabilities"] = {"ultraSSDEnabled": True}
    zone = node_labels[ZONE]
    number = zone if zone in (UNKNOWN, AT_LAUNCH) else labels.zone_number(zone)
    placement = {} if zone == labels.REGIONAL else {"zones": [number]}
    identity = {"type": "UserAssigned", "userAssignedIdentities": {each: {} for each in cluster.identities}}
    return _resource(context, properties, **placement, identity=identity)


def _os_disk(node: NodeParameters) -> Json:
    context, disk = node.context, node.disk
    body: Json = {
        "name": context.name,
        "diskSizeGB": context.unless_placeholder(context.node_class.spec.os_disk_size_gb, "osDiskSizeGB"),
        "createOption": "FromImage",
        "deleteOption": "Delete",
    }
    if disk != MANAGED:
        option, caching = (UNKNOWN, UNKNOWN) if disk.kind == UNKNOWN else ("Local", "ReadOnly")
        body |= {"diffDiskSettings": {"option": option, "placement": disk.placement}, "caching": caching}
    if context.cluster.disk_encryption_set:
        body["managedDisk"] = {"diskEncryptionSet": {"id": context.cluster.disk_encryption_set}}
    return body


def _security_profile(context: LaunchContext) -> Json:
    spec = context.node_class.spec
    profile: Json = {}
    at_host = context.unless_placeholder(
        spec.security and spec.security.encryption_at_host, "security", "encryptionAtHost"
    )
    if at_host is not None:
        profile["encryptionAtHost"] = at_host
    if launch := spec.trusted_launch:
        uefi = {"secureBootEnabled": bool(launch.secure_boot), "vTpmEnabled": bool(launch.vtpm)}
        profile |= {"securityType": "TrustedLaunch", "uefiSettings": uefi}
    return profile
