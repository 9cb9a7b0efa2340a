"""Link rules and tasks that need root, on hosts whose provider cannot give it."""

import re
from collections.abc import Iterator, Sequence

from e2cfl.checks.peers import Peers
from e2cfl.checks.steps import Play, Step
from e2cfl.deployment.plan import Plan
from e2cfl.providers.capabilities import Cannot
from e2cfl.scenario.problems import Problem
from e2cfl.scenario.tasks import runs_on_controller

_ROOTS_MODULES = ("apt", "apt_key", "apt_repository", "dnf", "package", "user", "yum")
_ROOTS_COMMAND = re.compile(r"(?<![\w./-])(sudo\s|(apt|apt-get|dnf|yum)\s+(-\S+\s+)*install\b)")


def privilege_problems(plan: Plan, plays: Sequence[Play], peers: Peers) -> Iterator[Problem]:
    yield from _unshapeable_links(plan, peers)
    for play in plays:
        for machine in peers.services(play.entry.section.hosts):
            can = plan.capabilities(machine).root
            if isinstance(can, Cannot) and (
                step := next((s for s in play.steps if _needs_root(play, s)), None)
            ):
                message = f"this task may need root, which {machine.name} cannot give: {can.reason}"
                yield step.where.warning("no-root", message, can.hint)
                break


def _unshapeable_links(plan: Plan, peers: Peers) -> Iterator[Problem]:
    for number, rule in enumerate(plan.scenario.links):
        where = plan.scenario.roots["network"] / "networks" / number
        ends = ["all"] if rule.has_defaults else filter(None, [rule.src, rule.dst])
        for machine in (each for selector in ends for each in peers.services(selector)):
            if isinstance(can := plan.capabilities(machine).shaping, Cannot):
                report = where.warning if plan.rehearsal else where.error
                yield report(
                    "no-shaping", f"the links of {machine.name} cannot be shaped: {can.reason}", can.hint
                )
                break


def _needs_root(play: Play, step: Step) -> bool:
    if step.is_block or any(runs_on_controller(each.task) for each in step.lineage):
        return False
    scopes = [play.entry.play_keywords, *(each.task for each in step.lineage)]
    becomes = next((scope["become"] for scope in reversed(scopes) if "become" in scope), False)
    is_command = step.module in ("command", "shell", "raw")
    return (
        str(becomes).lower() in ("true", "yes")
        or step.module in _ROOTS_MODULES
        or bool(is_command and _ROOTS_COMMAND.search(step.command))
    )
