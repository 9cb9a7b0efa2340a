"""The interface that a provider implements. Register it under the entry point `e2cfl.providers`.

Importing a provider must be quick and must not touch the network: `validate` does it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from pydantic import Field

from e2cfl.progress import Progress
from e2cfl.providers.capabilities import Cannot, Capabilities
from e2cfl.providers.optional import OptionalMethods
from e2cfl.providers.values import Host, Request, Resource
from e2cfl.scenario.machines import Machine
from e2cfl.scenario.section import Section, Walltime


class ProviderSettings(Section):
    """A block under `environment`. Keys that it shares with `environment` default to the values there."""

    job_name: str = Field("e2cfl", description="Overrides the one under `environment`.")
    walltime: Walltime | None = Field(None, description="Overrides the one under `environment`.")


class Journal(Protocol):
    """This provider's part of the deployment's record. Any thread may use it."""

    def record(self, resource: Resource) -> None:
        """Call it before the request that creates the resource, and again once its id is known."""

    def forget(self, resource: Resource) -> None:
        """Forget a resource that is gone, or was certainly never made."""

    def resources(self) -> list[Resource]: ...


Shell = Callable[[str, float], str]
"""Runs a script on a host within so many seconds and returns its output, or raises `E2cflError`."""


@dataclass(frozen=True)
class Context:
    scenario_dir: Path
    """The folder where relative paths in the settings start."""
    state_dir: Path
    """A private folder that this provider shares among all deployments. It may not exist yet."""
    progress: Progress

    def path(self, written: str) -> Path:
        return self.scenario_dir / Path(written).expanduser()


@dataclass(frozen=True)
class ExternalDelay:
    """Traffic from one host to some addresses, which must be delayed outside the host."""

    source: str
    addresses: tuple[str, ...]
    delay_ms: float
    jitter_ms: float


Detour = ExternalDelay
_FORMER_NAMES = {"check_external_delays": "check_detours", "set_external_delays": "set_detours"}
Settings = TypeVar("Settings", bound=ProviderSettings)


class Provider(OptionalMethods, ABC, Generic[Settings]):
    """Three methods are required; optional.py has the others.

    Methods raise `ProviderError` for all that is not a bug, and every wait has a deadline.
    """

    settings_model: ClassVar[type[ProviderSettings]] = ProviderSettings
    service_model: ClassVar[type[Section]] = Section
    """The keys that a service may add for this provider. They arrive in `Machine.options`."""
    release_order: ClassVar[tuple[str, ...]] = ()
    """Kinds of resource, each released before the next."""
    queues: ClassVar[bool] = False
    """The provider's machines are queued for: they are created first, and kept on failure."""
    boot_seconds: ClassVar[float] = 30
    """How long SSH may take to answer once `create` has returned."""

    def __init__(self, settings: Settings, context: Context) -> None:
        self.settings = settings
        self.context = context

    @cached_property
    def capabilities(self) -> Capabilities:
        """What its hosts can do, known with no network. A class attribute will do."""
        return Capabilities()

    @abstractmethod
    def create(self, request: Request, journal: Journal) -> list[Host]:
        """Return a host for each machine, in order. After an interruption it is called again."""

    @abstractmethod
    def discover(self) -> list[Resource]:
        """Ask the provider itself for all that e2cfl has made and not released, whoever owns it."""

    @abstractmethod
    def release(self, resource: Resource) -> None:
        """Return once the resource is gone. Succeed if it already was, or never existed."""

    def options(self, machine: Machine) -> Any:
        """The machine's service keys, as a `service_model`."""
        known = self.service_model.model_fields
        return self.service_model.model_validate({k: v for k, v in machine.options.items() if k in known})

    # The rest keeps providers working that were written for earlier releases.

    check_detours = OptionalMethods.check_external_delays
    set_detours = OptionalMethods.set_external_delays

    def __init_subclass__(cls) -> None:
        """Let a subclass override a renamed method under either name."""
        super().__init_subclass__()
        for names in _FORMER_NAMES.items():
            for written, other in (names, names[::-1]):
                if written in vars(cls) and other not in vars(cls):
                    setattr(cls, other, vars(cls)[written])

    def gives_ipv6(self, machine: Machine) -> bool | None:
        """The former way to declare `capabilities.ipv6`."""
        ability = capabilities_of(self).ipv6
        return False if isinstance(ability, Cannot) else ability


def capabilities_of(provider: Provider[Any], machine: Machine | None = None) -> Capabilities:
    """Read what a provider declares. One from before that may have given the name another meaning."""
    declared = provider.capabilities if isinstance(provider.capabilities, Capabilities) else Capabilities()
    if machine is None or declared.ipv6 is not None or (has_ipv6 := provider.gives_ipv6(machine)) is None:
        return declared
    return replace(
        declared, ipv6=has_ipv6 or Cannot("it is off", f"set `ipv6: true` under `{machine.provider}`")
    )
