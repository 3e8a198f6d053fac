"""A placeholder may stand for any part of an embedded resource."""

import pytest

from nodeyard.planning.diff.clusterapi.edits import managed_edits
from nodeyard.planning.diff.effects import allocatable_changes
from tests.azure.managedpools.kit import aso, findings, web


@pytest.mark.parametrize(
    "path", [(), (0,), (0, "apiVersion"), (0, "kind"), (0, "metadata"), (0, "spec"), (0, "spec", "owner")], ids=str
)
def test_a_placeholder_for_a_whole_part_is_no_error(path):
    objects = aso()
    holder, (*outer, last) = objects[1]["spec"], ("resources", *path)
    for key in outer:
        holder = holder[key]
    holder[last] = "${PART}"
    assert {each.split()[0] for each in findings(objects)} == {"unexpanded-placeholder"}


def test_other_text_in_its_place_is_an_error():
    objects = aso()
    objects[1]["spec"]["resources"][0]["spec"] = "part"
    assert {each.split()[0] for each in findings(objects)} == {"schema"}


@pytest.mark.parametrize("key", ["kind", "spec"])
def test_what_a_placeholder_hides_is_not_compared(key):
    objects = aso({"availabilityZones": ["1"]})
    old = web(objects)
    objects[1]["spec"]["resources"][0][key] = "${PART}"
    assert [edit.change.replaces for edit in managed_edits(old, web(objects))] == [None]


def test_an_unknown_disk_is_no_change_of_allocatable():
    known, unknown = (web(aso({"osDiskSizeGB": size})).instance_types for size in (64, None))
    assert ("ephemeral-storage" in known[0].allocatable, list(allocatable_changes(known, unknown))) == (True, [])
