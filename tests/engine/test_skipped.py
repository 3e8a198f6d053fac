"""What was not examined is never reported as clean or unchanged, and is never a reason to delete."""

import json
import random
import shutil
from pathlib import Path

import msgspec
import pytest
import yaml
from msgspec.structs import replace

import nodeyard
from nodeyard.cloudprovider.templates import OwnedTemplate
from nodeyard.engine.pruning import decide_pruning
from nodeyard.manifests import files
from tests.rig.manifests import ec2_class, node_pool, only, run
from tests.shared import ROOT

SCRIPT = '#!/bin/bash\necho ready\ndocker ps --format "{{.ID}}"\necho done\n'


def text_of(*objects):
    return yaml.safe_dump_all(objects, sort_keys=False)


def pool(name, class_name="nodes"):
    return node_pool(only("m5.large"), name=name, class_name=class_name)


def write(folder, contents):
    for name, content in contents.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def sides(old, new):
    """Two folders that share a NodePool and its node class."""
    shared = {"nodes.yaml": text_of(pool("web"), ec2_class("al2023@v20260101"))}
    write("old", shared | old)
    write("new", shared | new)


def gate(level="may-replace"):
    return run("diff", "old", "new", "--fail-on", level)


PATCHED = "resources: [pool.yaml, missing.yaml]\npatches:\n- path: role.yaml\n  target: {name: nodes}\n"
CHART = {"chart/Chart.yaml": "name: c\n", "chart/templates/pool.yaml": "kind: NodePool\n{{ include 'spec' . }}\n"}
TERRAFORM = {"tf/main.tf": 'kind = "NodePool"\nscript = file("boot.sh")\n'}
RELEASE = (
    "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: r}\nspec: {values: {nodePools: [%s]}}"
)
GROUP = "apiVersion: cluster.x-k8s.io/v1beta1\nkind: MachineDeployment\nmetadata: {name: md}\nspec: {replicas: %s}"


@pytest.mark.parametrize(
    ("others", "file", "content"),
    [
        ({}, "pool.tf", 'kind = "NodePool" # %s'),
        ({}, "pool.yaml.tpl", "apiVersion: karpenter.sh/v1 # %s"),
        ({}, ".hidden/pool.yaml", "kind: NodePool # %s"),
        ({}, "prod.yaml", "nodePools: [%s]"),
        ({}, "release.yaml", RELEASE),
        ({}, "group.yaml", GROUP),
        ({}, "prod/kustomization.yaml", "patches:\n- target: {kind: EC2NodeClass}\n  patch: '%s'"),
        (
            {"prod/pool.yaml": "kind: NodePool", "prod/kustomization.yaml": PATCHED},
            "prod/role.yaml",
            "- {op: add, path: /spec/role, value: r%s}",
        ),
        (CHART, "chart/values.yaml", "role: %s"),
        (CHART, "chart/templates/_helpers.tpl", "{{ define 'spec' }}%s{{ end }}"),
        (TERRAFORM, "tf/prod.tfvars", "role = %s"),
        (TERRAFORM, "tf/boot.sh", "echo %s"),
    ],
)
def test_what_may_describe_nodes_fails_strict_and_its_edit_may_replace(others, file, content):
    sides(others | {file: content % 1}, others | {file: content % 2})
    # What cannot be rendered is named for the file that holds its nodes.
    file = [file, *others][-1]
    checked = run("check", "new", "--strict", "--ignore", "file-passed-over,object-passed-over")
    assert checked.exit_code == 1
    assert f"new/{file}" in checked.stdout.splitlines()[-1]
    compared = nodeyard.diff("old", "new")
    assert [entry.file for entry in compared.changed_skipped] == [f"new/{file}"]
    assert (compared.fails("may-replace"), compared.fails("replace")) == (True, False)
    assert not nodeyard.diff("new", shutil.copytree("new", "copy")).fails("may-replace")


def test_documentation_and_unrelated_files_fail_nothing():
    unrelated = {
        "README.md": "kind: NodePool",
        "vpc.tf": 'locals {\n  tags = { "karpenter.sh/discovery" = "demo" }\n} # see https://karpenter.sh/v1.0/docs\n',
        "broken.yaml": "a: [",
        "app/Chart.yaml": "name: app\n",
        "app/templates/web.yaml": "kind: Deployment\n{{ if .Values.on }}",
        "program": b"\x7fELF\x02\x01\x01\x00NodePool",
    }
    sides({}, unrelated)
    checked = nodeyard.check("new")
    assert (checked.skipped, checked.fails(strict=True)) == ((), False)
    assert {finding.file for finding in checked.findings} == {"new/broken.yaml", "new/app/templates/web.yaml"}
    assert gate().exit_code == 0


