"""The workload of Karpenter's scheduling benchmark, written from its description, packed by both schedulers.

Pods come in five equal parts: plain ones, a spread over zones, a spread over hosts, affinity to their like by zone, and
anti-affinity to their like by host. A spread's selector is drawn apart from its pod's label. There are 400 types: the
nth has n CPUs, 2n GiB and 10n pods, and costs 10 cents for each CPU and each GB.

With a file name, the pods are written there as JSON instead, so that another scheduler can be given the same ones.
"""

import json
import random
import sys
import time
from pathlib import Path

from nodeyard.apis.labels import HOSTNAME, ZONE
from nodeyard.scheduling.karpenter.launches import first_launches
from tests.scheduling import kit

PODS, SEED = 10_000, 1
# These are the fewest CPU seconds that Karpenter itself has taken for the same pods. docs/benchmarks.md has the method.
KARPENTER_SECONDS = 60.2


def pods():
    choose = random.Random(SEED).choice
    for number in range(PODS):
        own, other = choose("abcdefg"), choose("abcdefg")
        app, spec = [
            (own, {}),
            (own, {"topologySpreadConstraints": [kit.spread(other, ZONE)]}),
            (own, {"topologySpreadConstraints": [kit.spread(other, HOSTNAME)]}),
            (f"close-{own}", {"affinity": kit.near(kit.term(f"close-{own}", ZONE))}),
            ("lone", {"affinity": kit.apart(kit.term("lone", HOSTNAME))}),
        ][number * 5 // PODS]
        cpu, mebibytes = choose([100, 250, 500, 1000, 1500]), choose([100, 256, 512, 1024, 2048, 4096])
        yield kit.pod(f"pod-{number}", f"{cpu}m", f"{mebibytes}Mi", labels={"app": app}, **spec)


def the_pool():
    types = []
    for n in range(1, 401):
        price = 0.1 * n + 0.1 * 2 * n * 2**30 / 1e9
        spot = [kit.offering(zone, price, "spot") for zone in kit.ZONES[:2]]
        types.append(kit.machine(f"type.{n}", n, 2 * n, price, pods=10 * n, more=spot, kept=(100, 10)))
    return kit.pool(types=types, limits={"cpu": "10000000", "memory": "10000000Gi"})


def main():
    written, pool = list(pods()), the_pool()
    if len(sys.argv) > 1:
        Path(sys.argv[1]).write_text(json.dumps(written))
        return 0
    start = time.process_time()
    pending = kit.pending(written)
    print(f"reading {PODS:,} pods: {time.process_time() - start:.2f} s of CPU")
    prices, spent = {}, 0.0
    for method in ("schedule", "karpenter"):
        start = time.process_time()
        result = getattr(kit.scheduler_of(pools=[pool]), method)(pending)
        seconds, prices[method] = time.process_time() - start, result.price
        spent += seconds
        counts = f"{len(result.nodes):,} nodes, {len(result.unschedulable_pods)} pods left over"
        print(f"{method:9}: {seconds:.2f} s of CPU, {counts}, ${result.price:,.2f}/h (bound {result.lower_bound:,.2f})")
    start = time.process_time()
    launches = first_launches(kit.scheduler_of(pools=[pool]), pending)
    seconds = time.process_time() - start
    print(f"karpenter, two passes: {seconds:.2f} s of CPU, {len(launches.nodes):,} nodes, ${launches.price:,.2f}/h")
    print(f"both first passes: {spent:.2f} s of CPU (target: {KARPENTER_SECONDS / 10:.2f})")
    return 0 if prices["schedule"] <= prices["karpenter"] and spent < KARPENTER_SECONDS / 10 else 1


if __name__ == "__main__":
    sys.exit(main())
