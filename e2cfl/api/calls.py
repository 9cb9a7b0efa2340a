"""What every function of the API does around its work."""

import logging
import operator
import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar, runtime_checkable

from e2cfl.detached.record import Ending, RunRecord, at_work_on, still_at_work
from e2cfl.errors import E2cflError, RunFailed, RunInterrupted, UsageError, cause_of
from e2cfl.flower.run_config import read_run_config
from e2cfl.progress import Progress
from e2cfl.runs.spec import within
from e2cfl.runtime.common.app.run_config import flattened
from e2cfl.scenario.envfile import load_env_file
from e2cfl.scenario.study import Settings
from e2cfl.system import interrupts, invocation
from e2cfl.system.masking import masked

Location = str | os.PathLike[str]
Result = TypeVar("Result")
_NOTIFY_SECONDS = 300


@runtime_checkable
class HasFolder(Protocol):
    @property
    def folder(self) -> Path: ...


# Without a handler, Python prints the warnings of these libraries.
for _name in ("enoslib", "grid5000", "scaleway", "urllib3"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Call(ExitStack):
    def __init__(self, verb: str, progress: Progress, on_finish: str | None) -> None:
        super().__init__()
        self.verb, self.progress, self.on_finish = verb, progress, on_finish
        self.record: RunRecord | None = None
        self.has_failed = False

    def read_env_file(self, folder: Path) -> None:
        """Set its variables until the call ends."""
        for name in load_env_file(folder):
            self.callback(os.environ.pop, name, None)

    def track(self, folder: Path, hosts: Path | None = None) -> RunRecord:
        """Let `status`, `wait` and `stop` know of the call, by its first results folder."""
        if not self.record:
            self.enter_context(at_work_on(folder))
            if (earlier := RunRecord.of(folder)) and earlier.submitted:
                raise still_at_work(folder)
            self.record = RunRecord(
                folder=folder, verb=self.verb, hosts=hosts, is_detached=self.progress.is_detached
            )
            self.record.save()
            self.push(self._end)
            self.progress.began(folder)
        return self.record

    def _end(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        record = self.record
        assert record
        if record.submitted:
            return
        ending: Ending = (
            "succeeded" if not error else "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
        )
        ending = "failed" if not error and self.has_failed else ending
        record.ending, record.cause = ending, masked(cause_of(error)) if error and ending == "failed" else ""
        # The disk may be full, which must not hide that very error.
        with suppress(OSError):
            record.save()
        notify(self.on_finish, ending, record.folder, self.progress)
        if not record.is_detached:
            record.remove()

    def concluded(self, result: Result, status: str, cause: str, check: bool) -> Result:
        self.has_failed = status != "succeeded"
        return concluded(result, status, cause, check)


@contextmanager
def calling(verb: str, progress: Progress | None = None, on_finish: str | None = None) -> Iterator[Call]:
    with interrupts.handled(), Call(verb, progress or Progress(), on_finish) as call:
        if not invocation.words.get():
            call.callback(invocation.words.reset, invocation.words.set(("e2cfl", verb, "(from Python)")))
        yield call


def notify(command: str | None, ending: Ending, folder: Path, progress: Progress) -> None:
    """Run the user's `on_finish`. Its failure is no failure of the run."""
    if not command:
        return
    try:
        done = subprocess.run(
            command,
            shell=True,
            env=os.environ | {"E2CFL_STATE": ending, "E2CFL_FOLDER": str(folder)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_NOTIFY_SECONDS,
        )
    except subprocess.TimeoutExpired:
        progress.warn(f"on_finish did not end within {_NOTIFY_SECONDS} s")
        return
    if done.returncode:
        progress.warn(f"on_finish exited with {done.returncode}: {done.stderr.strip()[-300:]}")
    elif done.stdout.strip():
        progress.note(done.stdout.strip())


def shown_by(progress: Progress | None) -> Progress:
    if not isinstance(progress, Progress | None):
        raise UsageError("progress", f"it cannot be {progress!r}", "give e2cfl.Display()")
    return progress or Progress()


def absolute(path: Location | HasFolder) -> Path:
    if isinstance(path, HasFolder):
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
