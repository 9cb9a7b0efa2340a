"""A workflow shaped like E2Clab's tutorial, and the ways of running it. Each says where it fetched to."""

import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from deployed.testbed import BIN, SERVER, SERVER_ADDRESS, Testbed, synchronize
from federation import environment_with

from e2cfl.providers.local import addresses, processes

PHASES = ("prepare", "launch", "finalize")
WORK = "/tmp/work"
# By layer and phase. `{peer}` is the server's address.
COMMANDS = {
    "cloud": {
        "prepare": [
            "mkdir venv",
            "echo pip >venv/pip",
            "echo flwr >venv/flwr",
            "echo up >flower.log",
            "test -e venv",
        ],
        "launch": ["echo trained >model"],
        "finalize": ["echo stopped >>flower.log"],
    },
    "edge": {
        "prepare": [
            "echo cuda >cuda",
            "mkdir venv",
            "echo pip >venv/pip",
            "echo {peer} >flower.log",
            "test -e venv",
        ],
        "launch": ["echo trained >>flower.log"],
        "finalize": ["echo stopped >>flower.log"],
    },
}
FETCHED = {"cloud": ["flower.log", "model"], "edge": ["flower.log"]}


class Tutorial:
    def __init__(self, testbed: Testbed, files: int) -> None:
        self._testbed, self._copies, self._fetched = testbed, bool(files), testbed.folder / "fetched"
        for number in range(files):
            file = testbed.app / f"package{number // 20}" / f"module{number}.py"
            file.parent.mkdir(exist_ok=True)
            file.write_text(random.Random(number).randbytes(2000).hex())

    @property
    def workflow(self) -> list[dict[str, Any]]:
        copy = {"copy": {"src": "{{ working_dir }}/", "dest": f"{WORK}/app/"}}
        peer = {"service_selector": "cloud.server.*", "grouping": "round_robin", "prefix": "server"}
        return [
            {"hosts": f"{layer}.*", **({"depends_on": [peer]} if layer == "edge" else {})}
            | {
                phase: self._tasks(layer, phase, copy, "{{ server.url }}", "{{ working_dir }}/fetched/")
                for phase in PHASES
            }
            for layer in COMMANDS
        ]

    def ways(self) -> dict[str, Callable[[], Path]]:
        strategies = ("linear", "free", "mitogen_linear", "mitogen_free")
        return {
            "e2cfl": self._with_e2cfl,
            "e2cfl_no_report": partial(self._with_e2cfl, "--no-report"),
            **{f"ansible_{each}": partial(self._with_ansible, each) for each in strategies},
            "pyinfra": partial(self._with_pyinfra, environment_with("pyinfra", "pyinfra==3.10.0")),
            "floor": self._with_ssh,
        }

    def _tasks(self, layer: str, phase: str, copy: object, peer: str, fetched: str) -> list[object]:
        commands = [each.format(peer=peer) for each in COMMANDS[layer][phase]]
        names = FETCHED[layer] if phase == "finalize" else []
        return [
            *[copy] * (self._copies and phase == "prepare"),
            *({"shell": {"cmd": each, "chdir": WORK}} for each in commands),
            *({"fetch": {"src": f"{WORK}/{name}", "dest": fetched}} for name in names),
        ]

    def _with_e2cfl(self, *options: str) -> Path:
        testbed = self._testbed
        printed = testbed.run(BIN / "e2cfl", *options, "deploy", testbed.scenario, testbed.app)
        return Path(printed.decode().strip(), "fetched")

    def _with_ansible(self, strategy: str) -> Path:
        copy = synchronize(self._testbed.app, f"{WORK}/app/")
        plays = [
            {"hosts": layer, "tasks": self._tasks(layer, phase, copy, SERVER_ADDRESS, f"{self._fetched}/")}
            for phase in PHASES
            for layer in COMMANDS
        ]
        self._testbed.tuned_ansible(plays, strategy)
        return self._fetched

    def _with_pyinfra(self, python: Path) -> Path:
        """It runs in the hosts' own network, which spares it the relay that the others go through."""
        testbed = self._testbed
        login = {
            "ssh_user": "root",
            "ssh_key": str(testbed.config.with_name("id_ed25519")),
            "ssh_config_file": "/dev/null",
            "ssh_known_hosts_file": str(testbed.folder / "known_hosts"),
        }
        hosts = [
            (name, login | {"ssh_hostname": addresses.ipv4(index)})
            for index, name in enumerate(testbed.hosts)
        ]
        lines = ["from pyinfra import host", "from pyinfra.operations import files, server"]
        for phase in PHASES:
            for layer, phases in COMMANDS.items():
                lines.append(f"if '{layer}' in host.groups:")
                if self._copies and phase == "prepare":
                    lines.append(f"  files.rsync('{testbed.app}/', '{WORK}/app/', flags=['-a'])")
                for each in phases[phase]:
                    lines.append(f"  server.shell({each.format(peer=SERVER_ADDRESS)!r}, _chdir='{WORK}')")
                for name in FETCHED[layer] if phase == "finalize" else ():
                    target = f"f'{self._fetched}/{{host.name}}{WORK}/{name}'"
                    lines.append(f"  files.get('{WORK}/{name}', {target}, create_local_dir=True, force=True)")
        (inventory := testbed.folder / "inventory.py").write_text(
            f"cloud = {hosts[:1]}\nedge = {hosts[1:]}\n"
        )
        (deploy := testbed.folder / "deploy.py").write_text("\n".join(lines))
        hub = processes.find_hub(testbed.hub.name)
        assert hub
        command = [python.with_name("pyinfra"), "--yes", "--parallel", len(hosts), inventory, deploy]
        testbed.run(*processes.nsenter_command(hub.pid), *command)
        return self._fetched

    def _with_ssh(self) -> Path:
        testbed = self._testbed
        for phase in PHASES:
            for layer, phases in COMMANDS.items():
                hosts = [SERVER] if layer == "cloud" else testbed.clients
                steps, data = [each.format(peer=SERVER_ADDRESS) for each in phases[phase]], b""
                if phase == "prepare" and self._copies:
                    steps = ["mkdir app", "tar -xC app", *steps]
                    data = testbed.run("tar", "-cC", testbed.app, ".")
                if phase == "finalize":
                    steps.append(f"tar -c {' '.join(FETCHED[layer])}")
                outputs = testbed.on(hosts, " && ".join([f"cd {WORK}", *steps]), data)
                for host, archive in zip(hosts, outputs, strict=True) if phase == "finalize" else ():
                    (folder := self._fetched / f"{host}{WORK}").mkdir(parents=True)
                    testbed.run("tar", "-xC", folder, data=archive)
        return self._fetched
