"""The one Ansible process of a command, which keeps its imports and its connections from play to play."""

import atexit
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from e2cfl.errors import UsageError
from e2cfl.system.child import Child
from e2cfl.system.files import private_folder
from e2cfl.system.invocation import switch
from e2cfl.system.masking import current_secrets
from e2cfl.workflow.facts import Gathering

_DEFAULTS = {
    "ANSIBLE_PYTHON_INTERPRETER": "auto_silent",
    "ANSIBLE_TIMEOUT": "20",
    # Else macOS kills a fork of a process that has threads, as Ansible's workers are.
    "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",
}
_FIXED = {
    "ANSIBLE_HOST_KEY_CHECKING": "true",
    "ANSIBLE_SSH_HOST_KEY_CHECKING": "true",
    "ANSIBLE_INVENTORY_UNPARSED_FAILED": "true",
    "ANSIBLE_NOCOLOR": "true",
    "ANSIBLE_FORCE_COLOR": "false",
    "PYTHONUNBUFFERED": "1",
}
_READ_AT_START = re.compile("ANSIBLE_|PYTHON|LC_|LANG|HOME$|TMPDIR$")


def start_ansible(module: Sequence[str], environment: Mapping[str, str], log: Path) -> Child:
    """Start a module of ours, with its arguments, that uses ansible-core."""
    # -P: a folder named `ansible` where the user stands is not the package.
    return Child(
        [sys.executable, "-P", "-m", *module], {**_DEFAULTS, **os.environ, **_FIXED, **environment}, log
    )


@dataclass(frozen=True)
class AnsibleOptions:
    forks: int | None = None
    stock: bool = False  # leaves out all that makes Ansible faster

    @classmethod
    def from_environment(cls) -> "AnsibleOptions":
        forks = os.environ.get("E2C_ANSIBLE_FORKS", "").strip()
        if forks and not (forks.isdecimal() and int(forks)):
            raise UsageError(
                "ansible_forks", f"E2C_ANSIBLE_FORKS is {forks!r}", "write a whole number, 1 or more"
            )
        return cls(int(forks) if forks else None, switch("stock_ansible"))


class _Server:
    current: ClassVar["_Server | None"] = None

    def __init__(self) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="e2cfl-"))
        self.scenario_dir: Path | None = None
        self.settings, self.log = _read_at_start(), self.scratch / "log"
        module = ["e2cfl.workflow.plugins.launcher"]
        self.process = start_ansible(module, {"ANSIBLE_LOCAL_TEMP": str(self.scratch)}, self.log)

    @classmethod
    def serving(cls, scenario_dir: Path | None) -> "_Server":
        known = cls.current
        is_fit = known and known.settings == _read_at_start() and known.scenario_dir in (None, scenario_dir)
        if not (known and is_fit and known.process.is_alive):
            stop_ansible()
            known = cls.current = cls()
        known.scenario_dir = scenario_dir
        return known


def _read_at_start() -> object:
    return Path.cwd(), {name: value for name, value in os.environ.items() if _READ_AT_START.match(name)}


def start_server_early() -> None:
    """Have Ansible load on another core, while the controller loads and checks the scenario."""
    _Server.serving(None)


@atexit.register
def stop_ansible() -> None:
    """Kill the server with its plays, whose running tasks may hold its connections."""
    server, _Server.current = _Server.current, None
    if server:
        server.process.close()
        shutil.rmtree(server.scratch, ignore_errors=True)


class AnsibleRun(AbstractContextManager["AnsibleRun"]):
    """One `ansible-playbook`, in the server."""

    def __init__(
        self,
        arguments: Sequence[str],
        scenario_dir: Path,
        environment: Mapping[str, str],
        log: Path,
        *,
        play: int | None = None,
        facts: Gathering = "always",
        stock: bool = False,
    ) -> None:
        # Ansible writes to a private file, whose lines reach the log once they are masked.
        self._log, self._raw = log, private_folder(Path(environment["ANSIBLE_LOCAL_TEMP"])) / "ansible.log"
        self._raw.write_bytes(b"")
        self._copied = 0
        self._server = _Server.serving(scenario_dir)
        self._process = self._server.process
        self._code: int | None = None
        self._stock = stock
        # A .e2c_env may have added some since the server started.
        variables = {name: value for name, value in os.environ.items() if not _READ_AT_START.match(name)}
        order = {"arguments": arguments, "environment": variables | dict(environment), "log": str(self._raw)}
        order |= {"scenario_dir": str(scenario_dir), "facts": facts}
        self._process.send(json.dumps(order | {"play": play, "stock": stock}))

    def __exit__(self, *_: object) -> None:
        if self._code is None or self._stock:
            stop_ansible()
        self._copy_log(has_ended=True)

    def _copy_log(self, has_ended: bool = False) -> None:
        secrets = current_secrets()
        with self._raw.open("rb") as raw, self._log.open("ab") as log:
            raw.seek(self._copied)
            for line in raw:
                if has_ended or line.endswith(b"\n"):
                    log.write(secrets.mask(line.decode(errors="replace")).encode())
                    self._copied += len(line)

    def next_events(self) -> list[dict[str, Any]] | None:
        """Wait a fifth of a second at most for events. Return None once the run has ended."""
        if self._code is not None or (lines := self._process.read_lines()) is None:
            return None
        self._copy_log()
        events = [json.loads(line) for line in lines]
        if events and events[-1]["event"] == "exit":
            self._code = events.pop()["code"]
        return events

    def exit_code(self) -> int:
        return self._process.close(patience=30) if self._code is None else self._code

    def output(self) -> str:
        # That is left only by a server that failed as it started.
        if self._server.log.exists():
            return self._server.log.read_text(errors="replace")
        return self._raw.read_text(errors="replace")
