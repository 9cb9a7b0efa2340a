"""The one SSH configuration that serves Ansible, rsync and `e2cfl ssh`."""

import hashlib
import shlex
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from e2cfl.providers.values import Host, Login
from e2cfl.system import timeouts

JUMP_PREFIX = "jump-"
# Each host takes a few of the descriptors that the jump host allows a login, often 1,024.
_HOSTS_PER_LOGIN = 64
_COMMON = """\
Host *
  BatchMode yes
  StrictHostKeyChecking accept-new
  UpdateHostKeys no
  HashKnownHosts no
  ConnectTimeout 20
  ServerAliveInterval {interval}
  ServerAliveCountMax {count}
  LogLevel ERROR
"""


def address_aliases(hosts: Sequence[Host]) -> dict[str, str]:
    """Map host names to the addresses that ssh also knows them by: those that mean no other machine."""
    uses = Counter(host.login.address for host in hosts)
    return {
        host.name: host.login.address
        for host in hosts
        if uses[host.login.address] == 1 and host.login.address not in ("localhost", "127.0.0.1", "::1")
    }


@dataclass
class SharedLogins:
    """Shares hosts out among a few logins to each jump host."""

    proxy: Path
    """A copy of jump_proxy.py."""
    sockets: Path
    _hosts: Counter[str] = field(default_factory=Counter)

    def proxy_command(self, identity: str, jump: str, options: Sequence[str], own_socket: str = "") -> str:
        # A jump host's alias may stand for another machine once the configuration is written again.
        name = JUMP_PREFIX + hashlib.sha256(identity.encode()).hexdigest()[:12]
        socket = own_socket or self.sockets / f"{name}-{self._hosts[name] // _HOSTS_PER_LOGIN}"
        self._hosts[name] += 1
        # The interpreter behind the virtual environment is still there after e2cfl is installed anew.
        start = [
            Path(sys.executable).resolve(),
            "-I",
            "-S",
            self.proxy,
            self.sockets / f"{name}.lock",
            socket,
        ]
        before, after = (
            [str(word).replace("%", "%%") for word in each] for each in (start, [jump, *options])
        )
        return shlex.join([*before, "[%h]:%p", *after])


def render_config(
    hosts: Sequence[Host], file: Path, known_hosts: Path, lasting_hosts: Path, logins: SharedLogins
) -> str:
    jumps: dict[Login, str] = {}
    blocks = []

    def add(names: list[str], login: Login) -> None:
        settings = _users_own_settings(login.address) if login.lasting else {}
        settings.setdefault("hostname", [login.address])
        if login.user:
            settings["user"] = [_quoted(login.user)]
        if login.port:
            settings["port"] = [str(login.port)]
        if login.keys:
            settings |= {"identityfile": [_quoted(key) for key in login.keys], "identitiesonly": ["yes"]}
        users_jumps = settings.pop("proxyjump", None)
        if login.jump:
            if login.jump not in jumps:
                jumps[login.jump] = f"jump-{len(jumps) + 1}"
                add([jumps[login.jump]], login.jump)
            proxy = logins.proxy_command(repr(login.jump), jumps[login.jump], ["-F", str(file)])
            settings["proxycommand"] = [proxy]
        elif login.proxy_command:
            settings["proxycommand"] = [shlex.join(word.replace("%", "%%") for word in login.proxy_command)]
        elif users_jumps:
            *earlier, last = users_jumps
            hops, jump = ["-J", ",".join(earlier)] if earlier else [], f"ssh://{last}"
            # The user's own shared login may be one that asked for a password.
            own_socket = dict(_resolved(jump)).get("controlpath", "")
            settings["proxycommand"] = [logins.proxy_command(",".join(users_jumps), jump, hops, own_socket)]
        if login.lasting:
            settings["userknownhostsfile"] = [f"{_quoted(lasting_hosts)} ~/.ssh/known_hosts"]
        else:
            # Providers hand the same address to one machine after another.
            settings |= {"userknownhostsfile": [_quoted(known_hosts)], "hostkeyalias": [names[0]]}
        lines = [f"  {key} {value}\n" for key, values in settings.items() for value in values]
        blocks.append(f"Host {' '.join(names)}\n{''.join(lines)}")

    aliases = address_aliases(hosts)
    for host in hosts:
        add([host.name, *filter(None, [aliases.get(host.name)])], host.login)
    return "\n".join(
        [*blocks, _COMMON.format(interval=timeouts.keepalive_seconds(), count=timeouts.KEEPALIVES)]
    )


def _quoted(value: str | Path) -> str:
    return '"' + str(value).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _users_own_settings(address: str) -> dict[str, list[str]]:
    """Read how ~/.ssh/config reaches this address. Including it would bring its forwardings too."""
    settings: dict[str, list[str]] = {}
    for key, value in _resolved(address):
        if key in ("identityfile", "certificatefile", "identityagent", "user"):
            settings.setdefault(key, []).append(f'"{value}"')
        elif key in ("hostname", "port", "proxycommand", "hostkeyalias"):
            settings[key] = [value]
        elif key == "proxyjump":
            settings[key] = value.split(",")
    return settings


def _resolved(address: str) -> list[tuple[str, str]]:
    text = subprocess.run(["ssh", "-G", "--", address], capture_output=True, text=True, timeout=30).stdout
    return [line.partition(" ")[::2] for line in text.splitlines()]
