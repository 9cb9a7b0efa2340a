from pathlib import Path

import click

from e2cfl.api.deployment import Series, local_settings, outcome_of, request_for
from e2cfl.api.hosts import checked_plan
from e2cfl.backends.hosts.backend import DeployOptions
from e2cfl.cli import options
from e2cfl.cli.display import Display
from e2cfl.system.invocation import switch


@click.command("layers-services")
@options.scenario_argument
@options.artifacts_argument
@options.provisioning_options
def command(
    scenario_dir: Path,
    artifacts_dir: Path | None,
    local: bool,
    no_egress: bool,
    mount: tuple[Path, ...],
    skip_reach_check: bool,
    yes: bool,
) -> None:
    """Get the scenario's hosts and start a results folder. `workflow` then runs the phases one by one."""
    request = request_for(scenario_dir, artifacts_dir, local, Display())
    plan = checked_plan(request, None, local_settings(no_egress, mount), not skip_reach_check)
    chosen = DeployOptions(provision_only=True, checks_reach=not skip_reach_check)
    series = Series(
        request=request,
        plan=plan,
        options=chosen,
        parent=scenario_dir,
        yes=yes,
        report=not switch("no_report"),
    )
    outcome_of(series.run(), check=True)
