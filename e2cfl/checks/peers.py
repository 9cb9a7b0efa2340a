"""What `_self` and the prefixes of `depends_on` stand for, and which fields those hosts have."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from e2cfl.deployment.plan import Plan
from e2cfl.providers.capabilities import Cannot
from e2cfl.scenario.machines import Machine
from e2cfl.scenario.problems import Problem
from e2cfl.scenario.workflow import Entry

G5K_NAME = "__g5k_ipv6_address__"
FIELDS = (
    *("url", "url4", "url6", "_id", "layer_id", "service_id", "machine_id", "gateway"),
    *("__address__", "__address4__", "__address6__", G5K_NAME),
)


@dataclass(frozen=True)
class Binding:
    services: tuple[Machine, ...]
    """A machine of each service that it may stand for. None are known if plugins add the hosts."""
    is_list: bool = False


class Peers:
    """Answers are kept by selector, so that many entries over many hosts stay cheap."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self.capabilities = plan, plan.capabilities
        self._selection = plan.scenario.selection
        self._services: dict[tuple[str, int | None], tuple[Machine, ...]] = {}
        self._numbered: dict[str, dict[str, Machine]] = {}

    def services(self, selector: str, most: int | None = None) -> tuple[Machine, ...]:
        """A machine of each service among the first `most` hosts."""
        if (selector, most) not in self._services:
            machines = reversed(self._selection.machines(selector)[:most])
            self._services[selector, most] = tuple({each.where.path: each for each in machines}.values())[
                ::-1
            ]
        return self._services[selector, most]

    def binding(self, entry: Entry, name: str) -> Binding | None:
        if name == "_self":
            return Binding(self.services(entry.section.hosts))
        for each in entry.section.depends_on:
            numbers = re.fullmatch(rf"{each.prefix}(\d+_\d+)", name)
            if numbers and (each.grouping == "aggregate" or "grouping" in entry.lost):
                if machine := self.numbered(each.service_selector).get(numbers[1]):
                    return Binding((machine,))
                if not (self.numbered(each.service_selector) and self._selection.is_complete):
                    return Binding(())
            if each.grouping != "aggregate" and name == each.prefix:
                dependants = len(self._selection.machines(entry.section.hosts))
                most = dependants if dependants and each.grouping == "round_robin" else None
                return Binding(self.services(each.service_selector, most), each.grouping == "asarray")
        return None

    def numbered(self, selector: str) -> dict[str, Machine]:
        """Return the selector's machines by the suffix that `aggregate` gives each."""
        if selector not in self._numbered:
            machines = self._selection.machines(selector)
            self._numbered[selector] = {f"{each.service_id}_{each.machine_id}": each for each in machines}
        return self._numbered[selector]

    def lack(self, binding: Binding, field: str) -> tuple[str, str] | None:
        """Say why a host is sure not to have that field, and what to do."""
        for machine in binding.services:
            if self._plan.lost & {"ipv6", "architecture", "environment"}:
                continue
            can = self.capabilities(machine)
            if field == G5K_NAME and can.fields is not None and field not in can.fields:
                return f"{machine.name} is not on Grid'5000", "use `url6` or `__address6__`"
            if field in ("url6", "__address6__") and isinstance(can.ipv6, Cannot):
                return f"{machine.name} gets no IPv6 address", can.ipv6.hint
        return None

    def dependency_problems(self, entry: Entry) -> Iterator[Problem]:
        dependants = self._selection.machines(entry.section.hosts)
        for index, each in enumerate(entry.section.depends_on):
            where, binding = entry.where / "depends_on" / index, Binding(self.services(each.service_selector))
            if (
                each.grouping != "asarray"
                and "array_info" in each.model_fields_set
                and "grouping" not in entry.lost
            ):
                message = f"'array_info' has no effect with {each.grouping}"
                yield (where / "array_info").warning("unused-key", message, "add `grouping: asarray`", True)
            elif each.array_info == "g5k_ipv6_hostname" and (lack := self.lack(binding, G5K_NAME)):
                yield (where / "array_info").error("no-ipv6", lack[0], "use `array_info: hostname`")
            if (
                each.grouping == "address_match"
                and dependants
                and binding.services
                and self._selection.is_complete
            ):
                selected = self._selection.machines(each.service_selector)
                may_share = any(self.capabilities(machine).overlapping_hosts for machine in binding.services)
                if not may_share and {m.name for m in dependants}.isdisjoint(m.name for m in selected):
                    message = f"no host of '{entry.section.hosts}' has the address of one selected here"
                    report = where.warning if self._selection.plugin_hosts else where.error
                    yield report("no-such-host", message, "change its selector or its grouping")
