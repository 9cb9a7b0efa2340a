"""A scenario folder to a `Scenario`, or to every problem found in it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from e2cfl.errors import E2cflError, near_miss
from e2cfl.scenario.defaults import ENV_PREFIX, variables_for, with_defaults
from e2cfl.scenario.document import Document, Where, read_document
from e2cfl.scenario.error_recovery import validate_with_recovery
from e2cfl.scenario.layers import LayersFile
from e2cfl.scenario.link_templates import LinkTemplate, filled_rules, without_templates
from e2cfl.scenario.machines import Machine, layer_problems, list_machines
from e2cfl.scenario.network import LinkRule, NetworkFile, Tcp
from e2cfl.scenario.problems import InvalidScenario, Position, Problem, raise_on_errors, refusal, short_path
from e2cfl.scenario.section import Model, Section, unknown_key
from e2cfl.scenario.selection import Selection
from e2cfl.scenario.workflow import PLAY_KEYWORDS, Entry, EntrySection
from e2cfl.scenario.written import as_written, with_written_node_configs

FILES = ("layers_services", "network", "workflow", "workflow_env")


@dataclass(frozen=True)
class Scenario:
    folder: Path
    layers: LayersFile
    machines: tuple[Machine, ...]
    links: tuple[LinkRule, ...]
    entries: tuple[Entry, ...]
    app_confs: Mapping[str, Mapping[str, Any]]
    roots: Mapping[str, Where]
    """The top of each file, by its name without the extension."""
    problems: tuple[Problem, ...]
    """Warnings, and errors too in a draft."""
    selection: Selection = field(compare=False, repr=False)
    lost: frozenset[str] = frozenset()
    """The keys of layers_services.yaml whose wrong values were left out.

    Also `workflow_env` and `network.yaml`, if those files had any.
    """
    variables: Mapping[str, str] = field(default_factory=dict)
    """The `E2C_` variables that were set, of those which give a default to one of its keys."""
    env: Mapping[str, Any] = field(default_factory=dict)
    """A trial's values, which win over those of any app_conf."""
    tcp: Tcp = "cubic"
    link_templates: tuple[LinkTemplate, ...] = ()
    """The qualities that `links` has only placeholders for."""

    def variables_of(self, app_conf: str | None) -> dict[str, Any]:
        values = {**self.app_confs.get(app_conf or "", {}), **self.env}
        named = {"app_conf": app_conf} if app_conf else {}
        return named | {self.env_prefix + key: value for key, value in values.items()}

    def links_of(self, app_conf: str | None) -> tuple[list[LinkRule], list[Problem]]:
        return filled_rules(self.links, self.link_templates, self.variables_of(app_conf))

    @property
    def env_prefix(self) -> str:
        """What the name of an app_conf's variable has before its key."""
        return self.variables.get(ENV_PREFIX, "env_")

    @property
    def app_conf_variables(self) -> list[str]:
        """The variables that the trial or any app_conf sets."""
        tables = [*self.app_confs.values(), self.env]
        return list(dict.fromkeys(self.env_prefix + key for values in tables for key in values))


def is_scenario(folder: Path) -> bool:
    return any(folder.glob("layers_services.y*ml"))


def load_scenario(folder: Path, variables: Mapping[str, str] | None = None) -> Scenario:
    scenario = draft_scenario(folder, variables)
    raise_on_errors(scenario.problems)
    return scenario


def draft_scenario(folder: Path, variables: Mapping[str, str] | None = None) -> Scenario:
    """Read all that can be read, with its errors. It is for further checks, never for a run.

    `variables` win over those of the environment.
    """
    if not folder.is_dir():
        raise E2cflError(f"{short_path(folder)} is not a folder", "name the folder that holds the scenario")
    files = _Files(folder, {**variables_for(folder), **(variables or {})})
    layers, lost = files.read(
        "layers_services", LayersFile, required=True, placeholders={"layers": _ANY_LAYER}
    )
    network, lost_of_rules = files.read("network", NetworkFile)
    app_confs, is_whole = files.app_confs()
    entries = tuple(files.entries())
    if layers is None or ("layers" in lost and layers.layers[0].name == _ANY_LAYER["name"]):
        layers = (layers or LayersFile.model_construct()).model_copy(update={"layers": ()})
        lost.add("layers")
    if not is_whole:
        lost.add("workflow_env")
    if lost_of_rules:
        lost.add("network.yaml")

    problems = [*files.problems, *layer_problems(layers, files.roots["layers_services"])]
    try:
        machines = list_machines(layers, files.roots["layers_services"])
    except InvalidScenario as error:
        problems, machines, lost = [*problems, *error.problems], (), lost | {"layers"}
    selection = Selection(machines, folder, lost)
    links = network.networks if network else ()
    for selector, where in _selectors(entries, links, files.roots["network"]):
        problems += selection.problems(selector, where)
    return Scenario(
        folder=folder,
        layers=layers,
        machines=machines,
        links=links,
        entries=entries,
        app_confs=app_confs,
        roots=files.roots,
        problems=tuple(sorted(set(problems))),
        selection=selection,
        lost=frozenset(lost),
        variables=files.variables,
        tcp=(network or NetworkFile.model_construct()).tcp,
        # With a rule left out, their numbers are wrong; but such a scenario never runs.
        link_templates=() if lost_of_rules or not links else tuple(files.link_templates),
    )


