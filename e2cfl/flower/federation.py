"""A `flower` entry on its hosts: who serves, at which address, and where each host keeps its files."""

import getpass
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from e2cfl.flower.entry import hides_gpus
from e2cfl.scenario.flower import FlowerSection
from e2cfl.scenario.problems import InvalidScenario
from e2cfl.scenario.workflow import Entry
from e2cfl.workflow.groupings import ResolvedEntry
from e2cfl.workflow.members import Member


@dataclass(frozen=True)
class Site:
    """The deployment, as far as federations need it."""

    deployment: str
    private_folder: Path
    """On the controller, outside the results."""
    addresses: tuple[str, ...] = ()
    """All that its hosts' connections may come from."""
    has_other_users: bool = False
    """Some host is shared, so a firewall that admitted its address would admit strangers."""
    local_hosts: frozenset[str] = frozenset()
    """They stand in for other machines, whose GPUs they may lack."""


@dataclass(frozen=True)
class Federation:
    entry: Entry
    settings: FlowerSection
    server: Member
    clients: Sequence[Member]
    site: Site
    subfolder: str
    """Of the results, when a workflow has several federations."""
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """A trial's settings, which win over the entry's `run_config`."""
    seed: int | None = None
    checkpoint: Path | None = None
    """The file to resume from."""
    trial: str | None = None
    follower: str = ""
    """Names this launch on the server, so that an earlier run's checkpoint is not taken for its own."""
    devices: Mapping[str, Any] = field(default_factory=dict)
    """As `describe_devices` gives them, by the name of each member."""
    node_configs: str | None = None
    """A digest of the clients' own settings, if they have any."""

    @property
    def members(self) -> list[Member]:
        return list({member.name: member for member in [self.server, *self.clients]}.values())

    @property
    def address(self) -> str:
        server = self.server.host
        if server.ipv6 and all(client.host.ipv6 for client in self.clients):
            return server.ipv6
        return server.ipv4 or server.login.address

    @property
    def finds_port(self) -> bool:
        """A user's own machine keeps the usual port, which a firewall before it may have to know."""
        host = self.server.host
        return host.is_shared and not host.login.lasting and "port" not in self.settings.model_fields_set

    @property
    def clients_that_need_gpus(self) -> list[str]:
        if hides_gpus(self.entry):
            return []
        is_said = self.settings.clients_per_gpu and not self.settings.clients_per_host
        real = [each for each in self.clients if each.host.name not in self.site.local_hosts]
        return [each.name for each in real if is_said or each.host.has_gpu]

    @property
    def needs_firewall(self) -> bool:
        return self.settings.firewall and not self.site.has_other_users

    @property
    def archive(self) -> Path:
        return self.site.private_folder / f"bundle-{self.entry.number}.tar"

    @property
    def certificate(self) -> Path:
        return self.site.private_folder / f"server-{self.entry.number}.pem"

    @property
    def devices_file(self) -> Path | None:
        """The file of the devices' settings, if any client has a `device`. Traces make it long."""
        is_needed = any(self.devices.get("kinds", {}).values())
        return self.site.private_folder / f"devices-{self.entry.number}.json" if is_needed else None

    def installation_file(self, member: str) -> Path:
        return self.site.private_folder / f"installation-{self.entry.number}-{member}.json"

    def node_configs_file(self, member: str) -> Path:
        return self.site.private_folder / f"node-configs-{self.entry.number}-{member}.json"

    def home(self, member: Member) -> str:
        # Not in the home folder, which Grid'5000's nodes share.
        usual = member.host.folder or f"/var/tmp/e2cfl-{member.host.login.user or getpass.getuser()}"
        root = self.settings.folder or usual
        return f"{root.rstrip('/')}/{self.site.deployment}-{self.entry.number}-{member.name}"


_PLACEHOLDER = Site("placeholder", Path("flower"))


def federations_of(entries: Sequence[ResolvedEntry], site: Site = _PLACEHOLDER) -> list[Federation]:
    chosen = [
        (resolved, resolved.entry.section.flower) for resolved in entries if resolved.entry.section.flower
    ]
    federations = []
    for resolved, settings in chosen:
        if len(resolved.members) != 1:
            message = f"a federation has one server, and this selects {len(resolved.members)} hosts"
            hint = f"name one, such as {resolved.members[0].name}"
            raise InvalidScenario([(resolved.entry.where / "hosts").error("one-server", message, hint)])
        subfolder = f"entry-{resolved.entry.number}" if len(chosen) > 1 else ""
        federations.append(
            Federation(resolved.entry, settings, resolved.members[0], resolved.others, site, subfolder)
        )
    return federations
