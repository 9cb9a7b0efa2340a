"""Runs a task in a thread, where Ansible would fork for each task and host.

Ansible's code is not written for threads, so only the holder of one lock runs it. The lock changes hands
where Ansible sleeps, and where a task waits for its host.
"""

import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from e2cfl.system.patching import patch

STRATEGIES = ("linear", "free", "host_pinned")
"""Those whose sleeps release the lock."""

_LONGEST_POLL_SECONDS = 0.02
_lock = threading.Lock()


class _Activity:
    last = 0.0


def install() -> None:
    """Take the lock for this thread, and have Ansible's sleeps release it."""
    _lock.acquire()
    for module, sleep in {
        "ansible.plugins.strategy": _poll,
        "ansible.plugins.strategy.free": _poll,
        "ansible.executor.task_executor": _sleep,
    }.items():
        patch(import_module(module), "time", SimpleNamespace(**vars(time) | {"sleep": sleep}))


@contextmanager
def others_running() -> Iterator[None]:
    _lock.release()
    try:
        yield
    finally:
        _lock.acquire()
        _Activity.last = time.monotonic()


def _sleep(seconds: float) -> None:
    with others_running():
        time.sleep(seconds)


def _poll(seconds: float) -> None:
    """Look for results less often while tasks are slow. Ansible alone looks every millisecond."""
    idle = time.monotonic() - _Activity.last
    _lock.release()
    time.sleep(max(seconds, min(idle / 50, _LONGEST_POLL_SECONDS)))
    _lock.acquire()


class TaskThread:
    """Stands in for Ansible's WorkerProcess."""

    def __init__(
        self,
        results: Any,
        host: Any,
        task: Any,
        executor_of: Callable[[Any], Any],
        terminate: Callable[[], None],
    ) -> None:
        """Ansible calls `terminate` if its play ends in an error while the task is running."""
        self.terminate = terminate
        self._results, self._host, self._task, self._executor_of = results, host, task, executor_of
        self._has_begun, self._has_ended = threading.Event(), False

    def start(self) -> None:
        """Return once the task waits for its host, so that the host works while the next task is made."""
        threading.Thread(target=self._run, daemon=True).start()
        with others_running():
            self._has_begun.wait()

    def is_alive(self) -> bool:
        return not self._has_ended

    def _run(self) -> None:
        with _lock:
            self._has_begun.set()
            send = self._results.send_task_result
            try:
                # Running a task changes it and the blocks above it.
                task = self._task.copy(exclude_tasks=True)
                send(
                    self._host.name, task._uuid, self._executor_of(task).run(), task_fields=task.dump_attrs()
                )
            except AnsibleConnectionFailure:
                send(self._host.name, self._task._uuid, {"unreachable": True}, task_fields={})
            except BaseException as error:
                failure = {"failed": True, "msg": str(error), "exception": traceback.format_exc()}
                send(self._host.name, self._task._uuid, failure, task_fields={})
            finally:
                self._has_ended = True
