"""Launch exactly one instance for a NodeClaim, despite insufficient capacity, lost replies and restarts.

Attempt n of a NodeClaim always carries the same client token, and every process starts from attempt 0. EC2 repeats its
old reply to an equal request, and rejects one that differs. The next token is used only once EC2 has answered that this
one launched nothing. So a request whose reply was lost is sent again unchanged, and a token that an earlier process
spent on another request ends the launching: all that is left is to wait for that request's instance. An attempt that
finds no capacity marks its offerings as unavailable, and the next attempt chooses again. Read `choice`, `fleet` and
`unavailableofferings` next.
"""

import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from nodeyard.apis import labels
from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.apis.unstructured import Json
from nodeyard.aws import labels as aws_labels
from nodeyard.aws import tags
from nodeyard.aws.api.errors import AwsError
from nodeyard.aws.api.instances import Instances, instance_of
from nodeyard.aws.api.launch import fleet
from nodeyard.aws.api.launch.choice import Chooser, Option, Options
from nodeyard.aws.api.launch.unavailableofferings import UnavailableOfferings
from nodeyard.aws.api.session import Session
from nodeyard.aws.api.templates.store import NOT_FOUND, TemplateStore, reject_incomplete
from nodeyard.aws.api.wire import template_tags
from nodeyard.aws.facts import AwsFacts
from nodeyard.aws.nodeclass.ec2nodeclass import EC2NodeClass
from nodeyard.aws.queries import answers, placement_group_queries, subnet_queries
from nodeyard.cloudprovider.instances import (
    AttachedCluster,
    Instance,
    InsufficientCapacityError,
    LaunchUnconfirmedError,
    LaunchUnrepeatableError,
)
from nodeyard.model.plan import PoolPlan

log = logging.getLogger(__name__)

_TOKEN_USED = "IdempotentParameterMismatch"
# EC2 lists a new instance late, so look-ups are retried after these delays, in seconds.
_RETRY_DELAYS = (0.25, 0.5, 1, 2, 4, 8)
_MAX_ATTEMPTS = 100
# This key marks a reply that was made from the error of a whole call.
_REJECTED = "Rejected"
_MIN_FALLBACK_INSTANCE_TYPES = 5


class Choice(NamedTuple):
    """What one fleet asks for."""

    options: list[Option]
    subnets: dict[str, str]


@dataclass
class Progress:
    """How far this process has come with a NodeClaim's launch."""

    claim_uid: str
    last_tried: datetime
    has_launched: bool = False
    # This is the first attempt that is not known to have launched nothing. The next fields are about its token.
    attempt: int = 0
    # This was sent with the token, and may have launched an instance.
    sent: Choice | None = None
    # EC2 rejected a whole call of ours with the token, which may or may not have spent it.
    was_rejected: bool = False
    # Another request has spent the token.
    is_unrepeatable: bool = False

    def advance(self) -> None:
        self.attempt += 1
        self.sent = None
        self.was_rejected = False


class LaunchContext(NamedTuple):
    """The clients and caches that all launches share."""

    session: Session
    cluster_name: str
    cluster: AttachedCluster
    store: TemplateStore
    instances: Instances
    unavailable: UnavailableOfferings
    # The key is the NodeClaim's name.
    progress: dict[str, Progress]
    chooser: Chooser


def uid_of(claim: NodeClaim) -> str:
    return claim.metadata.uid or claim.name


