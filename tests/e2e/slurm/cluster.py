"""The cluster of `e2cfl local-slurm`, as its users and its administrator see it."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml

from tests.e2e.flower.federation import APP
from tests.e2e.project import eventually
from tests.e2e.tutorial.packages import CACHE, flower_python

CHECKOUT = Path(__file__).parents[3]
USER, COLLEAGUE, ADMIN = "local-slurm", "local-slurm-colleague", "local-slurm-admin"
GATE = "/scratch/researcher/gate"
# On a host: the ports of its node on which the researcher listens, but for Slurm's own.
OUR_PORTS = """ss -Hltnpe | awk '/uid:54001/ && !/"srun"/ {sub(/.*:/, "", $4); print $4}'"""

beyond_ci = pytest.mark.skipif(not os.environ.get("E2CFL_ALL_SLURM"), reason="run by `make test-slurm`")


class Cluster:
    def __init__(self, folder, *options):
        self._environment = os.environ | {"E2C_STATE_DIR": str(folder)}
        CACHE.mkdir(parents=True, exist_ok=True)
        shown = {CACHE, CHECKOUT / "e2cfl", Path(sys.prefix), Path(sys.base_prefix)} - {Path("/usr")}
        self.block = yaml.safe_load(self._command(*options, *(f"--mount={each}" for each in shown)))["slurm"]
        # As its user would, we keep a shared connection of our own, which e2cfl must use.
        self.plain_config = Path(self.block["ssh_config"])
        self._sockets = Path(tempfile.mkdtemp(prefix="slurm-test-", dir="/tmp"))
        config = folder / "ssh_config"
        sharing = f"ControlMaster auto\nControlPath {self._sockets}/%r\nControlPersist yes\n"
        config.write_text(sharing + self.plain_config.read_text())
        self.block["ssh_config"] = str(config)
        self.run("true")

    def close(self):
        self._command("--stop")
        shutil.rmtree(self._sockets)

    def run(self, script, user=USER, check=True):
        # Slurm's own commands, and not the awkward cluster's scripts around them.
        command = ["ssh", "-F", self.block["ssh_config"], user, "PATH=/usr/bin:/usr/sbin bash"]
        done = subprocess.run(command, input=script, capture_output=True, text=True, timeout=120)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    def jobs(self, user="researcher"):
        """Return the state of each job that has not ended, by id."""
        return dict(map(str.split, self.run(f"squeue -h -u {user} -o '%i %T'").splitlines()))

    def colleagues_job(self, options=""):
        job = self.run(f"sbatch --parsable -o /dev/null {options} --wrap 'sleep 900'", COLLEAGUE)
        eventually(lambda: self.jobs("colleague").get(job) == "RUNNING")
        return job

    def on_nodes(self, script, user=ADMIN):
        return self.run(f"srun -N2 --ntasks-per-node=1 --mem=10 bash -s <<'END'\n{script}\nEND", user)

    def assert_nothing_is_left(self):
        assert self.jobs() == {}
        left = self.on_nodes("pgrep -a -u researcher; find /tmp /var/tmp -user researcher")
        assert left == "", left
        assert self.run("ls -A /scratch/researcher/e2cfl/deployments; ls -A ~ | grep -vx .ssh; true") == ""

    def reset(self):
        self.run(f"scancel -u researcher; scancel -u colleague; rm -f {GATE}", ADMIN)
        eventually(self._has_recovered)
        self.run("rm -rf /scratch/researcher/e2cfl/deployments/*")

    def layers(self, server=None, client=None, environment=None, **block):
        return yaml.safe_dump(
            {
                "environment": {"slurm": self.block | block} | (environment or {}),
                "layers": [
                    {"name": "cloud", "services": [{"name": "Server"} | (server or {})]},
                    {"name": "edge", "services": [{"name": "Client"} | (client or {})]},
                ],
            },
            sort_keys=False,
        )

    def _has_recovered(self):
        self.run("scontrol update nodename=node2 state=resume", ADMIN, check=False)
        return self.run("squeue -h; sinfo -h -p main -o %t") == "idle"

    def _command(self, *options):
        command = [sys.executable, "-m", "e2cfl", "local-slurm", *options]
        done = subprocess.run(command, env=self._environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout


def write_federation(project, layers, **settings):
    """The probe app with checkpoints. Its second round of three lasts until `GATE` exists."""
    flower = {
        "clients": "edge.client.*",
        "python": str(flower_python("1.42.0")),
        "run_config": {"clients": "{{ flower_clients }}", "gate": GATE, "rounds": 3},
    }
    project.write(yaml.safe_dump([{"hosts": "cloud.server.*", "flower": flower | settings}]), layers)
    shutil.copytree(APP, project.artifacts, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    server = project.artifacts / "probe/server_app.py"
    text = server.read_text().replace("    strategy.start(", "    checkpointed(strategy).start(")
    server.write_text(f"from e2cfl_runtime.checkpoints import checkpointed\n{text}")
    return project
