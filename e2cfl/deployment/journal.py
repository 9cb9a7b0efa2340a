"""The record of a deployment. Every resource is written here before the call that creates it."""

import json
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field

from e2cfl.deployment.plan import provider_from
from e2cfl.deployment.state import State, current_owner, state_root
from e2cfl.errors import E2cflError
from e2cfl.progress import Progress
from e2cfl.providers.base import Provider
from e2cfl.providers.capabilities import Capabilities
from e2cfl.providers.registry import provider_class
from e2cfl.providers.values import Host, Label, Resource
from e2cfl.system.files import private_folder, write_atomically

FORMAT = 1


class ProviderState(BaseModel):
    """One provider's part of a deployment."""

    settings: dict[str, Any]
    """The settings, which reach the provider again when the scenario has changed or gone."""
    machines: dict[str, dict[str, Any]]  # what was asked for, by host name
    account: str = ""
    resources: list[Resource] = []
    hosts: list[Host] = []
    ready: bool = False
    deadline: datetime | None = None
    powered_off: bool = False
    started: datetime | None = None
    """When its hosts left the queue, from which time the walltime counts."""
    ended: str = ""
    """Why the provider took its hosts back."""
    enforces_deadline: bool = False
    """Its machines stop at the deadline even if the controller is off."""

    @property
    def stopped(self) -> list[Resource]:
        """The machines that were seen to have stopped without e2cfl."""
        return [each for each in self.resources if each.billed_until]

    @property
    def has_all_stopped(self) -> bool:
        return len(self.stopped) >= max(len(self.machines), 1)

    def check_account(self, provider: Provider[Any]) -> None:
        """Refuse another account, from which resources that still bill look as if they were gone."""
        if (now := provider.account()) != self.account:
            message = f"the deployment was made as {self.account}, but the credentials are now for {now}"
            raise E2cflError(message, "go back to that profile or credentials file")


class Registration(BaseModel):
    """A name that a user-defined service gave to one of its hosts."""

    name: str
    host: str
    fields: dict[str, Any]


class CurrentRun(BaseModel):
    """What a later command needs to go on with a run, or to finalize it."""

    results_dir: Path
    artifacts_dir: Path
    repeat: int = 1
    app_conf: str | None = None
    registered: list[Registration] = []
    variables: dict[str, str] = {}  # those that gave defaults to the scenario
    env: dict[str, Any] = {}
    """The values of a sweep's trial, which its finalize may read."""
    unsaved: bool = False
    """Tasks have run since the last finalize that succeeded."""
    is_recovered: bool = False
    """What its hosts left behind when they were taken back has been fetched."""
    is_stepwise: bool = False
    """The user runs its phases one by one, and may add an app_conf after a finalize."""


class Shaping(BaseModel):
    """The link rules on the hosts. Each change is noted here before it is made."""

    undo: dict[str, str] = {}
    """The script that takes the rules off, by host name."""
    external_delays: list[str] = Field(default=[], alias="detours")
    """The providers that delay traffic for their hosts."""
    in_force: str | None = None
    """A digest of the rules, once they all hold and have been measured."""
    lifted: bool = False
    """The user took them off."""


class Record(BaseModel):
    format: int = FORMAT
    label: Label
    created: datetime
    scenario_dir: Path
    rehearsal: bool
    run: CurrentRun | None = None
    roles: dict[str, tuple[str, ...]] = {}  # by host name, in the scenario's order
    # The aliases are the keys of format 1.
    providers: dict[str, ProviderState] = Field(default={}, alias="shares")
    host_folders: dict[str, list[str]] = Field(default={}, alias="workplaces")
    """The folders of federations and of the monitor, by host name."""
    shaping: Shaping = Shaping()
    finalize_margin: timedelta | None = None
    spent: float | None = 0.0
    """Euros until `spent_until`, when prices last changed."""
    spent_until: datetime | None = None

    @property
    def hosts(self) -> list[Host]:
        by_name = {host.name: host for held in self.providers.values() for host in held.hosts}
        return [by_name[name] for name in self.roles if name in by_name]

    @property
    def deadline(self) -> datetime | None:
        running = [held for held in self.providers.values() if not held.powered_off]
        return min((held.deadline for held in running if held.deadline), default=None)

    @property
    def paid_providers(self) -> list[str]:
        """Name the providers whose machines cost money and are not powered off."""
        running = [name for name, held in self.providers.items() if not held.powered_off]
        return [name for name in running if provider_class(name).bills]

    def provider_of(self, host: Host) -> str:
        return next(name for name, held in self.providers.items() if host.name in held.machines)


