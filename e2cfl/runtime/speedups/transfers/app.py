"""A ServerApp's or a ClientApp's transfers with the program that started it, with few copies of an array."""

import json
import socket
from collections import Counter
from importlib import import_module
from inspect import getclosurevars
from types import SimpleNamespace
from typing import Any

from .. import local_socket
from ..patching import Call, Patches, falling_back
from . import frames

_CHUNK = b"ArrayChunk "
_NO_DATA = SimpleNamespace(data=b"")


class _SplitChunk(bytes):
    """A chunk's head. Its body came apart from it, so that it can be an array's data as it is."""

    data: bytes
    is_shared: bool


def patch(patches: Patches, puller: str, pusher: str) -> None:
    """`puller` and `pusher` are the modules through which the app's process moves its messages."""
    patches.around(puller, "pull_objects", _pull_objects)
    patches.around(pusher, "push_objects", _push_objects)
    array = import_module("flwr.app.message.array").Array
    chunk = import_module("flwr.app.message.arraychunk").ArrayChunk
    inflate_array, inflate_chunk = array.inflate, chunk.inflate

    def chunk_from(content: bytes, children: Any = None) -> Any:
        return content if isinstance(content, _SplitChunk) else inflate_chunk(content, children)

    def array_from(content: bytes, children: dict[str, Any] | None = None) -> Any:
        if not (children and all(isinstance(each, _SplitChunk) for each in children.values())):
            return inflate_array(content, children)
        inflated, chunks = inflate_array(content, dict.fromkeys(children, _NO_DATA)), [*children.values()]
        order = json.loads(content.partition(b"\0")[2])["arraychunk_ids"]
        inflated.data = b"".join([chunks[index].data for index in order])
        # Flower holds every chunk until the whole message is there.
        for each in chunks:
            if not each.is_shared:
                del each.data
        return inflated

    patches.replace(chunk, "inflate", staticmethod(chunk_from))
    patches.replace(array, "inflate", staticmethod(array_from))
    patches.replace(
        chunk, "deflate", lambda self: b"".join([b"%b %d\0" % (_CHUNK, len(self.data)), self.data])
    )
    # A chunk is a view of bytes, which never change. Flower would hash it at each look at its id.
    patches.replace(chunk, "is_dirty", False)


def _pull_objects(
    pull: Call, /, object_ids: list[str], pull_object_fn: Call, **limits: Any
) -> dict[str, bytes]:
    contents: dict[str, bytes] = {}
    uses = Counter(object_ids)
    with falling_back("an app's transfers", OSError, KeyError):
        stream = _order(run=getclosurevars(pull_object_fn).nonlocals["run_id"], pull=[*uses])
        for object_id, *sizes in stream.frames():
            head, body = map(stream.read, sizes)
            if head.startswith(_CHUNK):
                contents[object_id] = chunk = _SplitChunk(head)
                chunk.data, chunk.is_shared = body, uses[object_id] > 1
            else:
                contents[object_id] = head + body
    left = [each for each in uses if each not in contents]
    return contents | (pull(left, pull_object_fn, **limits) if left else {})


def _push_objects(
    push: Call, /, objects: dict[str, Any], push_object_fn: Call, object_ids_to_push: set[str]
) -> None:
    with falling_back("an app's transfers", OSError, KeyError):
        call = getclosurevars(push_object_fn).nonlocals
        stream = _order(run=call["run_id"], session=call["session_id"])
        stream.send((name, each.deflate()) for name, each in objects.items() if name in object_ids_to_push)
        if stream.hear()["stored"]:
            return
    push(objects, push_object_fn, object_ids_to_push=object_ids_to_push)


def _order(**order: Any) -> frames.Stream:
    connection = local_socket.connect(frames.ADDRESS_VARIABLE, socket.SOCK_STREAM, frames.SILENCE_SECONDS)
    stream = frames.Stream(local_socket.widened(connection))
    stream.say(**order)
    return stream