class Launcher:
    def __init__(self, context: LaunchContext, claim: NodeClaim, plan: PoolPlan, facts: AwsFacts) -> None:
        reject_incomplete([plan])
        assert isinstance(plan.class_object, EC2NodeClass)
        spec = plan.class_object.spec
        self._context, self._unavailable, self._claim, self._uid = context, context.unavailable, claim, uid_of(claim)
        self._fleet_context = spec.context
        self._subnets = answers(subnet_queries(spec), facts.subnets) or []
        groups = answers(placement_group_queries(spec), facts.placement_groups) or []
        self._has_partitions = any(group.strategy == "partition" for group in groups)
        self._options = context.chooser.options_of(plan, claim)
        self._last_capacity_error = ""
        known, now = context.progress.get(claim.name), context.cluster.now()
        self._progress = known if known and known.claim_uid == self._uid else Progress(self._uid, now)
        self._progress.last_tried = now
        context.progress[claim.name] = self._progress

    def launch(self) -> Instance:
        try:
            instance = self._existing() or self._create()
        except (AwsError, InsufficientCapacityError) as error:
            if self._progress.sent:
                raise LaunchUnconfirmedError(str(error), code=error.code) from error
            raise
        self._progress.has_launched = True
        return instance

    def _create(self) -> Instance:
        for _ in range(_MAX_ATTEMPTS):
            if self._progress.is_unrepeatable:
                message = "AWS: an earlier request for this NodeClaim reached EC2, which shows no instance of it yet"
                raise LaunchUnrepeatableError(message, code=_TOKEN_USED)
            if instance := self._attempt():
                return instance
        raise AwsError(f"AWS: {_MAX_ATTEMPTS} fleets in a row launched nothing{self._last_capacity_error}")

    def _existing(self) -> Instance | None:
        described = self._context.instances.of_claim(self._uid)
        return self._instance(described) if described else None

    def _instance(self, described: Json) -> Instance:
        instance = instance_of(described, self._context.cluster_name)
        launched_as = instance.zone, instance.capacity_type, instance.labels.get(aws_labels.RESERVATION_ID)
        for option in self._options:
            offering = option.offering
            if (
                option.instance_type.name == instance.instance_type
                and (offering.zone, offering.capacity_type, offering.reservation) == launched_as
            ):
                return replace(instance, labels={**offering.labels, **instance.labels})
        return instance

    def _attempt(self) -> Instance | None:
        """Return the instance, or None if the next attempt may do better."""
        choice = self._choice_to_repeat() or self._new_choice()
        options, subnets = choice
        addresses = min(option.instance_type.capacity["pods"].value for option in options)
        in_flight = {subnets[option.offering.zone] for option in options}
        self._unavailable.take(dict.fromkeys(in_flight, addresses))
        try:
            reply = self._create_fleet(choice)
        finally:
            self._unavailable.take(dict.fromkeys(in_flight, -addresses))
        if reply is None:
            self._note_spent_token()
            return None
        errors = fleet.errors_of(reply, subnets)
        self._mark_unavailable([error for error in errors if error.is_insufficient_capacity], options)
        for launched in reply.get("Instances", ()):
            if launched.get("InstanceIds"):
                return self._launched_instance(launched, options, subnets, addresses)
        # A call that was rejected whole made no fleet. If its token is still unspent, a later process could launch
        # with it, so it is not left behind.
        if _REJECTED in reply:
            self._progress.sent = None
            self._progress.was_rejected = True
        else:
            self._progress.advance()
        self._raise_other_errors(errors, options)
        return None

    def _note_spent_token(self) -> None:
        if self._progress.was_rejected:
            self._progress.advance()
        else:
            self._progress.is_unrepeatable = True

    def _choice_to_repeat(self) -> Choice | None:
        """A request that names a launch template which the plan no longer has would boot an outdated node."""
        sent = self._progress.sent
        if sent is None:
            return None
        current = {option.launch.name for option in self._options}
        if all(option.launch.name in current for option in sent.options):
            return sent
        # That request may have spent the token, whatever happened to the token before.
        self._progress.was_rejected = False
        return None

    def _new_choice(self) -> Choice:
        subnets = self._unavailable.best_subnets(self._subnets)
        return Choice(self._choose(subnets), subnets)

    def _choose(self, subnets: Mapping[str, str]) -> list[Option]:
        available, is_available = self._options, self._unavailable.is_available
        if self._unavailable.has_marks or available.reserved:
            available = Options(one for one in available if is_available(one.instance_type.name, one.offering))
        # Without the mark, the pods would be planned into a zone with no address again and again.
        if not available.zones <= subnets.keys():
            self._mark(one for one in available if one.offering.zone not in subnets)
            available = Options(one for one in available if one.offering.zone in subnets)
        try:
            options = self._context.chooser.choose(available, self._claim, self._unavailable.room)
        except InsufficientCapacityError as error:
            raise InsufficientCapacityError(f"{error}{self._last_capacity_error}") from None
        types = len({option.instance_type.name for option in options})
        if (
            labels.SPOT in self._options.capacity_types
            and options[0].offering.capacity_type == labels.ON_DEMAND
            and types < _MIN_FALLBACK_INSTANCE_TYPES
        ):
            log.warning("%s falls back from spot to on-demand with only %d instance types", self._claim.name, types)
        return options

    def _tags(self, option: Option) -> dict[str, str]:
        ours = {
            tags.NODE_CLAIM: self._claim.name,
            tags.CLAIM_UID: self._uid,
            tags.CLUSTER_UID: self._context.cluster.uid,
        }
        return template_tags(option.launch.request) | ours

    def _create_fleet(self, choice: Choice) -> Json | None:
        """Return the reply, or None if this attempt's token was used before for another request."""
        store = self._context.store
        options, subnets = choice
        templates = {option.launch.name: option.launch.request for option in options}
        request = fleet.fleet_request(options, subnets, self._tags(options[0]), self._fleet_context)
        request["ClientToken"] = fleet.client_token(self._uid, self._progress.attempt)
        with store.using(list(templates)):
            store.ensure_all(templates.values())
            try:
                return self._send(request, choice)
            except AwsError as error:
                # A template that is gone has no tags, so a policy that asks for them denies the call.
                if error.code not in NOT_FOUND and not error.denied:
                    raise
            store.forget(templates)
            store.ensure_all(templates.values())
            return self._send(request, choice)

    def _send(self, request: Json, choice: Choice) -> Json | None:
        earlier = self._progress.sent
        self._progress.sent = choice
        try:
            return self._context.session.find("ec2:CreateFleet", _TOKEN_USED, **request)
        except AwsError as error:
            if error.denied:
                self._progress.sent = earlier
            if error.code not in fleet.CAPACITY_ERRORS:
                raise
            return {_REJECTED: True, "Errors": [{"ErrorCode": error.code, "ErrorMessage": error.detail}]}

    def _with_partition(self, instance: Instance, asked_for: bool) -> Instance:
        """Unless the template names a partition, EC2 chooses it, and pods spread over partitions by that label."""
        if asked_for or not self._has_partitions:
            return instance
        for seconds in _RETRY_DELAYS:
            time.sleep(seconds)
            if shown := self._existing():
                return shown
        raise AwsError(f"AWS: EC2 does not show {instance.provider_id} and its partition yet")

    def _mark_unavailable(self, capacity_errors: Sequence[fleet.FleetError], options: Sequence[Option]) -> None:
        for error in capacity_errors:
            self._last_capacity_error = f"; the last error was {error.code}: {error.message}"
            if error.code == fleet.NO_SPOT_ROLE:
                self._unavailable.mark_all_spot()
            elif error.code == fleet.SUBNET_FULL and error.override.subnet:
                # The zone may have another subnet, so the offering itself is still available.
                self._unavailable.mark_subnet(error.override.subnet)
            else:
                self._mark(filter(error.covers, options))

    def _mark(self, options: Iterable[Option]) -> None:
        self._unavailable.mark_offerings((option.instance_type.name, option.offering) for option in options)

    def _raise_other_errors(self, errors: Sequence[fleet.FleetError], options: Sequence[Option]) -> None:
        """Raise for a fleet that launched nothing, unless all of its errors are about capacity."""
        others = [error for error in errors if not error.is_insufficient_capacity]
        if any(other.code in NOT_FOUND for other in others):
            self._context.store.forget(option.launch.name for option in options)
        if others or not errors:
            reasons = "; ".join(sorted({f"{one.code}: {one.message}" for one in others})[:3]) or "no reason given"
            raise AwsError(f"AWS: ec2:CreateFleet launched nothing: {reasons}", code=others[0].code if others else None)

    def _launched_instance(
        self, launched: Json, options: Sequence[Option], subnets: Mapping[str, str], addresses: int
    ) -> Instance:
        """Build the instance from the reply and the request alone, since EC2 may not list it for some seconds."""
        override = fleet.Override.of(launched, subnets)
        option = next(filter(override.matches, options))
        offering, data = option.offering, option.launch.request["LaunchTemplateData"]
        subnet = override.subnet or subnets[offering.zone]
        self._unavailable.take({subnet: addresses} | ({offering.reservation: 1} if offering.reservation else {}))
        instance = self._instance(
            {
                "InstanceId": launched["InstanceIds"][0],
                "InstanceType": option.instance_type.name,
                "InstanceLifecycle": offering.capacity_type,
                "CapacityReservationId": offering.reservation,
                "ImageId": option.launch.image.id,
                "Placement": data.get("Placement", {}) | {"AvailabilityZone": offering.zone},
                "SubnetId": subnet,
                "SecurityGroups": [{"GroupId": group} for group in data["NetworkInterfaces"][0]["Groups"]],
                "State": {"Name": "pending"},
                "LaunchTime": self._context.cluster.now(),
                "Tags": tags.as_tag_list(self._tags(option)),
            }
        )
        return self._with_partition(instance, "PartitionNumber" in data.get("Placement", {}))
