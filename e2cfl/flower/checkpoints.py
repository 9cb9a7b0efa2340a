"""Finding a checkpoint in a results folder, and fetching a federation's as they are written."""

import shlex
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from e2cfl.errors import E2cflError
from e2cfl.runtime.common.errors import RunError
from e2cfl.runtime.common.formats.checkpoint_file import CHECKPOINT, extending, read_index
from e2cfl.scenario.problems import short_path

if TYPE_CHECKING:
    from e2cfl.deployment.ssh import Ssh
    from e2cfl.flower.federation import Federation

_RETRY_SECONDS = 2
_CHUNK_BYTES = 2**20
# Sends what is new in the checkpoint, after its start and its end. The empty lines end it once nobody reads.
_SEND = """\
folder={folder}; last=; sent=0
while echo; do
  if [ "$(cat "$folder/follower")" = {follower} ] && command exec 3<"$folder/{name}"; then
    read -r _ name size <&3
    [ "$name" = "$last" ] || {{ last=$name; sent=0; }}
    if [ "$size" -gt "$sent" ]; then
      echo "e2cfl-bytes $sent $size"; tail -c +$((sent + 1)) /dev/fd/3 | head -c $((size - sent)); sent=$size
    fi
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
    """Tell whether a run that goes on from there is sure to be the run left alone."""
    try:
        indexes = [read_index(file) for file in checkpoints_under(results)]
    except RunError:
        return False
    return bool(indexes) and all(index["has_states"] and not index["lacks"] for index in indexes)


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
    """Follows the checkpoint in a host's folder, for as long as the file `follower` there has that text."""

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
                # Cut short, or with the disk full, it starts again from the first byte.
                with suppress(OSError, EOFError):
                    for line in process.stdout:
                        if line.startswith(b"e2cfl-bytes "):
                            self._receive(process.stdout, *map(int, line.split()[1:]))
                process.kill()
            self._stopped.wait(_RETRY_SECONDS)

    def _receive(self, stream: IO[bytes], start: int, end: int) -> None:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with extending(self._file, start) as file:
            while (left := end - file.tell()) > 0:
                if not file.write(stream.read(min(left, _CHUNK_BYTES))):
                    raise EOFError
