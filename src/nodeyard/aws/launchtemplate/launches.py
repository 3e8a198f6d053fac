"""Group a NodePool's instance types into launch templates, and render the user data of each.

Instance types share a template if they agree on everything in it: the AMI, pod limit, EFA count, reserved resources,
capacity type and capacity reservation. A NodePool can have hundreds of templates, so each is rendered only on demand.
Karpenter groups them in `pkg/providers/amifamily/resolver.go` of aws/karpenter-provider-aws. Read `request` next.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

from msgspec import Struct

from nodeyard.apis import labels
from nodeyard.apis.findings import Finding
from nodeyard.apis.nodeclaim import ResolveConstraints, custom_labels
from nodeyard.apis.nodepool import TEMPLATE_LABELS, NodePool
from nodeyard.apis.requirements import as_integer
from nodeyard.apis.taints import Taint
from nodeyard.apis.unknown import UNKNOWN, has_placeholder
from nodeyard.aws import labels as aws
from nodeyard.aws import tags
from nodeyard.aws.account import Account
from nodeyard.aws.ami.images import SelectedImage, image_version, variant_of
from nodeyard.aws.families.family import Boot, Variant
from nodeyard.aws.families.table import alias_family
from nodeyard.aws.instancetype.sizing import Entries, Size
from nodeyard.aws.launchtemplate import request
from nodeyard.aws.prepared import USER_DATA, PreparedClass
from nodeyard.aws.rules.declarations import LABEL_NOT_APPLIED, USER_DATA_TOO_LARGE
from nodeyard.model.instancetypes import InstanceType
from nodeyard.model.plan import Image, Launch, Rendering
from nodeyard.util.recent import RecentResults

EC2_USER_DATA_LIMIT = 16_384
# A cluster's CA and endpoint take about this much.
_ROOM_FOR_UNKNOWNS = 2_048
_POOLS_REMEMBERED, _PLANS_REMEMBERED = 32, 4
# Each entry is a capacity type of an instance type, with its reservation if it has one.
CapacityOptions: TypeAlias = frozenset[tuple[str, str | None]]


class EligibleInstanceType(Struct, frozen=True, gc=False):
    instance_type: InstanceType
    size: Size
    image: SelectedImage
    capacity_options: CapacityOptions


class _Group(NamedTuple):
    """What instance types must agree on to share a template."""

    image: SelectedImage
    pods: int
    efa_count: int
    kube_reserved: Entries
    system_reserved: Entries
    capacity_type: str
    reservation: str | None

    @property
    def order(self) -> tuple[Any, ...]:
        return self.image.architecture, self.image.source, *self[1:-1], self.reservation or ""


class _Members(NamedTuple):
    names: tuple[str, ...]
    # This is the variant of the group's image that they use.
    variant: Variant | None


class Eligible:
    """Some eligible instance types, with their groups. NodePools that come to the same ones share this."""

    def __init__(self, types: Sequence[EligibleInstanceType]) -> None:
        self.types = types
        self.instance_types = tuple(one.instance_type for one in types)
        self._groups: dict[bool, dict[_Group, _Members]] = {}

    def groups(self, wants_efa: bool) -> Mapping[_Group, _Members]:
        """The groups are in order."""
        if wants_efa not in self._groups:
            found: dict[tuple[Any, ...], list[InstanceType]] = defaultdict(list)
            for alike, types in _alike(self.types, wants_efa).items():
                for capacity_option in alike[-1]:
                    found[alike[:-1] + capacity_option] += types
            ordered = sorted(map(_Group._make, found), key=lambda group: group.order)
            self._groups[wants_efa] = {group: _members(group, found[group]) for group in ordered}
        return self._groups[wants_efa]


def _members(group: _Group, types: Sequence[InstanceType]) -> _Members:
    variants = (v for v in group.image.variants if any(variant_of(found.labels) == v for found in types))
    return _Members(tuple(sorted(found.name for found in types)), next(variants, None))


class RecentLaunches:
    """What was made for NodeClaims lately. Those of one NodePool mostly boot alike, and those of a burst are equal."""

    def __init__(self) -> None:
        self.renderings: RecentResults[dict[tuple[_Group, str], Rendering]] = RecentResults(_POOLS_REMEMBERED)
        self.launches: RecentResults[tuple[Launch, ...]] = RecentResults(_PLANS_REMEMBERED)


class Launches:
    """The launch templates of one NodePool, for the instance types that it and the constraints allow."""

    def __init__(
        self,
        account: Account,
        prepared: PreparedClass,
        pool: NodePool,
        constraints: ResolveConstraints,
        eligible: Eligible,
        recent: RecentLaunches,
    ) -> None:
        self._account, self._prepared, self._pool, self._constraints = account, prepared, pool, constraints
        # Only one instance type is kept, so that a cached launch does not keep all of them in memory.
        self._sample = eligible.instance_types[0]
        groups = eligible.groups(aws.EFA in constraints.requests)
        self._groups = list(groups)
        self._only_image_id = _written_image_id(prepared, self._groups)
        self._family_name = (alias_family(prepared.node_class.spec) or prepared.family).name
        self._rendered: dict[tuple[_Group, str], Rendering] | None = None
        # A NodePool's own plan is rendered once, so only a NodeClaim's templates are worth their memory.
        if constraints.name:
            # This is all that a template depends on, but for the account, its group and its image.
            inputs = prepared.node_class, self._common, tuple(self._boot_labels.items()), self._taints
            self._rendered = recent.renderings.get(inputs, dict)
            self.launches = recent.launches.get((inputs, tuple(groups.items())), partial(self._launches, groups))
        else:
            self.launches = self._launches(groups)

    def _launches(self, groups: Mapping[_Group, _Members]) -> tuple[Launch, ...]:
        return tuple(self._launch(group, members) for group, members in groups.items())

    def _launch(self, group: _Group, members: _Members) -> Launch:
        selected = group.image
        image = Image(
            id=self._only_image_id or selected.id,
            family=self._family_name,
            variant=members.variant,
            architecture=selected.architecture,
            source=selected.source,
            name=selected.found.name if selected.found else None,
        )
        render = partial(self._render, group, image.id)
        return Launch(members.names, (group.capacity_type,), image, render, group.reservation)

    def _render(self, group: _Group, image_id: str) -> Rendering:
        known = {} if self._rendered is None else self._rendered
        if (found := known.get((group, image_id))) is None:
            found = known[group, image_id] = request.rendering(
                self._common, self._user_data(group), image_id, group.capacity_type, group.efa_count, group.reservation
            )
        return found

    def _user_data(self, group: _Group) -> str:
        prepared, cluster = self._prepared, self._account.cluster
        kubelet = dict(prepared.kubelet)
        if type(kubelet.get("maxPods")) is not int and not has_placeholder(kubelet.get("maxPods")):
            kubelet["maxPods"] = group.pods
        if cluster.dns and not kubelet.get("clusterDNS"):
            kubelet["clusterDNS"] = [cluster.dns]
        evaluated = ("kubeReserved", group.kube_reserved), ("systemReserved", group.system_reserved)
        kubelet |= {name: dict(entries) for name, entries in evaluated if entries}
        boot = Boot(
            cluster=cluster,
            kubelet=kubelet,
            labels={**self._boot_labels, labels.CAPACITY_TYPE: group.capacity_type},
            taints=self._taints,
            raid0=prepared.sizing.raid0,
            image_version=image_version(prepared.node_class.spec, prepared.images),
            release=self._account.release,
        )
        return prepared.family.render(prepared.user_data.content, boot) if prepared.user_data.is_known else UNKNOWN

    @property
    def _taints(self) -> tuple[Taint, ...]:
        return *self._pool.node.taints, *self._constraints.startup_taints(self._pool)

    @cached_property
    def _pool_labels(self) -> dict[str, str]:
        """Only labels that the NodePool fixes go in, so that its nodes share templates. A controller sets the rest."""
        requirements = self._pool.requirements()
        chosen = custom_labels(requirements, aws.LABELS.well_known)
        fixed = {r.key for r in requirements if r.only_value is not None or self._constraints.standalone}
        release = self._account.release
        found = {key: value for key, value in chosen.items() if key in fixed and release.labels_requirements}
        if release.matches_as_karpenter:
            found = {key: value for key, value in found.items() if value}
        found |= self._pool.own_labels()
        if not release.labels_node_class:
            found.pop(aws.NODE_CLASS, None)
        return found

    @cached_property
    def _boot_labels(self) -> Mapping[str, str]:
        own = {key: value for key, value in self._pool_labels.items() if self._is_given_to_kubelet(key)}
        return own | ({labels.DO_NOT_SYNC_TAINTS: "true"} if self._account.release.labels_requirements else {})

    def _is_given_to_kubelet(self, key: str) -> bool:
        if self._constraints.standalone:
            return labels.kubelet_may_set(key)
        if self._account.release.allows_kubernetes_labels:
            return not labels.belongs_to_kubernetes(key)
        return not labels.in_domain(key, "node-restriction.kubernetes.io", "kops.k8s.io")

    @cached_property
    def _common(self) -> request.Common:
        account, node_class, selections = self._account, self._prepared.node_class, self._prepared.selections
        spec, cluster, standalone = node_class.spec, account.cluster.name, self._constraints.standalone
        profile = spec.instance_profile or UNKNOWN
        if spec.role and cluster != UNKNOWN and not has_placeholder((spec.role, node_class.name)):
            profile = tags.profile_name(
                cluster, account.facts.region, node_class.name, spec.role, standalone=standalone
            )
        reservations = {one.id: one for one in selections.reservations or ()}
        enclave_resource = account.release.enclave_resource
        has_enclave = spec.has_enclaves or enclave_resource in self._constraints.requests
        return request.Common(
            spec=spec,
            release=account.release,
            cluster=cluster,
            family=self._prepared.family,
            region=account.facts.region,
            ipv6=account.cluster.ipv6,
            tags=tags.resource_tags(spec.tags, cluster, self._pool.name, node_class.name, standalone=standalone),
            instance_profile=profile,
            security_groups=selections.security_groups or (UNKNOWN,),
            tenancy=self._sample.choices[aws.TENANCY][0] if account.release.states_tenancy else None,
            placement_group=selections.placement_group.id if selections.placement_group else None,
            partition=self._partition(),
            enclave=None if enclave_resource is None else has_enclave,
            reservations=reservations if account.settings.gate("ReservedCapacity") else None,
            has_placeholders=bool(self._pool.source.unknown or node_class.source.unknown),
        )

    def _partition(self) -> int | None:
        wanted = (self._pool.requirements() & self._constraints.requirements).get(aws.PLACEMENT_GROUP_PARTITION)
        if not wanted or not self._sample.values_of(aws.PLACEMENT_GROUP_PARTITION):
            return None
        if self._account.release.matches_as_karpenter:
            # Karpenter takes the first value that the requirement lists, even after NotIn.
            return as_integer(min(wanted.values, default="")) or None
        return min(
            (int(v) for v in self._sample.values_of(aws.PLACEMENT_GROUP_PARTITION) if v != UNKNOWN), default=None
        )

    def findings(self) -> Iterator[Finding]:
        yield from self._size_findings()
        if self._constraints.standalone and self._prepared.family.registers:
            for key in self._pool_labels.keys() - self._boot_labels.keys():
                message = f"a kubelet may not set {key}, and with no controller nothing else does"
                fix = "use a key in a domain of your own"
                yield self._pool.source.finding(LABEL_NOT_APPLIED, (*TEMPLATE_LABELS, key), message, fix)

    def _size_findings(self) -> Iterator[Finding]:
        longest, launch = max(zip(self._groups, self.launches, strict=True), key=lambda pair: _length(pair[0]))
        text = self._user_data(longest) if self._rendered is None else launch.user_data
        size, source = len(text.replace(UNKNOWN, "").encode()), self._prepared.node_class.source
        fix = "bake the script into the image, or fetch it at boot"
        if size > EC2_USER_DATA_LIMIT:
            message = (
                f"the user data of NodePool {self._pool.name} comes to {size:,} bytes, "
                f"{size - EC2_USER_DATA_LIMIT:,} more than the {EC2_USER_DATA_LIMIT:,} that EC2 takes"
            )
            yield source.finding(USER_DATA_TOO_LARGE, USER_DATA, message, fix)
        elif size > EC2_USER_DATA_LIMIT - _ROOM_FOR_UNKNOWNS and "cluster.caBundle" in self._prepared.unknown:
            message = (
                f"the user data of NodePool {self._pool.name} comes to {size:,} bytes "
                f"before the cluster's CA is added, and EC2 takes {EC2_USER_DATA_LIMIT:,}"
            )
            yield source.finding(USER_DATA_TOO_LARGE, USER_DATA, message, fix, severity="warning")


def _alike(eligible: Sequence[EligibleInstanceType], wants_efa: bool) -> dict[tuple[Any, ...], list[InstanceType]]:
    """Group instance types by the fields of `_Group` that say how they boot, and by their capacity options."""
    found = defaultdict(list)
    for one in eligible:
        size = one.size
        efas = size.capacity[aws.EFA].value if wants_efa and aws.EFA in size.capacity else 0
        key = one.image, size.pods, efas, size.kube_reserved, size.system_reserved, one.capacity_options
        found[key].append(one.instance_type)
    return found


def _length(group: _Group) -> int:
    """How much a group adds to the user data, up to what all groups add alike."""
    reserved = sum(len(text) for _, text in group.kube_reserved + group.system_reserved)
    return len(str(group.pods)) + len(group.capacity_type) + reserved


def _written_image_id(prepared: PreparedClass, groups: Sequence[_Group]) -> str | None:
    """Return the AMI id in the node class, if it is the only image that the NodePool's one architecture can get."""
    first, *others = prepared.node_class.spec.ami_selector_terms
    if others or not first.id or has_placeholder(first.id):
        return None
    return first.id if len({group.image for group in groups}) == 1 else None
