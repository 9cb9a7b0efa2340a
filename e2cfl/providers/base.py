"""The interface that a provider implements. Register it under the entry point `e2cfl.providers`.

Importing a provider must be quick and must not touch the network: `validate` does it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from pydantic import Field

from e2cfl.errors import ProviderError
from e2cfl.progress import Progress
from e2cfl.providers.capabilities import Capabilities
from e2cfl.providers.values import Check, Host, Label, Offer, Request, Resource
from e2cfl.scenario.document import Where
from e2cfl.scenario.machines import Machine
from e2cfl.scenario.problems import Problem
from e2cfl.scenario.section import Section, WalltimeOrUnlimited


class ProviderSettings(Section):
    """A block under `environment`. Keys that it shares with `environment` default to the values there."""

    job_name: str = Field("e2cfl", description="Overrides the one under `environment`.")
    walltime: WalltimeOrUnlimited = Field(None, description="Overrides the one under `environment`.")

    @property
    def is_unlimited(self) -> bool:
        """Tell whether the scenario says `walltime: unlimited`."""
        return self.walltime is None and "walltime" in self.model_fields_set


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


Settings = TypeVar("Settings", bound=ProviderSettings)


class Provider(ABC, Generic[Settings]):
    """Three methods are required.

    Methods raise `ProviderError` for all that is not a bug, and every wait has a deadline.
    """

    settings_model: ClassVar[type[ProviderSettings]] = ProviderSettings
    service_model: ClassVar[type[Section]] = Section
    """The keys that a service may add for this provider. They arrive in `Machine.options`."""
    release_order: ClassVar[tuple[str, ...]] = ()
    """Kinds of resource, each released before the next."""
    bills: ClassVar[bool] = False
    """The provider's machines cost money: they are created last, and rolled back on failure."""
    deadline_hint: ClassVar[str] = ""
    """What the user can do to make `enforces_deadline` true."""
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

    # The rest are optional. Each default suits a provider that lacks the feature.

    def problems(self, machines: Sequence[Machine], block: Where) -> Iterable[Problem]:
        """Find mistakes that the models cannot see, given every provider's machines. Use no network."""
        return ()

    def describe(self, machine: Machine) -> str:
        """The machine's type in a word or two, with no network."""
        return ""

    def adjustable_settings(self, ready: bool) -> Collection[str]:
        """Name the settings that `admit`, or `create` if not `ready`, can change with no new machines."""
        return ()

    def is_set_up(self) -> bool:
        """Tell whether the user has configured it. If not, `gc` skips it and `doctor` only says so."""
        return True

    def account(self) -> str:
        """Say whose resources `discover` sees, in words that hold no secret. A deployment is tied to it."""
        return ""

    def checks(self) -> list[Check]:
        """Check for `doctor` that the credentials and programs that it needs are there."""
        return []

    def quote(self, request: Request) -> list[Offer]:
        """Check the credentials, and return price, stock and quota. Create nothing."""
        return self.estimate(request)

    def estimate(self, request: Request) -> list[Offer]:
        """Return what is known of the offers with no credentials and no network."""
        by_type: dict[str, list[str]] = {}
        for machine in request.machines:
            by_type.setdefault(self.describe(machine), []).append(machine.name)
        price = None if self.bills else 0.0
        return [Offer(tuple(names), kind, price_per_hour=price) for kind, names in by_type.items()]

    def configure(self, host: Host, shell: Shell) -> Host:
        """Finish a new host once its SSH answers. Called for many hosts at once."""
        return host

    def admit(self, request: Request, journal: Journal, hosts: Sequence[Host]) -> None:
        """Open the firewall to these hosts, which are the whole deployment's. Repeating it is harmless."""

    def check_external_delays(self, delays: Sequence[ExternalDelay]) -> None:
        """Raise unless `set_external_delays` can delay all this, which the hosts' own kernels cannot."""
        raise ProviderError(
            f"{delays[0].source} cannot delay its traffic: its kernel lacks netem",
            "install the module sch_netem there, or take `delay` out of its link rules",
        )

    def set_external_delays(self, label: Label, delays: Sequence[ExternalDelay]) -> None:
        """Apply these delays in place of the earlier ones."""
        return None

    def deadline(self, label: Label, journal: Journal) -> datetime | None:
        """Return when the machines must be given back. `status` and the watchdog ask again later."""
        return None

    def why_ended(self, label: Label, journal: Journal, patience: float) -> str | None:
        """Say why the machines have been taken back, or None if they have not. See `ends_early`.

        If they seem lost and the provider has yet to say so, wait up to `patience` seconds for its word.
        If they were only halted, wait for them to go on, and raise `HostsPaused`.
        """
        return None

    def enforces_deadline(self) -> bool:
        """Tell whether machines that bill stop at the deadline even if the controller is off.

        Use no network. The answer may change once `quote` or `create` has seen what the account allows.
        """
        return False

    def stopped(self, journal: Journal) -> dict[Resource, datetime]:
        """Return those of the journal's machines that are off or gone, each with the time since when."""
        return {}

    def shell_beside_hosts(self) -> Callable[[str], list[str]] | None:
        """If the hosts' `folder`s outlive them, return what makes a command of a script that reads those."""
        return None

    def extend(self, label: Label, journal: Journal, until: datetime) -> datetime | None:
        """Ask to keep the machines until then. Returns the deadline that holds afterwards."""
        return None

    def power_off(self, label: Label, journal: Journal) -> bool:
        """Stop paying for the machines but keep their disks. False if the provider cannot."""
        return False
