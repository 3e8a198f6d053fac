"""Where imported manifests go, and what they are called."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from nodeyard.cloudprovider.adoption.objectnames import short_name
from nodeyard.manifests.formats.writing import dump_manifests

KARPENTER = ("import", "eks", "demo", "--to", "karpenter", "--pool", "*")


def test_out_writes_a_file_a_pool_with_what_stdout_would_hold(nodeyard, assortment, tmp_path):
    run = nodeyard(*KARPENTER, "--out", tmp_path / "new/pools")
    files = sorted((tmp_path / "new/pools").glob("*.yaml"))
    printed = nodeyard(*KARPENTER)
    assert run.stdout == ""
    assert {file.name for file in files} == {f"{name}.yaml" for name in printed.specs("NodePool")}
    assert all(file.read_text() in printed.stdout for file in files)


def test_only_the_owner_can_read_the_files_even_after_force(nodeyard, assortment, tmp_path):
    def modes():
        return {file.stat().st_mode & 0o777 for file in (tmp_path / "out").iterdir()}

    nodeyard(*KARPENTER, "--out", tmp_path / "out")
    assert modes() == {0o600}
    next((tmp_path / "out").iterdir()).chmod(0o644)
    nodeyard(*KARPENTER, "--out", tmp_path / "out", "--force")
    assert modes() == {0o600}


def test_nothing_is_written_if_any_file_exists_unless_forced(nodeyard, assortment, tmp_path):
    (tmp_path / "templated.yaml").write_text("mine")
    assert "--force" in nodeyard(*KARPENTER, "--out", tmp_path, status=2).stderr
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("templated.yaml", "mine")]
    nodeyard(*KARPENTER, "--out", tmp_path, "--force")
    assert "kind: NodePool" in (tmp_path / "templated.yaml").read_text()


def test_a_link_counts_as_a_file_and_is_never_written_through(nodeyard, assortment, tmp_path):
    (tmp_path / "plain.yaml").symlink_to(tmp_path / "elsewhere")
    nodeyard(*KARPENTER, "--out", tmp_path, status=2)
    nodeyard(*KARPENTER, "--out", tmp_path, "--force")
    assert not (tmp_path / "elsewhere").exists()


def test_a_folder_that_cannot_be_made_is_a_plain_error(nodeyard, assortment, tmp_path):
    (tmp_path / "file").touch()
    assert "cannot write there" in nodeyard(*KARPENTER, "--out", tmp_path / "file/pools", status=2).stderr


def test_the_name_default_is_warned_of_and_a_prefix_avoids_it(nodeyard, eks):
    eks.add("default")
    assert "--name-prefix" in nodeyard(*KARPENTER).stderr
    run = nodeyard(*KARPENTER, "--name-prefix", "eks-")
    assert "--name-prefix" not in run.stderr
    assert run.specs("NodePool")["eks-default"]["template"]["spec"]["nodeClassRef"]["name"] == "eks-default"
    assert list(run.specs("EC2NodeClass")) == ["eks-default"]
    pools = nodeyard("import", "eks", "demo", "--name-prefix", "old-").specs("MachinePool")
    assert pools["old-demo-machinepool-default"]["clusterName"] == "demo"


def test_a_script_with_tabs_and_trailing_spaces_keeps_its_lines():
    assert dump_manifests([{"userData": "if a; then \n\tb 🚀\nfi\n"}]) == "userData: |\n  if a; then \n  \tb 🚀\n  fi\n"


@given(st.text("a#-: \t\n\r\x1b\x85\u2028\ufeff🚀", max_size=8))
def test_any_user_data_reads_back_unchanged(text):
    documents = [{"spec": {"userData": text}}, {"spec": {"userData": f"#!\n{text}"}}, {"next": 1}]
    assert list(yaml.load_all(dump_manifests(documents), yaml.CSafeLoader)) == documents


def test_a_pool_named_after_the_hash_of_another_gives_way(nodeyard, eks):
    hashed = short_name("GPU_a")
    eks.add("GPU_a", scaling=False, labels={"of": "older"})
    eks.add(hashed, scaling=False, labels={"of": "newer"})
    pools = nodeyard(*KARPENTER).specs("NodePool")
    assert {name: pool["template"]["metadata"]["labels"]["of"] for name, pool in pools.items()} == {
        hashed: "older",
        short_name(f"{hashed}_"): "newer",
    }
    assert all(pool["template"]["spec"]["nodeClassRef"]["name"] == name for name, pool in pools.items())


@pytest.mark.parametrize(
    "arguments, named",
    [
        (["eks", "demo", "--name-prefix", "../"], "--name-prefix"),
        (["eks", "demo", "--namespace", "A.b"], "--namespace"),
        (["eks", "demo", "--to", "karpenter", "--namespace", "a"], "--to capi"),
        (["eks", "demo", "--widen"], "--to karpenter"),
        (["eks", "demo", "--provider-version", "new"], "2.11"),
        (["eks", ""], "empty"),
        (["aks", "demo"], "--resource-group"),
        (["gke", "demo"], "gke"),
    ],
)
def test_wrong_usage(nodeyard, arguments, named):
    assert named in nodeyard("import", *arguments, status=2).stderr
