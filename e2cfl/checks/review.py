"""Every check, in one pass. `validate` and `deploy` both come here."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from e2cfl.checks.ansible_files import Modules
from e2cfl.checks.devices import device_problems
from e2cfl.checks.docker import docker_warnings
from e2cfl.checks.federation import federation_problems, run_config_plays
from e2cfl.checks.flower import flower_warnings
from e2cfl.checks.host_names import host_name_warnings
from e2cfl.checks.links import link_problems, unknown_app_confs
from e2cfl.checks.monitoring import monitoring_problems
from e2cfl.checks.node_configs import node_config_problems
from e2cfl.checks.overridden import overridden_warnings
from e2cfl.checks.peers import Peers
from e2cfl.checks.plugins import plugin_problems
from e2cfl.checks.privileges import privilege_problems
from e2cfl.checks.reachability import reachability_warnings
from e2cfl.checks.shared_home import shared_home_warnings
from e2cfl.checks.sources import Sources
from e2cfl.checks.steps import plays_of
from e2cfl.checks.tasks import task_problems
from e2cfl.checks.undefined import VariableChecker
from e2cfl.checks.variables import PlayVariables
from e2cfl.deployment.plan import Plan, draft_plan
from e2cfl.progress import Progress
from e2cfl.providers.base import Context
from e2cfl.scenario.envfile import env_file_warnings, read_env_file
from e2cfl.scenario.load import Scenario, draft_scenario
from e2cfl.scenario.problems import InvalidScenario, Position, Problem, short_path
from e2cfl.scenario.tasks import texts


def validate(folder: Path, artifacts_dir: Path | None = None, app_confs: Sequence[str] = ()) -> list[Problem]:
    """Check a scenario with no credentials and no network, and run nothing of it."""
    if not folder.is_dir():
        return [
            Problem(Position(folder), "missing-file", "there is no such folder", "name a scenario's folder")
        ]
    try:
        problems = list(env_file_warnings(folder))
        if artifacts_dir is None and (named := read_env_file(folder).get("E2C_ARTIFACTS_DIR")):
            artifacts_dir = Path(named).resolve()
    except InvalidScenario as error:
        problems = error.problems
    plan = draft_plan(draft_scenario(folder), lambda _: Context(folder, Path(os.devnull), Progress()))
    problems += review(plan, artifacts_dir, app_confs or None, is_deploying=False)
    # What e2cfl cannot run yet is no mistake in the files.
    return sorted(
        {replace(each, severity="warning") if each.code == "unsupported" else each for each in problems}
    )


def review(
    plan: Plan, artifacts_dir: Path | None, app_confs: Sequence[str] | None, is_deploying: bool
) -> Iterator[Problem]:
    """Yield every problem, the plan's own included. None stands for what only `deploy` knows."""
    scenario = plan.scenario
    yield from (*plan.problems, *link_problems(scenario, app_confs or ()), *monitoring_problems(plan))
    yield from unknown_app_confs(scenario, app_confs or ())
    if artifacts_dir and not artifacts_dir.is_dir():
        yield _missing_artifacts(scenario, artifacts_dir, is_deploying)
        artifacts_dir = None
    workflow = scenario.roots["workflow"]
    if workflow.document.is_blank:
        yield workflow.warning(
            "unused-file", "the file is empty: no task will run", "add an entry, or write []"
        )
    plays, peers, modules = plays_of(scenario), Peers(plan), Modules(scenario.folder)
    sources, checker = (
        Sources(scenario.folder, artifacts_dir),
        VariableChecker(scenario, plays, peers, app_confs),
    )
    for entry in scenario.entries:
        yield from peers.dependency_problems(entry)
        yield from reachability_warnings(plan, entry, peers)
    for play in plays:
        yield from task_problems(play, modules)
        yield from overridden_warnings(play)
        yield from shared_home_warnings(play, peers)
        yield from PlayVariables(play, checker, modules, sources.folders(play)).problems()
    yield from sources.problems(plays, {each.service.lower() for each in scenario.machines}, is_deploying)
    yield from plugin_problems(scenario, is_deploying)
    yield from host_name_warnings(scenario, plays)
    yield from device_problems(scenario, app_confs)
    yield from node_config_problems(scenario, artifacts_dir, app_confs, is_deploying)
    yield from docker_warnings(plan, plays, peers)
    yield from privilege_problems(plan, plays, peers)
    yield from flower_warnings(plan, plays, peers, artifacts_dir)
    yield from federation_problems(plan, peers, artifacts_dir, is_deploying)
    for play in run_config_plays(scenario):
        yield from PlayVariables(play, checker, modules, sources.folders(play)).problems()


def uses_artifacts(scenario: Scenario) -> bool:
    sections = [entry.section for entry in scenario.entries]
    if any(each.flower for each in sections):
        return True
    early = [(each.prepare, each.launch) for each in sections]
    everything = [early, [(each.vars, each.finalize) for each in sections]]
    return any("working_dir" in text for text in texts(early)) or any(
        "artifacts_dir" in text for text in texts(everything)
    )


def _missing_artifacts(scenario: Scenario, folder: Path, is_deploying: bool) -> Problem:
    position = scenario.roots["workflow"].position_of(r"^[^#]*?\b(working_dir|artifacts_dir)\b")
    message = f"the artifacts folder {short_path(folder)} does not exist"
    hint = f"check {'the second argument' if is_deploying else '--artifacts'}, or E2C_ARTIFACTS_DIR"
    return Problem(position, "missing-path", message, hint, "error" if is_deploying else "warning")
