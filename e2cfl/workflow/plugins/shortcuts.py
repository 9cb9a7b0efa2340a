"""Which tasks take a faster way than stock Ansible's."""

import inspect
import os
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ansible
from ansible import constants
from ansible.plugins import loader as plugins
from ansible.plugins import strategy
from ansible.plugins.action import copy
from ansible.vars import clean

from e2cfl.system.patching import patch
from e2cfl.workflow.plugins import folder_copy, task_threads, warm_connection

_ANSIBLE = Path(ansible.__file__).parent
# These need no more than a fork on the host. The others mostly take longer than a Python's start.
_WARM_ACTIONS = frozenset(
    (
        *("assert", "debug", "fail", "set_fact"),
        *("command", "shell", "ping", "wait_for", "gather_facts", "setup"),
        *("copy", "fetch", "file", "find", "slurp", "stat", "tempfile", "template"),
        *("blockinfile", "lineinfile", "replace"),
    )
)
_STOCK_KEYWORDS = ("async_val", "become", "delegate_to", "timeout")
_STOCK_VARIABLES = ("ansible_become", "ansible_password", "ansible_ssh_pass", "ansible_ssh_password")


@cache
def install(live_modules: Path) -> None:
    if constants.config.get_config_value_and_origin("ANSIBLE_PIPELINING")[1] == "default":
        os.environ["ANSIBLE_PIPELINING"] = "true"
    task_threads.install()
    warm_connection.install([_ANSIBLE / "modules", Path(__file__).with_name("library"), live_modules])
    _copy_folders_at_once()
    # Ansible would list the folders of these plugins twice for each task and host.
    connections = list(plugins.connection_loader.all(path_only=True))
    patch(clean, "connection_loader", SimpleNamespace(all=lambda path_only: connections))

    def worker(results: Any, variables: Any, host: Any, task: Any, play_context: Any, *rest: Any) -> Any:
        if not _runs_warm(task, variables):
            _prepare_to_fork()
            return process(results, variables, host, task, play_context, *rest)
        loader, manager, shared, _ = rest
        return task_threads.TaskThread(
            results,
            host,
            task,
            lambda own: warm_connection.WarmExecutor(
                host, own, variables, play_context, None, loader, shared, results, manager
            ),
            lambda: warm_connection.end_python_on(host.name),
        )

    def execute_meta(self: Any, task: Any, play_context: Any, iterator: Any, target_host: Any) -> Any:
        if task.args.get("_raw_params") == "reset_connection":
            warm_connection.end_python_on(target_host.name)
        return meta(self, task, play_context, iterator, target_host)

    parameters = "final_q task_vars host task play_context loader variable_manager shared_loader_obj"
    process = patch(strategy, "WorkerProcess", worker, parameters)
    meta = patch(strategy.StrategyBase, "_execute_meta", execute_meta, "self task play_context iterator")


def _runs_warm(task: Any, variables: dict[str, Any]) -> bool:
    if (_short(task.action) not in _WARM_ACTIONS) or constants.DEFAULT_KEEP_REMOTE_FILES:
        return False
    action = plugins.action_loader.find_plugin(task.action, collection_list=task.collections)
    return (
        (not action or Path(action).is_relative_to(_ANSIBLE))
        and task.get_play().strategy in task_threads.STRATEGIES
        and not any(getattr(task, keyword) for keyword in _STOCK_KEYWORDS)
        and not any(variables.get(name) for name in _STOCK_VARIABLES)
        and task.connection == variables.get("ansible_connection", "ssh") == "ssh"
    )


def _short(name: str) -> str:
    return name.removeprefix("ansible.builtin.").removeprefix("ansible.legacy.")


def _prepare_to_fork() -> None:
    """Load what each task's process would otherwise read and compile anew."""
    plugins.action_loader.get("normal", class_only=True)
    plugins.connection_loader.get("local", class_only=True)
    for loader in (plugins.filter_loader, plugins.test_loader):
        list(loader.all())


def _copy_folders_at_once() -> None:
    def get_with_context(name: str, *arguments: Any, class_only: bool = False, **keywords: Any) -> Any:
        collections = keywords.pop("collection_list", None)
        action, found = find(name, class_only=True, collection_list=collections)
        if action and inspect.getfile(action.run) == copy.__file__:
            action = _with_folder_copy(action)
        if action and not class_only:
            action = action(*arguments, **keywords)
        return plugins.get_with_context_result(action, found)

    find = patch(plugins.action_loader, "get_with_context", get_with_context, "name")


@cache
def _with_folder_copy(action: type) -> type:
    patch(inspect.getmodule(action), "checksum", folder_copy.checksum)
    return type(action.__name__, (folder_copy.FolderCopy, action), {"__module__": action.__module__})
