"""A search for consolidation waits while the cluster is about to offer a better command."""

from datetime import timedelta

import pytest

from nodeyard.disruption.savings import FEW_NODES
from nodeyard.operator.disruption.controller import is_about_to_change
from tests.disruption.kit import find_candidates, node

SOON = timedelta(seconds=15)


@pytest.mark.parametrize(("others", "deleted", "waits"), [(3, False, False), (3, True, True), (FEW_NODES, True, False)])
def test_a_node_that_is_going_is_awaited_only_in_a_small_cluster(others, deleted, waits):
    staying = (node(f"n{number}", pods=[1]) for number in range(others))
    assert is_about_to_change(find_candidates(node("going", deleted=deleted), *staying), SOON) == waits
