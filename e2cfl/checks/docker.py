"""Docker on hosts where no engine can run."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from e2cfl.checks.peers import Peers
from e2cfl.checks.steps import Play, Step
from e2cfl.deployment.plan import Plan
from e2cfl.providers.capabilities import Cannot
from e2cfl.scenario.problems import Position, Problem
from e2cfl.scenario.tasks import runs_on_controller
from e2cfl.scenario.text import text_of

_CALL = re.compile(
    r"(?<![\w.-])docker(?:-compose\s|\s+(?:build|buildx|compose|container|cp|create|exec|image|images|info"
    r"|kill|load|logs|network|ps|pull|restart|rm|run|service|stack|start|stop|swarm|volume|wait)\b)"
)
_IN_PYTHON = re.compile(r"\b(?:deploy_docker|Docker|docker_\w+)\(")
_OWN_ENGINE = re.compile(r"\bdockerd\b|DOCKER_HOST|docker_host|podman-docker")


def docker_warnings(plan: Plan, plays: Sequence[Play], peers: Peers) -> Iterator[Problem]:
    """Warn once, of the first thing that will need an engine."""
    scenario = plan.scenario
    abilities = [(each, plan.capabilities(each, as_run=True).docker) for each in peers.services("all")]
    lacking = {each.service.lower(): can for each, can in abilities if isinstance(can, Cannot)}
    if not lacking or _OWN_ENGINE.search("\n".join(scenario.roots["workflow"].document.lines)):
        return
    for service, cannot in lacking.items():
        if (file := scenario.selection.plugins.get(service)) and (line := _first_call(file)):
            yield _warning(Position(file, line), "plugin", cannot)
            return
    for play in plays:
        # In a rehearsal, the hosts that plugins add are local too.
        hosts = peers.services(play.entry.section.hosts) or peers.services("all")[: plan.rehearsal]
        for can in (plan.capabilities(each, as_run=True).docker for each in hosts):
            if isinstance(can, Cannot) and (step := next(filter(_calls_docker, play.steps), None)):
                yield _warning(step.where.position(), "task", can)
                return


def _warning(position: Position, subject: str, cannot: Cannot) -> Problem:
    message = f"this {subject} needs a Docker engine, and {cannot.reason}"
    hint = f"it will fail here, and so will what depends on it: {cannot.hint}"
    return Problem(position, "no-docker", message, hint, "warning")


def _first_call(plugin: Path) -> int | None:
    lines = enumerate(text_of(plugin).splitlines(), 1)
    return next((number for number, line in lines if _CALL.search(line) or _IN_PYTHON.search(line)), None)


def _calls_docker(step: Step) -> bool:
    if any(runs_on_controller(each.task) for each in step.lineage):
        return False
    if step.module in ("command", "shell", "raw"):
        return bool(_CALL.search(step.command))
    is_service = step.module in ("service", "systemd", "systemd_service")
    return step.module.rpartition(".")[2].startswith("docker_") or (
        is_service and step.arguments.get("name") in ("docker", "docker.service")
    )
