"""What Ray runs on each node. It is sent by value, to where e2cfl is not: it imports nothing of e2cfl's."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_INSTALL_SECONDS = 7200

Files = dict[str, tuple[bytes, int]]
"""Contents and modes, by name."""


def host_workers(files: Files, order: bytes, variables: dict[str, str], scratch: str | None) -> str:
    """Run the node's agent, and tell how it ended. Ray's own process has threads, and cannot fork."""
    with tempfile.TemporaryDirectory(prefix="e2cfl-simulate-", dir=scratch) as name:
        folder = Path(name)
        for path, (data, mode) in (files | {"order": (order, 0o600)}).items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(data)
            (folder / path).chmod(mode)
        files.clear()
        (folder / "work").mkdir()
        search_path = [name, *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = {**os.environ, **variables, "PYTHONPATH": os.pathsep.join(search_path)}
        # Ray has set it to all that this task holds, which the workers share.
        environment.pop("OMP_NUM_THREADS", None)
        # A Ray that e2cfl has started has a home of its own.
        if home := environment.pop("E2CFL_OWN_HOME", None):
            environment["HOME"] = home
        python = sys.executable
        if (folder / "installation").exists():
            install = [python, "-m", "e2cfl_runtime.simulation.on_ray.install", name]
            if subprocess.run(install, env=environment, timeout=_INSTALL_SECONDS).returncode:
                return "the app's environment cannot be made there, as printed above. Name one with --python."
            python, activated = json.loads((folder / "environment.json").read_text())
            environment |= activated
        command = [python, "-u", "-m", "e2cfl_runtime.simulation.on_ray.agent", name]
        code = subprocess.run(command, cwd=folder / "work", env=environment).returncode
        failure = folder / "failure"
        return failure.read_text() if failure.exists() else f"their parent ended with code {code}"
