"""How a simulation runs. These are the options of the command, the API's keywords, and a study's keys."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from e2cfl.runtime.common.compute_time import parse_compute_time
from e2cfl.scenario.flower import FlowerVersion, Positive, Quorum
from e2cfl.scenario.node_config import NodeConfig
from e2cfl.scenario.section import Many, Section

MOST_CLIENTS, _MOST_WORKERS = 1_000_000, 256


def _compute_time(text: str) -> str:
    parse_compute_time(text)
    return text


def _gpus(value: Any) -> Any:
    names = [name.strip() for name in value.split(",")] if isinstance(value, str) else value
    if isinstance(names, list) and ("" in names or len(set(map(str, names))) < len(names)):
        raise ValueError(f"{value!r} is no list of GPUs; write it like 0,1, with each once, or all, or none")
    return names


def _per_gpu(value: Any) -> Any:
    if value != "auto" and not (str(value).isdecimal() and 1 <= int(value) <= _MOST_WORKERS):
        raise ValueError(f"{value!r} is no number of workers; write auto, or one from 1 to {_MOST_WORKERS}")
    return value if value == "auto" else int(value)


def _size(value: Any) -> Any:
    if type(value) is int and value >= 10**5:
        return value
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([MG])B?", str(value).upper())) or not float(
        match[1]
    ):
        raise ValueError(f"{value!r} is no size; write it like 500MB or 4GB")
    return int(float(match[1]) * {"M": 1e6, "G": 1e9}[match[2]])


class RunOptions(Section):
    """Those that can change a figure, and so belong to a run's identity."""

    quorum: Quorum | None = Field(
        None, description="Fail when fewer clients answer in a round: a number, or `all`."
    )
    client_timeout: Annotated[Positive, Field(le=10**7)] = Field(
        3600, description="Seconds that a client may take for one message."
    )
    compute_time: Annotated[str, AfterValidator(_compute_time)] | None = Field(
        None,
        description="With a scenario, stated seconds in place of measured ones: `train=0.01/example`.",
    )
    fresh_workers: bool = Field(False, description="Give each message a new worker.")


class SimulateSection(RunOptions):
    node_config: NodeConfig = None
    calibration: str | None = Field(
        None, description="With a scenario, a deployment's results, whose measured times the clock takes."
    )
    parallel: Positive | None = Field(None, description="Trials at once; by default one for each CPU or GPU.")
    workers: Annotated[Positive, Field(le=_MOST_WORKERS)] | None = Field(
        None, description="A run's worker processes; by default one for each of its CPUs."
    )
    threads: Positive | None = Field(None, description="Threads of each worker; in a sweep 1 by default.")
    worker_memory: Annotated[int, BeforeValidator(_size, json_schema_input_type=str)] | None = Field(
        None, description="Replace a worker that grows past this size, such as `4GB`."
    )
    gpus: Annotated[Many[str], BeforeValidator(_gpus)] = Field(
        ("all",), description="`all`, `none`, or a list such as `0,1`."
    )
    workers_per_gpu: Annotated[int | Literal["auto"], BeforeValidator(_per_gpu)] | None = Field(
        None, description="Workers on each GPU; by default `auto`, as many as fit."
    )
    python: str | None = Field(
        None, description="A Python that has the app's libraries; by default one is made."
    )
    flwr: FlowerVersion | None = Field(None, description="The release of Flower to install.")
    run_on: str | None = Field(
        None, description="A folder that names the hosts to run on, such as a Slurm job's."
    )
    engine: Literal["local", "ray"] | None = Field(None, description="What runs the workers.")
    address: str | None = Field(None, description="HOST:PORT of a Ray cluster to run the workers on.")
    single_process: bool = Field(
        False, description="Run the server and the clients in one process, for an IDE."
    )
    pdb: bool = Field(False, description="Stop in the debugger at the first error.")

    @property
    def uses_ray(self) -> bool:
        return self.engine == "ray" or bool(self.address)

    @property
    def contradiction(self) -> tuple[str, str] | None:
        """An option that cannot go with the others, and why."""
        if self.python and self.flwr:
            return "flwr", "nothing is installed into `python`, so Flower cannot be chosen"
        if self.workers and self.workers_per_gpu:
            return "workers_per_gpu", "`workers` has set the number of workers already"
        for name in ("single_process", "pdb"):
            if getattr(self, name) and (self.run_on or self.uses_ray):
                return name, "it works only on this machine, and without Ray"
        if self.calibration and self.compute_time:
            return "compute_time", "`calibration` has set the computing times already"
        if self.single_process and self.fresh_workers:
            return "fresh_workers", "`single_process` has no workers"
        if self.address and self.run_on:
            return "address", "`run_on` names other hosts than this Ray cluster's"
        if self.address and self.engine == "local":
            return "address", "it needs the engine `ray`"
        return None
