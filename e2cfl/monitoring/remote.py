"""One host's sampler, as the controller drives it."""

import json
import shlex
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from e2cfl.deployment.ssh import Ssh
from e2cfl.errors import E2cflError
from e2cfl.results import monitoring as files
from e2cfl.results.monitoring import MonitoredHost

_SECONDS = 60
_CLOCK_READINGS = 6
_INSTALL = """\
mkdir -p -m 700 {home} && cd {home} || exit
[ -O . ] || {{ echo {home} belongs to another user >&2; exit 1; }}
printf %s {program} >control && chmod 700 control && exec ./control start
"""


@dataclass(frozen=True)
class RemoteSampler:
    ssh: Ssh
    host: str
    home: str
    results: Path
    shares_kernel: bool

    def start(self) -> MonitoredHost:
        """In place of one that is running. The rows of the same results folder are added to."""
        program = shlex.quote(Path(__file__).with_name("sampler.py").read_text())
        command = self.ssh.script_command(
            self.host, _INSTALL.format(home=shlex.quote(self.home), program=program)
        )
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        ) as session:
            deadline = threading.Timer(_SECONDS, session.kill)
            deadline.start()
            try:
                with suppress(OSError, ValueError):
                    return self._converse(session)
                cause = session.communicate()[1].decode(errors="replace").strip()[-500:]
            finally:
                deadline.cancel()
                session.kill()
        message = f"monitoring did not start on {self.host}: {cause or 'no answer'}"
        raise E2cflError(message, "it needs python3, 3.7 or later, and a writable /var/tmp")

    def _converse(self, session: "subprocess.Popen[bytes]") -> MonitoredHost:
        def ask(question: str) -> bytes:
            assert session.stdin and session.stdout
            session.stdin.write(f"{question}\n".encode())
            # A login script may print words of its own.
            return next((line for line in session.stdout if line[:1] in b"0123456789{"), b"")

        def read_clock() -> tuple[float, float]:
            asked, theirs, answered = time.time(), float(ask("")), time.time()
            return (answered - asked) / 2, theirs - (asked + answered) / 2

        uncertainty, offset = min(read_clock() for _ in range(_CLOCK_READINGS))
        order = {
            "run": self.results.name,
            "shares_kernel": self.shares_kernel,
            "clock_offset": offset,
            "columns": {"host": files.HOST_COLUMNS, "gpu": files.GPU_COLUMNS},
        }
        return MonitoredHost(
            **json.loads(ask(json.dumps(order))),
            clock_offset_seconds=round(offset, 6),
            clock_uncertainty_seconds=round(uncertainty, 6),
        )

    def fetch(self, then_stop: bool) -> None:
        """Adds the whole rows that are new."""
        copies = {
            kind: self.results / files.FOLDER / name.format(host=self.host)
            for kind, name in {"host": files.HOST_FILE, "gpu": files.GPU_FILE}.items()
        }
        script = [f"cd {shlex.quote(self.home)} || exit", *["./control stop"] * then_stop]
        for kind, copy in copies.items():
            start = 1 + (copy.stat().st_size if copy.exists() else 0)
            file = shlex.quote(f"{self.results.name}/{kind}.csv")
            script.append(f"printf '\\0'; if [ -e {file} ]; then tail -c +{start} {file}; fi")
        parts = self.ssh.run(self.host, "\n".join(script), _SECONDS).split("\0")[-len(copies) :]
        for copy, text in zip(copies.values(), parts, strict=False):
            if rows := text[: text.rfind("\n") + 1]:
                copy.parent.mkdir(parents=True, exist_ok=True)
                with copy.open("a") as stream:
                    stream.write(rows)
