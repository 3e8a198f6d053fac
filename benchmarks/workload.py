"""Runs a folder of manifests on the test cluster, and compares what the nodes cost with what `simulate` plans.

`python -m benchmarks.workload FOLDER --facts FILE [--scale-to-half]`. The operator is the real command with its default
timers, beside the real API server, scheduler and controller manager. The loopback AWS account sells the snapshot's
instance types in its zones at its prices, and is never short. An instance joins 8 to 11 s after its launch and is ready
4 s later. Every pod is pending before the NodePools are applied, and the run ends after 60 s in which no instance and
no pod has come or gone and no consolidation has been proposed, unless pods wait for a node that is starting.

The trace goes to stderr. The last line of stdout is JSON, with prices in dollars an hour:

- `planned` is the `price` of `simulate --scheduler nodeyard`, `peak` the highest bill, and `settled` the last one;
- `bound` is the bill when every pod first had a node, which took `secondsToBind`;
- `launched` counts instances, `kept` those of them that still run, and `evictions` the pods that were evicted;
- `promised` is the sum of the savings that consolidation announced, and `realized` is how far the bill fell from its
  first command to the end;
- `quiet` is false if the run reached its time limit, and `pending` counts the pods that have no node.

With `--scale-to-half`, each Deployment is then scaled to half its replicas, rounded down but at least one. The figures
are then those from that moment on, for the smaller workload, and `before` has those of the first part.
"""

import argparse
import json
import math
import random
import re
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import yaml

import nodeyard
from tests.rig.cluster.autoscaling import EVERY_CONTROLLER
from tests.rig.cluster.cluster import cluster_on, condition, control_plane
from tests.rig.kubernetes.processes import eventually
from tests.rig.kubernetes.watch import Watch

JOIN_SECONDS, READY_SECONDS = (8, 11), 4
_CONTROLLERS = "garbagecollector,deployment,replicaset,statefulset,job,daemonset,disruption,namespace,podgc"
_ROUTINE = re.compile("launched|registered|deleted NodeClaim|terminated|created|running|managing|holding the|found")
_PROMISE = re.compile(r"^(?:Empty|Underutilized): .* to save \$([\d.]+) an hour")


def read_manifests(folder):
    files = sorted(path for path in folder.rglob("*") if path.suffix in (".yaml", ".yml", ".json"))
    documents = [each for path in files for each in yaml.load_all(path.read_text(), yaml.CSafeLoader) if each]
    return [item for each in documents for item in (each["items"] if each["kind"] == "List" else [each])]


