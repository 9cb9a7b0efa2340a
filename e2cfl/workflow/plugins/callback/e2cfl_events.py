"""Tells the controller what Ansible does, in JSON lines."""

from typing import Any

from ansible.plugins.callback import CallbackBase

from e2cfl.system.controller_socket import send_event


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "notification"
    CALLBACK_NAME = "e2cfl_events"

    def _end(self, result: Any, status: str) -> None:
        # Ansible has already censored the results of a `no_log` task.
        send_event(
            event="end", task=result._task._uuid, host=result._host.name, status=status, result=result._result
        )

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool = False) -> None:
        action = task.action.rpartition(".")[2]
        if action != "meta":
            send_event(
                event="task",
                task=task._uuid,
                name=task.get_name(),
                path=task.get_path(),
                action=action,
                role=task.vars.get("e2cfl_role"),
            )

    v2_playbook_on_handler_task_start = v2_playbook_on_task_start

    def v2_runner_on_start(self, host: Any, task: Any) -> None:
        send_event(event="start", task=task._uuid, host=host.name, delegate=task.delegate_to)

    def v2_runner_on_ok(self, result: Any) -> None:
        self._end(result, "changed" if result.is_changed() else "ok")

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self._end(result, "ignored" if ignore_errors else "failed")

    def v2_runner_on_skipped(self, result: Any) -> None:
        self._end(result, "skipped")

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self._end(result, "unreachable")

    def v2_playbook_on_stats(self, stats: Any) -> None:
        send_event(
            event="stats",
            lost=[host for counts in (stats.failures, stats.dark) for host in counts if counts[host]],
        )
