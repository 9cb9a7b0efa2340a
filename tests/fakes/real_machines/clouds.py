"""Both fake providers with real machines, and the command line of a user who has accounts at both."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import pytest

from e2cfl.providers.local import requirements
from e2cfl.system.keys import ensure_key_pair
from tests.fakes.g5k import FakeG5k
from tests.fakes.real_machines import Internet, RealMachines
from tests.fakes.scaleway import FakeScaleway

JUMP_HOST = "access"


@dataclass
class Clouds:
    internet: Internet
    g5k: FakeG5k
    scaleway: FakeScaleway
    user_key: Path
    """Grid'5000's account and Scaleway's project know it."""
    transcript: str = ""
    """All that the commands have printed."""
    folders: set = field(default_factory=set)

    @property
    def jump_host(self):
        return self.g5k.machines.running[JUMP_HOST]

    @property
    def nodes(self):
        return [socket for name, socket in self.g5k.machines.running.items() if name != JUMP_HOST]

    @property
    def servers(self):
        return list(self.scaleway.machines.running.values())

    def e2cfl(self, folder, *arguments, status=0, seconds=120, typed=""):
        self.folders.add(folder)
        done = subprocess.run(
            [sys.executable, "-m", "e2cfl", *arguments],
            cwd=folder,
            input=typed,
            env=os.environ | {"E2C_DEPLOY_YES": "1"},
            capture_output=True,
            text=True,
            timeout=seconds,
        )
        printed = f"$ e2cfl {' '.join(arguments)}\n{done.stderr}{done.stdout}"
        self.transcript += printed
        print(printed)
        assert status in (None, done.returncode), printed
        return done

    def assert_nothing_is_left(self):
        assert (self.g5k.inventory(), self.scaleway.inventory()) == (set(), set())
        assert (self.nodes, self.servers) == ([], [])
        # The watchdog notices by itself that it is no longer needed.
        deadline = time.monotonic() + 20
        while (left := _controllers_processes()) and time.monotonic() < deadline:
            time.sleep(0.1)
        assert [process.cmdline() for process in left] == []

    def abandon(self):
        """After a test that did not get to `destroy`, which also removes the shared SSH connections."""
        try:
            if self.g5k.inventory() or self.scaleway.inventory():
                for folder in list(self.folders):
                    self.e2cfl(folder, "destroy", ".", status=None)
        finally:
            for process in _controllers_processes():
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def require_real_hosts():
    # The root of a user namespace does not own the system's files.
    if os.geteuid() != 0 or Path("/usr").stat().st_uid != 0:
        pytest.skip("hosts beside the fakes need the machine's own root")
    if not shutil.which(requirements.program("nft")):
        pytest.skip("the fakes' firewalls need nftables")
    for check in requirements.checks(egress=False):
        if not check.passed:
            pytest.skip(f"{check.detail}; {check.fix}")


@contextmanager
def clouds_on_real_hosts(folder, image=None):
    """Needs the `no_route` fixture."""
    require_real_hosts()
    assert not _controllers_processes(), "use the `no_route` fixture"
    key = Path.home() / ".ssh" / "id_ed25519"
    key.parent.mkdir(exist_ok=True)
    public_key = ensure_key_pair(key)
    with ExitStack() as stack:
        internet = stack.enter_context(Internet(folder))
        nodes = RealMachines(internet, image, is_public=lambda name: name == JUMP_HOST)
        g5k = stack.enter_context(FakeG5k(nodes))
        g5k.account_keys = [public_key]
        nodes.start(JUMP_HOST, [public_key], user=g5k.user, ipv6="absent")
        g5k.write_config(Path.home(), ssh_gateway=nodes.allocate(JUMP_HOST)[0], ssh_key=key)

        scaleway = stack.enter_context(FakeScaleway(RealMachines(internet, image)))
        scaleway.project_keys = [public_key]
        scaleway.quota["L4-1-24G"] = 2
        scaleway.bastion_port = 22
        scaleway.write_config(Path.home())

        clouds = Clouds(internet, g5k, scaleway, key)
        stack.callback(clouds.abandon)
        yield clouds
    assert g5k.unrouted + scaleway.unrouted == []


def _controllers_processes():
    """Whatever is in this test's own network namespace, the test started."""
    namespace = Path("/proc/thread-self/ns/net").readlink()
    found = []
    for process in psutil.process_iter():
        with suppress(OSError):
            if process.pid != os.getpid() and Path(f"/proc/{process.pid}/ns/net").readlink() == namespace:
                found.append(process)
    return found