def halved(manifests):
    def half(spec):
        replicas = spec.get("replicas", 1)
        return spec | {"replicas": max(replicas // 2, min(replicas, 1))}

    return [each | {"spec": half(each["spec"])} if each["kind"] == "Deployment" else each for each in manifests]


def planned_price(source, facts):
    return nodeyard.simulate(source, scheduler="nodeyard", facts=facts, cluster_name="demo").price


@contextmanager
def account_of(facts, folder):
    """Yields a cluster whose account is the snapshot's, and whose instances take their time to join."""
    aws = json.loads(facts.read_text())["clouds"]["aws"]
    zones = sorted({subnet["zone"][-1] for subnets in aws["subnets"].values() for subnet in subnets})
    with control_plane(folder, scheduler=True) as plane:
        plane.start_controller_manager(_CONTROLLERS)
        with cluster_on(plane, clean_up=False, instance_types=None, region=aws["region"], zones=zones) as cluster:
            cluster.cloud.fake.market.copy_snapshot(aws)
            joins_at = {}

            def seconds_since_joining(running):
                instance = cluster.cloud.fake.fleet.instances[running.provider_id.rpartition("/")[2]]
                joins = joins_at.setdefault(instance.id, instance.visible_at + random.uniform(*JOIN_SECONDS))
                return time.monotonic() - joins

            cluster.kubelets.joins = lambda running: seconds_since_joining(running) >= 0
            cluster.kubelets.turns_ready = lambda running: seconds_since_joining(running) >= READY_SECONDS
            yield cluster


class Run:
    """Reads the account, the API server and the operator's log. It uses none of the operator's own counting."""

    def __init__(self, cluster, operator, stop):
        self._cluster, self._operator, self._fleet = cluster, operator, cluster.cloud.fake.fleet
        self._pods, self._states = Watch(cluster.api, "Pod", _pod_key, _pod_state, stop), {}
        self._log_lines = 0

    def pods(self):
        """Returns the node of each pod that belongs to no DaemonSet, or else why it has none."""
        self._states |= {key: self._pods.get(key) for key in self._pods.take_changed()}
        return {key: state for key, state in self._states.items() if state}

    def bill(self, moment):
        market = self._cluster.cloud.fake.market
        return sum(
            market.spot_prices[each.instance_type, each.zone] if each.spot else market.prices[each.instance_type]
            for each in list(self._fleet.instances.values())
            if each.visible_at <= moment and (each.state == "running" or moment < each.gone_at)
        )

    def measure(self, begin, planned, quiet_seconds, limit_seconds):
        """Calls `begin`, waits until the cluster is quiet, and returns the figures of that time."""
        started, evicted = time.monotonic(), self._evictions()
        begin()
        changed, seen, traced, promises, bound = started, None, None, [], None
        while True:
            now = time.monotonic()
            self._operator.require_running()
            promises += self._follow_log(started)
            pods, running = self.pods(), self._cluster.cloud.machine_ids()
            pending = sum(state in (_UNTRIED, _REFUSED) for state in pods.values())
            if seen != (state := (pods, running, len(self._cluster.kubelets.joined), len(promises))):
                changed, seen = now, state
            if bound is None and not pending:
                bound = now
            if traced != (line := f"{len(running)} instances, ${self.bill(now):.4f} an hour, {pending} pods pending"):
                _trace(now - started, traced := line)
            if now >= changed + quiet_seconds:
                changed = now if pending and self._is_starting_a_node() else max(changed, self._last_proposal())
            if now >= min(changed + quiet_seconds, started + limit_seconds):
                break
            time.sleep(1)
        launched = [each for each in self._fleet.instances.values() if each.visible_at >= started]
        kept = [each for each in launched if each.state == "running"]
        _trace(now - started, f"running: {dict(Counter(each.instance_type for each in self._fleet.running()))}")
        settled = self.bill(now)
        return {
            "planned": round(planned, 4),
            "peak": round(max(map(self.bill, [started, *(each.visible_at for each in launched)])), 4),
            "settled": round(settled, 4),
            "launched": len(launched),
            "kept": len(kept),
            "evictions": self._evictions() - evicted,
            "promised": round(sum(saving for _, saving in promises), 4),
            "realized": round(self.bill(promises[0][0]) - settled, 4) if promises else 0,
            "nodes": len(self._fleet.running()),
            "pods": len(pods),
            "pending": pending,
            "bound": bound and round(self.bill(bound), 4),
            "secondsToBind": bound and round(bound - started),
            "seconds": round(now - started),
            "quiet": now >= changed + quiet_seconds,
        }

    def _is_starting_a_node(self):
        claims = self._cluster.api.list("NodeClaim")
        return any(condition(claim, "Initialized").get("status") != "True" for claim in claims)

    def _last_proposal(self):
        """Returns when a node was last proposed for consolidation, which then takes 15 s to be validated."""
        api = self._cluster.api
        events = api.request("GET", api.path("Event"), fieldSelector="reason=ConsolidationCandidate")["items"]
        return max((_moment(event["lastTimestamp"]) for event in events), default=-math.inf)

    def _evictions(self):
        return sum(each.startswith("create pods/eviction ") for each in self._cluster.writes(status=201))

    def _follow_log(self, started):
        """Traces the operator's decisions, and returns the time and the amount of each saving that it has announced."""
        *lines, _unfinished = self._operator.output().split("\n")[self._log_lines :]
        self._log_lines += len(lines)
        promises = []
        for entry in (json.loads(line) for line in lines if line.startswith("{")):
            moment = _moment(entry["time"])
            if entry["level"] != "info" or not _ROUTINE.match(entry["message"]):
                _trace(moment - started, f"  {entry['message'][:400]} {entry.get('traceback', '')}")
            if promise := _PROMISE.match(entry["message"]):
                promises.append((moment, float(promise[1])))
        return promises


_UNTRIED, _REFUSED = "(not tried yet)", "(unschedulable)"


def _pod_key(pod):
    return pod["metadata"]["uid"]


def _pod_state(pod):
    if any(owner["kind"] == "DaemonSet" for owner in pod["metadata"].get("ownerReferences", ())):
        return None
    return pod["spec"].get("nodeName") or (_REFUSED if condition(pod, "PodScheduled") else _UNTRIED)


def _moment(timestamp):
    return datetime.fromisoformat(timestamp).timestamp() - time.time() + time.monotonic()


def _trace(seconds, text):
    print(f"{seconds:5.0f} s  {text.rstrip()}", file=sys.stderr, flush=True)


def _apply_all_but_the_pools(cluster, run, manifests):
    """Returns once kube-scheduler has refused every pod, and the node classes are ready."""
    for name in {each["metadata"].get("namespace", "default") for each in manifests}:
        cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    others = [each for each in manifests if each["kind"] != "NodePool"]
    cluster.apply(*sorted(others, key=lambda each: "template" in each.get("spec", {}) or each["kind"] == "Pod"))
    wanted = sum(each["spec"].get("replicas", 1) for each in others if each["kind"] == "Deployment")
    before = None
    while (pods := run.pods()) != before or len(pods) < wanted or _UNTRIED in pods.values():
        before = pods
        time.sleep(2)
    for each in others:
        if each["kind"] == cluster.cloud.class_kind:
            cluster.reports(each["kind"], each["metadata"]["name"], "Ready", "True")


def measure(options, folder):
    manifests = read_manifests(options.folder)
    planned = planned_price(options.folder, options.facts)
    if options.scale_to_half:
        (folder / "half.yaml").write_text(yaml.safe_dump_all(halved(manifests)))
        planned_for_half = planned_price(folder / "half.yaml", options.facts)
    stop = threading.Event()
    with account_of(options.facts, folder) as cluster:
        # A loaded machine must not cost it the lease.
        operator = cluster.spawn_operator(EVERY_CONTROLLER, "--poll-seconds=5", "--lease-seconds=600", *options.flag)
        try:
            run = Run(cluster, operator, stop)
            eventually(lambda: operator.require_running() or "running nodeclasses" in operator.output(), 600)
            _apply_all_but_the_pools(cluster, run, manifests)
            times = options.quiet_seconds, options.limit_seconds
            pools = [each for each in manifests if each["kind"] == "NodePool"]
            result = run.measure(lambda: cluster.apply(*pools), planned, *times)
            if options.scale_to_half:
                _trace(0, "scaling the Deployments to half")
                smaller = [each for each in halved(manifests) if each["kind"] == "Deployment"]
                result = run.measure(lambda: cluster.apply(*smaller), planned_for_half, *times) | {"before": result}
            return result
        finally:
            stop.set()
            if options.log:
                shutil.copy(operator.log, options.log)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="node classes, NodePools and workloads")
    parser.add_argument("--facts", type=Path, required=True, help="a snapshot of an AWS account with the cluster demo")
    parser.add_argument("--scale-to-half", action="store_true", help="once quiet, halve the Deployments and go on")
    parser.add_argument("--quiet-seconds", type=float, default=60)
    parser.add_argument("--limit-seconds", type=float, default=600, help="the longest run, before and after scaling")
    parser.add_argument("--flag", action="append", default=[], help="for `nodeyard run`, as --flag=--log-level=debug")
    parser.add_argument("--log", type=Path, help="where to keep the operator's log")
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(parser.parse_args(), Path(folder))))


if __name__ == "__main__":
    main()
