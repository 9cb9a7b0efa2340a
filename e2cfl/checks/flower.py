"""Mistakes in Flower's commands that show only as wrong figures, an endless run or an open door."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from e2cfl.checks.peers import Peers
from e2cfl.checks.steps import Play, Step
from e2cfl.deployment.plan import Plan
from e2cfl.flower import commands
from e2cfl.scenario.machines import Machine
from e2cfl.scenario.problems import Problem
from e2cfl.scenario.text import text_of


def flower_warnings(
    plan: Plan, plays: Sequence[Play], peers: Peers, artifacts_dir: Path | None
) -> Iterator[Problem]:
    links, nodes = _starting(commands.SUPERLINK, plays), _starting(commands.SUPERNODE, plays)
    yield from _partitions(plan, links, nodes)
    for play, step in links:
        if ports := commands.unprotected_ports(step.command):
            yield from _exposure(plan, step, ports, peers.services(play.entry.section.hosts))
        if commands.has_old_form(step.command) and nodes and (cause := _new_flower(plays, artifacts_dir)):
            message, hint = commands.OLD_FORM.format(cause), commands.OLD_FORM_HINT
            yield _warning(step, f"({commands.SUPERLINK})", "flower-version", message, hint)


def _starting(program: str, plays: Sequence[Play]) -> list[tuple[Play, Step]]:
    return [(play, step) for play in plays for step in play.steps if commands.starts(program, step.command)]


def _partitions(
    plan: Plan, links: list[tuple[Play, Step]], nodes: list[tuple[Play, Step]]
) -> Iterator[Problem]:
    selection = plan.scenario.selection
    counts = [len(selection.machines(play.entry.section.hosts)) for play, _ in nodes]
    servers = sum(len(selection.machines(play.entry.section.hosts)) for play, _ in links)
    if (
        servers > 1
        or not all(counts)
        or not selection.is_complete
        or not all(_runs_once(step) for _, step in nodes)
    ):
        return
    for play, step in nodes:
        found = commands.PARTITIONS.search(play.fill(step.command, step, {}))
        if found and int(found[1]) != sum(counts):
            message = f"num-partitions is {found[1]}, and the number of clients is {sum(counts)}"
            yield _warning(
                step, "(num-partitions)", "num-partitions", message, "change it, or the service's `quantity`"
            )


def _runs_once(step: Step) -> bool:
    is_limited = any(key in each.task for each in step.lineage for key in ("when", "run_once"))
    repeats = (
        step.loops
        or commands.starts(commands.SUPERNODE, step.command) > 1
        or re.search(r"\b(for|while|xargs)\b", step.command)
    )
    return not is_limited and not repeats


def _exposure(plan: Plan, step: Step, ports: set[int], servers: Sequence[Machine]) -> Iterator[Problem]:
    for server in servers:
        openings = plan.capabilities(server).openings
        sources = [each.sources for each in openings if any(each.opens(server, port) for port in ports)]
        if wide := [prefix for each in sources for prefix in each if int(prefix.rpartition("/")[2]) <= 3]:
            message = f"this SuperLink is open to {wide[0]}: anyone can run code on it and on its clients"
            hint = "remove `src_addr` from the rule; the deployment's own hosts are always admitted"
            yield _warning(step, "(--insecure)", "open-to-the-world", message, hint)


def _new_flower(plays: Sequence[Play], artifacts_dir: Path | None) -> str | None:
    if any(step.module == "pip" and "version" in step.arguments for play in plays for step in play.steps):
        return None
    installs = {
        "the workflow": " ".join(
            line
            for play in plays
            for step in play.steps
            for line in re.split(r"&&|;|\n", play.fill(step.command, step, {}))
            if "flwr" in line and (step.module == "pip" or re.search(r"\bpip\d?\b.* install\b", line))
        )
    }
    for pattern in ("pyproject.toml", "requirements*.txt", "*/pyproject.toml", "*/requirements*.txt"):
        for file in sorted(artifacts_dir.glob(pattern)) if artifacts_dir else ():
            lines = [line.partition("#")[0] for line in text_of(file).splitlines()]
            installs[f"the app's {file.name}"] = "\n".join(lines)
    return commands.cause_of_new_release(installs)


def _warning(step: Step, pattern: str, code: str, message: str, hint: str) -> Problem:
    where = step.action[2] if step.action else step.where
    return Problem(where.position_of(pattern), code, message, hint, "warning")
