"""An inventory, and a playbook for each phase, as ordinary Ansible."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from e2cfl.deployment.ssh_config import address_aliases
from e2cfl.providers.values import Host
from e2cfl.scenario.document import Where
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.problems import Position
from e2cfl.scenario.tasks import BLOCK_SECTIONS
from e2cfl.scenario.workflow import Entry, Phase, Task
from e2cfl.workflow.expansion import Expansion, with_role
from e2cfl.workflow.groupings import ResolvedEntry, resolve_entries
from e2cfl.workflow.members import Member
from e2cfl.workflow.yaml_text import literal, to_yaml

INVENTORY = "inventory.yml"
EXTRA_VARIABLES = "extra-vars"


@dataclass(frozen=True)
class RunVariables:
    """What the global variables are made of."""

    artifacts_dir: Path
    results_dir: Path
    repeat: int = 1
    app_conf: str | None = None

    @property
    def output_dir(self) -> Path:
        return self.results_dir / (self.app_conf or "")


@dataclass(frozen=True)
class Playbook:
    file: Path
    phase: Phase
    entries: tuple[Entry, ...]  # one for each play
    source: Path
    lines: tuple[str, ...] = field(repr=False)

    @property
    def extra_variables(self) -> Path:
        return self.file.parent / EXTRA_VARIABLES / self.file.name

    def text_of(self, play: int) -> str:
        starts = [number for number, line in enumerate(self.lines) if line.startswith("-")]
        return "\n".join(self.lines[starts[play] : [*starts, None][play + 1]])

    def origin(self, file: str, line: int) -> Position:
        """Find where the user wrote what Ansible knows as that line of that file."""
        if Path(file) != self.file:
            return Position(Path(file), line)
        for text in reversed(self.lines[:line]):
            if marker := re.fullmatch(rf" *# {re.escape(self.source.name)}:(\d+)", text):
                return Position(self.source, int(marker[1]))
        return Position(self.source)


@dataclass(frozen=True)
class _Node:
    """A play, a block or a task."""

    line: int
    keywords: dict[str, Any]
    sections: dict[str, list["_Node"]] = field(default_factory=dict)


class Renderer:
    def __init__(
        self, scenario: Scenario, members: Sequence[Member], folder: Path, expansions: Sequence[Expansion]
    ) -> None:
        self._scenario = scenario
        self._members = members
        self._folder = folder
        self._entries = resolve_entries(scenario.entries, members)
        self._expansions = expansions

    def inventory(self, ssh_arguments: str | None) -> Path:
        connections = connection_variables([member.host for member in self._members])
        hosts: dict[str, dict[str, Any]] = {}
        groups: dict[str, dict[str, Any]] = {}
        for member in self._members:
            hosts[member.name] = connections[member.host.name] | {"_self": member.fields}
            for group in map(str.lower, (member.layer, *member.roles)):
                if group.isidentifier() and group not in ("all", "ungrouped"):
                    groups.setdefault(group, {"hosts": {}})["hosts"][member.name] = {}
        for resolved in self._entries:
            groups[_group(resolved)] = {"hosts": {member.name: {} for member in resolved.members}}
            for member in resolved.members if resolved.own_peers else ():
                hosts[member.name][_group(resolved)] = resolved.own_variables(member)
        for each in self._expansions:
            groups[each.group] = {"hosts": {member.name: {} for member in each.members}}
        common = {"ansible_ssh_common_args": literal(ssh_arguments)} if ssh_arguments else {}
        sections = {"vars": common, "hosts": hosts, "children": groups}
        return self._write(INVENTORY, "inventory.yml.j2", sections=sections)[0]

    def playbook(self, phase: Phase, run: RunVariables) -> Playbook:
        name = f"{phase}-{run.app_conf}.yml" if run.app_conf and phase != "prepare" else f"{phase}.yml"
        source = self._scenario.roots["workflow"].document.file
        pairs = [
            (resolved.entry, play) for resolved in self._entries for play in self._plays(resolved, phase, run)
        ]
        plays = [play for _, play in pairs]
        file, text = self._write(name, "playbook.yml.j2", phase=phase, source=source.name, plays=plays)
        entries = tuple(entry for entry, _ in pairs)
        playbook = Playbook(file, phase, entries, source, tuple(text.split("\n")))
        playbook.extra_variables.parent.mkdir(exist_ok=True)
        playbook.extra_variables.write_text(to_yaml(self._globals(phase, run)), encoding="utf-8")
        return playbook

    def _plays(self, resolved: ResolvedEntry, phase: Phase, run: RunVariables) -> list[_Node]:
        """Order an entry's own tasks before those of its expansion, and after them in finalize."""
        entry, is_last = resolved.entry, phase == "finalize"
        tasks = _nodes(entry.tasks(phase), entry.where / phase, try_all=is_last)
        own = [self._play(resolved, entry.play_keywords, tasks, phase, run)] if tasks else []
        expanded = []
        for expansion in (each for each in self._expansions if each.entry is entry):
            for play in expansion.plays(phase):
                keywords = {
                    "name": play.name,
                    "hosts": expansion.group if play.on_all_members else _group(resolved),
                    "gather_facts": False,
                    "any_errors_fatal": not is_last,
                    "environment": entry.play_keywords.get("environment", {}),
                    "vars": entry.section.vars | play.variables,
                }
                tasks = [_Node(play.line, task) for task in play.tasks]
                tasks = [*map(_rescued, tasks)] if is_last else tasks
                expanded.append(self._play(resolved, keywords, tasks, phase, run))
        return [*expanded, *own] if is_last else [*own, *expanded]

    def _play(
        self,
        resolved: ResolvedEntry,
        written: dict[str, Any],
        tasks: list[_Node],
        phase: Phase,
        run: RunVariables,
    ) -> _Node:
        entry, line = resolved.entry, resolved.entry.where.position().line
        variables = {prefix: f"{{{{ {_group(resolved)}['{prefix}'] }}}}" for prefix in resolved.own_peers}
        # The globals are here too, for a playbook that is run by hand without its extra variables.
        variables |= resolved.shared_variables() | written.get("vars", {}) | self._globals(phase, run)
        # Left alone, `synchronize` would skip our SSH configuration and trust any host key.
        rsync = {"ansible.posix.synchronize": {"use_ssh_args": True, "verify_host": True}}
        defaults = written.get("module_defaults", [])
        keywords = {"name": literal(entry.section.hosts), "hosts": _group(resolved)} | written
        keywords |= {
            "vars": variables,
            "module_defaults": [rsync, *(defaults if isinstance(defaults, list) else [defaults])],
        }
        if phase == "finalize":
            verdict = {
                "name": "e2cfl: fail if a task did",
                "ansible.builtin.fail": {},
                "when": "e2cfl_failed is defined",
            }
            tasks.append(_Node(line, with_role(verdict, "verdict")))
        return _Node(line, keywords, {"tasks": tasks})

    def _globals(self, phase: Phase, run: RunVariables) -> dict[str, Any]:
        variables: dict[str, Any] = {
            "working_dir": literal(run.output_dir if phase == "finalize" else run.artifacts_dir),
            "scenario_dir": literal(self._scenario.folder),
            "artifacts_dir": literal(run.artifacts_dir),
            "current_repeat": run.repeat,
        }
        return variables if phase == "prepare" else variables | self._scenario.variables_of(run.app_conf)

    def _write(self, name: str, template: str, **values: Any) -> tuple[Path, str]:
        text = _templates().get_template(template).render(name=name, **values)
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / name).write_text(text, encoding="utf-8")
        return self._folder / name, text


