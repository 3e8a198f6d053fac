"""What a region sells: instance types and offerings (from moto's data files), prices, images and reservations."""

import functools
import gzip
import hashlib
import importlib.util
import json
from datetime import UTC, datetime
from pathlib import Path

from tests.rig.aws.filters import select, tag_list, wildcard
from tests.rig.aws.wire import AwsError

AMAZON = "602401143452"
SMALL_SET = (
    *("t3.medium", "m5.large", "m5.xlarge", "m5.2xlarge", "m5.4xlarge", "c5.large", "c5.xlarge", "c5.2xlarge"),
    *("r5.large", "r5.xlarge", "m6g.large", "m6g.xlarge", "c6g.large", "g4dn.xlarge", "inf2.xlarge", "m5.metal"),
)


@functools.cache
def _moto_data(name):
    folder = Path(importlib.util.find_spec("moto").origin).parent / "ec2" / "resources"
    return json.loads(gzip.decompress((folder / f"{name}.json.gz").read_bytes()))


def stable_id(prefix, *parts):
    return f"{prefix}-{hashlib.sha256(repr(parts).encode()).hexdigest()[:17]}"


def _list_price(info):
    gpus = sum(gpu["Count"] for gpu in info.get("GpuInfo", {}).get("Gpus", ()))
    price = 0.032 * info["VCpuInfo"]["DefaultVCpus"] + 0.004 * info["MemoryInfo"]["SizeInMiB"] / 1024 + 0.35 * gpus
    return round(price * (0.8 if "arm64" in info["ProcessorInfo"]["SupportedArchitectures"] else 1), 4)


