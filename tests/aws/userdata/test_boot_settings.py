"""What is read from user data, in the forms that Terraform's EKS module, eksctl and people write it."""

import base64
import gzip
import subprocess
import tomllib

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from nodeyard.aws.families import mime
from nodeyard.aws.userdata.bootsettings import from_flags
from nodeyard.aws.userdata.reading import read_boot_settings, read_text
from nodeyard.aws.userdata.shell import commands

CALL = "/etc/eks/bootstrap.sh demo"
CONFIG = "application/node.eks.aws"
SHELL = "text/x-shellscript"


def node_config(**spec):
    return yaml.safe_dump({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec})


def archive(*parts):
    return mime.archive([mime.Part.of(kind, body) for kind, body in parts])


def script(text):
    return read_boot_settings(f"#!/bin/bash\n{text}\n")


@pytest.mark.parametrize(
    "text",
    [
        """show a 'b c' "d  e" f\\ g '' "" h"i"'j' # k""",
        """A='--x=1  --y=2'; show $A "$A" p${A}q""",
        """A=1\nB="$A \\"2\\" \\$C \\n"\nB+=' 3'\nshow "$B" \\\n  last""",
        """E=\nshow $E "$E" a$E a#b""",
        """export A=x B=y; declare -r C=$A$B; show ${C:-z} 2>&1 </dev/null""",
        """cat <<-'EOF' >/dev/null\n\tshow it's hidden\n\tEOF\nshow seen""",
        """A=1; A=2 true; true && show $A '$A' "'$A'" $""",
        """if true; then\n  show inside\nfi""",
    ],
)
def test_words_are_those_that_bash_passes(text):
    ran = subprocess.run(
        ["bash", "-c", f"show() {{ printf '%s\\0' \"$@\"; }}\n{text}"], capture_output=True, check=True
    )
    (read,) = [command.words[1:] for command in commands(text) if command.words[:1] == ["show"]]
    assert read == ran.stdout.decode().split("\0")[:-1]


@pytest.mark.parametrize(
    "text",
    [
        f"{CALL} --kubelet-extra-args '--max-pods=17 --node-labels=a=b,c= --register-with-taints=d=e:NoSchedule'",
        f'sudo -E bash {CALL} \\\n --kubelet-extra-args "--max-pods 17 --node-labels=a=b --node-labels=c= \\\n'
        '--register-with-taints=x:NoExecute --register-with-taints=d=e:NoSchedule" > /var/log/boot 2>&1',
        f'N=17\nLABELS="a=b"\nLABELS="${{LABELS}},c="\nARGS="--max-pods=$N --node-labels=\'$LABELS\'"\n'
        f'ARGS+=" --register-with-taints=d=e:NoSchedule"\nCA=$(cat /ca)\n'
        f'{CALL} --kubelet-extra-args "$ARGS" --b64-cluster-ca $CA',
        f"export KUBELET_EXTRA_ARGS='--max-pods=17 --node-labels=a=b,c= --register-with-taints=d=e:NoSchedule'\n{CALL}",
        f"""bash -c "{CALL} --kubelet-extra-args '--max-pods=17 --node-labels=a=b,c= """
        """--register-with-taints=d=e:NoSchedule'" """,
    ],
)
def test_a_call_of_bootstrap_sh(text):
    read = script(text)
    assert (read.kubelet, read.labels, read.unread) == ({"maxPods": 17}, {"a": "b", "c": ""}, [])
    assert read.taints == [("d", "e", "NoSchedule")]


def test_the_options_of_bootstrap_sh():
    read = script(
        f"{CALL} --use-max-pods false --dns-cluster-ip 169.254.20.10 --local-disks raid0 --kubelet-extra-args "
        "'--kube-reserved cpu=1,memory=1Gi --eviction-hard=memory.available<5% --cpu-cfs-quota=false --v=2'"
    )
    assert (read.raid0, read.unread) == (True, [])
    assert read.kubelet == {
        "maxPods": 110,
        "clusterDNS": ["169.254.20.10"],
        "kubeReserved": {"cpu": "1", "memory": "1Gi"},
        "evictionHard": {"memory.available": "5%"},
        "cpuCFSQuota": False,
    }


