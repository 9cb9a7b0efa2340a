"""Runs a SuperLink or a SuperNode, warm where that is tested, so that no process of it outlives it."""

import argparse
import os
import sys
import sysconfig
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from ..common.flower_release import (
    forget_working_folder,
    has_speedup,
    load_program,
    speed_up,
)
from ..common.processes import process_tree
from . import private_ports, tunnel

_SIGNAL_SECONDS = 3600


def run(arguments: list[str]) -> Any:
    """Return what Flower's program does, unless it exits."""
    options = _parse(arguments)
    # Flower finds its other programs on PATH.
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    process_tree.continue_supervised()
    sys.argv = [f"flower-{options.program}", *options.arguments]
    program = _load(options.program)
    if options.program == "superlink":
        speed_up("superlink_traffic")
        if not options.stock:
            speed_up("superlink")
    else:
        if not options.stock:
            speed_up("supernode", options.app)
        import_module(".device_mod", __package__).note_uploads()
    # After the forks of the speed-ups, since it starts threads.
    if options.tunnel:
        _keep_others_out(options.program, *options.tunnel)
    deadline = time.monotonic() + _SIGNAL_SECONDS
    while options.once and not options.once.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    return program()


def _load(name: str) -> Callable[[], Any]:
    # First, since Flower's modules import each other in cycles, which resolve in its programs' order.
    program = load_program(f"flower-{name}")
    if has_speedup(name):
        # For the apps that are forked from here.
        import_module(".launcher", __package__)
    return program


def load_all(name: str) -> None:
    """Import what a warm SuperLink or SuperNode will, and start nothing."""
    _load(name)
    if has_speedup(name):
        import_module("..speedups.federation", __package__)
        load_program("flower-superexec")
        load_program("flwr-serverapp" if name == "superlink" else "flwr-clientapp")
        speed_up("late_imports", name)


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--stock", action="store_true", help="keep Flower's own processes and polling")
    parser.add_argument("--app", default="", help="the app's app.json, to import its libraries early")
    parser.add_argument("--once", type=Path, help="load, but start only once this file exists")
    parser.add_argument(
        "--tunnel", nargs=4, metavar=("KEY", "HOST", "PORT", "LOOPBACK_PORT"), help="keep other users out"
    )
    parser.add_argument("program", choices=["superlink", "supernode"])
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to Flower")
    return parser.parse_args(arguments)


def _keep_others_out(program: str, key_file: str, host: str, port: str, loopback_port: str) -> None:
    # Flower's own folder lies in the federation's, which is private.
    folder = Path(os.environ["FLWR_HOME"])
    folder.mkdir(parents=True, exist_ok=True)
    private_ports.guard(folder)
    public, own = (host, int(port)), (private_ports.LOOPBACK, int(loopback_port))
    secret = Path(key_file).read_bytes()
    if program == "superlink":
        tunnel.open_exit(public, own, secret)
    else:
        tunnel.open_entrance(tunnel.listen(own), public, secret)


if __name__ == "__main__":
    forget_working_folder()
    sys.exit(run(sys.argv[1:]))
