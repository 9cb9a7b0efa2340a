"""Where a loop can run with nothing left on this machine: in a chain of Slurm jobs, or on one static host."""

import shlex
from abc import ABC, abstractmethod
from dataclasses import dataclass

from e2cfl.deployment.journal import Journal, ProviderState
from e2cfl.deployment.plan import Plan
from e2cfl.deployment.provision import provision
from e2cfl.deployment.quote import get_quote, request_for
from e2cfl.deployment.ssh import Ssh
from e2cfl.detached.order import JOB_IDS, STATE, LoopOrder
from e2cfl.progress import Progress
from e2cfl.providers.slurm.chain import JobChain
from e2cfl.providers.slurm.provider import SlurmProvider

ANSWER_SECONDS = 300


@dataclass(frozen=True)
class Standing:
    is_alive: bool
    is_queued: bool = False
    text: str = ""


class Place(ABC):
    def __init__(self, journal: Journal, provider: str, progress: Progress) -> None:
        self.journal, self.provider, self.progress = journal, provider, progress

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def command_for(self, script: str) -> list[str]: ...

    @abstractmethod
    def run(self, script: str, seconds: float = ANSWER_SECONDS) -> str: ...

    @abstractmethod
    def prepare(self, plan: Plan) -> tuple[str, str | None, str]:
        """Return the loop's folder, the cache if it is fixed, and lines that load the hosts' Python."""

    @abstractmethod
    def start(self, plan: Plan, folder: str, order: LoopOrder) -> str:
        """Start the folder's run.sh, and say what became of it."""

    @abstractmethod
    def standing(self, folder: str) -> Standing: ...

    @abstractmethod
    def cancel(self, folder: str, waiting_only: bool) -> None: ...


def can_run_loop(plan: Plan, drives_hosts: bool) -> bool:
    """Another provider's machines need this one, to be freed or to reach each other."""
    names = [part.name for part in plan.parts]
    is_lone_host = names == ["static"] and len(plan.scenario.machines) == 1 and not drives_hosts
    return not plan.rehearsal and (names == ["slurm"] or is_lone_host)


def place_of(journal: Journal, provider: str, progress: Progress) -> Place:
    return (_Cluster if provider == "slurm" else _Host)(journal, provider, progress)


class _Cluster(Place):
    @property
    def name(self) -> str:
        return self._chain.login.name

    @property
    def _chain(self) -> JobChain:
        if not hasattr(self, "_made"):
            provider = self.journal.provider(self.provider, self.progress)
            assert isinstance(provider, SlurmProvider)
            self._made = JobChain(
                provider, self.journal.record.label, self.journal.provider_journal(self.provider)
            )
        return self._made

    def command_for(self, script: str) -> list[str]:
        return self._chain.login.command_for(script)

    def run(self, script: str, seconds: float = ANSWER_SECONDS) -> str:
        return self._chain.login.run(script, seconds)

    def prepare(self, plan: Plan) -> tuple[str, str | None, str]:
        (part,) = plan.parts
        get_quote([part], self.journal).check(None, 1)
        with self.journal.editing() as record:
            record.providers[part.name] = ProviderState(
                settings=part.settings, machines=part.asked(), account=part.provider.account()
            )
        return self._chain.prepare(request_for(part, self.journal))

    def start(self, plan: Plan, folder: str, order: LoopOrder) -> str:
        request = request_for(plan.parts[0], self.journal)
        return self._chain.submit(request, order.jobs, order.max_jobs, f"{folder}/{JOB_IDS}")

    def standing(self, folder: str) -> Standing:
        return Standing(*self._chain.standing())

    def cancel(self, folder: str, waiting_only: bool) -> None:
        self._chain.cancel(waiting_only)


class _Host(Place):
    @property
    def name(self) -> str:
        return self.journal.record.hosts[0].login.address

    def command_for(self, script: str) -> list[str]:
        return Ssh(self.journal).script_command(self.journal.record.hosts[0].name, script)

    def run(self, script: str, seconds: float = ANSWER_SECONDS) -> str:
        # A login script may print words of its own.
        printed = Ssh(self.journal).run(
            self.journal.record.hosts[0].name, f"echo e2cfl-output; {script}", seconds
        )
        return printed.partition("e2cfl-output\n")[2]

    def prepare(self, plan: Plan) -> tuple[str, str | None, str]:
        provision(plan, plan.parts, self.journal, self.progress)
        with self.journal.editing() as record:
            record.host_folders[record.hosts[0].name] = [
                folder := f"/var/tmp/e2cfl-loop-{record.label.deployment}"
            ]
        return folder, None, ""

    def start(self, plan: Plan, folder: str, order: LoopOrder) -> str:
        # The lock tells that it runs, and is taken before this command returns.
        loop = "setsid sh -c 'echo $$ >pid; exec ./run.sh work host' >host.log 2>&1 </dev/null"
        start = f"exec 9>lock && flock 9 && {{ {loop} & }}"
        self.run(f"cd {shlex.quote(folder)} && mkdir -p {STATE} && {start}")
        return f"It runs on {self.name}."

    def standing(self, folder: str) -> Standing:
        is_alive = "alive" in self.run(
            f"cd {shlex.quote(folder)} && {{ flock -n lock true || echo alive; }}; true"
        )
        return Standing(
            is_alive, text=f"on {self.name}" if is_alive else f"its process on {self.name} has ended"
        )

    def cancel(self, folder: str, waiting_only: bool) -> None:
        if not waiting_only:
            kill = 'flock -n lock true || { kill -s KILL -- "-$(cat pid)"; flock -w 60 lock true; }'
            self.run(f"cd {shlex.quote(folder)} || exit 0; {kill}")
