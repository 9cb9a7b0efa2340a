"""A real Slurm cluster made of local hosts, to try the provider with no account.

As on a real one, users are not root, the compute nodes run no sshd, and nothing has a route out.
"""

import hashlib
import os
import secrets
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from e2cfl.errors import ProviderError
from e2cfl.providers.local import processes, requirements
from e2cfl.providers.local.provider import remove_disks
from e2cfl.providers.local.testbed import Testbed
from e2cfl.providers.polling import polls
from e2cfl.providers.values import Login
from e2cfl.system.files import private_folder, write_atomically
from e2cfl.system.keys import ensure_key_pair

LOGIN = "local-slurm"
NODES = ("node1", "node2")
# The SSH alias of each user.
_USERS = {LOGIN: "researcher", f"{LOGIN}-colleague": "colleague", f"{LOGIN}-admin": "root"}
_PACKAGES = {"slurmctld": "slurmctld", "slurmd": "slurmd", "sbatch": "slurm-client", "munged": "munge"}
_START_SECONDS = 60
_SLURM_CONF = """\
ClusterName=local
SlurmctldHost=login
SlurmUser=root
StateSaveLocation=/run/slurm
SlurmdSpoolDir=/var/spool/slurmd
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=1000
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,bf_interval=2
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
EnforcePartLimits=ALL
ReturnToService=2
KillWait=5
MailProg=/bin/true
GresTypes=gpu
NodeName=node1 CPUs=4 RealMemory=16000
NodeName=node2 CPUs=4 RealMemory=16000 Gres=gpu:2 Features=large
PartitionName=main Nodes=ALL Default=YES MaxTime=2-0
PartitionName=urgent Nodes=ALL PriorityTier=2 MaxTime=60
"""
_CONFIGURATION = {
    "slurm.conf": _SLURM_CONF,
    "gres.conf": "NodeName=node2 Name=gpu File=/dev/gpu[0-1]\n",
    # Local hosts have no cgroups, and slurmd would stop when it finds no version to detect.
    "cgroup.conf": "CgroupPlugin=cgroup/v1\n",
}
# What real sites do, and the plain cluster does not. node2 has AMD's GPUs. node1 has two of NVIDIA's that
# Slurm does not know of, and the partition `whole` gives it whole.
_AWKWARD_CONFIGURATION = _CONFIGURATION | {
    "slurm.conf": _SLURM_CONF.replace("MaxTime=2-0", "MaxTime=2-0 GraceTime=30")
    + "PartitionName=whole Nodes=node1 OverSubscribe=EXCLUSIVE\n",
    "gres.conf": "NodeName=node2 Name=gpu File=/dev/gpu[0-1] Flags=amd_gpu_env\n",
}
# Several clusters would need an accounting database, so these scripts imitate the second one.
_AWKWARD_HOST = r"""
echo 'export {http,https}_proxy=http://127.0.0.1:9 {no_proxy,NO_PROXY}=localhost' >/etc/profile.d/proxy.sh
for name in sbatch squeue scancel scontrol; do [ $(hostname) != login ] || cat >/usr/local/bin/$name <<'END'
#!/bin/bash
name=${0##*/} cluster=$SLURM_CLUSTERS
if [ $name = sbatch ]; then
    cluster=${SBATCH_CLUSTERS:-$cluster}
    [[ $* != *=whole* || ($* = *--nodes=* && $* != *--gpus* && $* != *--gres*) ]] ||
        { echo "sbatch: error: give the number of nodes, and no GRES" >&2; exit 1; }
fi
[ "$cluster" = compute ] && exec env -u SLURM_CLUSTERS -u SBATCH_CLUSTERS /usr/bin/$name "$@"
[ $name != sbatch ] || { echo "sbatch: error: name a cluster, such as --clusters=compute" >&2; exit 1; }
END
done
# As on Slurm 20.11, a task sees the GPUs of the whole step.
printf '#!/bin/sh\nexec /usr/bin/srun --gpu-bind=closest "$@"\n' >/usr/local/bin/srun
[ $(hostname) != node1 ] || cat >/usr/local/bin/nvidia-smi <<'END'
#!/bin/bash
own=0,1
values='s/compute_mode/Exclusive_Process/; s/name/V100/; s/compute_cap/7.0/; s/[a-z]*\.[a-z]\+/[N\/A]/g'
for word; do [[ $word != --id=* ]] || own=${word#*=}; done
for index in ${own//,/ }; do sed "s/.*=//; s/,/, /g; s/index/$index/; $values" <<<$1; done
END
(cd /usr/local/bin; chmod 755 sbatch squeue scancel scontrol srun nvidia-smi 2>/dev/null) || true
"""
_EVERY_HOST = """\
id=54000
for user in researcher colleague; do
    id=$((id + 1))
    sed -i "/^$user:/d" /etc/passwd /etc/shadow /etc/group
    echo "$user:x:$id:$id::/home/$user:/bin/bash" >>/etc/passwd
    echo "$user:*:19000:0:99999:7:::" >>/etc/shadow
    echo "$user:x:$id:" >>/etc/group
done
mkdir -p /run/munge /run/slurm /var/spool/slurmd
munged --force --key-file /etc/slurm/munge.key --log-file /run/munge/log --seed-file /run/munge/seed
"""
_LOGIN_HOST = """\
for user in researcher colleague; do
    mkdir -p /home/$user/.ssh /scratch/$user
    cp /root/.ssh/authorized_keys /home/$user/.ssh/
    chown -R $user: /home/$user /scratch/$user
done
slurmctld -D &
exec "$@" -o LogLevel=ERROR
"""
# Any character device can stand in for a GPU.
_NODE = "ln -s zero /dev/gpu0; ln -s full /dev/gpu1; exec slurmd -D"


