"""A large list is read item by item, with the same result as a small one."""

import gzip
import json

import pytest
import yaml

import nodeyard
from nodeyard.manifests import dumps, files
from nodeyard.state.pods import read_pod
from tests.shared import ROOT

LIST = yaml.load((ROOT / "examples/audit/cluster.yaml").read_text(), yaml.CSafeLoader)
AS_JSON = json.dumps(LIST, indent=4, sort_keys=True)
AS_YAML = yaml.dump(LIST, Dumper=yaml.CSafeDumper)


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "STREAMED_FROM_BYTES", 500)
    monkeypatch.setattr(dumps, "_CHUNK", 997)

    def read(content):
        (tmp_path / "dump").write_bytes(content)
        return files.read_text(str(tmp_path / "dump")).dump.items

    return read


def pods(items):
    return [read_pod(item) for item in items if item["kind"] == "Pod"]


@pytest.mark.parametrize(
    "content",
    [
        AS_JSON.encode(),
        AS_YAML.encode(),
        gzip.compress(AS_JSON.encode()),
        json.dumps(LIST).encode("utf-8-sig"),
        AS_YAML.replace("\n", "\r\n").encode("utf-16"),
    ],
    ids=["json", "yaml", "gzip", "one line", "powershell"],
)
def test_every_form_gives_the_same_objects(read, content):
    items = [item for item, _ in read(content)]
    assert [item["metadata"]["name"] for item in items] == [item["metadata"]["name"] for item in LIST["items"]]
    assert pods(items) == pods(LIST["items"])


@pytest.mark.parametrize("text", [AS_JSON, AS_YAML], ids=["json", "yaml"])
def test_lists_may_follow_one_another_and_each_item_has_its_line(read, text):
    items, lines = read(f"{text}\n{text}".encode()), f"{text}\n{text}".splitlines()
    assert len(items) == 2 * len(LIST["items"])
    assert all(lines[line - 1] == "        {" or lines[line - 1].startswith("- ") for _, line in items)


@pytest.mark.parametrize(
    "content", [AS_JSON.encode(), AS_YAML.encode(), gzip.compress(AS_JSON.encode())], ids=["json", "yaml", "gzip"]
)
def test_a_dump_that_was_cut_short_is_refused(read, content):
    with pytest.raises(nodeyard.InputError, match=r"cut short"):
        read(content[: len(content) // 2])


def test_secrets_and_environment_values_are_not_kept(read):
    container = {"name": "a", "env": [{"name": "A", "value": "hunter2"}], "args": ["hunter2"]}
    pod = {"kind": "Pod", "metadata": {"annotations": {"a": "hunter2"}}, "spec": {"containers": [container]}}
    daemon_set = {"kind": "DaemonSet", "spec": {"template": {"spec": pod["spec"]}}}
    items = read(json.dumps({"items": [pod, daemon_set, {"kind": "Secret", "data": {"a": "hunter2" * 99}}]}).encode())
    assert len(items) == 2
    assert "hunter2" not in repr(items)


@pytest.mark.parametrize(
    ("name", "content"),
    [("dump.json", AS_JSON.encode()), ("dump.yaml.gz", gzip.compress(AS_YAML.encode()))],
    ids=["large", "gzip"],
)
def test_a_dump_is_found_in_a_folder_and_other_gzip_files_are_left_alone(tmp_path, monkeypatch, name, content):
    monkeypatch.setattr(files, "STREAMED_FROM_BYTES", 500)
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 1000)
    (tmp_path / name).write_bytes(content)
    (tmp_path / "prices.json.gz").write_bytes(gzip.compress(b'{"kind": "NodePool"}'))
    (tmp_path / "broken.gz").write_bytes(b"not gzip")
    pools = [item["metadata"]["name"] for item in LIST["items"] if item["kind"] == "NodePool"]
    assert sorted(pool.name for pool in nodeyard.plan(tmp_path).pools) == sorted(pools)
