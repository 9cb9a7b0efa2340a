"""`E2C_` variables that nothing reads, which would otherwise be ignored without a word."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from e2cfl.cli.commands import ALIASES, COMMANDS
from e2cfl.cli.failures import echo_err
from e2cfl.errors import near_miss
from e2cfl.scenario.defaults import VARIABLES
from e2cfl.scenario.envfile import env_file_names
from e2cfl.scenario.problems import Problem

_PREFIX = "E2C_"
_OTHERS = """SCENARIO_DIR ARTIFACTS_DIR STATE_DIR CACHE_DIR OWNER CONDA_CHANNEL REACH_SECONDS SILENCE_SECONDS
    DEBUG VERBOSE MUTE_ANSIBLE MUTE_ENOSLIB ANSIBLE_FORKS STOCK_ANSIBLE NO_REPORT DURATION REPEAT"""
_READ = (*VARIABLES, *(_PREFIX + name for name in _OTHERS.split()))
# Those of E2Clab that cannot have an effect here, by the reason.
_WITHOUT_EFFECT = {
    "the names in a results folder are fixed": """LOG_E2CLAB_PREFIX LOG_WRITING_MODE LOG_INFO_FILENAME
        LOG_ERR_FILENAME LAYERS_SERVICES_VALIDATE_FILE NET_VALIDATE_DIR WORKFLOW_VALIDATE_FILE
        MONITORING_DATA MONITORING_KWOLLECT_DATA""",
    "e2cfl does not support that provider": """IOTLAB_CLUSTER CHAMELEON_CLOUD_CLUSTER CHAMELEON_EDGE_CLUSTER
        CHICLOUD_IMAGE CHIEDGE_IMAGE CONTAINER_NAME MONITORING_IOT_DATA IOT_PERIOD_VAL IOT_AVERAGE_VAL""",
    "e2cfl does not collect provenance data": "PROVENANCE_DATA PARALLELISM DATAFLOW_SPEC",
    "e2cfl's monitoring has no such setting": "DSTAT_OPTIONS MONITORING_NETWORK_TYPE",
}


def warn_of_unread_variables(context: click.Context) -> None:
    """Warn once of each, however often this is called as .e2c_env files are read."""
    told = _told(context)
    for name in sorted(os.environ.keys() - told) if not context.resilient_parsing else ():
        if os.environ[name] and (hint := _hint(name, context)):
            told.add(name)
            echo_err(f"warning: nothing reads the variable {name}\n  {hint}")


def unread_in_env_file(folder: Path, context: click.Context) -> Iterator[Problem]:
    for name, position in env_file_names(folder):
        if hint := _hint(name, context):
            _told(context).add(name)
            yield Problem(position, "unused-key", f"nothing reads '{name}'", hint, "warning")


def _told(context: click.Context) -> set[str]:
    told: set[str] = context.meta.setdefault(__name__, set())
    return told


def _hint(name: str, context: click.Context) -> str | None:
    """Say what to do about a variable, or None if it is read, or is none of ours."""
    if not name.upper().startswith(_PREFIX) or name in _READ:
        return None
    short = name.removeprefix(_PREFIX)
    for reason, names in _WITHOUT_EFFECT.items():
        if short in names.split():
            return f"E2Clab does, but {reason}"
    # Only the commands that it may belong to are imported.
    if name in _options(context, lambda prefix: name.startswith(prefix)):
        return None
    known = [*_READ, *_options(context, lambda prefix: prefix == "E2C_DEPLOY_" or name.startswith(prefix))]
    with_command = f"E2C_DEPLOY_{short}"
    meant = with_command if with_command in known else near_miss(name, known, cutoff=0.85)
    return f"did you mean '{meant}'?" if meant else "remove it, or give a variable of your own another prefix"


def _options(context: click.Context, is_wanted: Callable[[str], bool]) -> Iterator[str]:
    cli = context.find_root().command
    for name in (*COMMANDS, *ALIASES):
        prefix = f"{_PREFIX}{name.upper().replace('-', '_')}_"
        if is_wanted(prefix) and isinstance(cli, click.Group) and (command := cli.get_command(context, name)):
            yield from _variables_of(command, prefix)


def _variables_of(command: click.Command, prefix: str) -> Iterator[str]:
    for option in (each for each in command.params if isinstance(each, click.Option)):
        yield f"{prefix}{str(option.name).upper()}"
        yield from [option.envvar] if isinstance(option.envvar, str) else option.envvar or ()
    for name, inner in getattr(command, "commands", {}).items():
        yield from _variables_of(inner, f"{prefix}{name.upper()}_")
