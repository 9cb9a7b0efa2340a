"""What e2cfl has in the project, asked of the API, and the tags by which it is known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from e2cfl.errors import ProviderError
from e2cfl.providers.scaleway.api import Api
from e2cfl.providers.scaleway.failures import Refused
from e2cfl.providers.scaleway.kinds import JOB_PLACES, kinds
from e2cfl.providers.scaleway.settings import gateway_zone, region_of
from e2cfl.providers.scaleway.waiting import once_settled
from e2cfl.providers.values import Label, Resource
from e2cfl.system.parallel import in_parallel

_NETWORK_KINDS = ("gateway", "private_network")
MARK = "e2cfl"
_FIELDS = ("deployment", "owner", "name", "expires", "price")


@dataclass(frozen=True)
class Found:
    resource: Resource
    item: Any  # as the SDK describes it


def seen(resource: Resource, item: Any) -> Found:
    created = getattr(item, "creation_date", None) or getattr(item, "created_at", None) or resource.created
    return Found(replace(resource, id=item.id, created=created), item)


class Inventory:
    def __init__(self, api: Api) -> None:
        self.api = api
        self.kinds = kinds(api)

    def discover(self, zones: Sequence[str], in_use: Sequence[str], expect_networks: bool) -> list[Resource]:
        """Search the zones. Only those that are `in_use` must have Instances."""
        places = [(kind, zone) for kind in ("server", "volume", "ip", "security_group") for zone in zones]
        places += [("gateway", zone) for zone in dict.fromkeys(map(gateway_zone, zones))]
        places += [("private_network", region) for region in dict.fromkeys(map(region_of, zones))]
        places += JOB_PLACES.items()

        def search(place: tuple[str, str]) -> list[Found]:
            try:
                return self.search(*place, MARK)
            except Refused as error:
                # Not every zone has every product, and standalone servers need no right to networks.
                if place[0] in JOB_PLACES:
                    # A key that may not list them cannot have made them.
                    is_absent = error.status in (403, 404, 501)
                elif place[0] in _NETWORK_KINDS:
                    is_absent = error.status in (404, 501) or (error.status == 403 and not expect_networks)
                else:
                    is_absent = error.status in (400, 404, 501) and place[1] not in in_use
                if is_absent:
                    return []
                raise

        tagged = [found for listed in in_parallel(search, places) for found in listed]
        ids = {found.resource.id for found in tagged}
        unclaimed = [
            found for found in tagged if found.resource.kind == "server" and _root_id(found.item) not in ids
        ]
        volumes = filter(None, in_parallel(self.root_volume, unclaimed))
        return [as_billed(found) for found in [*tagged, *volumes]]

    def search(self, kind: str, location: str, wanted: str) -> list[Found]:
        """List what has exactly this tag, is e2cfl's, and is in our project; the oldest first."""
        found = [
            seen(resource, item)
            for item in self.kinds[kind].search(location, wanted)
            if wanted in item.tags and self._in_project(item)
            if (resource := read_tags(item.tags, kind, location))
        ]
        return sorted(found, key=lambda each: str(each.resource.created))

    def named(self, resource: Resource) -> list[Found]:
        """Find it by name. There are two if a creation that timed out took effect after its repeat."""
        found = self.search(resource.kind, resource.location, tag("name", resource.name))
        return [each for each in found if each.resource.label.deployment == resource.label.deployment]

    def get(self, resource: Resource) -> Any:
        """The item with this id, or None if it is gone."""
        try:
            item = self.kinds[resource.kind].get(resource.location, str(resource.id))
        except Refused as error:
            if error.status == 404:
                return None
            raise
        if not self._in_project(item):
            source = self.api.credentials.source
            raise ProviderError(
                f"{resource} is not in the project of {source}", "use the profile that it was deployed with"
            )
        return None if getattr(item, "status", None) == "deleted" else item

    def require(self, resource: Resource) -> Any:
        if (item := self.get(resource)) is None:
            raise ProviderError(f"{resource} has disappeared", "deploy again")
        return item

    def locate(self, resource: Resource) -> list[Found]:
        """Find it by name, and by id too: a listing can lag, and tags can be edited."""
        found = self.named(resource)
        unlisted = resource.id and resource.id not in [each.resource.id for each in found]
        item = self.get(resource) if unlisted else None
        return [*found, seen(resource, item)] if item else found

    def root_volume(self, server: Found) -> Found | None:
        """Find a server's volume, which is born without tags: only its server tells whose it is."""
        volume = replace(server.resource, kind="volume", id=_root_id(server.item), price_per_hour=None)
        item = self.get(volume) if volume.id else None
        if item is None:
            return None
        return seen(read_tags(item.tags, "volume", volume.location) or volume, item)

    def stamp(self, found: Found) -> None:
        """Make the item's tags say what its resource does."""
        resource = found.resource
        tags = tags_for(resource, found.item.tags)
        if set(tags) != set(found.item.tags):
            set_tags = self.kinds[resource.kind].set_tags
            once_settled(f"{resource} to take tags", lambda: set_tags(resource.location, found.item.id, tags))

    def _in_project(self, item: Any) -> bool:
        project: str = getattr(item, "project", None) or item.project_id
        return project == self.api.credentials.project


def _root_id(server: Any) -> str | None:
    root = server.volumes.get("0")
    return root.id if root else None


def as_billed(found: Found) -> Resource:
    stopped = found.resource.kind == "server" and found.item.state == "stopped"
    return replace(found.resource, price_per_hour=0.0) if stopped else found.resource


def tag(field: str, value: str) -> str:
    return f"{MARK}-{field}={value}"


def tags_for(resource: Resource, current: Sequence[str] = ()) -> list[str]:
    """Write the resource's tags, and keep those of `current` that are not ours."""
    label = resource.label
    values = {
        "deployment": label.deployment,
        "owner": label.owner,
        "name": resource.name,
        "expires": label.expires and label.expires.astimezone(UTC).isoformat().replace("+00:00", "Z"),
        "price": None if resource.price_per_hour is None else repr(resource.price_per_hour),
    }
    ours = tuple(tag(field, "") for field in _FIELDS)
    kept = [each for each in current if each != MARK and not each.startswith(ours)]
    return [MARK, *(tag(field, value) for field, value in values.items() if value), *kept]


def read_tags(tags: Sequence[str], kind: str, location: str) -> Resource | None:
    """Read a resource from its tags, or return None unless e2cfl wrote them."""
    values = {
        field: each.partition("=")[2] for field in _FIELDS for each in tags if each.startswith(tag(field, ""))
    }
    if MARK not in tags or not all(values.get(field) for field in ("deployment", "owner", "name")):
        return None
    label = Label(values["deployment"], values["owner"], _moment(values.get("expires", "")))
    try:
        price = float(values.get("price", ""))
    except ValueError:
        price = None
    return Resource(kind, values["name"], label, location, price_per_hour=price)


def _moment(text: str) -> datetime | None:
    # A tag that was edited into nonsense must not hide the resource, nor make it look expired.
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
