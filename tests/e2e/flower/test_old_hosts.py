"""The quickstart on hosts with no route out, whose only Pythons are 3.9 and 3.7."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
import yaml

from e2cfl.flower.environment.lock import System
from e2cfl.flower.environment.tools import python_archive
from e2cfl.system.cache import cache_folder

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

CHECKOUT = Path(__file__).parents[3]
PYTHONS = {"cloud": "3.9", "edge": "3.7"}
LAYERS = """
environment: {local: {egress: false}}
monitoring: {type: dstat}
layers:
  - {name: cloud, services: [{name: Server, roles: [monitoring]}]}
  - {name: edge, services: [{name: Client, roles: [monitoring]}]}
"""


def old_python(version):
    """In the cache that local hosts see."""
    prefix = cache_folder() / f"old-python-{version}"
    if not (prefix / "complete").exists():
        with tarfile.open(python_archive(version, System.here(), str(prefix))) as archive:
            archive.extractall(prefix, filter="fully_trusted")
        (prefix / "complete").touch()
    return prefix / f"bin/python{version}"


def test_the_quickstart_trains(project):
    workflow = yaml.safe_load((CHECKOUT / "scenarios/quickstart/workflow.yaml").read_text())
    # With a folder of their own, the hosts share nothing with the controller.
    workflow[-1]["flower"] |= {"folder": "/srv/fl", "clients_per_host": 2, "firewall": False}
    project.write(yaml.safe_dump(workflow), LAYERS)
    shutil.copytree(CHECKOUT / "artifacts/quickstart", project.artifacts, dirs_exist_ok=True)
    project.run("layers-services")
    for layer, version in PYTHONS.items():
        only = (
            f"rm -f /usr/bin/python3* /usr/local/bin/python3*; ln -s {old_python(version)} /usr/bin/python3"
        )
        assert project.on(layer, f"{only}; python3 -V").startswith(f"Python {version}.")

    screen = project.run("deploy", seconds=1000).stderr

    rounds = [json.loads(line) for line in (project.results / "metrics.jsonl").read_text().splitlines()]
    assert [each["train"]["answered"] for each in rounds] == [2, 2, 2]
    assert rounds[-1]["server_metrics"]["accuracy"] >= 0.80
    assert len(list(project.results.glob("monitoring-data/*.csv"))) == 2
    assert len(screen.splitlines()) < 50
    assert "Sending" not in project.run("workflow", "prepare").stderr
