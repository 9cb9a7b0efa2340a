"""One running machine: a testbed of the local provider, with a single host."""

import shlex
import uuid
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from e2cfl.progress import Progress
from e2cfl.providers.base import Context
from e2cfl.providers.local import LocalProvider
from e2cfl.providers.local.host import link_name
from e2cfl.providers.testing import MemoryJournal
from e2cfl.providers.values import Label, Request
from e2cfl.scenario.machines import Machine
from tests.fakes.real_machines.commands import run

_OFFLINE = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
_BECOME_ROOT = "/usr/local/lib/become-root"


@dataclass(frozen=True)
class Image:
    """What a machine has besides this machine's own system."""

    mounts: tuple = ()
    environment: dict = field(default_factory=dict)
    """Of root's SSH sessions."""
    setup: str = ""
    """A script that runs as root before the machine is plugged in."""


class Computer:
    def __init__(self, folder, image):
        settings = LocalProvider.settings_model(egress=False, mounts=[str(path) for path in image.mounts])
        self._provider = LocalProvider(settings, Context(folder, folder, Progress()))
        self._image = image
        self._journal = MemoryJournal()

    def boot(self, name):
        """It accepts no key, and has no address and no name server."""
        label = Label(uuid.uuid4().hex[:12], "fake")
        machine = Machine("fake", name.partition(".")[0], 1, 1, 1, "local")
        (host,) = self._provider.create(Request(label, (machine,), "fake", None, "", Path()), self._journal)
        (self._hub,) = [word for word in host.login.proxy_command if word.startswith("--target=")]
        (self._init,) = psutil.Process(int(self._hub.removeprefix("--target="))).children()
        variables = "".join(f"{key}={value}\n" for key, value in (_OFFLINE | self._image.environment).items())
        self.run(f"""
            ip address flush dev eth0 scope global
            : >/etc/resolv.conf
            printf %s {shlex.quote(variables)} >/root/.ssh/environment
            {self._image.setup}
        """)

    def run(self, script):
        """As root, whatever the network and sshd allow."""
        return run("nsenter", f"--target={self._init.pid}", "--all", "--root", "--wd", "sh", "-ec", script)

    def install(self, path, script):
        self.run(
            f"rm -f {path}; printf '#!/bin/sh -e\\n%s\\n' {shlex.quote(script)} >{path}; chmod 755 {path}"
        )

    def let_in(self, user, keys):
        self.run(f"""
            id {user} || useradd --create-home --password '*' {user}
            mkdir -p ~{user}/.ssh
            printf '%s\\n' {shlex.join(keys)} >~{user}/.ssh/authorized_keys
            chown -R {user} ~{user}
        """)

    def allow_sudo_g5k(self, user):
        self.run(f'install -m 4750 -g "$(id -g {user})" "$(command -v setpriv)" {_BECOME_ROOT}')
        self.install(
            "/usr/local/bin/sudo-g5k", f'exec {_BECOME_ROOT} --reuid 0 --regid 0 --clear-groups "$@"'
        )

    def plug_into(self, namespace, link):
        """Takes the far end of eth0 off the hub's bridge."""
        run(
            "nsenter", self._hub, "--net", "ip", "link", "set", link_name(0), "netns", namespace, "name", link
        )

    def destroy(self):
        held = {resource.kind: resource for resource in self._journal.resources()}
        for kind in self._provider.release_order:
            if kind in held:
                self._provider.release(held[kind])
