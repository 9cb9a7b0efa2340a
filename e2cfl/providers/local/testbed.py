"""Starting a testbed: its hub, its hosts and its uplink."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from e2cfl.providers.local import addresses, inherit, processes
from e2cfl.providers.values import Login
from e2cfl.runtime.common.installing.host_survey import CACHE_VARIABLE
from e2cfl.system.cache import cache_folder
from e2cfl.system.files import write_atomically
from e2cfl.system.keys import ensure_key_pair


@dataclass(frozen=True)
class Testbed:
    names: Sequence[str]
    public_key: str
    egress: bool
    mounts: Sequence[Path]
    """The machine's folders that hosts see, read-only."""
    writable: Mapping[str, Path] = field(default_factory=dict)
    """The machine's folders that hosts share, by their path on the hosts."""
    scripts: Mapping[str, str] = field(default_factory=dict)
    """What a host runs in place of sshd, by its name. The script gets sshd's command as its arguments."""

    def start(self, tag: str, folder: Path, private_key: Path) -> list[Login]:
        host_keys = [ensure_key_pair(folder / f"host-key-{index}") for index in range(len(self.names))]
        inherited, cache = inherit.from_machine([*self.names]), str(cache_folder())
        specification = {
            "marker": processes.marker(tag),
            "names": self.names,
            "authorized_key": self.public_key,
            "egress": self.egress,
            "rootless": os.geteuid() != 0,
            "environment": inherited.environment | {CACHE_VARIABLE: cache},
            "cache": cache,
            "writable": {target: str(source) for target, source in self.writable.items()},
            "scripts": self.scripts,
            "home_files": inherited.home_files,
            "loopback_ports": inherited.loopback_ports if self.egress else [],
            "mounts": sorted({str(path) for path in [*self.mounts, *inherited.paths]}),
        }
        write_atomically(folder / "testbed.json", json.dumps(specification))
        hub = processes.start_hub(tag, folder)
        if self.egress:
            processes.start_uplink(tag, folder, hub, bool(inherited.loopback_ports))
        logins = []
        for index, host_key in enumerate(host_keys):
            proxy = processes.proxy_command(tag, hub, address := addresses.ipv4(index))
            logins.append(Login(address, keys=(private_key,), proxy_command=proxy, host_key=host_key))
        return logins
