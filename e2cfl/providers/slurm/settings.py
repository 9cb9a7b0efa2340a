"""The `slurm` block of a scenario, and the keys that it adds to a service."""

import math
import re
from collections.abc import Iterable
from datetime import timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from e2cfl.providers.base import ProviderSettings
from e2cfl.scenario.section import Count, Many, Section, Walltime, matching

NAME = "slurm"
DEFAULT_WALLTIME = timedelta(hours=1)

_ONE_NAME = r"[\w.-]+"
_MEMORY = re.compile(r"(\d{1,7}(?:\.\d+)?) ?([MGT])(?:I?B)?")
_MEGABYTES = {"M": 1, "G": 2**10, "T": 2**20}
# The options that e2cfl sets itself or cannot work with, each with what to do instead.
_TAKEN = {
    "time": "set `walltime`",
    "job-name": "set `job_name`",
    "ntasks": "set the service's `quantity`",
    "cpus-per-task": "set `cpus`",
    "gpus-per-task": "set `gpus`",
    "ntasks-per-node": "set `hosts_per_node`",
    **dict.fromkeys(["partition", "account", "qos", "constraint", "reservation"], "use the key of that name"),
    "comment": "e2cfl finds its jobs by their comment",
    **dict.fromkeys(["output", "error", "chdir"], "e2cfl keeps the job's files under `scratch`"),
    **dict.fromkeys(["requeue", "no-kill"], "a job that loses its nodes ends; use `deploy --resume`"),
    **dict.fromkeys(["array", "wrap", "wait", "test-only", "quiet"], "remove it"),
}


def megabytes(size: str) -> int:
    if not (match := _MEMORY.fullmatch(size.upper())) or not float(match[1]):
        raise ValueError(f"{size!r} is not an amount of memory; write it like 500M or 16G")
    return math.ceil(float(match[1]) * _MEGABYTES[match[2]])


def _memory(size: str) -> str:
    megabytes(size)
    return size


def cluster_in(options: Iterable[str]) -> str | None:
    """Find `--clusters`, which Slurm also takes as `--cluster`."""
    named = (each.partition("=") for each in options)
    return next((value for name, _, value in named if name in ("--cluster", "--clusters")), None)


def _option(option: str) -> str:
    if not (match := re.fullmatch(r"--([a-z][a-z\d_-]*)(=[^\n\0]*)?", option)):
        raise ValueError(f"{option!r} is not one long option; write each like --exclusive or --mail-type=END")
    if cluster_in([option]) is not None and not re.fullmatch(rf"[^=]*={_ONE_NAME}", option):
        raise ValueError(f"{option!r} does not name one cluster; write it like --clusters=genius")
    if hint := _TAKEN.get(match[1]):
        raise ValueError(f"--{match[1]} cannot be passed on to sbatch; {hint}")
    return option


def _gpus(value: Any) -> Any:
    if isinstance(value, bool) or not re.fullmatch(r"(?a)([\w.-]+:)?\d{1,3}", str(value)):
        raise ValueError(f"{value!r} is not a number of GPUs; write it like 1, or with their type, a100:2")
    return str(value)


Names = Annotated[str, matching(r"(?a)[\w.@+-]+(,[\w.@+-]+)*", "a name that Slurm could have", "gpu-short")]
Positive = Annotated[Count, Field(ge=1, le=4096)]


class SlurmService(Section):
    """What each host of a service needs. The `slurm` block has the same keys, as defaults."""

    partition: Names | None = Field(None, description="The partition, or several with commas.")
    account: Names | None = Field(None, description="The account that is charged.")
    qos: Names | None = Field(None, description="The quality of service.")
    constraint: Annotated[str, matching(r"\S+", "a constraint", "a100|h100")] | None = Field(
        None, description="The features that the nodes must have."
    )
    reservation: Names | None = Field(None, description="The reservation to run in.")
    cpus: Positive = Field(1, description="CPUs for each host.")
    memory: Annotated[str, AfterValidator(_memory)] | None = Field(
        None, description="Memory for each host, such as `16G`; by default what the site gives."
    )
    gpus: Annotated[str, BeforeValidator(_gpus, json_schema_input_type=str | int)] | None = Field(
        None, description="GPUs for each host, such as `1` or `a100:2`."
    )
    hosts_per_node: Positive | None = Field(
        None, description="The most hosts on one node; by default as many as fit."
    )
    whole_nodes: bool = Field(
        False, description="The site gives whole nodes, and refuses requests for GPUs or memory."
    )
    options: Many[Annotated[str, AfterValidator(_option)]] = Field(
        (), description="More options for `sbatch`, such as `--exclusive`. A service's follow the block's."
    )
    setup: Many[str] = Field(
        (), description="Lines of bash that each host runs first. A service's follow the block's."
    )

    def over(self, defaults: "SlurmService") -> "SlurmService":
        own = {key: getattr(self, key) for key in self.model_fields_set}
        joined = {"options": defaults.options + self.options, "setup": defaults.setup + self.setup}
        inherited = {key: getattr(defaults, key) for key in SlurmService.model_fields}
        return SlurmService.model_construct(None, **inherited | own | joined)


class SlurmSettings(SlurmService, ProviderSettings):
    login: Annotated[str, matching(r"(?a)\w[\w.@:-]*", "a login host", "ada@hpc.example.org")] | None = Field(
        None, description="The login host, as you would give it to `ssh`; by default this machine."
    )
    ssh_config: str | None = Field(None, description="A file to read in place of `~/.ssh/config`.")
    scratch: (
        Annotated[str, matching(r"(?a)(~|~/|/|\$)[\w./${}@+-]*", "a plain absolute path", "/scratch/$USER")]
        | None
    ) = Field(None, description="A large folder that the login host and the nodes share.")
    queue_timeout: Walltime = Field(timedelta(hours=24), description="How long to wait for the job to start.")
