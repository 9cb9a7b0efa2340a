"""What every function of the API does around its work."""

import logging
import operator
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from e2cfl.errors import E2cflError, RunFailed, RunInterrupted, UsageError
from e2cfl.flower.run_config import read_run_config
from e2cfl.progress import Progress
from e2cfl.results.run import Run
from e2cfl.results.study import Study
from e2cfl.runs.spec import within
from e2cfl.runtime.common.app.run_config import flattened
from e2cfl.scenario.envfile import load_env_file
from e2cfl.scenario.study import Settings
from e2cfl.system import interrupts, invocation

Location = str | os.PathLike[str]
Result = TypeVar("Result")

# Without a handler, Python prints the warnings of these libraries.
for _name in ("enoslib", "grid5000", "scaleway", "urllib3"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Call(ExitStack):
    def read_env_file(self, folder: Path) -> None:
        """Set its variables until the call ends."""
        for name in load_env_file(folder):
            self.callback(os.environ.pop, name, None)


@contextmanager
def calling(verb: str) -> Iterator[Call]:
    with interrupts.handled(), Call() as call:
        if not invocation.words.get():
            call.callback(invocation.words.reset, invocation.words.set(("e2cfl", verb, "(from Python)")))
        yield call


def shown_by(progress: Progress | None) -> Progress:
    if not isinstance(progress, Progress | None):
        raise UsageError("progress", f"it cannot be {progress!r}", "give e2cfl.Display()")
    return progress or Progress()


def absolute(path: Location | Run | Study) -> Path:
    if isinstance(path, Run | Study):
        return path.folder
    return Path(path).expanduser().resolve()


def concluded(result: Result, status: str, cause: str, check: bool) -> Result:
    if status == "interrupted":
        raise RunInterrupted(result)
    if status != "succeeded" and check:
        raise RunFailed(cause, result)
    return result


def overrides_of(run_config: Mapping[str, Any] | str | None) -> Settings:
    """Take paths and NumPy's numbers too."""
    plain = {}
    if isinstance(run_config, str):
        run_config = read_run_config(run_config)
    for key, value in flattened(dict(run_config or {})).items():
        plain[key] = (
            os.fspath(value)
            if isinstance(value, os.PathLike)
            else value.tolist()
            if hasattr(value, "tolist")
            else value
        )
        if not isinstance(plain[key], str | int | float | list | tuple):
            raise UsageError("run_config", f"'{key}' is {value!r}", "give text, a number, True or False")
    return within("run_config", plain)


def whole_number(option: str, value: Any, least: int, most: int) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value <= most:
        raise UsageError(
            option, f"it cannot be {value!r}", f"give a whole number (an int) from {least} to {most:,}"
        )
    return operator.index(value)


def parent_of_results(app: Path, output: Location | None) -> Path:
    if output is None:
        return app.parent if Path.cwd().is_relative_to(app) else Path.cwd()
    try:
        absolute(output).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise E2cflError(f"--output: cannot make {output}: {error.strerror}", "name another folder") from None
    return absolute(output)
