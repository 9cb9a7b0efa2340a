import sys
from pathlib import Path

import click

from e2cfl.api.watching import stop
from e2cfl.backends.recovery import recover_and_destroy
from e2cfl.cli import options
from e2cfl.cli.display import Display
from e2cfl.cli.failures import FAILED, describe, echo_err
from e2cfl.deployment.discovery import FoundDeployment, Providers, find_deployments, remove
from e2cfl.deployment.plan import providers_at_hand
from e2cfl.deployment.state import current_owner
from e2cfl.detached.record import RunRecord
from e2cfl.errors import E2cflError, suggest
from e2cfl.text import moment, table


@click.command("gc")
@click.argument("deployment", required=False)
@click.option(
    "--scenario",
    type=options.FOLDER,
    envvar="E2C_SCENARIO_DIR",
    help="Use this scenario's profiles and zones.",
)
@options.yes_option
def command(deployment: str | None, scenario: Path | None, yes: bool) -> None:
    """List what e2cfl made, by asking the providers; it needs no local state.

    Then remove your own expired deployments, or the DEPLOYMENT that you name.
    """
    display = Display()
    providers = {}
    for name, provider in providers_at_hand(scenario.resolve() if scenario else None, display).items():
        if provider.is_set_up():
            providers[name] = provider
        else:
            echo_err(f"{name} was not asked: it has no credentials here")
    deployments, failures = find_deployments(providers)
    for failure in failures:
        echo_err(f"error: {failure}")
    click.echo(_table(deployments) if deployments else "Nothing made by e2cfl was found.")
    if deployment:
        to_remove = [found for found in deployments if found.deployment == deployment]
        if not to_remove:
            known = [found.deployment for found in deployments]
            raise E2cflError(
                f"no provider lists a deployment '{deployment}'", suggest(deployment, known, "Deployments")
            )
    else:
        to_remove = [found for found in deployments if found.is_own_and_expired]
    if deployments and not to_remove:
        echo_err(
            f"No deployment of {current_owner()} has expired. `e2cfl gc DEPLOYMENT` removes one by name."
        )
    removed = (
        [_remove(found, providers, display) for found in to_remove]
        if to_remove and _confirmed(to_remove, yes)
        else []
    )
    if failures or not all(removed):
        sys.exit(FAILED)


def _table(deployments: list[FoundDeployment]) -> str:
    rows = [
        [each.deployment, each.owner, moment(each.expires) if each.expires else "never", provider, resource]
        for each in deployments
        for provider, resource in each.resources
    ]
    return table(["DEPLOYMENT", "OWNER", "EXPIRES", "PROVIDER", "RESOURCE"], rows)


def _confirmed(to_remove: list[FoundDeployment], yes: bool) -> bool:
    names = ", ".join(f"{found.deployment} of {found.owner}" for found in to_remove)
    if not yes and not sys.stdin.isatty():
        raise E2cflError(f"there is no terminal to confirm the removal of {names}", "add --yes")
    return yes or click.confirm(f"Remove {names}, disks included?", err=True)


def _remove(found: FoundDeployment, providers: Providers, display: Display) -> bool:
    try:
        for record in RunRecord.all():
            if record.submitted and record.submitted.deployment == found.deployment:
                stop(record.folder, progress=display)
        with display.step(f"Removing {found.deployment}"):
            remove(found, providers, lambda journal: recover_and_destroy(journal, display))
    except E2cflError as error:
        echo_err(describe(error))
        return False
    echo_err(f"Nothing is left of {found.deployment}.")
    return True
