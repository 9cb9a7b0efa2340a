"""Each client's `node_config` and its own files, from the entry, its service and a simulation's option."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from e2cfl.errors import UsageError, counted, listing
from e2cfl.flower.app import App
from e2cfl.flower.similar_paths import similar_paths
from e2cfl.runtime.common.app.contents import files_in
from e2cfl.runtime.common.client_data import may_name_input
from e2cfl.scenario.client_table import read_client_table
from e2cfl.scenario.document import Where
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.machines import Machine
from e2cfl.scenario.node_config import ClientData, NodeConfig
from e2cfl.scenario.problems import InvalidScenario, short_path
from e2cfl.scenario.templating import TemplateFailed, Unset, fill_typed, is_template
from e2cfl.scenario.workflow import Entry
from e2cfl.system.relocation import located

PARTITION, PARTITIONS = "partition-id", "num-partitions"
OF_A_CLIENT = re.compile(r"\b(partition_id|host)\b")
_KEY = r"""["']partition-id["']"""
_ASKS_IF_SIMULATED = re.compile(
    rf"{_KEY}\s+(not\s+)?in\s|\.get\({_KEY}\)\s+is\s|{_KEY}[^\n]*\}}\s*(<=|\.issubset)|\ball\([^\n]*{_KEY}"
)


@dataclass(frozen=True, kw_only=True)
class Source:
    """One place that sets them. Later ones win."""

    node_config: NodeConfig
    client_data: ClientData = None
    where: Where | None = None
    """None for a simulation's option."""
    service: tuple[str | int, ...] | None = None
    """The place of the service, if it holds only for that one's clients."""
    folders: Sequence[Path]
    """A relative path is looked for in these."""

    def mistake(self, key: str, code: str, message: str, hint: str) -> Exception:
        if self.where is None:
            return UsageError("node_config", message, hint)
        return InvalidScenario([(self.where / key).error(code, message, hint)])

    def find(self, text: str) -> Path | None:
        for folder in self.folders:
            if os.path.exists(real := located(folder, text)):  # noqa: PTH110
                plain = Path(os.path.normpath(folder / Path(text).expanduser()))
                return plain if plain.is_relative_to(folder) else real
        return None

    def rows(self) -> list[dict[str, Any]]:
        assert isinstance(self.node_config, str)
        if not (file := self.find(self.node_config)):
            hint = f"the path starts in {short_path(self.folders[-1])}"
            raise self.mistake("node_config", "missing-path", f"there is no file {self.node_config}", hint)
        return read_client_table(file)


@dataclass
class Client:
    partition: int
    machine: Machine | None
    config: dict[str, Any] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    """Its own data on this machine. A value of `config` that names some outside the app is a `Path`."""


def sources_of(scenario: Scenario, entry: Entry, folders: Sequence[Path]) -> list[Source]:
    """`folders` are the app's and the artifacts folder."""
    assert entry.section.flower
    flower, folders = entry.section.flower, [*dict.fromkeys([*folders, scenario.folder])]
    services = {each.where.path: each for each in scenario.selection.machines(flower.clients)}
    places: list[tuple[Any, Where, Any]] = [(flower, entry.where / "flower", None)]
    places += [(machine, machine.where, path) for path, machine in services.items()]
    return [
        Source(
            node_config=each.node_config,
            client_data=each.client_data,
            where=where,
            service=service,
            folders=folders,
        )
        for each, where, service in places
        if each.node_config or each.client_data
    ]


def asks_if_simulated(app: App) -> bool:
    """Flower Hub advises apps to take the two usual keys as the sign of a simulation, and load demo data."""
    code = [file for source in app.sources for file in (files_in(source) if source.is_dir() else [source])]
    texts = (file.read_text(errors="replace") for file in code if file.suffix == ".py")
    return any("node_config" in text and _ASKS_IF_SIMULATED.search(text) for text in texts)


class NodeConfigs:
    def __init__(
        self,
        sources: Sequence[Source],
        app: App,
        machines: Sequence[Machine | None],
        variables: Mapping[str, Any],
    ) -> None:
        """`machines` has the host of each partition."""
        self._app, self._variables = app, {**variables, "num_partitions": len(machines)}
        self.clients = [Client(partition, machine) for partition, machine in enumerate(machines)]
        self.notes: list[str] = []
        self._origins: dict[str, dict[int, Source]] = {}
        self._from_templates: set[str] = set()
        self._given: dict[str | int, set[Path]] = {}
        """The clients' data, by its key or else by its place in their lists."""
        for source in sources:
            self._apply(source)
        for key in self._origins:
            self._find_data_named_by(key)
        self.unclaimed = self._data_of_absent_clients(sources)
        if self.unclaimed:
            self.notes.append(
                "Kept from every host, as the data of clients that this run lacks: "
                f"{listing(map(short_path, sorted(self.unclaimed)), 3)}. If all need it, move it elsewhere"
            )
        keeps_usual = not (self._origins and asks_if_simulated(app))
        if not keeps_usual and PARTITION not in self._origins:
            self.notes.append(
                f"The app takes `{PARTITION}` as the sign of a simulation, so that key is left out. "
                f'To keep it, set it to "{{{{ partition_id }}}}" under node_config'
            )
        for client in self.clients:
            usual = {PARTITION: client.partition, PARTITIONS: len(machines)}
            usual = usual if keeps_usual or client.config.get(PARTITION) is not None else {}
            client.config = {
                key: value for key, value in (usual | client.config).items() if value is not None
            }

    def for_simulation(self) -> tuple[list[dict[str, Any]], list[list[str]]]:
        """Return each client's settings, and the names of its files within the app."""
        app = self._app.folder
        configs = [
            {key: str(value) if isinstance(value, Path) else value for key, value in each.config.items()}
            for each in self.clients
        ]
        names = [
            [str(f.relative_to(app)) for f in each.files if f.is_relative_to(app)] for each in self.clients
        ]
        return configs, names

    def _apply(self, source: Source) -> None:
        clients = [
            each
            for each in self.clients
            if not source.service or (each.machine and each.machine.where.path == source.service)
        ]
        if isinstance(source.node_config, str):
            given = self._from_table(source, clients)
        else:
            written = source.node_config or {}
            self._from_templates |= {
                k for k, v in written.items() if is_template(v) and OF_A_CLIENT.search(v)
            }
            given = (
                {key: self._filled(value, each, source, "node_config") for key, value in written.items()}
                for each in clients
            )
        for client, values in zip(clients, given, strict=True):
            client.config |= values
            for key in values:
                self._origins.setdefault(key, {})[client.partition] = source
            data = source.client_data or {}
            for name, text in data.items() if isinstance(data, dict) else ((None, each) for each in data):
                self._give(client, name, str(self._filled(text, client, source, "client_data")), source)

    def _from_table(self, source: Source, clients: list[Client]) -> Iterator[dict[str, Any]]:
        """Match rows by `partition_id`; or else in turn, among those that name the client's host."""
        rows, hosts = source.rows(), {each.machine.name for each in clients if each.machine}
        numbering = next((key for key in rows[0] if key.lower() in (PARTITION, "partition_id")), None)
        by_host = not numbering and any(row.get("host") in hosts for row in rows)
        by_place: dict[object, dict[str, Any]] = {}
        taken, asked = Counter[object](), Counter[object]()
        for row in rows:
            taken[group := row.get("host") if by_host else None] += 1
            place = row.pop(numbering, None) if numbering else (group, taken[group])
            if by_place.setdefault(place, row) is not row:
                message = f"{source.node_config} has two rows whose {numbering} is {place}"
                raise source.mistake("node_config", "bad-node-config", message, "give each client one")
        for client in clients:
            asked[group := client.machine.name if by_host and client.machine else None] += 1
            place = client.partition if numbering else (group, asked[group])
            if place not in by_place:
                whose = f"client {client.partition}" + (f" on {group}" if group else "")
                message = f"{source.node_config} has {counted(len(rows), 'row')}, and none for {whose}"
                hint = f"give it one for each of the {len(clients):,} clients, which count from 0"
                raise source.mistake("node_config", "bad-node-config", message, hint)
            yield by_place[place]
        if len(rows) > len(clients):
            self.notes.append(
                f"{len(clients):,} of the {len(rows):,} rows of {source.node_config} have a client"
            )

    def _filled(self, value: Any, client: Client, source: Source, key: str) -> Any:
        if not is_template(value):
            return value
        own = {"partition_id": client.partition} | ({"host": client.machine.name} if client.machine else {})
        try:
            return fill_typed(value, self._variables | own)
        except TemplateFailed as error:
            code = "undefined-variable" if isinstance(error, Unset) else "bad-value"
            hint = "it may use partition_id, num_partitions, a scenario's host, and env_ variables"
            raise source.mistake(key, code, f"{value}: {error}", hint) from None

    def _find_data_named_by(self, key: str) -> None:
        """A relative path that differs among the clients, and that names something here, is their own."""
        origins = self._origins[key]
        values = {each.partition: each.config.get(key) for each in self.clients}
        if len({*values.values()}) < 2 and key not in self._from_templates:
            return
        texts = {
            partition: str(values[partition])
            for partition in origins
            if is_relative_input(key, values[partition])
        }
        found = {partition: origins[partition].find(text) for partition, text in texts.items()}
        if any(path and is_data(path) for path in found.values()):
            for partition, text in texts.items():
                # A name may be a folder's by chance.
                if found[partition] or "/" in text or Path(text).suffix:
                    self._give(self.clients[partition], key, text, origins[partition])

    def _data_of_absent_clients(self, sources: Sequence[Source]) -> set[Path]:
        folders = [folder for source in sources for folder in source.folders]
        if not (found := {path for paths in self._given.values() for path in similar_paths(paths, folders)}):
            return set()
        # What a setting names for everyone, such as a test set, is nobody's own.
        values = [*self._app.defaults.values(), *(each.node_config for each in sources)]
        values += [value for client in self.clients for value in client.config.values()]
        texts = {each for each in values if isinstance(each, str)}
        named = {Path(os.path.normpath(folder / text)) for text in texts for folder in set(folders)}
        return set(filter(is_data, found - named - set().union(*self._given.values())))

    def _give(self, client: Client, key: str | None, text: str, source: Source) -> None:
        written = "client_data" if source.client_data else "node_config"
        if not (path := source.find(text)):
            message = f"client {client.partition} has no data: there is no {text}"
            hint = f"a relative path starts in {' or '.join(map(short_path, source.folders))}"
            raise source.mistake(written, "missing-path", message, hint)
        is_in_app = path.is_relative_to(self._app.folder)
        if self._app.folder.is_relative_to(path):
            raise source.mistake(written, "bad-value", f"{text} holds the whole app", "name a folder of data")
        if key:
            is_as_written = os.path.normpath(self._app.folder / text) == str(path) and not os.path.isabs(text)  # noqa: PTH117
            within = text if is_as_written else os.path.relpath(path, self._app.folder)
            client.config[key] = within if is_in_app else path
            self._origins.setdefault(key, {})
        elif not is_in_app:
            message = f"{text} is outside the app's folder, so the client could not find it"
            raise source.mistake(written, "bad-value", message, "give it a key, as in {data-path: PATH}")
        self._given.setdefault(key or len(client.files), set()).add(path)
        client.files += [] if path in client.files else [path]


def is_relative_input(key: str, value: Any) -> bool:
    return may_name_input(key, value) and not value.startswith(("/", "~")) and bool(value.strip("./"))


def is_data(path: Path) -> bool:
    is_code = path.suffix == ".py" or path.name == "pyproject.toml" or (path / "__init__.py").exists()
    return not is_code
