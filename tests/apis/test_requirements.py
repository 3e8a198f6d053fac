import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodeyard.apis.requirements import Requirement, Requirements
from nodeyard.apis.taints import Taint, Toleration, first_untolerated
from nodeyard.apis.unknown import UNKNOWN

VALUES = ["0", "1", "2", "3", "a", ""]
PROBES = [None, *VALUES, "4", "5", "other"]
entries = st.one_of(
    st.tuples(st.sampled_from(["In", "NotIn"]), st.lists(st.sampled_from(VALUES), min_size=1, max_size=3)),
    st.tuples(st.sampled_from(["Exists", "DoesNotExist"]), st.just([])),
    st.tuples(st.sampled_from(["Gt", "Lt", "Gte", "Lte"]), st.lists(st.sampled_from("0123"), min_size=1, max_size=1)),
)


def holds(operator, values, label):
    """The operators as Kubernetes defines them, one entry at a time."""
    if operator in ("Gt", "Lt", "Gte", "Lte"):
        if not (label or "").isdigit():
            return False
        a, b = int(label), int(values[0])
        return {"Gt": a > b, "Lt": a < b, "Gte": a >= b, "Lte": a <= b}[operator]
    return {"In": label in values, "NotIn": label not in values, "Exists": label is not None}.get(
        operator, label is None
    )


def joined(written):
    return Requirements(Requirement.of("k", operator, values) for operator, values in written).get("k")


@given(st.lists(entries, min_size=1, max_size=4))
def test_intersection_allows_what_every_entry_allows(written):
    expected = [all(holds(*entry, label) for entry in written) for label in PROBES]
    assert [joined(written).allows(label) for label in PROBES] == expected
    assert joined(written).is_contradiction == (not any(expected))


@given(st.lists(entries, min_size=1, max_size=4))
def test_entries_mean_the_same_when_read_back(written):
    again = joined([(entry["operator"], entry.get("values", [])) for entry in joined(written).entries()])
    assert [again.allows(label) for label in PROBES] == [joined(written).allows(label) for label in PROBES]


@given(st.lists(entries, min_size=1, max_size=4), st.sets(st.sampled_from([*PROBES[1:], UNKNOWN])))
def test_many_values_at_once_are_judged_like_each_alone(written, values):
    assert joined(written).allowed_among(values) == set(filter(joined(written).allows, values))


def test_the_greatest_min_values_holds():
    both = Requirement.of("k", "Exists", min_values=3) & Requirement.of("k", "NotIn", ["a"], min_values=2)
    assert both.min_values == 3


def test_an_old_key_is_the_stable_one():
    assert Requirement.of("beta.kubernetes.io/arch", "In", ["arm64"]).key == "kubernetes.io/arch"


@pytest.mark.parametrize(
    ("operator", "values", "least"), [("Gt", ["3"], "4"), ("In", ["b", "a"], "a"), ("Lt", ["0"], None)]
)
def test_least_value(operator, values, least):
    assert Requirement.of("k", operator, values).least_value() == least


@pytest.mark.parametrize(
    ("toleration", "tolerated"),
    [
        (Toleration("gpu", "Equal", "yes"), True),
        (Toleration("gpu", "Equal", "no"), False),
        (Toleration("", "Exists"), True),
        (Toleration("gpu", "Exists", effect="NoExecute"), False),
    ],
)
def test_tolerations(toleration, tolerated):
    assert (first_untolerated([Taint("gpu", "NoSchedule", "yes")], [toleration]) is None) == tolerated
