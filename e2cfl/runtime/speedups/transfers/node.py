"""A SuperNode's transfers with its SuperLink."""

import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from inspect import getclosurevars
from typing import Any

from ..patching import Call, falling_back
from . import frames

# A NAT may forget an idle connection without a word.
_IDLE_SECONDS = 30
_CONNECT_SECONDS = 30
_FAULTS = OSError, KeyError, AttributeError


class NodeTransfers:
    def __init__(self) -> None:
        self._stream: frames.Stream | None = None
        self._last_use = 0.0
        self._httpx = import_module("httpx")
        self._context_of = import_module("flwr.supercore.protobuf.client").ProtobufRequestContext
        self._refusal = import_module("flwr.supercore.inflatable.inflatable_utils").ObjectPushError

    def pull_objects(self, pull: Call, /, object_ids: list[str], pull_object_fn: Call) -> dict[str, bytes]:
        contents: dict[str, bytes] = {}
        with falling_back("a node's transfers", *_FAULTS):
            call = getclosurevars(pull_object_fn).nonlocals
            with self._order(call["pull_object"], run=call["run_id"], pull=object_ids) as stream:
                for object_id, head, body in stream.frames():
                    contents[object_id] = stream.read(head + body)
        left = [each for each in object_ids if each not in contents]
        return contents | (pull(left, pull_object_fn) if left else {})

    def push_objects(self, push: Call, /, objects: Iterable[tuple[str, bytes]], push_object_fn: Any) -> None:
        objects = list(objects)
        with falling_back("a node's transfers", *_FAULTS):
            run, session = push_object_fn.args
            with self._order(push_object_fn.func, run=run, session=session) as stream:
                stream.send(objects)
                if stream.hear()["stored"]:
                    return

        def push_again(object_id: str, content: bytes) -> None:
            # The SuperLink refuses those that it has stored already.
            with suppress(self._refusal):
                push_object_fn(object_id, content)

        push(objects, push_again)

    @contextmanager
    def _order(self, flowers_call: Call, **order: Any) -> Iterator[frames.Stream]:
        """Give the order as the node that Flower's function speaks for, with Flower's own signature."""
        link = getclosurevars(flowers_call).nonlocals
        request = self._httpx.Request("POST", link["client"]._base_url)
        for each in link["client"]._interceptors:
            each.intercept(self._context_of("", None, request), lambda _: self._httpx.Response(200))
        # It is kept only if the transfer ends well.
        stream, self._stream = self._stream, None
        if not stream or time.monotonic() > self._last_use + _IDLE_SECONDS:
            stream = _connect(link["client"]._client, request.url)
        stream.say(node=link["node"].node_id, headers=dict(request.headers), **order)
        yield stream
        self._stream, self._last_use = stream, time.monotonic()


def _connect(client: Any, url: Any) -> frames.Stream:
    if client._transport_for_url(url) is not client._transport:
        raise ConnectionRefusedError("a proxy is in between")
    is_secure = url.scheme == "https"
    connection = socket.create_connection(
        (url.host, url.port or (443 if is_secure else 80)), _CONNECT_SECONDS
    )
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.sendall(frames.MARK)
    if is_secure:
        connection = client._transport._pool._ssl_context.wrap_socket(connection, server_hostname=url.host)
    return frames.Stream(connection)
