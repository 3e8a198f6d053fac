"""The table of AWS's rules, and what the rules of every cloud need to know of AWS."""

from collections.abc import Collection

from nodeyard.apis import labels
from nodeyard.apis.findings import FieldPath
from nodeyard.apis.schema import Metadata
from nodeyard.aws import labels as aws
from nodeyard.aws.families.table import family_of
from nodeyard.aws.nodeclass.ec2nodeclass import EC2NodeClass, EC2NodeClassSpec
from nodeyard.aws.nodeclass.selectors import ImageTerm, SubnetTerm
from nodeyard.aws.queries import answers, security_group_queries, subnet_queries
from nodeyard.aws.rules import (
    addons,
    boot,
    bottlerocket,
    declarations,
    disks,
    identity,
    images,
    network,
    userdata,
    values,
)
from nodeyard.aws.rules.declarations import (
    IMAGE_DEPRECATED,
    IMAGE_VARIANT_MISSING,
    INSTANCE_PROFILE_MISSING,
    VPC_MISMATCH,
)
from nodeyard.aws.rules.known import known_values, of_aws
from nodeyard.aws.rules.lacking import real_values
from nodeyard.cloudprovider.resolver import Resolver
from nodeyard.cloudprovider.rules import CloudRules, is_offline
from nodeyard.rules.facts import SELECTOR_MATCHES_NOTHING
from nodeyard.rules.rule import declared_in


def _operating_system(node_class: EC2NodeClass | None) -> str | None:
    return family_of(node_class.spec).os if node_class and node_class.spec.family else None


def skipped_network_rules(node_class: EC2NodeClass, resolver: Resolver) -> Collection[str]:
    facts, spec = of_aws(resolver).facts, node_class.spec
    answered = (
        answers(subnet_queries(spec), facts.subnets),
        answers(security_group_queries(spec), facts.security_groups),
    )
    return (SELECTOR_MATCHES_NOTHING.id, VPC_MISMATCH.id) if None in answered else ()


def _skipped_rules(node_class: EC2NodeClass, resolver: Resolver) -> Collection[str]:
    facts, spec = of_aws(resolver).facts, node_class.spec
    on_networks = skipped_network_rules(node_class, resolver)
    on_images = (IMAGE_DEPRECATED.id, IMAGE_VARIANT_MISSING.id) if is_offline(resolver) else ()
    on_profile = () if spec.instance_profile in (None, *facts.instance_profiles) else (INSTANCE_PROFILE_MISSING.id,)
    return *on_networks, *on_images, *on_profile


def _undetermined_keys(node_class: EC2NodeClass) -> Collection[str]:
    spec, is_unknown = node_class.spec, node_class.source.is_unknown
    found = [] if spec.family else [labels.OS, labels.WINDOWS_BUILD, "ephemeral-storage"]
    if is_unknown(("spec", "instanceStorePolicy")) or any(map(_sizes_a_disk, node_class.source.unknown)):
        found.append("ephemeral-storage")
    if spec.capacity_reservation_selector_terms is None and is_unknown(("spec", "capacityReservationSelectorTerms")):
        found += [labels.CAPACITY_TYPE, aws.RESERVATION_ID, aws.RESERVATION_TYPE, aws.RESERVATION_INTERRUPTIBLE]
    return found


def _sizes_a_disk(path: FieldPath) -> bool:
    return "blockDeviceMappings" in path and (len(path) <= 4 or path[-1] == "volumeSize")


RULES = CloudRules(
    value_forms=values.VALUE_FORMS,
    zone_error=values.zone_error,
    naming_keys=values.NAMING_KEYS,
    nested_keys=values.NESTED_KEYS,
    known_values=known_values,
    real_values=real_values,
    universal_keys=frozenset({aws.FAMILY, aws.CATEGORY, aws.GENERATION, aws.SIZE, aws.CPU, aws.MEMORY}),
    operating_system=_operating_system,
    other_os_fix="give the node class an image of the other system",
    skipped_rules=_skipped_rules,
    undetermined_keys=_undetermined_keys,
    may_be_unlisted=values.UNLISTED_ZONE.search,
    plain_class=EC2NodeClass(
        metadata=Metadata("plain"),
        spec=EC2NodeClassSpec(
            (ImageTerm(id="ami-0"),), (SubnetTerm(id="subnet-0"),), (), ami_family="Custom", instance_profile="plain"
        ),
    ),
    class_rules=(
        images.alias_findings,
        images.image_family_mismatch,
        images.image_wildcard,
        images.image_owner_missing,
        userdata.user_data_findings,
        bottlerocket.bottlerocket_findings,
        boot.metadata_disabled,
        boot.own_array,
        boot.disk_smaller_than_image,
        disks.disk_invalid,
        disks.pod_volume_misplaced,
        disks.instance_store_unused,
        network.public_address_refused,
        network.vpc_mismatch,
        identity.instance_profile_arn,
        identity.instance_profile_missing,
        identity.tags_invalid,
    ),
    plan_rules=(
        images.image_architecture_mismatch,
        images.found_image_of_other_family,
        boot.windows_unsupported_type,
        boot.instance_type_has_swap,
        bottlerocket.nvidia_settings_on_other_images,
        network.max_pods_exceeds_addresses,
        disks.pod_volume_misplaced_without_instance_store,
    ),
    empty_plan_rules=(images.image_architecture_mismatch,),
    add_on_rules=(
        addons.metadata_unreachable,
        addons.interface_not_reserved,
        addons.trunk_label_missing,
        addons.spot_rebalance_loop,
    ),
    declared=declared_in(declarations),
)
