"""The order of evictions waits for successors, and never for long."""

import asyncio
from types import SimpleNamespace

from msgspec.structs import replace

from nodeyard.kube.informer import Index
from nodeyard.operator.disruption.evictionorder import ORDER_SECONDS, STEP_SECONDS, EvictionOrder
from tests.disruption.kit import LARGE, NOW, node, observe, pod


class Cluster:
    """It has one pod of each of ten workloads on the node `a`, and stands in for the operator's context."""

    def __init__(self):
        self.now, self.cached = 0, {}
        self.clock = SimpleNamespace(monotonic=lambda: self.now)
        self.pods = SimpleNamespace(get=self.cached.get, index=self._index, on_change=lambda _: None)
        self.runtime = SimpleNamespace(controller=self._controller)
        self.order = EvictionOrder(self)
        self.steps = observe(node("a", LARGE, [pod(f"p{n}", app=f"app{n}") for n in range(10)])).pods
        for each in self.steps:
            self.put(each)
        self.order.begin(tuple((each,) for each in self.steps), ["a"])

    def _index(self, value_of):
        self.index = Index(value_of)
        return self.index

    def _controller(self, _name, reconcile):
        self.reconcile = reconcile
        return SimpleNamespace(queue=set())

    def put(self, new):
        self.index.update(new.key, self.cached.get(new.key), new)
        self.cached[new.key] = new

    def released(self, after=0):
        self.now += after
        asyncio.run(self.reconcile(""))
        return sum(not self.order.holds(each) for each in self.steps)


def test_a_step_begins_once_the_successors_of_the_last_are_bound_or_rejected():
    cluster = Cluster()
    for number, outcome in enumerate([{"node": "b"}, {"unschedulable": True}]):
        evicted = cluster.steps[number]
        successor = replace(evicted, key=f"default/new{number}", uid=f"new{number}", node=None)
        for change in (evicted, replace(evicted, deletion=NOW), successor):
            cluster.put(change)
            assert cluster.released() == number + 1
        cluster.put(replace(successor, **outcome))
    assert cluster.released() == 3


def test_a_step_and_the_whole_order_end_in_time():
    cluster = Cluster()
    assert [cluster.released(seconds) for seconds in (0, STEP_SECONDS - 1, 1, ORDER_SECONDS)] == [1, 1, 2, 10]
    assert not cluster.order.nodes


def test_a_released_node_is_drained_at_once():
    cluster = Cluster()
    cluster.order.release("a")
    assert cluster.released() == 10 and not cluster.order.nodes
