"""The clients' own files, which stay out of everything that all hosts get, and out of the results."""

import glob
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from e2cfl.errors import E2cflError
from e2cfl.flower.app import App
from e2cfl.flower.entry import app_of
from e2cfl.flower.from_scenario import clients_per_host, flower_entries
from e2cfl.flower.node_configs import OF_A_CLIENT, NodeConfigs, Source, is_data, is_relative_input, sources_of
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.machines import Machine
from e2cfl.scenario.templating import is_template
from e2cfl.scenario.workflow import Entry

_EXPRESSION = re.compile(r"\{\{(.*?)\}\}")
_A_NUMBER = re.compile(r"""(partition_id|format|'%0?\d*d'|"%0?\d*d"|[\s\d()+*%|-])+""")


def withheld_in(scenario: Scenario, artifacts_dir: Path) -> set[Path]:
    found: set[Path] = set()
    for entry in flower_entries(scenario):
        assert entry.section.flower
        with suppress(E2cflError):
            found |= withheld_by(scenario, entry, app_of(entry.section.flower, artifacts_dir), artifacts_dir)
    return found


def withheld_by(scenario: Scenario, entry: Entry, app: App, artifacts_dir: Path) -> set[Path]:
    assert entry.section.flower
    if not (sources := sources_of(scenario, entry, [app.folder, artifacts_dir])):
        return set()
    hosts = scenario.selection.machines(entry.section.flower.clients)
    machines = [host for host in hosts for _ in range(clients_per_host(entry))]
    return withheld(sources, app, machines, map(scenario.variables_of, [None, *scenario.app_confs]))


def withheld(
    sources: Sequence[Source],
    app: App,
    machines: Sequence[Machine | None],
    variables: Iterable[Mapping[str, Any]],
) -> set[Path]:
    """Include those of clients that this run lacks, such as a fourth site's when there are three hosts."""
    found: set[Path] = set()
    # Mistakes are told when a run's settings are made.
    for each in variables:
        with suppress(E2cflError):
            configs = NodeConfigs(sources, app, machines, each)
            found |= configs.unclaimed | {file for client in configs.clients for file in client.files}
    for source in sources:
        with suppress(E2cflError):
            found |= set(filter(is_data, _of_any_client(source)))
    return {path for path in found if not app.folder.is_relative_to(path)}


def _of_any_client(source: Source) -> Iterator[Path]:
    data = source.client_data or []
    texts = list(data.values() if isinstance(data, dict) else data)
    if isinstance(source.node_config, str):
        rows = source.rows()
        for key in {key for row in rows for key in row}:
            cells = {row.get(key) for row in rows}
            texts += [str(each) for each in cells if len(cells) > 1 and is_relative_input(key, each)]
    else:
        written = (source.node_config or {}).items()
        texts += [
            v for k, v in written if is_template(v) and is_relative_input(k, v) and OF_A_CLIENT.search(v)
        ]
    for text in texts:
        yield from _matches(text, source) if is_template(text) else filter(None, [source.find(text)])


def _matches(template: str, source: Source) -> Iterator[Path]:
    parts = _EXPRESSION.split(template.removeprefix("./").rstrip("/"))
    literals, expressions = parts[::2], parts[1::2]
    fillers = [r"\d+" if _A_NUMBER.fullmatch(each) else "[^/]+" for each in expressions]
    if "{%" in template or not ("".join(literals).strip("/") or r"\d+" in fillers):
        return
    rule = "".join(
        re.escape(literal) + filler for literal, filler in zip(literals, [*fillers, ""], strict=True)
    )
    for folder in source.folders:
        for name in glob.glob("*".join(map(glob.escape, literals)), root_dir=folder):  # noqa: PTH207
            if re.fullmatch(rule, name) and (path := source.find(name)):
                yield path
