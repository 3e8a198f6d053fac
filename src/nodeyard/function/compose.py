"""Decides the answer to one call of the function.

Crossplane deletes every composed resource that an answer leaves out. So an answer accounts for every pool of a
cluster, and keeps the Objects of one that cannot be read. Otherwise it holds all the Objects that exist, or it is an
exception, which the caller makes a fatal result.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nodeyard.adoption.importing import pool_sources
from nodeyard.apis.unstructured import dig
from nodeyard.capi.names import MACHINE_POOL
from nodeyard.cloudprovider.adoption.objectnames import convert_apart
from nodeyard.cloudprovider.adoption.source import (
    ClusterApiOptions,
    ClusterNotFoundError,
    Converted,
    CredentialSources,
    Document,
    ObjectRef,
    PoolSource,
    ReadOptions,
)
from nodeyard.function.composite import PROVIDER_CONFIG_KINDS, Composite, Input, provider_of, read_composite, read_input
from nodeyard.function.wrapping import (
    as_desired,
    condition_of,
    failure_of,
    is_of_pool,
    is_ours,
    is_ready,
    key_of,
    manifest_of,
    name_of,
    wrap,
)
from nodeyard.model.settings import Settings
from nodeyard.util.errors import InputError
from nodeyard.util.wording import count


@dataclass(frozen=True)
class Call:
    input: Document
    composite: Document
    observed: Mapping[str, Document]
    desired: frozenset[str]
    """Earlier steps of the pipeline have taken these keys."""
    credentials: Mapping[str, Mapping[str, bytes]] = field(repr=False)
    fetched: Mapping[str, Sequence[Document]] = field(repr=False)
    """These are Crossplane's answers to the last call's requirements. An empty one means that nothing was found."""
    deadline: float
    settings: Settings


@dataclass
class Answer:
    resources: dict[str, Document] = field(default_factory=dict)
    ready: set[str] = field(default_factory=set)
    """These are the keys of the resources that are ready."""
    requirements: dict[str, ObjectRef] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    summary: str | None = None


class _NotFetchedYetError(Exception):
    """Crossplane calls again once it has fetched what the answer requires."""


def compose(call: Call) -> Answer:
    return _Composition(call).answer()


class _Composition:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._answer = Answer()
        self._existing = {key: each for key, each in call.observed.items() if key not in call.desired and is_ours(each)}

    def answer(self) -> Answer:
        step = read_input(self._call.input)
        provider = provider_of(self._call.composite)
        sources = {source.provider: source for source in pool_sources()}
        if provider not in sources:
            reason = f"the composite's provider is {provider or 'not set'}, not {' or '.join(sources)}"
            self._answer.warnings.append(self._nothing_to_add(reason))
        elif step.cluster_ref not in self._call.observed:
            reason = f"the cluster does not exist yet ({step.cluster_ref} is not among the observed resources)"
            self._answer.summary = self._nothing_to_add(reason)
        else:
            self._compose(step, sources[provider])
        self._follow_conditions()
        return self._answer

    def _follow_conditions(self) -> None:
        """Crossplane takes the function's word on readiness, so an Object is ready only once it says so itself."""
        failed = defaultdict(list)
        for key in sorted(self._answer.resources.keys() & self._call.observed.keys()):
            observed = self._call.observed[key]
            if is_ready(observed):
                self._answer.ready.add(key)
            elif reason := failure_of(observed):
                failed[reason].append(self._answer.resources[key]["metadata"]["name"])
        for reason, names in failed.items():
            others = f" and {count(len(names) - 1, 'other')}" if names[1:] else ""
            self._answer.warnings.append(f"provider-kubernetes cannot apply the Object {names[0]}{others}: {reason}")

    def _nothing_to_add(self, reason: str) -> str:
        if self._existing:
            raise InputError(
                f"{reason}, yet {len(self._existing)} of its Objects exist; stopping so that they are kept"
            )
        return f"no pools were added: {reason}"

    def _compose(self, step: Input, source: PoolSource) -> None:
        composite = read_composite(self._call.composite, source, self._call.settings)
        # A MachinePool may share its infrastructure's name, and has no field that must stay.
        manifests = [each for each in map(manifest_of, self._existing.values()) if each["kind"] != MACHINE_POOL]
        options = ClusterApiOptions(
            managed_by="crossplane",
            namespace=composite.namespace,
            machine_pool_version=step.machine_pool_version,
            earlier={dig(manifest, "metadata", "name"): manifest for manifest in manifests},
            provider_version=step.provider_version,
        )
        credentials = CredentialSources(
            self._step_secret(source),
            composite.cloud_provider_config,
            self._look_up,
            namespace=composite.namespace if composite.is_namespaced else None,
            provider_config_kind=self._cloud_config_kind(step, composite),
        )
        try:
            wanted = ReadOptions("capi", credentials=credentials, deadline=self._call.deadline)
            reading = source.read(composite.cluster, wanted)
        except _NotFetchedYetError as waiting:
            # Crossplane discards this answer; one too old to fetch requirements would act on it.
            self._answer.resources = {key: as_desired(each) for key, each in self._existing.items()}
            self._answer.summary = f"waiting for Crossplane to supply {waiting}"
        except ClusterNotFoundError as error:
            # A fatal result would also hold back the changes that the cluster may be waiting for.
            if not _is_being_created(self._call.observed[step.cluster_ref]):
                raise
            self._answer.summary = self._nothing_to_add(f"the cluster does not exist yet ({error})")
        else:
            pools = convert_apart(reading.pools, lambda pool, stem: source.to_cluster_api(pool, stem, options))
            for unread in reading.unread:
                outcome = "its Objects are kept as they are" if self._keep(unread.name) else "it has no Objects yet"
                self._answer.warnings.append(f"{unread.subject}: {unread.finding.message}; {outcome}")
            for pool in pools:
                self._add(pool, composite, step)
            found = count(len(pools) + len(reading.unread), "pool")
            self._answer.summary = f"found {found} in cluster {composite.cluster.name}"

    def _keep(self, pool: str) -> bool:
        """Desires the pool's Objects as they are, and says whether it has any."""
        kept = {key: as_desired(each) for key, each in self._existing.items() if is_of_pool(each, pool)}
        for key, resource in kept.items():
            self._desire(key, resource, pool)
        return bool(kept)

    def _add(self, pool: Converted, composite: Composite, step: Input) -> None:
        messages = [finding.message for finding in pool.findings if finding.object]
        if (pool.is_partial or not pool.documents) and self._keep(pool.pool):
            messages.append("its Objects are kept as they are")
        else:
            for document in pool.documents:
                key = key_of(document, pool, composite)
                name = name_of(key, composite, self._call.observed.get(key))
                self._desire(key, wrap(document, name, pool, composite, step.provider_config_kind), pool.pool)
        if messages:
            subject = next((finding.object for finding in pool.findings if finding.object), pool.pool)
            self._answer.warnings.append(f"{subject}: {'; '.join(messages)}")

    def _desire(self, key: str, resource: Document, pool: str) -> None:
        if key in self._answer.resources:
            raise InputError(f"the pool {pool} and another would share the Object {key}")
        if key in self._call.desired:
            self._answer.warnings.append(f"an earlier step already desires {key}, which is left as it is")
        else:
            self._answer.resources[key] = resource

    def _cloud_config_kind(self, step: Input, composite: Composite) -> str:
        """Where the cluster's own resource names the same configuration, it says which kind that is."""
        reference = dig(self._call.observed[step.cluster_ref], "spec", "providerConfigRef")
        kind = dig(reference, "kind") if dig(reference, "name") == composite.cloud_provider_config else None
        return str(kind) if kind in PROVIDER_CONFIG_KINDS else step.provider_config_kind

    def _look_up(self, reference: ObjectRef) -> Document:
        """Every answer repeats its requirements: Crossplane calls until they stop changing."""
        key = "/".join(filter(None, (reference.kind, reference.namespace, reference.name)))
        self._answer.requirements[key] = reference
        if key not in self._call.fetched:
            raise _NotFetchedYetError(key)
        if not self._call.fetched[key]:
            raise InputError(f"{key} ({reference.api_version}) was not found")
        return self._call.fetched[key][0]

    def _step_secret(self, source: PoolSource) -> bytes | None:
        """Credentials named for a cloud are that cloud's alone, so that one step can serve several."""
        others = {each.provider for each in pool_sources()} - {source.provider}
        given = {name: data for name, data in self._call.credentials.items() if name not in others}
        if not given:
            return None
        name = _named_or_only(list(given), source.provider, "the step's credentials")
        return given[name][_named_or_only(list(given[name]), "credentials", f"the keys of the credentials {name}")]


def _named_or_only(names: list[str], preferred: str, what: str) -> str:
    if preferred not in names and len(names) != 1:
        raise InputError(f"{what} must be just one, or include one named {preferred}")
    return preferred if preferred in names else names[0]


def _is_being_created(cluster: Document) -> bool:
    """Says whether the cluster's provider has reported on it, and has not found it ready."""
    return bool(dig(cluster, "status", "conditions")) and condition_of(cluster, "Ready").get("status") != "True"
