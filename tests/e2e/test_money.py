"""`plan`, the question before spending, the budget, the bill and `extend`."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.e2e.clouds.accounts import BOTH, SCALEWAY
from tests.e2e.project import eventually
from tests.fakes.g5k.server import PASSWORD
from tests.fakes.scaleway import SECRET_KEY, TIMER_KEY


def with_budget(euros, layers=BOTH):
    return layers.replace("environment:\n", f"environment:\n  budget: {euros}\n", 1)


def changed_nothing(accounts):
    return {call.method for fake in accounts.fakes for call in fake.calls} <= {"GET"}


def deadline(accounts):
    return datetime.fromisoformat(accounts.status("ours")[0]["deadline"])


def test_plan_shows_price_stock_quota_and_deadline_and_creates_nothing(accounts):
    accounts.scaleway.prices["fr-par-1", "L4-1-24G"] = 0.75
    accounts.scenario("ours", BOTH.replace("1:00:00", "2:00:00"))
    plan = json.loads(accounts.run("plan", "ours", "--json").stdout)
    server, clients = plan["machines"]
    assert (server["provider"], server["type"], server["cost"]) == ("g5k", "parasilo", 0)
    assert (clients["type"], clients["stock"], len(clients["hosts"])) == ("L4-1-24G", "available", 2)
    # Disks and addresses come on top of the two servers.
    assert 1.5 < plan["price_per_hour"] < 1.6
    assert plan["cost"] == pytest.approx(2 * plan["price_per_hour"])
    text = accounts.run("plan", "ours").stdout
    assert f"{plan['cost']:.2f} EUR for the walltime" in text
    assert "Deadline: 02:00:00 after the start" in text
    assert changed_nothing(accounts)
    assert not (accounts.folder / "state").exists()


def test_offline_needs_no_credentials_and_their_lack_is_otherwise_an_error(accounts):
    (Path.home() / ".python-grid5000.yaml").unlink()
    accounts.scenario("ours")
    for command in (["plan", "--offline"], ["deploy", "--dry-run"]):
        output = accounts.run(*command, "ours").stdout
        assert "L4-1-24G" in output
        assert "1.62 EUR an hour" in output
        assert "the price of L4-1-24G is that of 2026-07-01" in output
    assert [fake.calls for fake in accounts.fakes] == [[], []]
    for command in ("plan", "deploy"):
        assert ".python-grid5000.yaml does not exist" in accounts.run(command, "ours", code=1).stderr
    assert "FAIL  g5k" in accounts.run("check-testbeds", "ours", code=1).stdout
    assert changed_nothing(accounts)


def test_doctor_passes_good_credentials_and_fails_a_mistyped_profile(accounts):
    assert "ok    scalewayinstances" in accounts.run("doctor", accounts.scenario("ours")).stdout
    accounts.scenario("ours", BOTH.replace("zone:", "profile: timr, zone:"))
    assert "timr" in accounts.run("doctor", "ours", code=1).stdout


def test_on_a_terminal_deploy_asks_before_spending(accounts):
    accounts.scenario("ours", SCALEWAY)
    assert "Rent these machines?" in accounts.run("deploy", "ours", typed="\n", code=1).stderr
    assert changed_nothing(accounts)
    accounts.run("deploy", "ours", "--destroy", typed="y\n")
    assert "Rent these" not in accounts.run("deploy", "ours", "--yes", typed="").stderr
    assert len(accounts.held("server")) == 2


@pytest.mark.parametrize(
    ("layers", "options", "price", "cause"),
    [
        (with_budget(1.5), [], 0.75, "the budget is 1.50 EUR"),
        (with_budget(2), ["--repeat", "1", "--destroy"], 0.75, "the budget is 2.00 EUR"),
        (with_budget(100), [], None, "the price is unknown"),
        (with_budget(100, SCALEWAY.replace("  walltime: 1:00:00\n", "")), [], 0.75, "no walltime"),
    ],
)
def test_a_budget_refuses_what_is_dearer_or_unknown(accounts, layers, options, price, cause):
    accounts.scaleway.prices["fr-par-1", "L4-1-24G"] = price
    assert cause in accounts.run("deploy", accounts.scenario("ours", layers), *options, code=1).stderr
    assert changed_nothing(accounts)


def test_the_end_of_a_run_and_status_show_the_bill_and_no_secret_is_kept(accounts):
    ending = accounts.run("--debug", "deploy", accounts.scenario("ours", with_budget(2)))
    for text in (ending.stderr, accounts.run("status", "ours").stdout):
        for words in ("Still billing 1.", "2 servers", "Cost so far: ", "Deadline: ", "e2cfl destroy ours"):
            assert words in text
    [status] = accounts.status("ours")
    hours = (datetime.now(UTC) - datetime.fromisoformat(status["created"])) / timedelta(hours=1)
    disks_and_addresses = 2 * (125 * 0.00013 + 0.005)
    assert 0 < status["cost_so_far"] - disks_and_addresses <= status["price_per_hour"] * (hours + 0.001)
    kept = b"".join(file.read_bytes() for file in accounts.folder.rglob("*") if file.is_file()).decode()
    assert SECRET_KEY not in kept + ending.stderr
    assert PASSWORD not in kept + ending.stderr


def test_renting_needs_a_walltime_unless_it_is_called_unlimited(accounts):
    accounts.scenario("ours", SCALEWAY.replace("  walltime: 1:00:00\n", ""))
    for command in (
        ["plan"],
        ["plan", "--offline"],
        ["deploy"],
        ["deploy", "--dry-run"],
        ["layers-services"],
    ):
        assert "or `walltime: unlimited`" in accounts.run(*command, "ours", code=1).stderr
    assert changed_nothing(accounts)
    accounts.scenario("ours", SCALEWAY.replace("1:00:00", "unlimited"))
    assert "37.02 EUR a day until you destroy them" in accounts.run("deploy", "ours").stderr
    assert accounts.status("ours")[0]["deadline"] is None
    assert "no deadline" in accounts.run("extend", "ours", code=1).stderr


def test_with_no_terminal_it_needs_yes_or_a_budget_that_holds_with_the_controller_off(accounts):
    silent = {"E2C_DEPLOY_YES": "0"}
    accounts.scenario("ours", SCALEWAY)
    assert "--yes" in accounts.run("deploy", "ours", code=1, **silent).stderr
    accounts.scenario("ours", with_budget(2, SCALEWAY))
    accounts.scaleway.permission_sets[SECRET_KEY] = ["InstancesFullAccess", "BlockStorageFullAccess"]
    assert "lacks IAMManager" in accounts.run("deploy", "ours", code=1, **silent).stderr
    assert "only this machine can stop?" in accounts.run("deploy", "ours", code=1, typed="n\n").stderr
    assert changed_nothing(accounts)
    accounts.scaleway.permission_sets[SECRET_KEY] = None
    accounts.run("deploy", "ours", "--destroy", **silent)


def test_the_bill_stops_at_the_deadline_with_no_controller_and_status_knows(accounts):
    accounts.run("deploy", accounts.scenario("ours", SCALEWAY.replace("1:00:00", "0:00:01")))
    end, fake = deadline(accounts), accounts.scaleway
    eventually(lambda: datetime.now(UTC) > end)
    assert fake.run_jobs_due_at(end + timedelta(seconds=59)) == ["succeeded"]
    [first], [second] = (accounts.status("ours") for _ in range(2))
    assert {each.state for each in accounts.held("server")} == {"stopped"}
    assert (second["state"], second["price_per_hour"]) == ("powered-off", pytest.approx(2 * 125 * 0.00013))
    assert second["cost_so_far"] == pytest.approx(first["cost_so_far"], abs=1e-9)
    assert "Their disks bill until `e2cfl destroy ours`" in accounts.run("validate", "ours").stderr

    accounts.run("deploy", "ours")
    assert {each.state for each in accounts.held("server")} == {"running"}
    with fake.lock:
        fake._vanish(next(iter(fake.items["server"].values())))
    assert "Off or gone, and no longer billing: server edge" in accounts.run("status", "ours").stdout
    assert accounts.status("ours")[0]["price_per_hour"] < 0.9


def test_extend_moves_the_deadline_as_far_as_every_provider_and_the_budget_allow(accounts):
    accounts.run("deploy", accounts.scenario("ours", with_budget(4)))
    first = deadline(accounts)
    assert accounts.run("extend", "ours", "--by", "0:30").stdout.count(": granted") == 2
    second = deadline(accounts)
    assert abs(second - first - timedelta(minutes=30)) < timedelta(minutes=1)
    accounts.run("deploy", "ours")
    assert deadline(accounts) == second
    assert all(
        f"e2cfl-expires={second:%Y-%m-%dT%H:%M}" in " ".join(held.tags)
        for held in accounts.scaleway.inventory()
        if held.tags
    )

    assert "budget" in accounts.run("extend", "ours", "--by", "5:00", code=1).stderr
    accounts.g5k.extension_limit = None
    answers = accounts.run("extend", "ours", "--by", "0:10", code=1).stdout
    assert "g5k: not granted" in answers
    assert "scalewayinstances: granted" in answers
    assert abs(deadline(accounts) - second) < timedelta(minutes=1)


def test_a_started_hour_is_paid_in_full_and_once(accounts):
    layers = SCALEWAY.replace("1:00:00", "0:15:00").replace(
        "2, commercial_type: l4-1-24G", "1, commercial_type: RENDER-S"
    )
    accounts.scenario("ours", with_budget(0.5, layers))
    assert "would cost 1.24 EUR" in accounts.run("plan", "ours", code=1).stderr
    accounts.scenario("ours", with_budget(2, layers))
    assert "Cost so far: 1.24 EUR" in accounts.run("deploy", "ours").stderr
    accounts.run("extend", "ours", "--by", "0:40")
    assert "would cost 2.48 EUR" in accounts.run("extend", "ours", "--by", "0:10", code=1).stderr
    assert "The hosts cost 1.24 EUR" in accounts.run("destroy", "ours").stderr

    accounts.scaleway.sold_out.add(("fr-par-1", "RENDER-S"))
    assert "The hosts cost 0.016 EUR" in accounts.run("deploy", "ours", code=1).stderr


def test_plan_and_deploy_say_what_a_day_costs_unless_the_servers_stop_by_themselves(accounts):
    risk = "only this machine stops the billing"
    assert (
        json.loads(accounts.run("plan", accounts.scenario("ours", SCALEWAY), "--json").stdout)["warnings"]
        == []
    )
    accounts.scenario("ours", SCALEWAY.replace("zone:", "deadline_job: false, zone:"))
    for text in (accounts.run("plan", "ours").stdout, accounts.run("deploy", "ours", "--destroy").stderr):
        assert risk in text
        assert "37.02 EUR a day; `deadline_job` or" in text
    accounts.scenario("ours", SCALEWAY.replace("zone:", "terminate_timer_profile: timer, zone:"))
    assert json.loads(accounts.run("plan", "ours", "--json").stdout)["warnings"] == []


def test_a_missing_permission_set_or_a_dead_timer_key_stops_everything_up_front(accounts):
    accounts.scenario("ours", BOTH.replace("zone:", "terminate_timer_profile: timer, zone:"))
    sets = accounts.scaleway.permission_sets
    for keys, cause in [
        ({SECRET_KEY: ["InstancesFullAccess"], TIMER_KEY: sets[TIMER_KEY]}, "lacks BlockStorageFullAccess"),
        ({SECRET_KEY: None}, "the API key of the profile 'timer'"),
    ]:
        accounts.scaleway.permission_sets = keys
        for command in ("doctor", "plan", "deploy"):
            refusal = accounts.run(command, "ours", code=1)
            assert cause in refusal.stdout + refusal.stderr
        accounts.run("destroy", "ours")
    assert changed_nothing(accounts)


def test_plan_offline_catches_a_misspelt_type_and_lets_a_new_family_pass(accounts):
    accounts.scenario("ours", SCALEWAY.replace("l4-1-24G", "l4-1-24"))
    assert "did you mean 'L4-1-24G'" in accounts.run("plan", "--offline", "ours", code=1).stderr
    accounts.scenario("ours", SCALEWAY.replace("l4-1-24G", "QUANTUM-9"))
    plan = accounts.run("plan", "--offline", "ours")
    assert "warning[unknown-type]" in plan.stderr
    assert "Price: unknown" in plan.stdout
