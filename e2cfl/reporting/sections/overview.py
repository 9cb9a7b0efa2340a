"""Each run in a line, and what went wrong in it."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC
from typing import Any

from e2cfl.errors import counted, listing
from e2cfl.reporting.content import Cell, Column, PageTable
from e2cfl.reporting.reading.run import DetailedRun
from e2cfl.reporting.sections.resources import idle_seconds, meters_of
from e2cfl.reporting.text import duration, number

_COLUMNS = (
    Column("run", "Run"),
    Column("kind", "Kind"),
    Column("status", "Status"),
    Column("seconds", "Time", duration),
    Column("hosts", "Hosts"),
    Column("clients", "Clients"),
    Column("rounds", "Rounds"),
    Column("estimated_euros", "Estimated cost", lambda euros: f"{number(euros)} EUR"),
    Column("euros_per_hour", "Price", lambda euros: f"{number(euros)} EUR/h"),
    Column("watt_hours", "Metered energy", lambda energy: f"{number(energy)} Wh"),
    Column("gpu_idle_percent", "GPUs idle", lambda share: f"{share:.0f}%"),
)


@dataclass(frozen=True)
class Notice:
    run: str
    place: str
    message: str
    output: str = ""


def runs_table(runs: Sequence[DetailedRun]) -> PageTable:
    return PageTable("runs", "Runs", _COLUMNS, [_row(run) for run in runs])


def _row(run: DetailedRun) -> Sequence[Cell]:
    manifest, meters = run.manifest, meters_of(run)
    clients = [len(each.nodes) for each in manifest.federations]
    idle = [idle_seconds(each["use_percent"]) for each in run.monitoring.gpus.values()]
    monitored = sum(whole for _, whole in idle)
    return [
        run.name,
        run.kind,
        run.status,
        manifest.finished.timestamp() - run.origin if manifest.finished else None,
        len(manifest.hosts) or None,
        manifest.simulation.clients if manifest.simulation else max(clients, default=None),
        sum(len(each.rounds) for each in run.trainings) or None,
        manifest.cost.of_this_run if manifest.cost else None,
        manifest.cost.price_per_hour if manifest.cost else None,
        sum(each.watt_hours for each in meters) if meters else None,
        100 * sum(seconds for seconds, _ in idle) / monitored if monitored else None,
    ]


def failures(run: DetailedRun) -> Iterator[Notice]:
    for phase in run.manifest.phases:
        title = " ".join(filter(None, [phase.name, phase.app_conf]))
        # Fifty hosts often fail in the same words.
        hosts: dict[tuple[str, str, str], list[str]] = {}
        for error in phase.errors:
            file = error.file and f"{error.file.removeprefix(f'{run.manifest.scenario_dir}/')}:{error.line}"
            task = f"task '{error.task}'" if error.task else ""
            place = ", ".join(filter(None, [title, task, file]))
            hosts.setdefault((place, error.message or error.status, error.output), []).append(
                error.host or ""
            )
        for (place, message, output), names in hosts.items():
            summary, _, detail = message.partition("\n")
            where = f"{place}, on {listing(names)}" if any(names) else place
            yield Notice(run.name, where, summary, "\n".join(filter(None, [detail, output])))
        if phase.status != "succeeded" and not phase.errors:
            yield Notice(run.name, title, phase.status)


def warnings(run: DetailedRun) -> Iterator[Notice]:
    manifest = run.manifest
    texts = [
        *manifest.warnings,
        *(text for each in manifest.federations for text in each.warnings),
        *run.notes,
    ]
    if outside := sum(any(got.warnings for got in link.measured) for link in run.links):
        texts.append(f"{counted(outside, 'link')} measured outside the tolerance")
    yield from (Notice(run.name, "", text) for text in dict.fromkeys(texts))
    for training in run.trainings:
        if short := [each for each in training.rounds if each.answered < each.asked or each.errors]:
            first = short[0]
            message = (
                f"replies were missing in {counted(len(short), 'round')}; "
                f"in round {first.number}, {first.answered} of {first.asked} came"
            )
            yield Notice(run.name, training.app_conf or "", message, "\n".join(first.errors))


def provenance(run: DetailedRun) -> PageTable:
    manifest = run.manifest
    rows = {
        "command": shlex.join(manifest.command),
        "started": f"{manifest.started.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC",
        "scenario": manifest.scenario_dir,
        "artifacts": manifest.artifacts_dir,
        "versions": _pairs(manifest.versions),
    }
    if git := manifest.git:
        rows["git"] = git.commit + ", with changes that were not committed" * git.dirty
    rows["resumes"] = next(filter(None, (trial.resumes for trial in manifest.trials)), "")
    if simulation := manifest.simulation:
        rows["hardware"] = _pairs(simulation.hardware)
        rows["simulation"] = _pairs(simulation.model_dump(include={"engine", "flower", "seed"}))
        rows["run_config"] = _pairs(simulation.run_config)
    for each in manifest.federations:
        name = " ".join(filter(None, [f"entry {each.entry}", each.app_conf]))
        settings = each.whole_run_config or each.run_config
        rows[name] = _pairs(each.model_dump(include={"flower", "warm", "tls"}) | settings)
    columns = [Column("key", "What"), Column("value", "Value")]
    return PageTable("settings", "Settings", columns, [row for row in rows.items() if row[1]])


def _pairs(values: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in values.items())