def test_eksctls_edit_of_the_script_sets_the_pod_limit():
    edit = """sed -i 's/KUBELET_EXTRA_ARGS=$2/KUBELET_EXTRA_ARGS="$2 --max-pods=42"/' /etc/eks/bootstrap.sh"""
    read = read_boot_settings(archive((SHELL, f"#!/bin/sh\nset -ex\n{edit}")).replace("\n", "\r\n"))
    assert (read.kubelet, read.unread) == ({"maxPods": 42}, [])


@pytest.mark.parametrize(
    "text, row, word",
    [
        (f'N=$(/etc/eks/max-pods-calculator.sh -v "a)")\n{CALL} --kubelet-extra-args "--max-pods=$N"', 3, "--max-pods"),
        (f'N=1\nif [ -e /a ]; then N=2; fi\n{CALL} --kubelet-extra-args "--max-pods=$N"', 4, "--max-pods"),
        (f'{CALL} --kubelet-extra-args "--node-labels=zone=`curl x`"', 2, "(zone)"),
        (f'source /a.sh\n{CALL} --kubelet-extra-args "$ARGS"', 3, "flags that are computed"),
        (f"{CALL} $MORE", 2, "arguments of bootstrap.sh"),
        (f"if x; then {CALL} --use-max-pods false; else {CALL}; fi", 2, "several calls"),
        ("""echo "$(jq '.maxPods=9' $F)" > $F""", 2, "maxPods"),
        ("""cat <<-EOF > /etc/profile.d/a.sh\nexport KUBELET_EXTRA_ARGS="--max-pods=9"\nEOF""", 2, "max-pods"),
        ("ls\nkubectl --kubeconfig /k taint node $N a=b:NoSchedule", 3, "kubectl taint"),
        ("mdadm --create /dev/md0", 2, "mdadm"),
        (f"{CALL} --local-disks raid10", 2, "local disks"),
    ],
)
def test_what_only_running_would_tell_is_named_and_not_guessed(text, row, word):
    read = script(text)
    assert (read.kubelet, read.labels, read.taints, read.raid0) == ({}, {}, [], False)
    assert [(each.row, word in each.what) for each in read.unread] == [(row, True)]


def test_mime_that_cloud_init_takes_and_karpenter_refuses_is_read_and_mended():
    head = 'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="//"\n\n--//\nContent-Type: text/x-shellscript\n'
    body = f"#!/bin/bash\n{CALL} --kubelet-extra-args --max-pods=9\nmdadm"
    read = read_text(f"{head}{body}\n--//--\n")
    assert (read.settings.kubelet, [each.row for each in read.settings.unread]) == ({"maxPods": 9}, [8])
    assert [part.body for part in mime.read(read.rest, str).content] == [body]
    assert len(read_boot_settings(head.partition("--")[0] + body).unread) == 1


def test_a_comment_says_nothing():
    assert script(f"# {CALL} --kubelet-extra-args --max-pods=1\nls") == from_flags([])


def test_node_configs_are_merged_and_flags_beat_them_all():
    first = node_config(
        cluster={"name": "demo", "cidr": "10.0.0.0/16"},
        kubelet={
            "config": {"kubeReserved": {"cpu": 1}, "shutdownGracePeriod": "30s"},
            "flags": ["--max-pods", "20", "--v=4", '--node-labels="a=b"'],
        },
    )
    second = node_config(
        instance={"localStorage": {"strategy": "RAID0"}},
        kubelet={
            "config": {
                "maxPods": 110,
                "kubeReserved": {"memory": "1Gi"},
                "registerWithTaints": [{"key": "k", "effect": "NoExecute"}],
            }
        },
    )
    packed = base64.b64encode(gzip.compress(second.encode())).decode()
    read = read_text(archive((CONFIG, first), (SHELL, "#!/bin/sh\nls"), (CONFIG, packed)))
    assert read.settings.kubelet == {"maxPods": 20, "kubeReserved": {"cpu": "1", "memory": "1Gi"}}
    assert (read.settings.labels, read.settings.taints) == ({"a": "b"}, [("k", "", "NoExecute")])
    assert (read.settings.raid0, read.settings.unread, read.family) == (True, [], "AL2023")
    config, shell = mime.read(read.rest, str).content
    assert yaml.safe_load(config.body)["spec"] == {
        "kubelet": {"config": {"shutdownGracePeriod": "30s"}, "flags": ["--v=4"]}
    }
    assert shell.body == "#!/bin/sh\nls"


