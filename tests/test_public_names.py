"""What third parties import from the first release goes on working. Never remove a line from its list."""

from importlib import import_module
from pathlib import Path

import pytest

from e2cfl.errors import ProviderError
from e2cfl.providers.base import Detour, ExternalDelay, Provider, capabilities_of
from e2cfl.providers.capabilities import Cannot, Capabilities
from e2cfl.scenario.machines import Machine

LINES = [line.split() for line in Path(__file__).with_name("public-names-0.1.txt").read_text().splitlines()]
DELAYS = [Detour("edge.client.1.1", ("192.0.2.1",), delay_ms=20, jitter_ms=0)]


@pytest.mark.parametrize("line", LINES, ids=lambda line: ".".join(line[:2]))
def test_the_name_and_its_members_are_there(line):
    module, name, *members = line
    found = getattr(import_module(module), name)
    assert {*members} <= {*dir(found), *getattr(found, "__annotations__", ())}


class Lab(Provider):
    create = discover = release = None


def test_a_provider_that_overrides_the_former_names_is_called_by_the_new_ones():
    class Old(Lab):
        def check_detours(self, detours):
            if detours[0].delay_ms > 100:
                super().check_detours(detours)

        def set_detours(self, label, detours):
            self.applied = label, detours

    class Older(Old):
        def set_detours(self, label, detours):
            super().set_detours(label.upper(), detours)

    provider = Older(None, None)
    provider.check_external_delays(DELAYS)
    provider.set_external_delays("label", DELAYS)
    assert provider.applied == ("LABEL", DELAYS)
    with pytest.raises(ProviderError, match="lacks netem"):
        provider.check_external_delays([ExternalDelay("far", (), 200, 0)])


def test_a_provider_from_before_capabilities_is_still_asked_about_ipv6():
    class Old(Lab):
        def __init__(self):
            self.capabilities = ["its own meaning"]

        def gives_ipv6(self, machine):
            return machine.machine_id == 1

    first, second = (Machine("edge", "Client", 1, 1, number, "old") for number in (1, 2))
    assert capabilities_of(Old()) == Capabilities()
    assert capabilities_of(Old(), first).ipv6 is True
    assert isinstance(capabilities_of(Old(), second).ipv6, Cannot)


def test_the_former_names_call_a_provider_that_overrides_the_new_ones():
    class New(Lab):
        def set_external_delays(self, label, delays):
            self.applied = delays

    provider = New(None, None)
    provider.set_detours("label", DELAYS)
    assert provider.applied == DELAYS
