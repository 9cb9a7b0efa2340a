"""Mistakes in a service's `device`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from e2cfl.scenario.limits import MAX_HOSTS
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.problems import InvalidScenario, Problem
from e2cfl.scenario.traces import RATE


def device_problems(scenario: Scenario, app_confs: Sequence[str] | None) -> Iterator[Problem]:
    """Check them for a run on hosts. None for `app_confs` means that a later command will choose them."""
    services = {machine.where.path: machine for machine in scenario.machines if machine.device}
    if not services or not scenario.selection.is_complete or "device" in scenario.lost:
        return
    from e2cfl.flower.devices import describe_devices, filled_device

    federations = [entry.section.flower for entry in scenario.entries if entry.section.flower]
    clients = [
        (each, {one.where.path for one in scenario.selection.machines(each.clients)}) for each in federations
    ]
    running: Sequence[str | None] = app_confs or (app_confs is None and [*scenario.app_confs]) or [None]
    for path, machine in services.items():
        where, own = machine.where / "device", [flower for flower, paths in clients if path in paths]
        if not own:
            message = f"'device' has no effect, as '{machine.service}' runs no client of a `flower` entry"
            yield where.warning("unused-key", message, "put it on the clients' service", of_key=True)
        for app_conf in running if own else ():
            try:
                (settings,) = describe_devices(scenario, [machine], app_conf, MAX_HOSTS)["kinds"].values()
            except InvalidScenario as error:
                for problem in error.problems:
                    # A study or a later command may still set the variable.
                    is_open = problem.code == "undefined-variable"
                    yield (
                        replace(problem, severity="warning", stops_deploy=app_confs is not None)
                        if is_open
                        else problem
                    )
                continue
            device = filled_device(scenario, machine, app_conf)
            if device.speed and device.speed.bounds[1] > 1:
                message = "a speed above 1 can only be simulated, since a host cannot be made faster"
                hint = "write 1 at most, or give a distribution `max: 1`"
                yield (where / "speed").warning("too-fast", message, hint).stopping_deploy()
            if any(speed > 1 or rate for speed, rate in settings.get("capacity", ())):
                message = "a device's own link, and a speed above 1, can only be simulated"
                hint = f"for hosts, remove the column {RATE}, and write the links in network.yaml"
                yield (where / "capacity").warning("too-fast", message, hint).stopping_deploy()
            if (device.availability or device.dropout) and any(flower.insecure for flower in own):
                message = "on hosts, lost replies need the SuperNodes' keys, by which the server knows each"
                yield where.warning("bad-value", message, "remove `insecure: true`", True).stopping_deploy()
