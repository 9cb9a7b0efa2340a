"""A federation as an expert would start it without e2cfl: stock Flower, and Ansible with Mitogen.

It has TLS but no node keys, which spares it their registration. It uses the environment that e2cfl made.
"""

import shlex
from pathlib import Path
from typing import Any

from deployed.testbed import SERVER, SERVER_ADDRESS, Testbed
from federation import TUNED_POLL_SECONDS

from e2cfl.flower.certificates import Authority

_WORK = "/tmp/by-hand"
_PORT = 9192
_STOP = f"""
    cd {_WORK}; [ -e group ] || exit 0
    for each in $(cat group) $(pgrep -P $(cat group)); do kill -KILL -$each 2>/dev/null; done; rm group
"""


class ByHand:
    def __init__(self, testbed: Testbed, python: Path, run_config: dict[str, Any]) -> None:
        self._testbed = testbed
        variables = {
            "FLWR_HOME": f"{_WORK}/flwr",
            "FLWR_TELEMETRY_ENABLED": 0,
            "FLWR_DISABLE_UPDATE_CHECK": 1,
            "FLWR_SUPEREXEC_TASK_POLL_INTERVAL": TUNED_POLL_SECONDS,
            "OMP_NUM_THREADS": 1,
            "PYTHONUNBUFFERED": 1,
            "PATH": f"{python.parent}:$PATH",
        }
        self._enter = f"cd {_WORK}; export " + " ".join(
            f"{name}={value}" for name, value in variables.items()
        )
        settings = " ".join(f"{name}={value}" for name, value in run_config.items())
        run = f"{self._enter}; flwr run app deployment --stream --run-config {shlex.quote(settings)}"
        self.flwr_run: list[object] = [*testbed.ssh, SERVER, run]

        authority = Authority(testbed.folder / "authority.pem")
        authority.issue(certificate := testbed.folder / "server.pem", SERVER_ADDRESS)
        testbed.on(testbed.hosts, f"mkdir -p {_WORK}/flwr; cat >{_WORK}/ca.crt", authority.public_text)
        testbed.on([SERVER], f"cat >{_WORK}/server.pem", certificate.read_bytes())
        link = (
            f'[superlink.deployment]\naddress = "127.0.0.1:{_PORT}"\nroot-certificates = "{_WORK}/ca.crt"\n'
        )
        testbed.on([SERVER], f"cat >{_WORK}/flwr/config.toml", link.encode())
        # So that no timed run compiles them.
        modules = ", ".join(
            f"flwr.{each}" for each in ("cli.app", "superlink.cli", "supernode.cli", "supercore.cli")
        )
        testbed.on([SERVER], f"{self._enter}; python -c 'import {modules}'")

    def send_app(self) -> None:
        """Only the server needs it: Flower takes it to the clients."""
        testbed = self._testbed
        testbed.run("rsync", "-ac", "-e", " ".join(testbed.ssh), f"{testbed.app}/", f"{SERVER}:{_WORK}/app/")

    def start(self) -> None:
        """Start all at once. A SuperNode tries again until the SuperLink listens."""
        link = f"flower-superlink --host 0.0.0.0 --port {_PORT} --disable-runtime-dependency-installation"
        link += " --ssl-ca-certfile ca.crt --ssl-certfile server.pem --ssl-keyfile server.pem"
        partition = "partition-id={{ groups.edge.index(inventory_hostname) }}"
        node = f"flower-supernode --superlink {SERVER_ADDRESS}:{_PORT} --root-certificates ca.crt"
        node += f" --node-config '{partition} num-partitions={len(self._testbed.clients)}'"
        program = f"{{% if 'cloud' in group_names %}}{link}{{% else %}}{node}{{% endif %}}"
        start = {"shell": {"cmd": f"{self._enter}; setsid {program} >log 2>&1 </dev/null & echo $! >group"}}
        wait = f"until ss -Htln 'sport = :{_PORT}' | grep -q .; do sleep 0.1; done"
        tasks = [
            start,
            {"shell": {"cmd": f"timeout 30 sh -c {shlex.quote(wait)}"}, "when": "'cloud' in group_names"},
        ]
        self.send_app()
        self._testbed.tuned_ansible([{"hosts": "all", "tasks": tasks}], "mitogen_linear")

    def stop(self) -> None:
        self._testbed.on(self._testbed.hosts, _STOP)
