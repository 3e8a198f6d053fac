"""The operator's instance provider on EC2: launch, look up, tag and terminate, and report interruptions.

EC2 is eventually consistent, so an instance that it does not list may still run. An instance is gone only when EC2
reports it as terminated, or still does not know its id once a new id would have spread. Read `launch/launcher.py` next.
"""

import logging
from collections.abc import Callable, Collection, Sequence
from datetime import datetime, timedelta
from functools import partial

from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.apis.schema import Object
from nodeyard.aws import tags
from nodeyard.aws.api.errors import AwsError
from nodeyard.aws.api.instances import NOT_FOUND, TERMINATED, UNLISTED, instance_id_of, instance_of, is_gone
from nodeyard.aws.api.interruptions import Notice, Queue, failed_status_checks, interrupted_spot_requests
from nodeyard.aws.api.launch.launcher import LaunchContext, Launcher, uid_of
from nodeyard.aws.api.wire import tags_of
from nodeyard.aws.facts import AwsFacts
from nodeyard.aws.labels import RESERVATION_ID
from nodeyard.cloudprovider.instances import Instance, Interruption
from nodeyard.cloudprovider.resolver import Facts
from nodeyard.model.instancetypes import Offering
from nodeyard.model.plan import PoolPlan
from nodeyard.util.parallel import each_despite_failures, parallel_map

log = logging.getLogger(__name__)

_STATUS_CHECKS_EVERY = timedelta(minutes=1)
_SPOT_REQUESTS_EVERY, _WHILE_DENIED = timedelta(seconds=10), timedelta(minutes=5)
_UNLISTED_KEPT = timedelta(days=1)


