"""Running uv on the controller, with the settings that the user made for pip."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from uv import find_uv_bin

from e2cfl.errors import E2cflError
from e2cfl.runtime.common.installing.pip_settings import index_options, uv_variables
from e2cfl.system.cache import cache_folder

_SECONDS = 3600
_LONGEST_ERROR_LINES = 25


class UvFailed(E2cflError):
    pass


@dataclass(frozen=True)
class Uv:
    environment: Mapping[str, str] = field(default_factory=dict)
    """Settings for pip or uv that stand over the controller's own."""
    wheels: Path | None = None
    """A folder that takes the place of every index."""

    @property
    def variables(self) -> dict[str, str]:
        variables = uv_variables({**os.environ, **self.environment})
        if self.wheels:
            variables["UV_FIND_LINKS"] = self.wheels.as_uri()
        own = {"UV_PYTHON_DOWNLOADS": "never", "NO_COLOR": "1", "UV_NO_WRAP": "1", "GIT_TERMINAL_PROMPT": "0"}
        return {"UV_CACHE_DIR": str(cache_folder() / "uv"), **variables, **own}

    @property
    def index_options(self) -> list[str]:
        return ["--no-index"] if self.wheels else index_options({**os.environ, **self.environment})

    def run(
        self,
        arguments: Sequence[str | Path],
        folder: Path,
        without: Sequence[str] = (),
        python: str | Path = sys.executable,
    ) -> None:
        """Run it in a folder, `without` some variables. `python` builds any package that needs it."""
        variables = {name: value for name, value in self.variables.items() if name not in without}
        run_tool([find_uv_bin(), *arguments, "--python", python, *self.index_options], folder, variables)


def run_tool(command: Sequence[str | Path], folder: Path, variables: Mapping[str, str]) -> None:
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UvFailed(f"cannot run {Path(command[0]).name}: {error}") from None
    if done.returncode:
        lines = [
            line for line in done.stderr.splitlines() if line.strip() and not line.startswith("warning:")
        ]
        raise UvFailed("\n".join(lines[-_LONGEST_ERROR_LINES:]))
