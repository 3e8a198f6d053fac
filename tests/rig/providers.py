"""Files of Cluster API's providers at their release tags, which are fetched and never committed.

`NODEYARD_PROVIDER_FILES` names a folder with a checkout for each release, named like `capz-v1.24.2`.
"""

import os
from pathlib import Path

import pytest
import yaml

VARIABLE = "NODEYARD_PROVIDER_FILES"

needs_providers = pytest.mark.skipif(
    not os.environ.get(VARIABLE), reason=f"it reads the providers' CRDs, and {VARIABLE} is not set"
)


def provider_file(release, path):
    return Path(os.environ[VARIABLE], release, path)


def agent_pool_crd(release):
    """The definition lacks its conversion webhook, which no test runs."""
    texts = provider_file(release, "config/aso/crds.yaml").read_text().split("\n---\n")
    (text,) = (each for each in texts if "name: managedclustersagentpools.containerservice.azure.com" in each)
    crd = yaml.load(text, yaml.CSafeLoader)
    del crd["spec"]["conversion"]
    return crd
