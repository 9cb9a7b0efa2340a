""".e2c_env: defaults for the command line, as E2C_* variables."""

import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from e2cfl.scenario.problems import Position, Problem, refusal
from e2cfl.scenario.spelling import misspelt_key
from e2cfl.scenario.text import read_text
from e2cfl.system import masking

if TYPE_CHECKING:
    from dotenv.parser import Binding

NAME = ".e2c_env"
_FOLDERS = ("e2c_scenario_dir", "e2c_artifacts_dir")


def read_env_file(folder: Path) -> dict[str, str]:
    file = folder.absolute() / NAME
    if not file.is_file():
        return {}
    from dotenv import dotenv_values

    text = "".join(binding.original.string for binding, _ in _statements(file))
    values = {name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value}
    for name, value in values.items():
        if name.startswith("E2C_") and name.endswith("_DIR"):
            # Relative to the file, so that it means the same from any folder.
            values[name] = str(file.parent / os.path.expanduser(value))  # noqa: PTH111
    return values


def load_env_file(folder: Path) -> list[str]:
    """Set the variables of the folder's file that are not set yet, and return their names."""
    variables = read_env_file(folder)
    masking.remember_among(variables, by_loose_name=True)
    new = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(new)
    return list(new)


def env_file_names(folder: Path) -> list[tuple[str, Position]]:
    file = folder.absolute() / NAME
    return (
        [(each.key, position) for each, position in _statements(file) if each.key] if file.is_file() else []
    )


def env_file_warnings(folder: Path) -> Iterator[Problem]:
    for name, position in env_file_names(folder):
        meant = misspelt_key(name, _FOLDERS)
        if meant and name != meant.upper():
            hint = f"did you mean '{meant.upper()}'?"
            yield Problem(position, "unused-key", f"nothing reads '{name}'", hint, "warning")


def _statements(file: Path) -> Iterator[tuple["Binding", Position]]:
    """Parse the file, and refuse a line that dotenv alone would skip."""
    from dotenv.parser import parse_stream

    for binding in parse_stream(io.StringIO(read_text(file))):
        written = binding.original.string
        blank_lines = written.count("\n", 0, len(written) - len(written.lstrip()))
        position = Position(file, binding.original.line + blank_lines)
        if binding.error or "\0" in written or "=" in (binding.key or ""):
            hint = 'write NAME="value", and close the quotes'
            raise refusal(position, "bad-value", "this line sets no variable", hint)
        yield binding, position
