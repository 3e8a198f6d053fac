"""What the webhook of Cluster API Provider AWS refuses in an AWSManagedMachinePool."""

import re
from collections.abc import Iterator
from datetime import timedelta

from nodeyard.apis.schema import Problem
from nodeyard.aws.managedpools.declarations import (
    NODE_GROUP_LIFECYCLE_HOOK,
    NODE_GROUP_REMOTE_ACCESS,
    NODE_GROUP_SIZE,
    NODE_GROUP_TAGS,
    NODE_GROUP_TEMPLATE_CONFLICT,
    NODE_GROUP_UPDATE_CONFIG,
)
from nodeyard.aws.managedpools.pool import TEMPLATE, CapaPool
from nodeyard.aws.managedpools.schema import LifecycleHook
from nodeyard.util.duration import parse_duration
from nodeyard.util.wording import quoted

_TAG_TEXT = re.compile(r"[\w \t\n\f\r.:=+@/-]*", re.ASCII)
MOST_TAGS, _LONGEST_KEY, _LONGEST_VALUE = 50, 128, 256
_HEARTBEATS = timedelta(seconds=30), timedelta(hours=48)


def webhook_problems(pool: CapaPool) -> Iterator[Problem]:
    """The caller drops a problem whose own field is unknown."""
    yield from _scaling(pool)
    yield from _conflicts(pool)
    yield from _tags(pool)
    for index, hook in enumerate(pool.spec.lifecycle_hooks):
        for name, message, fix in _hook_problems(hook):
            yield Problem(("spec", "lifecycleHooks", index, name), message, fix, NODE_GROUP_LIFECYCLE_HOOK)


def _scaling(pool: CapaPool) -> Iterator[Problem]:
    group = pool.node_group
    for name, size in (("minSize", group.min_size), ("maxSize", group.max_size)):
        if size is not None and size < 0:
            yield Problem(
                ("spec", "scaling", name), f"{name} is {size}, which is negative", "raise it", NODE_GROUP_SIZE
            )
    if group.min_size is not None and group.max_size is not None and group.min_size > group.max_size >= 0:
        message = f"maxSize is {group.max_size}, which is below the minSize of {group.min_size}"
        yield Problem(("spec", "scaling", "maxSize"), message, "raise maxSize, or lower minSize", NODE_GROUP_SIZE)


def _conflicts(pool: CapaPool) -> Iterator[Problem]:
    spec, update = pool.spec, pool.spec.update_config
    if (update.max_unavailable is None) == (update.max_unavailable_percentage is None):
        message = "updateConfig must have exactly one of maxUnavailable and maxUnavailablePercentage"
        yield Problem(("spec", "updateConfig"), message, "keep one", NODE_GROUP_UPDATE_CONFIG)
    if spec.remote_access and spec.remote_access.public and spec.remote_access.source_security_groups:
        path, message = ("spec", "remoteAccess", "public"), "public access cannot be limited to sourceSecurityGroups"
        yield Problem(path, message, "remove one of the two", NODE_GROUP_REMOTE_ACCESS)
    if pool.template is None:
        return
    beside = {"instanceType": (spec.instance_type, "instanceType"), "diskSize": (spec.disk_size, "rootVolume.size")}
    for name, (value, home) in beside.items():
        if value is not None:
            message, fix = f"{name} cannot go with a launch template", f"move it to awsLaunchTemplate.{home}"
            yield Problem(("spec", name), message, fix, NODE_GROUP_TEMPLATE_CONFLICT)
    if pool.template.iam_instance_profile:
        message, fix = "a node group's launch template may not name an instance profile", "remove it, and set roleName"
        yield Problem((*TEMPLATE, "iamInstanceProfile"), message, fix, NODE_GROUP_TEMPLATE_CONFLICT)


def _tags(pool: CapaPool) -> Iterator[Problem]:
    tags, at = pool.spec.additional_tags, ("spec", "additionalTags")
    if len(tags) > MOST_TAGS:
        yield Problem(at, f"there are {len(tags)} tags, and may be {MOST_TAGS}", "remove some", NODE_GROUP_TAGS)
    for key, value in tags.items():
        if cause := tag_problem(key, value):
            yield Problem((*at, key), f"the tag {quoted(key)} {cause}", "change or remove it", NODE_GROUP_TAGS)


def tag_problem(key: str, value: str) -> str | None:
    """Say why the webhook refuses a tag, in words that follow its name."""
    if not 0 < len(key) <= _LONGEST_KEY or len(value) > _LONGEST_VALUE:
        return f"must have a key of 1 to {_LONGEST_KEY} characters, and a value of at most {_LONGEST_VALUE}"
    if key.startswith("aws:"):
        return "starts with aws:, which is reserved"
    return None if _TAG_TEXT.fullmatch(key + value) else "may hold only ASCII letters, digits, white space and _.:/=+-@"


def _hook_problems(hook: LifecycleHook) -> Iterator[tuple[str, str, str]]:
    if not hook.name:
        yield "name", "the hook has no name", "give it one"
    if (hook.notification_target_arn is None) != (hook.role_arn is None):
        missing = "roleARN" if hook.role_arn is None else "notificationTargetARN"
        yield missing, "notificationTargetARN and roleARN need each other", f"add {missing}"
    if hook.heartbeat_timeout is not None and not _is_heartbeat(hook.heartbeat_timeout):
        message = f"heartbeatTimeout is {quoted(hook.heartbeat_timeout)}, and must be from 30s to 48h"
        yield "heartbeatTimeout", message, "write such a duration, in s, m or h"


def _is_heartbeat(text: str) -> bool:
    try:
        return _HEARTBEATS[0] <= parse_duration(text) <= _HEARTBEATS[1]
    except ValueError:
        return False
