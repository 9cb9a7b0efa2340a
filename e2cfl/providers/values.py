"""What passes between e2cfl and a provider."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from e2cfl.scenario.machines import Machine


@dataclass(frozen=True)
class Label:
    """What every resource carries, so that it can be found with no local state."""

    deployment: str
    """Twelve hexadecimal digits, unique to one deployment."""
    owner: str
    """`user@machine`, of letters, digits and `_.@-`."""
    expires: datetime | None = None


@dataclass(frozen=True)
class Request:
    label: Label
    machines: tuple[Machine, ...]
    """This provider's machines."""
    job_name: str
    walltime: timedelta | None
    """The walltime, if the scenario states one."""
    public_key: str
    private_key: Path
    """The deployment's own key pair. Neither exists yet during `quote`."""


@dataclass(frozen=True)
class Resource:
    """Something that must be given back. Its kind, name and location identify it before it has an id."""

    kind: str
    name: str
    label: Label
    location: str = ""
    id: str | None = None
    """The id, or None until the provider has answered: the resource may or may not exist."""
    created: datetime | None = None
    price_per_hour: float | None = 0.0
    """The price in euros; None if unknown."""
    price_per_started_hour: float = 0.0
    """The part of that price which is due in full for each started hour. The rest is pro rata."""
    billed_since: datetime | None = field(default=None, compare=False)
    """When its billing last began, if that was after its creation."""
    billed_until: datetime | None = field(default=None, compare=False)
    """When its billing ended, if that was not e2cfl's doing. e2cfl sets it."""

    @property
    def key(self) -> tuple[str, str, str]:
        return (self.kind, self.location, self.name)

    def __str__(self) -> str:
        return f"{self.kind} {self.name}" + (f" in {self.location}" if self.location else "")


@dataclass(frozen=True)
class Login:
    """How the controller reaches a machine over SSH."""

    address: str
    user: str | None = "root"
    port: int | None = None
    keys: tuple[Path, ...] = ()
    """The private keys. With none, ssh uses the agent and the user's own keys."""
    jump: "Login | None" = None
    proxy_command: tuple[str, ...] = ()
    """A program that connects its standard streams to the machine, in place of `jump`."""
    host_key: str | None = None
    """The machine's public key, if the provider knows it."""
    lasting: bool = False
    """The machine outlives the deployment: its key is remembered, and ~/.ssh/config fills what is unset."""
    shared_login: tuple[str, ...] = ()
    """The `ssh` command whose shared connection `proxy_command` uses. It may ask for a second factor."""


@dataclass(frozen=True)
class Host:
    name: str
    login: Login
    ipv4: str | None = None
    ipv6: str | None = None
    """The addresses at which the deployment's other hosts reach it."""
    fields: dict[str, str] = field(default_factory=dict)
    """More fields for `_self`."""
    egress: tuple[str, ...] = ()
    """Other addresses that its connections may come from, such as a gateway's."""
    is_shared: bool = False
    """Other users run programs on its machine, so its ports may be taken and its address proves nothing."""
    has_gpu: bool = False
    """A GPU was asked for, so training on its CPU would be a mistake."""
    folder: str | None = None
    """A private folder for e2cfl's files, in place of /var/tmp and the home. The provider removes it."""


@dataclass(frozen=True)
class Offer:
    """Machines of one type in one place."""

    machines: tuple[str, ...]
    type: str
    location: str = ""
    price_per_hour: float | None = 0.0
    """The price in euros of them all, with their disks and addresses; None if unknown."""
    stock: str = ""
    quota: str = ""
    obstacle: str = ""
    """Why creating them is sure to fail, and what to do; empty if it may work."""
    price_per_started_hour: float = 0.0
    """The part of the price that is due in full for each started hour. The rest is pro rata."""
    notes: tuple[str, ...] = ()
    """What the user should know before agreeing, such as a check that could not be made."""


@dataclass(frozen=True)
class Check:
    """A line of `e2cfl doctor`."""

    name: str
    passed: bool
    detail: str = ""
    fix: str = ""
