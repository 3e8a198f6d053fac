"""The state of the fake subscription, and Resource Manager's answers from it."""

import base64
import re
import threading
from datetime import UTC, datetime
from urllib.parse import urlencode

from tests.rig.azure import machines, sample
from tests.rig.azure.wire import AT_ONCE, Fault, Refusal, Reply, denial

TOKEN_PLACEHOLDER = "{{.TokenID}}.{{.TokenSecret}}"
GALLERY_TOKEN = "loopback-gallery-token"
REGIONS = (sample.REGION, "eastus")


class Arm:
    """Tests read and change these attributes freely; hold `lock` to do so while a client is at work."""

    def __init__(self, url):
        self.url = url
        self.lock = threading.RLock()
        self.reset()

    def reset(self):
        self.calls = []
        self.faults = []
        self.latency = 0.0
        self.before = None
        """Called with each call before it is looked at, and without the lock."""
        self.page_size = 5
        self.polls = 1
        """How many polls an operation stays in progress."""
        self.role = None
        """The actions that the caller may take; None allows all."""
        self.now = lambda: datetime.now(UTC)
        self.subscriptions = [sample.SUBSCRIPTION]
        self.secret_expired = False
        self.skus = sample.skus()
        self.usages = sample.usages()
        self.meters = sample.meters()
        self.galleries = sample.galleries()
        self.node_image_versions = sample.node_image_versions()
        self.bootstrapping = {
            "customData": base64.b64encode(f"#cloud-config\n# token: {TOKEN_PLACEHOLDER}\n".encode()).decode(),
            "cse": f"TLS_BOOTSTRAP_TOKEN={TOKEN_PLACEHOLDER} /opt/azure/containers/provision_start.sh",
        }
        self.shortages = []
        self.failing_extensions = {}
        self.reserved_interfaces = set()
        self.resources = {}
        self.sent = {}
        """The last PUT body of each resource, by lower-case id, with the fields that Azure never returns."""
        self._operations, self._unfinished = [], []
        for resource in sample.resources():
            self.add(resource)

    def add(self, resource):
        resource.setdefault("name", resource["id"].rsplit("/", 1)[1])
        resource.setdefault("properties", {}).setdefault("provisioningState", "Succeeded")
        self.resources[resource["id"].lower()] = resource
        return resource

    def get(self, resource_id):
        return self.resources.get(resource_id.lower())

    def of_kind(self, kind):
        with self.lock:
            return [resource for key, resource in self.resources.items() if machines.kind_of(key) == kind.lower()]

    @property
    def machines(self):
        return self.of_kind("virtualMachines")

    @property
    def interfaces(self):
        return self.of_kind("networkInterfaces")

    @property
    def writes(self):
        return [call for call in self.calls if call.writes]

    def custom_data(self, machine):
        """The decoded boot script that a machine was created with."""
        return base64.b64decode(self.sent[machine["id"].lower()]["properties"]["osProfile"]["customData"]).decode()

    def evict(self, name):
        """Takes a spot machine away, as Azure does under the Delete eviction policy."""
        with self.lock:
            machines.remove(self, self.get(f"{sample.MACHINES}/{name}"))

    def run_out(self, code, message="The request cannot be met.", **where):
        self.shortages.append(machines.Shortage(code, message, **where))

    def fail(self, kind, *, nth=None, when=lambda call: True, times=1):
        """Spoils calls with one of `wire.FAULTS` or a `Refusal`: those that `when` accepts, or the nth from now
        (from 0) and its repeats. `times=None` never relents."""
        if nth is not None:
            index = len(self.calls) + nth

            def when(call):
                target = self.calls[index] if index < len(self.calls) else None
                return target and (call.method, call.path, call.query) == (target.method, target.path, target.query)

        fault = Fault(kind, when, times)
        self.faults.append(fault)
        return fault

    def answer(self, call):
        if call.path == "/api/retail/prices":
            region = re.search(r"armRegionName eq '([^']*)'", call.query["$filter"])[1]
            rows = [row for row in self.meters if row["armRegionName"] == region]
            return self._page(call, rows, "Items", "NextPageLink", self.page_size * 5)
        if call.path == "/subscriptions":
            return self._page(call, [{"subscriptionId": each, "state": "Enabled"} for each in self.subscriptions])
        if call.path == "/gallery-token":
            return Reply(200, {"Token": GALLERY_TOKEN, "ExpiresOn": "2099-01-01T00:00:00Z"})
        subscription = call.path.split("/")[2]
        if subscription not in self.subscriptions:
            raise Refusal(404, "SubscriptionNotFound", f"The subscription '{subscription}' could not be found.")
        for action in call.actions:
            if self.role is not None and action not in self.role:
                raise denial(call, action)
        return self._write(call) if call.writes else self._read(call)

    def _read(self, call):
        path = call.path.lower()
        if (region := re.search(r"/locations/([^/]+)/", path)) and region[1] not in REGIONS:
            raise Refusal(400, "NoRegisteredProviderFound", f"No provider is registered for location '{region[1]}'.")
        if "/providers/" not in path:
            return Reply(200, {"subscriptionId": call.name, "tenantId": sample.TENANT, "state": "Enabled"})
        if "/operations/" in path:
            return self._poll(self._operations[int(call.name)])
        if path.endswith("/microsoft.compute/skus"):
            region = re.fullmatch(r"location eq '(.*)'", call.query["$filter"])[1]
            return self._page(call, [sku for sku in self.skus if region in sku["locations"]])
        if path.endswith("/usages"):
            return self._page(call, self.usages)
        if path.endswith("/nodeimageversions"):
            return self._page(call, self.node_image_versions, size=self.page_size * 4)
        if path.endswith("/nodebootstrapping"):
            return Reply(200, self.bootstrapping)
        if image := re.search(r"/communityGalleries/([^/]+)/images/([^/]+)/versions(?:/([^/]+))?$", call.path):
            return self._read_gallery(call, *image.groups())
        return self._read_resources(call, path)

    def _read_gallery(self, call, gallery, definition, version):
        versions = self.galleries.get((gallery, definition))
        if versions is None:
            raise Refusal(404, "NotFound", f"The gallery image '{definition}' was not found.")
        if version is None:
            return self._page(call, versions)
        if found := next((each for each in versions if each["name"] == version), None):
            return Reply(200, found)
        raise Refusal(404, "NotFound", f"The gallery image version '{version}' was not found.")

    def _read_resources(self, call, path):
        self._require_group(path)
        if len(path.split("/providers/")[1].split("/")) % 2:
            return Reply(200, self._shown(self._require(call.path)))
        parent = path.rsplit("/", 1)[0]
        if parent.count("/") > 6:
            self._require(parent)
        ungrouped = "/resourcegroups/" not in path
        found = [
            resource
            for key, resource in self.resources.items()
            if (re.sub(r"/resourcegroups/[^/]+", "", key) if ungrouped else key).rsplit("/", 1)[0] == path
        ]
        return self._page(call, found)

    def _shown(self, resource):
        if machines.kind_of(resource["id"]) != "virtualmachines":
            return resource
        prefix = resource["id"].lower() + "/"
        return resource | {"resources": [child for key, child in self.resources.items() if key.startswith(prefix)]}

    def _require_group(self, path):
        group = re.match(r"/subscriptions/[^/]+/resourcegroups/([^/]+)/", path)
        if group and not any(key.startswith(group[0]) for key in self.resources):
            raise Refusal(404, "ResourceGroupNotFound", f"Resource group '{group[1]}' could not be found.")

    def _require(self, resource_id):
        resource = self.get(resource_id)
        if resource is None:
            raise Refusal(404, "ResourceNotFound", f"The Resource '{resource_id}' was not found.")
        return resource

    def _page(self, call, rows, items="value", link="nextLink", size=None):
        start = int(call.query.get("$skiptoken", 0))
        end = start + (size or self.page_size)
        body = {items: rows[start:end]}
        if end < len(rows):
            body[link] = f"{self.url}{call.path}?{urlencode(call.query | {'$skiptoken': end})}"
        return Reply(200, body)

    def _write(self, call):
        if call.method == "PUT":
            status = 200 if self.get(call.path) else 201
            resource, error = machines.put(self, call.path, call.body)
            resource["properties"]["provisioningState"] = "Creating"
            return Reply(status, resource, self._start(resource, error))
        if call.method == "PATCH":
            resource = self._require(call.path)
            machines.patch(resource, call.body)
            return Reply(200, resource)
        resource = self.get(call.path)
        if resource is None:
            return Reply(204)
        machines.check_delete(self, resource)
        resource["properties"]["provisioningState"] = "Deleting"
        return Reply(202, None, self._start(resource, None, deletes=True))

    def _start(self, resource, error, deletes=False):
        self._operations.append({"resource": resource, "error": error, "deletes": deletes, "left": self.polls})
        self._unfinished.append(self._operations[-1])
        place = f"{sample.ROOT}/providers/{resource['id'].split('/')[6]}/locations/{sample.REGION}"
        status = f"{self.url}{place}/operations/{len(self._operations) - 1}?api-version=2024-11-01"
        return {"Azure-AsyncOperation": status, **AT_ONCE}

    def settle(self, call):
        """Azure finishes an operation whether or not anyone polls it: here, each look at its resource is a step."""
        path = call.path.lower()
        self._unfinished = [operation for operation in self._unfinished if "status" not in operation]
        for operation in self._unfinished if call.method == "GET" else ():
            key = operation["resource"]["id"].lower()
            if path in (key, key.rsplit("/", 1)[0], key.partition("/extensions/")[0]):
                self._poll(operation)

    def _poll(self, operation):
        if operation["left"] > 0:
            operation["left"] -= 1
            return Reply(200, {"status": "InProgress"}, AT_ONCE)
        resource = operation["resource"]
        if "status" not in operation:
            operation["status"] = "Failed" if operation["error"] else "Succeeded"
            if not operation["deletes"]:
                if resource["properties"]["provisioningState"] == "Creating":
                    resource["properties"]["provisioningState"] = operation["status"]
            elif self.get(resource["id"]) is resource:
                machines.remove(self, resource)
        return Reply(
            200, {"status": operation["status"]} | ({"error": operation["error"]} if operation["error"] else {})
        )


def actions_of(call):
    """The role actions of a call, by Azure's rule: provider, resource types, then read, write or delete."""
    if call.path.startswith("/subscriptions") and "/providers/" not in call.path:
        return ["Microsoft.Resources/subscriptions/read"]
    if "/providers/" not in call.path or call.name == "nodeBootstrapping":
        return []
    provider, *rest = call.path.split("/providers/")[1].split("/")
    verb = {"GET": "read", "PUT": "write", "PATCH": "write", "DELETE": "delete"}[call.method]
    own = "/".join([provider, *rest[::2], verb])
    return [own, *machines.linked_actions(call.body or {})]
