"""Finding a checkpoint in a results folder, and fetching a federation's as they are written."""

import shlex
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from e2cfl.errors import E2cflError
from e2cfl.runtime.common.errors import RunError
from e2cfl.runtime.common.formats.checkpoint_file import CHECKPOINT, read_index
from e2cfl.scenario.problems import short_path

if TYPE_CHECKING:
    from e2cfl.deployment.ssh import Ssh
    from e2cfl.flower.federation import Federation

_RETRY_SECONDS = 2
_CHUNK_BYTES = 2**20
# Sends each new checkpoint after its size. The empty lines end it once nobody reads.
_SEND = """\
folder={folder}; sent=
while echo; do
  if [ "$(cat "$folder/follower")" = {follower} ] && command exec 3<"$folder/{name}"; then
    now=$(stat -L -c '%s %i %y' /dev/fd/3)
    [ "$now" = "$sent" ] || {{ echo "${{now%% *}}"; cat <&3; sent=$now; }}
  fi 2>/dev/null
  sleep 0.25
done
"""


def checkpoint_in(folder: Path) -> Path | None:
    file = folder / "flower" / CHECKPOINT
    return file if file.is_file() else None


def checkpoints_under(results: Path) -> list[Path]:
    """List those of every app_conf and entry."""
    return [file for depth in range(3) for file in results.glob(f"{'*/' * depth}flower/{CHECKPOINT}")]


def is_resumable(results: Path) -> bool:
    try:
        return bool([read_index(file) for file in checkpoints_under(results)])
    except RunError:
        return False


def index_of(file: Path) -> dict[str, Any]:
    try:
        return read_index(file)
    except RunError as error:
        raise E2cflError(str(error), "run it from the start, without --resume") from None


def no_checkpoint(results: Path) -> E2cflError:
    hint = "an app writes one after each round if it wraps its strategy: `checkpointed(strategy)`"
    return E2cflError(f"{short_path(results)} holds no checkpoint", f"{hint}, from e2cfl_runtime.checkpoints")


@contextmanager
def fetching_checkpoints(federations: Sequence["Federation"], ssh: "Ssh", folder: Path) -> Iterator[None]:
    fetchers = [
        CheckpointFetcher(
            ssh,
            each.server.host.name,
            f"{each.home(each.server)}/server",
            each.follower,
            folder / each.subfolder / "flower" / CHECKPOINT,
        )
        for each in federations
    ]
    try:
        yield
    finally:
        for fetcher in fetchers:
            fetcher.stop()


class CheckpointFetcher:
    """Copies each checkpoint from a host's folder, for as long as the file `follower` there has that text."""

    def __init__(self, ssh: "Ssh", host: str, folder: str, follower: str, file: Path) -> None:
        script = _SEND.format(folder=shlex.quote(folder), follower=shlex.quote(follower), name=CHECKPOINT)
        self._command, self._file = ssh.script_command(host, script), file
        self._stopped, self._lock = threading.Event(), threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        with self._lock:
            self._stopped.set()
            if self._process:
                self._process.kill()
        self._thread.join(10)

    def _run(self) -> None:
        while True:
            with self._lock:
                if self._stopped.is_set():
                    return
                self._process = process = subprocess.Popen(
                    self._command,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
            with process:
                assert process.stdout
                for line in process.stdout:
                    if line.strip().isdigit():
                        self._receive(process.stdout, int(line))
            self._stopped.wait(_RETRY_SECONDS)

    def _receive(self, stream: Any, left: int) -> None:
        partial = self._file.with_suffix(".partial")
        partial.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            while left and (chunk := stream.read(min(left, _CHUNK_BYTES))):
                left -= file.write(chunk)
        partial.unlink() if left else partial.replace(self._file)
