from datetime import UTC, datetime
from pathlib import Path

import pytest

from e2cfl.deployment.journal import ProviderState, Record
from e2cfl.errors import E2cflError
from e2cfl.network.addresses import Addresses, Survey
from e2cfl.providers.base import ExternalDelay
from e2cfl.providers.local import wires
from e2cfl.providers.values import Host, Label, Login

DOCKER = "172.17.0.1"


def addresses(*rows):
    """A row is a provider, a host's name and address, its other addresses, and its gateway's."""
    record = Record(
        label=Label("0" * 12, "me"), created=datetime.now(UTC), scenario_dir=Path(), rehearsal=False
    )
    surveys = {}
    for provider, name, address, others, egress in rows:
        share = record.providers.setdefault(provider, ProviderState(settings={}, machines={}))
        share.hosts.append(Host(name, Login(address), address, egress=egress))
        share.machines[name], record.roles[name] = {}, ()
        surveys[name] = Survey(True, True, "cubic", (address, *others), "192.0.2.1", 2222, {}, {})
    return Addresses(record, surveys)


def test_a_second_network_counts_within_a_provider_and_dockers_bridge_never():
    book = addresses(
        ("static", "a", "192.0.2.1", [DOCKER], ()),
        ("static", "b", "192.0.2.2", [DOCKER, "10.1.0.2"], ()),
        ("g5k", "c", "172.16.0.3", [], ()),
    )
    assert book.of("b", "a") == ("192.0.2.2", "10.1.0.2")
    assert book.of("b", "c") == ("192.0.2.2",)
    # Everyone's SSH comes from a.
    assert book.controller_ports("a", "b") == (("dport", 2222),)
    assert book.controller_ports("b", "a") == (("sport", 2222),)
    assert book.controller_ports("b", "c") == ()


def test_a_neighbour_is_not_taken_for_another_providers_host():
    book = addresses(
        ("static", "a", "172.16.0.1", [], ()),
        ("static", "b", "172.16.0.2", [], ()),
        ("g5k", "c", "172.16.0.2", [], ()),
    )
    assert (book.of("b", "a"), book.of("c", "a")) == (("172.16.0.2",), ())


def test_hosts_that_cannot_be_told_apart_are_refused():
    book = addresses(
        ("static", "outsider", "192.0.2.1", [], ()),
        ("static", "twin", "192.0.2.1", [], ()),
        ("cloud", "a", "10.0.0.1", [], ("198.51.100.1",)),
        ("cloud", "b", "10.0.0.2", [], ("198.51.100.1",)),
        ("local", "here", "10.203.0.11", [], ()),
    )
    assert book.of("a", "b") == ("10.0.0.1",)
    for name, cause in (("a", "share 198.51.100.1"), ("twin", "share 192.0.2.1"), ("here", "this machine")):
        with pytest.raises(E2cflError, match=cause):
            book.of(name, "outsider")


@pytest.mark.parametrize(
    ("delays", "cause"),
    [([2.5], "cannot give 2.5 ms"), (range(1, wires.MAX_WIRES + 2), f"up to {wires.MAX_WIRES} different")],
)
def test_delays_that_wires_cannot_give_are_refused(delays, cause):
    with pytest.raises(E2cflError, match=cause):
        wires.check([ExternalDelay("a", ("10.203.0.12",), delay, 0) for delay in delays])
