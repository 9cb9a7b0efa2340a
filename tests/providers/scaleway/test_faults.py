"""The API fails, or the program dies, at each call in turn."""

import re
import threading
from collections import Counter

import pytest

from e2cfl.errors import ProviderError
from e2cfl.providers.scaleway import api, waiting
from e2cfl.providers.testing import MemoryJournal
from tests.fakes.api import Reply

ARCHITECTURES = ["standalone", "private_network"]
FAILURE = Reply({"message": "internal error", "type": "internal_error"}, 500)


def fail_before(perform):
    return FAILURE


def fail_after(perform):
    perform()
    return FAILURE


def bad_gateway(perform):
    perform()
    return Reply("<html>Bad Gateway</html>", 502)


def throttle(perform):
    return Reply({"message": "slow down"}, 429, {"Retry-After": "7"})


def each_first_attempt(fault):
    """Each call fails, and its repetition goes through."""
    attempts = Counter()

    def interfere(call, perform):
        key = (call.method, call.path, repr(call.query), call.body)
        attempts[key] += 1
        # A repeated PUT may find its own first effect still in progress, and need a third attempt.
        period = 3 if call.method == "PUT" else 2
        return fault(perform) if attempts[key] % period == 1 else perform()

    return interfere


def kinds(fake):
    return Counter(held.kind for held in fake.inventory())


def deploy(rig, request, journal):
    rig.provider.admit(request, journal, rig.provider.create(request, journal))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("fault", [fail_before, fail_after, bad_gateway, throttle])
def test_a_fault_at_every_call_makes_nothing_twice_and_leaks_nothing(fake, make_rig, architecture, fault):
    fake.interfere = each_first_attempt(fault)
    rig, journal = make_rig(architecture=architecture, ipv6=True, ssh_src_addr="192.0.2.1"), MemoryJournal()
    request = rig.request()
    assert all(offer.price_per_hour for offer in rig.provider.quote(request))
    deploy(rig, request, journal)
    network = {"gateway": 1, "gateway_ip": 1, "gateway_network": 1, "private_network": 1}
    own = {"ip": 2} if architecture == "standalone" else network
    assert kinds(fake) == {"server": 2, "volume": 2, "security_group": 1, **own}
    assert {server["state"] for server in fake.items["server"].values()} == {"running"}
    rig.release(rig.provider.discover())
    assert fake.inventory() == set()


def cut_off(fake, number):
    """The change of this number is made, and the caller hears nothing more. Says whether it came to that."""
    changes = []

    def interfere(call, perform):
        if len(changes) >= number:
            return FAILURE
        if call.method != "GET":
            changes.append(call)
        return fail_after(perform) if len(changes) == number else perform()

    fake.interfere = interfere
    return lambda: len(changes) == number


def interruptions(fake, work, prepare):
    """Yields what `prepare` returned, once `work` has been cut off at each of its changes in turn."""
    for number in range(1, 50):
        prepared = prepare()
        was_cut_off = cut_off(fake, number)
        try:
            work(*prepared)
        except ProviderError:
            assert was_cut_off()
        fake.interfere = lambda call, perform: perform()
        if not was_cut_off():
            assert number > 4
            return
        yield prepared
    pytest.fail("the work never ends")


@pytest.fixture(params=ARCHITECTURES)
def rig(request, fake, make_rig, monkeypatch):
    monkeypatch.setattr(waiting, "ATTEMPTS", 1)
    fake.lag = 0
    return make_rig(architecture=request.param, ipv6=True)


@pytest.mark.parametrize("remedy", ["journal", "discover", "create again"])
def test_a_creation_that_is_cut_off_can_be_undone_or_finished(fake, rig, remedy):
    for _, request, journal in interruptions(fake, deploy, lambda: (rig, rig.request(1), MemoryJournal())):
        if remedy == "create again":
            deploy(rig, request, journal)
            assert set(kinds(fake).values()) == {1}
            assert [server["state"] for server in fake.items["server"].values()] == ["running"]
        rig.release(rig.provider.discover() if remedy == "discover" else journal.resources())
        assert fake.inventory() == set()


def test_a_release_that_is_cut_off_is_finished_with_no_journal(fake, rig):
    def deployed():
        rig.provider.create(rig.request(1), MemoryJournal())
        next(iter(fake.items["volume"].values()))["tags"] = []
        return (rig.provider.discover(),)

    for _ in interruptions(fake, rig.release, deployed):
        rig.release(rig.provider.discover())
        assert fake.inventory() == set()


def test_a_creation_that_lands_after_its_repetition_is_released_too(fake, make_rig, monkeypatch):
    monkeypatch.setattr(api, "REQUEST_SECONDS", 0.5)
    late, finished = [], threading.Event()

    def stall(call, perform):
        if late or not (call.method == "POST" and re.search("/servers$", call.path)):
            return perform()
        late.append(perform)
        finished.wait(30)
        return FAILURE

    fake.interfere = stall
    rig, journal = make_rig(), MemoryJournal()
    rig.provider.create(rig.request(1), journal)
    finished.set()
    late[0]()
    assert kinds(fake)["server"] == 2
    rig.release(journal.resources())
    assert fake.inventory() == set()


@pytest.mark.parametrize(("fault", "least"), [(fail_before, 0.5), (throttle, 7)])
def test_retries_are_bounded_and_wait_as_long_as_asked(fake, make_rig, pauses, fault, least):
    fake.interfere = lambda call, perform: fault(perform)
    (check,) = make_rig().provider.checks()
    assert not check.passed
    assert len(fake.calls) == waiting.ATTEMPTS
    assert min(pauses) >= least


def test_an_api_that_is_not_there_is_named(fake, make_rig, monkeypatch):
    with type(fake)() as gone:
        monkeypatch.setenv("SCW_API_URL", gone.url)
    with pytest.raises(ProviderError, match=f"cannot reach {gone.url}"):
        make_rig().provider.discover()
