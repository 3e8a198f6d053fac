"""Decides the answer to one call of the function.

Crossplane deletes every composed resource that an answer leaves out. So an answer holds either all of a cluster's
pools, or all the Objects that exist, or it is an exception, which the caller makes a fatal result.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nodeyard.adoption.importing import pool_sources
from nodeyard.apis.unstructured import dig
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
from nodeyard.function.composite import Composite, Input, provider_of, read_composite, read_input
from nodeyard.function.wrapping import as_desired, is_ours, manifest_of, wrap
from nodeyard.model.settings import Settings
from nodeyard.util.errors import CloudError, InputError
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
        return self._answer

    def _nothing_to_add(self, reason: str) -> str:
        if self._existing:
            raise InputError(
                f"{reason}, yet {len(self._existing)} of its Objects exist; stopping so that they are kept"
            )
        return f"no pools were added: {reason}"

    def _compose(self, step: Input, source: PoolSource) -> None:
        composite = read_composite(self._call.composite, source, self._call.settings)
        manifests = map(manifest_of, self._existing.values())
        options = ClusterApiOptions(
            managed_by="crossplane",
            namespace=composite.namespace,
            machine_pool_version=step.machine_pool_version,
            earlier={dig(manifest, "metadata", "name"): manifest for manifest in manifests},
        )
        credentials = CredentialSources(self._step_secret(source), composite.cloud_provider_config, self._look_up)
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
            if reading.unread:
                raise CloudError(f"{reading.unread[0].subject}: {reading.unread[0].reason}")
            pools = convert_apart(reading.pools, lambda pool, stem: source.to_cluster_api(pool, stem, options))
            self._add(pools, composite, step)

    def _add(self, pools: list[Converted], composite: Composite, step: Input) -> None:
        for pool in pools:
            for document in pool.documents:
                wrapped = wrap(document, pool, composite, step.provider_config_kind)
                key = wrapped["metadata"]["name"]
                if key in self._answer.resources:
                    raise InputError(f"the pool {pool.pool} and another would share the Object {key}")
                if key in self._call.desired:
                    self._answer.warnings.append(f"an earlier step already desires {key}, which is left as it is")
                else:
                    self._answer.resources[key] = wrapped
            if own := [finding for finding in pool.findings if finding.object]:
                self._answer.warnings.append(f"{own[0].object}: {'; '.join(finding.message for finding in own)}")
        self._answer.summary = f"found {count(len(pools), 'pool')} in cluster {composite.cluster.name}"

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
    conditions = {each.get("type"): each.get("status") for each in dig(cluster, "status", "conditions") or []}
    return bool(conditions) and conditions.get("Ready") != "True"
