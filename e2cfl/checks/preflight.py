"""What must hold before anything is reserved."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from e2cfl.checks.links import unknown_app_confs
from e2cfl.checks.review import review, uses_artifacts
from e2cfl.deployment.plan import Plan
from e2cfl.errors import E2cflError
from e2cfl.flower.plays import expansions_of
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.problems import Problem, raise_on_errors
from e2cfl.scenario.tasks import controller_warnings
from e2cfl.workflow.render import RunVariables
from e2cfl.workflow.syntax import check_syntax

_OF_THE_REACH_CHECK = ("unreachable", "closed-port")


def preflight(
    plan: Plan, artifacts_dir: Path, app_confs: Sequence[str] | None, checks_reach: bool = True
) -> Plan:
    """Return the plan with all its warnings, or raise all its errors together.

    None for `app_confs` means that a later command will choose them.
    """
    scenario = plan.scenario
    # A plugin runs before the reach check, and may open a path.
    paths_are_known = checks_reach and not plan.rehearsal and not scenario.selection.plugins
    problems = [
        _as_error(problem)
        if problem.stops_deploy and (paths_are_known or problem.code not in _OF_THE_REACH_CHECK)
        else problem
        for problem in review(plan, artifacts_dir, app_confs, is_deploying=True)
    ]
    if plan.rehearsal:
        problems += controller_warnings(scenario.entries)
    warnings = raise_on_errors(problems)
    variables = RunVariables(artifacts_dir, scenario.folder, app_conf=next(iter(app_confs or ()), None))
    check_syntax(scenario, variables, expansions_of)
    return replace(plan, problems=tuple(warnings))


def _as_error(problem: Problem) -> Problem:
    way_out = "; or `--skip-reach-check` deploys all the same" if problem.code in _OF_THE_REACH_CHECK else ""
    return replace(problem, severity="error", hint=problem.hint + way_out)


def choose_artifacts(scenario: Scenario, given: Path | None) -> Path:
    """Return the artifacts folder. A workflow that never refers to one needs none."""
    if given is None and uses_artifacts(scenario):
        hint = "give it after the scenario folder, or set E2C_ARTIFACTS_DIR in .e2c_env"
        raise E2cflError("the workflow uses an artifacts folder, and none is named", hint)
    return given or scenario.folder


def check_app_confs(scenario: Scenario, app_confs: Sequence[str]) -> None:
    raise_on_errors(unknown_app_confs(scenario, app_confs))
