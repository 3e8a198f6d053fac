"""Read the facts that some node classes need from an AWS account.

The reads are independent, so they run in parallel and their results are merged into one `AwsFacts`. Each answer is
cached for as long as the operator may rely on it: seconds for selectors, and hours for instance types and prices. Any
failure is an error, except that of prices, which a plan can do without. Read `lookups` next.
"""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any, TypeAlias, TypeVar

from nodeyard.apis.unknown import has_placeholder
from nodeyard.aws import queries
from nodeyard.aws.account import DEFAULT_KUBERNETES
from nodeyard.aws.ami.findings import image_version_for
from nodeyard.aws.ami.images import parameter_paths
from nodeyard.aws.api.errors import AwsError, reading_reply
from nodeyard.aws.api.facts import lookups, prices
from nodeyard.aws.api.facts.cluster import account_of, cluster_info
from nodeyard.aws.api.session import Session
from nodeyard.aws.api.templates.profiles import describe_profile
from nodeyard.aws.facts import ARCHITECTURES, AwsFacts, ClusterInfo, ImageFacts
from nodeyard.aws.managedpools.pool import CapaPool
from nodeyard.aws.nodeclass.ec2nodeclass import EC2NodeClass, EC2NodeClassSpec
from nodeyard.aws.queries import Query
from nodeyard.aws.settings import AwsSettings
from nodeyard.cloudprovider.api import Progress
from nodeyard.cloudprovider.instances import ImageSelectionError
from nodeyard.model.settings import Settings
from nodeyard.util.parallel import read_parts
from nodeyard.util.singleflight import Cache

_T = TypeVar("_T")
# One read returns some fields of the facts, or some entries of the fields that are tables.
_Fields: TypeAlias = dict[str, Any]
# These reads are independent of each other. Each key is a label in the progress display.
_Parts: TypeAlias = dict[str, Callable[[], _Fields]]

_BRIEFLY, _A_WHILE = timedelta(seconds=5), timedelta(minutes=5)
_HALF_A_DAY, _A_DAY = timedelta(hours=12), timedelta(days=1)


