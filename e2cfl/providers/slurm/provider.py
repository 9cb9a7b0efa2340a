"""The provider's methods. A deployment is one job, and one folder on the shared file system."""

import math
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from e2cfl.errors import ProviderError
from e2cfl.providers.base import Journal, Provider
from e2cfl.providers.capabilities import Cannot, Capabilities
from e2cfl.providers.slurm import batch
from e2cfl.providers.slurm.job_watch import EndedBeforeHosts, JobWatch
from e2cfl.providers.slurm.jobs import Jobs, clock, tag
from e2cfl.providers.slurm.login import LoginHost, ScriptFailed
from e2cfl.providers.slurm.scratch import Listener, Scratch
from e2cfl.providers.slurm.settings import DEFAULT_WALLTIME, NAME, SlurmService, SlurmSettings, cluster_in
from e2cfl.providers.values import Check, Host, Label, Offer, Request, Resource
from e2cfl.scenario.document import Where
from e2cfl.scenario.machines import Machine
from e2cfl.scenario.problems import Problem
from e2cfl.scenario.section import format_walltime

_JOB, _FOLDER = "job", "folder"
_CONFIG_FOLDERS = ("/etc/slurm", "/etc/slurm-llnl", "/usr/local/etc", "/run/slurm/conf")
_NOT_FROM_OUTSIDE = Cannot(
    "a cluster's compute nodes seldom admit connections from outside",
    "put the host that is dialled, such as Flower's server, on the other provider",
)
_NO_SCRATCH = "no scratch folder was found, so the app's environment goes in your home: set `scratch`"
# A folder is made just before its job is submitted.
_SUBMISSION_TIME = timedelta(minutes=10)


