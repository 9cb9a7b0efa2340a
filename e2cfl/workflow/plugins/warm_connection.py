"""Ansible's `ssh` connection, through the Python that stays on the host. It opens no session for a step."""

import json
import shlex
import threading
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleFileNotFound
from ansible.executor import module_common
from ansible.executor.task_executor import TaskExecutor
from ansible.parsing.ajson import AnsibleJSONEncoder
from ansible.plugins import action
from ansible.plugins.connection import ssh

from e2cfl.system.patching import patch
from e2cfl.workflow.plugins.host_python import Ended, HostPython, StaleLogin
from e2cfl.workflow.plugins.task_threads import others_running

_pythons: dict[str, tuple[object, HostPython]] = {}
"""By host, with the login and the interpreter that each was started for."""
_this_task = threading.local()


def install(module_folders: list[Path]) -> None:
    """Have a warm task send its module by name, if that lies in one of these folders."""

    def modify_module(name: str, path: str, arguments: Any, templar: Any, **keywords: Any) -> Any:
        if not (getattr(_this_task, "connection", None) and Path(path).parent in module_folders):
            return pack(name, path, arguments, templar, **keywords)
        shebang, _ = module_common._get_shebang("/usr/bin/python", keywords["task_vars"], templar)
        text = json.dumps({"ANSIBLE_MODULE_ARGS": arguments}, cls=AnsibleJSONEncoder, vault_to_text=True)
        environment = {str(key): str(value) for key, value in keywords["environment"].items()}
        return (Path(path), text, environment), "new", shebang

    def discover_interpreter(**keywords: Any) -> Any:
        if not (connection := getattr(_this_task, "connection", None)):
            return discover(**keywords)
        return connection.host_python().path

    pack = patch(action, "modify_module", modify_module, "module_name module_path module_args templar")
    discover = patch(action, "discover_interpreter", discover_interpreter, "action interpreter_name")


def end_python_on(host: str) -> None:
    if host in _pythons:
        _pythons.pop(host)[1].close()


class WarmExecutor(TaskExecutor):
    def _get_connection(self, variables: dict[str, Any], templar: Any, name: str) -> Any:
        connection, _this_task.connection = super()._get_connection(variables, templar, name), None
        if type(connection) is ssh.Connection:
            setting, candidates = (
                templar.template(constants.config.get_config_value(each, variables=variables))
                for each in ("INTERPRETER_PYTHON", "INTERPRETER_PYTHON_FALLBACK")
            )
            is_named = setting and not setting.startswith("auto")
            connection.__class__, _this_task.connection = Connection, connection
            connection.host_name = self._host.name
            connection.pythons = [str(setting)] if is_named else [*map(shlex.quote, candidates)]
        return connection


# Ansible reads a plugin's kind from the name of its class.
class Connection(ssh.Connection):
    always_pipeline_modules = True
    host_name: str
    pythons: list[str]

    def host_python(self) -> HostPython:
        self.host = self.get_option("host") or self._play_context.remote_addr
        command = self._build_command(self.get_option("ssh_executable"), "ssh", self.host)
        purpose, python = _pythons.get(self.host_name, (None, None))
        if not (python and python.is_alive and purpose == (command, self.pythons)):
            end_python_on(self.host_name)
            with others_running():
                python = HostPython(command, self.pythons)
            _pythons[self.host_name] = (command, self.pythons), python
        return python

    def exec_command(self, cmd: str, in_data: Any = None, sudoable: bool = True) -> Ended:
        python = self.host_python()
        try:
            with others_running():
                if isinstance(in_data, tuple):
                    return python.run_module(*in_data)
                if not in_data:
                    return python.run_shell(cmd)
        except StaleLogin:
            return self.exec_command(cmd, in_data, sudoable)
        # A module of the user's own, packed as usual.
        with others_running():
            return super().exec_command(cmd, in_data, sudoable)  # type: ignore[no-any-return]

    def put_file(self, in_path: str, out_path: str) -> None:
        if not Path(in_path).exists():
            raise AnsibleFileNotFound(f"file or module does not exist: {in_path}")
        python = self.host_python()
        with others_running():
            python.put(Path(in_path), out_path)

    def fetch_file(self, in_path: str, out_path: str) -> None:
        python = self.host_python()
        with others_running():
            python.fetch(in_path, Path(out_path))
