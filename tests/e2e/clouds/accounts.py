"""Both providers' fakes, and the command line of a user who has accounts with them."""

import json
import os
import subprocess
import sys
import textwrap
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from tests.fakes.g5k import FakeG5k
from tests.fakes.machines import ImaginaryMachines
from tests.fakes.scaleway import FakeScaleway

BOTH = """
environment:
  job_name: flower
  walltime: 1:00:00
  g5k:
    job_type: deploy
    cluster: parasilo
    env_name: debian12-x64-big
    ipv6: true
    firewall_rules: [{services: Server, ports: 9092}]
  scalewayinstances: {zone: fr-par-1, ipv6: true}
layers:
  - name: cloud
    services: [{name: Server}]
  - name: edge
    services: [{name: Client, quantity: 2, environment: scalewayinstances, commercial_type: l4-1-24G}]
"""
SCALEWAY = """
environment:
  walltime: 1:00:00
  scalewayinstances: {zone: fr-par-1, ipv6: true}
layers:
  - name: edge
    services: [{name: Client, quantity: 2, commercial_type: l4-1-24G}]
"""

CONSENT = {f"E2C_{command}_YES": "1" for command in ("DEPLOY", "LAYERS_SERVICES")}


class FakeAccounts(ExitStack):
    """Make it inside the `no_route` fixture."""

    def __init__(self, folder):
        super().__init__()
        machines = ImaginaryMachines()
        self.folder = folder
        self.g5k = self.enter_context(FakeG5k(machines))
        self.scaleway = self.enter_context(FakeScaleway(machines))
        self.scaleway.quota["L4-1-24G"] = 100
        for fake in self.fakes:
            fake.write_config(Path.home())
        self.environment = {"E2C_STATE_DIR": str(folder / "state"), "E2C_OWNER": "ada@laptop"}
        self.pid = None
        self._fork_server = self.enter_context(
            subprocess.Popen(
                [sys.executable, "-m", "tests.e2e.clouds.fork_server"],
                cwd=Path(__file__).parents[3],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                bufsize=1,
            )
        )
        self.callback(self._end_leftovers)

    @property
    def fakes(self):
        return self.g5k, self.scaleway

    def scenario(self, name, layers=BOTH, workflow="[]"):
        (self.folder / name).mkdir(exist_ok=True)
        (self.folder / name / "layers_services.yaml").write_text(textwrap.dedent(layers))
        (self.folder / name / "workflow.yaml").write_text(textwrap.dedent(workflow))
        return name

    def run(
        self,
        *arguments,
        code=0,
        typed=None,
        watchdog=False,
        request_seconds=None,
        own_fault=None,
        **environment,
    ):
        """`typed` is what the user types on a terminal. A `code` of None accepts any."""
        with ExitStack() as stack:
            terminal = None
            if typed is not None:
                keyboard, screen = os.openpty()
                for descriptor in (keyboard, screen):
                    stack.callback(os.close, descriptor)
                os.write(keyboard, typed.encode())
                terminal = os.ttyname(screen)
            order = {
                "arguments": arguments,
                "folder": str(self.folder),
                "environment": self.environment | (CONSENT if typed is None else {}) | environment,
                "terminal": terminal,
                "watchdog": watchdog,
                "request_seconds": request_seconds,
                "own_fault": own_fault,
            }
            self.pid = None
            self._fork_server.stdin.write(json.dumps(order) + "\n")
            self.pid = int(self._fork_server.stdout.readline())
            ending = int(self._fork_server.stdout.readline())
        streams = [(self.folder / name).read_text() for name in ("stdout", "stderr")]
        assert code in (None, ending), "".join(streams)
        assert own_fault or "a bug in e2cfl" not in streams[1], streams[1]
        assert "Traceback" not in streams[1], streams[1]
        return subprocess.CompletedProcess(arguments, ending, *streams)

    def status(self, name):
        return json.loads(self.run("status", name, "--json").stdout)["deployments"]

    def inventory(self):
        return self.g5k.inventory() | self.scaleway.inventory()

    def held(self, kind):
        return [held for held in self.scaleway.inventory() if held.kind == kind]

    def add_bystanders(self):
        """A stranger's resources, a colleague's deployment, and another of ours with the same job_name."""
        for fake in self.fakes:
            fake.add_stranger()
        elsewhere = str(self.folder / "their state")
        self.run("deploy", self.scenario("colleague"), E2C_OWNER="grace@desk", E2C_STATE_DIR=elsewhere)
        self.run("deploy", self.scenario("second"))
        return self.inventory()

    def _end_leftovers(self):
        """Local hosts and watchdogs of a test that failed, known by the state folder that it gave them."""
        for process in psutil.process_iter(["environ"]):
            if (process.info["environ"] or {}).get("E2C_STATE_DIR") == self.environment["E2C_STATE_DIR"]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
