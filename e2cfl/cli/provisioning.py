"""What `deploy` and `layers-services` have in common."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from e2cfl import timeouts
from e2cfl.backends.base import section_of
from e2cfl.backends.hosts.run import WorkflowRun
from e2cfl.checks.preflight import choose_artifacts, preflight
from e2cfl.cli import options
from e2cfl.cli.deployments import deadline_line
from e2cfl.cli.display import Display
from e2cfl.cli.ending import conclude
from e2cfl.cli.failures import echo_err, switch
from e2cfl.cli.plan import describe_quote
from e2cfl.deployment.plan import Plan, draft_plan, provider_context
from e2cfl.deployment.quote import Quote
from e2cfl.errors import E2cflError
from e2cfl.flower.entry import resolve_early
from e2cfl.report import load_in_background
from e2cfl.scenario.load import draft_scenario

_OPTIONS = [
    click.option(
        "--local", is_flag=True, help="Rehearse on this machine, whatever providers the scenario names."
    ),
    click.option("--no-egress", is_flag=True, help="Cut local hosts off from the outside."),
    click.option(
        "--mount",
        multiple=True,
        type=click.Path(exists=True, path_type=Path),
        help="Show a folder to local hosts, read-only.",
    ),
    click.option(
        "--skip-reach-check", is_flag=True, help="Do not check that hosts reach those they depend on."
    ),
    options.yes_option,
]


def provisioning_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def checked_plan(
    scenario_dir: Path,
    artifacts_dir: Path | None,
    app_confs: tuple[str, ...] | None,
    flags: dict[str, Any],
    display: Display,
) -> tuple[Plan, Path]:
    timeouts.check()
    scenario = draft_scenario(scenario_dir, flags.get("variables"))
    scenario = replace(scenario, env=section_of(flags.get("overrides", {}), "env"))
    overrides: dict[str, Any] = {"egress": False} if flags.get("no_egress") else {}
    if flags.get("mount"):
        overrides["mounts"] = [str(folder.absolute()) for folder in flags["mount"]]
    artifacts_dir = choose_artifacts(scenario, artifacts_dir)
    draft = draft_plan(
        scenario, lambda name: provider_context(name, scenario_dir, display), flags["local"], overrides
    )
    plan = preflight(draft, artifacts_dir, app_confs, not flags.get("skip_reach_check"))
    for warning in plan.problems:
        echo_err(str(warning))
    if not (flags.get("dry_run") or flags.get("locked_by")):
        resolve_early(scenario.entries, artifacts_dir, display)
    return plan, artifacts_dir


class TerminalCallbacks:
    def __init__(self, yes: bool) -> None:
        self._yes = yes
        self._concluded: list[Path] = []

    def approve(self, quote: Quote, deployments: int) -> None:
        # The first answer covers the later repeats.
        if not quote.bills or self._concluded:
            return
        echo_err(describe_quote(quote))
        times = f", {deployments} times over" if deployments > 1 else ""
        if (
            not self._yes
            and sys.stdin.isatty()
            and not click.confirm(f"Rent these machines{times}?", err=True)
        ):
            raise E2cflError("declined; nothing was created")

    def hosts_are_up(self, run: WorkflowRun) -> None:
        # A federation's first round would wait for the import, and its finalize has time to spare.
        if not any(entry.section.flower for entry in run.scenario.entries):
            self.before_finalize()
        if line := deadline_line(run.journal.record):
            echo_err(line)

    def before_finalize(self) -> None:
        if not switch("no_report"):
            load_in_background()

    def conclude(self, run: WorkflowRun) -> None:
        conclude(run, self._concluded)
        self._concluded.append(run.results.folder)
