"""The `e2cfl` command. A subcommand's module is imported only when it runs, so `--help` is instant."""

import atexit
import gc
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from e2cfl.cli.commands import ALIASES, COMMANDS
from e2cfl.version import __version__

_RUN_FLOWER = ("simulate", "deploy", "workflow", "finalize", "rerun")
_RUN_ANSIBLE = ("deploy", "workflow", "finalize", "layers-services")


def _note_switch(context: click.Context, parameter: click.Parameter, value: bool) -> None:
    if value:
        os.environ[f"E2C_{str(parameter.name).upper()}"] = "True"


# These are taken before the command's name and after it.
_verbose_option = click.option(
    "-v",
    "--verbose",
    is_flag=True,
    expose_value=False,
    callback=_note_switch,
    help="Show Flower's own log too.",
)
_no_report_option = click.option(
    "--no-report",
    is_flag=True,
    expose_value=False,
    callback=_note_switch,
    help="Write no report.html after a run; `report` does it later.",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = ALIASES.get(cmd_name, cmd_name)
        if name not in COMMANDS:
            from e2cfl.errors import near_miss

            if not ctx.resilient_parsing and (guess := near_miss(name, COMMANDS, cutoff=0.7)):
                ctx.fail(f"No such command '{name}'. Did you mean '{guess}'?")
            return None
        if name in _RUN_ANSIBLE and not (ctx.resilient_parsing or {"-h", "--help"} & {*sys.argv}):
            import_module("e2cfl.workflow.ansible_server").start_server_early()
        command: click.Command = import_module(f"e2cfl.cli.{name.replace('-', '_')}").command
        if name in _RUN_FLOWER and not any(each.name == "verbose" for each in command.params):
            _no_report_option(_verbose_option(command))
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        from e2cfl.cli.failures import reported
        from e2cfl.scenario.envfile import load_env_file
        from e2cfl.system import interrupts, invocation

        invocation.words.set(("e2cfl", *sys.argv[1:]))
        with interrupts.handled(), reported():
            load_env_file(Path())
            return super().invoke(ctx)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="e2cfl")
@_verbose_option
@click.option("-d", "--debug", is_flag=True, help="Show tracebacks and the libraries' logs.")
@click.option(
    "-e", "--mute_enoslib", "--mute-enoslib", is_flag=True, help="Hide enoslib's log, even with --debug."
)
@click.option(
    "-a",
    "--mute_ansible",
    "--mute-ansible",
    is_flag=True,
    help="Hide tasks and their output; the logs keep them.",
)
@click.option(
    "--ansible_forks",
    "--ansible-forks",
    type=click.IntRange(min=1),
    metavar="N",
    help="Hosts that run a task at once.",
)
@click.option("--stock-ansible", is_flag=True, help="Run every task without e2cfl's speed-ups.")
@_no_report_option
def cli(**options: object) -> None:
    """Run federated-learning experiments on Grid'5000, Scaleway, Slurm, your own hosts, or here.

    S is a scenario folder and A an artifacts folder. They default to E2C_SCENARIO_DIR and
    E2C_ARTIFACTS_DIR, which a .e2c_env file can set.
    """
    # They are read back later, once the scenario's own .e2c_env has had its say.
    os.environ.update({f"E2C_{name.upper()}": str(value) for name, value in options.items() if value})
    context = click.get_current_context()
    # `validate` first reports those that it finds in files.
    if ALIASES.get(name := str(context.invoked_subcommand), name) != "validate":
        from e2cfl.cli.variables import warn_of_unread_variables

        warn_of_unread_variables(context)
    # `status` does so itself, for the scenarios that it does not show.
    if name != "status":
        _warn_of_missed_deadlines()


def _warn_of_missed_deadlines() -> None:
    from e2cfl.deployment.state import has_deployments

    # Reading journals takes imports that most commands do without.
    if has_deployments():
        import_module("e2cfl.cli.live").warn_of_missed_deadlines()


def main() -> None:
    # Imports make many objects and little garbage; collecting them takes a fifth of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # While a thread imports the report's libraries, each system call of the others would wait 5 ms.
    sys.setswitchinterval(0.0005)
    cli(sys.argv[1:], prog_name="e2cfl", auto_envvar_prefix="E2C")
