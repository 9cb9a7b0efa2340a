"""The devices of a federation's hosts, as the runtime reads them in a simulation and on hosts."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from e2cfl.runtime.common.files import FORMAT
from e2cfl.runtime.common.formats.packed_traces import Periods, pack
from e2cfl.scenario.device import DeviceSection, has_template
from e2cfl.scenario.document import Where
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.machines import Machine
from e2cfl.scenario.problems import InvalidScenario, short_path
from e2cfl.scenario.section import causes, explain
from e2cfl.scenario.templating import TemplateFailed, fill, is_template
from e2cfl.scenario.traces import read_capacities, read_traces
from e2cfl.system.files import private_folder, write_atomically
from e2cfl.system.relocation import located

if TYPE_CHECKING:
    from e2cfl.flower.federation import Federation

_MOST_GPUS = 64


def describe_devices(
    scenario: Scenario, machines: Sequence[Machine], app_conf: str | None, clients: int | None = None
) -> dict[str, Any]:
    """Return `kinds`, which has each service's settings, and `hosts`, which has each machine's kind.

    Of a file's devices, only as many are kept as there are `clients`.
    """
    hosts, kinds = kinds_of(machines), dict[str, Any]()
    for machine in machines:
        if hosts[machine.name] not in kinds:
            kinds[hosts[machine.name]] = (
                _settings(scenario, machine, app_conf, clients) if machine.device else None
            )
    return {"kinds": kinds, "hosts": hosts}


def kinds_of(machines: Sequence[Machine]) -> dict[str, str]:
    """Return each machine's kind of device, which is named after its service."""
    names: dict[object, str] = {}
    for machine in machines:
        if machine.where.path not in names:
            name = f"{machine.layer}.{machine.service}".lower()
            names[machine.where.path] = f"{name}.{machine.service_id}" if name in names.values() else name
    return {machine.name: names[machine.where.path] for machine in machines}


def with_devices(federation: "Federation", scenario: Scenario, app_conf: str | None) -> "Federation":
    """Add the clients' devices, and write the file that a launch sends."""
    machines = {machine.name: machine for machine in scenario.machines}
    devices = describe_devices(
        scenario,
        [machines[each.host.name] for each in federation.clients],
        app_conf,
        _most_clients(federation),
    )
    hosts = {each.name: devices["hosts"][each.host.name] for each in federation.clients}
    federation = replace(federation, devices=devices | {"hosts": hosts})
    if file := federation.devices_file:
        private_folder(file.parent)
        write_atomically(file, json.dumps({"format": FORMAT, "kinds": devices["kinds"]}))
    return federation


def _most_clients(federation: "Federation") -> int:
    settings = federation.settings
    return len(federation.clients) * max(
        (settings.clients_per_gpu or 0) * _MOST_GPUS, settings.clients_per_host or 1
    )


def filled_device(scenario: Scenario, machine: Machine, app_conf: str | None) -> DeviceSection:
    assert machine.device
    written, where = machine.device.model_dump(exclude_none=True), machine.where / "device"
    if not has_template(written):
        return machine.device
    try:
        return DeviceSection.model_validate(_filled(written, scenario.variables_of(app_conf), where))
    except ValidationError as error:
        raise InvalidScenario(explain(DeviceSection, each, where) for each in causes(error)) from None


def _filled(value: Any, variables: Mapping[str, Any], where: Where) -> Any:
    if isinstance(value, dict):
        return {key: _filled(each, variables, where / key) for key, each in value.items()}
    if isinstance(value, list):
        return [_filled(each, variables, where / index) for index, each in enumerate(value)]
    try:
        return fill(value, variables) if is_template(value) else value
    except TemplateFailed as error:
        hint = "set it in workflow_env.yaml or in a study, or add `| default(...)`"
        raise InvalidScenario([where.error("undefined-variable", str(error), hint)]) from None


def _settings(
    scenario: Scenario, machine: Machine, app_conf: str | None, clients: int | None
) -> dict[str, Any]:
    device, where = filled_device(scenario, machine, app_conf), machine.where / "device"
    settings = device.model_dump(exclude_none=True)
    if device.availability and device.availability.trace:
        traces = read_traces(_file(scenario, device.availability.trace, where / "availability" / "trace"))
        settings["availability"] = pack(
            Periods(each.starts, each.ends, each.period) for each in traces[:clients]
        )
    if device.capacity:
        settings["capacity"] = read_capacities(_file(scenario, device.capacity, where / "capacity"))[:clients]
    return settings


def _file(scenario: Scenario, name: str, where: Where) -> Path:
    if not (file := located(scenario.folder, name)).is_file():
        message, hint = f"there is no file {short_path(file)}", "the path starts in the scenario's folder"
        raise InvalidScenario([where.error("missing-path", message, hint)])
    with file.open("rb") as stream:
        if stream.read(1) in (b"\x80", b"{"):
            message, hint = (
                f"{name} is not a CSV file",
                f"make one with `e2cfl convert-trace {name} trace.csv`",
            )
            raise InvalidScenario([where.error("bad-trace", message, hint)])
    return file
