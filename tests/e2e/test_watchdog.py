"""The real watchdog, beside a rented server. The workflow runs on a local host."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from e2cfl.deployment.journal import Extensions
from e2cfl.system.files import write_atomically
from tests.e2e.project import eventually
from tests.fakes.real_machines.clouds import require_real_hosts

LAYERS = """
environment:
  walltime: 1:00:00
  finalize_margin: 0:50:00
  local: {egress: false}
  scalewayinstances: {zone: fr-par-1}
layers:
  - name: cloud
    services: [{name: Server}, {name: Rented, environment: scalewayinstances}]
"""
WORKFLOW = """
- hosts: cloud.server.*
  gather_facts: false
  launch:
    - shell: echo trained | tee /tmp/model; sleep 987
  finalize:
    - fetch: {{src: /tmp/{fetched}, dest: "{{{{ working_dir }}}}/", flat: true}}
"""


@pytest.fixture(autouse=True)
def _real_hosts():
    require_real_hosts()


def bring_the_deadline_forward(accounts):
    """Leave only the margin, so that the watchdog steps in now and not in ten minutes."""
    [state] = accounts.folder.glob("state/deployments/*/")
    deadline = datetime.now(UTC) + timedelta(minutes=50)
    extensions = Extensions(deadlines={"scalewayinstances": deadline})
    write_atomically(state / "extensions.json", extensions.model_dump_json())


def deploy_until_the_watchdog_interrupts(accounts, fetched):
    accounts.scenario("ours", LAYERS, WORKFLOW.format(fetched=fetched))
    with ThreadPoolExecutor() as pool:
        deploy = pool.submit(accounts.run, "deploy", "ours", ".", watchdog=True, code=130)
        logs = "ours/*/logs/cloud.server.1.1.log"
        eventually(
            lambda: deploy.done() or any("trained\n" in log.read_text() for log in accounts.folder.glob(logs))
        )
        assert not deploy.done(), deploy.result().stderr
        bring_the_deadline_forward(accounts)
        deploy.result(120)


def has_left(accounts):
    return not any(status["watchdog"] for status in accounts.status("ours"))


def test_it_interrupts_a_running_deploy_which_saves_its_results_and_then_destroys(accounts):
    deploy_until_the_watchdog_interrupts(accounts, "model")
    eventually(lambda: accounts.status("ours") == [])
    assert accounts.inventory() == set()
    [model] = accounts.folder.glob("ours/*/model")
    assert model.read_text() == "trained\n"


def test_it_outlives_the_command_and_finalizes_by_itself(accounts):
    accounts.scenario("ours", LAYERS, WORKFLOW.format(fetched="../etc/hostname"))
    accounts.run("layers-services", "ours", ".", watchdog=True)
    accounts.run("workflow", "ours", "prepare")
    [status] = accounts.status("ours")
    assert status["watchdog"]
    waits = datetime.fromisoformat(status["finalize_at"]) - datetime.fromisoformat(status["created"])
    assert abs(waits - timedelta(minutes=10)) < timedelta(minutes=1)
    bring_the_deadline_forward(accounts)
    eventually(lambda: not accounts.inventory())
    [manifest] = accounts.folder.glob("ours/*/manifest.json")
    assert json.loads(manifest.read_text())["phases"][-1]["name"] == "finalize"
    assert manifest.with_name("hostname").read_text() == "cloud-server-1-1\n"


def test_when_results_cannot_be_fetched_it_powers_off_and_keeps_the_disks(accounts):
    deploy_until_the_watchdog_interrupts(accounts, "missing")
    eventually(lambda: accounts.status("ours")[0]["state"] == "powered-off" and has_left(accounts))
    assert [server.state for server in accounts.held("server")] == ["stopped"]
    [volume] = accounts.held("volume")
    assert "The servers are powered off" in accounts.run("status", "ours").stdout

    accounts.scenario("ours", LAYERS)
    accounts.run("deploy", "ours", watchdog=True)
    assert [server.state for server in accounts.held("server")] == ["running"]
    assert [each.id for each in accounts.held("volume")] == [volume.id]
    assert accounts.status("ours")[0]["watchdog"]
    accounts.run("destroy", "ours")
    assert accounts.inventory() == set()
    assert not list((accounts.folder / "state").glob("deployments/*/"))
