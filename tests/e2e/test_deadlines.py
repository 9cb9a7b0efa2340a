"""What the watchdog and `status` make of the providers' answers, or of their silence."""

import threading
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from e2cfl.backends.hosts import watchdog
from e2cfl.deployment import deadline
from e2cfl.deployment.journal import Journal
from e2cfl.deployment.state import State
from e2cfl.deployment.watchdog_failure import read_failure
from e2cfl.providers.g5k import api as g5k_api
from e2cfl.providers.scaleway import waiting
from e2cfl.system import invocation, parallel
from tests.e2e.clouds.accounts import BOTH, SCALEWAY
from tests.e2e.project import eventually

G5K = """
environment:
  g5k: {cluster: parasilo, job_type: deploy, env_name: debian12-min, walltime: 1:00:00}
layers: [{name: cloud, services: [{name: Server}]}]
"""


class Deployed:
    """A deployment on the fakes, whose watchdog runs in a thread that does not wait."""

    def __init__(self, accounts, layers):
        accounts.run("deploy", accounts.scenario("ours", layers))
        self.state = State(accounts.folder / "ours", rehearsal=False)
        self.id = self.journal.record.label.deployment
        self.thread = threading.Thread(target=watchdog.main, args=(self.id, str(self.state.scenario_dir)))

    @property
    def journal(self):
        return Journal.open(self.state)

    def pass_deadline(self, provider):
        """Make the deadline that e2cfl has noted a past one. The provider does not hear of it."""
        self.journal.note_extension(provider, datetime.now(UTC) - timedelta(minutes=1))

    def watch(self):
        watchdog.log_file(self.id).touch()
        self.thread.start()


@pytest.fixture
def deploy(accounts, monkeypatch):
    monkeypatch.setenv("E2C_STATE_DIR", accounts.environment["E2C_STATE_DIR"])
    monkeypatch.setattr(parallel, "pause", lambda seconds: None)
    for module, name, value in [
        (watchdog, "_POLL_SECONDS", 0.005),
        (watchdog, "_RETRY_SECONDS", 0),
        (g5k_api, "ATTEMPTS", 1),
        (waiting, "ATTEMPTS", 1),
    ]:
        monkeypatch.setattr(module, name, value)
    made = []
    yield lambda layers: made.append(Deployed(accounts, layers)) or made[0]
    for each in made:
        each.state.journal_file.unlink(missing_ok=True)
        if each.thread.is_alive():
            each.thread.join(60)


def end_of(job):
    return datetime.fromtimestamp(job.started_at + job.walltime, UTC)


def failures(deployed):
    return getattr(read_failure(deployed.state), "tries", 0)


def test_a_job_that_got_more_time_from_oar_is_kept_until_its_new_end(accounts, deploy):
    ours = deploy(G5K)
    [job] = accounts.g5k.live_jobs()
    ours.pass_deadline("g5k")
    job.walltime += 3600
    ours.watch()
    eventually(lambda: job.deleted or ours.journal.record.deadline == end_of(job))
    assert not job.deleted

    job.walltime = 0
    ours.pass_deadline("g5k")
    ours.thread.join(60)
    assert accounts.inventory() == set()


def test_status_and_extend_start_from_the_providers_deadline(accounts, deploy):
    deploy(G5K)
    [job] = accounts.g5k.live_jobs()
    job.walltime += 3600
    assert datetime.fromisoformat(accounts.status("ours")[0]["deadline"]) == end_of(job)
    job.walltime += 3600
    accounts.run("extend", "ours", "--by", "0:30")
    assert job.walltime == 3.5 * 3600

    accounts.g5k.sites_down = {"rennes"}
    assert "g5k did not confirm the deadline" in accounts.run("status", "ours").stdout
    accounts.g5k.sites_down = set()
    accounts.g5k.end_job(job)
    assert "The machines of g5k reached their end" in accounts.run("status", "ours").stdout