@dataclass(frozen=True)
class LocalCluster:
    folder: Path

    @property
    def ssh_config(self) -> Path:
        return self.folder / "ssh_config"

    @property
    def is_running(self) -> bool:
        return self.ssh_config.exists() and processes.find_hub(self._tag) is not None

    def start(self, mounts: Sequence[Path] = (), is_awkward: bool = False) -> None:
        _check_requirements()
        self.stop()
        try:
            self._boot(mounts, is_awkward)
            self._wait_until_idle()
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """End its jobs, and remove its files."""
        processes.stop(self._tag)
        remove_disks(self.folder)

    @property
    def _tag(self) -> str:
        return f"slurm-{hashlib.sha256(os.fsencode(self.folder)).hexdigest()[:12]}"

    def _boot(self, mounts: Sequence[Path], is_awkward: bool) -> None:
        key = private_folder(self.folder) / "id_ed25519"
        shared = {path: self.folder / Path(path).name for path in ("/home", "/scratch", "/etc/slurm")}
        for folder in shared.values():
            folder.mkdir()
            folder.chmod(0o755)
        write_atomically(shared["/etc/slurm"] / "munge.key", secrets.token_hex(64))
        for name, text in (_AWKWARD_CONFIGURATION if is_awkward else _CONFIGURATION).items():
            write_atomically(shared["/etc/slurm"] / name, text, 0o644)
        first = _EVERY_HOST + (_AWKWARD_HOST if is_awkward else "")
        scripts = {"login": first + _LOGIN_HOST} | dict.fromkeys(NODES, first + _NODE)
        testbed = Testbed([*scripts], ensure_key_pair(key), False, mounts, shared, scripts)
        self._write_ssh_config(testbed.start(self._tag, self.folder, key)[0])

    def _write_ssh_config(self, login: Login) -> None:
        known_hosts = self.folder / "known_hosts"
        write_atomically(known_hosts, f"{login.address} {login.host_key}\n")
        lines = [f"Host {alias}\n  User {user}" for alias, user in _USERS.items()]
        lines += [
            f"Host {LOGIN}*\n  HostName {login.address}\n  IdentitiesOnly yes",
            f'  IdentityFile "{login.keys[0]}"\n  UserKnownHostsFile "{known_hosts}"',
            f"  ProxyCommand {shlex.join(login.proxy_command)}\n",
        ]
        write_atomically(self.ssh_config, "\n".join(lines).replace("%", "%%"))

    def _wait_until_idle(self) -> None:
        ask = ["ssh", "-F", str(self.ssh_config), "-oBatchMode=yes", LOGIN, "sinfo -hN -p main -o %t"]
        for _ in polls(_START_SECONDS, longest_pause=1, first_pause=0.5):
            done = subprocess.run(ask, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
            if done.stdout.split() == ["idle"] * len(NODES):
                return
        log = (self.folder / "unshare.log").read_text(errors="replace").splitlines()[-10:]
        message = "\n  ".join(
            [f"the nodes are not idle after {_START_SECONDS} s:", *done.stderr.splitlines(), *log]
        )
        raise ProviderError(message, "run `e2cfl doctor`")


def _check_requirements() -> None:
    if missing := [
        package for name, package in _PACKAGES.items() if not shutil.which(requirements.program(name))
    ]:
        raise ProviderError(
            f"these packages are not installed: {' '.join(missing)}",
            "run `make local-slurm` in a clone of e2cfl, or install them and disable their services",
        )
    for check in requirements.checks(egress=False):
        if not check.passed:
            raise ProviderError(check.detail, check.fix)
