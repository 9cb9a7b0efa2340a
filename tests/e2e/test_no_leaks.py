"""Whatever goes wrong: after `destroy` or `gc` nothing of ours is left, and nothing else is touched."""

import math
import os
import random
import re
import shutil
from datetime import UTC, datetime
from itertools import cycle

import pytest

from tests.e2e.clouds.accounts import SCALEWAY
from tests.e2e.clouds.faults import FAULTS, TIMEOUT_SECONDS, FaultInjector
from tests.e2e.clouds.own_faults import OWN_FAULTS
from tests.e2e.project import eventually
from tests.fakes.scaleway import OTHER_PROJECT

# An exception raised as one of these begins stands for no teardown at all.
FREEING = ("__exit__", "._close", "WorkflowRun.destroy", "recover_and_destroy")
EXIT_CODES = {"SIGINT": (0, 130), "SIGKILL": (-9,), "outage": (0, 1)}


def calls_of(accounts, command):
    """Every API call of the command, when nothing goes wrong."""
    calls = {}
    for step in ("deploy", "destroy"):
        with FaultInjector(accounts) as watcher:
            accounts.run(step, "ours")
        calls[step] = watcher.seen
    return calls[command]


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("E2CFL_ALL_FAULTS"), reason="takes long: `make test-faults` runs it")
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("command", ["deploy", "destroy"])
def test_a_fault_at_every_call(accounts, command, fault):
    inject_each(accounts, command, lambda calls: [(call, fault) for call in calls])


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("command", ["deploy", "destroy"])
def test_a_slice_that_has_every_call_and_every_fault(accounts, command):
    def deal(calls):
        shuffled = random.Random(os.environ.get("E2CFL_FAULT_SEED", "0")).sample(sorted(calls), len(calls))
        cases = list(zip(shuffled, cycle(FAULTS)))
        assert {fault for _, fault in cases} == {*FAULTS}
        return cases

    inject_each(accounts, command, deal)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["deploy", "destroy"])
def test_a_kill_at_every_call_that_changes_something(accounts, command):
    inject_each(accounts, command, lambda calls: [(call, "SIGKILL") for call in calls if call[0] != "GET"])


@pytest.mark.slow
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("fault", OWN_FAULTS)
def test_no_server_runs_on_after_a_fault_of_the_controllers_own(accounts, fault):
    accounts.run("deploy", accounts.scenario("ours", SCALEWAY), "--destroy", own_fault=[fault, None])
    steps = (accounts.folder / "steps").read_text().split()
    assert len(steps) > 40
    if fault == "exception":
        steps = [step for step in steps if not step.endswith(FREEING)]
    if not os.environ.get("E2CFL_ALL_FAULTS"):
        steps = random.Random(fault + os.environ.get("E2CFL_FAULT_SEED", "0")).sample(steps, 6)
    print(f"{len(steps)} cases")
    for step in steps:
        told = accounts.run("deploy", "ours", "--destroy", own_fault=[fault, step], code=None).stderr
        assert {each.state for each in accounts.held("server")} <= {"stopped"}, f"{step}:\n{told}"
        if fault == "exception" and accounts.inventory():
            assert "still on the hosts" in told and "powered off" in told, f"{step}:\n{told}"
        assert fault in ("exception", "full disk") or not accounts.inventory(), f"{step}:\n{told}"
        accounts.run("destroy", "ours")
        assert accounts.inventory() == set(), step


def inject_each(accounts, command, choose):
    """`choose` pairs the command's calls with faults."""
    bystanders = accounts.add_bystanders()
    accounts.scenario("ours")
    cases = choose(calls_of(accounts, command))
    assert len(cases) > 5
    print(f"{len(cases)} cases")
    for call, fault in cases:
        # Under load, a call other than the chosen one can time out and change what follows.
        assert any(inject(accounts, command, fault, call, bystanders) for _ in range(3)), (
            f"{call} was never made"
        )


def inject(accounts, command, fault, call, bystanders):
    if command == "destroy":
        accounts.run("deploy", "ours")
    with FaultInjector(accounts, call, fault) as injector:
        result = accounts.run(
            command, "ours", code=None, request_seconds=fault == "timeout" and TIMEOUT_SECONDS
        )
    story = f"{fault} at {call}:\n{result.stderr}"
    if injector.has_injected:
        assert result.returncode in EXIT_CODES.get(fault, (0, 1)), story
    extra = accounts.inventory() - bystanders
    if command == "destroy" and result.returncode == 0:
        assert not extra, f"destroy exited 0 with something left, after {story}"
    if command == "deploy" and result.returncode in (1, 130) and fault != "outage":
        assert not extra & accounts.scaleway.inventory(), f"no rollback after {story}"
    if command == "deploy" and result.returncode == 0:
        kinds = sorted(held.kind for held in extra & accounts.scaleway.inventory())
        machines = ["ip", "ip", "security_group", "server", "server", "volume", "volume"]
        assert kinds == sorted([*machines, "api_key", "application", "job", "policy", "secret"]), story
        assert len(extra) == len(kinds) + 1, story
    accounts.run("destroy", "ours")
    assert accounts.inventory() == bystanders, story
    assert len(list((accounts.folder / "state").glob("deployments/*/"))) == 1, story
    return injector.has_injected


