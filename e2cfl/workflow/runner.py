"""Runs a phase's playbook, a play at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from e2cfl.deployment.journal import Journal
from e2cfl.deployment.ssh import Ssh
from e2cfl.progress import Progress
from e2cfl.results.manifest import Failure
from e2cfl.workflow.ansible_server import AnsibleOptions, AnsibleRun, stop_ansible
from e2cfl.workflow.facts import gathering_for
from e2cfl.workflow.live import LiveCommands
from e2cfl.workflow.members import Member
from e2cfl.workflow.outcome import Outcome
from e2cfl.workflow.render import INVENTORY, Playbook
from e2cfl.workflow.syntax import ansible_error
from e2cfl.workflow.tracker import Tracker

# Hosts whose tasks wait for each other must all run at once.
_MOST_FORKS = 256


def scratch_environment(journal: Journal) -> dict[str, str]:
    """Keep Ansible's own files where `destroy` removes them, even after a kill."""
    return {
        "ANSIBLE_LOCAL_TEMP": str(journal.state.folder / "tmp"),
        "ANSIBLE_SSH_CONTROL_PATH_DIR": str(Ssh(journal).socket_folder()),
    }


@dataclass(frozen=True)
class Runner:
    journal: Journal
    members: Sequence[Member]
    logs: Path
    progress: Progress
    options: AnsibleOptions

    def run(self, playbook: Playbook, already_interrupted: bool = False) -> Outcome:
        """Run the plays. Only finalize goes on after a failure, and after one Ctrl-C."""
        outcome = Outcome()
        for number in range(len(playbook.entries)):
            try:
                self._run_play(playbook, number, outcome, already_interrupted)
            except KeyboardInterrupt:
                break
            if outcome.failures and playbook.phase != "finalize":
                break
        return outcome

    def _run_play(self, playbook: Playbook, number: int, outcome: Outcome, already_interrupted: bool) -> None:
        live = LiveCommands(Ssh(self.journal), self.journal.record.label.deployment)
        arguments = [
            *("--inventory", str(playbook.file.with_name(INVENTORY))),
            *("--extra-vars", f"@{playbook.extra_variables}"),
            *("--module-path", str(live.write_module(self.journal.state.folder / "library"))),
            *("--forks", str(self.options.forks or min(len(self.members), _MOST_FORKS))),
            str(playbook.file),
        ]
        scenario_dir, stock = self.journal.record.scenario_dir, self.options.stock
        ssh_names = {member.name: member.host.name for member in self.members}
        tracker = Tracker(playbook, ssh_names, live, self.logs, self.progress, outcome)
        failures_before = len(outcome.failures)
        with AnsibleRun(
            arguments,
            scenario_dir,
            scratch_environment(self.journal),
            self.logs / "ansible.log",
            play=number,
            facts="always" if stock else gathering_for(playbook.text_of(number), scenario_dir),
            stock=stock,
        ) as ansible:
            try:
                self._follow(ansible, tracker, outcome, playbook.phase == "finalize", already_interrupted)
            finally:
                tracker.close()
            if ansible.exit_code() and len(outcome.failures) == failures_before:
                position, message = ansible_error(ansible.output(), [playbook])
                message = message or f"Ansible ended with code {ansible.exit_code()}"
                outcome.failures.append(
                    Failure(playbook.phase, "failed", message, file=str(position.file), line=position.line)
                )

    def _follow(
        self,
        ansible: AnsibleRun,
        tracker: Tracker,
        outcome: Outcome,
        is_finalize: bool,
        already_interrupted: bool,
    ) -> None:
        while True:
            try:
                events = ansible.next_events()
            except KeyboardInterrupt:
                gives_up = outcome.interrupted or not is_finalize
                outcome.interrupted = True
                if gives_up:
                    stop_ansible()
                    tracker.interrupt()
                    raise
                self.progress.warn("finalize goes on, to fetch the results; Ctrl-C again abandons them")
                # A second Ctrl-C is mostly impatience, and a first one is for a command that hangs.
                if not already_interrupted:
                    tracker.interrupt(users_commands_only=True)
                continue
            if events is None:
                return
            for event in events:
                tracker.handle(event)
            tracker.watch_slow_commands()
