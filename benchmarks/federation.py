"""A SuperLink and its SuperNodes on loopback, started through the runtime as a host would start them."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import psutil
import tomli_w
from filelock import FileLock

from e2cfl.flower.app import read_app
from e2cfl.flower.bundle import describe_app
from e2cfl.flower.certificates import Authority
from e2cfl.flower.environment.uv import Uv
from e2cfl.runtime.federation.allocator import allocator_settings
from e2cfl.runtime.federation.launcher_project import write_launcher

CHECKOUT = Path(__file__).parents[1]
INSTALL_SECONDS = 900
START_SECONDS = 120
# Stock Flower's one setting for its waits, which is 1 s by default. Each poll costs some milliseconds of CPU.
TUNED_POLL_SECONDS = "0.25"


def environment_with(name: str, *requirements: str) -> Path:
    """The Python of a cached virtual environment."""
    folder = CHECKOUT / ".cache" / "venvs" / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    python, stamp = folder / "bin/python", folder / "requirements.txt"
    with FileLock(f"{folder}.lock", timeout=INSTALL_SECONDS):
        if not stamp.exists() or stamp.read_text() != "\n".join(requirements):
            subprocess.run(
                [sys.executable, "-m", "venv", "--without-pip", "--clear", folder], check=True, timeout=120
            )
            Uv().run(["pip", "install", "--compile-bytecode", *requirements], folder, python=python)
            stamp.write_text("\n".join(requirements))
    return python


def wait_until(condition: Callable[[], object], seconds: float, complaint: Callable[[], str]) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(complaint())
        time.sleep(0.1)


class Federation:
    def __init__(self, python: Path, folder: Path, *, stock: bool = False, host: str = "127.0.0.1") -> None:
        self.python, self.folder, self.stock, self.host = python, folder, stock, host
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.uses_grpc = any(python.parents[1].glob("lib/*/site-packages/flwr-1.25.*"))
        self.variables: dict[str, str] = {}
        self.authority = folder / "ca.crt"
        self.port = _free_port(host)
        self._control_port = _free_port(host) if self.uses_grpc else self.port
        self._trust = "insecure = true"
        # How `flwr supernode` names this SuperLink.
        self.target = [".", "loopback"] if self.uses_grpc else ["loopback"]
        shutil.copytree(CHECKOUT / "e2cfl/runtime", folder / "runtime/e2cfl_runtime")

    def __enter__(self) -> "Federation":
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes.values():
            process.kill()
            process.wait(timeout=30)

    def start_superlink(
        self, security: Sequence[str] = ("--insecure",), authority: Path | None = None
    ) -> None:
        if authority:
            self._trust = f'root-certificates = "{authority}"'
        if self.uses_grpc:
            ports = ["--fleet-api-address", self._address(self.port)]
            ports += ["--control-api-address", self._address(self._control_port)]
            ports += ["--serverappio-api-address", f"127.0.0.1:{_free_port('127.0.0.1')}"]
        else:
            ports = ["--host", self.host, "--port", str(self.port)]
            ports += ["--disable-runtime-dependency-installation"]
        self._start("server", "superlink", *security, *ports)
        wait_until(self._is_listening, START_SECONDS, self.logs)

    def start_supernode(
        self, partition: int, partitions: int, app: Path | None, security: Sequence[str] = ("--insecure",)
    ) -> None:
        port = _free_port("127.0.0.1")
        self._start(
            f"client-{partition}",
            *([f"--app={self._describe(app)}"] if app else []),
            *("supernode", *security, "--superlink", self._address(self.port)),
            *("--node-config", f"partition-id={partition} num-partitions={partitions}"),
            f"--clientappio-api-address=127.0.0.1:{port}" if self.uses_grpc else f"--port={port}",
        )

    def start_securely(self, app: Path, nodes: int) -> None:
        """Start them all as the `flower` entry does, with TLS and a key for each node."""
        authority = Authority(self.folder / "authority.pem")
        authority.issue(certificate := self.folder / "server.pem", self.host)
        self.authority.write_bytes(authority.public_text)
        tls = [f"--ssl-certfile={certificate}", f"--ssl-keyfile={certificate}"]
        self.start_superlink(
            [*tls, f"--ssl-ca-certfile={self.authority}", "--enable-supernode-auth"], self.authority
        )
        for partition in range(nodes):
            security = self.node_security(partition)
            self.flwr("supernode", "register", f"{self.folder}/node-{partition}.pub", *self.target)
            self.start_supernode(partition, nodes, app, security)
        wait_until(lambda: self.logs().count("SuperNode ID") == nodes, START_SECONDS, self.logs)

    def node_security(self, partition: int) -> list[str]:
        key = self.folder / f"node-{partition}"
        command = ["ssh-keygen", "-q", "-t", "ecdsa", "-b", "384", "-N", "", "-f", str(key)]
        subprocess.run(command, check=True, timeout=30)
        return [f"--root-certificates={self.authority}", f"--auth-supernode-private-key={key}"]

    def submit(self, app: Path, run_config: dict[str, Any], quorum: int | str = 1) -> str:
        """Return the run's id."""
        file = self._describe(app)
        settings = {
            "run_config": read_app(app).defaults | run_config,
            "quorum": quorum,
            "warm": not self.stock,
        }
        settings |= {"events": str(self.folder / "events.jsonl"), "app_file": str(file)}
        project = write_launcher(self.folder / "cli/app", file, settings)
        return str(self.flwr("run", ".", "loopback", project=project)["run-id"])

    def flwr(self, *words: str, project: dict[str, Any] | None = None) -> Any:
        """Run the `flwr` command in the launcher's folder, where the SuperLink is named `loopback`."""
        launcher, home = self.folder / "cli/app", self.folder / "cli/flwr"
        home.mkdir(parents=True, exist_ok=True)
        idle = {"run_config": {}}
        project = project or write_launcher(launcher, self._describe(CHECKOUT / "artifacts/quickstart"), idle)
        connection = f'address = "{self._address(self._control_port)}"\n{self._trust}\n'
        federations = f"\n[tool.flwr.federations.loopback]\n{connection}" * self.uses_grpc
        (launcher / "pyproject.toml").write_text(tomli_w.dumps(project) + federations)
        (home / "config.toml").write_text(f"[superlink.loopback]\n{connection}")
        command = [str(self.python.with_name("flwr")), *words, "--format", "json"]
        done = subprocess.run(
            command, cwd=launcher, env=self._environment("cli"), capture_output=True, text=True, timeout=120
        )
        if done.returncode or not json.loads(done.stdout)["success"]:
            raise RuntimeError(f"{command}: {done.stdout}{done.stderr}")
        return json.loads(done.stdout)

    def _describe(self, folder: Path) -> Path:
        app, file = read_app(folder), self.folder / "-".join(folder.parts[1:])[-100:]
        file.write_text(json.dumps(describe_app(app, app.code(), None)))
        return file

    def events(self, kind: str) -> list[dict[str, Any]]:
        file = self.folder / "events.jsonl"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        name = {"round": "RoundEnded", "failed": "Failed"}[kind]
        return [event.get("line", event) for event in map(json.loads, lines) if event["event"] == name]

    def wait_for(self, kind: str, count: int, seconds: float = 120) -> list[dict[str, Any]]:
        wait_until(lambda: len(self.events(kind)) >= count or self.events("failed"), seconds, self.logs)
        if len(found := self.events(kind)) < count:
            raise RuntimeError(self.events("failed")[0]["text"] + self.logs())
        return found

    def wait_for_the_end(self) -> None:
        """Wait until a ServerApp on Flower 1.42 has returned."""
        wait_until(lambda: "push-task-output" in (self.folder / "server/log").read_text(), 60, self.logs)

    def tree(self, name: str) -> Iterator[psutil.Process]:
        root = psutil.Process(self.processes[name].pid)
        yield root
        yield from root.children(recursive=True)

    def cpu_seconds(self) -> float:
        """Of all processes, with the children that they have waited for."""
        total = 0.0
        for process in [process for name in self.processes for process in self.tree(name)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
        return total

    def memory_bytes(self, name: str) -> int:
        """The proportional set size of a program's processes."""
        total = 0
        for process in self.tree(name):
            with contextlib.suppress(psutil.Error):
                total += process.memory_full_info().pss
        return total

    def logs(self) -> str:
        tails = (f"{name}:\n{(self.folder / name / 'log').read_text()[-3000:]}" for name in self.processes)
        return "\n".join(tails)

    def _start(self, name: str, *words: str) -> None:
        (self.folder / name).mkdir(exist_ok=True)
        command = [
            str(self.python),
            "-m",
            "e2cfl_runtime.federation.program",
            *["--stock"] * self.stock,
            *words,
        ]
        with (self.folder / name / "log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                command, cwd=self.folder / name, env=self._environment(name), stdout=log, stderr=log
            )

    def _environment(self, name: str) -> dict[str, str]:
        return {
            **{key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")},
            "PYTHONPATH": str(self.folder / "runtime"),
            "FLWR_HOME": str(self.folder / name / "flwr"),
            "FLWR_TELEMETRY_ENABLED": "0",
            "FLWR_DISABLE_UPDATE_CHECK": "1",
            "FLWR_SUPEREXEC_TASK_POLL_INTERVAL": TUNED_POLL_SECONDS,
            # Without cached bytecode, stock would compile its libraries for every message.
            "PYTHONDONTWRITEBYTECODE": "",
            # The nodes share this machine's cores.
            "OMP_NUM_THREADS": "1",
            **allocator_settings(is_warm=not self.stock),
            **(self.variables if name != "cli" else {}),
        }

    def _address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"

    def _is_listening(self) -> bool:
        with contextlib.suppress(OSError):
            for port in (self.port, self._control_port):
                socket.create_connection((self.host, port), timeout=5).close()
            return True
        return False


def _free_port(host: str) -> int:
    with socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        return int(probe.getsockname()[1])
