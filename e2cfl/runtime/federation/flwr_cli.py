"""The `flwr` command, aimed at this host's SuperLink."""

import json
import multiprocessing
import os
import sys
from importlib import import_module
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from ..common.app.run_config import typed_like
from ..common.errors import RunError
from ..common.files import read
from ..common.flower_release import load_program
from ..protocol import ServerOrder
from . import cli_flags
from .device_plan import plan_devices
from .home import Home
from .launcher_project import write_launcher

_CONNECTION = "deployment"
_ANSWER_SECONDS = 120


class FlwrCli:
    def __init__(self, home: Home, order: ServerOrder, address: str) -> None:
        # Flower brings it.
        toml_writer = import_module("tomli_w")
        self._folder = home.server.folder
        self._app = self._folder / "launcher"
        defaults = read(home.app_file)["defaults"]
        self.run_config = typed_like(defaults, order.run_config)
        launch = {"run_config": defaults | self.run_config, "events": str(home.server.events)}
        launch |= {"quorum": order.quorum, "warm": order.warm, "seed": order.seed}
        launch |= plan_devices(home, order)
        project = write_launcher(self._app, home.app_file, launch)
        trust = {"insecure": True} if order.insecure else {"root-certificates": str(home.authority)}
        connections = {"default": _CONNECTION, _CONNECTION: {"address": address, **trust}}
        if cli_flags.has_config_file():
            settings = Path(os.environ["FLWR_HOME"], "config.toml")
            settings.parent.mkdir(exist_ok=True)
            settings.write_text(toml_writer.dumps({"superlink": connections}), encoding="utf-8")
        else:
            project["tool"]["flwr"]["federations"] = connections
        (self._app / "pyproject.toml").write_text(toml_writer.dumps(project), encoding="utf-8")
        self._target = [_CONNECTION] if cli_flags.has_config_file() else [str(self._app), _CONNECTION]
        # Imported once and forked for each call, which would otherwise cost seconds.
        self._main = load_program("flwr")

    def register(self, public_key: str) -> str:
        file = self._folder / "node.pub"
        file.write_text(public_key)
        return str(self._ask("supernode", "register", str(file), *self._target)["node-id"])

    def online_nodes(self) -> set[str]:
        nodes = self._ask("supernode", "list", *self._target)["nodes"]
        return {str(node["node-id"]) for node in nodes if node["status"] == "online"}

    def submit(self) -> str:
        return str(self._ask("run", str(self._app), _CONNECTION)["run-id"])

    def status(self, run: str) -> tuple[str, str]:
        """Return one such as `finished:completed`, and its details."""
        (found,) = self._ask("list", *self._target, "--run-id", run)["runs"]
        return found["status"], found.get("status-details", "")

    def stream_log(self, run: str, file: Path) -> BaseProcess:
        return self._start(["log", run, *self._target, "--stream"], file, file)

    def _ask(self, *arguments: str) -> dict[str, Any]:
        output, errors = self._folder / "answer.out", self._folder / "answer.err"
        process = self._start([*arguments, "--format", "json"], output, errors)
        process.join(_ANSWER_SECONDS)
        process.kill()
        process.join()
        text, complaint = output.read_text(errors="replace"), errors.read_text(errors="replace")
        output.unlink()
        errors.unlink()
        try:
            answer: dict[str, Any] = json.loads(text)
        except ValueError:
            answer = {}
        if not answer.get("success"):
            cause = answer.get("error-message") or (text + complaint)[-2000:] or "no answer"
            raise RunError(f"`flwr {arguments[0]}` failed: {cause.strip()}")
        return answer

    def _start(self, arguments: list[str], output: Path, errors: Path) -> BaseProcess:
        def run() -> None:
            for number, file in enumerate((output, errors), 1):
                os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
            sys.argv = ["flwr", *arguments]
            self._main()

        output.touch()
        errors.touch()
        process = multiprocessing.get_context("fork").Process(target=run, daemon=True)
        process.start()
        return process
