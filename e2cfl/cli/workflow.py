from pathlib import Path

import click

from e2cfl.checks.preflight import check_app_confs
from e2cfl.cli import options
from e2cfl.cli.live import load_deployed_scenario
from e2cfl.cli.phases import run_and_conclude
from e2cfl.scenario.workflow import PHASES, Phase


class _PhaseLast(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Click fills an optional argument first, and would take a lone phase for S.
        given, _, _ = self.make_parser(ctx).parse_args(list(args))
        if given.get("scenario_dir") in PHASES and not isinstance(given.get("phase"), str):
            args = [options.default_scenario_dir(), *args]
        return super().parse_args(ctx, args)


@click.command("workflow", cls=_PhaseLast)
@options.scenario_argument
@click.argument("phase", type=click.Choice(PHASES))
@options.app_conf_option
@click.option("--finalize", is_flag=True, help="Finalize after each launch.")
@options.rehearsal_option
def command(scenario_dir: Path, phase: Phase, app_conf: tuple[str, ...], finalize: bool, local: bool) -> None:
    """Run one phase on the live hosts, from workflow.yaml as it is now."""
    scenario = load_deployed_scenario(scenario_dir, local)
    check_app_confs(scenario, app_conf)
    phases: list[Phase] = [phase, "finalize"] if finalize and phase == "launch" else [phase]
    run_and_conclude(scenario, local, phases, () if phase == "prepare" else app_conf)
