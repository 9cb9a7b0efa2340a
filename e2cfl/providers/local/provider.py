import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import Field

from e2cfl.errors import ProviderError
from e2cfl.providers.base import ExternalDelay, Journal, Provider, ProviderSettings
from e2cfl.providers.capabilities import Cannot, Capabilities
from e2cfl.providers.local import addresses, requirements
from e2cfl.providers.values import Check, Host, Label, Offer, Request, Resource
from e2cfl.scenario.document import Where
from e2cfl.scenario.machines import Machine
from e2cfl.scenario.problems import Problem
from e2cfl.scenario.section import Many
from e2cfl.system.files import private_folder


class LocalSettings(ProviderSettings):
    egress: bool = Field(True, description="Whether hosts can reach what this machine can, over IPv4.")
    mounts: Many[str] = Field((), description="Folders that hosts see, read-only, at the same path.")


class LocalProvider(Provider[LocalSettings]):
    settings_model = LocalSettings
    capabilities = Capabilities(
        root=True,
        shaping=True,
        ipv6=True,
        docker=Cannot("local hosts run none", "try that part on hosts that have Docker"),
        fields=(),
    )
    release_order = ("testbed", "disks")

    def problems(self, machines: Sequence[Machine], block: Where) -> Iterator[Problem]:
        for index, folder in enumerate(self.settings.mounts):
            if not self.context.path(folder).exists():
                message = f"{self.context.path(folder)} does not exist"
                yield (block / "mounts" / index).warning(
                    "missing-path", message, "create it before deploying"
                )

    def describe(self, machine: Machine) -> str:
        return "namespace"

    def checks(self) -> list[Check]:
        return requirements.checks(self.settings.egress)

    def quote(self, request: Request) -> list[Offer]:
        obstacles = [f"{check.detail}; {check.fix}" for check in self.checks() if not check.passed]
        obstacles += [
            f"the mount {path} does not exist; create it" for path in self._mounts() if not path.exists()
        ]
        if len(request.machines) > addresses.MAX_HOSTS:
            obstacles.append(f"one bridge holds {addresses.MAX_HOSTS} hosts at most; ask for fewer")
        return [replace(offer, obstacle="\n".join(obstacles)) for offer in super().quote(request)]

    def create(self, request: Request, journal: Journal) -> list[Host]:
        from e2cfl.providers.local.testbed import Testbed

        testbed, disks = (_resource(kind, request.label) for kind in self.release_order)
        # Hosts that an interrupted attempt left may be half built, and new ones take a second.
        for resource in (testbed, disks):
            self.release(resource)
            journal.record(resource)
        folder = private_folder(private_folder(self.context.state_dir) / _tag(request.label))
        names = [machine.name for machine in request.machines]
        wanted = Testbed(names, request.public_key, self.settings.egress, self._mounts())
        logins = wanted.start(_tag(request.label), folder, request.private_key)
        for resource in (testbed, disks):
            journal.record(replace(resource, id=resource.name))
        hosts = []
        for index, (name, login) in enumerate(zip(names, logins, strict=True)):
            # A rehearsal needs the fields that only Grid'5000 would give.
            fields = {"gateway": addresses.HUB_IPV4, "__g5k_ipv6_address__": addresses.ipv6_name(name)}
            hosts.append(Host(name, login, login.address, addresses.ipv6(index), fields))
        return hosts

    def check_external_delays(self, delays: Sequence[ExternalDelay]) -> None:
        from e2cfl.providers.local import wires

        wires.check(delays)

    def set_external_delays(self, label: Label, delays: Sequence[ExternalDelay]) -> None:
        from e2cfl.providers.local import wires

        wires.lay(_tag(label), self.context.state_dir / _tag(label), delays)

    def discover(self) -> list[Resource]:
        from e2cfl.providers.local import processes

        found = [("testbed", tag) for tag in processes.running_tags(self.context.state_dir)]
        found += [("disks", folder.name) for folder in self.context.state_dir.glob("*")]
        tags = [(kind, re.fullmatch(r"([0-9a-f]{12})-(.+)", tag)) for kind, tag in found]
        return [replace(_resource(kind, Label(tag[1], tag[2])), id=tag[1]) for kind, tag in tags if tag]

    def release(self, resource: Resource) -> None:
        from e2cfl.providers.local import processes

        if resource.kind == "testbed":
            processes.stop(_tag(resource.label))
        else:
            remove_disks(self.context.state_dir / _tag(resource.label))

    def _mounts(self) -> list[Path]:
        return [Path(os.path.normpath(self.context.path(folder))) for folder in self.settings.mounts]


def _tag(label: Label) -> str:
    return f"{label.deployment}-{label.owner}"


def _resource(kind: str, label: Label) -> Resource:
    return Resource(kind, label.deployment, label)


def remove_disks(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        # What hosts wrote as other users belongs to the subordinate ids, which only a user namespace has.
        command = [
            "unshare",
            *requirements.user_namespace(),
            "rm",
            "-rf",
            "--one-file-system",
            "--",
            str(folder),
        ]
        removal = subprocess.run(command, capture_output=True, text=True, timeout=600)
        if removal.returncode:
            raise ProviderError(f"cannot remove {folder}: {removal.stderr.strip()}", "remove it by hand")