class FactReader:
    def __init__(self, session: Session, settings: Settings, now: Callable[[], datetime]) -> None:
        self._session, self._settings, self._now = session, settings, now
        self._cache, self._lists = Cache(now), Cache(now)
        self._last_prices: dict[str, Any] = {}

    def account(self) -> str:
        """Return the account's id. Raise if the settings expect another account."""
        found = self._cache.get("account", _A_DAY, lambda: account_of(self._session))
        expected = self._settings.of(AwsSettings).account
        if expected and found != expected:
            raise AwsError(
                f"AWS: the credentials are for account {found}, but the settings expect account {expected}; "
                "check AWS_PROFILE, or `account` in nodeyard.toml"
            )
        return found

    def forget_lists(self) -> None:
        self._lists = Cache(self._now)

    def cluster(self, *, needs_cidr: bool) -> ClusterInfo:
        read = partial(cluster_info, self._session, self._settings, needs_cidr=needs_cidr)
        return self._cache.get(("cluster", needs_cidr), _A_WHILE, read)

    def read(
        self,
        classes: Sequence[EC2NodeClass],
        progress: Progress | None = None,
        *,
        pools: Sequence[CapaPool] = (),
        profiles_optional: bool = False,
    ) -> AwsFacts:
        """With `profiles_optional`, a node class's own instance profile is taken on trust where IAM is out of reach."""
        # These two go first, so that the wrong credentials or name cost one call and give one message.
        account = self.account()
        cluster = self.cluster(needs_cidr=any(one.spec.family == "AL2023" for one in classes))
        # Both versions are read, so that a snapshot taken for an upgrade can be compared with the current one.
        versions = {version for version in (self._settings.kubernetes_version, cluster.version) if version}
        parts = self._regional_parts()
        for node_class in classes:
            spec, (assumed, _) = node_class.spec, image_version_for(node_class, DEFAULT_KUBERNETES, given=False)
            parts |= self._image_parts(spec, versions or {assumed}) | self._selector_parts(spec)
            if (name := spec.instance_profile) and not has_placeholder(name):
                parts[f"instance profile {name}"] = partial(self._profile, name, profiles_optional)
        for pool in pools:
            parts |= self._node_group_parts(pool, versions or {DEFAULT_KUBERNETES})
        fields: _Fields = {}
        for part in read_parts({what: reading_reply(what)(read) for what, read in parts.items()}, progress):
            for name, value in part.items():
                fields[name] = _joined(fields[name], value) if name in fields else value
        return AwsFacts(
            account=account, region=self._session.region, date=f"{self._now():%Y-%m-%d}", cluster=cluster, **fields
        )

    def _regional_parts(self) -> _Parts:
        def slow(field: str, read: Callable[[Session], Any]) -> _Fields:
            return {field: self._cache.get(field, _HALF_A_DAY, lambda: read(self._session))}

        def listed(field: str, read: Callable[[Session], Any]) -> _Fields:
            found = self._lists.get(field, _HALF_A_DAY, lambda: read(self._session))
            if not found:
                self._lists.forget(field)
            return {field: found}

        def priced(field: str, read: Callable[[Session], Any]) -> _Fields:
            # The outer cache remembers failures, so that each refresh does not wait for a price API that is down.
            return self._cache.get(("tried", field), _A_WHILE, lambda: self._prices(field, partial(slow, field, read)))

        return {
            "on-demand prices": partial(priced, "prices", prices.on_demand_prices),
            "spot prices": partial(priced, "spot_prices", prices.spot_prices),
            "instance types": partial(listed, "types", lookups.instance_types),
            "offerings": partial(listed, "zones", lookups.zones_by_type),
        }

    def _prices(self, field: str, read: Callable[[], _Fields]) -> _Fields:
        """A failure to read prices is only a warning. With no earlier ones, the resolver uses the catalogue's."""
        try:
            found = self._last_prices[field] = read()
        except AwsError as error:
            what = "on-demand" if field == "prices" else "spot"
            fallback = self._last_prices.get(field, {})
            return {**fallback, "price_failures": (f"{what} prices could not be read: {error}",)}
        return found

    def _selector_parts(self, spec: EC2NodeClassSpec) -> _Parts:
        def answer(field: str, query: Query, read: Callable[[Session, Query], Any]) -> _Fields:
            return {field: {query.key: self._lists.get((field, query), _BRIEFLY, lambda: read(self._session, query))}}

        kinds: tuple[tuple[str, list[Query], Callable[[Session, Query], Any]], ...] = (
            ("subnets", queries.subnet_queries(spec), lookups.subnets),
            ("security_groups", queries.security_group_queries(spec), lookups.security_groups),
            ("reservations", queries.reservation_queries(spec), partial(lookups.reservations, now=self._now())),
            ("placement_groups", queries.placement_group_queries(spec), lookups.placement_groups),
        )
        return {
            f"{field.replace('_', ' ')} {query.key}": partial(answer, field, query, read)
            for field, found, read in kinds
            for query in found
            if not query.contains_placeholder
        }

    def _node_group_parts(self, pool: CapaPool, versions: set[str]) -> _Parts:
        def subnets(query: Query) -> _Fields:
            return {"subnets": {query.key: lookups.subnets(self._session, query)}}

        paths = {pool.image_parameter(arch, version) for arch in ARCHITECTURES.values() for version in versions}
        return {
            **{path: partial(self._parameter, path) for path in sorted(filter(None, paths))},
            **{f"subnets {query.key}": partial(subnets, query) for query in pool.subnet_queries},
        }

    def _profile(self, name: str, optional: bool) -> _Fields:
        def exists() -> bool:
            try:
                return describe_profile(self._session, name) is not None
            except AwsError as error:
                if not (optional and error.out_of_reach):
                    raise
                return True

        found = self._cache.get(("profile", name, optional), _A_WHILE, exists)
        if not found:
            self._cache.forget(("profile", name, optional))
        return {"instance_profiles": {name: found}}

    def _image_parts(self, spec: EC2NodeClassSpec, versions: set[str]) -> _Parts:
        def selecting(read: Callable[[_T], _Fields], what: _T) -> _Fields:
            try:
                return read(what)
            except AwsError as error:
                raise ImageSelectionError(str(error), family=spec.family or "", code=error.code) from error

        paths = [term.ssm_parameter for term in spec.ami_selector_terms if term.ssm_parameter]
        paths += [path for version in sorted(versions) for path in parameter_paths(spec, version)]
        found = [query for term in spec.ami_selector_terms if (query := queries.image_query(term))]
        return {
            **{path: partial(selecting, self._parameter, path) for path in paths if not has_placeholder(path)},
            **{f"images {q.key}": partial(selecting, self._images, q) for q in found if not q.contains_placeholder},
        }

    def _images(self, query: Query) -> _Fields:
        found = self._lists.get(("images", query), _BRIEFLY, lambda: lookups.images(self._session, query, self._now()))
        return {"images": {query.key: found}}

    def _parameter(self, path: str) -> _Fields:
        """AWS's own parameters are kept for a day, as Karpenter keeps them, unless what they name is no use."""

        def recent() -> str | None:
            return self._cache.get(("parameter", path), _A_WHILE, lambda: lookups.image_parameter(self._session, path))

        value = self._cache.get(("alias", path), _A_DAY, recent)
        facts = self._images(queries.image_by_id(value)) if value else {"images": {}}
        images: list[ImageFacts] = [image for found in facts["images"].values() for image in found]
        if not path.startswith("/aws/service/") or all(image.deprecated for image in images):
            self._cache.forget(("alias", path))
        return facts | {"parameters": {path: value}}


def _joined(first: Any, second: Any) -> Any:
    return first | second if isinstance(first, dict) else first + second
