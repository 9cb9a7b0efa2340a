"""The SuperLink's port, which serves its nodes' transfers beside Flower's own HTTP.

A transfer gets the same TLS, and the checks that Flower makes for each object. It has a thread and a blocking
socket, which move bytes in less than half of the time that the HTTP server takes.
"""

import asyncio
import socket
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from ..patching import Call
from . import frames
from .store import Transfer, serve_in_threads

_NOT_RUNNING = ["pending", "starting", "finished"]
_GREETING_SECONDS = 60


class SharedPort:
    def __init__(self) -> None:
        self._request_of = import_module("starlette.requests").Request
        self._authenticate = import_module("flwr.superlink.routers.fleet.node_auth").authenticate_node
        self._check_abort = import_module("flwr.server.superlink.utils").check_abort

    async def start_server(self, start: Call, /, server: Any, sockets: None = None) -> None:
        """Start uvicorn's server with no socket of its own, and hand it the connections that are for it."""
        config, loop = server.config, asyncio.get_running_loop()
        family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
        listener = socket.create_server((config.host, config.port), family=family, backlog=config.backlog)
        await start(server, sockets=[])

        def speak_http() -> Any:
            shared = {"server_state": server.server_state, "app_state": server.lifespan.state}
            return config.http_protocol_class(config=config, **shared)

        def serve(connection: socket.socket) -> None:
            connection.settimeout(_GREETING_SECONDS)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if (first := connection.recv(1, socket.MSG_PEEK)) == frames.MARK:
                connection.recv(1)
                secured = config.ssl.wrap_socket(connection, server_side=True) if config.ssl else connection
                self._serve_node(config.app, frames.Stream(secured))
            elif first:
                handover = loop.connect_accepted_socket(speak_http, connection, ssl=config.ssl)
                asyncio.run_coroutine_threadsafe(handover, loop)

        serve_in_threads(lambda: listener.accept()[0], serve)

    def _serve_node(self, api: Any, stream: frames.Stream) -> None:
        state = api.state.linkstate_factory.state()
        while order := stream.hear():
            headers = [(name.encode(), value.encode()) for name, value in order["headers"].items()]
            request = self._request_of({"type": "http", "app": api, "headers": headers})
            request.state.protobuf_request = SimpleNamespace(node_id=order["node"])
            self._authenticate(request)
            if self._check_abort(order["run"], _NOT_RUNNING, state):
                return
            transfer = Transfer(state, order, spools=True)
            transfer.serve(stream)
            state.store_traffic(
                order["run"], bytes_sent=transfer.bytes_sent, bytes_recv=transfer.bytes_received
            )
