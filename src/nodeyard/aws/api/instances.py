"""Finding, tagging and terminating EC2 instances, and what the operator sees of one."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from nodeyard.apis import labels
from nodeyard.apis.unstructured import Json
from nodeyard.aws import labels as aws_labels
from nodeyard.aws import tags
from nodeyard.aws.api.errors import AwsError
from nodeyard.aws.api.session import Session
from nodeyard.aws.api.wire import MAX_FILTER_VALUES, filters, tags_of
from nodeyard.cloudprovider.instances import Instance
from nodeyard.util.singleflight import Batcher

# These stand for an instance's state where EC2 denies that the id exists, and where it says nothing of the id.
NOT_FOUND, UNLISTED = "InvalidInstanceID.NotFound", "unlisted"
TERMINATED = "terminated"
_LIVING = ("pending", "running", "stopping", "stopped", "shutting-down")
_BATCH_SECONDS = 0.25


def provider_id(zone: str, instance_id: str) -> str:
    return f"aws:///{zone}/{instance_id}"


def instance_id_of(provider: str) -> str:
    scheme, _, instance_id = provider.rpartition("/")
    if not scheme.startswith("aws://") or not instance_id.startswith("i-") or not instance_id[2:].isalnum():
        raise AwsError(f"AWS: {provider!r} is not the provider id of an EC2 instance")
    return instance_id


def is_gone(instance: Json) -> bool:
    return instance["State"]["Name"] not in _LIVING


def instance_of(instance: Json, cluster: str) -> Instance:
    tagged, placement = tags_of(instance), instance["Placement"]
    zone, reservation = placement["AvailabilityZone"], instance.get("CapacityReservationId")
    spot = instance.get("InstanceLifecycle") == "spot"
    # An on-demand instance may fill an open reservation by chance; it is reserved only if it asked for one.
    preference = instance.get("CapacityReservationSpecification", {})
    reserved = reservation and preference.get("CapacityReservationPreference") != "open"
    capacity_type = labels.SPOT if spot else labels.RESERVED if reserved else labels.ON_DEMAND
    known = {
        labels.ZONE: zone,
        labels.CAPACITY_TYPE: capacity_type,
        labels.INSTANCE_TYPE: instance["InstanceType"],
        aws_labels.TENANCY: placement.get("Tenancy"),
        aws_labels.RESERVATION_ID: reservation if reserved else None,
        aws_labels.PLACEMENT_GROUP_ID: placement.get("GroupId"),
        aws_labels.PLACEMENT_GROUP_PARTITION: placement.get("PartitionNumber"),
    }
    return Instance(
        provider_id=provider_id(zone, instance["InstanceId"]),
        instance_type=instance["InstanceType"],
        zone=zone,
        capacity_type=capacity_type,
        image_id=instance["ImageId"],
        created=instance["LaunchTime"],
        labels={key: str(value) for key, value in known.items() if value},
        owned=tagged.get(tags.OWNER) == cluster,
        cluster_uid=tagged.get(tags.CLUSTER_UID),
        claim_name=tagged.get(tags.NODE_CLAIM),
        claim_uid=tagged.get(tags.CLAIM_UID),
        terminating=instance["State"]["Name"] in ("shutting-down", "terminated"),
        details={
            "subnet": (instance["SubnetId"],) if "SubnetId" in instance else (),
            "reservation": (str(reservation),) if reserved else (),
            "securityGroups": tuple(sorted(group["GroupId"] for group in instance.get("SecurityGroups", ()))),
        },
    )


class Instances:
    """Look-ups from many threads share calls: EC2 allows an account about twenty a second."""

    def __init__(self, session: Session, cluster: str) -> None:
        self._session, self._cluster = session, cluster
        self._by_id = self._batcher("instance-id", lambda instance: instance["InstanceId"])
        self._by_claim = self._batcher(f"tag:{tags.CLAIM_UID}", lambda instance: tags_of(instance)[tags.CLAIM_UID])

    def get(self, instance_id: str) -> Json | None:
        """EC2 shows a terminated instance for about an hour more."""
        return self._by_id.get(instance_id)

    def of_claim(self, claim_uid: str) -> Json | None:
        return self._by_claim.get(claim_uid)

    def of_cluster(self) -> Iterator[Json]:
        wanted = {f"tag:{tags.EKS_CLUSTER}": [self._cluster], "instance-state-name": _LIVING}
        needed = {labels.NODEPOOL, aws_labels.NODE_CLASS}
        return (instance for instance in self._describe(wanted) if needed <= tags_of(instance).keys())

    def tag(self, instance_id: str, wanted: Mapping[str, str]) -> None:
        if wanted:
            self._session.call("ec2:CreateTags", Resources=[instance_id], Tags=tags.as_tag_list(wanted))

    def state_of(self, instance_id: str) -> str:
        """Ask for the instance by id. Unlike a filter, an id that does not exist gets an error."""
        reply = self._session.find("ec2:DescribeInstances", NOT_FOUND, InstanceIds=[instance_id])
        if reply is None:
            return NOT_FOUND
        states = (one["State"]["Name"] for found in reply.get("Reservations", ()) for one in found["Instances"])
        return next(states, UNLISTED)

    def terminate(self, instance_id: str) -> str:
        """Return the instance's state after the call."""
        reply = self._session.find("ec2:TerminateInstances", NOT_FOUND, InstanceIds=[instance_id])
        if reply is None:
            return NOT_FOUND
        return next((one["CurrentState"]["Name"] for one in reply.get("TerminatingInstances", ())), UNLISTED)

    def _batcher(self, name: str, key_of: Callable[[Json], str]) -> Batcher[Json]:
        def read(values: list[str]) -> dict[str, Json]:
            # If several instances share a key, one that is not terminated is kept.
            return {key_of(one): one for one in sorted(self._describe({name: values}), key=is_gone, reverse=True)}

        return Batcher(read, MAX_FILTER_VALUES, _BATCH_SECONDS)

    def _describe(self, wanted: Mapping[str, Sequence[str]]) -> Iterator[Json]:
        for found in self._session.each(
            "ec2:DescribeInstances", "Reservations", Filters=filters(wanted), MaxResults=500
        ):
            yield from found["Instances"]
