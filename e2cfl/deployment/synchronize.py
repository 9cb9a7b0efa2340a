"""Keeping a file or a folder on a host the same as here, with rsync: only what changed is sent."""

import shlex
import shutil
import time
from pathlib import Path

from e2cfl.deployment.ssh import SSH_FAILED, Ssh, Unreachable
from e2cfl.errors import E2cflError
from e2cfl.progress import Progress
from e2cfl.scenario.problems import short_path
from e2cfl.system.child import Child
from e2cfl.system.files import digest, size_and_date, stamp_of, walk_files, write_atomically
from e2cfl.system.parallel import pause

_SILENT_SECONDS = 300
_RECONNECT_SECONDS = 300
_MOST_TRIES = 30
# rsync's codes for a connection that broke or went silent.
_DROPPED = (10, 12, 20, 30, 35, SSH_FAILED)


def synchronize(ssh: Ssh, host: str, source: Path, target: str, progress: Progress) -> str:
    """Return a digest of the source's sizes and dates. The target has the same name as the source."""
    if not shutil.which("rsync"):
        raise E2cflError("a client's own data is sent with rsync, which this machine lacks", "install it")
    files = list(walk_files(source, lambda _: True, True)) if source.is_dir() else [source]
    dates, stamps = (digest([[each, tell(each)] for each in files]) for tell in (size_and_date, stamp_of))
    record = ssh.config.with_name(f"sent-{digest([host, target])}")
    # An edit can keep a file's size and its date, by which rsync tells that it is the same.
    compares_content = record.exists() and record.read_text() != stamps
    folder = shlex.quote(target.rpartition("/")[0])
    remote = f'umask 077; mkdir -p {folder} && cd {folder} && exec rsync "$@"'
    command = ["rsync", "-rLt", "--delete", "--partial-dir=.partial", f"--timeout={_SILENT_SECONDS}"]
    command += ["--checksum"] if compares_content else []
    command += ["--rsh", shlex.join(["ssh", "-F", str(ssh.config)])]
    command += ["--rsync-path", shlex.join(["sh", "-c", remote, "sh"]), "--", str(source), f"{host}:./"]
    for tries in range(1, _MOST_TRIES + 1):
        code, output = _run(command)
        if not code:
            write_atomically(record, stamps)
            return dates
        if code not in _DROPPED or tries == _MOST_TRIES or not _has_rsync(ssh, host):
            break
        progress.waiting(f"the connection to {host} dropped, and the transfer goes on where it was")
    hint = "it needs rsync and room there; `e2cfl workflow launch` goes on where this stopped"
    raise E2cflError(f"cannot send {short_path(source)} to {host}: {output}", hint)


def _run(command: list[str]) -> tuple[int, str]:
    with Child(command) as child:
        output: list[str] = []
        while (lines := child.read_lines()) is not None:
            output += lines
            pause(0)
        return child.close(patience=10), "\n".join(output[-5:])


def _has_rsync(ssh: Ssh, host: str) -> bool:
    """Wait for the host to answer again. A missing program looks like a broken connection too."""
    deadline = time.monotonic() + _RECONNECT_SECONDS
    while True:
        pause(1)
        try:
            return "/rsync" in ssh.run(host, "command -v rsync || true", 60)
        except Unreachable:
            if time.monotonic() > deadline:
                raise
