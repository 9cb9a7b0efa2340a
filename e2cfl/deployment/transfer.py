"""Sending files to a host and fetching a folder from it, as tar archives over SSH."""

import io
import shlex
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from e2cfl.deployment.ssh import Ssh
from e2cfl.errors import E2cflError
from e2cfl.system.parallel import pause

_SECONDS = 3600
_END_SECONDS = 30
_START = "e2cfl-archive"
# A file gets its name only once it is whole, since a cache takes what it finds for good.
_UNPACK = """\
set -e; umask 077; mkdir -p {folder}; cd {folder}
[ -O . ] || {{ echo "$PWD belongs to another user" >&2; exit 1; }}
new=$(mktemp -d .new-XXXXXX); trap 'rm -rf "$new"' EXIT
tar -x --no-same-owner -C "$new"
cp -R -l -f "$new"/. .
"""


def send(ssh: Ssh, host: str, folder: str, files: Mapping[str, Path | bytes]) -> None:
    """Put the files in the folder, under these names."""
    send_through(partial(ssh.script_command, host), host, folder, files)


def send_through(
    command_for: Callable[[str], list[str]], host: str, folder: str, files: Mapping[str, Path | bytes]
) -> None:
    command = command_for(_UNPACK.format(folder=shlex.quote(folder)))
    with (
        tempfile.TemporaryFile("w+", errors="replace") as errors,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=errors, stderr=errors, start_new_session=True
        ) as session,
    ):
        assert session.stdin
        try:
            with (
                suppress(BrokenPipeError),
                session.stdin,
                tarfile.open(fileobj=session.stdin, mode="w|", dereference=True) as archive,
            ):
                for name, source in files.items():
                    pause(0)
                    _add(archive, name, source)
            code = session.wait(_SECONDS)
        finally:
            session.kill()
        if code:
            errors.seek(0)
            raise E2cflError(f"cannot send files to {host}: {errors.read().strip()[-500:]}")


def fetch(
    command_for: Callable[[str], list[str]], host: str, folder: str, target: Path, leaving: Sequence[str]
) -> None:
    """Copy the content of the host's folder into `target`, but for the paths in `leaving`."""
    pack = ["tar", "-c", "-C", folder, *(f"--exclude=./{each}" for each in leaving), "."]
    _unpack_from(command_for, host, f"exec {shlex.join(pack)}", target)


def fetch_named(
    command_for: Callable[[str], list[str]], host: str, folder: str, target: Path, names: Sequence[str]
) -> None:
    """Copy those of the paths that exist. They may be growing, for which tar exits with 1."""
    listing = f'for name in {shlex.join(names)}; do [ ! -e "$name" ] || set -- "$@" "./$name"; done'
    if names:
        _unpack_from(
            command_for,
            host,
            f'cd {shlex.quote(folder)} || exit; {listing}; tar -c -T /dev/null "$@" || [ $? = 1 ]',
            target,
        )


def _unpack_from(command_for: Callable[[str], list[str]], host: str, script: str, target: Path) -> None:
    command = command_for(f"echo; echo {_START}; {script}")
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, bufsize=0, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True
    ) as session:
        assert session.stdout and session.stderr
        try:
            # A login script may print words of its own.
            any(line.strip() == _START.encode() for line in session.stdout)
            unpack = ["tar", "-x", "--no-same-owner", "-C", str(target), "-f", "-"]
            done = subprocess.run(
                unpack, stdin=session.stdout, stderr=pipe, timeout=_SECONDS, start_new_session=True
            )
            if done.returncode == session.wait(_END_SECONDS) == 0:
                return
            cause = (session.stderr.read() or done.stderr).decode(errors="replace").strip()[-500:]
        except subprocess.TimeoutExpired:
            cause = "the transfer did not end"
        finally:
            session.kill()
    raise E2cflError(f"cannot fetch the results from {host}: {cause}")


def _add(archive: tarfile.TarFile, name: str, source: Path | bytes) -> None:
    if isinstance(source, Path):
        archive.add(source, name, recursive=False)
    else:
        header = tarfile.TarInfo(name)
        header.size = len(source)
        archive.addfile(header, io.BytesIO(source))
