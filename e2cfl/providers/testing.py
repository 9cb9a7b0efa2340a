"""What every provider must do, for pytest. Subclass `ProviderContract`, and give it a `rig` fixture."""

import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pytest

from e2cfl.providers.base import Provider
from e2cfl.providers.capabilities import Cannot
from e2cfl.providers.values import Label, Request, Resource
from e2cfl.scenario.machines import Machine
from e2cfl.system.keys import ensure_key_pair

_NAMES = ["edge.client.1.1", "edge.client.1.2"]
_OWNER = "tester@contract"


class MemoryJournal:
    def __init__(self) -> None:
        self.by_key: dict[tuple[str, str, str], Resource] = {}
        self.history: list[Resource] = []

    def record(self, resource: Resource) -> None:
        self.by_key[resource.key] = resource
        self.history.append(resource)

    def forget(self, resource: Resource) -> None:
        self.by_key.pop(resource.key, None)

    def resources(self) -> list[Resource]:
        return list(self.by_key.values())


@dataclass
class Rig:
    """A provider that is ready to give two machines to each of two deployments."""

    name: str
    provider: Provider[Any]
    folder: Path
    options: dict[str, Any] = field(default_factory=dict)
    """The service's keys."""
    labels: list[Label] = field(default_factory=list)

    def request(self, quantity: int = 2) -> Request:
        label = Label(secrets.token_hex(6), _OWNER)
        self.labels.append(label)
        key = self.folder / f"key-{label.deployment}"
        machines = tuple(
            Machine("edge", "Client", 1, 1, number, self.name, options=self.options)
            for number in range(1, quantity + 1)
        )
        return Request(label, machines, "same-name", timedelta(hours=1), ensure_key_pair(key), key)

    def listed(self, label: Label) -> list[Resource]:
        return [found for found in self.provider.discover() if found.label.deployment == label.deployment]

    def release(self, resources: Iterable[Resource]) -> None:
        """Release them as teardown does: the kinds of `release_order` first."""
        order = self.provider.release_order
        for resource in sorted(resources, key=lambda each: (*order, each.kind).index(each.kind)):
            self.provider.release(resource)


class ProviderContract:
    @pytest.fixture(autouse=True)
    def _release_everything(self, rig: Rig) -> Iterator[None]:
        yield
        for label in rig.labels:
            rig.release(rig.listed(label))

    def test_a_quote_covers_every_machine_and_creates_nothing(self, rig: Rig) -> None:
        request = rig.request()
        offers = rig.provider.quote(request)
        quoted = sorted(name for offer in offers for name in offer.machines)
        assert quoted == _NAMES, f"the offers are for {quoted}"
        assert not any(offer.obstacle for offer in offers), f"the rig cannot give its machines: {offers}"
        assert not rig.listed(request.label), "`quote` created something"

    def test_each_machine_gets_its_own_host_in_order_as_declared(self, rig: Rig) -> None:
        request, journal = rig.request(), MemoryJournal()
        hosts, can = rig.provider.create(request, journal), rig.provider.capabilities
        assert [host.name for host in hosts] == _NAMES, f"the hosts are {hosts}"
        assert hosts[0].login != hosts[1].login, "two hosts have one login"
        if isinstance(can.ipv6, Cannot):
            assert not any(host.ipv6 for host in hosts), "`capabilities` denies the IPv6 that the hosts have"
        cause = rig.provider.why_ended(request.label, journal, 0)
        assert cause is None, f"new hosts are said to have ended: {cause}"
        if can.extension is True:
            until = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=2)
            granted = rig.provider.extend(request.label, journal, until)
            assert granted and granted >= until, f"`capabilities` promises extension, and it gave {granted}"

    def test_what_exists_was_journaled_first_and_carries_the_label(self, rig: Rig) -> None:
        request, journal = rig.request(), MemoryJournal()
        rig.provider.create(request, journal)
        listed = rig.listed(request.label)
        found, noted = ({each.key: each.id for each in side} for side in (listed, journal.resources()))
        assert found == noted, f"`discover` lists {found}, and the journal has {noted}"
        assert all(each.label.owner == _OWNER for each in listed), f"the owner is lost: {listed}"
        first_mentions = {each.key: each for each in reversed(journal.history)}
        late = [each for each in first_mentions.values() if each.id is not None]
        assert not late, f"recorded only once they existed: {late}"

    def test_creating_again_makes_nothing_twice(self, rig: Rig) -> None:
        request, journal = rig.request(), MemoryJournal()
        rig.provider.create(request, journal)
        before = sorted(found.key for found in rig.listed(request.label))
        assert len(rig.provider.create(request, journal)) == len(_NAMES), "the second call gave other hosts"
        after = sorted(found.key for found in rig.listed(request.label))
        assert after == before, f"there was {before}, and now there is {after}"

    def test_release_needs_no_journal_and_spares_another_deployment(self, rig: Rig) -> None:
        ours, other = rig.request(), rig.request()
        for request in (ours, other):
            rig.provider.create(request, MemoryJournal())
        spared = {found.key for found in rig.listed(other.label)}
        rig.release(rig.listed(ours.label))
        assert not (left := rig.listed(ours.label)), f"still there: {left}"
        assert {found.key for found in rig.listed(other.label)} == spared, "another deployment was touched"

    def test_release_finds_what_has_no_id_yet_and_succeeds_once_it_is_gone(self, rig: Rig) -> None:
        request, journal = rig.request(), MemoryJournal()
        rig.provider.create(request, journal)
        unanswered = [replace(each, id=None) for each in journal.resources()]
        rig.release(unanswered)
        assert not (left := rig.listed(request.label)), f"not found without an id: {left}"
        rig.release(unanswered + journal.resources())
        assert not (left := rig.listed(request.label)), f"there again after a second release: {left}"
