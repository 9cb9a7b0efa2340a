"""Running scripts on the login host, over the user's own SSH configuration and a single connection."""

import copy
import hashlib
import os
import shlex
import subprocess
import threading
from functools import cached_property
from pathlib import Path

from e2cfl.errors import ProviderError
from e2cfl.providers.shared_login import open_shared_login
from e2cfl.providers.values import Login
from e2cfl.system.files import private_folder

_IDLE_SECONDS = 600
_ANSWER_SECONDS = 120
_SSH_FAILED = 255
# A profile may print words of its own before this.
_START = "e2cfl-begins"
_USERS_CLUSTER = "${SBATCH_CLUSTERS:-$SLURM_CLUSTERS}"
# A job inherits the rest. These would filter our listings, describe another job, or are e2cfl's secrets.
_PROLOGUE = f"""\
echo {_START}; echo {_START} >&2
for name in $(compgen -e); do case $name in
    SLURM_CONF* | SLURM_JWT) ;;
    SBATCH_CLUSTERS | SLURM_* | SQUEUE_* | SCANCEL_* | E2C_* | SCW_* | *_VISIBLE_DEVICES) unset "$name" ;;
esac; done
# A job that sbatch sent to another cluster would be out of sight of squeue and scancel.
case $e2cfl_cluster in
    "") ;;
    *,* | all) echo "the job could go to $e2cfl_cluster: add --clusters=NAME to \\`options\\`" >&2; exit 1 ;;
    *) export SLURM_CLUSTERS=$e2cfl_cluster ;;
esac
umask 077
"""


class ScriptFailed(ProviderError):
    """The login host was reached, and the message is what the script complained of."""


class LoginHost:
    def __init__(self, address: str | None, config: Path | None, cluster: str | None = None) -> None:
        """With no `address`, it is this machine. With no `cluster`, the user's variables there name it."""
        self.name = address or "this machine"
        self._address, self._config = address, ["-F", str(config)] if config else []
        self._opening, self._cluster = threading.Lock(), cluster

    def cluster(self) -> str:
        """Name the cluster that its commands go to. That is empty for the login host's own."""
        if self._cluster is None:
            self._cluster = self.run('echo "$e2cfl_cluster"').strip()
        return self._cluster

    def on(self, cluster: str) -> "LoginHost":
        other = copy.copy(self)
        other._cluster = cluster
        return other

    def run(self, script: str, seconds: float = _ANSWER_SECONDS) -> str:
        command = ["bash", "-s"]
        cluster = _USERS_CLUSTER if self._cluster is None else shlex.quote(self._cluster)
        if self._address:
            with self._opening:
                if failure := open_shared_login(self._ssh()):
                    raise self._unreachable(failure)
            command = [*self._ssh("-oBatchMode=yes"), "exec bash -l -s"]
        try:
            done = subprocess.run(
                command,
                # In braces, the shell reads all of it before it runs any.
                input=f"{{\ne2cfl_cluster={cluster}\n{_PROLOGUE}{script}\n}} </dev/null\nexit\n",
                capture_output=True,
                text=True,
                errors="replace",
                timeout=seconds,
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            raise ProviderError(f"{self.name} did not answer within {seconds:.0f} s", "try again") from None
        printed, complaint = (each.rpartition(f"{_START}\n")[2] for each in (done.stdout, done.stderr))
        if done.returncode == _SSH_FAILED and self._address:
            raise self._unreachable(complaint)
        if done.returncode:
            hint = "set `login` under `slurm` to a host that has Slurm" if done.returncode == 127 else ""
            raise ScriptFailed(complaint.strip()[-1500:] or f"exit code {done.returncode}", hint)
        return printed

    def command_for(self, script: str) -> list[str]:
        """Return a command that runs the script, for when its output is too large for `run`."""
        if not self._address:
            return ["sh", "-c", script]
        return [*self._ssh("-oBatchMode=yes"), f"sh -c {shlex.quote(script)}"]

    def login_to(self, node: str, address: str, port: int, user: str) -> Login:
        """Return the way to a port of a compute node."""
        if not self._address:
            return Login(node, user, port)
        proxy = self._ssh("-oBatchMode=yes", "-W", f"[{address}]:{port}")
        return Login(node, user, port, proxy_command=tuple(proxy), shared_login=tuple(self._ssh()))

    def _ssh(self, *options: str) -> list[str]:
        return ["ssh", *self._config, *self._sharing, *options, "--", str(self._address)]

    @cached_property
    def _sharing(self) -> list[str]:
        """The options that use the user's own shared connection, if they have one, and else ours."""
        listing = ["ssh", *self._config, "-G", "--", str(self._address)]
        done = subprocess.run(listing, capture_output=True, text=True, timeout=_ANSWER_SECONDS)
        if done.returncode:
            raise self._unreachable(done.stderr)
        own = dict(line.partition(" ")[::2] for line in done.stdout.splitlines())
        if (socket := own.get("controlpath", "none")) == "none":
            # A socket's path holds about 100 bytes, too few for the state folder.
            folder = private_folder(Path("/tmp", f"e2cfl-logins-{os.geteuid()}"))
            if folder.lstat().st_uid != os.geteuid():
                raise ProviderError(f"{folder} belongs to another user", "have it removed")
            socket = str(folder / hashlib.sha256(done.stdout.encode()).hexdigest()[:16])
        settings = ["ControlMaster=auto", "ClearAllForwardings=yes", "RemoteCommand=none", "RequestTTY=no"]
        if own.get("controlpersist", "no") == "no":
            settings.append(f"ControlPersist={_IDLE_SECONDS}")
        if own.get("serveraliveinterval", "0") == "0":
            settings.append("ServerAliveInterval=30")
        return ["-S", socket.replace("%", "%%"), *(f"-o{each}" for each in settings)]

    def _unreachable(self, complaint: str) -> ProviderError:
        cause = "\n".join(complaint.strip().splitlines()[-5:]) or "the connection closed"
        by_hand = shlex.join(["ssh", *self._config, self.name])
        hint = f"check that `{by_hand}` works. If it asks you for something, run e2cfl in a terminal"
        return ProviderError(f"cannot log in to {self.name}: {cause}", hint)
