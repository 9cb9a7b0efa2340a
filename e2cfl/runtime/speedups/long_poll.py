"""The SuperLink says when there is something to fetch, so that nobody polls fast or waits long.

A notification carries no message. When one is lost, Flower's own poll finds the message, at most 3 s later.
"""

import asyncio
import contextlib
import socket
import threading
from collections.abc import Iterable
from concurrent import futures
from typing import Any

from . import local_socket
from .patching import Call, falling_back

POLL_SECONDS = 3.0
ADDRESS_VARIABLE = "E2CFL_REPLY_NOTIFIER"
# Half of the threads that Flower's gRPC server has.
MOST_HELD_THREADS = 500
MOST_REMEMBERED_REPLIES = 10_000


class HeldPolls:
    """In the SuperLink: holds back "no message for you" until it stops being true.

    The answer stays empty, and the node asks again. A node that died while it waited thus takes no message.
    """

    def __init__(self, *, asynchronous: bool) -> None:
        self._asynchronous, self._is_stopping = asynchronous, False
        self._waiting: dict[int, futures.Future[None]] = {}
        self._threads = threading.Semaphore(MOST_HELD_THREADS)

    def release(self, node_id: int) -> None:
        if held := self._waiting.pop(node_id, None):
            held.set_result(None)

    def release_all(self, *_: object) -> None:
        """Answer them and hold no more, or the SuperLink would wait for them as it stops."""
        self._is_stopping = True
        for node_id in list(self._waiting):
            self.release(node_id)

    def pull_messages(self, pull: Call, /, request: Any, **keywords: Any) -> Any:
        # Before looking, or a message stored in between would release no poll.
        held = self._waiting[request.node.node_id] = futures.Future()
        response = pull(request, **keywords)
        if response.messages_list or self._is_stopping:
            return response
        if self._asynchronous:
            return _after_release(held, response)
        if self._threads.acquire(blocking=False):
            futures.wait([held], POLL_SECONDS)
            self._threads.release()
        return response


async def _after_release(held: futures.Future[None], response: Any) -> Any:
    await asyncio.wait([asyncio.wrap_future(held)], timeout=POLL_SECONDS)
    return response


class ReplyNotifier:
    """In the SuperLink: tells its ServerApps which message has just been answered."""

    def __init__(self) -> None:
        self._listeners: list[socket.socket] = []
        self._lock = threading.Lock()
        self._server = local_socket.bind(ADDRESS_VARIABLE, socket.SOCK_SEQPACKET)
        self._server.listen()
        self._server.setblocking(False)

    def notify(self, message_id: str) -> None:
        with self._lock:
            self._accept_listeners()
            for listener in list(self._listeners):
                try:
                    listener.send(message_id.encode(), socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)
                except BlockingIOError:
                    continue
                except OSError:
                    self._listeners.remove(listener)
                    listener.close()

    def _accept_listeners(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                self._listeners.append(local_socket.accept_own(self._server))


class ReplyListener:
    """In the ServerApp: ends a thread's sleep when one of the replies that it awaits has come."""

    def __init__(self) -> None:
        self._answered: dict[str, None] = {}
        self._changed = threading.Condition()
        self._thread = threading.local()
        self._connection = local_socket.connect(ADDRESS_VARIABLE, socket.SOCK_SEQPACKET, POLL_SECONDS)
        self._connection.settimeout(None)
        threading.Thread(target=self._listen, daemon=True).start()

    def pull_messages(self, pull: Call, /, grid: Any, message_ids: Iterable[str]) -> Any:
        asked = list(message_ids)
        with self._changed:
            for message_id in asked:
                self._answered.pop(message_id, None)
        replies = pull(grid, asked)
        self._thread.awaited = set(asked) - {reply.metadata.reply_to_message_id for reply in replies}
        return replies

    def sleep(self, seconds: float) -> None:
        awaited = getattr(self._thread, "awaited", ())
        with self._changed:
            self._changed.wait_for(lambda: not self._answered.keys().isdisjoint(awaited), seconds)

    def _listen(self) -> None:
        with falling_back("hearing of replies", OSError):
            while message_id := self._connection.recv(1024):
                with self._changed:
                    self._answered[message_id.decode()] = None
                    if len(self._answered) > MOST_REMEMBERED_REPLIES:
                        del self._answered[next(iter(self._answered))]
                    self._changed.notify_all()
