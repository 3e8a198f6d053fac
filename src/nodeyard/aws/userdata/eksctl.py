"""Reads the cloud-config by which eksctl boots an Ubuntu node (`pkg/nodebootstrap` of eksctl-io/eksctl).

Its own script calls `bootstrap.sh` with the labels, taints and pod limit of an environment file.
"""

import re
from typing import Any

from nodeyard.aws.families.mime import Part
from nodeyard.aws.userdata.bootsettings import AT_BOOT, LABELS_FLAG, TAINTS_FLAG, BootSettings
from nodeyard.aws.userdata.nodeadm import within
from nodeyard.aws.userdata.scripts import report_mentions
from nodeyard.manifests.formats.parsing import parse
from nodeyard.util.errors import InputError

_ENVIRONMENT = "/etc/eksctl/kubelet.env"
_SCRIPTS = "/var/lib/cloud/scripts/eksctl/"
_OWN_CALL = [f"{_SCRIPTS}bootstrap.ubuntu.sh"]
_FLAG_OF_VARIABLE = {"NODE_LABELS": LABELS_FLAG, "NODE_TAINTS": TAINTS_FLAG, "MAX_PODS": "--max-pods"}


def read_eksctl(part: Part, settings: BootSettings) -> bool:
    """Add what the part says to `settings`, and return True, if eksctl wrote it and its own script runs."""
    try:
        config: Any = next((each.value for each in parse(part.body, "")), None) if _ENVIRONMENT in part.body else None
    except InputError:
        return False
    files = {within(each, "path", str): within(each, "content", str) for each in within(config, "write_files", list)}
    commands = within(config, "runcmd", list)
    if _OWN_CALL not in commands or _ENVIRONMENT not in files:
        return False
    variables = dict(re.findall(r"^(\w++)=(\S++)$", files.pop(_ENVIRONMENT), re.MULTILINE))
    variables["NODE_LABELS"] = f"{variables.get('NODE_LABELS', '')},node-lifecycle={AT_BOOT}"
    flags = (f"{flag}={variables[name]}" for name, flag in _FLAG_OF_VARIABLE.items() if name in variables)
    settings.add_flags(" ".join(flags), 0)
    others = [*commands, *(text for path, text in files.items() if not path.startswith(_SCRIPTS))]
    report_mentions(" ".join(map(str, others)), 0, settings)
    return True
