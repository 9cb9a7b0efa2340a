"""e2cfl's folders on the cluster's shared file system, through which the job reports on its hosts.

SCRATCH/e2cfl/cache/                                 apps' environments, kept for later runs
SCRATCH/e2cfl/deployments/ID-OWNER/                  keys, the job's scripts, and JOB.log
SCRATCH/e2cfl/deployments/ID-OWNER/JOB/HOST/         a host's own folder; HOST.ready is beside it
"""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from e2cfl.errors import ProviderError
from e2cfl.providers.slurm.login import LoginHost, ScriptFailed
from e2cfl.providers.values import Label

DETACHED = "detached"
"""A file in the folder of a loop, whose results wait there until they are fetched."""
_REMOVAL_SECONDS = 900
_USUAL_PLACES = '"${SCRATCH:-}" "/scratch/$(id -un)" "${WORK:-}" "$HOME"'
_LOCATE = """\
set -u; id -un; echo "$HOME"
for place in {places}; do [ -d "$place" ] && [ -w "$place" ] && exec echo "$place"; done
echo "$place is no folder that you can write to" >&2; exit 1
"""
_PREPARE = """\
set -e; mkdir -p {folder}; cd {folder}
[ -O {root} ] || {{ echo "{root} belongs to another user: set another \\`scratch\\`" >&2; exit 1; }}
chmod 700 {root}
[ -e host-key.pub ] || {{ rm -f host-key; ssh-keygen -q -t ed25519 -N '' -C '' -f host-key; }}
{writes}
cat host-key.pub
"""
# The addresses are those at which the login host knows the nodes.
_AWAIT = """\
shopt -s nullglob; end=$((SECONDS + {seconds}))
while ready=({folder}/{job}/*.ready); [ ${{#ready[@]}} -lt {count} ]; do
    [ $SECONDS -lt $end ] && [ -d {folder} ] || exit 0
    sleep {pause}
done
cat "${{ready[@]}}" | while read -r host node name port; do
    echo $host $node $port $({{ getent ahosts $node || getent ahosts $name; }} | awk '/STREAM/ {{print $1}}')
done
"""


@dataclass(frozen=True)
class Listener:
    """Where a host takes SSH connections."""

    node: str
    port: int
    addresses: tuple[str, ...]


class Scratch:
    def __init__(self, login: LoginHost, written: str | None) -> None:
        self._login, self._written = login, written

    @property
    def user(self) -> str:
        return self._located[0]

    @property
    def is_home(self) -> bool:
        """Tell whether the home is used for want of a better place."""
        return not self._written and self._located[1] == self._located[2]

    @property
    def root(self) -> str:
        return f"{self._located[2].rstrip('/')}/e2cfl"

    def folder(self, label: Label, root: str = "") -> str:
        return f"{root or self.root}/deployments/{label.deployment}-{label.owner}"

    def deployments(self) -> dict[Label, datetime]:
        """List those that have a folder, each with the time of its last change."""
        printed = self._login.run(f"stat -c '%Y %n' {self.root}/deployments/* 2>/dev/null || true")
        found = re.findall(r"(?m)^(\d+) .*/([0-9a-f]{12})-([\w.@-]+)$", printed)
        return {Label(name, owner): datetime.fromtimestamp(int(time), UTC) for time, name, owner in found}

    def detached(self) -> set[str]:
        """Name the folders that hold a loop."""
        return set(
            re.findall(
                r"(?m)([^/]+)/\w+$",
                self._login.run(f"ls {self.root}/deployments/*/{DETACHED} 2>/dev/null || true"),
            )
        )

    def prepare(self, label: Label, files: Mapping[str, str]) -> str:
        """Write a deployment's files, and return the public key of its hosts."""
        # Renamed into place, since a job that is starting may be reading them.
        writes = [f"printf %s {shlex.quote(text)} >new; mv new {name}" for name, text in files.items()]
        script = _PREPARE.format(root=self.root, folder=self.folder(label), writes="\n".join(writes))
        return self._login.run(script).strip()

    def listeners(self, label: Label, job: str, count: int, seconds: int) -> dict[str, Listener]:
        """Wait up to so long for all the job's hosts, without a word to the scheduler. Empty if some lack."""
        pause = 0.25 if seconds < 10 else 2
        script = _AWAIT.format(folder=self.folder(label), job=job, count=count, seconds=seconds, pause=pause)
        rows = map(str.split, self._login.run(script, seconds + 120).splitlines())
        return {name: Listener(node, int(port), (*addresses,)) for name, node, port, *addresses in rows}

    def log(self, label: Label, job: str) -> str:
        return self._login.run(f"tail -n 200 {self.folder(label)}/{job}.log 2>/dev/null || true")

    def silent_nodes(self, label: Label, job: str) -> list[str]:
        """Name the nodes on which a host does not answer the login host."""
        probes = [
            f"timeout 10 bash -c 'read </dev/tcp/{each.addresses[0]}/{each.port}' || echo {each.node} &"
            for each in self.listeners(label, job, 1, 0).values()
        ]
        return sorted({*self._login.run("\n".join([*probes, "wait"])).split()})

    def remove(self, label: Label, root: str) -> None:
        """`root` is the one that the folder was made in, as `scratch` may have changed since."""
        self._login.run(f"rm -rf {shlex.quote(self.folder(label, root))}", _REMOVAL_SECONDS)

    @cached_property
    def _located(self) -> list[str]:
        """The user, their home, and the scratch folder."""
        places = f'"{re.sub("^~", "$HOME", self._written)}"' if self._written else _USUAL_PLACES
        hint = "set `scratch` under `slurm` to a folder that the login host and the nodes share"
        try:
            found = self._login.run(_LOCATE.format(places=places)).splitlines()
        except ScriptFailed as error:
            raise ProviderError(f"on {self._login.name}: {error.message}", hint) from None
        # It goes into scripts, sshd's settings and sbatch's file patterns, which each quote in their own way.
        if not re.fullmatch(r"/[\w./@+-]*", found[2]):
            raise ProviderError(f"the scratch folder {found[2]!r} is not a plain absolute path", hint)
        return found
