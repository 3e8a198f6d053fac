"""Plans the node group of an AWSManagedMachinePool: its instance type, image, sizes and offerings."""

from collections.abc import Iterator

from msgspec.structs import replace

from nodeyard.apis import labels
from nodeyard.apis.unknown import UNKNOWN
from nodeyard.aws import labels as aws
from nodeyard.aws.facts import TypeFacts
from nodeyard.aws.families.family import Family
from nodeyard.aws.families.table import FAMILIES
from nodeyard.aws.instancetype.instancetypes import type_labels
from nodeyard.aws.managedpools.amitypes import AmiKind
from nodeyard.aws.managedpools.bootstrap import boot_settings_of
from nodeyard.aws.managedpools.pool import AMI_TYPE, TEMPLATE, CapaPool
from nodeyard.aws.managedpools.sizing import node_size, volumes_of
from nodeyard.aws.pools.nodegroup import CAPACITY_TYPES, NodeGroup
from nodeyard.aws.prices.volumes import volume_cost
from nodeyard.aws.queries import answers
from nodeyard.aws.resolver import AwsResolver
from nodeyard.aws.userdata.bootsettings import BootSettings
from nodeyard.model.instancetypes import Candidate, InstanceType, Offering
from nodeyard.model.managedpools import ManagedNodes, Replicas
from nodeyard.model.plan import Image
from nodeyard.pricing.book import Charges

_NODE_GROUP, _CAPACITY_TYPE = "eks.amazonaws.com/nodegroup", "eks.amazonaws.com/capacityType"
# This is in US dollars an hour for each vCPU.
_WINDOWS_LICENCE = 0.046


def resolve(pool: CapaPool, resolver: AwsResolver) -> ManagedNodes:
    facts = resolver.types.get(pool.instance_type or "")
    kind = pool.ami_kind(facts.architecture if facts else None)
    image = _image(pool, kind, facts, resolver)
    boot = _boot_settings(pool)
    found = (
        _instance_type(pool, kind, boot or BootSettings(), facts, resolver) if facts and facts.architecture else None
    )
    # The memory that a hypervisor and a kernel keep is not published.
    estimates = ["allocatable memory"]
    if kind is None or boot is None or boot.unread:
        estimates = ["allocatable"]
    return ManagedNodes(
        instance_types=(found,) if found and found.offerings else (),
        image=image,
        replicas=_replicas(pool),
        estimates=tuple(estimates) if found else (),
        unknown=("image.id",) if image.id == UNKNOWN else (),
    )


def _boot_settings(pool: CapaPool) -> BootSettings | None:
    """The result is None if the nodes get user data that is not in the input."""
    if pool.template is None:
        return BootSettings()
    return boot_settings_of(pool.pair.bootstrap) if pool.pair.bootstrap else None


def _replicas(pool: CapaPool) -> Replicas:
    """Nothing but its MachinePool resizes a pool that has no bounds."""
    group = pool.node_group
    if pool.spec.scaling is None and pool.knows(("spec", "scaling")):
        return Replicas(group.desired_size, group.desired_size, group.desired_size)
    return Replicas(group.min_size, group.desired_size, group.max_size)


def _image(pool: CapaPool, kind: AmiKind | None, facts: TypeFacts | None, resolver: AwsResolver) -> Image:
    group = pool.node_group
    if kind and not group.own.image_id and (path := pool.image_parameter(kind.architecture, resolver.version)):
        return Image(
            resolver.facts.parameters.get(path) or UNKNOWN, kind.family.name, kind.variant, kind.architecture, path
        )
    architecture = (facts and facts.architecture) or UNKNOWN
    if image_id := group.own.image_id:
        is_known = pool.knows((*TEMPLATE, "ami", "id"))
        return Image(
            image_id if is_known else UNKNOWN, kind.family.name if kind else "Custom", None, architecture, image_id
        )
    lookup = pool.image_lookup if pool.looks_up_image else None
    is_custom = lookup or (pool.template is None and pool.knows(AMI_TYPE, TEMPLATE))
    return Image(UNKNOWN, "Custom" if is_custom else UNKNOWN, None, architecture, lookup or UNKNOWN)


def _instance_type(
    pool: CapaPool, kind: AmiKind | None, boot: BootSettings, facts: TypeFacts, resolver: AwsResolver
) -> InstanceType:
    group = pool.node_group
    like = kind or (pool.stated_kind if group.own.image_id else None)
    family = like.family if like else FAMILIES["AL2023"]
    overhead = resolver.settings.vm_memory_overhead_percent
    capacity, allocatable = node_size(
        group, facts, boot.kubelet, resolver.types, overhead, family=family, raid0=boot.raid0
    )
    of_type = type_labels(facts, resolver.facts.region, family.windows_build)
    own = {key: value for key, value in of_type.items() if labels.belongs_to_kubernetes(key)}
    own |= {_NODE_GROUP: pool.name} if pool.name else {}
    own |= {_CAPACITY_TYPE: group.capacity_type, **group.labels}
    candidate = Candidate(name=facts.name, labels=own, offerings=tuple(_offerings(pool, facts, resolver)))
    # No list here has the price of a capacity block, or the licence of a burstable type, which differs by its size.
    is_block = pool.template is not None and pool.template.market_type == "CapacityBlock"
    is_listed = not (is_block or (family.windows_build and of_type.get(aws.CATEGORY) == "t"))
    if is_listed and pool.knows(("spec", "capacityType")):
        candidate = resolver.prices.priced(candidate, _charges(group, family, resolver))
        if family.windows_build:
            candidate = replace(candidate, offerings=tuple(_licensed(each, facts) for each in candidate.offerings))
    return InstanceType.sized(candidate, capacity, allocatable)


def _licensed(offering: Offering, facts: TypeFacts) -> Offering:
    if offering.price is None or offering.cost is None:
        return offering
    price, cost = (round(amount + _WINDOWS_LICENCE * facts.vcpus, 6) for amount in (offering.price, offering.cost))
    return replace(offering, price=price, cost=cost, estimated=True)


def _offerings(pool: CapaPool, facts: TypeFacts, resolver: AwsResolver) -> Iterator[Offering]:
    """The catalogue's zones are one account's, so a zone that the pool names is taken at its word."""
    group = pool.node_group
    offered = resolver.facts.zones.get(facts.name, ())
    subnets = answers(pool.subnet_queries, resolver.facts.subnets)
    wanted = group.zones or [subnet.zone for subnet in subnets or ()]
    # Beside subnets CAPA ignores these, but `import` writes the zones that the subnets are in.
    wanted = wanted or (pool.spec.availability_zones if pool.is_paused else ())
    named = [zone for zone in wanted if offered and (zone in offered or not resolver.facts.account)]
    capacity_type = CAPACITY_TYPES[group.capacity_type] if pool.knows(("spec", "capacityType")) else UNKNOWN
    for zone in sorted(set(named if wanted else offered)):
        yield Offering(zone, capacity_type, None, {labels.ZONE: zone})


def _charges(group: NodeGroup, family: Family, resolver: AwsResolver) -> Charges:
    prices = resolver.prices.volumes
    if prices is None:
        return Charges(estimated=True)
    volumes = volumes_of(group, family)
    total = sum(
        volume_cost(prices, each.type or "gp3", each.size_gib or 0, each.iops or 0, each.throughput or 0)
        for each in volumes
    )
    is_listed = all((each.type or "gp3") in prices.rates for each in volumes)
    return Charges(volumes=total, estimated=prices.estimated or not is_listed)
