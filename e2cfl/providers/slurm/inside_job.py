"""The provider as a controller has it that runs inside a job: its hosts are steps of that very job."""

import os
import shutil
import socket
import subprocess
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

import psutil

from e2cfl.errors import ProviderError
from e2cfl.providers.base import Journal
from e2cfl.providers.slurm import batch
from e2cfl.providers.slurm.login import LoginHost
from e2cfl.providers.slurm.provider import SlurmProvider
from e2cfl.providers.slurm.scratch import Listener, Scratch
from e2cfl.providers.values import Host, Label, Offer, Request, Resource

FOLDER_VARIABLE = "E2CFL_JOB_FOLDER"
_START_SECONDS, _END_SECONDS = 600, 30
_STEPS = "steps"
_started: dict[Resource, "subprocess.Popen[bytes]"] = {}


def label_of(folder: Path) -> Label:
    deployment, _, owner = folder.name.partition("-")
    return Label(deployment, owner)


class InsideJobProvider(SlurmProvider):
    release_order = (_STEPS,)
    queues = False

    @cached_property
    def login(self) -> LoginHost:
        return LoginHost(None, None, "")

    @cached_property
    def scratch(self) -> Scratch:
        return Scratch(self.login, str(self._job_folder.parents[2]))

    @property
    def _job_folder(self) -> Path:
        return Path(os.environ[FOLDER_VARIABLE])

    def quote(self, request: Request) -> list[Offer]:
        return self.estimate(request)

    def create(self, request: Request, journal: Journal) -> list[Host]:
        label, job = label_of(self._job_folder), os.environ["SLURM_JOB_ID"]
        host_key = self.scratch.prepare(label, {"authorized-key": request.public_key})
        # A sweep of several apps starts its hosts once for each.
        shutil.rmtree(self._job_folder / job, ignore_errors=True)
        journal.record(resource := Resource(_STEPS, f"job-{job}", request.label, id=job))
        _started[resource] = steps = subprocess.Popen(
            ["bash", self._job_folder / "job.sh"], stdin=subprocess.DEVNULL
        )
        for _ in range(_START_SECONDS // 2):
            if listeners := self.scratch.listeners(label, job, len(request.machines), 2):
                return [
                    replace(
                        self.host(
                            each.name,
                            _reachable(listeners[each.name]),
                            replace(request, label=label),
                            job,
                            host_key,
                        ),
                        has_gpu=batch.has_gpu(self.needs(each)),
                    )
                    for each in request.machines
                ]
            if steps.poll() is not None:
                break
        raise ProviderError("the job's hosts did not start", "the lines above say why")

    def deadline(self, label: Label, journal: Journal) -> datetime | None:
        """The job's own loop ends the work in time."""
        return None

    def why_ended(self, label: Label, journal: Journal, patience: float) -> str | None:
        return None

    def discover(self) -> list[Resource]:
        return [resource for resource, steps in _started.items() if steps.poll() is None]

    def release(self, resource: Resource) -> None:
        if (steps := _started.pop(resource, None)) and steps.poll() is None:
            # This spares the job's own script, and lets each host tidy up. `srun` would kill them.
            self.login.run(f"scancel --signal=TERM {resource.id}")
            with suppress(subprocess.TimeoutExpired):
                steps.wait(_END_SECONDS)
            steps.kill()
            steps.wait(_END_SECONDS)


def _reachable(listener: Listener) -> Listener:
    """Some systems give a node's own name a loopback address, at which no other node would find it."""
    addresses = [each for each in listener.addresses if not each.startswith("127.") and each != "::1"]
    if not addresses:
        interfaces = [each for own in psutil.net_if_addrs().values() for each in own]
        addresses = [
            each.address
            for each in interfaces
            if each.family == socket.AF_INET and not each.address.startswith("127.")
        ]
    return replace(listener, addresses=tuple(addresses) or listener.addresses)