class SlurmProvider(Provider[SlurmSettings]):
    settings_model = SlurmSettings
    service_model = SlurmService
    capabilities = Capabilities(
        root=Cannot("a Slurm job runs as you", "use `setup` to load modules, and keep data under `scratch`"),
        shaping=Cannot(
            "that needs root, and a Slurm job runs as you", "remove the rule, or use another provider"
        ),
        docker=Cannot("a Slurm job cannot use one", "use the site's own container tool, such as Apptainer"),
        inbound_ipv4=_NOT_FROM_OUTSIDE,
        inbound_ipv6=_NOT_FROM_OUTSIDE,
        own_network=True,
        shared_file_system=True,
        ends_early=True,
        fields=("slurm_job", "folder"),
    )
    release_order: ClassVar[tuple[str, ...]] = (_JOB, _FOLDER)
    queues = True

    @cached_property
    def login(self) -> LoginHost:
        config = self.settings.ssh_config
        return LoginHost(
            self.settings.login,
            self.context.path(config) if config else None,
            cluster_in(self.settings.options),
        )

    @cached_property
    def _jobs(self) -> Jobs:
        return Jobs(self.login)

    @cached_property
    def scratch(self) -> Scratch:
        return Scratch(self.login, self.settings.scratch)

    def problems(self, machines: Sequence[Machine], block: Where) -> Iterator[Problem]:
        if self.settings.ssh_config and not self.settings.login:
            message = "'ssh_config' has no effect without `login`"
            yield (block / "ssh_config").warning("unused-key", message, "name the login host", True)
        named: set[str] = set()
        for machine in (each for each in machines if each.provider == NAME):
            if cluster_in(self.options(machine).options) is not None:
                message, hint = "a job is on one cluster", "move --clusters to the `options` under `slurm`"
                yield (machine.where / "options").error("contradiction", message, hint)
            if node := machine.server:
                where = machine.where / "servers" / (machine.machine_id - 1)
                if not re.fullmatch(r"(?a)\w[\w.-]*", node):
                    yield where.error("bad-value", f"{node!r} is not one node's name", "list each by itself")
                elif node in named:
                    yield where.error("contradiction", f"{node} is asked for twice", "name another node")
                named.add(node)

    def describe(self, machine: Machine) -> str:
        return batch.summary(self.needs(machine))

    def adjustable_settings(self, ready: bool) -> Collection[str]:
        return ("queue_timeout", "ssh_config")

    def is_set_up(self) -> bool:
        # With no configuration, Slurm's commands would look for a controller in the DNS.
        is_configured = any(name.startswith("SLURM_CONF") for name in os.environ) or any(
            Path(folder, "slurm.conf").exists() for folder in _CONFIG_FOLDERS
        )
        return bool(self.settings.login or (is_configured and shutil.which("sbatch")))

    def account(self) -> str:
        return f"a user of {self.login.name}"

    def checks(self) -> list[Check]:
        if not self.is_set_up():
            return [Check("Slurm", False, "this machine has none", "set `login` under `slurm`")]
        try:
            self._jobs.tagged()
            version, scratch = self.login.run("sbatch --version").strip(), self.scratch.root
        except ProviderError as error:
            return [Check("Slurm", False, error.message, error.hint or "ask the site's support")]
        return [Check("Slurm", True, f"{version} on {self.login.name}; e2cfl's files go in {scratch}")]

    def estimate(self, request: Request) -> list[Offer]:
        return [
            Offer(
                tuple(machine.name for machine, _ in each.hosts),
                batch.summary(each.needs),
                each.needs.partition or "",
            )
            for each in self.components(request)
        ]

    def quote(self, request: Request) -> list[Offer]:
        stock, obstacle, notes = "", "", []
        try:
            if job := self._jobs.live(request.label):
                stock = job.standing()
            elif start := self._jobs.expected_start(self.sbatch_options(request)):
                is_soon = start < datetime.now(UTC) + timedelta(minutes=1)
                stock = "would start now" if is_soon else f"would start {clock(start)}"
        except ScriptFailed as error:
            # Slurm says this of nodes that are only down for now too, though it would queue the job.
            if "configuration is not available" in error.message:
                stock = "not available"
                notes.append("no such nodes are up: Slurm will queue the job, or refuse it if there are none")
            else:
                obstacle = refusal(error).in_one_line
        if self.scratch.is_home:
            notes.append(_NO_SCRATCH)
        if not request.walltime:
            notes.append(f"with no `walltime`, the job's limit is {format_walltime(DEFAULT_WALLTIME)}")
        return [
            replace(each, stock=stock, obstacle=obstacle, notes=(*notes,)) for each in self.estimate(request)
        ]

    def create(self, request: Request, journal: Journal) -> list[Host]:
        label, path = request.label, self.scratch.folder(request.label)
        folder, jobs = self.folder_resource(label), self.jobs_in(journal)
        if self.scratch.is_home:
            self.context.progress.warn(_NO_SCRATCH)
        journal.record(folder)
        files = batch.job_files(self.components(request), path) | {"authorized-key": request.public_key}
        host_key = self.scratch.prepare(label, files)
        journal.record(replace(folder, id=label.deployment))
        if job := jobs.live(label):
            resource, job_id = job_resource(label, jobs.cluster()), job.id
        else:
            jobs, resource = self._jobs, job_resource(label, self._jobs.cluster())
            if (ended := _recorded_job(journal)) and ended.key != resource.key:
                journal.forget(ended)
            journal.record(resource)
            try:
                options = self.sbatch_options(request, f"--chdir={path}", f"--output={path}/%j.log")
                job_id = jobs.submit(options, f"{path}/job.sh")
            except ScriptFailed as error:
                raise refusal(error) from None
        journal.record(replace(resource, id=job_id))
        self.context.progress.note(f"{'attached again to' if job else 'submitted'} job {job_id}")
        try:
            watch = self._watch(jobs, label, job_id)
            listeners = watch.wait_for_hosts(len(request.machines), self.settings.queue_timeout)
        except EndedBeforeHosts:
            journal.forget(resource)
            raise
        return [
            replace(
                self.host(each.name, listeners[each.name], request, job_id, host_key),
                has_gpu=batch.has_gpu(self.needs(each)),
            )
            for each in request.machines
        ]

    def deadline(self, label: Label, journal: Journal) -> datetime | None:
        jobs = self.jobs_in(journal).of(label)
        return jobs[-1].end if jobs and jobs[-1].has_started else None

    def why_ended(self, label: Label, journal: Journal, patience: float) -> str | None:
        jobs, job = self.jobs_in(journal), _recorded_job(journal)
        if not (job and job.id):
            return None if jobs.live(label) else "Slurm has no job of this deployment"
        return self._watch(jobs, label, job.id).why_ended(patience, self.settings.queue_timeout)

    def shell_beside_hosts(self) -> Callable[[str], list[str]]:
        return self.login.command_for

    def extend(self, label: Label, journal: Journal, until: datetime) -> datetime | None:
        jobs = self.jobs_in(journal)
        if not ((job := jobs.live(label)) and job.has_started and job.end):
            raise ProviderError("its job is not running", "`e2cfl status` says what became of it")
        jobs.extend(job, math.ceil((until - job.end) / timedelta(minutes=1)))
        return self.deadline(label, journal)

    def discover(self) -> list[Resource]:
        jobs = {job.label: job for job in self._jobs.tagged() if job.is_alive}
        ends = {label: job.end if job.has_started else None for label, job in jobs.items()}
        found = [
            job_resource(replace(label, expires=ends[label]), self._jobs.cluster(), job.id)
            for label, job in jobs.items()
        ]
        detached = self.scratch.detached()
        for label, changed in self.scratch.deployments().items():
            is_kept = f"{label.deployment}-{label.owner}" in detached
            expires = None if is_kept else ends.get(label, changed + _SUBMISSION_TIME)
            found.append(replace(self.folder_resource(replace(label, expires=expires)), id=label.deployment))
        return found

    def release(self, resource: Resource) -> None:
        # A job that is ending is no longer listed, and may still be writing in its folder.
        (self._jobs.on(resource.location) if resource.kind == _JOB else self._jobs).cancel(resource.label)
        if resource.kind == _FOLDER:
            self.scratch.remove(resource.label, resource.location)

    def folder_resource(self, label: Label) -> Resource:
        return Resource(_FOLDER, f"e2cfl-{label.deployment}", label, self.scratch.root)

    def needs(self, machine: Machine) -> SlurmService:
        own: SlurmService = self.options(machine)
        return own.over(self.settings)

    def components(self, request: Request) -> list[batch.Component]:
        return batch.components_of([(machine, self.needs(machine)) for machine in request.machines])

    def sbatch_options(self, request: Request, *more: str) -> str:
        minutes = math.ceil((request.walltime or DEFAULT_WALLTIME) / timedelta(minutes=1))
        common = [f"--job-name={request.job_name}", f"--comment={tag(request.label)}", f"--time={minutes}"]
        return batch.sbatch_options(self.components(request), [*common, "--no-requeue", *more])

    def jobs_in(self, journal: Journal) -> Jobs:
        """A job stays on its cluster, whichever one the user's variables name by now."""
        job = _recorded_job(journal)
        return self._jobs.on(job.location) if job else self._jobs

    def _watch(self, jobs: Jobs, label: Label, job_id: str) -> JobWatch:
        return JobWatch(jobs, self.scratch, label, job_id, self.context.progress)

    def host(self, name: str, listener: Listener, request: Request, job_id: str, host_key: str) -> Host:
        ipv4, ipv6 = (next((a for a in listener.addresses if (":" in a) == v6), None) for v6 in (False, True))
        if not (address := ipv4 or ipv6):
            raise ProviderError(f"{self.login.name} knows no address of the node {listener.node}")
        login = self.login.login_to(listener.node, address, listener.port, self.scratch.user)
        login = replace(login, keys=(request.private_key,), host_key=host_key)
        folder = f"{self.scratch.folder(request.label)}/{job_id}/{name}"
        fields = {"slurm_job": job_id, "folder": folder}
        return Host(name, login, ipv4, ipv6, fields, is_shared=True, folder=folder)


def refusal(error: ScriptFailed) -> ProviderError:
    hint = error.hint
    if not hint and re.search(r"(?i)gres|gpus|number of nodes|total nodes|-N\b", error.message):
        hint = "if this site gives whole nodes and takes no request for GPUs, set `whole_nodes: true`"
    return ProviderError(f"Slurm refuses the job: {error.message}", hint)


def job_resource(label: Label, cluster: str, job_id: str | None = None) -> Resource:
    return Resource(_JOB, f"e2cfl-{label.deployment}", label, cluster, job_id)


def _recorded_job(journal: Journal) -> Resource | None:
    return next((each for each in journal.resources() if each.kind == _JOB), None)
