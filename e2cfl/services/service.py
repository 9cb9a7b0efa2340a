"""The base of a user-defined service, with the interface that E2Clab gives its own."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import enoslib

_URL_FIELDS = ("url", "url4", "url6")
_DOCKER_OPTIONS = (
    *("docker_version", "registry", "registry_opts", "bind_var_docker"),
    *("swarm", "credentials", "nvidia_toolkit"),
)


class Service(ABC):
    """Write `class Name(Service)` in `Name.py`. `deploy` runs once the hosts are up, before prepare."""

    def __init__(self, hosts: Sequence[Any], service_metadata: dict[str, Any]) -> None:
        self.hosts = list(hosts)
        self.roles = enoslib.Roles({"all": self.hosts})
        self.service_metadata = service_metadata
        self.env: dict[str, Any] = service_metadata["env"]
        self.layer_name: str = service_metadata["layer_name"]
        self.layer_id: int = service_metadata["layer_id"]
        self.service_name: str = service_metadata["name"]
        self.service_id: int = service_metadata["service_id"]
        self.logger = logging.getLogger(f"e2cfl.services.{self.service_name}")
        self.service_extra_info: dict[str, dict[str, Any]] = {}
        self.service_roles = enoslib.Roles({})

    @abstractmethod
    def deploy(self) -> Any:
        """Set the hosts up, and call `register_service`."""

    def register_service(
        self,
        hosts: Iterable[Any] | None = None,
        roles: Any = None,
        service_port: int | str | None = None,
        sub_service: str | None = None,
        extra: Sequence[dict[str, Any] | None] | None = None,
    ) -> tuple[dict[str, dict[str, Any]], Any]:
        """Name hosts `layer.service.S[.sub_service].M`. `extra` holds more `_self` fields for each."""
        if not hosts and roles:
            # enoslib keeps roles in sets, and numbers must be the same from run to run.
            aliases = {host.alias for host in roles.all()}
            hosts = [host for host in self.hosts if host.alias in aliases]
        for number, host in enumerate(hosts or self.hosts, 1):
            parts = [self.layer_name, self.service_name, self.service_id, sub_service, number]
            name = ".".join(str(part) for part in parts if part).lower()
            fields = host.extra["_self"] | {
                "_id": f"{self.service_metadata['_id']}_{number}",
                "machine_id": str(number),
            }
            if service_port:
                fields |= {key: f"{fields[key]}:{service_port}" for key in _URL_FIELDS if key in fields}
            if extra and number <= len(extra):
                fields |= extra[number - 1] or {}
            self.service_extra_info[name] = fields
            self.service_roles[name] = [host]
        return self.service_extra_info, self.service_roles

    def deploy_docker(self, hosts: Sequence[Any] | None = None, *in_order: Any, **options: Any) -> None:
        """Install Docker through enoslib. The options are those of `enoslib.Docker`, in E2Clab's order."""
        names = _DOCKER_OPTIONS[: len(in_order)]
        chosen = {"bind_var_docker": "/tmp/docker", **dict(zip(names, in_order, strict=True)), **options}
        if agents := list(self.hosts if hosts is None else hosts):
            enoslib.Docker(agent=agents, **chosen).deploy()
