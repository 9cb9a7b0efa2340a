"""The machines that a scenario asks for: their names, order and providers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from e2cfl.scenario.device import DeviceSection
from e2cfl.scenario.document import Where
from e2cfl.scenario.layers import LayersFile
from e2cfl.scenario.limits import MAX_HOSTS
from e2cfl.scenario.node_config import ClientData, NodeConfig
from e2cfl.scenario.problems import InvalidScenario, Problem

DEFAULT_PROVIDER = "local"


@dataclass(frozen=True)
class Machine:
    layer: str
    service: str
    layer_id: int
    service_id: int
    machine_id: int
    provider: str
    roles: tuple[str, ...] = ()
    server: str | None = None
    """This machine's item of the service's `servers`."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The service's keys that only providers and plugins know, such as `image`."""
    where: Where = field(default=None, compare=False, repr=False)  # type: ignore[assignment]
    """The service, in layers_services.yaml."""
    device: DeviceSection | None = field(default=None, compare=False, repr=False)
    node_config: NodeConfig = field(default=None, compare=False, repr=False)
    client_data: ClientData = field(default=None, compare=False, repr=False)

    @property
    def name(self) -> str:
        return f"{self.layer}.{self.service}.{self.service_id}.{self.machine_id}".lower()


def named_provider(file: LayersFile) -> str | None:
    """Read the oldest form, in which `name: g5k` and its keys lie directly under `environment`."""
    keys = file.environment.model_extra or {}
    has_blocks = any(isinstance(value, dict) for value in keys.values())
    return keys["name"].lower() if isinstance(keys.get("name"), str) and not has_blocks else None


def provider_blocks(file: LayersFile) -> dict[str, Any]:
    """Return the blocks by lower-case name, in order, stray keys last. With none, the hosts are local."""
    if name := named_provider(file):
        keys = file.environment.model_extra or {}
        return {name: {key: value for key, value in keys.items() if key not in ("name", "site")}}
    written = (file.environment.model_extra or {DEFAULT_PROVIDER: None}).items()
    return {
        name.lower(): block
        for name, block in sorted(written, key=lambda pair: not isinstance(pair[1], dict | None))
    }


def list_machines(file: LayersFile, root: Where) -> tuple[Machine, ...]:
    total = sum(service.size * (service.repeat + 1) for layer in file.layers for service in layer.services)
    if total > MAX_HOSTS:
        message = f"{total:,} hosts are asked for, and the limit is {MAX_HOSTS:,}"
        raise InvalidScenario(
            [(root / "layers").error("too-large", message, "check quantity and repeat", True)]
        )
    default = next(iter(provider_blocks(file)))
    machines = []
    for layer_index, layer in enumerate(file.layers):
        written = list(enumerate(layer.services))
        copies = [(index, service) for index, service in written for _ in range(service.repeat)]
        for service_id, (index, service) in enumerate(written + copies, 1):
            where = root / "layers" / layer_index / "services" / index
            machines += [
                Machine(
                    layer=layer.name,
                    service=service.name,
                    layer_id=layer_index + 1,
                    service_id=service_id,
                    machine_id=machine_id,
                    provider=(service.environment or default).lower(),
                    roles=service.roles,
                    server=server,
                    options=service.model_extra or {},
                    where=where,
                    device=service.device,
                    node_config=service.node_config,
                    client_data=service.client_data,
                )
                for machine_id, server in enumerate(service.servers or [None] * service.quantity, 1)
            ]
    return tuple(machines)


def opted_in(machines: Sequence[Machine], role: str) -> Sequence[Machine]:
    """Return the machines that have the role, or all if none has."""
    return [machine for machine in machines if role in map(str.lower, machine.roles)] or machines


def layer_problems(file: LayersFile, root: Where) -> Iterator[Problem]:
    blocks: set[str] = set()
    for name in file.environment.model_extra or {}:
        if name.lower() in blocks:
            message = f"there is already a '{name.lower()}' block"
            yield (root / "environment" / name).error("duplicate-key", message, "merge the two", of_key=True)
        blocks.add(name.lower())
    seen: set[str] = set()
    for layer_index, layer in enumerate(file.layers):
        at_layer = root / "layers" / layer_index
        if layer.name.lower() in seen:
            message = f"there is already a layer named '{layer.name}'"
            yield (at_layer / "name").error("duplicate-layer", message, "rename it, or merge their services")
        seen.add(layer.name.lower())
        for index, service in enumerate(layer.services):
            at_service = at_layer / "services" / index
            if (
                service.servers
                and "quantity" in service.model_fields_set
                and service.quantity != service.size
            ):
                message = f"quantity is {service.quantity}, but 'servers' names {service.size}"
                yield (at_service / "quantity").error("contradiction", message, "remove 'quantity'")