def test_a_servers_tag_that_was_edited_by_hand_is_the_deadline(accounts, deploy):
    ours, later = deploy(SCALEWAY), datetime(2099, 1, 1, tzinfo=UTC)
    for server in accounts.scaleway.items["server"].values():
        server["tags"].append("e2cfl-expires=2099-01-01T00:00:00Z")
        server["tags"].remove(next(tag for tag in server["tags"] if tag.startswith("e2cfl-expires=")))
    accounts.status("ours")
    assert ours.journal.record.deadline == later


def test_a_provider_that_hangs_is_not_waited_for(accounts, deploy, monkeypatch):
    ours, released = deploy(G5K), threading.Event()
    monkeypatch.setattr(deadline, "ASK_SECONDS", 0.05)
    accounts.g5k.interfere = lambda call, perform: released.wait(60) and perform()
    assert deadline.refresh_deadlines(ours.journal).unanswered == {"g5k": "no answer within 0.05 s"}
    released.set()


def test_it_never_gives_up_while_servers_bill_and_every_command_says_so(accounts, deploy, monkeypatch):
    monkeypatch.setattr(watchdog, "_MOST_TRIES_IF_FREE", 2)
    # The servers have no deadline of their own, and the job that had one is soon gone.
    ours = deploy(BOTH.replace("1:00:00", "unlimited"))
    [job] = accounts.g5k.live_jobs()
    job.walltime = 0
    accounts.scaleway.forbidden = ("/",)
    ours.pass_deadline("g5k")
    ours.watch()
    eventually(lambda: failures(ours) > 2)
    status = accounts.run("status", "ours").stdout
    elsewhere = accounts.run("validate", accounts.scenario("another")).stderr
    for text in (status, elsewhere):
        for words in ("THE WATCHDOG IS FAILING", "insufficient permissions", "1.54 EUR", "destroy ours"):
            assert words in text
    assert accounts.status("ours")[0]["watchdog_failure"]["tries"] > 2

    accounts.scaleway.forbidden = ()
    ours.thread.join(60)
    assert accounts.inventory() == set()
    assert "WATCHDOG" not in accounts.run("validate", "another").stderr


@pytest.mark.parametrize("is_unsaved", [False, True])
def test_a_silent_site_keeps_its_job_and_does_not_keep_servers_running(
    accounts, deploy, monkeypatch, is_unsaved
):
    monkeypatch.setattr(watchdog, "_MOST_TRIES_IF_FREE", 3)
    monkeypatch.setattr(watchdog.Watchdog, "_finalize", lambda *_: None)
    ours = deploy(BOTH)
    with ours.journal.editing() as record:
        record.run.unsaved = is_unsaved
    accounts.g5k.write_config(Path.home(), username="another")
    ours.pass_deadline("g5k")
    ours.watch()
    ours.thread.join(60)
    assert [server.state for server in accounts.held("server")] == ["stopped"] * 2 * is_unsaved
    assert [job.deleted for job in accounts.g5k.live_jobs()] == [False]
    assert ("FAILED, and has stopped" in accounts.run("status", "ours").stdout) != is_unsaved


def test_an_overdue_deployment_with_no_watchdog_is_named_by_the_next_command(accounts, deploy):
    ours = deploy(SCALEWAY.replace("zone:", "deadline_job: false, zone:"))
    assert "WATCHDOG" not in accounts.run("validate", "ours").stderr
    ours.pass_deadline("scalewayinstances")
    assert "still bills 1.54 EUR an hour; NO WATCHDOG" in accounts.run("validate", "ours").stderr


def test_it_does_not_interrupt_the_users_own_destroy(accounts, deploy, monkeypatch):
    ours, looks = deploy(SCALEWAY), []
    monkeypatch.setattr(invocation, "words", ContextVar("words", default=("e2cfl", "destroy", "ours")))
    monkeypatch.setattr(watchdog.os, "kill", lambda *_: looks.append("killed"))
    real = watchdog.Watchdog._journal
    monkeypatch.setattr(watchdog.Watchdog, "_journal", lambda self: looks.append("look") or real(self))
    ours.pass_deadline("scalewayinstances")
    with ours.state.locked():
        ours.watch()
        eventually(lambda: len(looks) > 1)
        assert "killed" not in looks
    ours.thread.join(60)
    assert accounts.inventory() == set()
