"""Local hosts, a server and its clients, on which e2cfl and its peers take turns."""

import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

from e2cfl.providers.base import ExternalDelay
from e2cfl.providers.local import addresses, wires

BIN = Path(sys.executable).parent
SECONDS = 1800
SERVER = "cloud.server.1.1"
SERVER_ADDRESS = addresses.ipv4(0)


class Testbed:
    def __init__(self, folder: Path, hosts: int, **local: object) -> None:
        self.folder, self.scenario, self.app = folder, folder / "scenario", folder / "app"
        self.clients = [f"edge.client.1.{number}" for number in range(1, hosts)]
        self.hosts = [SERVER, *self.clients]
        kept = {
            name: value for name, value in os.environ.items() if not name.startswith(("E2C_", "ANSIBLE_"))
        }
        self.environment = kept | {
            "E2C_STATE_DIR": str(folder / "state"),
            "E2C_CACHE_DIR": str(folder / "cache"),
            "PYTHONDONTWRITEBYTECODE": "",
        }
        layers = [
            {"name": "cloud", "services": [{"name": "Server"}]},
            {"name": "edge", "services": [{"name": "Client", "quantity": hosts - 1}]},
        ]
        self._sockets = folder / "sockets"
        for each in (self.scenario, self.app, self._sockets):
            each.mkdir()
        self.write("scenario/layers_services.yaml", {"environment": {"local": local}, "layers": layers})

    def __enter__(self) -> "Testbed":
        return self

    def __exit__(self, *_: object) -> None:
        self.close_connections()
        self.run(BIN / "e2cfl", "destroy", self.scenario)

    @property
    def config(self) -> Path:
        (file,) = self.folder.glob("state/deployments/*/ssh_config")
        return file

    @property
    def hub(self) -> Path:
        (folder,) = self.folder.glob("state/providers/local/*")
        return folder

    @property
    def ssh(self) -> list[str]:
        """The command, with connections that stay open."""
        shared = ["ControlMaster=auto", "ControlPersist=600", f"ControlPath={self._sockets}/%C"]
        return ["ssh", "-F", str(self.config), *(f"-o{each}" for each in shared)]

    def write(self, name: str, content: Any) -> Path:
        (self.folder / name).write_text(yaml.safe_dump(content, sort_keys=False))
        return self.folder / name

    def run(self, *command: object, data: bytes = b"", **variables: str) -> bytes:
        environment = self.environment | variables
        done = subprocess.run(
            list(map(str, command)), input=data, capture_output=True, env=environment, timeout=SECONDS
        )
        if done.returncode:
            raise RuntimeError(f"{command}: {(done.stdout + done.stderr).decode()[-3000:]}")
        return done.stdout

    def on(self, hosts: list[str], script: str, data: bytes = b"") -> list[bytes]:
        with ThreadPoolExecutor(len(hosts)) as pool:
            return list(pool.map(lambda host: self.run(*self.ssh, host, script, data=data), hosts))

    def close_connections(self) -> None:
        for socket in self._sockets.iterdir():
            subprocess.run(["ssh", "-F", os.devnull, "-S", socket, "-O", "exit", "host"], capture_output=True)

    def delay(self, milliseconds: int) -> None:
        """Delay the hosts' packets to the controller, which link rules would spare."""
        delays = [ExternalDelay(host, (str(addresses.HUB_IPV4),), milliseconds, 0) for host in self.hosts]
        wires.lay(self.hub.name, self.hub, delays)

    def round_trip_ms(self) -> float:
        pipe, times = subprocess.PIPE, []
        with subprocess.Popen([*self.ssh, SERVER, "cat"], stdin=pipe, stdout=pipe, bufsize=0) as echo:
            assert echo.stdin and echo.stdout
            for _ in range(7):
                began = time.monotonic()
                echo.stdin.write(b"\n")
                echo.stdout.read(1)
                times.append(time.monotonic() - began)
        return round(1000 * statistics.median(times), 1)

    def tuned_ansible(self, plays: list[dict[str, Any]], strategy: str) -> None:
        """Run one `ansible-playbook`, with no facts, no search for a Python, and a fork for each host."""
        groups = {"cloud": [SERVER], "edge": self.clients}
        inventory = {name: {"hosts": {host: {} for host in hosts}} for name, hosts in groups.items()}
        mitogen = find_spec("ansible_mitogen")
        assert mitogen and mitogen.origin
        settings = {
            "STRATEGY": strategy,
            "STRATEGY_PLUGINS": Path(mitogen.origin).parent / "plugins/strategy",
            "GATHERING": "explicit",
            "PYTHON_INTERPRETER": "/usr/bin/python3",
            "FORKS": len(self.hosts),
            "PIPELINING": True,
            "SSH_ARGS": " ".join(self.ssh[1:]),
            "SSH_TRANSFER_METHOD": "piped",
            "INVENTORY_ENABLED": "yaml",
        }
        self.run(
            *(BIN / "ansible-playbook", "--inventory", self.write("inventory.yml", inventory)),
            self.write("playbook.yml", plays),
            **{f"ANSIBLE_{name}": str(value) for name, value in settings.items()},
        )


def synchronize(source: Path, destination: str) -> dict[str, Any]:
    arguments = {"src": f"{source}/", "dest": destination, "use_ssh_args": True, "compress": False}
    return {"ansible.posix.synchronize": arguments}
