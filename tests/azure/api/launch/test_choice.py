"""What a launch chooses when prices are missing or a quota is used up."""

import pytest

from nodeyard.cloudprovider.instances import InsufficientCapacityError
from nodeyard.model.pricelists import PriceList
from tests.rig.azure import sample
from tests.rig.azure.leader import claim, node_class
from tests.rig.azure.wire import Refusal


def test_without_prices_the_smallest_vm_size_is_launched_and_the_failure_is_reported(arm, leader, monkeypatch):
    monkeypatch.setattr("nodeyard.pricing.book.embedded_prices", lambda *_: PriceList())
    arm.fail(Refusal(403, "Forbidden", "Blocked."), when=lambda call: call.path == "/api/retail/prices", times=None)
    assert leader.launch(claim(sizes=("D8s_v5", "E4s_v5"))).instance_type == "Standard_E4s_v5"
    assert leader.node_classes.refresh(node_class()).price_failures


def test_a_full_quota_keeps_offerings_and_prices_and_ends_when_an_instance_has_gone(arm, leader):
    running = leader.launch()
    arm.usages = [sample.usage("standardDSv5Family", 2, used=2)]
    leader.skip(minutes=10)
    arguments = leader.plan(claim("two"))
    (vm_size,) = arguments[1].instance_types
    assert vm_size.price
    assert not any(leader.instances.is_available(vm_size.name, offering) for offering in vm_size.offerings)
    with pytest.raises(InsufficientCapacityError, match="quota"):
        leader.instances.launch(*arguments)

    leader.delete(running.provider_id)
    arm.usages = [sample.usage("standardDSv5Family", 2, used=0)]
    assert leader.launch(claim("two")).instance_type == vm_size.name


def test_a_partial_list_of_vm_sizes_can_be_forgotten(arm, leader):
    def sizes():
        return len(leader.node_classes.refresh(node_class()).facts.sizes)

    whole = arm.skus
    arm.skus = whole[:-1]
    partial = sizes()
    arm.skus = whole
    assert sizes() == partial > 0
    leader.node_classes.forget_lists()
    assert sizes() > partial
