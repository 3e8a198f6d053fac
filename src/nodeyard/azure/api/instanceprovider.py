"""Launches, finds, tags and deletes Azure instances for the operator.

It also deletes leaked network interfaces and detects spot evictions. Azure sends an eviction notice only to the
instance itself, so evictions are found by comparing lists of instances over time. Read `launch/launcher.py` next for a
launch, and `ownership.py` for which instances are ours.
"""

import logging
import re
from collections.abc import Callable, Collection, Sequence
from datetime import datetime, timedelta

from nodeyard.apis.labels import SPOT
from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.apis.schema import Object
from nodeyard.apis.unstructured import Json
from nodeyard.azure.api.context import Context
from nodeyard.azure.api.errors import ArmError
from nodeyard.azure.api.launch.launcher import Launcher
from nodeyard.azure.api.ownership import name_for
from nodeyard.azure.api.resourcegroup import DELETING, SUCCEEDED, state_of
from nodeyard.azure.api.tagging import bring_up_to_date
from nodeyard.azure.facts import AzureFacts
from nodeyard.azure.nodeclass.aksnodeclass import AKSNodeClass
from nodeyard.cloudprovider.instances import Instance, Interruption
from nodeyard.cloudprovider.resolver import Facts
from nodeyard.model.instancetypes import Offering
from nodeyard.model.plan import PoolPlan
from nodeyard.util.parallel import each_despite_failures

log = logging.getLogger(__name__)

# Azure reserves the network interface of a failed instance for this long.
_RESERVATION = timedelta(seconds=180)
_EVICTION_CHECK = timedelta(seconds=30)
_SUBSCRIPTION = re.compile(r"azure:///subscriptions/([^/]+)/", re.IGNORECASE)


class AzureInstanceProvider:
    # Azure's lists may lag, but an instance is named after its NodeClaim, and a read by name does not.
    listing_delay = timedelta()
    shares_plans = False

    def __init__(self, context: Context) -> None:
        self._context = context
        self._orphaned_since: dict[str, datetime] = {}
        self._running_spot: set[str] = set()
        # These NodeClaims are still launching. A launch may delete an instance and try again, which is no eviction.
        self._unlaunched: set[str] = set()
        self._checked_evictions: datetime | None = None

    def launch(self, claim: NodeClaim, plan: PoolPlan, facts: Facts) -> Instance:
        assert isinstance(facts, AzureFacts)
        self._unlaunched.add(claim.name)
        instance = Launcher(self._context, claim, plan, facts).launch()
        self._unlaunched.discard(claim.name)
        return self._remember(instance)

    def find(self, claim: NodeClaim) -> Instance | None:
        found = self._context.group.vm(name_for(claim.name))
        if not (found and self._context.owner.is_for(claim, found)):
            return None
        self._unlaunched.discard(claim.name)
        return self._describe(found)

    def get(self, provider_id: str) -> Instance | None:
        found = self._read(provider_id)
        return None if found is None else self._describe(found)

    def is_gone(self, provider_id: str, launched: datetime | None = None) -> bool:
        return self._read(provider_id) is None

    def is_in_account(self, provider_id: str) -> bool | None:
        named = _SUBSCRIPTION.match(provider_id)
        return named[1].lower() == self._context.reader.subscription().lower() if named else None

    def list(self) -> Sequence[Instance]:
        listed = filter(self._context.owner.is_karpenters_or_ours, self._context.group.vms())
        described = [(self._describe(each), state_of(each)) for each in listed]
        return [self._remember(instance) if state == SUCCEEDED else instance for instance, state in described]

    def update(self, provider_id: str, claim: NodeClaim, node_class: Object) -> None:
        assert isinstance(node_class, AKSNodeClass)
        vm = self._read(provider_id)
        if vm and state_of(vm) != DELETING:
            self._context.owner.require_not_foreign(vm)
            bring_up_to_date(self._context, vm, claim, node_class)

    def delete(self, provider_id: str, launched: datetime | None = None) -> bool:
        vm = self._read(provider_id)
        if vm and state_of(vm) != DELETING:
            self._context.owner.require_not_foreign(vm)
            self._context.group.delete_vm(vm["name"], wait=False)
        self._running_spot.discard(provider_id)
        if vm is None:
            # Its vCPUs are free again, which a NodePool at its quota should not wait to learn.
            self._context.reader.forget_quotas()
        return vm is None

    def sweep(self, claim_names: Collection[str]) -> None:
        """Deletes leaked network interfaces.

        An interface must be seen unused twice, because the NodeClaims were listed first and a newer one may be
        launching.
        """
        context, wanted = self._context, set(map(name_for, claim_names))
        now = context.now()
        self._unlaunched.intersection_update(claim_names)
        self._orphaned_since = {
            each["name"]: self._orphaned_since.get(each["name"], now)
            for each in context.group.interfaces()
            if context.owner.owns(each) and each["name"] not in wanted and not each["properties"].get("virtualMachine")
        }
        due = [name for name, since in self._orphaned_since.items() if now - since >= _RESERVATION]
        each_despite_failures(self._delete_interface, due, str)

    def is_available(self, instance_type: str, offering: Offering) -> bool:
        return self._context.unavailable_offerings.is_available(instance_type, offering)

    def poll_interruptions(self, handle: Callable[[Interruption], None]) -> None:
        """Azure warns only the instance itself, so an eviction shows as a spot instance that has vanished."""
        now, watched = self._context.now(), set(self._running_spot)
        if self._checked_evictions and (not watched or now - self._checked_evictions < _EVICTION_CHECK):
            return
        self._checked_evictions = now
        for provider_id in sorted(watched - {each.provider_id for each in self.list() if not each.terminating}):
            # A list may lag behind a launch; a read of one instance does not.
            instance = self.get(provider_id)
            if (instance is None or instance.terminating) and provider_id in self._running_spot:
                handle(Interruption(provider_id, "spot", "Azure has evicted the spot instance"))
                self._running_spot.discard(provider_id)

    def _read(self, provider_id: str) -> Json | None:
        return self._context.group.vm(self._context.owner.name_in(provider_id))

    def _describe(self, vm: Json) -> Instance:
        return self._context.owner.describe(vm, self._context.now())

    def _remember(self, instance: Instance) -> Instance:
        if instance.capacity_type == SPOT and instance.claim_name not in self._unlaunched:
            self._running_spot.add(instance.provider_id)
        return instance

    def _delete_interface(self, name: str) -> None:
        try:
            self._context.group.delete_interface(name)
            log.info("deleted the leaked network interface %s", name)
        except ArmError as error:
            if error.code not in ("NicReservedForAnotherVm", "NicInUse"):
                raise
