"""Track the offerings that lack capacity, and the room left in subnets and reservations.

Facts are read only now and then, so each launch records here what it learned. An offering that failed is avoided for
three minutes, as in `pkg/cache/unavailableofferings.go` of aws/karpenter-provider-aws. Addresses and reserved instances
are counted as they are taken, until EC2's own figures are read again. `launcher` is the main caller.
"""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from datetime import datetime, timedelta

from nodeyard.apis import labels
from nodeyard.aws import labels as aws_labels
from nodeyard.aws.facts import Subnet
from nodeyard.model.instancetypes import Offering

_UNAVAILABLE_FOR = timedelta(minutes=3)


class UnavailableOfferings:
    def __init__(self, now: Callable[[], datetime]) -> None:
        self._now = now
        self._lock = threading.Lock()
        self._unavailable_until: dict[Hashable, datetime] = {}
        # This counts what was taken from each subnet or reservation since its facts were read.
        self._taken: Counter[str] = Counter()

    @property
    def has_marks(self) -> bool:
        """Without any, only a reserved offering can be unavailable."""
        return bool(self._unavailable_until)

    def is_available(self, instance_type: str, offering: Offering) -> bool:
        if offering.reservation and self.room(offering) <= 0:
            return False
        if not self.has_marks:
            return True
        return not (self._is_unavailable(_key(instance_type, offering)) or self._is_unavailable(offering.capacity_type))

    def room(self, offering: Offering) -> int:
        return (offering.remaining or 0) - self._taken[offering.reservation or ""]

    def mark_offerings(self, offerings: Iterable[tuple[str, Offering]]) -> None:
        """Mark offerings as unavailable. Each is paired with the name of its instance type."""
        self._mark(*(_key(*pair) for pair in offerings))

    def mark_all_spot(self) -> None:
        self._mark(labels.SPOT)

    def mark_subnet(self, subnet_id: str) -> None:
        self._mark(subnet_id)

    def best_subnets(self, subnets: Iterable[Subnet]) -> dict[str, str]:
        """Return the id of the subnet with the most free addresses in each zone. A full subnet is skipped."""
        usable = [subnet for subnet in subnets if not self._is_unavailable(subnet.id)]
        usable.sort(key=lambda subnet: (self._taken[subnet.id] - subnet.free_addresses, subnet.id), reverse=True)
        return {subnet.zone: subnet.id for subnet in usable}

    def take(self, amounts: Mapping[str, int]) -> None:
        """Debit subnets or reservations, by id; a negative amount is a refund."""
        with self._lock:
            self._taken.update(amounts)
            self._taken = +self._taken

    def reset(self, ids: Iterable[str]) -> None:
        """EC2's own figures for these have just been read."""
        with self._lock:
            for one in ids:
                self._taken.pop(one, None)

    def _is_unavailable(self, key: Hashable) -> bool:
        until = self._unavailable_until.get(key)
        return until is not None and self._now() < until

    def _mark(self, *keys: Hashable) -> None:
        if not keys:
            return
        with self._lock:
            now = self._now()
            current = {old: until for old, until in self._unavailable_until.items() if until > now}
            self._unavailable_until = current | dict.fromkeys(keys, now + _UNAVAILABLE_FOR)


def _key(instance_type: str, offering: Offering) -> Hashable:
    placement = map(offering.labels.get, (aws_labels.PLACEMENT_GROUP_ID, aws_labels.PLACEMENT_GROUP_PARTITION))
    return offering.reservation or (instance_type, offering.zone, offering.capacity_type, *placement)
