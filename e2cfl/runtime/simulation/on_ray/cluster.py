"""Joining a Ray cluster, or starting one, and choosing its nodes."""

import logging
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from ...common.errors import RunError
from ...common.files import end_of
from ...common.host import machine
from ...common.host.gpus import name_for_ray
from ...protocol import SimulationOptions

_CONNECT_SECONDS = 15
_FREE_SECONDS = 300
# Ray only carries the app here, and would otherwise take a third of the memory. This is near its least.
_OBJECT_STORE_BYTES = 100 * 2**20
# Ray opens its folder to all users, so it lies within a private one.
_OWN_FOLDER = "r"
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "nowhere:",
    "RAY_enable_metrics_collection": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    cpus: int
    gpus: int
    workers: int | None = None
    """None leaves it to the node's GPUs."""


def join(address: str) -> Any:
    """Return Ray's module."""
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16) or "/" in host:
        raise RunError(f"--address: {address} is not HOST:PORT, as `ray start --head` prints it")
    try:
        # Ray would try for minutes.
        socket.create_connection((host, int(port)), _CONNECT_SECONDS).close()
    except OSError as error:
        raise RunError(f"--address: no Ray answers at {address}: {error}") from None
    return _init(address=address)


def start(scratch: Path) -> Any:
    """Start a Ray that listens on loopback, and return its module."""
    os.environ.update(
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        # Despite its name, on Linux too: Ray then listens on loopback.
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    )
    return _start_head(scratch)


@contextmanager
def node(scratch: Path, address: str, head: str, gpus: int) -> Iterator[str]:
    """Be a node of the cluster at `head`, or with none its head. Yield the head's address."""
    if not head:
        ray = _start_head(scratch, _node_ip_address=address, num_gpus=gpus)
        try:
            yield ray.get_runtime_context().gcs_address
        finally:
            ray.shutdown()
        return
    name_for_ray()
    options = {"address": head, "node-ip-address": address, "temp-dir": scratch / _OWN_FOLDER}
    options |= {"num-cpus": machine.cpus(), "num-gpus": gpus, "object-store-memory": _OBJECT_STORE_BYTES}
    # With 0, each is found free.
    options |= dict.fromkeys(["min-worker-port", "max-worker-port", "dashboard-agent-listen-port"], 0)
    command = [sys.executable, "-u", "-m", "ray.scripts.scripts", "start", "--block"]
    command += [f"--{name}={value}" for name, value in options.items()]
    with (log := scratch / "start.log").open("wb") as output:
        process = subprocess.Popen(
            command, env=os.environ | _QUIET, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + _FREE_SECONDS
        while b"Ray runtime started" not in log.read_bytes():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RunError(f"Cannot join Ray at {head}:\n{end_of(log)}")
            time.sleep(0.1)
        yield head
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_CONNECT_SECONDS)


def _start_head(scratch: Path, **options: Any) -> Any:
    """Ray's processes get `scratch` as their home."""
    # Without this file Ray asks the clouds' metadata addresses where it runs, even with statistics off.
    (scratch / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    home = str(Path.home())
    os.environ.update(_QUIET, HOME=str(scratch), E2CFL_OWN_HOME=home)
    try:
        return _init(
            address="local",
            num_cpus=machine.cpus(),
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            _temp_dir=str(scratch / _OWN_FOLDER),
            **options,
        )
    finally:
        os.environ["HOME"] = home


def chosen(listed: Sequence[dict[str, Any]], options: SimulationOptions) -> list[Node]:
    """Return the nodes of `ray.nodes()` that get workers: those with GPUs, or else all with CPUs."""
    alive = [each for each in listed if each["Alive"] and each["Resources"].get("CPU", 0) >= 1]
    alive.sort(key=lambda each: (each["NodeManagerHostname"], each["NodeID"]))
    names = [each["NodeManagerHostname"] for each in alive]
    nodes = [
        Node(
            each["NodeID"],
            name if names.count(name) == 1 else f"{name}-{each['NodeID'][:6]}",
            int(each["Resources"]["CPU"]),
            0 if options.gpus == [] else int(each["Resources"].get("GPU", 0)),
        )
        for each, name in zip(alive, names, strict=True)
    ]
    if not nodes:
        raise RunError("No node of the Ray cluster has a CPU to give. Start one with `ray start --address`.")
    nodes = [node for node in nodes if node.gpus] or nodes
    if nodes[0].gpus and not options.workers:
        return nodes[: options.clients]
    sizes, shares = [node.gpus or node.cpus for node in nodes], [0] * len(nodes)
    for _ in range(min(options.workers or sum(sizes), options.clients)):
        emptiest = min(range(len(nodes)), key=lambda index: (shares[index] / sizes[index], -sizes[index]))
        shares[emptiest] += 1
    return [replace(node, workers=share) for node, share in zip(nodes, shares, strict=True) if share]


def on(ray: Any, node: Node) -> Any:
    """Make a function into a task that runs on the node, and holds what its workers use."""
    return ray.remote(
        scheduling_strategy=ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(
            node.id, soft=False
        ),
        num_cpus=min(node.workers or node.cpus, node.cpus),
        num_gpus=node.gpus,
        max_retries=0,
    )


def wait_until_free(ray: Any, nodes: Sequence[Node]) -> None:
    """Fail in good time, since a task would wait for ever for what another job holds."""
    trials = {on(ray, node)(lambda: None).remote(): node.name for node in nodes}
    if late := ray.wait(list(trials), num_returns=len(trials), timeout=_FREE_SECONDS)[1]:
        raise RunError(
            f"Ray ran nothing on {', '.join(sorted(trials[each] for each in late))} in {_FREE_SECONDS} s. "
            "Does another job hold the CPUs or GPUs? See `ray status`."
        )


def _init(**options: Any) -> Any:
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO="0")
    name_for_ray()
    # Clients often print alike.
    os.environ.setdefault("RAY_DEDUP_LOGS", "0")
    try:
        ray = import_module("ray")
    except ImportError:
        raise RunError(f"{sys.executable} has no Ray: install flwr[simulation], or drop --python") from None
    try:
        ray.init(logging_level=logging.ERROR, **options)
    except Exception as error:
        doing = "start Ray" if options["address"] == "local" else f"join Ray at {options['address']}"
        raise RunError(f"Cannot {doing}: {error}") from None
    return ray