def test_a_node_config_with_nothing_to_take_is_kept_as_written():
    text = "# ours\n" + node_config(containerd={"config": "a = 1"})
    assert read_text(text).rest == text
    assert read_text(node_config(kubelet={"config": {"maxPods": 5}})).rest is None


@pytest.mark.parametrize(
    "kubelet", [{"maxPodsExpression": "1 + 1"}, {"config": {"maxPods": "many"}}, {"flags": ["--max-pods=x"]}]
)
def test_a_pod_limit_that_is_no_number_is_named_and_left_in_place(kubelet):
    read = read_text(node_config(kubelet=kubelet))
    assert (read.settings.kubelet, len(read.settings.unread), read.rest) == ({}, 1, node_config(kubelet=kubelet))


def test_a_script_that_runs_nodeadm_leaves_the_family_open():
    assert read_text(archive((CONFIG, node_config()), (SHELL, "#!/bin/sh\n/usr/bin/nodeadm init"))).family is None


def test_bottlerocket():
    read = read_text(
        """
        [settings.kubernetes]
        "cluster-name" = "demo"
        "cluster-dns-ip" = ["10.100.0.10"]
        max-pods = 110
        image-gc-high-threshold-percent = "80"
        registry-qps = 9
        kube-reserved.memory = "1Gi"
        node-labels = {"example.com/a" = "b"}
        [settings.kubernetes.node-taints]
        old = "x:NoSchedule"
        new = [":NoExecute", "y:NoSchedule"]
        [settings.bootstrap-commands.disks]
        commands = [["apiclient", "ephemeral-storage", "init"], ["apiclient", "ephemeral-storage", "bind"]]
        mode = "always"
        """
    )
    assert read.settings.kubelet == {
        "clusterDNS": ["10.100.0.10"],
        "maxPods": 110,
        "imageGCHighThresholdPercent": 80,
        "kubeReserved": {"memory": "1Gi"},
    }
    assert list(map(str, read.settings.taints)) == ["old=x:NoSchedule", "new:NoExecute", "new=y:NoSchedule"]
    assert (read.settings.labels, read.settings.raid0, read.settings.unread) == ({"example.com/a": "b"}, True, [])
    assert (tomllib.loads(read.rest), read.family) == (
        {"settings": {"kubernetes": {"registry-qps": 9}}},
        "Bottlerocket",
    )


def test_windows():
    read = read_boot_settings(
        '<powershell>\n& $Script -EKSClusterName demo -KubeletExtraArgs "--node-labels=a=b,id=$Id" 3>&1\n</powershell>'
    )
    assert (read.labels, [each.row for each in read.unread]) == ({"a": "b"}, [2])


def test_a_cloud_config_that_calls_bootstrap_sh_is_named():
    read = read_boot_settings(f"#cloud-config\nruncmd:\n- {CALL} --kubelet-extra-args --max-pods=9\n")
    assert (read.kubelet, [each.row for each in read.unread]) == ({}, [3])


PIECES = [
    *"\n \"'`\\$(){}<>&|;#=[]:,",
    *("<<E", "E", "if ", "fi", "export ", "A=", "$A", "bash -c ", CALL, " --kubelet-extra-args ", "--max-pods"),
    *("[settings.kubernetes]\n", "node-taints", node_config(), "  kubelet: ", "flags: ", "<powershell>"),
]


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_no_text_breaks_the_reader(text):
    assert all(isinstance(value, str) for value in read_boot_settings(text).labels.values())


def test_a_variable_that_doubles_stays_small():
    read = script("A=aa\n" + 'A="$A$A"\n' * 200 + f'{CALL} --kubelet-extra-args "$A"')
    assert len(read.unread) == 1
