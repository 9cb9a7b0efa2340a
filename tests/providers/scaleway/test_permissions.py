"""A key that will not do is found out before anything runs, and the error names what it lacks."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from e2cfl.errors import ProviderError
from e2cfl.providers.testing import MemoryJournal
from tests.fakes.scaleway import SECRET_KEY, TIMER_KEY

STANDALONE = ["InstancesFullAccess", "BlockStorageFullAccess"]
PRIVATE = [*STANDALONE, "PrivateNetworksFullAccess", "VPCGatewayFullAccess", "IPAMReadOnly"]
HOUR = timedelta(hours=1)


@pytest.mark.parametrize("missing", PRIVATE)
def test_each_missing_set_is_named(fake, make_rig, missing):
    fake.permission_sets[SECRET_KEY] = [name for name in PRIVATE if name != missing]
    (check,) = make_rig(architecture="private_network").provider.checks()
    assert not check.passed
    assert check.detail.endswith(f"lacks {missing}")


@pytest.mark.parametrize(("architecture", "sets"), [("standalone", STANDALONE), ("private_network", PRIVATE)])
def test_the_named_sets_are_enough_for_a_whole_life(fake, make_rig, architecture, sets):
    fake.permission_sets[SECRET_KEY] = sets
    rig, journal = make_rig(architecture=architecture, ipv6=True), MemoryJournal()
    request = rig.request(1)
    assert "IAM does not confirm that it may also write" in rig.provider.quote(request)[0].notes[-2]
    rig.provider.admit(request, journal, rig.provider.create(request, journal))
    rig.release(rig.provider.discover())
    assert fake.inventory() == set()


def test_a_key_that_can_only_read_is_found_in_its_policies(fake, make_rig):
    fake.permission_sets[SECRET_KEY] = ["InstancesFullAccess", "AllProductsReadOnly", "IAMReadOnly"]
    assert make_rig().provider.checks()[0].detail.endswith("lacks BlockStorageFullAccess")
    fake.permission_sets[SECRET_KEY] += ["BlockStorageFullAccess"]
    (check,) = make_rig().provider.checks()
    assert check.passed and "IAM" not in check.detail


def test_a_refused_creation_names_the_set_and_leaves_no_phantom_in_the_journal(fake, make_rig):
    fake.permission_sets[SECRET_KEY] = ["InstancesFullAccess", "BlockStorageReadOnly"]
    rig, journal = make_rig(), MemoryJournal()
    with pytest.raises(ProviderError) as caught:
        rig.provider.create(rig.request(1), journal)
    assert "BlockStorageFullAccess" in caught.value.hint
    assert [each.kind for each in journal.resources()] == ["security_group"]


def test_a_timer_key_that_can_only_read_starts_no_server(fake, make_rig):
    fake.permission_sets[TIMER_KEY] = ["InstancesReadOnly"]
    rig = make_rig(terminate_timer_profile="timer")
    with pytest.raises(ProviderError, match=r"profile 'timer' .* lacks InstancesFullAccess"):
        rig.provider.quote(rig.request(1))
    with pytest.raises(ProviderError, match=r"profile 'timer' .* could not terminate"):
        rig.provider.create(rig.request(1), MemoryJournal())
    assert fake.machines.running == {}


@pytest.mark.parametrize("key", [SECRET_KEY, TIMER_KEY], ids=["main", "timer"])
def test_a_key_must_outlast_the_deadline(fake, make_rig, key):
    rig, now = make_rig(terminate_timer_profile="timer"), datetime.now(UTC)
    fake.key_expiries[key] = now + 2 * HOUR
    request = rig.request(1)
    rig.provider.quote(replace(request, label=replace(request.label, expires=now + HOUR)))
    with pytest.raises(ProviderError, match="could not stop the servers at the deadline"):
        rig.provider.quote(replace(request, label=replace(request.label, expires=now + 3 * HOUR)))
    with pytest.raises(ProviderError, match="expires at"):
        rig.provider.extend(request.label, MemoryJournal(), now + 3 * HOUR)
