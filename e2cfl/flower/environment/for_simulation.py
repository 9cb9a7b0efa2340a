"""The environment in which a simulation runs the app."""

import json
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from e2cfl.errors import E2cflError
from e2cfl.flower.environment.installation import HostFacts, Installations, plan_installations
from e2cfl.flower.environment.lock import System
from e2cfl.flower.environment.resolver import Resolver
from e2cfl.flower.releases import OLDEST_SIMULATED, import_hint
from e2cfl.flower.runtime_files import importable_runtime
from e2cfl.runtime.common.app.code import AppCode
from e2cfl.runtime.common.errors import RunError
from e2cfl.runtime.common.installing.environment import activation, make_environment


@dataclass(frozen=True)
class AppEnvironment:
    python: str
    packages: str | None
    code: AppCode
    planned: Installations | None = None

    @property
    def variables(self) -> dict[str, str]:
        # The app runs in another working folder.
        paths = [
            str(Path(each).absolute()) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each
        ]
        own = {**os.environ, "PYTHONPATH": os.pathsep.join(paths), "PYTHONUNBUFFERED": "1"}
        if self.planned:
            # uv compiles nothing, so with this set every run would compile Flower again, for seconds.
            own.pop("PYTHONDONTWRITEBYTECODE", None)
        return own | activation(vars(self), importable_runtime(), own)


def named_python(python: str) -> str:
    if not (found := shutil.which(Path(python).expanduser())):
        raise E2cflError(f"--python: {python} is no program", "name a Python that has the app's libraries")
    # Not resolved: a venv's Python is a link out of it.
    return str(Path(found).absolute())


def made_environment(resolver: Resolver, for_nodes: str | None) -> AppEnvironment:
    """Make it, unless an earlier run has. `for_nodes` gets what a Ray cluster's nodes make theirs from."""
    app, flower, progress = resolver.app, resolver.flower, resolver.progress
    with progress.step("Preparing the app's environment"):
        lock = resolver.default_lock(System.here())
        hosts = {"here": HostFacts.of_controller(lock.python)}
        if for_nodes:
            origins = {each.origin for each in lock.downloads if not each.url.startswith("file:")}
            hosts["nodes"] = replace(hosts["here"], origins=origins, stored=set())
        planned = plan_installations(resolver, hosts)

        def show(line: str) -> None:
            (progress.note if line.startswith(("Installing", "Unpacking")) else progress.waiting)(line)

        try:
            made: dict[str, Any] = make_environment(planned.by_host["here"].order, show)
        except RunError as error:
            raise E2cflError(
                str(error), "correct the app's dependencies, or name an environment with --python"
            ) from None
    if for_nodes:
        Path(for_nodes, "order.json").write_text(json.dumps(planned.by_host["nodes"].order._asdict()))
        for file in planned.by_host["nodes"].files:
            link = Path(for_nodes, *file.parts[-3:])
            link.parent.mkdir(parents=True)
            link.symlink_to(file)
    hint = "" if flower or not lock.flower else import_hint(app, lock.flower, OLDEST_SIMULATED)
    return AppEnvironment(
        made["python"], made["packages"], app.code(hint, planned.own.app_is_compiled), planned
    )
