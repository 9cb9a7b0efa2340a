"""Turns the runtime's events into the manifest, the log and progress."""

from collections import deque
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from e2cfl.backends.base import Trial
from e2cfl.backends.simulated.process import SimulationProcess
from e2cfl.progress import Progress
from e2cfl.results.folder import Results
from e2cfl.results.simulation import SimulationEntry, WorkerEntry
from e2cfl.runtime.common.round_log import DETAIL, plain_line
from e2cfl.runtime.common.simulation_request import SimulationRequest

_LINES_SHOWN_A_ROUND = 100


class EventFollower:
    def __init__(
        self,
        results: Results,
        request: SimulationRequest,
        progress: Progress,
        trial: Trial,
        process: SimulationProcess,
    ) -> None:
        self._should_stop, self._process = trial.should_stop, process
        self.simulation = results.manifest.simulation = SimulationEntry(
            engine=request.options.engine,
            flower="",
            clients=request.options.clients,
            seed=request.seed,
            run_config=request.run_config,
            options=asdict(request.options),
        )
        self.results, self._progress = results, progress
        self.has_ended = False
        self.failure: str | None = None
        self._shown = 0
        self._last_lines: deque[str] = deque(maxlen=15)

    @property
    def last_output(self) -> str:
        return "\n".join(self._last_lines)

    def follow(self, events: Iterable[dict[str, Any]]) -> None:
        with (self.results.logs / "simulation.log").open("w", encoding="utf-8") as log:
            for event in events:
                if event["event"] == "log":
                    log.write(self.results.secrets.mask(event["text"]).rstrip() + "\n")
                if event["event"] != "output":
                    self._handle(event)
                    continue
                lines = [self.results.secrets.mask(plain_line(line)) for line in event["lines"]]
                log.writelines(f"{line}\n" for line in lines)
                log.flush()
                self._last_lines.extend(lines)
                for line in lines:
                    if line.startswith(DETAIL):
                        self._progress.detail(line)
                    else:
                        self._show(line)

    def _show(self, line: str) -> None:
        self._shown += 1
        if self._shown <= _LINES_SHOWN_A_ROUND:
            self._progress.output("app", line)
        elif self._shown == _LINES_SHOWN_A_ROUND + 1:
            self._progress.output("e2cfl", "The rest of this round's output is in logs/simulation.log")

    def _handle(self, event: dict[str, Any]) -> None:
        simulation = self.simulation
        if "workers" in event:
            simulation.workers = [WorkerEntry(**each) for each in event["workers"]]
        match event["event"]:
            case "started":
                simulation.flower, simulation.hardware = event["flower"], event["machine"]
                if event["threads"].isdecimal():
                    simulation.options["threads"] = int(event["threads"])
                self.results.save()
                count = len(simulation.workers)
                self._progress.note(
                    f"Flower {simulation.flower}; clients: {simulation.clients}; workers: {count}"
                )
            case "progress":
                self._progress.waiting(event["text"])
            case "round":
                self._shown = 0
                if event["text"]:
                    self._progress.note(event["text"])
                is_going = not self._process.was_interrupted
                if is_going and self._should_stop and self._should_stop(event["line"]):
                    self._process.interrupt()
            case "planned":
                simulation.planned_rounds = event["rounds"]
            case "note":
                self._progress.note(event["text"])
            case "warning":
                self.results.manifest.warnings.append(event["text"])
                self._progress.warn(event["text"])
            case "ended":
                self.has_ended, self.failure = True, event["failure"]
                simulation.replaced_workers = event.get("replaced", 0)
