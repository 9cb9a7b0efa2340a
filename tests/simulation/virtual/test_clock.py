"""The clock alone, against answers worked out by hand."""

import math
from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from e2cfl.runtime.simulation.virtual.clock import Clock, Exchange, Route, Shared
from e2cfl.runtime.simulation.virtual.costs import (
    Costs,
    Load,
    Path,
    Transport,
    objects_of_array,
    request_seconds,
    sending_seconds,
)
from e2cfl.runtime.simulation.virtual.hosts import scaled_hosts

FREE = Costs(0, 0, 0, 0)


@dataclass
class Clients:
    seconds: list
    up: int = 0
    speed: float = 1

    def computing_seconds(self, exchange):
        return self.seconds[exchange.client]

    def speed_of(self, client):
        return self.speed

    def reply_load(self, exchange):
        return Load(self.up, 0)

    def arrived(self, exchange):
        pass


def links(down=math.inf, up=math.inf, round_trip=0, shared=False):
    return [
        Route(Path(rate, round_trip), Shared(rate) if shared and rate < math.inf else None)
        for rate in (down, up)
    ]


def play(clients, all_links, sends, costs=FREE, cores=None):
    """Each send is its time, its client and its bytes."""
    clock, exchanges = Clock(clients, all_links, costs, cores and Shared(cores)), []
    for time, client, size in sends:
        clock.run(time)
        clock.send(exchange := Exchange(client, Load(size, 0), time))
        exchanges.append(exchange)
    clock.run(math.inf)
    return [pytest.approx((each.started, each.computed, each.arrived)) for each in exchanges]


def test_a_reply_comes_after_its_download_its_computing_and_its_upload():
    assert play(Clients([7], up=600), [links(100, 50)], [(1, 0, 300)]) == [(4, 11, 23)]


def test_clients_with_links_of_their_own_work_at_once():
    own = [links(100, 100), links(50, 100)]
    assert play(Clients([5, 1], up=100), own, [(0, 0, 200), (0, 1, 200)]) == [(2, 7, 8), (4, 5, 6)]


def test_clients_behind_one_link_share_it():
    # Both download at 50 until the first has its 100 bytes. The second gets its other 200 at 100.
    # The first uploads 100 of its 300 alone, and 200 at 50. The second then sends its last 100 alone.
    shared = [links(100, 100, shared=True)] * 2
    assert play(Clients([3, 2], up=300), shared, [(0, 0, 100), (0, 1, 300)]) == [(2, 5, 10), (4, 6, 11)]


def test_a_download_and_an_upload_do_not_share():
    shared = [links(100, 100, shared=True)] * 2
    assert play(Clients([0, 0], up=400), shared, [(0, 0, 100), (1, 1, 400)]) == [(1, 1, 5), (5, 5, 9)]


def test_a_slow_device_on_a_shared_link_keeps_to_its_own_rate():
    uplink = Shared(100)
    routes = [(Route(Path(rate), uplink), Route(Path())) for rate in (100, 10)]
    assert play(Clients([0, 0]), routes, [(0, 0, 300), (0, 1, 100)]) == [(4, 4, 4), (10, 10, 10)]


def test_a_rehearsals_clients_share_its_cores_but_not_while_they_sleep():
    sends = [(0, client, 0) for client in range(4)]
    assert play(Clients([3] * 4), [links()] * 4, sends, cores=2) == [(0, 6, 6)] * 4
    assert play(Clients([3] * 4, speed=0.25), [links()] * 4, sends, cores=2) == [(0, 12, 12)] * 4
    assert play(Clients([3]), [links()], sends[:1], cores=2) == [(0, 3, 3)]


def test_a_client_takes_one_message_at_a_time():
    sends = [(0, 0, 100), (2, 0, 100)]
    assert play(Clients([5], up=100), [links(100, 100)], sends) == [(1, 6, 7), (8, 13, 14)]


def test_the_server_takes_messages_in_turn():
    costs, three = Costs(0.5, 0, 2, 0), [links(), links(), links(down=10)]
    # The third waits 6 s for the server, and its 70 bytes then take 7 s.
    times = play(Clients([10, 20, 30]), three, [(0, client, 70) for client in range(3)], costs)
    assert times == [(2.5, 12.5, 15), (4.5, 24.5, 27), (13.5, 43.5, 46)]


