"""A scenario in a folder, driven through the real command line."""

import json
import os
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import psutil

THREE_HOSTS = """
environment:
  local: {egress: false}
layers:
  - name: cloud
    services: [{name: Server}]
  - name: edge
    services: [{name: Client, quantity: 2, roles: [trainer]}]
"""
ONE_HOST = """
environment:
  local: {egress: false}
layers:
  - name: cloud
    services: [{name: Server}]
"""


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return result


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.scenario = folder / "scenario"
        self.artifacts = folder / "artifacts"
        self.state = folder / "state"
        self.program = [sys.executable, "-m", "e2cfl"]
        self.environment = {"E2C_STATE_DIR": str(self.state)}
        self.process_options = {}
        self._started = []
        self._namespaces = set()
        self._sockets = set()

    def write(self, workflow="[]", layers=ONE_HOST, **others):
        self.scenario.mkdir(parents=True, exist_ok=True)
        self.artifacts.mkdir(exist_ok=True)
        (self.folder / ".e2c_env").write_text("E2C_SCENARIO_DIR=scenario\nE2C_ARTIFACTS_DIR=artifacts\n")
        for name, text in {"workflow": workflow, "layers_services": layers, **others}.items():
            (self.scenario / f"{name}.yaml").write_text(textwrap.dedent(text).lstrip("\n"))
        return self

    def start(self, *arguments, stdin=subprocess.DEVNULL):
        """In a process group of its own, as a shell would."""
        output = self.folder / f"output-{len(self._started)}"
        with output.with_suffix(".out").open("w") as stdout, output.with_suffix(".err").open("w") as stderr:
            process = subprocess.Popen(
                [*self.program, *map(str, arguments)],
                cwd=self.folder,
                env=os.environ | self.environment,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
                **self.process_options,
            )
        process.out = output.with_suffix(".out").read_text
        process.err = output.with_suffix(".err").read_text
        self._started.append(process)
        return process

    def finish(self, process, code=0, seconds=240):
        process.wait(seconds)
        self._note_traces()
        assert process.returncode == code, process.out() + process.err()
        assert "Traceback" not in process.err() or code, process.err()
        return subprocess.CompletedProcess(process.args, process.returncode, process.out(), process.err())

    def run(self, *arguments, code=0, input=None, seconds=240):
        process = self.start(*arguments, stdin=subprocess.DEVNULL if input is None else subprocess.PIPE)
        if input is not None:
            process.stdin.write(input.encode())
            process.stdin.close()
        return self.finish(process, code, seconds)

    def on(self, host, command, code=0):
        return self.run("ssh", "--host", host, "--command", command, code=code).stdout

    def files_in_tmp(self, host):
        """Folders are left out, since a checkout under /tmp is mounted there."""
        return sorted(self.on(host, "find /tmp -maxdepth 1 -type f -printf '%f\\n'").split())

    def status(self):
        return json.loads(self.run("status", "--json").stdout)["deployments"]

    @property
    def results(self):
        return max(self.scenario.glob("2*"))

    @property
    def manifest(self):
        return json.loads((self.results / "manifest.json").read_text())

    def processes(self):
        """Those that inherited our state folder's name, and those in the hosts' namespaces."""
        found = []
        for process in psutil.process_iter():
            try:
                ours = process.environ().get("E2C_STATE_DIR") == str(self.state)
                if ours or _namespace(process) in self._namespaces:
                    found.append(process)
            except (psutil.Error, OSError):
                continue
        return found

    def runs(self, word):
        """Whether one of its processes has the word in its name or arguments."""
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                if word in " ".join([process.name(), *process.cmdline()]):
                    return True
        return False

    def _note_traces(self):
        for journal in self.state.glob("deployments/*/journal.json"):
            # Another command may be destroying it.
            with suppress(FileNotFoundError):
                deployment = json.loads(journal.read_text())["label"]["deployment"]
                self._sockets.add(Path("/tmp", f"e2cfl-{deployment}"))
        for process in self.processes():
            try:
                if process.cmdline()[0].startswith("e2cfl-testbed="):
                    self._namespaces |= {_namespace(child) for child in process.children(recursive=True)}
            except (psutil.Error, OSError, IndexError):
                continue

    def assert_destroy_leaves_nothing(self):
        self._note_traces()
        self.run("destroy")
        self.assert_nothing_is_left()
        self.run("destroy")

    def assert_nothing_is_left(self):
        eventually(lambda: not self.processes(), 30)
        assert str(self.folder) not in Path("/proc/self/mountinfo").read_text().replace("\\040", " ")
        assert [*self.state.glob("deployments/*/"), *self.state.glob("providers/local/*")] == []
        assert [folder for folder in self._sockets if folder.exists()] == []

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()
        if any(self.state.glob("deployments/*/")):
            self.start("destroy").wait(120)


def _namespace(process):
    """The kernel reuses a namespace's number, so it is told apart by its init's start too."""
    link = Path(f"/proc/{process.pid}/ns/pid").readlink()
    init = process
    while (parent := init.parent()) and parent.pid > 1 and _pid_namespace(parent) == link:
        init = parent
    return link, init.pid, init.create_time()


def _pid_namespace(process):
    try:
        return Path(f"/proc/{process.pid}/ns/pid").readlink()
    except PermissionError:
        return None
