"""A thread for each client of a group. Only one runs at a time, so an app needs no locks."""

import threading
from collections.abc import Callable
from typing import Any

from ...common.app.seeds import generator_states, restore_generators
from ...common.host.own_time import OwnTime
from .. import client_output


class ClientThread(threading.Thread):
    """Its waits have no deadline of their own: the pool ends a worker whose group takes too long."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self._may_run, self._has_stopped = threading.Lock(), threading.Lock()
        self._may_run.acquire()
        self._has_stopped.acquire()
        self._outcome: dict[str, Any] | None = None
        self.seconds = 0.0
        """How long its client has computed in this thread."""
        self.start()

    def begin(self, client: Callable[[], dict[str, Any]]) -> None:
        """Run the client until it pauses or returns."""
        self._client, self.seconds = client, 0.0
        self.resume()

    def resume(self) -> None:
        self._may_run.release()
        self._has_stopped.acquire()

    def take_outcome(self) -> dict[str, Any]:
        outcome, self._outcome = self._outcome, None
        if outcome is None:
            raise RuntimeError("a client's thread has ended")
        return outcome

    def pause(self) -> None:
        """Let the others run. The client then finds the random generators as it left them."""
        generators, partition = generator_states(), client_output.client_now()
        client_output.set_client(None)
        self._stop_running()
        self._start_running()
        client_output.set_client(partition)
        restore_generators(generators)

    def run(self) -> None:
        self.own_time = OwnTime()
        while True:
            self._start_running()
            try:
                self._outcome = self._client()
            finally:
                del self._client
                self._stop_running()

    def _start_running(self) -> None:
        self._may_run.acquire()
        self._began = self.own_time()

    def _stop_running(self) -> None:
        self.seconds += self.own_time() - self._began
        self._has_stopped.release()
