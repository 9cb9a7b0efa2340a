"""`ansible-playbook`, for one play of a playbook, with relative paths starting in the scenario's folder.

Each play gets an inventory and variables of its own, so that what one registers cannot shadow the next one's.
"""

import os
import sys
from functools import cache
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ansible import cli, constants, context
from ansible.cli.playbook import PlaybookCLI
from ansible.executor import playbook_executor
from ansible.playbook import Playbook
from ansible.playbook.play import Play
from ansible.plugins import loader as plugins
from ansible.utils import vars as cli_variables
from ansible.utils.collection_loader import AnsibleCollectionConfig
from ansible.utils.context_objects import CLIArgs

from e2cfl.system.patching import patch

_HERE = Path(__file__).parent
_USERS_GATHERING = constants.DEFAULT_GATHERING, constants.CACHE_PLUGIN


def prepare() -> None:
    """Do what needs no scenario, while the controller is still reading that."""
    plugins.init_plugin_loader()
    patch(cli, "init_plugin_loader", lambda _: None)
    # Ansible would keep the first command line for good.
    patch(context, "GlobalCLIArgs", CLIArgs)
    # The first of the usual plugins would read the file only to pass it on.
    constants.INVENTORY_ENABLED = ["yaml"]
    # Ansible would load every kind of connection, for the sake of its forks.
    patch(playbook_executor, "connection_loader", SimpleNamespace(all=lambda **_: ()))
    # This parses Ansible's whole table of renamed plugins.
    import_module("ansible_collections.ansible.builtin")
    import_module("e2cfl.workflow.plugins.shortcuts")


def run(order: dict[str, Any]) -> int:
    scenario_dir = order["scenario_dir"]
    constants.DEFAULT_LOCAL_TMP = os.environ["ANSIBLE_LOCAL_TEMP"]
    Path(constants.DEFAULT_LOCAL_TMP).mkdir(mode=0o700, exist_ok=True)
    _add_plugins(scenario_dir)
    if order["play"] is not None and not order["stock"]:
        from e2cfl.workflow.plugins import shortcuts

        shortcuts.install(Path(order["arguments"][order["arguments"].index("--module-path") + 1]))

    def load(file_name: str, variable_manager: Any, loader: Any) -> Any:
        loader.set_basedir(scenario_dir)
        AnsibleCollectionConfig.playbook_paths = [scenario_dir]
        plays = loader.load_from_file(file_name)
        if order["play"] is not None:
            plays = [plays[order["play"]]]
        playbook = Playbook(loader)
        playbook._basedir, playbook._file_name = scenario_dir, file_name
        playbook._entries = [
            Play.load(play, variable_manager=variable_manager, loader=loader) for play in plays
        ]
        return playbook

    patch(Playbook, "load", staticmethod(load), "file_name variable_manager loader")
    _forget_the_last_play()
    _choose_gathering(order["facts"])
    try:
        PlaybookCLI.cli_executor(["ansible-playbook", *order["arguments"]])
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0


@cache
def _add_plugins(scenario_dir: str) -> None:
    """Add the scenario's first, since a name that was found stays."""
    AnsibleCollectionConfig.playbook_paths = [scenario_dir]
    plugins.add_all_plugin_dirs(scenario_dir)
    plugins.callback_loader.add_directory(str(_HERE / "callback"))
    plugins.module_loader.add_directory(str(_HERE / "library"))


def _forget_the_last_play() -> None:
    for function in (cli_variables.load_extra_vars, cli_variables.load_options_vars):
        vars(function).clear()
    # A task may have written group_vars or host_vars.
    for name, module in list(sys.modules.items()):
        if name.endswith(".plugins.vars.host_group_vars"):
            module.FOUND.clear()
            module.NAK.clear()


def _choose_gathering(facts: str) -> None:
    """Set how facts are gathered, unless the user has a policy or a cache of their own."""
    if _USERS_GATHERING != ("implicit", "memory"):
        return
    choices = {"always": _USERS_GATHERING, "never": ("explicit", "memory"), "once": ("smart", "jsonfile")}
    constants.DEFAULT_GATHERING, constants.CACHE_PLUGIN = choices[facts]
    os.environ["ANSIBLE_CACHE_PLUGIN_CONNECTION"] = f"{constants.DEFAULT_LOCAL_TMP}/facts-{os.getpid()}"
