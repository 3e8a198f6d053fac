"""What holds for every test: no real credentials, no real endpoints, and property tests that repeat."""

import gc
import os

from hypothesis import HealthCheck, settings

from tests import shared
from tests.rig import providers

FOLDERS = (shared.VARIABLE, providers.VARIABLE)

for name in list(os.environ):
    if name.startswith(("AWS_", "AZURE_", "NODEYARD_", "KUBERNETES_", "COLUMNS")) and name not in FOLDERS:
        del os.environ[name]

os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    # A scheme that no client can dial: a test that forgets to start its own server fails before it opens a socket.
    AWS_ENDPOINT_URL="unset://no-server",
    # Keeps Azure's credential chain away from the instance metadata address.
    AZURE_TOKEN_CREDENTIALS="EnvironmentCredential",
    AZURE_AUTHORITY_HOST="unset://no-server",
    NODEYARD_AZURE_ARM_ENDPOINT="unset://no-server",
    NODEYARD_AWS_PRICES_ENDPOINT="unset://no-server",
    NODEYARD_AZURE_PRICES_ENDPOINT="unset://no-server",
    KUBECONFIG=os.devnull,
)

# Otherwise the collector walks the SDKs' and moto's data again and again as they load.
gc.set_threshold(100_000)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The operator's tests mostly wait, so they start first. The short tests then fill the workers to the end."""
    items.sort(key=lambda item: not item.nodeid.startswith("tests/operator/"))
