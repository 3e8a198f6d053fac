"""Reads every managed node group of a cluster, with its Auto Scaling groups, launch templates and image.

Each kind of read is done for all groups in parallel, and what groups share is read once. A failure that
concerns some groups costs only those, unless it would strike every call alike, as a denial or throttling does.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from nodeyard.apis.findings import Finding
from nodeyard.apis.unstructured import Json, dig
from nodeyard.aws.api.errors import AwsError, reading_reply, unreadable
from nodeyard.aws.api.facts.cluster import NO_CLUSTER, describe_cluster
from nodeyard.aws.api.roles import signed_in
from nodeyard.aws.pools.credentials import SignIn
from nodeyard.aws.pools.nodegroup import NodeGroup
from nodeyard.aws.pools.replies import node_group_of, with_lost_template
from nodeyard.cloudprovider.adoption.source import (
    ClusterAddress,
    ClusterNotFoundError,
    Reading,
    ReadOptions,
    UnreadPool,
    check_deadline,
)
from nodeyard.rules.adoption import IMPORT_CAVEAT, IMPORT_UNMANAGED
from nodeyard.util.parallel import parallel_map

_NAMES_A_CALL = 50
_SCALING_GROUPS = "autoscaling:DescribeAutoScalingGroups"
_HOOKS, _ACTIONS = "autoscaling:DescribeLifecycleHooks", "autoscaling:DescribeScheduledActions"
_HOOKS_OF_EKS = {"Launch-LC-Hook", "Terminate-LC-Hook"}
_NO_TEMPLATE = (
    "InvalidLaunchTemplateId.NotFound",
    "InvalidLaunchTemplateId.VersionNotFound",
    "InvalidLaunchTemplateName.NotFoundException",
)


class _Version(NamedTuple):
    """One version of a launch template, by id if that is known."""

    parameter: str
    template: str
    version: str


class NodeGroupReader:
    def __init__(self, address: ClusterAddress, sign_in: SignIn, options: ReadOptions) -> None:
        self._cluster, self._deadline, self._options = address.name, options.deadline, options
        self._session = signed_in(address.region, sign_in)
        self._failures: dict[str, AwsError] = {}

    def read(self) -> Reading[NodeGroup]:
        is_described = self._options.target == "karpenter"
        cluster = describe_cluster(self._session, self._cluster) if is_described else {"name": self._cluster}
        names = self._names()
        wanted = list(filter(self._options.wanted, names))
        described = {group["nodegroupName"]: group for group in parallel_map(self._describe, wanted) if group}
        groups = self._node_groups(cluster, described)
        failures = sorted(self._failures.items())
        errors = [
            error for name, error in failures if error.code not in _NO_TEMPLATE and not self._options.is_skipped(name)
        ]
        if errors and not groups:
            # Every group failed, so the cause is unlikely to be any one group's own.
            raise errors[0]
        findings = self._self_managed() if self._options.finds_unmanaged else []
        # Under Cluster API the Auto Scaling groups stay, and with them their hooks and actions.
        if self._options.target == "karpenter":
            try:
                groups = parallel_map(lambda group: self._with_automation(group, described[group.name]), groups)
            except AwsError as error:
                message = f"lifecycle hooks and scheduled actions are not carried over, and could not be named: {error}"
                findings.append(Finding.of(IMPORT_CAVEAT, message))
        settings = {"region": self._session.region, "kubernetes-version": cluster.get("version")}
        return Reading(
            groups,
            [UnreadPool(name, f"nodegroup/{name}", str(error)) for name, error in failures],
            [name for name in names if not self._options.wanted(name)],
            findings,
            {name: value for name, value in settings.items() if value},
        )

    def _node_groups(self, cluster: Json, groups: dict[str, Json]) -> list[NodeGroup]:
        scaling = self._scaling_groups(groups)
        own = {name: _version(group.get("launchTemplate"), "id", "name", "version") for name, group in groups.items()}
        generated = {name: _generated_version(scaling[name]) for name in groups}
        versions = self._versions(own, generated)
        image_ids = {name: dig(versions.get(own[name]), "LaunchTemplateData", "ImageId") for name in groups}
        images = self._images({name: [image] for name, image in image_ids.items() if image})
        found = []
        for name in [name for name in groups if name not in self._failures]:
            template, copy = versions.get(own[name]), dig(versions.get(generated[name]), "LaunchTemplateData")
            with self._reading([name]), reading_reply(f"node group {name}"):
                group = node_group_of(
                    cluster, groups[name], scaling[name], template, copy or {}, images.get(image_ids[name], {})
                )
                if (lost := own[name]) and template is None:
                    if copy is None:
                        message = f"its launch template {lost.template} no longer exists, nor does EKS's copy"
                        raise AwsError(message, code=_NO_TEMPLATE[0])
                    group = with_lost_template(group, f"{lost.template} version {lost.version}")
                found.append(replace(group, has_lost_generated=bool(generated[name]) and copy is None))
        return found

    def _with_automation(self, group: NodeGroup, reply: Json) -> NodeGroup:
        hooks: list[Json] = []
        actions: list[Json] = []
        for name in _scaling_names(reply):
            hooks += self._session.call(_HOOKS, AutoScalingGroupName=name).get("LifecycleHooks", [])
            actions += self._session.items(_ACTIONS, "ScheduledUpdateGroupActions", AutoScalingGroupName=name)
        return replace(
            group,
            lifecycle_hooks=tuple(sorted({each.get("LifecycleHookName", "") for each in hooks} - _HOOKS_OF_EKS)),
            scheduled_actions=tuple(sorted({each.get("ScheduledActionName", "") for each in actions})),
        )

    def _self_managed(self) -> list[Finding]:
        """Name the Auto Scaling groups that are tagged for the cluster, and that EKS did not make."""
        keys = [f"kubernetes.io/cluster/{self._cluster}", f"k8s.io/cluster-autoscaler/{self._cluster}"]
        message = "this self-managed Auto Scaling group is tagged for the cluster, and is not imported"
        fix = "write its manifests by hand, or keep it; once cluster-autoscaler stops, nothing scales it"
        names = []
        for group in self._session.each(
            _SCALING_GROUPS, "AutoScalingGroups", Filters=[{"Name": "tag-key", "Values": keys}]
        ):
            tags = {tag.get("Key") for tag in group.get("Tags", [])}
            if "eks:nodegroup-name" not in tags and not tags.isdisjoint(keys):
                names.append(group.get("AutoScalingGroupName", ""))
        rule = IMPORT_UNMANAGED
        return [
            Finding(rule.id, rule.severity, message, fix, object=f"autoscalinggroup/{name}") for name in sorted(names)
        ]

    def _names(self) -> list[str]:
        action = "eks:ListNodegroups"
        try:
            return sorted(set(self._session.each(action, "nodegroups", clusterName=self._cluster)))
        except AwsError as error:
            if error.code != NO_CLUSTER:
                raise AwsError(f"{error} (reading cluster {self._cluster})", code=error.code) from error
            raise ClusterNotFoundError(
                f"AWS: {action} found no EKS cluster {self._cluster!r} in {self._session.region}; "
                "check its name, region and account"
            ) from error

    def _describe(self, name: str) -> Json | None:
        """Return None for a group that failed, or was deleted since it was listed."""
        action = "eks:DescribeNodegroup"
        with self._reading([name]):
            reply = self._session.find(action, NO_CLUSTER, clusterName=self._cluster, nodegroupName=name)
            if reply is not None and dig(reply, "nodegroup", "nodegroupName") != name:
                raise unreadable(action)
            return reply["nodegroup"] if reply else None
        return None

    def _scaling_groups(self, groups: dict[str, Json]) -> dict[str, list[Json]]:
        wanted = {name: _scaling_names(group) for name, group in groups.items()}

        def read(names: list[str]) -> list[Json]:
            return self._session.items(_SCALING_GROUPS, "AutoScalingGroups", AutoScalingGroupNames=names)

        found = {each["AutoScalingGroupName"]: each for each in self._in_batches(wanted, read)}
        return {name: [found[each] for each in names if each in found] for name, names in wanted.items()}

    def _images(self, wanted: dict[str, list[str]]) -> dict[str, Json]:
        def read(ids: list[str]) -> list[Json]:
            # With a filter, EC2 omits a deregistered image instead of failing the call.
            filters = [{"Name": "image-id", "Values": ids}]
            return self._session.items("ec2:DescribeImages", "Images", Filters=filters, IncludeDeprecated=True)

        return {image["ImageId"]: image for image in self._in_batches(wanted, read)}

    def _in_batches(self, wanted: dict[str, list[str]], read: Callable[[list[str]], list[Json]]) -> list[Json]:
        """`wanted` has the names that each node group needs. No batch is empty, which would ask for everything."""
        names = sorted({name for each in wanted.values() for name in each})

        def read_batch(batch: list[str]) -> list[Json]:
            with self._reading(group for group, each in wanted.items() if not set(each).isdisjoint(batch)):
                return read(batch)
            return []

        batches = [names[start : start + _NAMES_A_CALL] for start in range(0, len(names), _NAMES_A_CALL)]
        return [item for items in parallel_map(read_batch, batches) for item in items]

    def _versions(
        self, own: dict[str, _Version | None], generated: dict[str, _Version | None]
    ) -> dict[_Version | None, Json | None]:
        """A version that no longer exists is None. A group outlives its template, and no retry brings that back."""
        users: dict[_Version, list[str]] = {}
        for name, version in (*own.items(), *generated.items()):
            if version:
                users.setdefault(version, []).append(name)

        def read(version: _Version) -> Json | None:
            with self._reading(users[version]):
                return self._template(version)
            return None

        return dict(zip(users, parallel_map(read, users), strict=True))

    def _template(self, wanted: _Version) -> Json | None:
        action = "ec2:DescribeLaunchTemplateVersions"
        request: Json = {wanted.parameter: wanted.template, "Versions": [wanted.version], "ResolveAlias": True}
        try:
            found: list[Json] = self._session.items(action, "LaunchTemplateVersions", **request)
        except AwsError as error:
            if error.code in _NO_TEMPLATE:
                return None
            raise
        if len(found) != 1:
            raise AwsError(f"AWS: {action} gave {len(found)} answers for version {wanted.version} of {wanted.template}")
        return found[0]

    @contextmanager
    def _reading(self, groups: Iterable[str]) -> Iterator[None]:
        """Record a failure against these groups and go on, unless it stops the whole import."""
        first, *others = dict.fromkeys(groups)
        subject = f"node group {first}" + (f" and {len(others)} more" if others else "")
        check_deadline(self._deadline, f"read {subject}")
        try:
            yield
        except AwsError as error:
            failure = AwsError(f"{error} (reading {subject})", code=error.code)
            is_needed = not all(map(self._options.is_skipped, (first, *others)))
            if is_needed and (error.out_of_reach or error.throttled):
                raise failure from error
            self._failures.update(dict.fromkeys((first, *others), failure))


def _scaling_names(group: Json) -> list[str]:
    return [each["name"] for each in dig(group, "resources", "autoScalingGroups") or [] if each.get("name")]


def _version(reference: Json | None, id_key: str, name_key: str, version_key: str) -> _Version | None:
    for parameter, key in (("LaunchTemplateId", id_key), ("LaunchTemplateName", name_key)):
        if template := dig(reference, key):
            return _Version(parameter, template, dig(reference, version_key) or "$Default")
    return None


def _generated_version(scaling_groups: list[Json]) -> _Version | None:
    for group in scaling_groups:
        mixed = dig(group, "MixedInstancesPolicy", "LaunchTemplate", "LaunchTemplateSpecification")
        if found := _version(mixed or group.get("LaunchTemplate"), "LaunchTemplateId", "LaunchTemplateName", "Version"):
            return found
    return None