class Ec2InstanceProvider:
    # "Eventual consistency in the Amazon EC2 API" advises waiting up to five minutes for a new resource to show.
    listing_delay = timedelta(minutes=5)
    shares_plans = True

    def __init__(self, context: LaunchContext, queue: Queue | None) -> None:
        self._context, self._queue = context, queue
        self._name, self._instances, self._now = context.cluster_name, context.instances, context.cluster.now
        # This is since when EC2 has said nothing of each instance, in every reply.
        self._unlisted_since: dict[str, datetime] = {}
        self._next_status_check: datetime | None = None
        self._next_spot_poll: datetime | None = None
        # A spot request keeps its status for hours, and is acted on once.
        self._interrupted: set[str] = set()

    def launch(self, claim: NodeClaim, plan: PoolPlan, facts: Facts) -> Instance:
        assert isinstance(facts, AwsFacts)
        return Launcher(self._context, claim, plan, facts).launch()

    def find(self, claim: NodeClaim) -> Instance | None:
        described = self._instances.of_claim(uid_of(claim))
        return instance_of(described, self._name) if described and not is_gone(described) else None

    def get(self, provider_id: str) -> Instance | None:
        described = self._instances.get(instance_id_of(provider_id))
        return instance_of(described, self._name) if described and not is_gone(described) else None

    def is_gone(self, provider_id: str, launched: datetime | None = None) -> bool:
        instance_id = instance_id_of(provider_id)
        described = self._instances.get(instance_id)
        state = described["State"]["Name"] if described else self._instances.state_of(instance_id)
        return self._confirms_gone(instance_id, state, launched)

    def is_in_account(self, provider_id: str) -> bool | None:
        try:
            state = self._instances.state_of(instance_id_of(provider_id))
        except AwsError:  # The id may be no instance's, as on Fargate.
            return None
        return None if state == UNLISTED else state != NOT_FOUND

    def list(self) -> Sequence[Instance]:
        return [instance_of(described, self._name) for described in self._instances.of_cluster()]

    def update(self, provider_id: str, claim: NodeClaim, node_class: Object) -> None:
        instance_id = instance_id_of(provider_id)
        described = self._instances.get(instance_id)
        if described is None:
            raise AwsError(f"AWS: EC2 does not show the instance {instance_id}")
        has = tags_of(described)
        usual = {"Name": claim.status.get("nodeName"), tags.NODE_CLAIM: claim.name, tags.EKS_CLUSTER: self._name}
        self._instances.tag(instance_id, {key: value for key, value in usual.items() if value and key not in has})
        # These tags get a call of their own, since Karpenter's default IAM policy allows only the usual ones.
        ours = {tags.OWNER: self._name, tags.CLUSTER_UID: self._context.cluster.uid}
        try:
            self._instances.tag(instance_id, {key: value for key, value in ours.items() if key not in has})
        except AwsError as error:
            if not error.denied:
                raise
            log.info("%s is managed through its NodeClaim alone, since the owner tag was denied", instance_id)

    def delete(self, provider_id: str, launched: datetime | None = None) -> bool:
        instance_id = instance_id_of(provider_id)
        described = self._instances.get(instance_id)
        if described is None:
            return self._confirms_gone(instance_id, self._terminate_unlisted(instance_id), launched)
        if not instance_of(described, self._name).terminating:
            self._instances.terminate(instance_id)
        return self._confirms_gone(instance_id, described["State"]["Name"], launched)

    def _terminate_unlisted(self, instance_id: str) -> str:
        try:
            return self._instances.terminate(instance_id)
        except AwsError as error:
            # An instance that is gone has no tags, so a policy that asks for them denies the call.
            if error.denied and (state := self._instances.state_of(instance_id)) in (NOT_FOUND, UNLISTED, TERMINATED):
                return state
            raise

    def _confirms_gone(self, instance_id: str, state: str, launched: datetime | None) -> bool:
        now = self._now()
        if state == UNLISTED:
            return self._unlisted_since.setdefault(instance_id, now) + self.listing_delay <= now
        self._unlisted_since.pop(instance_id, None)
        if state == NOT_FOUND:
            return launched is None or launched + self.listing_delay <= now
        return state == TERMINATED

    def sweep(self, claim_names: Collection[str]) -> None:
        """A failed fleet leaves nothing in the account; only our own notes need clearing."""
        now = self._now()
        for name, progress in list(self._context.progress.items()):
            # A NodeClaim may be newer than the list of names, so a recent launch is kept.
            is_settled = progress.has_launched or name not in claim_names
            if is_settled and progress.last_tried + self.listing_delay <= now:
                self._context.progress.pop(name, None)
        for instance_id, since in list(self._unlisted_since.items()):
            if since + _UNLISTED_KEPT <= now:
                self._unlisted_since.pop(instance_id, None)

    def is_available(self, instance_type: str, offering: Offering) -> bool:
        return self._context.unavailable.is_available(instance_type, offering)

    def poll_interruptions(self, handle: Callable[[Interruption], None]) -> None:
        pass_on = partial(self._pass_on, handle=handle)
        sources = {
            "the interruption queue": self._read_queue,
            "spot requests": self._read_spot_requests,
            "status checks": self._read_status_checks,
        }
        each_despite_failures(lambda source: sources[source](pass_on), sources, str)

    def _read_queue(self, pass_on: Callable[[Notice], None]) -> None:
        if self._queue:
            self._queue.drain(pass_on)

    def _read_spot_requests(self, pass_on: Callable[[Notice], None]) -> None:
        if self._queue or (self._next_spot_poll and self._now() < self._next_spot_poll):
            return
        self._next_spot_poll = self._now() + _SPOT_REQUESTS_EVERY
        try:
            notices = interrupted_spot_requests(self._context.session)
        except AwsError as error:
            if not error.denied:
                raise
            # Each NodePool that allows spot reports this.
            self._next_spot_poll = self._now() + _WHILE_DENIED
            return
        self._interrupted &= {notice.instance_id for notice in notices}

        def pass_on_once(notice: Notice) -> None:
            described = self._instances.get(notice.instance_id)
            if described and not is_gone(described):
                pass_on(notice)
            # An instance that is not listed yet is tried again.
            if described or self._confirms_gone(notice.instance_id, UNLISTED, None):
                self._interrupted.add(notice.instance_id)

        new = [notice for notice in notices if notice.instance_id not in self._interrupted]
        each_despite_failures(pass_on_once, new, lambda notice: notice.instance_id)

    def _read_status_checks(self, pass_on: Callable[[Notice], None]) -> None:
        if self._next_status_check is None or self._next_status_check <= self._now():
            self._next_status_check = self._now() + _STATUS_CHECKS_EVERY
            parallel_map(pass_on, failed_status_checks(self._context.session, self._now()))

    def _pass_on(self, notice: Notice, handle: Callable[[Interruption], None]) -> None:
        """A notice names no zone, so the provider id takes a look-up."""
        described = self._instances.get(notice.instance_id) if notice.instance_id.replace("-", "").isalnum() else None
        if described is None or tags_of(described).get(tags.EKS_CLUSTER) != self._name:
            return
        instance = instance_of(described, self._name)
        if notice.kind in ("spot", "reservation"):
            reservation = instance.labels.get(RESERVATION_ID)
            offering = Offering(instance.zone, instance.capacity_type, None, instance.labels, reservation)
            self._context.unavailable.mark_offerings([(instance.instance_type, offering)])
        handle(Interruption(instance.provider_id, notice.kind, notice.message))
