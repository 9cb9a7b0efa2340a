"""Deployments as the providers themselves list them, for when the local state is lost."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from e2cfl.deployment.journal import Journal, all_records
from e2cfl.deployment.state import State, current_owner
from e2cfl.deployment.teardown import release_matching
from e2cfl.errors import E2cflError
from e2cfl.providers.base import Provider
from e2cfl.providers.values import Resource

Providers = Mapping[str, Provider[Any]]


@dataclass(frozen=True)
class FoundDeployment:
    deployment: str
    owner: str
    resources: list[tuple[str, Resource]] = field(default_factory=list)  # each with its provider's name

    @property
    def expires(self) -> datetime | None:
        """The latest expiry, since an extension may have reached only some of the tags."""
        return max(filter(None, (resource.label.expires for _, resource in self.resources)), default=None)

    @property
    def is_own_and_expired(self) -> bool:
        return self.owner == current_owner() and self.expires is not None and self.expires < datetime.now(UTC)


def find_deployments(providers: Providers) -> tuple[list[FoundDeployment], list[str]]:
    """Return what was found, and which providers could not be asked."""
    deployments: dict[tuple[str, str], FoundDeployment] = {}
    failures = []
    for name, provider in providers.items():
        try:
            for resource in provider.discover():
                key = resource.label.deployment, resource.label.owner
                deployments.setdefault(key, FoundDeployment(*key)).resources.append((name, resource))
        except E2cflError as error:
            failures.append(f"{name}: {error.message}")
    return list(deployments.values()), failures


def remove(found: FoundDeployment, providers: Providers, destroy: Callable[[Journal], None]) -> None:
    """`destroy` is for a deployment whose journal is on this machine."""

    def belongs(resource: Resource) -> bool:
        return (resource.label.deployment, resource.label.owner) == (found.deployment, found.owner)

    for record in all_records():
        if record.label.deployment == found.deployment:
            state = State(record.scenario_dir, record.rehearsal)
            with state.locked():
                if journal := Journal.open(state):
                    destroy(journal)
    failures = [
        f"{name}: {failure}"
        for name in dict.fromkeys(name for name, _ in found.resources)
        for failure in release_matching(providers[name], belongs)
    ]
    if failures:
        message = "\n  ".join([f"some resources of {found.deployment} may be left:", *failures])
        raise E2cflError(message, f"run `e2cfl gc {found.deployment}` again")
