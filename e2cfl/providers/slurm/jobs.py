"""The user's jobs that carry e2cfl's tag, as Slurm lists them, and what can be done to them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from e2cfl.errors import ProviderError
from e2cfl.providers.polling import polls
from e2cfl.providers.slurm.login import LoginHost, ScriptFailed
from e2cfl.providers.values import Label

# Sites ask for no more than this between two `squeue`s.
POLL_SECONDS = 30
_CANCEL_SECONDS = 300
_COLUMNS = {"JobID": 24, "HetJobID": 24, "State": 24, "StartTime": 24, "EndTime": 24, "PreemptTime": 24}
_COLUMNS |= {"Reason": 160, "NodeList": 160, "Comment": 100}
_TAG = re.compile(r"e2cfl:([0-9a-f]{12}):([\w.@-]+)")
_TIME_LIMIT, PREEMPTED, NODE_FAILED = (
    "reached its time limit",
    "was pre-empted by a job of higher priority",
    "lost a node, which failed",
)
CANCELLED = "was cancelled from outside e2cfl"
UNEXPLAINED = "failed"
# One cause ends the other components of a job too, so the most telling comes first.
_ENDINGS = {
    "NODE_FAIL": NODE_FAILED,
    "BOOT_FAIL": "lost a node, which did not boot",
    "PREEMPTED": PREEMPTED,
    "TIMEOUT": _TIME_LIMIT,
    "DEADLINE": "reached its --deadline",
    "OUT_OF_MEMORY": "ran out of memory: raise `memory`",
    "FAILED": UNEXPLAINED,
    "CANCELLED": CANCELLED,
    "COMPLETED": UNEXPLAINED,
    "REVOKED": "was moved to another cluster",
}
# What slurmstepd writes in the job's log, which outlasts Slurm's memory of the job.
_LOGGED = {
    "DUE TO NODE FAILURE": NODE_FAILED,
    "DUE TO PREEMPTION": PREEMPTED,
    "DUE TO TIME LIMIT": _TIME_LIMIT,
    r"\*\*\* JOB \d+ ON \S+ CANCELLED": CANCELLED,
}


@dataclass(frozen=True)
class Job:
    """A job, with all its components."""

    id: str
    label: Label
    states: frozenset[str]
    reason: str
    nodes: str
    start: datetime | None
    end: datetime | None
    is_preempted: bool

    @property
    def is_alive(self) -> bool:
        """A pre-empted job may run on for a grace, which is just for saving its results."""
        return self.states.isdisjoint([*_ENDINGS, "COMPLETING"]) and not self.is_preempted

    @property
    def is_suspended(self) -> bool:
        return not self.states.isdisjoint(["SUSPENDED", "STOPPED"])

    @property
    def is_gone(self) -> bool:
        """Tell whether its last process has ended."""
        return self.states <= _ENDINGS.keys()

    @property
    def has_started(self) -> bool:
        return "PENDING" not in self.states

    def standing(self) -> str:
        if self.is_suspended:
            return f"job {self.id} is suspended, and its hosts will answer again once Slurm resumes it"
        if self.has_started:
            return f"job {self.id} has started on {self.nodes}"
        start = f", expected to start {clock(self.start)}" if self.start else ""
        return f"job {self.id} is pending ({self.reason}){start}"


def tag(label: Label) -> str:
    return f"e2cfl:{label.deployment}:{label.owner}"


def clock(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M %Z}"


def cause_of_end(job: Job | None, log: str) -> str | None:
    """Complete "the job ...". None if neither Slurm, which may have forgotten it, nor its log says."""
    if job and job.is_preempted:
        return PREEMPTED
    by_state = next((cause for state, cause in _ENDINGS.items() if job and state in job.states), None)
    by_log = next((cause for pattern, cause in _LOGGED.items() if re.search(pattern, log)), None)
    return by_state if job and job.is_gone else by_log or by_state


class Jobs:
    def __init__(self, login: LoginHost) -> None:
        self._login = login

    def cluster(self) -> str:
        return self._login.cluster()

    def on(self, cluster: str) -> "Jobs":
        return Jobs(self._login.on(cluster))

    def tagged(self) -> list[Job]:
        """List them with one `squeue`, oldest first. Slurm remembers a job for some minutes after its end."""
        columns = ",".join(f"{name}:{width}" for name, width in _COLUMNS.items())
        squeue = f'squeue --noheader --all --states=all --user="$(id -u)" --Format={columns}'
        components: dict[str, list[dict[str, str]]] = {}
        for row in map(_cells, self._login.run(f"SLURM_TIME_FORMAT=%s {squeue}").splitlines()):
            if _TAG.fullmatch(row["Comment"]):
                is_heterogeneous = row["HetJobID"].isdecimal() and int(row["HetJobID"])
                components.setdefault(row["HetJobID" if is_heterogeneous else "JobID"], []).append(row)
        return sorted((_job(*each) for each in components.items()), key=lambda job: int(job.id))

    def of(self, label: Label) -> list[Job]:
        return [job for job in self.tagged() if tag(job.label) == tag(label)]

    def live(self, label: Label) -> Job | None:
        return next((job for job in reversed(self.of(label)) if job.is_alive), None)

    def find(self, label: Label, job_id: str) -> Job | None:
        return next((job for job in self.of(label) if job.id == job_id), None)

    def expected_start(self, options: str) -> datetime | None:
        """Ask when a job would start. Raise `ScriptFailed` if it would be refused."""
        sbatch = f"SLURM_TIME_FORMAT=%s sbatch --test-only {options} 2>&1 <<<$'#!/bin/sh\\ntrue'"
        printed = self._login.run(
            f'answer=$({sbatch}) || {{ code=$?; echo "$answer" >&2; exit $code; }}; echo "$answer"'
        )
        match = re.search(r" to start at (\d+)", printed)
        return _moment(match[1]) if match else None

    def submit(self, options: str, script: str) -> str:
        printed = self._login.run(f"sbatch --parsable {options} {script}")
        if not (match := re.search(r"(?m)^(\d+)(;\S+)?$", printed)):
            raise ProviderError(f"sbatch gave no job id: {printed.strip()[-300:]}", "deploy again")
        return match[1]

    def cancel(self, label: Label) -> None:
        """Return once no job with the tag has a process left. A job's id alone is never trusted."""
        cancelled: set[str] = set()
        for _ in polls(_CANCEL_SECONDS, POLL_SECONDS, first_pause=0.5):
            if not (left := [job.id for job in self.of(label) if not job.is_gone]):
                return
            if new := sorted({*left} - cancelled, key=int, reverse=True):
                self._login.run(f"scancel --quiet {' '.join(new)}")
                cancelled.update(new)
        message = f"job {left[0]} is still ending {_CANCEL_SECONDS} s after it was cancelled"
        raise ProviderError(message, "its node may have failed; run `e2cfl destroy` again later")

    def cancel_waiting(self, ids: Sequence[str]) -> None:
        """Cancel those that are still queued. The last goes first, so that none starts as another ends."""
        self._login.run(f"scancel --quiet --state=PENDING {' '.join(reversed(ids))}")

    def extend(self, job: Job, minutes: int) -> None:
        try:
            self._login.run(f"scontrol update JobId={job.id} TimeLimit=+{minutes}")
        except ScriptFailed as error:
            if "permission denied" not in error.message.lower():
                raise
            raise ProviderError(
                "this site does not let users extend a job",
                f"ask its administrators to extend job {job.id}, or go on later with `deploy --resume`",
            ) from None


def _cells(line: str) -> dict[str, str]:
    cells = {}
    for name, width in _COLUMNS.items():
        cells[name], line = line[:width].strip(), line[width:]
    return cells


def _job(job_id: str, rows: Sequence[dict[str, str]]) -> Job:
    def earliest(column: str) -> datetime | None:
        return min(filter(None, (_moment(row[column]) for row in rows)), default=None)

    _, deployment, owner = rows[0]["Comment"].split(":")
    return Job(
        job_id,
        Label(deployment, owner),
        frozenset(row["State"] for row in rows),
        ", ".join({row["Reason"]: None for row in rows if row["Reason"] != "None"}) or "no reason yet",
        ",".join({row["NodeList"]: None for row in rows}),
        earliest("StartTime"),
        earliest("EndTime"),
        earliest("PreemptTime") is not None and all(row["State"] != "SUSPENDED" for row in rows),
    )


def _moment(text: str) -> datetime | None:
    """Read seconds since 1970. Slurm writes `N/A`, `None` or `Unknown` for no time."""
    return datetime.fromtimestamp(int(text), UTC) if text.isdecimal() and int(text) else None
