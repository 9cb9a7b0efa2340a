import threading
from dataclasses import replace

import pytest

from e2cfl.errors import ProviderError
from e2cfl.providers.testing import MemoryJournal
from e2cfl.providers.values import Host, Login
from tests.fakes.machines import Allow

TWO_ZONES = ["fr-par-1", "fr-par-2"]
SSH = Allow("0.0.0.0/0", "tcp", (22, 22))


def filter_of(fake, host):
    (name,) = [name for name, pair in fake.machines.addresses.items() if pair[0] == host.ipv4]
    return fake.machines.filters[name]


def test_a_gpu_server_has_both_addresses_the_deployments_key_and_a_large_disk(fake, make_rig):
    rig = make_rig(ipv6=True, commercial_type="l4-1-24G")
    request = rig.request(1)
    (host,) = rig.provider.create(request, MemoryJournal())
    ((name, machine),) = fake.machines.running.items()
    assert (host.ipv4, host.ipv6) == fake.machines.addresses[name]
    assert host.login == Login(host.ipv4, keys=(request.private_key,))
    assert request.public_key in machine["keys"]
    assert [volume["size"] for volume in fake.items["volume"].values()] == [125 * 10**9]
    assert filter_of(fake, host) == [SSH]


def test_an_image_may_be_given_by_id(fake, make_rig):
    rig = make_rig(image=fake.image_id("fr-par-1", "debian_bookworm", "x86_64"))
    rig.provider.create(rig.request(1), MemoryJournal())
    assert [server["image"]["name"] for server in fake.items["server"].values()] == ["debian_bookworm"]


def test_servers_start_at_the_same_time(fake, make_rig):
    together = threading.Barrier(3, timeout=10)

    def meet(call, perform):
        if call.path.endswith("/action"):
            together.wait()
        return perform()

    fake.interfere = meet
    rig = make_rig()
    rig.provider.create(rig.request(3), MemoryJournal())
    assert not together.broken


@pytest.mark.parametrize("habit", ["sold_out", "falls_back"])
def test_without_stock_at_power_on_the_next_zone_is_tried(fake, make_rig, habit):
    getattr(fake, habit).add(("fr-par-1", "DEV1-S"))
    rig, journal = make_rig(zone=TWO_ZONES, ipv6=True), MemoryJournal()
    rig.provider.create(rig.request(), journal)
    assert len(fake.machines.running) == 2
    assert [held.kind for held in fake.inventory() if held.location == "fr-par-1"] == ["security_group"]
    assert {each.id for each in journal.resources()} == {held.id for held in fake.inventory()}
    assert "no room in fr-par-1" in rig.provider.context.progress.notes[0]


def test_a_zones_quota_spills_into_the_next(fake, make_rig):
    rig = make_rig(zone=TWO_ZONES, commercial_type="L4-1-24G")
    rig.provider.create(rig.request(), MemoryJournal())
    assert sorted(server["zone"] for server in fake.items["server"].values()) == TWO_ZONES


@pytest.mark.parametrize(
    ("commercial_type", "message", "hint"),
    [("L4-1-24G", "quota 1, current 1", "organization/quotas"), ("DEV1-S", "out of stock", "more zones")],
)
def test_no_room_says_what_to_do_and_the_journal_alone_cleans_up(
    fake, make_rig, commercial_type, message, hint
):
    fake.sold_out.add(("fr-par-1", "DEV1-S"))
    rig, journal = make_rig(commercial_type=commercial_type, ipv6=True), MemoryJournal()
    with pytest.raises(ProviderError, match=message) as raised:
        rig.provider.create(rig.request(), journal)
    assert hint in raised.value.hint
    rig.release(journal.resources())
    assert fake.inventory() == set()


