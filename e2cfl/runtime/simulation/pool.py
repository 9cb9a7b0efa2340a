"""The workers together: how many there are, what to do when memory runs out, and how busy they were."""

import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..common.message_codec import PackedMessage
from ..common.tracebacks import cause_of
from ..protocol import Noted, Printed, SimulationOrder
from ..recording.client_states import States
from .controller_events import ControllerEvents, megabytes
from .engine import Engine, Place
from .scheduler import Delivery, Scheduler
from .slot import Slot

_CLOSE_SECONDS = 15
_TRACEBACKS_LOGGED = 20


class Pool:
    def __init__(
        self,
        order: SimulationOrder,
        engine: Engine,
        events: ControllerEvents,
        on_failure: Callable[[], None],
    ) -> None:
        """`on_failure` is called while an exception that has ended a slot's thread is being handled."""
        self.order, self.engine, self._events, self._on_failure = order, engine, events, on_failure
        self.scheduler, self.states = Scheduler(order.options.client_timeout), States(Path(order.results))
        self.is_closing = False
        self.replaced = 0
        self.first_error = ""
        self._slots: dict[Slot, threading.Thread] = {}
        self._lock = threading.RLock()
        self._paused_for: dict[Delivery, list[Slot]] = {}
        self._tried_alone: set[Delivery] = set()
        self._causes: set[str] = set()
        self._told_of_groups: set[str] = set()
        self._span: tuple[float, float] | None = None
        self.concurrency = 0

    def add(self, places: Sequence[Place]) -> None:
        with self._lock:
            if not places or self.is_closing:
                return
            are_extra = bool(self._slots)
            slots = [Slot(self, place, is_measured=are_extra) for place in places]
            self._slots |= {
                each: threading.Thread(target=self._run, args=[each], daemon=True) for each in slots
            }
            self._recount()
            for slot in slots:
                self._slots[slot].start()
        if are_extra:
            self._events.send(
                Noted(f"GPU {places[0].gpu} of {places[0].host} has room for {len(places) + 1} workers")
            )

    def make_room(self, slot: Slot, delivery: Delivery) -> bool:
        """React to a delivery that ran out of memory in `slot`. Tell whether to try it again."""
        where = f"GPU {slot.place.gpu} of {slot.place.host}" if slot.place.gpu else slot.place.host
        with self._lock:
            others = sum(
                (each.place.host, each.place.gpu) == (slot.place.host, slot.place.gpu)
                for each in self._slots
                if each is not slot and each.in_use.is_set()
            )
            if self.is_closing:
                return False
            if others:
                slot.in_use.clear()
                self._paused_for.setdefault(delivery, []).append(slot)
                plan = f"trying again with {others} worker{'s' * (others > 1)} there"
            elif delivery not in self._tried_alone:
                self._tried_alone.add(delivery)
                plan = "trying again, alone in a new worker"
            else:
                # The others were not to blame.
                for paused in self._paused_for.pop(delivery, []):
                    paused.in_use.set()
                plan = ""
            self._recount()
        self._events.warn(
            f"Client {delivery.partition} ran out of memory on {where}: {plan or 'it does not fit'}"
        )
        return bool(plan)

    def finish(self, delivery: Delivery, reply: PackedMessage, seconds: float) -> None:
        now = time.monotonic()
        with self._lock:
            self._span = (min(self._span[0] if self._span else now, now - seconds), now)
            self._paused_for.pop(delivery, None)
            self._tried_alone.discard(delivery)
        self.scheduler.finish(delivery, reply, seconds)

    def log_error(self, delivery: Delivery, reason: str | None) -> None:
        """Log each client's cause, and the whole of the first errors. The recorder tells the user."""
        with self._lock:
            self.first_error = self.first_error or reason or ""
            cause = cause_of(reason or "")
            is_new = len(self._causes) < _TRACEBACKS_LOGGED and cause not in self._causes
            self._causes.update([cause] * is_new)
        text = f"Client {delivery.partition}, {delivery.kind}: {reason if is_new else cause}"
        self._events.send(Printed(text.splitlines(), is_shown=False))

    def warn(self, text: str) -> None:
        self._events.warn(text)

    def warn_of_growth(self, size: int, limit: int) -> None:
        with self._lock:
            self.replaced += 1
            if self.replaced > 1:
                return
        self._events.warn(
            f"A worker has grown to {megabytes(size)}, past its limit of {megabytes(limit)}: the ClientApp "
            "keeps or leaks memory. Such workers are replaced between clients; see --worker-memory."
        )

    def tell_of_groups(self, text: str) -> None:
        """Say it once, though each worker finds it out for itself."""
        with self._lock:
            if text in self._told_of_groups:
                return
            self._told_of_groups.add(text)
        self._events.send(Noted(text))

    def usage(self) -> list[dict[str, Any]]:
        """Return each worker's time, from the start of the first client to the last reply."""
        first, last = self._span or (0.0, 0.0)
        return [
            {
                "worker": number,
                "host": slot.place.host,
                "gpu": slot.place.gpu,
                "messages": slot.messages,
                "busy_seconds": round(slot.busy_seconds + max(last - (slot.busy_since or last), 0), 4),
                "seconds": round(last - first, 4),
            }
            for number, slot in enumerate(list(self._slots))
        ]

    def close(self) -> None:
        with self._lock:
            self.is_closing = True
            for slot in self._slots:
                slot.in_use.set()
        self.scheduler.close()
        deadline = time.monotonic() + _CLOSE_SECONDS
        for thread in set(self._slots.values()) - {threading.current_thread()}:
            thread.join(max(deadline - time.monotonic(), 0))
        self.engine.close()

    def _run(self, slot: Slot) -> None:
        try:
            slot.run()
        except Exception:
            if not self.is_closing:
                self._on_failure()

    def _recount(self) -> None:
        self.concurrency = sum(slot.in_use.is_set() for slot in self._slots)
