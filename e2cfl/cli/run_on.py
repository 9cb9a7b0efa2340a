"""The part of `simulate` and `sweep` that moves them to a provider's hosts."""

from dataclasses import replace
from pathlib import Path

import click

from e2cfl.backends.remote.backend import RemoteBackend
from e2cfl.backends.remote.pool import plan_of_hosts
from e2cfl.backends.simulated.backend import SimulatedBackend
from e2cfl.cli.failures import echo_err
from e2cfl.cli.provisioning import TerminalCallbacks
from e2cfl.deployment.plan import Plan
from e2cfl.progress import Progress
from e2cfl.scenario.envfile import load_env_file


def checked_hosts(folder: Path, progress: Progress) -> Plan:
    load_env_file(folder)
    plan = plan_of_hosts(folder, progress)
    for warning in plan.problems:
        echo_err(str(warning))
    return plan


def on_hosts(here: SimulatedBackend, folder: Path, yes: bool, chooses_engine: bool) -> RemoteBackend:
    plan, options = checked_hosts(folder, here.progress), here.options
    has_several = len(plan.scenario.machines) > 1
    if chooses_engine:
        options = replace(options, engine="ray" if has_several else "local")
    elif has_several and options.engine == "local":
        raise click.UsageError("--engine local would use only one of the hosts of --run-on: leave it out.")
    approve = TerminalCallbacks(yes).approve
    return RemoteBackend(
        here.app, options, here.progress, here.python, here.flwr, hosts=here.hosts, plan=plan, approve=approve
    )
