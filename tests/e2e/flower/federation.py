"""A project whose workflow is one `flower` entry, on hosts that see a venv with Flower in it."""

import json
import shutil
from pathlib import Path

import yaml

from tests.e2e.project import eventually
from tests.e2e.tutorial.packages import flower_python

APP = Path(__file__).with_name("app")
SERVER = "cloud.server.1.1"
# On a busy machine, seconds of work take minutes.
PATIENCE = 600
GATE = "/tmp/gate"
# Lists the Pythons of a host, but for those that only keep libraries loaded.
AT_WORK = "ps -e -o stat,comm,args | grep -v -e ^Z -e e2cfl-standby | grep pytho[n]; true"


def write(project, version="1.42.0", hosts=2, before=(), run_config=None, **settings):
    python = flower_python(version)
    layers = {
        "environment": {"local": {"egress": False, "mounts": [str(python.parents[1])]}},
        "layers": [
            {"name": "cloud", "services": [{"name": "Server"}]},
            {"name": "edge", "services": [{"name": "Client", "quantity": hosts}]},
        ],
    }
    flower = {
        "clients": "edge.client.*",
        "python": str(python),
        "outputs": ["seen"],
        "run_config": {"clients": "{{ flower_clients }}"} | (run_config or {}),
    }
    workflow = [*before, {"hosts": "cloud.server.*", "flower": flower | settings}]
    project.write(yaml.safe_dump(workflow, sort_keys=False), yaml.safe_dump(layers))
    shutil.copytree(APP, project.artifacts, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    return project


def until_round_two(process):
    """With `gate` set, that round then waits."""
    eventually(lambda: "Round 1 took" in process.err() or process.poll() is not None, PATIENCE)
    assert process.poll() is None, process.err()
    return process


def metrics(project):
    return [json.loads(line) for line in (project.results / "metrics.jsonl").read_text().splitlines()]


def seen(project, number):
    clients = json.loads((project.results / "seen" / f"{number}.json").read_text())
    return sorted(clients, key=lambda client: client["partition-id"])
