"""One way to list, read, tag and delete each kind of resource, over APIs that all differ a little."""

from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from e2cfl.providers.scaleway.api import Api, every

JOB_REGION = "fr-par"
"""A job reaches every zone, so one region serves all, and `gc` has one place to look."""
JOB_PLACES = {"job": JOB_REGION, "secret": JOB_REGION, "policy": "", "application": ""}


@dataclass(frozen=True)
class Kind:
    """The SDK's `list_NAMEs`, `get_NAME`, `update_NAME` and `delete_NAME` for one kind."""

    product: Any
    name: str
    place: str = "zone"
    list_options: dict[str, Any] = field(default_factory=dict)
    delete_options: dict[str, Any] = field(default_factory=dict)

    def search(self, location: str, tag: str) -> list[Any]:
        """List by tag. The API's filters are loose: more may come back."""
        filters = {self.place: location, "tags": [tag], **self.list_options}
        return every(getattr(self.product, f"list_{self.name}s"), f"{self.name}s", **filters)

    def get(self, location: str, id: str) -> Any:
        answer = self._call("get", location, id)
        # The Instance API wraps its items.
        return answer if hasattr(answer, "id") else getattr(answer, self.name)

    def set_tags(self, location: str, id: str, tags: list[str]) -> None:
        # The SDK has no public way to update a server.
        self._call("_update" if self.name == "server" else "update", location, id, tags=tags)

    def delete(self, location: str, id: str) -> None:
        self._call("delete", location, id, **self.delete_options)

    def _call(self, verb: str, location: str, id: str, **options: Any) -> Any:
        key = "ip" if self.name == "ip" else f"{self.name}_id"
        return getattr(self.product, f"{verb}_{self.name}")(**{self.place: location, key: id}, **options)


def described_name(project: str, deployment: str) -> str:
    """IAM's objects belong to the whole organization, so their names say which project they serve."""
    return f"e2cfl-{project}-{deployment}"


@dataclass(frozen=True)
class DescribedKind:
    """A part of the deadline job. Not all of these have tags that allow ours, so descriptions hold them."""

    api: Api
    product: Any
    name: str
    plural: str
    list_options: dict[str, Any] = field(default_factory=dict)

    def search(self, location: str, tag: str) -> list[Any]:
        place = {"region": location} if location else {"organization_id": self.api.organization}
        listed = every(
            getattr(self.product, f"list_{self.plural}"), self.plural, **place, **self.list_options
        )
        return [self.with_tags(item) for item in listed]

    def get(self, location: str, id: str) -> Any:
        return self.with_tags(self._call("get", location, id))

    def set_tags(self, location: str, id: str, tags: list[str]) -> None:
        self._call("update", location, id, description=" ".join(tags))

    def delete(self, location: str, id: str) -> None:
        self._call("delete", location, id)

    def with_tags(self, item: Any) -> Any:
        project = self.api.credentials.project
        return SimpleNamespace(
            id=item.id,
            tags=(item.description or "").split(),
            project=project if item.name.startswith(described_name(project, "")) else "another",
            created_at=item.created_at,
            # Secret Manager keeps a deleted secret for a week.
            status="deleted" if getattr(item, "deletion_requested_at", None) else None,
        )

    def _call(self, verb: str, location: str, id: str, **options: Any) -> Any:
        place = {"region": location} if location else {}
        return getattr(self.product, f"{verb}_{self.name}")(**{f"{self.name}_id": id}, **place, **options)


def kinds(api: Api) -> dict[str, Any]:
    known = [
        *(Kind(api.instance, name) for name in ("server", "ip", "security_group")),
        # The Instance API answers 404 for a block volume, which would pass for a deletion.
        Kind(api.block, "volume", list_options={"include_deleted": False}),
        Kind(api.gateway, "gateway", delete_options={"delete_ip": True}),
        Kind(api.vpc, "private_network", place="region"),
    ]
    return {kind.name: kind for kind in known} | {
        "job": DescribedKind(api, api.jobs, "job_definition", "job_definitions"),
        "secret": DescribedKind(api, api.secret, "secret", "secrets", {"scheduled_for_deletion": False}),
        "policy": DescribedKind(api, api.iam, "policy", "policies"),
        "application": DescribedKind(api, api.iam, "application", "applications"),
    }