def test_every_document_and_result_holds_the_same_record():
    sides({}, {"pool.tf": 'kind = "NodePool"'})
    (entry,) = expected = msgspec.to_builtins(list(nodeyard.load("new").skipped))
    assert (list(entry), entry["file"]) == (["file", "object", "reason", "digest"], "new/pool.tf")
    for verb in ("plan", "check", "simulate"):
        assert json.loads(run(verb, "new", "-o", "json").stdout)["skipped"] == expected
        assert msgspec.to_builtins(list(getattr(nodeyard, verb)("new").skipped)) == expected
        assert "Not examined: new/pool.tf." in run(verb, "new").output
    assert json.loads(run("diff", "old", "new", "-o", "json").stdout)["skipped"] == [entry | {"changed": True}]
    assert "may replace nodes: new/pool.tf.**" in run("diff", "old", "new", "-o", "markdown").stdout


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_a_saved_plan_of_any_size_is_read_with_its_record(form, monkeypatch):
    sides({"pool.tf": "NodePool 1"}, {"pool.tf": "NodePool 2"})
    Path("saved").write_text(run("plan", "old", "-o", form).stdout)
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 2000)
    monkeypatch.setattr(files, "decode_text", lambda content, *_: content[:2000].decode())
    assert Path("saved").stat().st_size > 2000
    assert [nodeyard.diff("saved", side).fails("may-replace") for side in ("old", "new")] == [False, True]


def test_patches_that_change_places_differ():
    sides({"a/p.tf": "NodePool 1", "b/p.tf": "NodePool 2"}, {"a/p.tf": "NodePool 2", "b/p.tf": "NodePool 1"})
    assert gate().exit_code == 1


def test_a_pool_that_became_a_template_is_not_deleted_but_one_that_is_gone_is():
    template = text_of(pool("ci")) + "{{ if .Values.more }}\n"
    sides({"ci.yaml": text_of(pool("ci"))}, {"ci.yaml": template})
    assert {each.name: each.action for each in nodeyard.diff("old", "new").pools}["ci"] == "may-replace"
    write("old", {"pool.tf": "NodePool 1"})
    write("new", {"pool.tf": "NodePool 2", "ci.yaml": ""})
    assert {each.name: each.action for each in nodeyard.diff("old", "new").pools}["ci"] == "delete"


def test_a_pool_on_an_unknown_node_class_is_skipped():
    auto = (
        text_of(pool("auto")).replace("karpenter.k8s.aws", "compute.example.com").replace("EC2NodeClass", "NodeClass")
    )
    sides({}, {"auto.yaml": auto})
    checked = nodeyard.check("new")
    assert [entry.object for entry in checked.skipped] == ["NodePool/auto"]
    assert (checked.fails(), checked.fails(strict=True)) == (False, True)


@pytest.mark.parametrize("infrastructure", ["AzureMachinePool", "AWSMachinePool"])
def test_a_cluster_api_pool_that_is_edited_or_deleted_fails_the_gate(infrastructure):
    text = (ROOT / "examples/agent-pool.yaml").read_text().replace("AzureASOManagedMachinePool", infrastructure)
    sides({"capi.yaml": text}, {"capi.yaml": text})
    assert gate().exit_code == 0
    write("new", {"capi.yaml": text.replace("Standard_", "Basic_")})
    assert (gate().exit_code, gate("replace").exit_code) == (1, 0)
    Path("new/capi.yaml").unlink()
    assert gate("replace").exit_code == 1


