"""Reads every managed node group of a cluster, with its Auto Scaling groups, launch templates and image.

Each kind of read is done for all groups in parallel, and what groups share is read once.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from nodeyard.apis.unstructured import Json, dig
from nodeyard.aws.api.errors import AwsError, unreadable
from nodeyard.aws.api.facts.cluster import NO_CLUSTER, describe_cluster
from nodeyard.aws.api.roles import signed_in
from nodeyard.aws.pools.credentials import SignIn
from nodeyard.aws.pools.nodegroup import NodeGroup
from nodeyard.aws.pools.replies import node_group_of
from nodeyard.cloudprovider.adoption.source import (
    ClusterAddress,
    ClusterNotFoundError,
    Reading,
    ReadOptions,
    check_deadline,
)
from nodeyard.util.parallel import parallel_map

_NAMES_A_CALL = 50
_NO_TEMPLATE = ("InvalidLaunchTemplateId.NotFound", "InvalidLaunchTemplateName.NotFoundException")


class _Version(NamedTuple):
    """One version of a launch template, by id if that is known."""

    parameter: str
    template: str
    version: str


class NodeGroupReader:
    def __init__(self, address: ClusterAddress, sign_in: SignIn, options: ReadOptions) -> None:
        self._cluster, self._deadline, self._options = address.name, options.deadline, options
        self._session = signed_in(address.region, sign_in)

    def read(self) -> Reading[NodeGroup]:
        is_described = self._options.target == "karpenter"
        cluster = describe_cluster(self._session, self._cluster) if is_described else {"name": self._cluster}
        return Reading(self._node_groups(cluster))

    def _node_groups(self, cluster: Json) -> list[NodeGroup]:
        """Return them sorted by name. One deleted since it was listed is skipped; any other failure is raised."""
        groups = {group["nodegroupName"]: group for group in parallel_map(self._describe, self._names()) if group}
        scaling = self._scaling_groups(groups)
        own = {name: _version(group.get("launchTemplate"), "id", "name", "version") for name, group in groups.items()}
        generated = {name: _generated_version(scaling[name]) for name in groups}
        versions = self._versions(own, generated, groups)
        image_ids = {name: dig(versions.get(own[name]), "LaunchTemplateData", "ImageId") for name in groups}
        images = self._images({name: [image] for name, image in image_ids.items() if image})
        return [
            node_group_of(
                cluster,
                group,
                scaling[name],
                versions.get(own[name]),
                dig(versions.get(generated[name]), "LaunchTemplateData") or {},
                images.get(image_ids[name], {}),
            )
            for name, group in groups.items()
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
        action = "eks:DescribeNodegroup"
        with self._reading([name]):
            reply = self._session.find(action, NO_CLUSTER, clusterName=self._cluster, nodegroupName=name)
            if reply is not None and dig(reply, "nodegroup", "nodegroupName") != name:
                raise unreadable(action)
        return reply["nodegroup"] if reply else None

    def _scaling_groups(self, groups: dict[str, Json]) -> dict[str, list[Json]]:
        wanted = {
            name: [each["name"] for each in dig(group, "resources", "autoScalingGroups") or [] if each.get("name")]
            for name, group in groups.items()
        }

        def read(names: list[str]) -> list[Json]:
            action = "autoscaling:DescribeAutoScalingGroups"
            return self._session.items(action, "AutoScalingGroups", AutoScalingGroupNames=names)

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

        batches = [names[start : start + _NAMES_A_CALL] for start in range(0, len(names), _NAMES_A_CALL)]
        return [item for items in parallel_map(read_batch, batches) for item in items]

    def _versions(
        self, own: dict[str, _Version | None], generated: dict[str, _Version | None], groups: dict[str, Json]
    ) -> dict[_Version | None, Json | None]:
        users: dict[_Version, list[str]] = {}
        for name, version in (*own.items(), *generated.items()):
            if version:
                users.setdefault(version, []).append(name)

        def read(version: _Version) -> Json | None:
            # EKS removes its own template while it deletes a group.
            is_deleting = version not in own.values() and all(
                groups[n].get("status") == "DELETING" for n in users[version]
            )
            try:
                with self._reading(users[version]):
                    return self._template(version)
            except AwsError as error:
                if is_deleting and error.code in _NO_TEMPLATE:
                    return None
                raise

        return dict(zip(users, parallel_map(read, users), strict=True))

    def _template(self, wanted: _Version) -> Json:
        action = "ec2:DescribeLaunchTemplateVersions"
        request: Json = {wanted.parameter: wanted.template, "Versions": [wanted.version], "ResolveAlias": True}
        found: list[Json] = self._session.items(action, "LaunchTemplateVersions", **request)
        if len(found) != 1:
            raise AwsError(f"AWS: {action} gave {len(found)} answers for version {wanted.version} of {wanted.template}")
        return found[0]

    @contextmanager
    def _reading(self, groups: Iterable[str]) -> Iterator[None]:
        first, *others = dict.fromkeys(groups)
        subject = f"node group {first}" + (f" and {len(others)} more" if others else "")
        check_deadline(self._deadline, f"read {subject}")
        try:
            yield
        except AwsError as error:
            raise AwsError(f"{error} (reading {subject})", code=error.code) from error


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
