"""A declared agent pool in its cluster: all that its plan and its rules read."""

from contextlib import suppress

from msgspec import Struct

from nodeyard.azure.facts import AzureFacts, Network, SizeFacts
from nodeyard.azure.managedpools.controlplane import ControlPlane
from nodeyard.azure.managedpools.declared import DeclaredPool
from nodeyard.azure.resolver import AzureResolver
from nodeyard.util.versions import minor_of


class PoolContext(Struct, frozen=True, kw_only=True):
    declared: DeclaredPool
    control_plane: ControlPlane
    facts: AzureFacts
    # These are the pool's VM sizes by the names that it gives them. One that the cloud data lacks is None.
    sizes: dict[str, SizeFacts | None]
    network: Network
    # This is the version of the pool's nodes.
    minor: tuple[int, int]
    # This is None unless something states the control plane's version.
    cluster_version: str | None
    # Where one of these is off, the value is an assumption, on which no error may rest.
    knows_region: bool
    knows_network: bool
    knows_version: bool
    # Offline the resolver assumes Cilium, so this is set only if something states it.
    runs_cilium: bool

    @staticmethod
    def of(declared: DeclaredPool, control_plane: ControlPlane, resolver: AzureResolver) -> "PoolContext":
        # Azure ignores the case of a VM size's name.
        wanted = {name.lower() for name in declared.pool.sizes}
        found = {name.lower(): vm_size for name, vm_size in resolver.sizes.items() if name.lower() in wanted}
        settings, cluster = resolver.own_settings, resolver.cluster
        is_set = bool(settings.network_plugin or settings.network_plugin_mode)
        cluster_version = cluster.version if "kubernetesVersion" in resolver.given else None
        stated = control_plane.network or resolver.facts.cluster.network
        own_minor = None
        with suppress(ValueError):
            own_minor = minor_of(declared.pool.version or "")
        return PoolContext(
            declared=declared,
            control_plane=control_plane,
            facts=resolver.facts,
            sizes={name: found.get(name.lower()) for name in declared.pool.sizes},
            network=cluster.network if is_set else control_plane.network or cluster.network,
            minor=own_minor or cluster.minor,
            cluster_version=cluster_version,
            knows_region="region" in resolver.given,
            knows_network=is_set or stated is not None,
            runs_cilium=(settings.network_dataplane or (stated.dataplane if stated else "")).lower() == "cilium",
            knows_version=bool(own_minor or (cluster_version and declared.knows("orchestratorVersion"))),
        )

    @property
    def known_sizes(self) -> list[SizeFacts]:
        return list(dict.fromkeys(filter(None, self.sizes.values())))
