"""What `nodeyard run` can be told beyond the settings that it shares with `plan`. Each field is a flag."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from nodeyard.apis.schema import Problem
from nodeyard.model.settings import SettingsGroup
from nodeyard.util.wording import quoted

NODE_CONTROLLERS = (
    "nodeclasses",
    "nodepools",
    "nodeclaims",
    "garbage",
    "provisioning",
    "disruption",
    "expiry",
    "interruption",
    "metrics",
)
AGENT_POOLS = "agentpools"

_Seconds = Annotated[float, Meta(gt=0, le=10**6)]
_Port = Annotated[int, Meta(ge=0, le=65535)]


class Options(SettingsGroup, frozen=True):
    cloud: Annotated[str | None, Meta(description="By default, the one whose node classes are in use.")] = None
    controllers: Annotated[
        tuple[str, ...],
        Meta(description=f"The controllers to run, joined by commas. There is also {AGENT_POOLS}."),
    ] = NODE_CONTROLLERS
    take_over: Annotated[bool, Meta(description="Manage what Karpenter has managed, and hold its lease.")] = False
    dry_run: Annotated[bool, Meta(description="Log what would be done, and write nothing.")] = False
    watch_filter: Annotated[
        str | None, Meta(description="Only agent pools with this value of cluster.x-k8s.io/watch-filter.")
    ] = None
    namespace: Annotated[str | None, Meta(description="Of the lease. By default the pod's or the context's.")] = None
    lease_name: Annotated[str | None, Meta(description="Replicas that share it elect one leader.")] = None
    bind_address: Annotated[str, Meta(description="Where probes and metrics listen; * is everywhere.")] = "127.0.0.1"
    metrics_port: Annotated[_Port, Meta(description="Serves /metrics; 0 for none.")] = 8080
    health_port: Annotated[_Port, Meta(description="Serves /healthz and /readyz; 0 for none.")] = 8081
    collect_limit: Annotated[
        int, Meta(ge=0, description="Instances with no NodeClaim that one pass may delete, whatever their share.")
    ] = 5
    launches_at_once: Annotated[int, Meta(ge=1, le=1000, description="Launches in flight.")] = 32
    steer_pods: Annotated[
        bool, Meta(description="Give each pod of a batch a toleration that admits it to its planned node alone.")
    ] = False
    least_saving_per_pod: Annotated[
        float, Meta(ge=0, le=10**6, description="Dollars an hour that consolidation must save for each pod it evicts.")
    ] = 0.0005
    least_saving_percent: Annotated[
        float, Meta(ge=0, lt=100, description="The share of the removed nodes' price that consolidation must save.")
    ] = 5

    lease_seconds: Annotated[_Seconds, Meta(description="How long a silent leader keeps its lease.")] = 15
    refresh_seconds: Annotated[_Seconds, Meta(description="Between readings of a node class's cloud data.")] = 60
    collect_seconds: Annotated[_Seconds, Meta(description="Between passes of garbage collection.")] = 120
    poll_seconds: Annotated[_Seconds, Meta(description="The shortest drain, and between polls of an instance.")] = 5
    launch_seconds: Annotated[_Seconds, Meta(description="How long a NodeClaim may fail to launch.")] = 300
    register_seconds: Annotated[_Seconds, Meta(description="How long a NodeClaim may wait for its node.")] = 900
    ready_seconds: Annotated[_Seconds, Meta(description="How long a launched instance may take to turn ready.")] = 900
    batch_seconds: Annotated[_Seconds, Meta(description="The longest that a batch of pending pods stays open.")] = 10
    batch_idle_seconds: Annotated[_Seconds, Meta(description="A batch closes after this long with no new pod.")] = 1
    cordon_seconds: Annotated[
        float,
        Meta(
            ge=0, le=600, description="The longest that a ready node waits for the rest of its batch; 0 for not at all."
        ),
    ] = 30
    disruption_seconds: Annotated[_Seconds, Meta(description="Between searches for nodes to replace or remove.")] = 10
    confirm_seconds: Annotated[_Seconds, Meta(description="From finding a saving to checking it again.")] = 15

    def problems(self) -> Iterator[Problem]:
        known = (*NODE_CONTROLLERS, AGENT_POOLS)
        for name in self.controllers:
            if name not in known:
                yield Problem(("controllers",), f"there is no controller {quoted(name)}", f"use {', '.join(known)}")

    @property
    def manages_nodes(self) -> bool:
        return any(name != AGENT_POOLS for name in self.controllers)
