"""What a provider's hosts can do. The checks ask this, and never which provider it is."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

from e2cfl.scenario.machines import Machine


@dataclass(frozen=True)
class Cannot:
    """Why not, and what the user can do instead. Both are shown."""

    reason: str
    hint: str


Ability = Literal[True] | Cannot | None
"""None if only trying can tell. Nothing is then refused in advance."""


@dataclass(frozen=True)
class Opening:
    """A rule of the provider's firewall, as far as TCP goes."""

    covers: Callable[[Machine], bool]
    ports: Collection[int] | None
    """None for all."""
    sources: Collection[str] = ()
    """The address ranges that it admits, besides the deployment's own hosts."""

    def opens(self, machine: Machine, port: int) -> bool:
        return self.covers(machine) and (self.ports is None or port in self.ports)


@dataclass(frozen=True)
class Capabilities:
    root: Ability = None
    """Tasks can run as root."""
    shaping: Ability = None
    """Link rules can be put on its hosts."""
    docker: Ability = None
    """A Docker engine can run on them."""
    extension: Ability = None
    """`extend` moves the deadline."""
    ipv6: Ability = None
    """Each host gets an IPv6 address."""
    inbound_ipv4: Ability = None
    inbound_ipv6: Ability = None
    """Hosts outside its network can connect to its own."""
    own_network: bool = False
    """Its hosts are sure to be outside every other provider's network."""
    openings: tuple[Opening, ...] = ()
    closed_port_hint: str = ""
    """Set if ports need an opening: how to add one for `{service}` and `{port}`."""
    shared_file_system: bool = False
    """Its hosts see the same home, and the same `E2CFL_HOST_CACHE` if they have a `folder`."""
    ends_early: bool = False
    """It may take hosts back at any time. `why_ended` is then polled, and its deadline fails a run."""
    overlapping_hosts: bool = False
    """The user can make two hosts of one machine."""
    power_sensors: bool = False
    """Kwollect has readings of its hosts."""
    fields: Collection[str] | None = None
    """All that it adds to `_self`; None if that is not known."""
