"""Mistakes in the clients' own settings and data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from e2cfl.errors import E2cflError
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.problems import InvalidScenario, Problem


def node_config_problems(
    scenario: Scenario, artifacts_dir: Path | None, app_confs: Sequence[str] | None, is_deploying: bool
) -> Iterator[Problem]:
    entries = {
        entry.number: (entry, entry.section.flower) for entry in scenario.entries if entry.section.flower
    }
    services = {each.where.path: each for each in scenario.machines if each.node_config or each.client_data}
    is_used = services or any(flower.node_config or flower.client_data for _, flower in entries.values())
    if not is_used or not scenario.selection.is_complete:
        return
    from e2cfl.flower.entry import app_of
    from e2cfl.flower.from_scenario import clients_per_host
    from e2cfl.flower.node_configs import NodeConfigs, sources_of

    running: Sequence[str | None] = app_confs or (app_confs is None and [*scenario.app_confs]) or [None]
    for entry, flower in entries.values():
        hosts = scenario.selection.machines(flower.clients)
        services = {path: each for path, each in services.items() if all(path != h.where.path for h in hosts)}
        try:
            app = app_of(flower, artifacts_dir) if artifacts_dir else None
        except E2cflError:
            # Another check tells of it.
            continue
        for app_conf in running if app and artifacts_dir else ():
            assert app and artifacts_dir
            sources = sources_of(scenario, entry, [app.folder, artifacts_dir])
            machines = [host for host in hosts for _ in range(clients_per_host(entry))]
            try:
                NodeConfigs(sources, app, machines, scenario.variables_of(app_conf))
            except InvalidScenario as error:
                for problem in error.problems:
                    # A study may still set a variable, and data is often kept out of the repository.
                    is_open = problem.code == "undefined-variable" and scenario.env_prefix in problem.message
                    is_open |= problem.code == "missing-path" and not is_deploying
                    stops_deploy = app_confs is not None
                    yield (
                        replace(problem, severity="warning", stops_deploy=stops_deploy)
                        if is_open
                        else problem
                    )
    for machine in services.values():
        key = "node_config" if machine.node_config else "client_data"
        message = f"'{key}' has no effect, as '{machine.service}' runs no client of a `flower` entry"
        yield (machine.where / key).warning("unused-key", message, "put it on the clients' service", True)
