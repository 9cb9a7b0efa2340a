import pytest

from e2cfl.errors import ProviderError
from e2cfl.providers.testing import MemoryJournal

L4 = "L4-1-24G"


@pytest.fixture
def quote(make_rig):
    def ask(quantity=2, **settings):
        rig = make_rig(**settings)
        return rig.provider.quote(rig.request(quantity))

    return ask


def test_the_price_has_disks_and_addresses_and_the_dearest_zone(fake, quote):
    fake.prices["fr-par-2", L4] = 0.9
    (offer,) = quote(commercial_type=L4, zone=["fr-par-1", "fr-par-2"])
    assert offer.price_per_hour == pytest.approx(2 * (0.9 + 125 * 0.00013 + 0.005))
    assert (offer.location, offer.stock, offer.quota, offer.obstacle) == (
        "fr-par-1",
        "available",
        "2 of 2",
        "",
    )
    assert {call.method for call in fake.calls} == {"GET"}


@pytest.mark.parametrize("architecture", ["standalone", "private_network"])
def test_the_journal_bills_what_was_quoted(make_rig, architecture):
    rig, journal = make_rig(architecture=architecture, ipv6=True), MemoryJournal()
    request = rig.request()
    quoted = sum(offer.price_per_hour for offer in rig.provider.quote(request))
    rig.provider.create(request, journal)
    for resources in (journal.resources(), rig.provider.discover()):
        assert sum(each.price_per_hour for each in resources) == pytest.approx(quoted)
    assert sum(each.price_per_started_hour for each in journal.resources()) == pytest.approx(quoted)
    assert all(each.created for each in journal.resources())


def test_a_price_of_zero_is_unknown(fake, quote):
    fake.prices["fr-par-1", "DEV1-S"] = None
    assert quote()[0].price_per_hour is None
    assert quote(architecture="private_network", gateway_type="VPC-GW-XL")[1].price_per_hour is None


def test_a_quota_of_one_stops_two(quote):
    assert "room for 1 L4-1-24G, not 2" in quote(commercial_type=L4)[0].obstacle


def test_another_deployment_uses_up_the_quota_and_our_own_servers_do_not(fake, make_rig):
    rig = make_rig(commercial_type=L4)
    ours = rig.request(1)
    rig.provider.create(ours, MemoryJournal())
    assert "room for 0" in rig.provider.quote(rig.request(1))[0].obstacle
    fake.stock["fr-par-1", L4] = "shortage"
    (offer,) = rig.provider.quote(ours)
    assert (offer.quota, offer.obstacle) == ("1 of 1", "")


def test_a_quota_that_cannot_be_read_is_no_obstacle(fake, quote):
    fake.forbidden = ["/iam/"]
    (offer,) = quote(commercial_type=L4)
    assert (offer.quota, offer.obstacle) == ("unknown", "")
    for words in (
        "could not be read",
        "lacks OrganizationReadOnly",
        "A new account's quota for a GPU type is 0",
    ):
        assert words in offer.notes[0]


def test_a_quota_or_stock_error_names_the_remedy_and_the_zones_with_stock(fake, make_rig, quote):
    fake.stock["fr-par-2", L4] = "shortage"
    fake.quota[L4] = 0
    rig = make_rig(commercial_type=L4)
    with pytest.raises(ProviderError) as caught:
        rig.provider.create(rig.request(1), MemoryJournal())
    for text in (caught.value.hint, quote(commercial_type=L4)[0].obstacle):
        assert "verify your identity" in text
        assert text.endswith("stock of L4-1-24G in fr-par-1, pl-waw-2")
    fake.quota[L4] = 2
    for zone in ("fr-par-2", "nl-ams-1"):
        assert quote(commercial_type=L4, zone=zone)[0].obstacle.endswith("in fr-par-1, pl-waw-2")


def test_a_shortage_is_an_obstacle_only_in_every_zone(fake, quote):
    fake.stock["fr-par-1", "DEV1-S"] = "shortage"
    assert "out of stock in fr-par-1" in quote()[0].obstacle
    (offer,) = quote(zone=["fr-par-1", "fr-par-2"])
    assert (offer.location, offer.obstacle) == ("fr-par-2", "")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"commercial_type": "L4-1-24"}, "did you mean 'L4-1-24G'"),
        ({"commercial_type": L4, "zone": "nl-ams-1"}, "not sold in nl-ams-1"),
        ({"image": "ubuntu_nobel"}, "no image ubuntu_nobel"),
        ({"image": "00000000-0000-4000-8000-000000000000"}, "no image 0000"),
        ({"commercial_type": L4, "image": "ubuntu_noble"}, "no image ubuntu_noble for L4-1-24G"),
    ],
)
def test_what_is_not_sold_is_an_obstacle(quote, settings, expected):
    assert expected in quote(**settings)[0].obstacle


def test_a_bastion_needs_a_key(fake, quote):
    fake.project_keys = []
    assert "project's SSH keys" in quote(architecture="private_network")[1].obstacle
    with pytest.raises(ProviderError, match="absent does not exist"):
        quote(architecture="private_network", bastion_key="absent")


@pytest.mark.parametrize(
    ("region", "zone"), [(None, "fr-par-2"), ("fr-par", "fr-par-2"), ("pl-waw", "pl-waw-1")]
)
def test_the_default_zone_is_the_profiles_unless_the_region_differs(quote, monkeypatch, region, zone):
    monkeypatch.setenv("SCW_DEFAULT_ZONE", "fr-par-2")
    assert quote(zone=None, region=region)[0].location == zone
