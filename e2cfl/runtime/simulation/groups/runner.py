"""Runs a group's clients until each waits in a `Batched` function, serves them all, and lets them go on."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from ...batching import Batched
from ...common.host.own_time import OwnTime
from ..error_kinds import is_out_of_memory
from .gain import SMALLEST_GROUP, Gain
from .threads import ClientThread

Function = Batched[Any, Any]


@dataclass
class _Call:
    function: Function
    task: Any
    kind: Hashable
    work: float
    has_result: bool = False
    result: Any = None
    seconds_alone: float = 0.0
    group_error: str = ""
    """Why its group failed, unless the client fails alone too."""


class GroupRunner:
    def __init__(self) -> None:
        self._gains: WeakKeyDictionary[Function, Gain] = WeakKeyDictionary()
        self._threads: list[ClientThread] = []
        self._waiting: dict[ClientThread, _Call] = {}
        self._own_time = OwnTime()
        self._called: set[Function] = set()

    def advice(self) -> dict[str, Any]:
        """Return the fields of a `WorkerReply` that tell of the functions called since the last time."""
        if not self._called:
            return {}
        gains = [self._gains[function] for function in self._called]
        self._called.clear()
        refusal = next((gain.refusal for gain in gains if gain.refusal), "")
        return {"group_size": max(gain.group_size for gain in gains), "group_refusal": refusal}

    def handle(self, function: Function, task: Any) -> Any:
        """Serve one client's call, in that client's thread."""
        self._called.add(function)
        thread, gain = threading.current_thread(), self._gains.setdefault(function, Gain())
        if isinstance(thread, ClientThread) and gain.group_size > 1:
            call = self._waiting[thread] = _Call(function, task, function.kind(task), function.work(task))
            thread.pause()
            if call.has_result:
                thread.seconds += call.seconds_alone
                return call.result
            group_error, call.group_error = call.group_error, ""
            result = function.alone(task)
            call.group_error = group_error
            return result
        own_time = thread.own_time if isinstance(thread, ClientThread) else self._own_time
        began = own_time()
        result = function.alone(task)
        gain.ran_alone(function.work(task), own_time() - began)
        return result

    def run(self, clients: Sequence[Callable[[], dict[str, Any]]]) -> list[dict[str, Any]]:
        """Return each client's outcome, with the seconds that it would have computed alone."""
        self._threads += [ClientThread() for _ in range(len(clients) - len(self._threads))]
        threads = self._threads[: len(clients)]
        for thread, client in zip(threads, clients, strict=True):
            thread.begin(client)
        while self._waiting:
            self._serve_waiting()
        return [thread.take_outcome() | {"computing_seconds": thread.seconds} for thread in threads]

    def _serve_waiting(self) -> None:
        waiting, self._waiting = self._waiting, {}
        by_function: dict[Function, dict[Hashable, list[_Call]]] = defaultdict(lambda: defaultdict(list))
        for call in waiting.values():
            by_function[call.function][call.kind].append(call)
        for function, kinds in by_function.items():
            if len(kinds) >= SMALLEST_GROUP and all(len(calls) == 1 for calls in kinds.values()):
                self._gains[function].set_back("no two of them have the same model object and settings")
            for calls in kinds.values():
                self._serve(function, calls)
        for thread in waiting:
            thread.resume()
        # An error that no client meets alone is the function's.
        for function, kinds in by_function.items():
            for calls in kinds.values():
                if all(call.group_error for call in calls):
                    self._gains[function].refusal = f"they cannot train together ({calls[0].group_error})"

    def _serve(self, function: Function, calls: list[_Call]) -> None:
        """Give the calls their results. A client that gets none trains alone."""
        gain = self._gains[function]
        if len(calls) < SMALLEST_GROUP or gain.refusal:
            return
        if len(calls) <= gain.largest_group and self._try_together(function, calls):
            return
        half = len(calls) // 2
        self._serve(function, calls[:half])
        self._serve(function, calls[half:])

    def _try_together(self, function: Function, calls: list[_Call]) -> bool:
        """Tell whether the memory sufficed."""
        gain, began = self._gains[function], self._own_time()
        try:
            results = list(function.together([call.task for call in calls]))
            if len(results) != len(calls):
                raise ValueError(f"`together` gave {len(results)} results for {len(calls)} tasks")
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            if is_out_of_memory(cause):
                gain.ran_out_of_memory(len(calls))
                return False
            for call in calls:
                # What follows the first sentence is mostly advice for the author of `together`.
                call.group_error = cause.splitlines()[0].partition(". ")[0]
            return True
        if not function.always:
            gain.ran_together(sum(call.work for call in calls), self._own_time() - began)
        for call, result in zip(calls, results, strict=True):
            call.has_result, call.result, call.seconds_alone = True, result, gain.seconds_alone(call.work)
        return True