def test_it_stops_at_a_deadline_or_as_soon_as_it_is_done():
    clock, exchange = Clock(Clients([5]), [links()], FREE), Exchange(0, Load(0, 0), 0)
    clock.send(exchange)
    clock.run(3, lambda: exchange.arrived)
    assert (clock.now, exchange.arrived) == (3, None)
    clock.run(100, lambda: exchange.arrived)
    assert (clock.now, exchange.arrived) == (5, 5)


def test_a_batch_costs_one_round_trip_and_otherwise_each_pair_of_objects_does():
    assert [objects_of_array(size) for size in (0, 5 * 2**20, 5 * 2**20 + 1)] == [2, 2, 3]
    assert request_seconds(Load(100, 11), Path(1000, 0.1), True) == pytest.approx((1 + 2.5) * 0.1)
    far = Path(1000, 0.1, Transport(is_batched=False))
    assert request_seconds(Load(100, 11), far, True) == pytest.approx((6 + 2.5) * 0.1)
    assert request_seconds(Load(100, 11), far, False) == pytest.approx((6 + 0.5) * 0.1)


def test_slow_start_leaves_a_long_fast_link_idle():
    # The first windows are 14,280 and 28,560 bytes, and 57,120 fill the link.
    large, bbr = Load(10**6, 0), Transport(backs_off=False)
    assert sending_seconds(large, Path(571_200, 0.1)) == pytest.approx(10**6 / 571_200 + 0.075 + 0.05)
    assert sending_seconds(large, Path(571_200, 0.1, bbr)) == pytest.approx(10**6 / 571_200)


@pytest.mark.parametrize(
    ("bits", "loss", "transport", "wanted"),
    [
        (8 * 1514, 0, Transport(), 1428),
        (8 * 1514, 0.5, Transport(), 714),
        (1e9, 0.015, Transport(), 1428 / 0.1 * 10),
        (1e9, 0.015, Transport(is_batched=False), 2 * 1428 / 0.1 * 10),
        (8 * 1514e3, 0.5, Transport(backs_off=False), 714e3),
    ],
)
def test_headers_and_loss_lower_the_rate(bits, loss, transport, wanted):
    assert Path.shaped(bits, 0.1, loss, transport).bytes_per_second == pytest.approx(wanted)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(1, 1000), min_size=1, max_size=8))
def test_a_shared_link_is_never_idle_and_the_smallest_transfer_ends_first(sizes):
    sends = [(0, client, size) for client, size in enumerate(sizes)]
    times = play(Clients([0] * len(sizes)), [links(down=10, shared=True)] * len(sizes), sends)
    assert times == [
        (end, end, end) for size in sizes for end in [sum(min(size, each) for each in sizes) / 10]
    ]


@pytest.mark.parametrize(("clients", "phones", "hosts"), [(10, 8, 5), (1000, 800, 500), (5, 4, 3), (1, 1, 1)])
def test_scaling_keeps_the_proportions_and_the_clients_of_a_host(clients, phones, hosts):
    shape = {"bits_per_second": 1e6, "delay_ms": 0, "loss_percent": 0}
    written = [{"kind": kind, "down": shape, "up": shape} for kind in ["phone"] * 4 + ["laptop"]]
    scenario = {
        "kinds": {"phone": None, "laptop": None},
        "hosts": written,
        "clients_per_host": 2,
        "tcp": "cubic",
    }
    devices, all_links = scaled_hosts(scenario, clients, None, True)
    assert [each.kind for each in devices] == ["phone"] * phones + ["laptop"] * (clients - phones)
    assert len({id(down.link) for down, _ in all_links}) == hosts


def test_scaling_leaves_one_shared_link_for_each_direction():
    down, up = ({"bits_per_second": 1e6, "delay_ms": 0, "loss_percent": 0, "shared": each} for each in "ab")
    hosts = [{"kind": "a", "down": down, "up": up}] * 2
    scenario = {"kinds": {"a": None}, "hosts": hosts, "clients_per_host": 1, "tcp": "cubic"}
    routes = scaled_hosts(scenario, 50, None, True)[1]
    assert len({id(each.link) for pair in routes for each in pair}) == 2
