"""A provider, its fake and a journal, as most tests here need them."""

from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from e2cfl.progress import Progress
from e2cfl.providers.base import Context
from e2cfl.providers.g5k import G5kProvider
from e2cfl.providers.g5k.settings import G5kSettings
from e2cfl.providers.testing import MemoryJournal
from e2cfl.providers.values import Label, Request
from e2cfl.scenario.machines import Machine
from e2cfl.system.keys import ensure_key_pair
from tests.fakes.api import Reply
from tests.fakes.g5k import FakeG5k

DEPLOY = {"job_type": ["deploy"], "env_name": "debian12-min"}
LABEL = Label("00112233aabb", "ada@laptop")


def node(name, site="rennes"):
    return f"{name}.{site}.grid5000.fr"


def service(name="Server", quantity=1, servers=(), **options):
    return [
        Machine("cloud", name, 1, 1, number, "g5k", server=server, options=options)
        for number, server in enumerate(servers or [None] * quantity, 1)
    ]


def fault_at(index, status=500, after_effect=False):
    """An `interfere` that spoils one call."""
    calls = []

    def interfere(call, perform):
        calls.append(call)
        if len(calls) != index + 1:
            return perform()
        if after_effect:
            perform()
        return Reply("injected", status)

    return interfere


class Recorded(Progress):
    def __init__(self):
        self.waits, self.warnings, self.notes = [], [], []
        self.waiting, self.warn, self.note = self.waits.append, self.warnings.append, self.notes.append


@dataclass
class Bench:
    fake: FakeG5k
    folder: Path
    journal: MemoryJournal = field(default_factory=MemoryJournal)
    progress: Recorded = field(default_factory=Recorded)

    def provider(self, **settings):
        context = Context(self.folder, self.folder / "state", self.progress)
        return G5kProvider(G5kSettings(**{"cluster": "parasilo"} | settings), context)

    def request(self, machines=None, label=LABEL, walltime=timedelta(minutes=90), job_name="flower"):
        key = self.folder / "key"
        return Request(label, tuple(machines or service()), job_name, walltime, ensure_key_pair(key), key)

    def create(self, machines=None, **settings):
        return self.provider(**settings).create(self.request(machines), self.journal)

    @property
    def job(self):
        (job,) = self.fake.live_jobs()
        return job
