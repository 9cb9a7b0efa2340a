"""Giving each host its own clients' settings and data, and nobody else's."""

import json
import shlex
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from e2cfl.deployment.ssh import Ssh
from e2cfl.deployment.synchronize import synchronize
from e2cfl.flower.app import App
from e2cfl.flower.entry import app_of, literal_environment
from e2cfl.flower.federation import Federation
from e2cfl.flower.node_configs import PARTITION, Client, NodeConfigs, asks_if_simulated, sources_of
from e2cfl.progress import Progress
from e2cfl.runtime.common.files import FORMAT
from e2cfl.runtime.protocol import SurveyOrder
from e2cfl.scenario.load import Scenario
from e2cfl.system import masking
from e2cfl.system.files import digest, private_folder, write_atomically
from e2cfl.system.parallel import in_parallel
from e2cfl.system.relocation import original
from e2cfl.workflow.members import Member

_SURVEY_SECONDS = 300
# They share the controller's link.
_AT_ONCE = 8


def with_clients_served(
    federation: Federation,
    scenario: Scenario,
    app_conf: str | None,
    artifacts_dir: Path,
    ssh: Ssh,
    progress: Progress,
) -> Federation:
    """Send the clients' data, and write the files of their settings, which a launch sends."""
    app = app_of(federation.settings, artifacts_dir)
    if not (sources := sources_of(scenario, federation.entry, [app.folder, artifacts_dir])):
        if asks_if_simulated(app):
            progress.warn(
                f"the app takes `{PARTITION}` as the sign of a simulation, so it may train on its demo data. "
                "Name each client's own under `node_config` in the `flower` entry"
            )
        return federation
    counts = in_parallel(lambda member: _clients_on(member, federation, ssh), federation.clients)
    members = [member for member, count in zip(federation.clients, counts, strict=True) for _ in range(count)]
    machines = {machine.name: machine for machine in scenario.machines}
    configs = NodeConfigs(
        sources, app, [machines[each.host.name] for each in members], scenario.variables_of(app_conf)
    )
    for note in configs.notes:
        progress.note(note)
    by_member: dict[str, dict[int, Any]] = {}
    transfers = []
    for client, member in zip(configs.clients, members, strict=True):
        masking.remember_among(client.config)
        places = {file: _place_of(file, client, federation.home(member)) for file in client.files}
        by_member.setdefault(member.name, {})[client.partition] = _described(client, places, app)
        transfers += [(member.host.name, file, place) for file, place in places.items()]
    private_folder(federation.site.private_folder)
    for name, clients in by_member.items():
        content = {"format": FORMAT, "counts": counts, "clients": clients}
        write_atomically(federation.node_configs_file(name), json.dumps(content))
    if transfers:
        with progress.step("Sending each client's own data"):
            sent = in_parallel(lambda each: synchronize(ssh, *each, progress), transfers, _AT_ONCE)
    return replace(federation, node_configs=digest([by_member, sent if transfers else None]))


def _clients_on(member: Member, federation: Federation, ssh: Ssh) -> int:
    settings = federation.settings
    if not settings.clients_per_gpu:
        return settings.clients_per_host or 1
    order = SurveyOrder(
        is_client=True,
        per_gpu=settings.clients_per_gpu,
        per_host=settings.clients_per_host,
        needs_gpu=member.name in federation.clients_that_need_gpus,
        finds_port_for=None,
    )
    given = literal_environment(federation.entry).items()
    variables = [f"{name}={value}" for name, value in given if name.endswith("_VISIBLE_DEVICES")]
    script = shlex.join(["env", *variables, f"{federation.home(member)}/control", "survey"])
    answer = ssh.run(member.host.name, script, _SURVEY_SECONDS, json.dumps(asdict(order)), shared=True)
    return len(json.loads(answer.splitlines()[-1])["gpus"])


def _place_of(file: Path, client: Client, home: str) -> str:
    """It keeps its name, by which an app may tell its format."""
    return f"{home}/data/{client.partition}/{digest(original(file))[:12]}/{file.name}"


def _described(client: Client, places: dict[Path, str], app: App) -> dict[str, Any]:
    inside = {
        str(file.relative_to(app.folder)): places[file] for file in places if file.is_relative_to(app.folder)
    }
    outside = {str(original(file)): places[file] for file in places if not file.is_relative_to(app.folder)}
    return {
        "config": {
            key: places[each] if isinstance(each, Path) else each for key, each in client.config.items()
        },
        "links": inside,
        "sent": inside | outside,
    }
