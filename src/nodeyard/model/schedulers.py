"""The names of the schedulers whose launches and consolidation can be simulated."""

from typing import Literal, TypeAlias, get_args

SchedulerName: TypeAlias = Literal["karpenter", "nodeyard"]
SCHEDULERS: tuple[SchedulerName, ...] = get_args(SchedulerName)
