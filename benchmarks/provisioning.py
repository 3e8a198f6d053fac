"""How soon a burst of pending pods gets its NodeClaims.

`python -m benchmarks.provisioning [PODS]`. The operator is the real command in a process of its own, with the real API
server, scheduler and controller manager. The account has the c, m and r types at the catalogue's prices.
"""

import random
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks.claims import cpu_seconds
from benchmarks.scheduling import COMMON_TYPES, catalogue
from tests.rig.cluster.autoscaling import await_pending, deployment, requiring
from tests.rig.cluster.cluster import cluster_on, control_plane
from tests.rig.kubernetes.processes import eventually

WORKLOADS = 20


def workloads(pods, seed):
    """Each has 0.1 to 4 CPUs, and 1 to 8 GiB for each CPU."""
    generator = random.Random(seed)
    for number in range(WORKLOADS):
        millicores = 50 * round(2 * 40 ** generator.random())
        mebibytes = 64 * max(round(millicores * 8 ** generator.random() / 64), 1)
        yield deployment(f"app{number}", pods // WORKLOADS, f"{millicores}m", f"{mebibytes}Mi")


@contextmanager
def pending(pods, seed):
    """A cluster with that many pods that kube-scheduler has refused, a class, and no pool yet."""
    (plan,), _ = catalogue(COMMON_TYPES)
    with (
        tempfile.TemporaryDirectory() as folder,
        control_plane(Path(folder), scheduler=True, controller_manager=True) as plane,
        cluster_on(plane, clean_up=False, instance_types=None) as cluster,
    ):
        # A type with no price is not on offer.
        market = cluster.cloud.fake.market
        market.prices = {
            each.name: each.price for each in plan.instance_types if each.price and each.name in market.types
        }
        cluster.apply(cluster.cloud.node_class(), *workloads(pods, seed))
        # Listing the pods again and again would slow down their making.
        eventually(
            lambda: sum(each["status"].get("replicas", 0) for each in cluster.api.list("Deployment")) >= pods, 1200
        )
        await_pending(cluster, pods, 1200)
        yield cluster


def burst(pods=5000):
    with pending(pods, 0) as cluster:
        operator = cluster.spawn_operator("--controllers=nodeclasses,provisioning")
        eventually(lambda: "running nodeclasses" in operator.output(), 600)
        cluster.reports(cluster.cloud.class_kind, "default", "Ready", "True")

        def claims():
            found = cluster.api.list("NodeClaim")
            return sum(int(claim["spec"]["resources"]["requests"]["pods"]) for claim in found) >= pods and found

        started, used = time.monotonic(), cpu_seconds(operator)
        cluster.apply(cluster.pool(node=requiring()))
        made = eventually(claims, 600)
        took, used = time.monotonic() - started, cpu_seconds(operator) - used
    print(
        f"{pods} pending pods to {len(made)} claims: {took:.1f} s with the batch's 1 s; the operator's CPU {used:.1f} s"
    )


if __name__ == "__main__":
    burst(*map(int, sys.argv[1:]))
