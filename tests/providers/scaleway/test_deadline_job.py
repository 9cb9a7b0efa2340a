"""The job that stops the servers while the controller is off. Its program runs for real, against the fake."""

import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from e2cfl.errors import ProviderError
from e2cfl.providers.scaleway import deadline_job
from e2cfl.providers.testing import MemoryJournal
from e2cfl.system import parallel
from tests.fakes.api import Reply
from tests.fakes.scaleway import OTHER_PROJECT, PROJECT, SECRET_KEY

HOUR, MINUTE = timedelta(hours=1), timedelta(minutes=1)
STANDALONE = ["InstancesFullAccess", "BlockStorageFullAccess"]
FOR_THE_JOB = ["IAMManager", "ServerlessJobsFullAccess", "SecretManagerFullAccess"]
PARTS = ["application", "job", "policy", "secret"]


@pytest.fixture(autouse=True)
def _time_for_a_real_run(pauses, monkeypatch, fake):
    """A wait that never sleeps can use up its polls before the job's process has ended."""
    instant = parallel.pause
    monkeypatch.setattr(
        parallel, "pause", lambda seconds: time.sleep(seconds / 20) if fake.runs_jobs else instant(seconds)
    )


def this_minute():
    return datetime.now(UTC).replace(second=0, microsecond=0)


def deploy(rig, expires, journal=None):
    request, journal = rig.request(2), journal or MemoryJournal()
    request = replace(request, label=replace(request.label, expires=expires))
    rig.provider.create(request, journal)
    return request, journal


def states(fake, rig):
    for _ in range(2):
        rig.provider.discover()
    return [server["state"] for server in fake.items["server"].values()]


def test_it_powers_off_this_deployments_servers_once_they_have_expired(fake, make_rig):
    rig, now = make_rig(), this_minute()
    fake.runs_jobs = True
    request, journal = deploy(rig, now + HOUR)
    deploy(rig, now + 5 * HOUR)
    assert fake.run_jobs_due_at(now + HOUR) == ["succeeded"]
    assert states(fake, rig) == ["running"] * 4

    rig.provider.extend(request.label, journal, now)
    assert fake.run_jobs_due_at(now) == ["succeeded"]
    assert states(fake, rig) == ["stopped", "stopped", "running", "running"]
    assert len(fake.items["volume"]) == 4
    assert [each.kind for each in rig.provider.stopped(journal)] == ["server"] * 2


def test_a_run_that_fails_is_made_good_ten_minutes_later(fake, make_rig):
    rig, now = make_rig(), this_minute()
    deploy(rig, now)
    fake.interfere = lambda call, perform: Reply("down", 503)
    assert fake.run_jobs_due_at(now) == ["failed"]
    fake.interfere = lambda call, perform: perform()
    assert fake.run_jobs_due_at(now + 10 * MINUTE) == ["succeeded"]
    assert states(fake, rig) == ["stopped"] * 2


def test_its_key_has_few_rights_an_expiry_and_no_other_home(fake, make_rig):
    rig, end = make_rig(), this_minute() + HOUR
    request, journal = deploy(rig, end)
    rig.provider.extend(request.label, journal, end + HOUR)
    ((key, secret),) = [(each, each["secret"]) for each in fake.items["api_key"].values()]
    assert fake.permission_sets[secret] == [
        "InstancesServerList",
        "InstancesServerRead",
        "InstancesServerStop",
    ]
    assert [rule["project_ids"] for each in fake.items["policy"].values() for rule in each["rules"]] == [
        [PROJECT]
    ]
    assert datetime.fromisoformat(key["expires_at"]) == end + 4 * HOUR
    assert list(fake.secret_values.values()) == [secret]
    assert fake.user_data == {}
    others = {kind: items for kind, items in fake.items.items() if kind != "api_key"}
    assert secret not in repr([journal.history, others])
    assert SECRET_KEY not in repr(fake.items)


def test_its_parts_are_journalled_first_and_go_with_the_deployment(fake, make_rig):
    rig = make_rig()
    request, journal = deploy(rig, this_minute() + HOUR)
    assert sorted(each.kind for each in journal.history if each.kind in PARTS and not each.id) == PARTS
    assert {each.key for each in rig.listed(request.label)} == {each.key for each in journal.resources()}
    rig.release(rig.listed(request.label))
    rig.release(journal.resources())
    assert fake.inventory() == set()


def test_another_projects_gc_does_not_see_its_key(fake, make_rig, monkeypatch):
    deploy(make_rig(), this_minute() + HOUR)
    monkeypatch.setenv("SCW_DEFAULT_PROJECT_ID", OTHER_PROJECT)
    assert make_rig().provider.discover() == []


def test_a_job_that_cannot_work_rents_nothing(fake, make_rig, monkeypatch):
    monkeypatch.setattr(deadline_job, "PERMISSIONS", ["InstancesServerRead"])
    fake.runs_jobs = True
    with pytest.raises(ProviderError, match=r"would stop the servers at the deadline fails: .*403"):
        deploy(make_rig(), this_minute() + HOUR)
    assert fake.items["server"] == {}


@pytest.mark.parametrize("missing", [*FOR_THE_JOB, None])
def test_a_key_that_may_not_make_it_is_told_so_by_the_quote(fake, make_rig, missing):
    fake.permission_sets[SECRET_KEY] = [*STANDALONE, *(name for name in FOR_THE_JOB if name != missing)]
    rig = make_rig()
    notes = " ".join(rig.provider.quote(rig.request(1))[0].notes)
    assert rig.provider.enforces_deadline() == (missing is None)
    assert [name for name in FOR_THE_JOB if name in notes] == [missing] * bool(missing)
    deploy(rig, this_minute() + HOUR)
    assert len(fake.items["job"]) == (missing is None)


@pytest.mark.parametrize("first", ["2026-12-31T23:59", "2028-02-28T22:05", "2026-06-01T00:00"])
def test_the_schedule_names_every_try(first):
    start = datetime.fromisoformat(first)
    fields = [{*map(int, field.split(","))} for field in deadline_job._schedule(start).split()[:4]]
    for moment in (start + 10 * MINUTE * number for number in range(18)):
        assert all(map(set.__contains__, fields, (moment.minute, moment.hour, moment.day, moment.month)))
