"""layers_services.yaml: which machines an experiment needs, from whom, and what is recorded of them."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import ConfigDict, Field, StringConstraints, model_validator

from e2cfl.scenario.device import DeviceSection
from e2cfl.scenario.limits import MAX_HOSTS
from e2cfl.scenario.node_config import ClientData, NodeConfig
from e2cfl.scenario.section import Count, Many, Name, Section, Walltime, WalltimeOrUnlimited

Step = Literal["prepare", "launch", "wait", "finalize"]
STEPS: tuple[str, ...] = get_args(Step)


class Monitoring(Section):
    model_config = ConfigDict(extra="allow")
    other_keys = ("options", "provider", "cluster", "servers", "network", "agent_conf", "ipv")

    type: Literal["dstat", "tig", "tpg"] = Field("dstat", description="The monitoring stack.")


class Kwollect(Section):
    metrics: Many[Annotated[str, StringConstraints(min_length=1)]] = Field(
        ("all",), description="The metrics to fetch."
    )
    step: Step | None = Field(None, description="The one phase to fetch them for; by default launch.")
    start: Step | None = Field(None, description="In place of `step`, the first phase.")
    end: Step | None = Field(None, description="The last phase; by default finalize.")

    @model_validator(mode="after")
    def _names_one_stretch(self) -> Self:
        if self.step and (self.start or self.end):
            raise ValueError("'step' excludes 'start' and 'end'; keep one or the other")
        if self.end and not self.start:
            raise ValueError("'end' needs a 'start'; add one, or use 'step'")
        if not self.steps:
            raise ValueError(f"{self.end} comes before {self.start}; swap 'start' and 'end'")
        return self

    @property
    def steps(self) -> tuple[str, ...]:
        if self.start:
            return STEPS[STEPS.index(self.start) : STEPS.index(self.end or STEPS[-1]) + 1]
        return (self.step or "launch",)


class Service(Section):
    """A service. Other keys are for its provider or plugin."""

    model_config = ConfigDict(extra="allow")
    other_keys = ("cluster", "image", "commercial_type")

    name: Name = Field(description="The second part of its hosts' names.")
    quantity: Count = Field(1, ge=1, le=MAX_HOSTS, description="How many hosts.")
    environment: str | None = Field(None, description="Its provider; by default the first one listed.")
    servers: Many[str] = Field((), description="Machines by name, in place of `quantity`.")
    roles: Many[Name] = Field((), description="Labels that selectors can use.")
    env: dict[str, Any] = Field({}, description="Values for the service's plugin.")
    repeat: Count = Field(0, ge=0, le=MAX_HOSTS, description="How many more copies, at the end of the layer.")
    device: DeviceSection | None = Field(
        None, description="Makes its clients [slow or unreliable](devices.md)."
    )
    node_config: NodeConfig = None
    client_data: ClientData = None

    @property
    def size(self) -> int:
        return len(self.servers) or self.quantity


class Layer(Section):
    name: Name = Field(description="The first part of its hosts' names.")
    services: Many[Service] = Field(min_length=1, description="What runs in this layer.")


class Environment(Section):
    """The settings that providers share. Other keys are provider blocks."""

    model_config = ConfigDict(extra="allow")

    job_name: str = Field("e2cfl", description="The name that providers show.")
    walltime: WalltimeOrUnlimited = Field(
        None, description="How long the machines are held, as H:MM:SS, or `unlimited`. Renting needs it."
    )
    cluster: str | None = Field(None, description="The default Grid'5000 cluster.")
    job_type: Many[str] = Field((), description="The default Grid'5000 job types.")
    finalize_margin: Walltime | None = Field(
        None, description="How long before the deadline finalize starts."
    )
    budget: float | None = Field(None, ge=0, description="The most that the walltime may cost, in euros.")


class LayersFile(Section):
    environment: Environment = Field(
        Environment.model_construct(), description="Providers and their settings."
    )
    layers: Many[Layer] = Field(min_length=1, description="Groups of services, such as cloud and edge.")
    monitoring: Monitoring | None = Field(None, description="Record [what each host uses](monitoring.md).")
    kwollect: Kwollect | None = Field(
        None, description="Fetch [Grid'5000's power readings](monitoring.md#kwollect)."
    )
    provenance: dict[str, Any] | None = Field(None, description="Refused.")
    monitoring_iotlab: dict[str, Any] | None = Field(None, description="Refused.")
