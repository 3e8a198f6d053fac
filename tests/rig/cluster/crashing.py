"""`nodeyard ARGUMENTS`, killed at every step: SIGKILL strikes as each write lands, before its reply is read.

A new process then takes over. Only a kind of write that has not yet been fatal kills, so that the work gets on. The
processes are forks of this one, which saves each of them the loading, and they share one name, so none waits for the
lease. Each fatal write is logged on a line that starts with `FATAL`.
"""

import gc
import importlib
import json
import os
import re
import signal
import sys
import threading
import uuid
from pathlib import Path
from unittest import mock

from urllib3.connectionpool import HTTPConnectionPool

from nodeyard.aws.api.session import Session
from nodeyard.cli.main import main
from nodeyard.kube.client import Kube
from nodeyard.kube.facts import facts_of_context

FATAL = "killed after: "
PROGRAM = [sys.executable, __file__]

_STEPS = Path(f"steps-{os.getpid()}")
_AWS_WRITE = re.compile(r"Action=((?:Create|Delete|Terminate|Add|Remove|Tag)\w+)")
_ONE_AT_A_TIME = threading.Lock()


def _landed(step):
    with _ONE_AT_A_TIME:
        if step not in _STEPS.read_text().splitlines():
            with _STEPS.open("a") as steps:
                steps.write(step + "\n")
            print(FATAL + step, flush=True)
            os.kill(os.getpid(), signal.SIGKILL)


def _watching_the_cluster(send):
    async def watched(self, method, path, params, content=None, *kind):
        reply = await send(self, method, path, params, content, *kind)
        if method != "GET" and not re.search("/(leases|events|nodepools)", path):
            _landed(f"{method} {path} {_gist(json.loads(content))}")
        return reply

    return watched


def _gist(body):
    metadata, conditions = body.get("metadata", {}), body.get("status", {}).get("conditions", ())
    parts = [
        f"{name}={sorted(metadata[name])[:2]}" for name in ("finalizers", "labels", "annotations") if name in metadata
    ]
    return " ".join([*parts, *(f"{each['type']}={each['status']}" for each in conditions)])


def _watching_the_cloud(send):
    def watched(self, method, url, body=None, *args, **options):
        reply = send(self, method, url, body, *args, **options)
        if method in ("PUT", "PATCH", "DELETE"):
            _landed(f"{method} {url.partition('?')[0].rpartition('/providers/')[2]}")
        elif action := _AWS_WRITE.search(str(body)):
            _landed(action[1])
        return reply

    return watched


def _live_once(parent):
    def end_with_the_parent():
        os.read(parent, 1)
        os._exit(0)

    threading.Thread(target=end_with_the_parent, daemon=True).start()
    main()


def _load_once_for_all(cloud):
    gc.disable()
    for module in ("cli.commands.run", "operator.app", f"{cloud}.api.live", f"{cloud}.resolver", f"{cloud}.drift"):
        importlib.import_module(f"nodeyard.{module}")
    facts_of_context("rig")  # the HTTP client imports most of itself on first use
    for service in ("ec2", "eks", "iam", "pricing", "ssm", "sts") if cloud == "aws" else ():
        Session()._client(service, os.environ["AWS_DEFAULT_REGION"])


def _live_again_and_again():
    cloud = next(flag for flag in sys.argv if flag.startswith("--cloud=")).partition("=")[2]
    _load_once_for_all(cloud)
    _STEPS.write_text("")
    parent, held_open = os.pipe()
    with (
        mock.patch("nodeyard.operator.app.uuid", uuid4=mock.Mock(return_value=uuid.uuid4())),
        mock.patch.object(Kube, "_send", _watching_the_cluster(Kube._send)),
        mock.patch.object(HTTPConnectionPool, "urlopen", _watching_the_cloud(HTTPConnectionPool.urlopen)),
    ):
        while True:
            if os.fork() == 0:
                os.close(held_open)
                _live_once(parent)
            if not os.WIFSIGNALED(status := os.wait()[1]):
                sys.exit(os.waitstatus_to_exitcode(status))


if __name__ == "__main__":
    _live_again_and_again()