def test_no_stock_at_power_on_rolls_back_and_keeps_the_job_for_the_next_deploy(accounts):
    bystanders = accounts.add_bystanders()
    accounts.scaleway.sold_out.add(("fr-par-1", "L4-1-24G"))
    errors = accounts.run("deploy", accounts.scenario("ours"), code=1).stderr
    assert "stock" in errors
    assert "g5k: kept for the next `e2cfl deploy`" in errors
    [job] = accounts.inventory() - bystanders
    accounts.scaleway.sold_out.clear()
    accounts.run("deploy", "ours")
    assert accounts.g5k.inventory() - bystanders == {job}
    accounts.run("destroy", "ours")
    assert accounts.inventory() == bystanders


def test_a_quota_of_one_is_found_before_anything_is_created(accounts):
    accounts.scaleway.quota["L4-1-24G"] = 1
    assert "quota" in accounts.run("deploy", accounts.scenario("ours"), code=1).stderr
    assert {call.method for fake in accounts.fakes for call in fake.calls} == {"GET"}
    assert accounts.status("ours") == []


def test_a_quota_of_one_that_cannot_be_read_is_rolled_back(accounts):
    accounts.scaleway.quota["L4-1-24G"] = 1
    accounts.scaleway.forbidden = ("/iam/",)
    assert "quota" in accounts.run("deploy", accounts.scenario("ours"), "--destroy-on-fail", code=1).stderr
    assert any(call.path.endswith("/servers") and call.method == "POST" for call in accounts.scaleway.calls)
    assert accounts.inventory() == set()


def test_a_node_that_fails_to_deploy_rents_nothing(accounts):
    accounts.g5k.deploy_failures["*"] = math.inf
    assert "parasilo-1" in accounts.run("deploy", accounts.scenario("ours"), code=1).stderr
    assert {call.method for call in accounts.scaleway.calls} == {"GET"}
    accounts.run("destroy", "ours")
    assert accounts.inventory() == set()


def test_a_rollback_spares_what_an_earlier_command_created(accounts):
    accounts.run("deploy", accounts.scenario("ours"))
    kept, lost = accounts.held("server")
    with accounts.scaleway.lock:
        del accounts.scaleway.items["server"][lost.id]

    def held_now():
        # The job's key is made anew for each deadline.
        return {(held.kind, held.id) for held in accounts.scaleway.inventory() if held.kind != "api_key"}

    before, deadline = held_now(), accounts.status("ours")[0]["deadline"]
    assert accounts.status("ours")[0]["state"] == "incomplete"
    accounts.scaleway.sold_out.add(("fr-par-1", "L4-1-24G"))
    accounts.run("deploy", "ours", code=1)
    assert held_now() == before
    assert accounts.held("server") == [kept]
    assert accounts.status("ours")[0]["deadline"] == deadline


def test_destroy_goes_on_past_one_providers_error(accounts):
    accounts.run("deploy", accounts.scenario("ours"))
    accounts.g5k.sites_down = {"rennes"}
    assert "g5k: " in accounts.run("destroy", "ours", code=1).stderr
    assert accounts.scaleway.inventory() == set()
    accounts.g5k.sites_down = set()
    accounts.run("destroy", "ours")
    assert accounts.inventory() == set()


@pytest.mark.parametrize("change", ["project", "zone"])
def test_servers_that_other_settings_cannot_see_are_not_taken_for_gone(accounts, change):
    accounts.run("deploy", accounts.scenario("ours", SCALEWAY))
    before = accounts.inventory()
    if change == "project":
        for command in ("destroy", "deploy"):
            refusal = accounts.run(command, "ours", code=1, SCW_DEFAULT_PROJECT_ID=OTHER_PROJECT)
            assert f"now for project {OTHER_PROJECT}" in refusal.stderr
    else:
        accounts.scenario("ours", SCALEWAY.replace("fr-par-1", "fr-par-2"))
        assert "zone was fr-par-1, and is now fr-par-2" in accounts.run("deploy", "ours", code=1).stderr
    assert accounts.inventory() == before
    accounts.run("destroy", "ours")
    assert accounts.inventory() == set()


def test_with_the_state_deleted_gc_removes_the_named_deployment_alone(accounts):
    bystanders = accounts.add_bystanders()
    accounts.run("deploy", accounts.scenario("ours"))
    name = accounts.status("ours")[0]["id"]
    shutil.rmtree(accounts.folder / "state")
    everything = accounts.inventory()

    listing = accounts.run("gc", "--yes").stdout
    assert len({line.split()[0] for line in listing.splitlines() if " g5k " in line}) == 3
    assert re.search(rf"{name} +ada@laptop .* scalewayinstances +server ", listing)
    assert "--yes" in accounts.run("gc", name, code=1).stderr
    accounts.run("gc", name, typed="n\n")
    assert accounts.inventory() == everything
    accounts.run("gc", name, typed="y\n")
    assert accounts.inventory() == bystanders


def test_gc_removes_this_owners_expired_deployments_alone(accounts):
    lapsed = SCALEWAY.replace("1:00:00", "0:00:01")
    accounts.run("deploy", accounts.scenario("theirs", lapsed), E2C_OWNER="grace@desk")
    bystanders = accounts.add_bystanders()
    accounts.run("deploy", accounts.scenario("ours", lapsed))
    eventually(lambda: datetime.fromisoformat(accounts.status("ours")[0]["deadline"]) < datetime.now(UTC))
    accounts.run("gc", "--yes")
    assert accounts.inventory() == bystanders
    assert accounts.status("ours") == []