def test_a_server_that_never_starts_is_given_up_on(fake, make_rig, pauses):
    fake.lag = 10**6
    rig = make_rig()
    with pytest.raises(ProviderError, match=r"gave up after 900 s waiting for server edge.* to start"):
        rig.provider.create(rig.request(1), MemoryJournal())
    assert (pauses[0], max(pauses)) == (0.1, 5)


def test_the_firewall_admits_the_deployment_and_only_the_stated_others(fake, make_rig):
    ports = [
        [9000, 9000, "client"],
        {"public": 80, "private": 80, "role": "web", "protocol": "tcp", "src_addr": "192.0.2.0/24"},
    ]
    rig, journal = make_rig(ipv6=True, ports_to_open=ports, ssh_src_addr="203.0.113.7"), MemoryJournal()
    request = rig.request()
    client, other = request.machines
    request = replace(request, machines=(client, replace(other, service_id=2, roles=("web",))))
    hosts = rig.provider.create(request, journal)
    remote = Host("cloud.server.1.1", Login("node"), ipv6="2001:db8:ffff::7", egress=("198.51.100.1",))
    for _ in range(2):
        rig.provider.admit(request, journal, [*hosts, remote])
    rig.provider.create(request, journal)

    peers = [f"{host.ipv4}/32" for host in hosts] + [f"{host.ipv6}/128" for host in [*hosts, remote]]
    common = {
        Allow("203.0.113.7/32", "tcp", (22, 22)),
        *(Allow(peer, "any") for peer in [*peers, "198.51.100.1/32"]),
    }
    assert set(filter_of(fake, hosts[0])) == common
    assert set(filter_of(fake, hosts[1])) == common | {Allow("192.0.2.0/24", "tcp", (80, 80))}


def test_a_new_ssh_source_is_let_in_by_create_and_the_old_one_dropped_by_admit(fake, make_rig):
    rig, journal = make_rig(ssh_src_addr="192.0.2.1"), MemoryJournal()
    request = rig.request(1)
    rig.provider.create(request, journal)
    moved = make_rig(ssh_src_addr="192.0.2.2", zone="fr-par-2").provider
    (host,) = moved.create(request, journal)
    assert {rule.source for rule in filter_of(fake, host)} == {"192.0.2.1/32", "192.0.2.2/32"}
    moved.admit(request, journal, [host])
    assert {rule.source for rule in filter_of(fake, host)} == {"192.0.2.2/32", f"{host.ipv4}/32"}
    assert [server["zone"] for server in fake.items["server"].values()] == ["fr-par-1"]


def test_private_servers_sit_behind_the_bastion(fake, make_rig, tmp_path):
    (tmp_path / "mine").touch()
    ports = [[81, 81, "client"], {"public": 80, "private": 8080, "role": "client", "src_addr": "0.0.0.0/0"}]
    rig = make_rig(
        architecture="private_network",
        zone="fr-par-3",
        ports_to_open=ports,
        bastion_key="mine",
        ssh_src_addr="192.0.2.1",
    )
    request, journal = rig.request(1), MemoryJournal()
    (host,) = rig.provider.create(request, journal)
    rig.provider.admit(request, journal, [host])

    (gateway,), (server,) = fake.items["gateway"].values(), fake.items["server"].values()
    address = gateway["ipv4"]["address"]
    assert host.login.jump == Login(address, "bastion", 61000, (tmp_path / "mine",))
    assert (host.login.address, host.egress) == (fake.addresses(server["id"])[0], (address,))
    assert server["public_ips"] == []
    assert gateway["bastion_allowed_ips"] == ["192.0.2.1/32"]
    assert fake.rules[gateway["id"]] == [
        {"public_port": 80, "private_ip": host.ipv4, "private_port": 8080, "protocol": "both"}
    ]
    make_rig(architecture="private_network").provider.admit(request, journal, [host])
    assert (gateway["bastion_allowed_ips"], fake.rules[gateway["id"]]) == (["0.0.0.0/0"], [])
    rig.release(rig.provider.discover())
    assert fake.inventory() == set()
