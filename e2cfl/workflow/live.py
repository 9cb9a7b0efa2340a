"""Watching and stopping the command that a task is running on a host."""

import threading
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from e2cfl.deployment.ssh import Ssh
from e2cfl.errors import E2cflError
from e2cfl.system.child import Child
from e2cfl.system.files import private_folder
from e2cfl.system.patching import mismatch

_STOCK_IMPORT = "from ansible.module_utils.basic import AnsibleModule\n"


class LiveCommands:
    def __init__(self, ssh: Ssh, deployment: str) -> None:
        self._ssh = ssh
        self._name = f".e2cfl-{deployment}"
        self._file = f'"${{E2CFL_HOST_FOLDER:-/tmp}}/{self._name}"'

    def write_module(self, folder: Path) -> Path:
        """Write a copy of Ansible's `command`, which `shell` uses too, that copies its output to a file."""
        package = find_spec("ansible")
        assert package and package.origin
        stock = (Path(package.origin).parent / "modules" / "command.py").read_text()
        addition = (Path(__file__).parent / "plugins" / "live_module.py").read_text()
        addition = addition.replace("from __future__ import annotations\n", "").replace(
            "@LIVE_FILE@", self._name
        )
        if stock.count(_STOCK_IMPORT) != 1:
            raise mismatch("Ansible's command module")
        (private_folder(folder) / "command.py").write_text(stock.replace(_STOCK_IMPORT, addition))
        return folder

    def watch(self, host: str, on_line: Callable[[str], None]) -> "Watcher":
        # The file is replaced for each item of a loop. `tail` ends when our end of its input closes.
        script = f"""
            tail -n +1 -s 0.2 -F {self._file} 2>/dev/null </dev/null &
            read line
            kill $!
        """
        return Watcher(self._ssh.script_command(host, script, *self._ssh.sharing(host)), on_line)

    def stop(self, host: str) -> str:
        """End the command and what it started. Returns the end of its output."""
        script = f"""
            [ -O {self._file} ] || exit 0
            tree() {{ echo "$1"; for child in $(pgrep -P "$1"); do tree "$child"; done; }}
            tail -n +2 {self._file} | tail -c 20000
            processes=$(tree "$(head -n 1 {self._file} | cut -d ' ' -f 2)")
            kill $processes 2>/dev/null || sudo -n kill $processes 2>/dev/null
            exit 0
        """
        try:
            return self._ssh.run(host, script, 10)
        except E2cflError:
            return ""


class Watcher:
    def __init__(self, command: list[str], on_line: Callable[[str], None]) -> None:
        self._tail = Child(["sh", "-c", 'exec "$@" 2>/dev/null', "sh", *command])
        self._reader = threading.Thread(target=self._read, args=[on_line], daemon=True)
        self._reader.start()

    def _read(self, on_line: Callable[[str], None]) -> None:
        # Closing may give up waiting, and take the socket away.
        with suppress(OSError, ValueError):
            while (lines := self._tail.read_lines()) is not None:
                for line in lines:
                    if not line.startswith("e2cfl-pid "):
                        on_line(line)

    def close(self) -> None:
        self._tail.input.close()
        self._reader.join(2)
        self._tail.close()
