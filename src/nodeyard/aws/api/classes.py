"""The operator's node class provider on AWS: status, instance profiles and the expiry of launch templates."""

import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from msgspec.structs import replace

from nodeyard.apis.schema import Object
from nodeyard.aws.api.errors import AwsError
from nodeyard.aws.api.facts.omissions import Omissions
from nodeyard.aws.api.facts.reader import FactReader
from nodeyard.aws.api.interruptions import spot_polling_problem
from nodeyard.aws.api.launch.launcher import LaunchContext
from nodeyard.aws.api.templates.profiles import Profiles
from nodeyard.aws.facts import AwsFacts
from nodeyard.aws.nodeclass.ec2nodeclass import EC2NodeClass
from nodeyard.aws.settings import AwsSettings
from nodeyard.aws.status import class_state
from nodeyard.cloudprovider.drift import Running
from nodeyard.cloudprovider.instances import ClusterAccess, NodeClassState
from nodeyard.cloudprovider.resolver import Facts
from nodeyard.model.plan import PoolPlan
from nodeyard.model.settings import Settings
from nodeyard.util.parallel import each_despite_failures
from nodeyard.util.singleflight import Cache

log = logging.getLogger(__name__)

_LOOK_AGAIN = timedelta(minutes=15)


class Ec2NodeClassProvider:
    def __init__(self, context: LaunchContext, reader: FactReader, profiles: Profiles, settings: Settings) -> None:
        self._context, self._reader, self._profiles, self._settings = context, reader, profiles, settings
        self._store, self._now = context.store, context.cluster.now
        self._time_to_live = timedelta(seconds=settings.of(AwsSettings).template_ttl)
        self._done_lately, self._omissions = Cache(self._now), Omissions(context.session, self._now)
        # For each node class, this has the profile of its current role, if any, and when that became current.
        self._current: dict[str, tuple[str | None, datetime]] = {}

    def other_provisioner(self) -> str | None:
        return None

    def start(self, cluster: ClusterAccess, may_write: Callable[[], None]) -> None:
        self._context.cluster.cluster = cluster
        self._context.session.before_write = may_write
        self._reader.account()
        self._done_lately.get("warm", _LOOK_AGAIN, self._store.warm)
        with suppress(AwsError):  # A node class that needs the cluster's CIDR reports the error itself.
            self._reader.cluster(needs_cidr=True)

    def refresh(self, node_class: Object) -> NodeClassState:
        assert isinstance(node_class, EC2NodeClass)
        facts = self._reader.read([node_class], profiles_optional=True)
        self._context.unavailable.reset(one.id for found in facts.subnets.values() for one in found)
        self._context.unavailable.reset(one.id for found in facts.reservations.values() for one in found)
        state = class_state(node_class, facts, self._settings)
        return replace(state, price_failures=facts.price_failures, spot_problem=self._spot_problem())

    def _spot_problem(self) -> str:
        if self._settings.of(AwsSettings).interruption_queue:
            return ""
        return self._done_lately.get("spot", _LOOK_AGAIN, lambda: spot_polling_problem(self._context.session))

    def forget_lists(self) -> None:
        self._reader.forget_lists()

    def omitted(self, node_class: Object, facts: Facts, node: Running) -> str | None:
        assert isinstance(node_class, EC2NodeClass) and isinstance(facts, AwsFacts)
        return self._omissions.find(node_class.spec, facts, node)

    def ensure(self, node_class: Object) -> None:
        assert isinstance(node_class, EC2NodeClass)
        profile = self._profiles.wanted(node_class, standalone=False)
        if profile:
            self._done_lately.get(profile.name, _LOOK_AGAIN, lambda: self._profiles.ensure(profile))
        name, before = profile.name if profile else None, self._current.get(node_class.name)
        if name != (before[0] if before else None):
            self._current[node_class.name] = name, self._now()

    def remove(self, node_class: Object) -> None:
        assert isinstance(node_class, EC2NodeClass)

        def remove_profiles(name: str) -> None:
            try:
                self._delete_profiles(self._profiles.of_class(name))
            except AwsError as error:
                # An operator whose node classes bring their own profiles need not be able to reach IAM.
                if node_class.spec.role or name in self._current or not error.out_of_reach:
                    raise

        steps = {"launch templates": self._store.delete_class, "instance profiles": remove_profiles}
        each_despite_failures(lambda what: steps[what](node_class.name), steps, str)
        self._current.pop(node_class.name, None)

    def expire(self, wanted: Sequence[PoolPlan]) -> None:
        def names() -> set[str]:
            return {launch.name for pool in wanted for launch in pool.launches}

        def expire_templates() -> None:
            self._done_lately.get("warm", _LOOK_AGAIN, self._store.warm)
            self._store.expire(self._time_to_live, names)

        steps: dict[str, Callable[[], None]] = {
            "idle launch templates": expire_templates,
            "old instance profiles": lambda: self._done_lately.get("profiles", _LOOK_AGAIN, self._expire_profiles),
        }
        each_despite_failures(lambda what: steps[what](), steps, str)

    def _expire_profiles(self) -> None:
        """Delete the profiles of a node class's earlier roles, once no instance has them."""
        old = [
            name
            for node_class, (current, since) in list(self._current.items())
            if since + self._time_to_live <= self._now()
            for name in self._profiles.of_class(node_class)
            if name != current
        ]
        # A node class may have gone back to an earlier role meanwhile.
        self._delete_profiles(set(old) - {current for current, _ in list(self._current.values())})

    def _delete_profiles(self, names: Collection[str]) -> None:
        """Keep any that an instance has, which would lose its credentials. Its NodeClaim may be in another cluster."""
        instances = self._context.instances.of_cluster() if names else ()
        in_use = {one.get("IamInstanceProfile", {}).get("Arn", "").rpartition("/")[2] for one in instances}
        for name in names:
            self._done_lately.forget(name)
            if name in in_use:
                log.info("kept instance profile %s, which an instance still has", name)
        idle = sorted(set(names) - in_use)
        each_despite_failures(self._profiles.delete, idle, lambda name: f"could not delete instance profile {name}")