class Extensions(BaseModel):
    format: int = FORMAT
    deadlines: dict[str, datetime] = {}

    @classmethod
    def read(cls, file: Path) -> Self:
        return cls.model_validate_json(file.read_bytes()) if file.exists() else cls()


class Journal:
    def __init__(self, state: State, record: Record, is_read_only: bool = False) -> None:
        self.state = state
        self._is_read_only = is_read_only
        self.record = record
        self._writing = threading.RLock()
        self._write_errors: list[OSError] | None = None

    @classmethod
    def open(cls, state: State) -> Self | None:
        record = _read(state.journal_file)
        return cls(state, record) if record else None

    @classmethod
    def open_or_begin(cls, state: State) -> Self:
        """Open the journal, or begin one that is first written when it changes."""
        if journal := cls.open(state):
            return journal
        label = Label(secrets.token_hex(6), current_owner())
        now = datetime.now(UTC)
        return cls(
            state,
            Record(label=label, created=now, scenario_dir=state.scenario_dir, rehearsal=state.rehearsal),
        )

    @contextmanager
    def editing(self) -> Iterator[Record]:
        with self._writing:
            yield self.record
            if not self._is_read_only:
                self._write(self.state.journal_file, self.record.model_dump_json(indent=1, by_alias=True))

    @contextmanager
    def freeing(self) -> Iterator[None]:
        """Put write errors off until the block ends, since a full disk must not keep machines billing."""
        outer, errors = self._write_errors, list[OSError]()
        self._write_errors = errors
        try:
            yield
        finally:
            self._write_errors = outer
        if errors and self.record.providers:
            raise errors[0]

    def _write(self, file: Path, text: str) -> None:
        try:
            if file == self.state.journal_file:
                private_folder(self.state.folder)
            write_atomically(file, text)
        except OSError as error:
            if self._write_errors is None:
                raise
            self._write_errors.append(error)

    def note_extension(self, provider: str, deadline: datetime | None) -> None:
        """Note a later deadline, which needs no lock. None withdraws it."""
        others = Extensions.read(self.state.extensions_file).deadlines
        deadlines = {name: until for name, until in (others | {provider: deadline}).items() if until}
        if deadlines != others:
            self._write(self.state.extensions_file, Extensions(deadlines=deadlines).model_dump_json())

    def provider(self, name: str, progress: Progress) -> Provider[Any]:
        """Reach a provider again, as the account that made the deployment."""
        provider = provider_from(
            name, self.record.providers[name].settings, self.record.scenario_dir, progress
        )
        self.record.providers[name].check_account(provider)
        return provider

    def capabilities(self, name: str) -> Capabilities:
        """Read what a provider declares, which needs no credentials."""
        settings = self.record.providers[name].settings
        return provider_from(name, settings, self.record.scenario_dir, Progress()).capabilities

    def provider_journal(self, provider: str) -> "ProviderJournal":
        return ProviderJournal(self, provider)


class ProviderJournal:
    """The journal as one provider sees it."""

    def __init__(self, journal: Journal, provider: str) -> None:
        self._journal = journal
        self._provider = provider

    def record(self, resource: Resource) -> None:
        with self._journal.editing() as record:
            by_key = {known.key: known for known in self.resources()} | {resource.key: resource}
            record.providers[self._provider].resources = list(by_key.values())

    def forget(self, resource: Resource) -> None:
        with self._journal.editing() as record:
            record.providers[self._provider].resources = [
                kept for kept in self.resources() if kept.key != resource.key
            ]

    def resources(self) -> list[Resource]:
        return list(self._journal.record.providers[self._provider].resources)


def all_records() -> list[Record]:
    """Read the record of every scenario that this user has deployed from this machine.

    One that is damaged is left to the commands of its own scenario, which report it.
    """
    records = []
    for file in sorted(state_root().glob("deployments/*/journal.json")):
        with suppress(E2cflError):
            records.append(_read(file))
    return list(filter(None, records))


def _read(file: Path) -> Record | None:
    try:
        data = json.loads(file.read_bytes())
        if data["format"] > FORMAT:
            raise E2cflError(
                f"{file} was written by a later e2cfl (format {data['format']})", "upgrade e2cfl"
            )
        record = Record.model_validate(data)
        extensions = Extensions.read(State(record.scenario_dir, record.rehearsal).extensions_file)
        for name in extensions.deadlines.keys() & record.providers.keys():
            record.providers[name].deadline = extensions.deadlines[name]
        return record
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError) as error:
        hint = "move it away, then free what it listed with `e2cfl gc`"
        raise E2cflError(f"{file} is damaged: {str(error).splitlines()[0]}", hint) from error
