"""How much faster `nodeyard import eks` is than making its calls one after another.

A loopback account holds 100 node groups. Each has an Auto Scaling group and the template that EKS generates, and every
second one a launch template of its own. Every call takes 50 ms more. Replies are remembered after a first run, so that
moto's own time, which AWS does not have, is in neither figure.

Both sides run in this process, with the SDK loaded: the import from its first call to its YAML (best of three), and
then the calls that it made, in a row over one connection a service. The whole command, start-up included, is shown too.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

from nodeyard.adoption.selection import Selection
from nodeyard.aws.api.session import Session
from nodeyard.aws.pools.source import EksSource
from nodeyard.cloudprovider.adoption.source import ClusterAddress, ClusterApiOptions
from nodeyard.engine.importing import import_pools
from nodeyard.manifests.formats.writing import dump_manifests
from tests.rig.aws.front import FakeAws
from tests.rig.nodegroups import Eks

GROUPS, LATENCY, BAR = 100, 0.05, 8


def remember_replies(aws):
    replies, forward = {}, aws.forward

    def remembered(call):
        key = call.action, repr(call.params)
        if key not in replies:
            replies[key] = forward(call)
        return replies[key]

    aws.forward = remembered


def run_import():
    imported = import_pools(EksSource(), ClusterAddress("demo"), ClusterApiOptions("nodeyard"), Selection())
    text = dump_manifests(document for documents in imported.pools.values() for document in documents)
    assert text.count("\nkind: MachinePool\n") == GROUPS


def run_command():
    subprocess.run(
        [Path(sys.executable).with_name("nodeyard"), "import", "eks", "demo"], check=True, capture_output=True
    )


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main():
    with FakeAws() as aws:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(aws.env, AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)
        eks = Eks(aws)
        for number in range(GROUPS):
            eks.add(f"group-{number}", instances=1, template={"InstanceType": "m5.large"} if number % 2 else None)
        remember_replies(aws)
        run_import()
        calls, session = list(aws.calls), Session()
        aws.latency = LATENCY
        imported = min(seconds(run_import) for _ in range(3))
        command = min(seconds(run_command) for _ in range(3))
        in_a_row = seconds(lambda: [session.call(call.action, **call.params) for call in calls])
    print(f"{len(calls)} calls in a row: {in_a_row:.2f} s")
    print(f"import of {GROUPS} node groups: {imported:.2f} s, {in_a_row / imported:.1f} times faster (bar: {BAR})")
    print(f"the whole command: {command:.2f} s, {in_a_row / command:.1f} times faster")
    return 0 if in_a_row / imported >= BAR else 1


if __name__ == "__main__":
    sys.exit(main())
