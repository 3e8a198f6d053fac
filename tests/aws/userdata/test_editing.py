"""Edits of a script that joins a node itself. bash is the judge of what `bootstrap.sh` is then given."""

import subprocess

import pytest

from nodeyard.aws.userdata.editing import with_unregistered_taint, without_labels
from nodeyard.aws.userdata.reading import read_boot_settings

CALL, TAINT = "/etc/eks/bootstrap.sh", "karpenter.sh/unregistered:NoExecute"
FLAG = f"--register-with-taints={TAINT}"
EKSCTL = """#cloud-config
runcmd:
- [/var/lib/cloud/scripts/eksctl/bootstrap.ubuntu.sh]
write_files:
- path: /var/lib/cloud/scripts/eksctl/bootstrap.helper.sh
  content: NODE_TAINTS="${NODE_TAINTS:-}"
- path: /etc/eksctl/kubelet.env
  content: |-
    NODE_LABELS=role=web
    NODE_TAINTS=
    MAX_PODS=40
"""


def flags_given(script):
    stub = 'join() { while [ $# -gt 0 ]; do [ "$1" = --kubelet-extra-args ] && KUBELET_EXTRA_ARGS=$2; shift; done; }\n'
    text = f'{stub}{script.replace(CALL, "join")}\necho -n "$KUBELET_EXTRA_ARGS"'
    return subprocess.run(["bash", "-c", text], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    "script, flags",
    [
        (f"{CALL} demo --use-max-pods false", FLAG),
        (f"{CALL} demo --kubelet-extra-args \\\n '--v=2'", f"{FLAG} --v=2"),
        (f"{CALL} demo --kubelet-extra-args --v=2", f"{FLAG} --v=2"),
        (f'A="--register-with-taints=a:NoSchedule"\n{CALL} demo --kubelet-extra-args "$A"', f"{FLAG},a:NoSchedule"),
        (f'Z=$(echo z)\n{CALL} demo --kubelet-extra-args "--node-labels=a=$Z"', f"{FLAG} --node-labels=a=z"),
        (f'export KUBELET_EXTRA_ARGS="--v=2"\n{CALL} demo', f"{FLAG} --v=2"),
    ],
)
def test_the_taint_is_added_and_no_flag_is_lost(script, flags):
    assert flags_given(with_unregistered_taint(f"#!/bin/bash\n{script}\n")) == flags


@pytest.mark.parametrize(
    "script",
    [
        "/opt/join",
        f"source /opt/flags\n{CALL} demo",
        f"{CALL} demo $(cat /opt/flags)",
        f"export KUBELET_EXTRA_ARGS=--v=2\n{CALL} demo",
        f"{CALL} demo --kubelet-extra-args '{FLAG}'",
    ],
)
def test_a_script_stays_if_it_has_the_taint_or_no_certain_place_for_it(script):
    assert with_unregistered_taint(f"#!/bin/bash\n{script}\n") == f"#!/bin/bash\n{script}\n"


@pytest.mark.parametrize(
    "written, left",
    [("=e/a=1,b=2,e/c=3", "=b=2"), ("=e/a=1,e/c=3", "="), (" e/a=1", " e/a=1"), ("=we/a=1,e/c=3", "=we/a=1")],
)
def test_labels_are_taken_out_only_where_the_other_flags_stay_whole(written, left):
    script = f"#!/bin/bash\n{CALL} demo --kubelet-extra-args '--node-labels{{}} --v=2'"
    assert without_labels(script.format(written), "e/") == script.format(left)


def test_eksctls_environment_file_is_read_and_gets_the_taint():
    settings = read_boot_settings(with_unregistered_taint(EKSCTL))
    assert (settings.labels, settings.kubelet) == ({"role": "web"}, {"maxPods": 40})
    assert (list(map(str, settings.taints)), len(settings.unread)) == ([TAINT], 1)
    overridden = read_boot_settings(EKSCTL.replace("- [/var", "- [/opt"))
    assert (overridden.kubelet, "MAX_PODS" in overridden.unread[-1].what) == ({}, True)
