"""What each task of the job runs, under the node's own Python: `host_program.py DEPLOYMENT JOB NAME GPUS`.

With one more word, it only chooses its GPUs, and becomes the loop of a detached run.

GPUS is `COUNT/task` if Slurm was asked for them, and `COUNT/node` if they come with a whole node.

It makes a host of the task. It listens on a free port, and starts `sshd -i` for each connection. So all that
is done over SSH descends from the task: it stays in the job's step, sees its GPUs, and ends with it.
"""

from __future__ import annotations

import ctypes
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

_SET_CHILD_SUBREAPER = 36
_KILL_SECONDS = 10
_GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_SFTP_FOLDERS = "/usr/lib/openssh:/usr/libexec/openssh:/usr/lib/ssh:/usr/libexec/ssh:/usr/libexec"
_OF_EACH_SESSION = re.compile(r"SSH_\w+|TERM|DISPLAY|PWD|OLDPWD|SHLVL|_|SHELLOPTS|BASHOPTS|E?UID|PPID")
_SSHD_SETTINGS = """\
HostKey {deployment}/host-key
AuthorizedKeysFile {deployment}/authorized-key
AuthenticationMethods publickey
UsePAM no
UseDNS no
StrictModes no
PermitUserRC no
LoginGraceTime 30
MaxSessions 100
LogLevel ERROR
ForceCommand exec bash --norc {session}
"""
_SESSION_END = """
[ -n "$SSH_ORIGINAL_COMMAND" ] || exec "${SHELL:-bash}" -i
exec bash --norc -c "$SSH_ORIGINAL_COMMAND"
"""


def main(deployment: Path, job: Path, name: str, gpus: str, runs_loop: bool) -> None:
    count, _, share = gpus.partition("/")
    os.environ.update(_own_gpus(name, int(count), share == "node"), E2CFL_HOST_PROCESS=str(os.getpid()))
    if runs_loop:
        os.environ.setdefault("XDG_CACHE_HOME", f"{deployment.parents[1]}/user-cache")
        os.execv(deployment / "run.sh", ["run.sh", "work", name])
    sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    if not sshd:
        sys.exit(
            f"e2cfl: {socket.gethostname()} has no sshd program. It need not be running: "
            "install OpenSSH in a shared folder, with conda for one, and add that to PATH under `setup`"
        )
    # Orphans become our children, so that they can be found and ended where no cgroup tracks them.
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    signal.signal(signal.SIGCHLD, _reap)
    signal.signal(signal.SIGTERM, _end_unless_in_grace)
    folder = job / name
    folder.mkdir(mode=0o700)
    with tempfile.TemporaryDirectory(prefix="e2cfl-") as temporary:
        try:
            command = _sshd_command(sshd, deployment, folder, Path(temporary))
            _serve(command, job / f"{name}.ready")
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            _kill_descendants()


def _own_gpus(name: str, wanted: int, is_whole_node: bool) -> dict[str, str]:
    """Return the variables that show this host its own GPUs, and no others."""
    given = {each: os.environ[each].split(",") for each in _GPU_VARIABLES if os.environ.get(each)}
    given = {variable: names for variable, names in given.items() if names != ["NoDevFiles"]}
    if not wanted and (given or is_whole_node):
        return {}
    if not wanted:
        # Without a GPU of its own, a job sees all those of a node that does not hide them. Where Slurm hands
        # out none, they come with the node.
        is_handed_out = "Gres=(null)" not in _ask("scontrol", "show", "node", os.environ["SLURMD_NODENAME"])
        return {_GPU_VARIABLES[0]: ""} if is_handed_out else {}
    given = given or _gpus_of_node()
    count = min(map(len, given.values()), default=0)
    # Slurm 20.11 shows each task the GPUs of all, and so does a site that gives whole nodes.
    first = int(os.environ.get("SLURM_LOCALID", "0")) * wanted if is_whole_node or count > wanted else 0
    if count < first + wanted:
        left = f"{socket.gethostname()} has {max(count - first, 0)} left for it"
        sys.exit(f"e2cfl: {name} was meant to have {wanted} of the GPUs, and {left}")
    return {variable: ",".join(names[first : first + wanted]) for variable, names in given.items()}