class Market:
    """Prices are made up: linear in cores, memory and GPUs (m5.large is 0.096), and spot is about a third."""

    def __init__(self, account, region, instance_types):
        every = _moto_data("instance_types")
        self.account, self.region = account, region
        self.types = {name: every[name] for name in instance_types or every}
        offered = _moto_data(f"instance_type_offerings/availability-zone/{region}")
        self.offerings = sorted((o["InstanceType"], o["Location"]) for o in offered if o["InstanceType"] in self.types)
        self.prices = {name: _list_price(info) for name, info in self.types.items()}
        self.spot_prices = {
            (name, zone): round(self.prices[name] * (0.3 + 0.01 * (ord(zone[-1]) - ord("a"))), 6)
            for name, zone in self.offerings
        }
        self.images, self.parameters, self.reservations, self.placement_groups = {}, {}, {}, {}

    def copy_snapshot(self, facts):
        """Sells only what the AWS part of a `nodeyard snapshot` does, in its zones and at its prices."""
        self.types = {name: info for name, info in self.types.items() if name in facts["prices"]}
        self.prices = {name: facts["prices"][name] for name in self.types}
        self.offerings = sorted((name, zone) for name in self.types for zone in facts["zones"].get(name, ()))
        spot = facts.get("spotPrices", {})
        self.spot_prices = {
            (name, zone): spot.get(name, {}).get(zone, self.prices[name]) for name, zone in self.offerings
        }

    def add_image(self, name, architecture="x86_64", *, owner=None, created="2026-01-01", deprecated=None, tags=None):
        image_id = stable_id("ami", name, architecture)
        self.images[image_id] = {
            "ImageId": image_id,
            "Name": name,
            "Architecture": architecture,
            "OwnerId": owner or self.account,
            "ImageOwnerAlias": "amazon" if owner == AMAZON else None,
            "State": "available",
            "CreationDate": f"{created}T00:00:00.000Z",
            "DeprecationTime": deprecated and f"{deprecated}T00:00:00.000Z",
            "RootDeviceName": "/dev/xvda",
            "Tags": tag_list(tags),
        }
        return image_id

    def add_reservation(self, instance_type, zone, count, *, tags=None, **fields):
        reservation_id = stable_id("cr", len(self.reservations))
        self.reservations[reservation_id] = {
            "CapacityReservationId": reservation_id,
            "OwnerId": self.account,
            "InstanceType": instance_type,
            "InstancePlatform": "Linux/UNIX",
            "AvailabilityZone": zone,
            "TotalInstanceCount": count,
            "AvailableInstanceCount": count,
            "State": "active",
            "InstanceMatchCriteria": "targeted",
            "ReservationType": "default",
            "Tenancy": "default",
            "Tags": tag_list(tags),
        } | fields
        return reservation_id

    def add_placement_group(self, name, strategy="cluster", **fields):
        group_id = stable_id("pg", name)
        group = {"GroupId": group_id, "GroupName": name, "Strategy": strategy, "State": "available"}
        self.placement_groups[group_id] = group | fields
        return group_id

    def handlers(self):
        return {
            "ec2:DescribeInstanceTypes": self._describe_types,
            "ec2:DescribeInstanceTypeOfferings": self._describe_offerings,
            "ec2:DescribeSpotPriceHistory": self._describe_spot_prices,
            "ec2:DescribeImages": self._describe_images,
            "ec2:DescribeCapacityReservations": self._describe_reservations,
            "ec2:DescribePlacementGroups": self._describe_placement_groups,
            "pricing:GetProducts": self._get_products,
            "ssm:GetParameter": self._get_parameter,
        }

    def _describe_types(self, call):
        found = select(
            _by_ids(self.types, call.params.get("InstanceTypes"), "InvalidInstanceType"),
            call,
            instance_type="InstanceType",
            supported_virtualization_type="SupportedVirtualizationTypes",
            processor_info_supported_architecture="ProcessorInfo.SupportedArchitectures",
        )
        return {"InstanceTypes": found}

    def _describe_offerings(self, call):
        kind = call.params.get("LocationType", "region")
        places = (
            self.offerings if kind == "availability-zone" else sorted({(t, self.region) for t, _ in self.offerings})
        )
        rows = [{"InstanceType": name, "LocationType": kind, "Location": place} for name, place in places]
        return {"InstanceTypeOfferings": select(rows, call, instance_type="InstanceType", location="Location")}

    def _describe_spot_prices(self, call):
        wanted, when = call.params.get("ProductDescriptions", ["Linux/UNIX"]), datetime(2026, 1, 1, tzinfo=UTC)
        rows = [
            {"InstanceType": name, "AvailabilityZone": zone, "SpotPrice": f"{price:.6f}", "Timestamp": when}
            | {"ProductDescription": "Linux/UNIX"}
            for (name, zone), price in self.spot_prices.items()
            if "Linux/UNIX" in wanted
        ]
        return {"SpotPriceHistory": select(rows, call, availability_zone="AvailabilityZone")}

    def _describe_images(self, call):
        owners = {self.account if owner == "self" else owner for owner in call.params.get("Owners", ())}
        today = datetime.now(UTC).isoformat()
        images = [
            image
            for image in _by_ids(self.images, call.params.get("ImageIds"), "InvalidAMIID.NotFound")
            if not owners or owners & {image["OwnerId"], image["ImageOwnerAlias"]}
            if call.params.get("IncludeDeprecated")
            or "ImageIds" in call.params
            or (image["DeprecationTime"] or "9") > today
        ]
        fields = {"image_id": "ImageId", "name": "Name", "state": "State", "architecture": "Architecture"}
        return {"Images": select(images, call, **fields)}

    def _describe_reservations(self, call):
        ids = call.params.get("CapacityReservationIds")
        found = _by_ids(self.reservations, ids, "InvalidCapacityReservationId.NotFound")
        fields = {"state": "State", "owner_id": "OwnerId", "instance_match_criteria": "InstanceMatchCriteria"}
        return {"CapacityReservations": select(found, call, **fields)}

    def _describe_placement_groups(self, call):
        found = _by_ids(self.placement_groups, call.params.get("GroupIds"), "InvalidPlacementGroup.Unknown")
        by_name = {group["GroupName"]: group for group in found}
        found = _by_ids(by_name, call.params.get("GroupNames"), "InvalidPlacementGroup.Unknown")
        return {"PlacementGroups": select(found, call, group_name="GroupName", state="State")}

    def _get_products(self, call):
        terms = {one["Field"]: one["Value"] for one in call.params.get("Filters", ())}
        metal = terms.get("productFamily") == "Compute Instance (bare metal)"
        names = [name for name in self.prices if self.types[name].get("BareMetal", False) == metal]
        if terms.get("regionCode") != self.region:
            names = []
        return {"FormatVersion": "aws_v1", "PriceList": [self._product(name, terms) for name in names]}

    def _product(self, name, attributes):
        dimension = {"unit": "Hrs", "pricePerUnit": {"USD": f"{self.prices[name]:.10f}"}}
        term = {"SKU.TERM": {"priceDimensions": {"SKU.TERM.RATE": dimension}}}
        return json.dumps({"product": {"attributes": attributes | {"instanceType": name}}, "terms": {"OnDemand": term}})

    def _get_parameter(self, call):
        name = call.params["Name"]
        if name not in self.parameters:
            raise AwsError("ParameterNotFound")
        return {"Parameter": {"Name": name, "Type": "String", "Value": self.parameters[name], "Version": 1}}

    def withdraw_parameters(self, pattern):
        for name in [name for name in self.parameters if wildcard(pattern).fullmatch(name)]:
            del self.parameters[name]


def _by_ids(table, ids, code):
    if missing := [one for one in ids or () if one not in table]:
        raise AwsError(code, f"{', '.join(missing)} does not exist")
    return [table[one] for one in ids] if ids else list(table.values())
