"""The methods that a provider may override. Each default suits one that lacks the feature."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, ClassVar

from e2cfl.errors import ProviderError
from e2cfl.providers.values import Check, Host, Label, Offer, Request
from e2cfl.scenario.document import Where
from e2cfl.scenario.machines import Machine
from e2cfl.scenario.problems import Problem

if TYPE_CHECKING:
    from e2cfl.providers.base import ExternalDelay, Journal, Shell


class OptionalMethods:
    bills: ClassVar[bool] = False
    """The provider's machines cost money: they are created last, and rolled back on failure."""
    deadline_hint: ClassVar[str] = ""
    """What the user can do to make `enforces_deadline` true."""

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
        """
        return None

    def enforces_deadline(self) -> bool:
        """Tell whether machines that bill stop at the deadline even if the controller is off."""
        return False

    def extend(self, label: Label, journal: Journal, until: datetime) -> datetime | None:
        """Ask to keep the machines until then. Returns the deadline that holds afterwards."""
        return None

    def power_off(self, label: Label, journal: Journal) -> bool:
        """Stop paying for the machines but keep their disks. False if the provider cannot."""
        return False