# Lets `environment` be checked in a file that has no usable layer.
_ANY_LAYER = {"name": "_", "services": {"name": "_"}}


def _selectors(
    entries: tuple[Entry, ...], links: tuple[LinkRule, ...], network: Where
) -> Iterator[tuple[str, Where]]:
    for entry in entries:
        yield from entry.selectors()
    for index, link in enumerate(links):
        for end, selector in (("src", link.src), ("dst", link.dst)):
            if selector:
                yield selector, network / "networks" / index / end


class _Files:
    """Reads on past a broken file, so that one pass reports them all."""

    def __init__(self, folder: Path, variables: Mapping[str, str]) -> None:
        self.folder = folder
        self.variables = variables
        self.link_templates: list[LinkTemplate] = []
        self.roots = {stem: Where(Document(folder / f"{stem}.yaml")) for stem in FILES}
        self.problems: list[Problem] = []

    def read(
        self,
        stem: str,
        model: type[Model],
        required: bool = False,
        placeholders: dict[str, Any] | None = None,
    ) -> tuple[Model | None, set[str]]:
        root = self._open(stem, required)
        if root is None:
            return None, set()
        data = {} if root.document.data is None else root.document.data
        if isinstance(data, dict) and issubclass(model, Section):
            data = {
                key: value for key, value in data.items() if not _only_holds_anchors(root / str(key), model)
            }
        if model is LayersFile:
            data = with_written_node_configs(data, root)
        result = validate_with_recovery(model, data, root, placeholders)
        self.problems += result.problems
        self.roots[stem] = result.where
        return result.value, result.lost

    def app_confs(self) -> tuple[dict[str, dict[str, Any]], bool]:
        """Return the app_confs, and whether nothing of them was lost."""
        root = self._open("workflow_env", required=False)
        if not re.fullmatch(r"[A-Za-z_]\w*", prefix := self.variables.get(ENV_PREFIX, "_")):
            message = f"{prefix!r} cannot start a variable's name (set by {ENV_PREFIX})"
            self.problems.append(self.roots["workflow_env"].error("bad-value", message, "write it like env_"))
        if root is None or root.document.data is None:
            return {}, root is not None
        # Few scenarios have the file, and its model is slow to import.
        from e2cfl.scenario.app_confs import AppConfsFile

        result = validate_with_recovery(AppConfsFile, root.document.data, root)
        self.problems += result.problems
        written = result.value.root if result.value else {}
        return {name: values or {} for name, values in written.items()}, not result.problems

    def entries(self) -> Iterator[Entry]:
        root = self._open("workflow", required=True)
        if root is None or root.document.data is None:
            return
        data = root.document.data
        for index, item in enumerate(data if isinstance(data, list) else [data]):
            if isinstance(item, dict) and isinstance(flower := item.get("flower"), dict):
                keys, where = flower.keys() & {"run_config", "node_config"}, root / index / "flower"
                item = item | {"flower": flower | {key: as_written(flower[key], where / key) for key in keys}}
            result = validate_with_recovery(EntrySection, item, root / index, placeholders={"hosts": "all"})
            self.problems += result.problems
            if result.value is None:
                continue
            for key in (result.value.model_extra or {}).keys() - PLAY_KEYWORDS:
                self.problems.append(_unknown_entry_key(result.where / key))
            yield Entry(index + 1, result.value, result.where, frozenset(result.lost))

    def _open(self, stem: str, required: bool) -> Where | None:
        try:
            document = self._document(stem, required)
        except InvalidScenario as error:
            self.problems += error.problems
            return None
        self.problems += document.problems
        if stem in ("layers_services", "workflow"):
            document = with_defaults(document, self.variables)
        if stem == "network":
            document, self.link_templates = without_templates(document)
        self.roots[stem] = Where(document)
        return self.roots[stem]

    def _document(self, stem: str, required: bool) -> Document:
        usual, other = self.folder / f"{stem}.yaml", self.folder / f"{stem}.yml"
        if usual.exists() and other.exists():
            raise refusal(Position(other), "two-files", f"{usual.name} exists too", "keep one of the two")
        if usual.exists() or other.exists():
            return read_document(usual if usual.exists() else other, for_ansible=stem == "workflow")
        other_files = [path.name for path in self.folder.iterdir() if path.stem not in FILES]
        similar = near_miss(usual.name, other_files, cutoff=0.8 if required else 0.9)
        if required:
            hint = (
                f"rename {similar}"
                if similar
                else "name the scenario's folder, or make one with `e2cfl init`"
            )
            raise refusal(Position(usual), "missing-file", "there is no such file", hint)
        if similar:
            message, hint = "e2cfl does not read this file", f"did you mean '{usual.name}'?"
            self.problems.append(
                Problem(Position(self.folder / similar), "unused-file", message, hint, "warning")
            )
        return Document(usual)


def _only_holds_anchors(where: Where, model: type[Section]) -> bool:
    """Tell whether the key only holds values that aliases share, for which YAML has no other place."""
    return not near_miss(str(where.path[-1]), model.model_fields) and where.holds_anchor()


def _unknown_entry_key(where: Where) -> Problem:
    if where.path[-1] == "tasks":
        hint = "put the tasks under 'prepare', 'launch' or 'finalize'"
        return where.error("unknown-key", "an entry has phases in the place of 'tasks'", hint, of_key=True)
    return unknown_key(where, [*EntrySection.model_fields, *EntrySection.other_keys])
