"""The variables that a play has defined so far."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from e2cfl.checks.ansible_files import Modules, is_builtin
from e2cfl.checks.steps import Play, Step, mapping
from e2cfl.checks.tasks import module_of
from e2cfl.scenario.document import Where, read_document
from e2cfl.scenario.problems import InvalidScenario
from e2cfl.scenario.spelling import typo_of
from e2cfl.scenario.tasks import texts
from e2cfl.scenario.text import text_of
from e2cfl.scenario.workflow import RUN_VARIABLES

GLOBALS = (*RUN_VARIABLES, "_self", "inventory_hostname")
_ANSIBLES = frozenset(
    """environment group_names groups hostvars inventory_dir inventory_file inventory_hostname_short omit
    play_hosts playbook_dir role_names vars lookup query q now undef gather_subset module_setup
    discovered_interpreter_python""".split()  # noqa: SIM905
)
_FACT_PREFIXES = ("ansible_", "facter_", "ohai_")
# What other modules of Ansible's own put among the variables.
_LEFT_BY = {"package_facts": "packages", "service_facts": "services"}


class Scope:
    def __init__(self, play: Play, modules: Modules, folders: Mapping[str, str]) -> None:
        self._play = play
        self._modules = modules
        self._folders = folders
        self._scenario_dir = Path(folders["scenario_dir"])
        entry = play.entry
        self.names: dict[str, None] = dict.fromkeys([*GLOBALS, *entry.section.vars])
        """In order, for the same suggestions on every run."""
        self.values = {
            name: (value, entry.where / "vars" / name) for name, value in entry.section.vars.items()
        }
        """Those that the workflow spells out. Ansible fills in their templates only when they are used."""
        self.opened_by: str | None = None
        """What may define more names than we can tell."""
        self.has_facts = str(entry.play_keywords.get("gather_facts")).lower() not in ("false", "no", "0")
        if "roles" in entry.play_keywords:
            self.opened_by = "a role"
        for folder in ("group_vars", "host_vars"):
            if (self._scenario_dir / folder).is_dir():
                self.opened_by = f"{folder}/"
        for file in texts(entry.play_keywords.get("vars_files")):
            self.opened_by = "`vars_files`"
            self._read(play.fill(file, Step({}, entry.where, None, False), folders))

    def has(self, name: str) -> bool:
        return name in self.names or name in _ANSIBLES or name.startswith(_FACT_PREFIXES)

    def own_variables(self, step: Step) -> dict[str, tuple[Any, Where] | None]:
        """Return the variables that hold for this task alone."""
        own: dict[str, tuple[Any, Where] | None] = {}
        for each in step.lineage:
            own |= {
                key: (value, each.where / "vars" / key)
                for key, value in mapping(each.task.get("vars")).items()
            }
        control = mapping(step.task.get("loop_control"))
        # A block's keywords apply to each of its tasks, which may loop.
        names = (
            [control.get("loop_var", "item"), control.get("index_var")] if step.loops or step.is_block else []
        )
        return own | dict.fromkeys(texts([*names, step.task.get("register")]))

    def advance(self, step: Step) -> None:
        """Take in what the task leaves behind."""
        self._define(defined_by(step))
        arguments = step.arguments
        if step.module == "include_vars":
            if "name" in arguments and "{{" not in str(arguments["name"]):
                self._define([str(arguments["name"])])
                return
            self.opened_by = "`include_vars`"
            self._read(self._play.fill(str(arguments.get("file") or arguments.get("")), step, self._folders))
        elif step.module.startswith(("include", "import")):
            self.opened_by = f"`{step.module}`"
        elif step.module in ("setup", "gather_facts"):
            self.has_facts = True
        elif step.module == "getent":
            self._define([f"getent_{arguments.get('database')}"])
        elif step.module in _LEFT_BY:
            self._define([_LEFT_BY[step.module]])
        elif step.action and self._may_leave_facts(step, step.action[0]):
            self.opened_by = f"`{step.module}`"

    def _may_leave_facts(self, step: Step, name: str) -> bool:
        if step.module in ("set_fact", "add_host"):
            free_text = str(step.arguments.get("", "")).lstrip()
            has_hidden_names = free_text.startswith("{{") or isinstance(step.task.get("args"), str)
            return has_hidden_names or step.module == "add_host" or any("{{" in key for key in step.arguments)
        module = module_of(self._play, step, self._modules, name)
        if module is None:
            return "{{" in name or bool(typo_of(step.module, ("set_fact", "include_vars")))
        return not is_builtin(module) and (
            not module.files or any("ansible_facts" in text_of(f) for f in module.files)
        )

    def _define(self, names: list[str]) -> None:
        for name in names:
            self.names[name] = None
            self.values.pop(name, None)

    def _read(self, written: str) -> None:
        for folder in ("vars", "."):
            with suppress(InvalidScenario, OSError):
                if (file := self._scenario_dir / folder / written).is_file():
                    self._define(list(mapping(read_document(file, for_ansible=True).data)))


def defined_by(step: Step) -> list[str]:
    facts = [name for name in step.arguments if name] if step.module == "set_fact" else []
    return [*texts(step.task.get("register")), *facts]
