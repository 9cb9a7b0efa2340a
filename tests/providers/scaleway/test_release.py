from dataclasses import replace

import pytest

from e2cfl.errors import ProviderError
from e2cfl.providers.testing import MemoryJournal
from tests.fakes.scaleway import OTHER_PROJECT


@pytest.fixture
def rig(make_rig):
    return make_rig()


@pytest.fixture
def journal(rig):
    """Of one running server."""
    journal = MemoryJournal()
    rig.provider.create(rig.request(1), journal)
    return journal


def only(fake, kind):
    (item,) = fake.items[kind].values()
    return item


def entry(journal, kind):
    return next(each for each in journal.resources() if each.kind == kind)


@pytest.mark.parametrize("architecture", ["standalone", "private_network"])
@pytest.mark.parametrize("loose", [False, True])
def test_look_alikes_are_neither_listed_nor_touched(fake, make_rig, architecture, loose):
    fake.ignores_filters, fake.largest_page = loose, 50
    rig, journal = make_rig(architecture=architecture, ipv6=True), MemoryJournal()
    request = rig.request()
    strangers = fake.add_stranger(deployment=request.label.deployment)
    rig.provider.create(request, journal)
    fake.largest_page = 1
    assert {each.id for each in rig.provider.discover()} == {each.id for each in journal.resources()}
    rig.release([replace(each, id=None) for each in journal.resources()])
    assert fake.inventory() == strangers


def test_with_no_zone_set_every_zone_and_both_architectures_are_searched(fake, make_rig):
    for settings in ({"zone": "pl-waw-3"}, {"zone": "nl-ams-2", "architecture": "private_network"}):
        rig = make_rig(**settings)
        rig.provider.create(rig.request(1), MemoryJournal())
    assert make_rig().provider.discover() == []
    collector = make_rig(zone=None)
    collector.release(collector.provider.discover())
    assert fake.inventory() == set()


def test_a_key_may_lack_the_right_to_networks_only_if_none_is_expected(fake, make_rig):
    fake.forbidden = ["/vpc"]
    assert make_rig().provider.discover() == []
    with pytest.raises(ProviderError, match="insufficient permissions"):
        make_rig(architecture="private_network").provider.discover()
    fake.forbidden = ["/block"]
    with pytest.raises(ProviderError, match="insufficient permissions"):
        make_rig().provider.discover()


def test_an_untagged_root_volume_is_found_before_and_after_its_server_goes(fake, rig, journal):
    only(fake, "volume")["tags"] = []
    volume = entry(journal, "volume")
    assert (volume.key, volume.id) in [(each.key, each.id) for each in rig.provider.discover()]
    rig.provider.release(entry(journal, "server"))
    assert (volume.key, volume.id) in [(each.key, each.id) for each in rig.provider.discover()]


def test_a_server_whose_volume_cannot_be_tagged_is_stopped_and_kept(fake, rig, journal):
    only(fake, "volume")["tags"] = []
    fake.forbidden = ["/block/"]
    with pytest.raises(ProviderError):
        rig.provider.release(entry(journal, "server"))
    assert only(fake, "server")["state"] == "stopped"


@pytest.mark.parametrize(
    ("state", "then"),
    [("stopped", None), ("stopped in place", None), ("starting", "running"), ("stopping", "stopped")],
)
def test_a_server_is_released_from_any_state(fake, rig, journal, state, then):
    fake.lag, server = 4, only(fake, "server")
    fake.set_state(server, state)
    if then:
        fake.later(server, lambda: fake.set_state(server, then))
    rig.release(journal.resources())
    assert fake.inventory() == set()


def test_a_protected_server_is_reported_at_once_and_what_it_holds_in_time(fake, rig, journal, pauses):
    only(fake, "server")["protected"] = True
    pauses.clear()
    with pytest.raises(ProviderError, match="protected"):
        rig.provider.release(entry(journal, "server"))
    assert pauses == []
    with pytest.raises(ProviderError, match=r"gave up after 180 s.*the volume is in use"):
        rig.provider.release(entry(journal, "volume"))


def test_the_journals_id_is_enough_when_the_tags_were_removed(fake, rig, journal):
    for items in fake.items.values():
        for item in items.values():
            item["tags"] = []
    rig.release(journal.resources())
    assert fake.inventory() == set()


def test_another_projects_profile_is_not_taken_for_a_clean_release(fake, make_rig, journal, monkeypatch):
    monkeypatch.setenv("SCW_DEFAULT_PROJECT_ID", OTHER_PROJECT)
    with pytest.raises(ProviderError, match="is not in the project"):
        make_rig().provider.release(entry(journal, "server"))
    assert only(fake, "server")["state"] == "running"


def test_a_garbled_expiry_neither_hides_nor_expires_a_server(fake, rig, journal):
    only(fake, "server")["tags"].append("e2cfl-expires=soon")
    assert [each.label.expires for each in rig.provider.discover() if each.kind == "server"] == [None]


def test_a_zone_with_no_instances_matters_only_if_the_scenario_names_it(make_rig):
    assert make_rig(zone=None).provider.discover() == []
    with pytest.raises(ProviderError, match="it-mil-1"):
        make_rig(zone="it-mil-1").provider.discover()
