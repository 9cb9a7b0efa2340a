"""Turns the runtime's events into the manifest, the log and progress."""

import re
import signal
from collections import deque
from dataclasses import asdict
from typing import TextIO

from e2cfl.backends.base import Attempt
from e2cfl.backends.simulated.process import SimulationProcess
from e2cfl.errors import E2cflError
from e2cfl.progress import Progress
from e2cfl.results.folder import Results
from e2cfl.results.manifest import ClientDataEntry
from e2cfl.results.simulation import SimulationEntry, WorkerEntry
from e2cfl.runtime import protocol
from e2cfl.runtime.common.formats.round_log import DETAIL, plain_line, summary_of
from e2cfl.system import interrupts

_LINES_SHOWN_A_ROUND = 100
_OF_A_CLIENT = re.compile(re.escape(protocol.CLIENT_PREFIX).replace(r"\{\}", r"(\d+)"))
_SKIPPED = "breakpoint() is skipped: it stops only under `e2cfl simulate` in a terminal"
_DEBUGGED = "the run stood still in the debugger, so its times mean nothing"


class EventFollower:
    def __init__(
        self, results: Results, order: protocol.SimulationOrder, progress: Progress, attempt: Attempt
    ) -> None:
        self.results, self._progress, self._should_stop = results, progress, attempt.should_stop
        self.simulation = results.manifest.simulation = SimulationEntry(
            engine=order.options.engine,
            flower="",
            clients=order.options.clients,
            seed=order.seed,
            run_config=order.run_config,
            options=asdict(order.options),
        )
        self.exit_code: int | None = None
        self._ended: protocol.Ended | None = None
        self._was_stopped_early, self._shown = False, 0
        self._last_lines: deque[str] = deque(maxlen=15)

    def follow(self, process: SimulationProcess) -> None:
        """Follow it to its end, and raise unless it succeeded."""
        try:
            with (self.results.logs / "simulation.log").open("w", encoding="utf-8") as log:
                for event in process.events():
                    self._handle(event, process, log)
        finally:
            self.exit_code = code = process.close()
        if process.was_interrupted:
            self.results.manifest.trials[0].pruned = self._was_stopped_early
            raise KeyboardInterrupt
        if self._ended and self._ended.failure:
            raise E2cflError(self._ended.failure.rstrip())
        if not self._ended:
            how = (
                f"was ended by signal {-code} ({signal.strsignal(-code)})"
                if code < 0
                else f"exited with {code}"
            )
            hint = "The kernel does that when memory runs out." if code == -signal.SIGKILL else ""
            raise E2cflError("\n".join([f"The ServerApp's process {how}.", *self._last_lines]), hint)

    def _handle(self, event: protocol.Event, process: SimulationProcess, log: TextIO) -> None:
        simulation, manifest = self.simulation, self.results.manifest
        match event:
            case protocol.Printed():
                lines = [self.results.secrets.mask(plain_line(line)) for line in event.lines]
                log.writelines(f"{line}\n" for line in lines)
                log.flush()
                for line in lines if event.is_shown else ():
                    self._show(line)
            case protocol.Started():
                simulation.flower, simulation.hardware = event.flower, event.machine
                simulation.workers = [WorkerEntry(**each) for each in event.workers]
                simulation.options["threads"] = event.threads
                self.results.save()
                self._progress.note(
                    f"Flower {event.flower}; clients: {simulation.clients}; workers: {len(event.workers)}"
                )
            case protocol.Progressed():
                self._progress.waiting(event.text)
            case protocol.RoundEnded():
                self._shown = 0
                if not event.is_restored:
                    self._progress.note(summary_of(event.line))
                if not process.was_interrupted and self._should_stop and self._should_stop(event.line):
                    self._was_stopped_early = True
                    process.interrupt()
            case protocol.RoundAbandoned():
                manifest.unrecorded_failures = event.failed_replies
            case protocol.Prompted():
                self._serve_prompt(event.text, process)
            case protocol.DataChecked():
                manifest.client_data = [ClientDataEntry(**each) for each in event.entries]
            case protocol.Planned():
                simulation.planned_rounds = event.rounds
            case protocol.Noted(text, is_warning=True):
                manifest.warnings.append(text)
                self._progress.warn(text)
            case protocol.Noted(text):
                manifest.notes.append(text)
                self._progress.note(text)
            case protocol.Ended():
                self._ended, simulation.replaced_workers = event, event.replaced_workers
                simulation.workers = [WorkerEntry(**each) for each in event.workers or ()]
                simulation.asked_for_workers = event.asked_for_workers

    def _serve_prompt(self, text: str, process: SimulationProcess) -> None:
        assert process.debugger
        try:
            with interrupts.allowed():
                answer = None if process.was_interrupted else self._progress.ask(text)
        except (KeyboardInterrupt, EOFError):
            answer = "quit"
        warning = _SKIPPED if answer is None else _DEBUGGED
        if not process.was_interrupted and warning not in self.results.manifest.warnings:
            self.results.manifest.warnings.append(warning)
            if answer is None:
                self._progress.warn(warning)
        if answer and answer.strip() in ("q", "quit", "exit"):
            process.interrupt()
        else:
            self._shown = 0
            process.debugger.answer(answer)

    def _show(self, whole: str) -> None:
        self._last_lines.append(whole)
        client = _OF_A_CLIENT.match(whole)
        line = plain_line(whole[client.end() :]) if client else whole
        if line.startswith(DETAIL):
            self._progress.detail(whole)
            return
        self._shown += 1
        if self._shown <= _LINES_SHOWN_A_ROUND:
            self._progress.output(f"client {client[1]}" if client else "app", line)
        elif self._shown == _LINES_SHOWN_A_ROUND + 1:
            self._progress.output("e2cfl", "The rest of this round's output is in logs/simulation.log")
