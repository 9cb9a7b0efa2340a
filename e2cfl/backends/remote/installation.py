"""Gives each host the runtime, the app and its environment."""

import json
import secrets
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from e2cfl.deployment.journal import Journal
from e2cfl.deployment.ssh import Ssh
from e2cfl.deployment.transfer import send
from e2cfl.errors import E2cflError
from e2cfl.flower.environment import store
from e2cfl.flower.environment.for_simulation import AppEnvironment
from e2cfl.flower.environment.installation import Installations, plan_installations
from e2cfl.flower.environment.lock import System
from e2cfl.flower.environment.resolver import Resolver
from e2cfl.flower.environment.survey import Survey
from e2cfl.flower.releases import OLDEST_SIMULATED, import_hint
from e2cfl.flower.runtime_files import RUNTIME
from e2cfl.flower.secrets import secrets_of
from e2cfl.flower.staging import sent_once
from e2cfl.providers.values import Host
from e2cfl.runtime.common.app.contents import SECRETS, files_in
from e2cfl.runtime.common.errors import RunError
from e2cfl.runtime.common.files import FORMAT
from e2cfl.runtime.common.installing.environment import INSTALL_SECONDS, activation
from e2cfl.runtime.common.ray_release import check_can_be_closed
from e2cfl.system.parallel import in_parallel

_ASK_SECONDS = 300


@dataclass(frozen=True)
class ReadyHost:
    host: Host
    folder: str
    """It holds `app`, `e2cfl_runtime`, and a results folder for each trial."""
    launcher: str
    """The start of a script that runs a command of the runtime's `on_host`."""
    cpus: int = 0
    gpus: tuple[str, ...] = ()
    has_exclusive_gpus: bool = False

    @property
    def name(self) -> str:
        return self.host.name

    def script(self, *arguments: str) -> str:
        return f"{self.launcher} {shlex.join(arguments)}"


def check_ray(resolver: Resolver) -> None:
    """Refuse a Ray that is too old, before any host is waited or paid for."""
    lock = resolver.default_lock(System.here())
    try:
        for ray in (each for each in lock.downloads if each.name == "ray"):
            check_can_be_closed(ray.version)
    except RunError as error:
        raise E2cflError(str(error)) from None


def install(
    journal: Journal, resolver: Resolver, source: Path, python: str | None
) -> tuple[AppEnvironment, list[ReadyHost]]:
    """With `python`, the hosts have the app's libraries there already."""
    app, ssh, hosts = resolver.app, Ssh(journal), journal.record.hosts
    planned = None if python else _plan(journal, resolver)
    files, folders = (
        _bundle(source, secrets_of(app)),
        {host.name: _new_folder(journal, host) for host in hosts},
    )

    def send_to(host: Host) -> None:
        send(ssh, host.name, folders[host.name], files)
        if planned and (own := planned.by_host[host.name]).files:
            send(ssh, host.name, own.order.cache, {store.name_in_cache(file): file for file in own.files})

    def make_ready(host: Host) -> ReadyHost:
        folder, made = folders[host.name], {"python": python, "packages": None}
        if planned:
            make = f"cd {shlex.quote(folder)} && python3 -m e2cfl_runtime.common.installing.environment"
            order = json.dumps(planned.by_host[host.name].order._asdict())
            made = json.loads(ssh.run(host.name, make, INSTALL_SECONDS, order).splitlines()[-1])
        ready = ReadyHost(host, folder, _launcher(made, folder))
        facts = json.loads(ssh.run(host.name, ready.script("describe"), _ASK_SECONDS).splitlines()[-1])
        return replace(
            ready, cpus=facts["cpus"], gpus=tuple(facts["gpus"]), has_exclusive_gpus=facts["is_exclusive"]
        )

    resolver.progress.waiting("sending the app and its packages")
    in_parallel(send_to, hosts)
    resolver.progress.waiting("installing")
    # The first in this thread, where Ctrl-C can end it. The others mostly find its work in their cache.
    ready = [make_ready(hosts[0]), *in_parallel(make_ready, hosts[1:])]
    if not planned:
        return AppEnvironment(str(python), None, app.code()), ready
    flower = planned.lock.flower
    hint = "" if resolver.flower or not flower else import_hint(app, flower, OLDEST_SIMULATED)
    return AppEnvironment("", None, app.code(hint, planned.own.app_is_compiled), planned), ready


def _plan(journal: Journal, resolver: Resolver) -> Installations:
    survey, ssh, names = (
        Survey(resolver, None, {}),
        Ssh(journal),
        [host.name for host in journal.record.hosts],
    )
    facts = in_parallel(lambda name: survey.read(ssh.run(name, survey.script, _ASK_SECONDS)), names)
    if resolver.with_ray:
        # Ray needs one version of Python on all its nodes.
        common = set.intersection(*({*each.pythons} for each in facts))
        facts = [
            replace(each, pythons={v: p for v, p in each.pythons.items() if v in common}) for each in facts
        ]
    return sent_once(plan_installations(resolver, dict(zip(names, facts, strict=True))), journal)


def _bundle(app: Path, variables: dict[str, str]) -> dict[str, Path | bytes]:
    files: dict[str, Path | bytes] = {"token": secrets.token_hex(32).encode()}
    files[SECRETS] = json.dumps({"format": FORMAT, "variables": variables}).encode()
    for name, folder in {"e2cfl_runtime": RUNTIME, "app": app}.items():
        files |= {f"{name}/{file.relative_to(folder)}": file for file in files_in(folder, True)}
    return files


def _new_folder(journal: Journal, host: Host) -> str:
    folder = f"{host.folder or '/var/tmp'}/e2cfl-simulation-{secrets.token_hex(6)}"
    with journal.editing() as record:
        record.host_folders.setdefault(host.name, []).append(folder)
    return folder


def _launcher(environment: dict[str, str | None], folder: str) -> str:
    paths = activation(environment, Path(folder), {})
    if "/" not in str(environment["python"]):
        del paths["PATH"]
    exports = [f'{name}={shlex.quote(value)}"${{{name}:+:${name}}}"' for name, value in paths.items()]
    # Ray makes its token a condition of every connection, on ports that strangers may reach.
    exports += [
        "RAY_AUTH_MODE=token",
        f"RAY_AUTH_TOKEN_PATH={shlex.quote(folder)}/token",
        "PYTHONUNBUFFERED=1",
    ]
    python = shlex.quote(str(environment["python"]))
    return f"export {' '.join(exports)}; cd / && exec {python} -m e2cfl_runtime.simulation.on_host"
