"""Deploying user-defined services, and the hosts that they register."""

import json
from itertools import groupby
from pathlib import Path
from typing import Any

from e2cfl.deployment.journal import Journal, Registration
from e2cfl.deployment.ssh import Ssh
from e2cfl.errors import E2cflError
from e2cfl.progress import Progress
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.plugins import available_plugins
from e2cfl.scenario.problems import short_path
from e2cfl.system.files import write_atomically
from e2cfl.system.parallel import in_parallel
from e2cfl.workflow.ansible_server import start_ansible
from e2cfl.workflow.members import Member, members_of
from e2cfl.workflow.render import connection_variables
from e2cfl.workflow.runner import scratch_environment

_LIST_ADDRESSES = "PATH=$PATH:/usr/sbin:/sbin; ip -o address show || true"


def deploy_services(
    scenario: Scenario, journal: Journal, log: Path, progress: Progress
) -> list[Registration]:
    orders = _orders(scenario, journal)
    if not orders:
        return []
    orders_file = journal.state.folder / "services.json"
    write_atomically(orders_file, json.dumps(orders, default=str))
    environment = scratch_environment(journal) | {"PYTHONDONTWRITEBYTECODE": "1"}
    registered = []
    module = ["e2cfl.services.worker", str(orders_file)]
    with (
        progress.step("Deploying user-defined services"),
        start_ansible(module, environment, log) as worker,
    ):
        hint = f"see {short_path(log)}"
        while (lines := worker.read_lines()) is not None:
            for event in map(json.loads, lines):
                if event["event"] == "log":
                    progress.output(event["service"], event["line"])
                elif event["event"] == "registered":
                    registered.append(Registration.model_validate(event))
                else:
                    if "No module named 'e2clab'" in event["cause"]:
                        hint = "import from e2cfl.services in place of e2clab.services"
                    raise E2cflError(
                        f"{short_path(Path(event['file']))}:{event['line']}: {event['cause']}", hint
                    )
        if code := worker.close(patience=30):
            raise E2cflError(f"a user-defined service ended its process with code {code}", hint)
    return registered


def members_with(registered: list[Registration], scenario: Scenario, journal: Journal) -> list[Member]:
    """List the members. A service with a plugin has the hosts that the plugin registered, and no others."""
    members = []
    for service in _by_service(scenario, journal):
        by_name = {member.name: member for member in service}
        members += [
            Member(each.name, service[0].layer, service[0].roles, by_name[each.host].host, each.fields)
            for each in registered
            if each.host in by_name
        ] or service
    return members


def _by_service(scenario: Scenario, journal: Journal) -> list[list[Member]]:
    members = members_of(scenario.machines, journal.record.hosts)
    return [list(group) for _, group in groupby(members, lambda member: member.name.rpartition(".")[0])]


def _orders(scenario: Scenario, journal: Journal) -> list[dict[str, Any]]:
    plugins = available_plugins(scenario.folder)
    machines = {machine.name: machine for machine in scenario.machines}
    connections = connection_variables(journal.record.hosts)
    orders = []
    for members in _by_service(scenario, journal):
        machine = machines[members[0].name]
        if machine.service.lower() not in plugins:
            continue
        written = scenario.layers.layers[machine.layer_id - 1].services[int(machine.where.path[-1])]
        metadata = written.model_dump(mode="json") | {
            "_id": f"{machine.layer_id}_{machine.service_id}",
            "layer_name": machine.layer,
            "layer_id": machine.layer_id,
            "service_id": machine.service_id,
            "quantity": len(members),
        }
        common = {"ansible_ssh_common_args": Ssh(journal).ansible_arguments}
        interfaces = in_parallel(lambda each: Ssh(journal).run(each.name, _LIST_ADDRESSES, 60), members)
        hosts = [
            {
                "address": member.host.login.address,
                "alias": member.name,
                "user": member.host.login.user,
                "extra": connections[member.name] | common | {"_self": member.fields},
                "interfaces": listed,
            }
            for member, listed in zip(members, interfaces, strict=True)
        ]
        orders.append({"file": str(plugins[machine.service.lower()]), "metadata": metadata, "hosts": hosts})
    return orders