def connection_variables(hosts: Sequence[Host]) -> dict[str, dict[str, Any]]:
    """Return Ansible's variables by host name. The rest is in the SSH configuration."""
    aliases = address_aliases(list({host.name: host for host in hosts}.values()))
    return {
        host.name: {"ansible_host": aliases.get(host.name, host.name)}
        | ({"ansible_user": host.login.user} if host.login.user else {})
        | (_temporary_folders(host.folder) if host.folder else {})
        for host in hosts
    }


def _temporary_folders(folder: str) -> dict[str, Any]:
    """Keep Ansible out of the home, which may be small, and which it would fill with each file sent."""
    return {f"ansible_{name}": literal(f"{folder}/ansible") for name in ("remote_tmp", "async_dir")}


def _group(resolved: ResolvedEntry) -> str:
    return f"e2cfl_entry_{resolved.entry.number}"


def _rescued(node: _Node) -> _Node:
    task = {
        "name": "e2cfl: note the failure and carry on",
        "ansible.builtin.set_fact": {"e2cfl_failed": True},
    }
    note = _Node(node.line, with_role(task, "carry-on"))
    return _Node(node.line, {}, {"block": [node], "rescue": [note]})


def _nodes(tasks: Sequence[Task], where: Where, try_all: bool) -> list[_Node]:
    """Convert tasks. `try_all` rescues each one; `ignore_errors` would disarm the user's own `rescue`."""
    nodes = []
    for index, task in enumerate(tasks):
        line = (where / index).position().line
        sections = {
            # A block that has a rescue stops at its first failure, as its author meant.
            name: _nodes(
                task[name], where / index / name, try_all and not (name == "block" and task.get("rescue"))
            )
            for name in BLOCK_SECTIONS
            if isinstance(task.get(name), list) and all(isinstance(item, dict) for item in task[name])
        }
        node = _Node(line, {key: value for key, value in task.items() if key not in sections}, sections)
        nodes.append(_rescued(node) if try_all and not sections else node)
    return nodes


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("e2cfl.workflow")
    environment = jinja2.Environment(loader=loader, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters["to_yaml"] = to_yaml
    return environment
