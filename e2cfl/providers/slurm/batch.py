"""From services to the options of `sbatch`, and the scripts that the job runs. It uses no network."""

import math
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from e2cfl.errors import counted
from e2cfl.providers.slurm.settings import SlurmService, cluster_in, megabytes
from e2cfl.scenario.machines import Machine

HostNeeds = tuple[Machine, SlurmService]

_SAME_NAMES = ("partition", "account", "qos", "constraint", "reservation")
_JOB = """\
#!/bin/bash
job={folder}/$SLURM_JOB_ID
mkdir -m 700 "$job" || exit
# These describe the first component, and would reach the others' hosts.
unset CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL SLURM_MEM_PER_CPU SLURM_MEM_PER_NODE
# With this, each command of the job would ask the accounting database where its own cluster is.
unset SLURM_CLUSTERS
{steps}
if [ -z "$1" ]; then
    # A job that has lost a host is of no use.
    wait -n
    exit 1
fi
# Each host works by itself, and saves what it has when the job is told to end.
trap '' TERM
code=0
for step in $(jobs -p); do wait $step || code=$?; done
exit $code
"""
_START = """\
fail() {{ echo "e2cfl: $e2cfl_host on $SLURMD_NODENAME: $1" >&2; exit 1; }}
e2cfl_job=$1
case $2.$SLURM_PROCID.$SLURMD_NODENAME in
{cases}
*) fail "no host is meant for task $2.$SLURM_PROCID" ;;
esac
python3 -c 'import sys; sys.exit(sys.version_info < (3, 7))' ||
    fail 'python3 is missing, or older than 3.7. Load a later one under `setup`'
[ "$3" != supervise ] || exec {folder}/run.sh supervise $4
exec python3 -I {folder}/host_program.py {folder} "$e2cfl_job" "$e2cfl_host" "$e2cfl_gpus" $3
"""


@dataclass(frozen=True)
class Component:
    """Hosts with the same needs. A job with several components is a heterogeneous one."""

    hosts: tuple[HostNeeds, ...]

    @property
    def needs(self) -> SlurmService:
        return self.hosts[0][1]

    @property
    def step_options(self) -> list[str]:
        """Those that `srun` needs too, as it does not inherit them all."""
        needs, is_named = self.needs, self.hosts[0][0].server
        options = {
            "ntasks": len(self.hosts),
            "cpus-per-task": needs.cpus,
            "gpus-per-task": needs.gpus if gpu_count(needs) else None,
            # `--mem` is for a whole node, which several hosts may share.
            "mem-per-cpu": needs.memory and f"{math.ceil(megabytes(needs.memory) / needs.cpus)}M",
        }
        if needs.whole_nodes:
            del options["gpus-per-task"], options["mem-per-cpu"]
        if per_node := 1 if is_named else needs.hosts_per_node or int(needs.whole_nodes):
            options["nodes"] = math.ceil(len(self.hosts) / per_node)
            options["ntasks-per-node"] = min(per_node, len(self.hosts))
        return [f"--{name}={value}" for name, value in options.items() if value]

    @property
    def options(self) -> list[str]:
        options = {name: getattr(self.needs, name) for name in _SAME_NAMES}
        options["nodelist"] = ",".join(machine.server for machine, _ in self.hosts if machine.server)
        written = [f"--{name}={value}" for name, value in options.items() if value]
        # Every command is told the cluster, by a variable.
        own = [each for each in self.needs.options if cluster_in([each]) is None]
        return [*self.step_options, *written, *own]


def gpu_count(needs: SlurmService) -> int:
    return int((needs.gpus or "0").rpartition(":")[2])


def has_gpu(needs: SlurmService) -> bool:
    return bool(gpu_count(needs)) or any(re.match(r"--(gres=.*gpu|gpus\b)", each) for each in needs.options)


def summary(needs: SlurmService) -> str:
    model = (needs.gpus or "").rpartition(":")[0]
    gpus = gpu_count(needs) and counted(gpu_count(needs), f"{model} GPU".strip())
    return ", ".join(filter(None, [counted(needs.cpus, "CPU"), needs.memory, gpus or None]))


def components_of(hosts: Sequence[HostNeeds]) -> list[Component]:
    alike: dict[tuple[str, bool], list[HostNeeds]] = {}
    for machine, needs in hosts:
        key = needs.model_dump_json(exclude={"setup"}), bool(machine.server)
        alike.setdefault(key, []).append((machine, needs))
    components = [Component(tuple(each)) for each in alike.values()]
    # sbatch hands options such as --account on to the later components, so those that have none come first.
    return sorted(components, key=lambda each: len(each.options) - len(each.step_options))


def sbatch_options(components: Sequence[Component], common: Sequence[str]) -> str:
    return " : ".join(shlex.join([*common, *each.options]) for each in components)


def job_files(components: Sequence[Component], folder: str) -> dict[str, str]:
    """Return the text of each file that the job needs in its deployment's `folder`."""
    steps, cases = [], []
    for number, component in enumerate(components):
        group = [f"--het-group={number}"] if len(components) > 1 else []
        srun = ["srun", *group, *component.step_options, "--export=ALL", "--mpi=none", "--kill-on-bad-exit=1"]
        # A login shell, since that is where sites define `module`.
        steps.append(f'{shlex.join(srun)} --input=none bash -l {folder}/start.sh "$job" {number} "$@" &')
        for task, (machine, needs) in enumerate(component.hosts):
            pattern = f"{number}.*.{shlex.quote(machine.server)}" if machine.server else f"{number}.{task}.*"
            lines = [f"{{\n{line}\n}} || fail {shlex.quote(f'`{line}` failed')}" for line in needs.setup]
            share = "node" if needs.whole_nodes and needs.gpus != "0" else "task"
            cases.append(
                "\n".join(
                    [
                        f"{pattern})",
                        f"e2cfl_host={shlex.quote(machine.name)} e2cfl_gpus={gpu_count(needs)}/{share}",
                        *lines,
                        ";;",
                    ]
                )
            )
    return {
        "job.sh": _JOB.format(folder=folder, steps="\n".join(steps)),
        "start.sh": _START.format(folder=folder, cases="\n".join(cases)),
        "host_program.py": Path(__file__).with_name("host_program.py").read_text(),
    }
