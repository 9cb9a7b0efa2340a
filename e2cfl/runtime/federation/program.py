"""Runs a SuperLink or a SuperNode, warm where that is tested, so that no process of it outlives it."""

import argparse
import os
import sys
import sysconfig
from pathlib import Path

from ..common import process_tree
from ..common.flower_release import forget_working_folder, load_program, speed_up
from . import private_ports, tunnel


def main() -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--stock", action="store_true", help="keep Flower's own processes and polling")
    parser.add_argument("--app", default="", help="the app's app.json, to import its libraries early")
    parser.add_argument(
        "--tunnel", nargs=4, metavar=("KEY", "HOST", "PORT", "LOOPBACK_PORT"), help="keep other users out"
    )
    parser.add_argument("program", choices=["superlink", "supernode"])
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to Flower")
    options = parser.parse_args()
    forget_working_folder()
    # Flower finds its other programs on PATH.
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    process_tree.continue_supervised()
    sys.argv = [f"flower-{options.program}", *options.arguments]
    if options.tunnel:
        _keep_others_out(options.program, *options.tunnel)
    # First, since Flower's modules import each other in cycles, which resolve in its programs' order.
    program = load_program(sys.argv[0])
    if options.program == "superlink":
        speed_up("superlink_traffic")
        if not options.stock:
            speed_up("superlink")
    else:
        from .device_mod import note_uploads

        note_uploads()
        if not options.stock:
            speed_up("supernode", options.app)
    sys.exit(program())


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
    main()
