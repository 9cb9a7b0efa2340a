"""A scenario's client hosts as a simulation needs them, and the parts of it that a simulation leaves out."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from e2cfl.errors import counted, listing
from e2cfl.flower.devices import describe_devices
from e2cfl.flower.from_scenario import clients_per_host, only_entry
from e2cfl.network.rules import LinkResolver, Shape
from e2cfl.runtime.common.devices import copied_hosts
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.machines import Machine
from e2cfl.scenario.problems import InvalidScenario, raise_on_errors


def simulated_hosts(scenario: Scenario, app_conf: str | None, clients: int) -> dict[str, Any]:
    """Return each host's kind of device and its links to and from the server."""
    entry, networks = only_entry(scenario), scenario.roots["network"] / "networks"
    assert entry.section.flower
    machines = scenario.selection.machines(entry.section.flower.clients)
    servers = scenario.selection.machines(entry.section.hosts)
    if len(servers) != 1 or not machines:
        where = entry.where / "flower" / "clients" if len(servers) == 1 else entry.where / "hosts"
        message = f"a simulation needs one server and a client, and has {len(servers)} and {len(machines)}"
        raise InvalidScenario([where.error("one-server", message, "name hosts of layers_services.yaml")])
    resolver = LinkResolver(
        scenario.links_of(app_conf)[0],
        app_conf,
        [machine.name for machine in scenario.machines],
        lambda selector: (machine.name for machine in scenario.selection.machines(selector)),
    )
    # These limits are the kernel's.
    raise_on_errors(
        each for each in resolver.problems(networks) if each.code not in ("too-many-links", "unshareable")
    )
    links, devices = (
        resolver.links_of(servers[0].name),
        describe_devices(scenario, machines, app_conf, clients),
    )
    hosts = []
    for name, kind in devices["hosts"].items():
        down, up = (links.get(pair, Shape()) for pair in ((servers[0].name, name), (name, servers[0].name)))
        if 100 in (down.loss_percent, up.loss_percent):
            message, hint = f"{name} loses every packet, so it could never join", "write a `loss` under 100%"
            raise InvalidScenario([networks.error("bad-value", message, hint, of_key=True)])
        hosts.append({"kind": kind, "down": _described(down), "up": _described(up)})
    has_links = any(each[side] != _described(Shape()) for each in hosts for side in ("down", "up"))
    return {
        "kinds": devices["kinds"],
        "hosts": hosts,
        "clients_per_host": clients_per_host(entry),
        "tcp": scenario.tcp,
        "costs": entry.section.flower.message_costs.model_dump(),
        "is_uneven": has_links or any(devices["kinds"].values()),
    }


def _described(shape: Shape) -> dict[str, Any]:
    return {key: value for key, value in asdict(shape).items() if value != ""}


def simulated_machines(scenario: Scenario, clients: int) -> list[Machine]:
    """Return the host of which each client's is a copy."""
    entry = only_entry(scenario)
    assert entry.section.flower
    machines, per_host = scenario.selection.machines(entry.section.flower.clients), clients_per_host(entry)
    places = copied_hosts(len(machines), per_host, clients)
    return [machines[places[client // per_host]] for client in range(clients)]


def left_out(scenario: Scenario, app_conf: str | None) -> list[str]:
    """Name the parts of the scenario that have no effect on its simulation."""
    return list(_left_out(scenario, app_conf))


def _left_out(scenario: Scenario, app_conf: str | None) -> Iterator[str]:
    entry, select = only_entry(scenario), scenario.selection.machines
    flower = entry.section.flower
    assert flower
    yield "the providers' machines (computing is this machine's)"
    sections = [each.section for each in scenario.entries]
    if tasks := sum(len(phase) for each in sections for phase in (each.prepare, each.launch, each.finalize)):
        yield f"the workflow's {counted(tasks, 'task')}"
    server, clients = (
        {each.name for each in select(hosts)} for hosts in (entry.section.hosts, flower.clients)
    )
    if others := [each for each in scenario.machines if each.name not in server and each.name not in clients]:
        yield f"the hosts outside the federation ({listing((each.name for each in others), 2)})"
    if any(each.device and each.name not in clients for each in scenario.machines):
        yield "the `device` of hosts that run no client"
    rules = [
        rule for rule in scenario.links_of(app_conf)[0] if not rule.app_conf or app_conf in rule.app_conf
    ]
    ends = [
        {each.name for each in select(f"{rule.src},{rule.dst}")} for rule in rules if rule.src and rule.dst
    ]
    if unused := sum(server.isdisjoint(each) or clients.isdisjoint(each) for each in ends):
        yield f"{counted(unused, 'link rule')} not between the server and a client"
    parts = {
        "the links' jitter": any(rule.jitter for rule in rules),
        "monitoring": scenario.layers.monitoring or scenario.layers.kwollect,
        "services' plugins": scenario.selection.plugins,
        "the entry's `environment`": entry.play_keywords.get("environment"),
        "the entry's `python`": flower.python,
        "the entry's `wheels`": flower.wheels,
        "the entry's `timeout`": flower.timeout,
        "`clients_per_gpu` (a host counts as having one GPU)": flower.clients_per_gpu
        and not flower.clients_per_host,
        "`warm: false` (rounds are timed as warm ones)": not flower.warm,
    }
    yield from (name for name, is_there in parts.items() if is_there)