@pytest.mark.parametrize(
    ("api_version", "kind", "meant"),
    [
        ("karpenter.io/v1", "NodePool", "karpenter.sh/v1"),
        ("karpenter.k8s.io/v1", "EC2NodeClass", "karpenter.k8s.aws/v1"),
        ("cluster.k8s.io/v1beta1", "MachinePool", "cluster.x-k8s.io"),
        ("cluster.x-k8s.io/v1beta", "MachinePool", "v1beta1"),
        ("app/v1", "Deployment", "apps/v1"),
        ("apps/v2", "Deployment", "apps/v1"),
        ("apps/v1", "Deploymnet", "kind: Deployment"),
    ],
)
def test_a_mistyped_group_version_or_kind_is_an_error_with_a_suggestion(api_version, kind, meant):
    sides({}, {"typo.yaml": text_of({"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}})})
    for verb in (nodeyard.check, nodeyard.simulate):
        (error,) = (finding for finding in verb("new").findings if finding.severity == "error")
        assert meant in error.fix


def test_a_mistyped_level_is_an_error():
    with pytest.raises(nodeyard.InputError, match="did you mean may-replace"):
        nodeyard.diff("prod", "prod").fails("may_replace")


def test_bad_bytes_are_an_error_in_a_value_and_harmless_in_a_comment():
    text = text_of(pool("web"), ec2_class("al2023@v20260101", tags={"owner": "a #Rene"}))
    write(
        "",
        {
            "comment.yaml": ("# René\n" + text).encode("cp1252"),
            "tag.yaml": text.replace("Rene", "René").encode("cp1252"),
        },
    )
    assert nodeyard.check("comment.yaml").findings == ()
    with pytest.raises(nodeyard.InputError, match=r"tag.yaml:\d+: spec.tags.owner is not UTF-8"):
        nodeyard.check("tag.yaml")
    write("", {"nodeyard.toml": 'var = { TEAM = "René" }'.encode("cp1252")})
    with pytest.raises(nodeyard.InputError, match=r"var\.TEAM is not UTF-8"):
        nodeyard.check("comment.yaml")


@pytest.mark.parametrize("spec", [{"role": "“nodes”"}, {"subnetSelectorTerms": [{"tags": {"Name": "\u2018a\u2019"}}]}])
def test_a_value_in_curly_quotes_is_an_error(spec):
    write("", {"curly.yaml": yaml.safe_dump(ec2_class("al2023@v20260101", **spec), allow_unicode=True)})
    assert [(f.rule, f.severity) for f in nodeyard.check("curly.yaml").findings] == [("curly-quotes", "error")]


def block(script):
    return "  userData: |\n" + "".join(f"    {line}\n" for line in script.splitlines())


SAMPLE = {
    "classes/nodes.yaml": text_of(ec2_class("al2023@v20260101")),
    "pools/web.yaml": text_of(pool("web")),
    "pools/two.yml": text_of(pool("ci"), pool("spare")),
    "teams/batch.yaml": text_of(pool("batch", "batch"), ec2_class("al2023@v20260101", name="batch")) + block(SCRIPT),
}
SEEDS = 24
PLACES = ["moved.yaml", "a/b/moved.YML", "moved.tpl", "moved.tf", "moved", ".moved.yaml", "chart/templates/moved.yaml"]


def damaged(chance, name, text):
    """The file's new name and content."""
    lines = text.splitlines(keepends=True)
    at = chance.randrange(len(lines))

    def with_line(line):
        return "".join([*lines[:at], line, *lines[at + 1 :]])

    # Taking all the indentation from a list item or a last field can leave another valid manifest.
    slip = chance.choice([" " + lines[at], "\t" + lines[at].lstrip()])
    marker = chance.choice(["{{- if .Values.on }}\n", "%{ if on }\n", "${extra}\n", "{% if on %}\n"])
    contents = [
        with_line(chance.choice(["[\n", "<<<<<<< HEAD\n", '"\n']) + lines[at]),
        with_line(slip) if "echo" not in lines[at] and "docker" not in lines[at] else text,
        text.replace("    docker ps", "docker ps"),
        with_line(marker + lines[at]),
        text.encode(chance.choice(["utf-16", "utf-8-sig", "utf-32"])),
        with_line(lines[at].replace(" ", "\xa0", 1)).encode("cp1252"),
        text.replace("apiVersion: karpenter", "apiVersion: " + chance.choice(["karpenter.io", "karpneter", "x"]), 1),
        text.replace("/v1\n", chance.choice(["/v2\n", "/V1\n", "\n", "/v1beta1\n"]), 1),
    ]
    return chance.choice([*((name, content) for content in contents), *[(chance.choice(PLACES), text)] * 2])


def templates_of(plan):
    return {(each.name, launch.name) for each in plan.pools for launch in each.launches}


def deleted_by_prune(folder, owned):
    try:
        plan = nodeyard.plan(folder, standalone=True)
        known = replace(plan, pools=tuple(replace(each, unknown=()) for each in plan.pools))
        changes = decide_pruning(owned, known, plan.skipped, is_whole_cluster=True)
    except nodeyard.InputError:
        return None
    return [change.name for change in changes if change.action == "delete"]


def test_a_damaged_or_moved_file_changes_nothing_or_fails_both_gates_by_name():
    chart = {"chart/Chart.yaml": "name: c\n"}
    write("old", SAMPLE | chart)
    needed = templates_of(nodeyard.plan("old", standalone=True))
    owned = [OwnedTemplate(template, f"lt-{template}", name) for name, template in sorted(needed)]
    assert run("check", "old", "--strict").exit_code == 0
    assert deleted_by_prune("old", owned) == []
    same = 0
    for seed in range(SEEDS):
        chance = random.Random(seed)
        name = chance.choice(sorted(SAMPLE))
        place, content = damaged(chance, name, SAMPLE[name])
        shutil.rmtree("new", ignore_errors=True)
        write("new", {other: text for other, text in SAMPLE.items() if other != name} | chart | {place: content})
        assert not deleted_by_prune("new", owned), seed
        checked, compared = run("check", "new", "--strict"), gate()
        if checked.exit_code == 0:
            assert templates_of(nodeyard.plan("new", standalone=True)) == needed, seed
            assert compared.exit_code == 0, seed
            same += 1
        else:
            assert compared.exit_code in (1, 2), seed
            assert f"new/{place}" in checked.output, seed
            assert f"new/{place}" in compared.output, seed
    assert 0 < same < SEEDS / 2
