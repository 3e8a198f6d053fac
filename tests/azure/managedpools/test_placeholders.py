"""A placeholder may stand for any part of an embedded resource."""

import pytest

from tests.azure.managedpools.kit import aso, findings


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
