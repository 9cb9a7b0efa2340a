import gc
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import click

from e2cfl.cli import options
from e2cfl.cli.failures import FAILED, echo_err
from e2cfl.cli.variables import unread_in_env_file, warn_of_unread_variables
from e2cfl.errors import counted
from e2cfl.scenario.envfile import read_env_file
from e2cfl.scenario.problems import InvalidScenario, Position, Problem, short_path
from e2cfl.system.masking import masked

# For each of E2Clab's commands, the files that it does not read.
_UNREAD = {
    "deploy": (),
    "layers-services": ("network", "workflow", "workflow_env"),
    "network": ("layers_services", "workflow", "workflow_env"),
    "workflow": ("layers_services", "network"),
    "finalize": ("layers_services", "network"),
}


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.info_name == "check-configuration":
            # There it is a flag, and must not take the folder after it for its value.
            args = ["-a" if word == "--app_conf" else word for word in args]
        return super().parse_args(ctx, args)


@click.command("validate", cls=_Command)
@click.argument("paths", metavar="[S]...", nargs=-1, type=click.Path(path_type=Path, readable=False))
@click.option(
    "--artifacts",
    type=options.FOLDER,
    metavar="A",
    envvar=["E2C_VALIDATE_ARTIFACTS", "E2C_ARTIFACTS_DIR"],
    help="Check the files that tasks copy from this folder.",
)
@options.names_option(
    "--app_conf",
    "app_confs",
    "Check that these exist and set what tasks read.",
    is_flag=False,
    flag_value="",
    envvar="E2C_VALIDATE_APP_CONF",
)
@click.option("-a", "needs_app_confs", is_flag=True, help="Require a workflow_env.yaml.")
@click.option(
    "-c",
    "--command",
    type=click.Choice(list(_UNREAD)),
    default="deploy",
    help="Report only on the files that this command reads.",
)
@click.option("--strict", is_flag=True, help="Exit 1 on warnings too.")
@click.option(
    "--format",
    type=click.Choice(["text", "json", "github"]),
    default="text",
    help="`github` prints annotations.",
)
def command(
    paths: tuple[Path, ...],
    artifacts: Path | None,
    app_confs: tuple[str, ...],
    needs_app_confs: bool,
    command: str,
    strict: bool,
    format: str,
) -> None:
    """Report every mistake in each scenario S, with no credentials or network. Changes nothing.

    A study's file is checked as `sweep` checks it, and any other file stands for the scenario that
    holds it. Exits 1 if there is an error.
    """
    context = click.get_current_context()
    context.with_resource(_fast_start())
    from e2cfl.api.validation import validate
    from e2cfl.scenario.study import is_study

    problems: list[Problem] = []
    studies = [path.resolve() for path in paths if path.is_file() and is_study(path)]
    others = [path for path in paths if path.resolve() not in studies]
    scenarios = dict(_scenarios(others if paths else (Path(options.default_scenario_dir()),)))
    for file in studies:
        problems += validate(file, check=False)
    for folder, own_artifacts in scenarios.items():
        found = validate(folder, artifacts=artifacts or own_artifacts, app_conf=app_confs, check=False)
        if needs_app_confs and not any(folder.glob("workflow_env.y*ml")):
            hint = "add it, or leave out `-a`"
            found.append(
                Problem(Position(folder / "workflow_env.yaml"), "missing-file", "there is no such file", hint)
            )
        unread = {*_UNREAD[command]} - ({"workflow_env"} if needs_app_confs else set())
        problems += [
            each for each in found if each.position.file == folder or each.position.file.stem not in unread
        ]
    placed = {problem.position for problem in problems}
    for folder in dict.fromkeys([*scenarios, Path.cwd()]):
        with suppress(InvalidScenario):
            problems += [each for each in unread_in_env_file(folder, context) if each.position not in placed]
    warn_of_unread_variables(context)
    _print([replace(each, message=masked(each.message)) for each in problems], format)
    errors = sum(problem.severity == "error" for problem in problems)
    if format != "json":
        counts = f"{_counted(errors, 'error')}, {_counted(len(problems) - errors, 'warning')}"
        checked = [_counted(len(scenarios), "scenario")] * (bool(scenarios) or not studies)
        checked += [f"{len(studies)} {'study' if len(studies) == 1 else 'studies'}"] * bool(studies)
        echo_err(f"{' and '.join(checked)} checked: {counts}")
    if errors or (strict and problems):
        sys.exit(FAILED)


@contextmanager
def _fast_start() -> Iterator[None]:
    """Skip garbage collection and pydantic's plugins, which take a fifth of this short process."""
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _scenarios(paths: Sequence[Path]) -> Iterator[tuple[Path, Path | None]]:
    """Yield each scenario with its artifacts. No .e2c_env is loaded, or it would apply to the next."""
    for path in paths:
        folder = path.parent.resolve() if path.is_file() else path.resolve()
        if any(folder.glob("layers_services.y*ml")):
            yield folder, None
        elif path.is_file():
            echo_err(f"{path} is skipped: there is no layers_services.yaml beside it")
        else:
            try:
                named = read_env_file(folder)
            except InvalidScenario:
                named = {}
            artifacts = named.get("E2C_ARTIFACTS_DIR")
            yield (
                Path(named.get("E2C_SCENARIO_DIR", folder)).resolve(),
                Path(artifacts).resolve() if artifacts else None,
            )


def _print(problems: Sequence[Problem], format: str) -> None:
    if format == "json":
        click.echo(json.dumps([_record(problem) for problem in problems], indent=2))
        return
    for problem in problems:
        click.echo(_annotation(problem) if format == "github" else _coloured(problem))


def _record(problem: Problem) -> dict[str, str | int]:
    return {
        "file": short_path(problem.position.file),
        "line": problem.position.line,
        "column": problem.position.column,
        "severity": problem.severity,
        "code": problem.code,
        "message": "; ".join(filter(None, [problem.message, problem.hint])),
    }


def _annotation(problem: Problem) -> str:
    def escaped(text: str, also: str = "") -> str:
        return text.translate({ord(letter): f"%{ord(letter):02X}" for letter in f"%\r\n{also}"})

    position = problem.position
    place = f"file={escaped(short_path(position.file), ':,')},line={position.line},col={position.column}"
    text = "\n".join(filter(None, [problem.message, problem.hint]))
    return f"::{problem.severity} {place},title={problem.code}::{escaped(text)}"


def _coloured(problem: Problem) -> str:
    label = f"{problem.severity}[{problem.code}]"
    colour = "red" if problem.severity == "error" else "yellow"
    return str(problem).replace(
        label, label if os.environ.get("NO_COLOR") else click.style(label, fg=colour), 1
    )


def _counted(number: int, noun: str) -> str:
    return counted(number, noun) if number else f"no {noun}s"
