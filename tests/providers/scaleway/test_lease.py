"""Deadlines, powering off, and the timer on the server."""

import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from e2cfl.errors import ProviderError
from e2cfl.providers.testing import MemoryJournal
from tests.fakes.scaleway import SECRET_KEY, TIMER_KEY

HOUR = timedelta(hours=1)


def deploy(rig, quantity=2, expires=None):
    request, journal = rig.request(quantity), MemoryJournal()
    request = replace(request, label=replace(request.label, expires=expires))
    rig.provider.create(request, journal)
    return request, journal


def test_no_expiry_means_no_deadline(make_rig):
    rig = make_rig()
    request, journal = deploy(rig)
    assert rig.provider.deadline(request.label, journal) is None
    assert {each.label for each in rig.provider.discover()} == {request.label}


@pytest.mark.parametrize("architecture", ["standalone", "private_network"])
def test_extending_retags_everything_and_keeps_other_tags(fake, make_rig, architecture):
    rig, end = make_rig(architecture=architecture, ipv6=True), datetime.now(UTC) + HOUR
    request, journal = deploy(rig, expires=end)
    assert rig.provider.deadline(request.label, journal) == end
    assert rig.provider.extend(request.label, journal, end + HOUR) == end + HOUR
    assert rig.provider.deadline(request.label, journal) == end + HOUR
    assert {each.label.expires for each in rig.provider.discover()} == {end + HOUR}
    assert all("AUTHORIZED_KEY" in server["tags"][-1] for server in fake.items["server"].values())


def test_a_partial_extension_leaves_the_earlier_deadline(fake, make_rig):
    rig, end = make_rig(), datetime.now(UTC) + HOUR
    request, journal = deploy(rig, expires=end)
    fake.forbidden = ["/block/"]
    with pytest.raises(ProviderError, match="insufficient permissions"):
        rig.provider.extend(request.label, journal, end + HOUR)
    assert rig.provider.deadline(request.label, journal) == end


def test_powering_off_keeps_the_disks_and_creating_starts_the_same_servers(fake, make_rig):
    rig = make_rig(ipv6=True)
    request, journal = deploy(rig)
    before = journal.resources()
    fake.set_state(next(iter(fake.items["server"].values())), "stopped in place")

    assert rig.provider.power_off(request.label, journal)
    assert {server["state"] for server in fake.items["server"].values()} == {"stopped"}
    for resources in (journal.resources(), rig.provider.discover()):
        assert [each.kind for each in resources if each.price_per_hour] == ["volume", "volume"]

    rig.provider.create(request, journal)
    assert len(fake.machines.running) == 2
    assert journal.resources() == before
    restarts = zip(journal.resources(), before, strict=True)
    assert [new.kind for new, old in restarts if new.billed_since != old.billed_since] == ["server"] * 2


def test_a_disk_with_results_is_not_traded_for_stock_elsewhere(fake, make_rig):
    rig = make_rig(zone=["fr-par-1", "fr-par-2"])
    request, journal = deploy(rig)
    rig.provider.power_off(request.label, journal)
    before = fake.inventory()
    fake.sold_out.add(("fr-par-1", "DEV1-S"))
    with pytest.raises(ProviderError, match="out of stock"):
        rig.provider.create(request, journal)
    assert fake.inventory() == before


def test_one_locked_server_does_not_keep_the_others_running(fake, make_rig):
    rig = make_rig()
    request, journal = deploy(rig, 3)
    fake.set_state(next(iter(fake.items["server"].values())), "locked")
    with pytest.raises(ProviderError, match="has locked"):
        rig.provider.power_off(request.label, journal)
    assert sorted(server["state"] for server in fake.items["server"].values()) == [
        "locked",
        "stopped",
        "stopped",
    ]


def test_no_key_goes_to_a_server_unless_asked(fake, make_rig):
    deploy(make_rig())
    assert fake.user_data == {}


def test_the_timer_follows_the_expiry_tag_and_leaves_the_rest_to_gc(fake, make_rig, tmp_path):
    rig = make_rig(terminate_timer_profile="timer", ipv6=True)
    request, journal = deploy(rig, 1, expires=datetime.now(UTC) + HOUR)
    (user_data,), (server,) = fake.user_data.values(), fake.items["server"].values()
    assert SECRET_KEY not in user_data
    assert TIMER_KEY not in repr(journal.history)
    files = {each["path"]: each for each in yaml.safe_load(user_data)["write_files"]}
    assert [each["permissions"] for each in files.values() if TIMER_KEY in each["content"]] == ["0600"]
    paths = files["/etc/systemd/system/e2cfl-terminate.service"]["content"].split()[-2:]
    for name, path in zip(("program", "settings"), paths, strict=True):
        (tmp_path / name).write_text(files[path]["content"])

    def tick():
        subprocess.run([sys.executable, "-IS", "program", "settings"], cwd=tmp_path, check=True, timeout=30)
        return server["state"]

    assert tick() == "running"
    rig.provider.extend(request.label, journal, datetime.now(UTC) - timedelta(seconds=1))
    assert tick() == "stopping"
    rig.provider.discover()
    assert sorted(each.kind for each in rig.provider.discover()) == ["ip", "security_group", "volume"]
