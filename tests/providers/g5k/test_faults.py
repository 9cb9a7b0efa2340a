"""Whatever the API does at whichever call, nothing is made twice and nothing is left."""

import threading
from dataclasses import replace

import pytest

from e2cfl.errors import ProviderError
from e2cfl.providers.g5k import api
from e2cfl.providers.testing import MemoryJournal
from e2cfl.providers.values import Host, Login
from tests.fakes.api import Reply
from tests.providers.g5k.bench import DEPLOY, LABEL, fault_at, service

SETTINGS = DEPLOY | {"ipv6": True, "firewall_rules": [{"services": ["Server"], "ports": [9092]}]}
CLIENT = Host("edge.client.1.1", Login("client"), ipv6="2001:db8:ffff::1")


def deploy(bench):
    provider, request = bench.provider(**SETTINGS), bench.request(service(quantity=2))
    provider.admit(request, bench.journal, [*provider.create(request, bench.journal), CLIENT])


def destroy(bench):
    provider = bench.provider(**SETTINGS)
    found = [each for each in provider.discover() if each.label.deployment == LABEL.deployment]
    for resource in [*bench.journal.resources(), *found]:
        provider.release(resource)
    bench.journal = MemoryJournal()


def healthy(call, perform):
    return perform()


@pytest.fixture
def others(bench):
    bench.fake.add_stranger()
    twin = bench.request(label=replace(LABEL, deployment="ffffffffffff"))
    bench.provider(**DEPLOY).create(twin, MemoryJournal())
    return bench.fake.inventory()


def calls_made_by(action, bench):
    bench.fake.calls.clear()
    action(bench)
    return len(bench.fake.calls)


@pytest.mark.parametrize(("status", "after_effect"), [(500, False), (500, True), (429, False)])
def test_one_fault_at_any_call_is_ridden_out(bench, others, status, after_effect):
    fake = bench.fake
    for index in range(calls_made_by(deploy, bench) + calls_made_by(destroy, bench)):
        jobs, deployments = len(fake.jobs), len(fake.deployments)
        fake.interfere = fault_at(index, status, after_effect)
        deploy(bench)
        assert (len(fake.jobs), len(fake.deployments)) == (jobs + 1, deployments + 1), index
        destroy(bench)
        assert fake.inventory() == others, index


@pytest.mark.parametrize("then", ["destroy", "destroy with no journal", "deploy"])
def test_an_outage_that_starts_after_any_call_leaves_nothing_behind(bench, others, monkeypatch, then):
    fake = bench.fake
    monkeypatch.setattr(api, "ATTEMPTS", 2)
    total = calls_made_by(deploy, bench)
    destroy(bench)
    for index in range(total):
        jobs, deployments = len(fake.jobs), len(fake.deployments)
        fake.calls.clear()

        def outage(call, perform, index=index):
            position = next(place for place, each in enumerate(fake.calls) if each is call)
            reply = perform() if position <= index else None
            return reply if position < index else Reply("injected", 500)

        fake.interfere = outage
        with pytest.raises(ProviderError, match="500"):
            deploy(bench)
        fake.interfere = healthy
        assert len(bench.journal.resources()) >= len(fake.jobs) - jobs, index
        if then == "deploy":
            deploy(bench)
            assert (len(fake.jobs), len(fake.deployments)) == (jobs + 1, deployments + 1), index
        elif then == "destroy with no journal":
            bench.journal = MemoryJournal()
        destroy(bench)
        assert fake.inventory() == others, index


def test_a_submission_that_lands_just_before_its_repeat_does_not_block_the_nodes(bench):
    posts = []

    def land_late(call, perform):
        if call.method == "POST":
            posts.append(perform)
            if len(posts) == 1:
                return Reply("too late", 504)
            posts[0]()
        return perform()

    bench.fake.interfere = land_late
    bench.create()
    assert len(bench.fake.jobs) == 2
    assert [each.id for each in bench.journal.resources()] == [str(bench.job.uid)]


def test_a_submission_that_lands_after_it_was_repeated_is_released_too(bench, monkeypatch):
    monkeypatch.setattr(api, "REQUEST_SECONDS", 0.5)
    late, answered = [], threading.Event()

    def hold_back(call, perform):
        if call.method == "POST" and not late:
            late.append(perform)
            answered.wait(10)
            return Reply("too late", 504)
        return perform()

    bench.fake.interfere = hold_back
    bench.create()
    answered.set()
    late[0]()
    assert len(bench.fake.live_jobs()) == 2
    bench.provider().release(*bench.journal.resources())
    assert bench.fake.inventory() == set()


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Reply("<html><p>Try later</p></html>", 503), "503: Try later\n"),
        (Reply("<html>Log in to the hotel's network</html>"), "not JSON"),
        (Reply({"sites": []}), "not understood"),
    ],
)
def test_retries_are_bounded_and_back_off(bench, pauses, reply, message):
    bench.fake.interfere = lambda call, perform: reply
    with pytest.raises(ProviderError, match=message):
        bench.provider().discover()
    assert pauses == [0.5, 1, 2, 4]
    assert len(bench.fake.calls) == 5
