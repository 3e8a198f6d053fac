"""Rules that hold a node group's instance type, zones and image against each other and against the cloud data."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nodeyard.apis.findings import Finding
from nodeyard.apis.unknown import UNKNOWN, has_placeholder
from nodeyard.aws.ami.images import architecture_and_variant
from nodeyard.aws.catalogue import priced_types
from nodeyard.aws.facts import Subnet, TypeFacts
from nodeyard.aws.instancetype.instancetypes import type_labels
from nodeyard.aws.managedpools.amitypes import AmiKind
from nodeyard.aws.managedpools.declarations import NODE_GROUP_IMAGE, NODE_GROUP_INSTANCE_TYPE, NODE_GROUP_ZONE
from nodeyard.aws.managedpools.pool import AMI_TYPE, SUBNETS, TEMPLATE, CapaPool, region_of_zone
from nodeyard.aws.pools.nodegroup import CAPACITY_TYPES
from nodeyard.aws.resolver import AwsResolver
from nodeyard.aws.rules.boot import LINUX_ONLY
from nodeyard.rules.rule import Severity
from nodeyard.util.versions import minor_of
from nodeyard.util.wording import nearest, quoted, some

# Bottlerocket's releases have its own version, and all others start with that of Kubernetes.
_RELEASE = re.compile(r"(1\.[0-9]{1,3})(?:\.[0-9]+)?-[0-9.]+")


class _Objection(NamedTuple):
    message: str
    fix: str
    severity: Severity = "error"


def hardware_findings(pool: CapaPool, resolver: AwsResolver) -> Iterator[Finding]:
    facts = resolver.types.get(pool.instance_type or "")
    if found := _of_instance_type(pool, facts, resolver):
        path = pool.instance_type_path
        yield pool.source.finding(NODE_GROUP_INSTANCE_TYPE, path, found.message, found.fix, severity=found.severity)
    source, path, zones = pool.placement
    for index, zone in enumerate(zones):
        if not has_placeholder(zone) and (found := _of_zone(zone, facts, resolver)):
            yield source.finding(NODE_GROUP_ZONE, (*path, index), found.message, found.fix, severity=found.severity)
    for index, query in enumerate(pool.subnet_queries):
        if found := _of_subnet(resolver.facts.subnets.get(query.key), facts, resolver):
            yield pool.source.finding(
                NODE_GROUP_ZONE, (*SUBNETS, index), found.message, found.fix, severity=found.severity
            )
    if kind := pool.ami_kind(facts.architecture if facts else None):
        path = (*TEMPLATE, "ami", "eksLookupType") if pool.looks_up_image else AMI_TYPE
        for found in filter(
            None, (_of_version(pool, kind, resolver), _of_fit(kind, facts, resolver) if facts else None)
        ):
            yield pool.source.finding(NODE_GROUP_IMAGE, path, found.message, found.fix, severity=found.severity)
        if found := _of_release(pool, kind):
            yield pool.source.finding(NODE_GROUP_IMAGE, ("spec", "amiVersion"), found.message, found.fix)


def _of_instance_type(pool: CapaPool, facts: TypeFacts | None, resolver: AwsResolver) -> _Objection | None:
    name, region, is_catalogue = pool.instance_type, resolver.facts.region, not resolver.facts.account
    if name is None:
        return None
    if facts is None or not resolver.facts.zones.get(name):
        if is_catalogue and name in priced_types(region):
            return _Objection(f"the catalogue does not describe {name} in {region}", "pass --live", "warning")
        if facts:
            severity: Severity = "error" if "region" in resolver.given else "warning"
            return _Objection(f"{name} is not offered in {region}", "choose another type, or pass --live", severity)
        close = nearest(name, resolver.types)
        fix = f"did you mean {close}?" if close else "choose another type"
        fix += " If it is a new one, pass --live" if is_catalogue and close else ""
        return _Objection(f"EC2 has no instance type {quoted(name)} in {region}", fix)
    if facts.architecture is None:
        return _Objection(f"Kubernetes does not run on {name}", "choose another type")
    capacity_type = CAPACITY_TYPES[pool.node_group.capacity_type]
    is_reserved = pool.template is not None and pool.template.capacity_reservation_id is not None
    if capacity_type not in facts.usage_classes and not is_reserved and pool.knows(("spec", "capacityType")):
        return _Objection(f"{name} is not sold as {capacity_type} capacity", "choose another type or capacityType")
    return None


def _of_zone(zone: str, facts: TypeFacts | None, resolver: AwsResolver) -> _Objection | None:
    region, own = resolver.facts.region, region_of_zone(zone)
    if own is None:
        return _Objection(f"{quoted(zone)} is not the name of a zone", f"write a name such as {region}a")
    if own != region:
        is_sure = "region" in resolver.given
        return _Objection(f"{zone} is not in the region {region}", f"name zones of {region}") if is_sure else None
    known = sorted({name for names in resolver.facts.zones.values() for name in names} - {UNKNOWN})
    doubt: Severity = "error" if resolver.facts.account else "warning"
    if not known or (len(zone) > len(region) + 1 and not resolver.facts.account):
        return None
    if zone not in known:
        # An account may lack one of a region's letters, and have the next in its place.
        severity: Severity = "error" if ord(zone[-1]) > ord(known[-1][-1]) + 1 else doubt
        return _Objection(f"{region} has the zones {some(known, 6)}, and not {zone}", "name one of those", severity)
    offered = resolver.facts.zones.get(facts.name) if facts else None
    if facts and offered and zone not in offered:
        message = f"{facts.name} is offered in {some(sorted(offered), 6)}, and not in {zone}"
        return _Objection(message, "leave that zone out, or choose another type", doubt)
    return None


def _of_subnet(found: Sequence[Subnet] | None, facts: TypeFacts | None, resolver: AwsResolver) -> _Objection | None:
    """The manifests of one management cluster may be for several accounts, so a missing subnet is no error."""
    if found is None:
        return None
    if not found:
        message = f"the account {resolver.facts.account} has no such subnet in {resolver.facts.region}"
        return _Objection(message, "check the id, and whose credentials these are", "warning")
    return _of_zone(found[0].zone, facts, resolver)


def _of_version(pool: CapaPool, kind: AmiKind, resolver: AwsResolver) -> _Objection | None:
    family = kind.family
    version = pool.minor or (minor_of(resolver.version) if "kubernetesVersion" in resolver.given else None)
    if version is None or family.until is None or version <= family.until:
        return None
    message = "there is no {} image for Kubernetes {}.{}".format(family.name, *version)
    fix = "write eksLookupType: AmazonLinux2023" if pool.looks_up_image else "write an AL2023 or Bottlerocket amiType"
    if pool.minor:
        return _Objection(message, fix)
    return _Objection(f"{message}, so EKS neither creates this node group nor upgrades it", fix, "warning")


def _of_fit(kind: AmiKind, facts: TypeFacts, resolver: AwsResolver) -> _Objection | None:
    family, name = kind.family, facts.name
    if facts.architecture not in (None, kind.architecture):
        message = f"the image is for {kind.architecture}, and {name} is {facts.architecture}"
        return _Objection(message, f"choose an image for {facts.architecture}, or another instance type")
    if name.partition(".")[0] in family.unsuited or (family.windows_build and name.startswith(LINUX_ONLY)):
        return _Objection(f"{name} cannot run {family.name}", "choose another instance type")
    _, needed = architecture_and_variant(type_labels(facts, resolver.facts.region, None))
    # Windows images need drivers from elsewhere. AL2's GPU image and Bottlerocket's standard one have Neuron's too.
    has_neuron = (family.name, kind.variant) in (("AL2", "nvidia"), ("Bottlerocket", "standard"))
    if (
        needed not in ("standard", kind.variant)
        and not family.windows_build
        and not (needed == "neuron" and has_neuron)
    ):
        message = f"the image has no driver for the accelerators of {name}"
        return _Objection(message, f"choose an image for {needed.upper()}, or install the driver", "warning")
    return None


def _of_release(pool: CapaPool, kind: AmiKind) -> _Objection | None:
    group = pool.node_group
    release = None if kind.family.name == "Bottlerocket" else _RELEASE.fullmatch(group.release_version or "")
    if release and group.version and release[1] != group.version:
        message = f"{release[0]} is a release for Kubernetes {release[1]}, and the MachinePool has {group.version}"
        return _Objection(message, "change both together, or remove amiVersion")
    return None