def _gpus_of_node() -> dict[str, list[str]]:
    for variable, command, line in (
        (_GPU_VARIABLES[0], ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"], r"(?m)^(\d+)$"),
        (_GPU_VARIABLES[1], ["rocm-smi", "--showid", "--csv"], r"(?m)^card(\d+),"),
    ):
        names = re.findall(line, _ask(*command))
        if names:
            return {variable: names}
    return {}


def _end_unless_in_grace(*_: object) -> None:
    """Slurm sends this signal as a pre-emption's grace begins too. That time serves to fetch the results."""
    listing = ["squeue", "-h", "-j", os.environ["SLURM_JOB_ID"], "--Format=State,PreemptTime"]
    if not re.match(r"RUNNING\s+\d", _ask(*listing)):
        sys.exit(128 + signal.SIGTERM)


def _ask(*command: str) -> str:
    variables = dict(os.environ, SLURM_TIME_FORMAT="%s")
    with suppress(OSError, subprocess.TimeoutExpired):
        return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=20).stdout
    return ""


def _sshd_command(sshd: str, deployment: Path, folder: Path, temporary: Path) -> list[str]:
    scratch = deployment.parents[1]
    variables = {"XDG_CACHE_HOME": f"{scratch}/user-cache", **os.environ}
    variables.update(E2CFL_HOST_CACHE=f"{scratch}/cache", E2CFL_HOST_FOLDER=str(folder))
    variables.update(TMPDIR=str(temporary), TMUX_TMPDIR=str(temporary))
    # sshd clears the environment, so each session sets it again, with functions such as `module`.
    exports = [
        f"export {key}={shlex.quote(value)}"
        for key, value in variables.items()
        if key.isidentifier() and not _OF_EACH_SESSION.fullmatch(key)
    ]
    functions = subprocess.run(["bash", "--norc", "-c", "export -pf"], stdout=subprocess.PIPE, timeout=60)
    session, config = temporary / ".session", temporary / ".sshd_config"
    session.write_bytes(os.fsencode("\n".join([*exports, ""])) + functions.stdout + _SESSION_END.encode())
    settings = _SSHD_SETTINGS.format(deployment=deployment, session=shlex.quote(str(session)))
    sftp = shutil.which("sftp-server", path=f"{Path(sshd).parents[1]}/libexec:{_SFTP_FOLDERS}")
    if sftp:
        settings += f"Subsystem sftp {sftp}\n"
    config.write_text(settings)
    return [sshd, "-i", "-e", "-f", str(config)]


def _serve(sshd: list[str], ready: Path) -> None:
    try:
        listener = socket.socket(socket.AF_INET6)
        listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    except OSError:
        listener = socket.socket()
    listener.bind(("", 0))
    listener.listen(socket.SOMAXCONN)
    facts = (
        f"{ready.stem} {os.environ['SLURMD_NODENAME']} {socket.gethostname()} {listener.getsockname()[1]}\n"
    )
    ready.with_suffix(".new").write_text(facts, encoding="utf-8")
    ready.with_suffix(".new").replace(ready)
    while True:
        with suppress(OSError), listener.accept()[0] as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            subprocess.Popen(
                sshd, stdin=connection.fileno(), stdout=connection.fileno(), start_new_session=True
            )


def _reap(*_: object) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _kill_descendants() -> None:
    # The children of each one killed become ours, and go in the next pass.
    deadline, has_children = time.monotonic() + _KILL_SECONDS, True
    while has_children and time.monotonic() < deadline:
        has_children = False
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError, IndexError):
                if int((process / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                    has_children = True
                    os.kill(int(process.name), signal.SIGKILL)
        time.sleep(0.02)
        _reap()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], sys.argv[4], bool(sys.argv[5:]))
