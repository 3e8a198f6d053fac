"""A pytest plugin that shares the tests out among xdist's workers, for `make test`.

A file's tests stay together, so that its fixtures are made once. The files of a folder that has one control plane stay
together too, in as few parts as keep each part short, since every worker that runs one of them starts the servers.
"""

import functools
from pathlib import PurePosixPath

from xdist.scheduler import LoadFileScheduling

from tests.shared import ROOT

_PARTS = {"tests/operator/agentpools": 1, "tests/operator/autoscaling": 2, "tests/operator/cluster": 2, "tests/kube": 1}


@functools.cache
def part_of(file):
    folder = str(PurePosixPath(file).parent)
    if folder not in _PARTS:
        return file
    position = sorted((ROOT / folder).glob("test_*.py")).index(ROOT / file)
    return f"{folder} {position % _PARTS[folder]}"


class _Scheduling(LoadFileScheduling):
    def _split_scope(self, nodeid):
        return part_of(super()._split_scope(nodeid))


def pytest_xdist_make_scheduler(config, log):
    return _Scheduling(config, log)
