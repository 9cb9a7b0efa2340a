"""One play's events, turned into outcomes, progress and each host's log."""

import json
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from e2cfl.errors import listing
from e2cfl.progress import Progress
from e2cfl.system.masking import current_secrets
from e2cfl.system.parallel import in_parallel
from e2cfl.workflow.expansion import DETAIL, WARNING, Role
from e2cfl.workflow.live import LiveCommands, Watcher
from e2cfl.workflow.outcome import Failure, HostOutcome, Outcome, TaskOutcome, explain, last_lines, printed
from e2cfl.workflow.render import Playbook

# A command that takes longer has its output shown as it comes, from this many hosts at a time.
_WATCH_AFTER_SECONDS = 2.0
_MOST_WATCHED = 8
_BOOKKEEPING = ("carry-on", "verdict")
_FAULTS = ("failed", "unreachable", "interrupted")


@dataclass
class _Running:
    task: TaskOutcome
    command_host: str | None
    """Where it runs, if it is a command that can be watched."""
    since: float
    watcher: Watcher | None = None
    shown: Counter[str] = field(default_factory=Counter)


class Tracker:
    def __init__(
        self,
        playbook: Playbook,
        ssh_names: Mapping[str, str],
        live: LiveCommands,
        logs: Path,
        progress: Progress,
        outcome: Outcome,
    ) -> None:
        self._playbook = playbook
        self._ssh_names = ssh_names
        self._places = {name: place for place, name in enumerate(ssh_names)}
        self._live = live
        self._logs = logs
        self._secrets = current_secrets()
        self._progress = progress
        self._outcome = outcome
        self._tasks: dict[str, TaskOutcome] = {}
        self._roles: dict[int, Role | None] = {}
        self._running: dict[str, _Running] = {}
        self._unannounced: TaskOutcome | None = None
        self._watched_so_far, self._last_end = 0, 0.0
        # By host, its latest failure, which a `rescue` may yet make good.
        self._suspects: dict[str, tuple[Failure, HostOutcome]] = {}

    def handle(self, event: dict[str, Any]) -> None:
        if event["event"] == "task":
            self._begin_task(event)
        elif event["event"] == "stats":
            for host in event["lost"]:
                self._convict(host)
            self._suspects.clear()
        elif task := self._tasks.get(event["task"]):
            if event["event"] == "start":
                self._start(task, event["host"], event["delegate"])
            else:
                self._end(task, event["host"], event["status"], event["result"])

    def watch_slow_commands(self) -> None:
        watched = sum(bool(running.watcher) for running in self._running.values())
        for host, running in self._running.items():
            # After the first few, only stragglers: else each host in turn would take a place as it is freed.
            since = (
                running.since if self._watched_so_far < _MOST_WATCHED else max(running.since, self._last_end)
            )
            slow = time.monotonic() - since > _WATCH_AFTER_SECONDS or self._role(running.task) == "follow"
            if slow and running.command_host and not running.watcher and watched < _MOST_WATCHED:
                running.watcher = self._live.watch(
                    running.command_host, partial(self._show, running.task, host, running)
                )
                watched += 1
                self._watched_so_far += 1

    def interrupt(self, users_commands_only: bool = False) -> None:
        """Stop what is running on the hosts, and report it."""
        hosts = [
            host
            for host, running in self._running.items()
            if not users_commands_only or (running.command_host and not self._role(running.task))
        ]
        targets = [self._running[host].command_host for host in hosts]
        outputs = in_parallel(lambda target: self._live.stop(target) if target else "", targets)
        for host, output in zip(hosts, outputs, strict=True):
            task = self._running[host].task
            self._settle(task, host, "interrupted")
            self._outcome.failures.append(self._failure(task, host, "interrupted", "", last_lines(output)))

    def close(self) -> None:
        """Ansible has ended. With no word from it on a failure, that failure stands."""
        for host in list(self._running):
            self._settle(self._running[host].task, host, "interrupted")
        for host in list(self._suspects):
            self._convict(host)
        self._announce()

    def _begin_task(self, event: dict[str, Any]) -> None:
        self._announce()
        self._watched_so_far = 0
        file, _, line = event["path"].rpartition(":")
        origin = (
            self._playbook.origin(file, int(line))
            if file
            else self._playbook.origin(str(self._playbook.file), 0)
        )
        task = TaskOutcome(event["name"], event["action"], str(origin.file), origin.line, datetime.now(UTC))
        self._tasks[event["task"]] = task
        self._roles[id(task)] = event.get("role")
        if self._role(task) not in _BOOKKEEPING:
            self._outcome.tasks.append(task)
            self._unannounced = task

    def _role(self, task: TaskOutcome) -> Role | None:
        return self._roles[id(task)]

    def _start(self, task: TaskOutcome, host: str, delegate: str | None) -> None:
        if self._role(task) not in _BOOKKEEPING:
            is_command = task.action in ("command", "shell") and self._role(task) not in ("hidden", "close")
            self._running[host] = _Running(
                task, self._ssh_names.get(delegate or host) if is_command else None, time.monotonic()
            )
            self._log(host, f"--- {self._playbook.phase}: {task.name}")
            self._show_waiting(task)

    def _end(self, task: TaskOutcome, host: str, status: str, result: dict[str, Any]) -> None:
        if self._role(task) == "carry-on":
            self._convict(host)
        if self._role(task) in _BOOKKEEPING or host in task.hosts:
            return
        running = self._settle(task, host, status)
        for line in (line for stream in printed(result) for line in stream.splitlines()):
            # Attached to a run that has ended, it tells the rounds too quickly to be watched.
            is_told = self._role(task) == "follow" or (self._role(task) and line.startswith(WARNING))
            if not (running and (running.watcher or is_told)):
                self._log(host, line)
            elif running.shown[line] > 0:
                running.shown[line] -= 1
            else:
                # The command's last lines, or a short item of a loop, slipped past the watcher.
                self._show(task, host, None, line)
        if task.action == "debug" and status != "skipped":
            for line in _debug_text(result).splitlines():
                self._show(task, host, None, line)
        if status in ("failed", "unreachable"):
            failure = self._failure(task, host, status, *explain(result))
            self._log(host, f"--- {status}: {failure.message}")
            self._outcome.leaves_work_running |= status == "unreachable" and self._role(task) in (
                "follow",
                "close",
            )
            self._suspects[host] = failure, task.hosts[host]
            task.hosts[host].status = "rescued" if status == "failed" else status
        self._show_waiting(task)

    def _settle(self, task: TaskOutcome, host: str, status: str) -> _Running | None:
        running, self._last_end = self._running.pop(host, None), time.monotonic()
        task.hosts[host] = HostOutcome(status, round(time.monotonic() - running.since, 3) if running else 0.0)
        task.seconds = round((datetime.now(UTC) - task.started).total_seconds(), 3)
        if running and running.watcher:
            running.watcher.close()
        return running

    def _convict(self, host: str) -> None:
        if host in self._suspects:
            failure, outcome = self._suspects.pop(host)
            outcome.status = failure.status
            self._outcome.failures.append(failure)

    def _failure(self, task: TaskOutcome, host: str, status: str, message: str, output: str) -> Failure:
        return Failure(self._playbook.phase, status, message, host, task.name, task.file, task.line, output)

    def _show_waiting(self, task: TaskOutcome) -> None:
        if self._running:
            self._progress.waiting(f"{task.name} on {listing(self._running, 3)}")

    def _announce(self) -> None:
        task, self._unannounced = self._unannounced, None
        if task and task.hosts:
            by_status: dict[str, list[str]] = {status: [] for status in (*_FAULTS, "ok")}
            for host, outcome in sorted(task.hosts.items(), key=lambda each: self._places.get(each[0], -1)):
                # Whether a failure is rescued is not known yet.
                status = {"rescued": "failed", "changed": "ok"}.get(outcome.status, outcome.status)
                by_status.setdefault(status, []).append(host)
            summary = "; ".join(
                f"{status}: {listing(hosts, 3)}" for status, hosts in by_status.items() if hosts
            )
            failed = any(by_status[status] for status in _FAULTS)
            is_idle = all(each.status == "skipped" for each in task.hosts.values())
            if (role := self._role(task)) == "step" and not failed:
                summary = summary.partition("; skipped")[0]
            if failed or not role or (role == "step" and not is_idle):
                self._progress.task(task.name, summary, task.seconds, failed)

    def _show(self, task: TaskOutcome, host: str, running: _Running | None, line: str) -> None:
        if running:
            running.shown[line] += 1
        role = self._role(task)
        if role and line.startswith(WARNING):
            self._progress.warn(("" if role == "follow" else f"{host}: ") + line.removeprefix(WARNING))
        elif role == "step":
            self._progress.waiting(f"{task.name}: {line}")
            self._progress.detail(f"{host} | {line}")
        elif role and line.startswith(DETAIL):
            self._progress.detail(f"{host} | {line}")
        else:
            self._progress.output(host, line)
        self._log(host, line)

    def _log(self, host: str, line: str) -> None:
        with (self._logs / f"{host}.log").open("a", encoding="utf-8", errors="replace") as log:
            log.write(self._secrets.mask(line) + "\n")


def _debug_text(result: dict[str, Any]) -> str:
    if isinstance(result.get("results"), list):
        return "\n".join(_debug_text(item) for item in result["results"] if not item.get("skipped"))
    shown = {
        key: value
        for key, value in result.items()
        if not key.startswith("_ansible") and key not in ("changed", "failed")
    }
    value = shown.get("msg", shown)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
